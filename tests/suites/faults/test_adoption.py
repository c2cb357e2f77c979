"""Losing a broker changes no leader, token or queue order."""

import signal
from dataclasses import replace

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from faults.history import judge
from faults.scenes import LEASE_MS, SESSION_MS, contend, nodes, outlast
from lab import PATIENCE, Broker, Store, now, until

GROUPS = ["billing", "/shared/billing"]
SHARE = "--share=/shared=kazoo"
FAULTS = {"kill": Broker.kill, "freeze": Broker.freeze, "drain": Broker.stop}


@pytest.fixture
def store(store):
    return replace(store, session_ms=SESSION_MS) if isinstance(store, Store) else store


@pytest.fixture
def survive(lab, store, client):
    """Queues three clients and a kazoo candidate, and checks that `disturb` changes nothing for them."""

    def run(first, second, target, disturb, **options):
        drivers = [client(target, name, **options) for name in "abc"]
        foreigner = lab.peer("kazoo", store, "kazoo")
        for group in GROUPS:
            contend(drivers[0], group, "acts", "value=10.0.0.1")
            contend(drivers[1], group, "waiting", "value=10.0.0.2")
        foreigner.send("join", GROUPS[1])
        first.api.wait_for_queue(GROUPS[1], ["a", "b", "kazoo"])
        for group in GROUPS:
            contend(drivers[2], group, "waiting")

        def state(broker):
            events = [driver.seen("waiting", "elected", "lost", "error") for driver in [*drivers, foreigner]]
            return events, [broker.api.get_leader(group) for group in GROUPS]

        before = state(first)
        with store.client() as zookeeper:
            [old_session] = zookeeper.get_children("/tenure/sessions")
            if second is not first:
                second.start()
            disturb()
            # The lost broker's ZooKeeper session takes along whatever has not been adopted.
            until(lambda: not zookeeper.exists(f"/tenure/sessions/{old_session}"), "the old session to expire")
            assert state(second) == before
            if second is not first and first.process.running:
                first.thaw()
                # Until it has noticed, its health is still that of before.
                first.process.expect_log("lost the ZooKeeper session")
                first.wait_for_health("SERVING")
                assert state(first) == before
            assert [len(nodes(zookeeper, group)) for group in GROUPS] == [3, 4]

        for group in GROUPS:
            drivers[0].leave(group)
            drivers[1].expect("acts", group)
        judge(*drivers)

    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_clients_move_to_the_next_listed_broker(lab, store, survive, fault):
    """G1, G6"""
    first, second = lab.broker(store, SHARE), lab.broker(store, SHARE, start=False)
    survive(first, second, [first, second], lambda: FAULTS[fault](first))


@pytest.mark.parametrize("fault", ["kill", "drain"])
def test_the_only_broker_restarts_in_place(lab, store, survive, fault):
    """G1, G6"""
    broker = lab.broker(store, SHARE)
    survive(broker, broker, broker, lambda: (FAULTS[fault](broker), broker.start()))


@pytest.mark.parametrize("fault", FAULTS)
def test_brokers_behind_one_load_balancer(lab, store, survive, fault):
    """G1, G6"""
    first, second = lab.broker(store, SHARE), lab.broker(store, SHARE, start=False)
    balancer = lab.link(first)

    def disturb():
        # A frozen broker still accepts connections, so the balancer must drop it, as its health checks would.
        balancer.backends = [second.address] if fault == "freeze" else [first.address, second.address]
        FAULTS[fault](first)

    survive(first, second, balancer, disturb)


@pytest.mark.parametrize("fault", FAULTS)
def test_brokers_behind_one_name_whose_answer_changes(lab, store, survive, fault):
    """G1, G6"""
    first, second = lab.broker(store, SHARE), lab.broker(store, SHARE, start=False)
    second.move_to(f"127.0.0.2:{first.port}")
    folder = lab.folder()
    (folder / "hosts").write_text("127.0.0.1 brokers.test\n")
    (folder / "nsswitch.conf").write_text("hosts: files\n")
    # The clients see these files in place of the machine's, in mount namespaces of their own.
    bind = 'for f in hosts nsswitch.conf; do mount --bind "$0/$f" "/etc/$f"; done; exec "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-ec", bind, folder]

    def disturb():
        (folder / "hosts").write_text("127.0.0.2 brokers.test\n")
        FAULTS[fault](first)

    survive(first, second, f"brokers.test:{first.port}", disturb, under=under)


@pytest.mark.postgres_too
def test_a_draining_broker_says_so_and_frees_no_latch_that_a_lease_covers(lab, store, client):
    """G1: the leader knows no other broker, so it leads until its deadline."""
    draining, other = lab.broker(store), lab.broker(store)
    leader, successor = client(draining, "leader"), client(other, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    health = health_pb2_grpc.HealthStub(draining.api.channel).Watch(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
    assert next(health).status == health_pb2.HealthCheckResponse.SERVING

    draining.process.signal(signal.SIGTERM)
    assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert draining.process.wait() == 0
    assert leader.expect("lost", "g").reason == "expired"
    successor.expect("acts", "g")
    judge(leader, successor)


@pytest.mark.postgres_too
def test_a_delayed_resume_takes_nothing_back(lab, store, client):
    """G1, G6: the second broker is frozen with the resume unread, and wakes when the third has adopted."""
    first, second, third = (lab.broker(store) for _ in range(3))
    leader, rival = client([first, second, third], "leader"), client(third, "rival")
    token = contend(leader, "g", "acts")
    contend(rival, "g", "waiting")
    second.freeze()
    first.kill()
    third.process.expect_log("adopted a leader")
    second.thaw()
    outlast(now(), LEASE_MS / 1000 + 1)
    assert third.api.check_token("g", token)
    assert leader.seen("lost") == []
    judge(leader, rival)
