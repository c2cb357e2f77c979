"""Credentials towards a real ZooKeeper, and the ACLs of what a broker creates there."""

import shutil
from dataclasses import replace

import pytest
from kazoo.exceptions import NoAuthError
from kazoo.security import CREATOR_ALL_ACL, OPEN_ACL_UNSAFE

from lab import Lab, free_port, refusal
from lab.certificates import Authority
from lab.zookeeper import QUICK_START

JAAS = 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_tenure="hunter2:sasl"; };'


class Secured:
    """A server with a plain port, a port for mutual TLS, and a SASL user."""

    def __init__(self, lab, version):
        self.authority, folder, port = Authority(lab), lab.folder(), free_port()
        identity = self.authority.issue()
        (folder / "keys.pem").write_text(identity.key.read_text() + identity.cert.read_text())
        (folder / "jaas.conf").write_text(JAAS)
        config = {
            "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
            "secureClientPort": port,
            "secureClientPortAddress": "127.0.0.1",
            "ssl.keyStore.location": folder / "keys.pem",
            "ssl.trustStore.location": self.authority.cert,
            "authProvider.sasl": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
        }
        jvm = (*QUICK_START, f"-Djava.security.auth.login.config={folder}/jaas.conf", "-Dzookeeper.fips-mode=false")
        self.plain = lab.zookeeper(version=version, config=config, jvm=jvm).store
        self.tls_address = f"127.0.0.1:{port}"

    def tls(self, identity):
        own = [f"--zookeeper-tls-cert={identity.cert}", f"--zookeeper-tls-key={identity.key}"]
        return [f"--zookeeper-tls-ca={self.authority.cert}", *own]


@pytest.fixture(scope="module", params=["current", "oldest"])
def server(request):
    with Lab() as lab:
        yield Secured(lab, request.param)


@pytest.fixture
def store(server):
    return replace(server.plain.isolated(), session_ms=6000)


def login(lab, kind="digest", text="tenure:hunter2:digest"):
    path = lab.folder() / "login"
    path.write_text(f"{text}\r\n")
    return f"--zookeeper-{kind}-file={path}"


def assert_waits(lab, store, flags, *cause):
    """Starts a broker that must say why it does not serve."""
    broker = lab.broker(store, *flags, "--log-level=trace", wait=False)
    broker.process.expect_log("waiting for ZooKeeper", *cause)
    assert broker.api.health() == "NOT_SERVING"
    assert lab.session(broker, "hopeful").status().code == "UNAVAILABLE"
    assert "hunter2" not in "".join(broker.process.stderr.history())
    return broker


def hand_over(lab, first, second, group="g"):
    leader = lab.session(first, "leader").join(group, value="address")
    term = leader.elected()
    successor = lab.session(second, "successor").join(group)
    successor.expect("waiting")
    assert second.api.get_leader(group).leader.value == "address"
    leader.leave()
    assert successor.elected() > term


def tree(client, path):
    return [path, *(node for child in client.get_children(path) for node in tree(client, f"{path}/{child}"))]


@pytest.mark.parametrize("scheme", ["digest", "sasl", "x509"])
def test_brokers_of_one_identity_work_together_and_keep_others_out(lab, server, store, scheme):
    """G1, G2"""
    if scheme == "x509":
        flags, reached = server.tls(server.authority.issue()), store.via(server.tls_address)
    else:
        flags, reached = [login(lab, scheme, f"tenure:hunter2:{scheme}")], store
    hand_over(lab, lab.broker(reached, *flags), lab.broker(reached, *flags))

    with store.client() as stranger:
        with pytest.raises(NoAuthError):
            stranger.get_children("/tenure/groups")
        with pytest.raises(NoAuthError):
            stranger.create("/tenure/groups/forged")
    for wrong in ([], [login(lab, text="tenure:hunter2:wrong")]):
        assert_waits(lab, store, wrong, "credentials are wrong or missing")


def test_own_nodes_are_private_and_shared_ones_serve_the_others(lab, store):
    """G1"""
    broker = lab.broker(store, login(lab), "--share=/shared=kazoo")
    session = lab.session(broker, "tenure")
    session.join("g", value="address").elected()
    leader = session.join("/shared/deep/g")
    leader.elected()
    with store.client() as owner, store.client() as kazoo:
        owner.add_auth("digest", "tenure:hunter2:digest")
        nodes = tree(owner, "/tenure") + tree(owner, "/tenure-brokers")
        assert any(node.startswith("/tenure/notes/g/") for node in nodes)
        assert {acl.id.scheme for node in nodes for acl in owner.get_acls(node)[0]} == {"digest"}

        kazoo.create("/shared/deep/sibling")
        lock = kazoo.Lock("/shared/deep/g", "kazoo")
        assert not lock.acquire(blocking=False)
        assert lock.contenders() == ["tenure"]
        with pytest.raises(NoAuthError):
            kazoo.set(tree(kazoo, "/shared/deep/g")[1], b"forged")
        leader.leave()
        assert lock.acquire(timeout=30)


def test_wrong_credentials_are_named(lab, server, store):
    assert_waits(lab, store, [login(lab, "sasl", "tenure:hunter2:wrong")], "refuses this broker's credentials")

    secure, stranger = store.via(server.tls_address), Authority(lab)
    trusting = f"--zookeeper-tls-ca={server.authority.cert}"
    assert_waits(lab, secure, [f"--zookeeper-tls-ca={stranger.cert}"], "no TLS connection", "UnknownIssuer")
    assert_waits(lab, secure, [trusting], "no TLS connection")

    # Mended files take effect without a restart.
    identity, good = stranger.issue(), server.authority.issue()
    broker = assert_waits(lab, secure, server.tls(identity), "no TLS connection")
    shutil.copytree(good.cert.parent, identity.cert.parent, dirs_exist_ok=True)
    broker.wait_for_health("SERVING")


def test_credentials_can_be_introduced_one_broker_at_a_time(lab, store):
    """G1, G6: at each step, the broker that would be blind or would blind another stays out."""
    anonymous, credentials = lab.broker(store), login(lab)
    private = assert_waits(lab, store, [credentials], "no identity in common", "--zookeeper-acl open")
    private.kill()
    between = lab.broker(store, credentials, "--zookeeper-acl=open")
    hand_over(lab, between, anonymous, "first")
    holder = lab.cli([anonymous, between, private], "campaign", "held")
    term = holder.expect(event="elected")["token"]

    anonymous.kill()
    private.start()
    hand_over(lab, private, between, "second")
    private.process.expect_log(f"setAcl -R {store.chroot}/tenure auth::cdrwa")
    private.process.expect_log(f"setAcl -R {store.chroot}/tenure-brokers auth::cdrwa")

    with store.client() as operator:
        operator.add_auth("digest", "tenure:hunter2:digest")
        for node in ["", "/cluster", "/groups", "/notes", "/sessions", "-brokers"]:
            operator.set_acls(f"/tenure{node}", CREATOR_ALL_ACL)
    hand_over(lab, between, private, "third")
    between.kill()
    private.process.expect_log("adopted a leader", f"token={term}")
    assert [line["event"] for line in holder.objects()] == ["elected"]


def test_in_an_open_tree_a_broker_that_cannot_see_another_does_not_serve(lab, store):
    """G1"""
    lab.broker(store, login(lab), "--zookeeper-acl=open").stop()
    private = lab.broker(store, login(lab))
    for flags in ([], [login(lab, text="other:hunter2")], [login(lab, text="other:hunter2"), "--zookeeper-acl=open"]):
        blind = assert_waits(lab, store, flags, "cannot see the nodes of the broker")
        assert refusal(blind.api.get_leader, "g").code == "UNAVAILABLE"
    lab.session(private, "leader").join("g").elected()


def test_opening_the_tree_by_hand_lets_no_blind_broker_in(lab, store):
    """G1: the running broker goes on creating private nodes."""
    lab.broker(store, login(lab))
    with store.client() as operator:
        operator.add_auth("digest", "tenure:hunter2:digest")
        for node in tree(operator, "/tenure"):
            operator.set_acls(node, OPEN_ACL_UNSAFE)
    assert_waits(lab, store, [], "no identity in common")
