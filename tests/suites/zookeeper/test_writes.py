"""What ZooKeeper's multis, containers and sessions could do to Tenure's writes."""

from dataclasses import replace

import pytest
from kazoo.security import READ_ACL_UNSAFE

from faults.scenes import behind_link, nodes, path_of, token_offset
from lab import Direction, pb, until
from lab.zookeeper import QUICK_START


def test_a_bad_write_does_not_fail_its_batch(lab, store):
    broker = lab.broker(store, "--share=/shared")
    with store.client() as zookeeper:
        zookeeper.create("/shared/ephemeral", ephemeral=True, makepath=True)
        zookeeper.create("/shared/read-only", acl=READ_ACL_UNSAFE)
        groups = [f"/shared/g{index}" for index in range(60)]
        groups[20], groups[40] = "/shared/ephemeral", "/shared/read-only"
        session = lab.session(broker, "a")
        candidacies = session.join_all(groups)
        for refused in (candidacies[20], candidacies[40]):
            lost = refused.expect("lost").lost
            assert (lost.reason, "ZooKeeper refuses" in lost.message) == (pb.REASON_REFUSED, True)
        assert len(session.expect_many(58, "elected")) == 58


@pytest.mark.parametrize("version", ["current", "oldest"])
def test_joins_of_one_group_in_one_message_get_a_token_each(lab, version):
    """G2, G4: a multi has one zxid, and the oldest servers' replies do not even tell it."""
    store = lab.zookeeper(version=version).store.established()
    session = lab.session(lab.broker(store), "a")
    candidacies = session.join_all(["g", "h"] * 40)[::2]
    session.expect_many(78, "waiting")
    with store.client() as zookeeper:
        offset = token_offset(zookeeper)
        created = [offset + zookeeper.exists(path).czxid for path in nodes(zookeeper, "g")]
    tokens = []
    for candidacy in candidacies:
        tokens.append(candidacy.elected())
        candidacy.leave()
    assert tokens == created == sorted(set(created))


@pytest.mark.parametrize("group", ["g", "/shared/deep/g"])
def test_a_container_that_goes_between_two_calls_is_made_again(lab, store, group):
    """G2, G8: its sequence restarts, and the tokens do not."""
    broker, link = behind_link(lab, store, "--share=/shared", session_ms=15_000)
    session = lab.session(broker, "a")
    first = session.join(group, value="v")
    token = first.elected()
    first.leave()
    first.expect("lost")
    with store.client() as zookeeper:
        link.hold(Direction.TO_SERVER)
        second = session.join(group, value="v")
        until(lambda: link.held, "a request on its way")
        zookeeper.delete("/shared" if group.startswith("/") else path_of(group), recursive=True)
        zookeeper.delete(f"/tenure/notes/{group.replace('/', '%2F')}")
        link.release()
        assert second.elected() > token
        assert nodes(zookeeper, group)[0].endswith("0000000000")
        # A container that was made apart from its first child would stay for ever if the link broke in between.
        notes = zookeeper.exists(f"/tenure/notes/{group.replace('/', '%2F')}")
        assert notes.czxid == notes.pzxid
        if not group.startswith("/"):
            assert zookeeper.exists(path_of(group)).czxid == notes.czxid
    assert broker.api.get_leader(group).leader.value == "v"


def test_groups_come_and_go_beside_an_eager_reaper(lab):
    """G2, G8"""
    reaper = ("-Dznode.container.checkIntervalMs=2", "-Dznode.container.maxPerMinute=1000000")
    server = lab.zookeeper(jvm=(*QUICK_START, *reaper))
    server.store.established()
    session = lab.session(lab.broker(server.store, "--share=/shared", "--history=off"), "a")
    idle, tokens = server.metric("zk_znode_count"), []
    for group in ["g", "/shared/deep/g"] * 60:
        candidacy = session.join(group, value="v")
        tokens.append(candidacy.elected())
        candidacy.leave()
        assert candidacy.expect("lost").lost.reason == pb.REASON_RESIGNED
    assert tokens == sorted(set(tokens))
    until(lambda: server.metric("zk_znode_count") == idle, "all directories to be reaped")


def test_no_session_outgrows_its_budget_by_adoption_or_values(lab):
    """ZOOKEEPER-4306: the transaction that closes a session lists all its paths, and must fit in 1 MiB."""
    server, count = lab.zookeeper(), 900
    first, second = (lab.broker(replace(server.store, session_ms=60_000)) for _ in range(2))
    old = lab.session(first, "a", 10_000)
    joins = [candidacy.join for candidacy in old.join_all([f"{'%' * 250}{index}" for index in range(count)])]
    old.expect_many(count, "elected")
    new = lab.session(second, "a", lease_ms=None)
    new.send(open=pb.Open(attempt=1, lease={"seconds": 10}))
    new.send(resume=[pb.Resume(join=join, standing=pb.STANDING_LEADING) for join in joins])
    new.expect_many(count, "elected")
    new.send(publish=[pb.Publish(candidacy=join.candidacy, value="v") for join in joins], renew=pb.Renew())
    until(lambda: server.metric("zk_ephemerals_count") > 2 * count, "the values")
    sizes = [sum(len(path) + 4 for path in paths) for paths in server.ephemerals().values()]
    assert max(sizes) < 900_000 < 2**20 < sum(sizes)


def test_deleted_nodes_leave_room_in_their_session(lab):
    """G8: three times what one session may hold passes through it."""
    server, count = lab.zookeeper(), 500
    session = lab.session(lab.broker(server.store.established()), "a", 10_000)
    for _ in range(6):
        candidacies = session.join_all([f"{'%' * 250}{index}" for index in range(count)])
        session.expect_many(count, "elected")
        session.send(leave=[pb.Leave(candidacy=candidacy.join.candidacy) for candidacy in candidacies])
        session.expect_many(count, "lost")
    # The long lease has a session of its own.
    assert len(server.ephemerals()) == 2


def test_a_late_write_from_an_abandoned_connection_takes_no_effect(lab):
    """G8: the join is stuck on its way to one server, while the broker goes on through another."""
    ensemble = lab.ensemble()
    ensemble.store.established()
    slow_server, other_server = ensemble.followers()
    slow, other = lab.link(slow_server.address), lab.link(other_server.address)
    other.cut()
    broker = lab.broker(replace(ensemble.store.via(slow.address, other.address), tick_ms=2000))
    lab.session(lab.broker(ensemble.store.via(other_server.address)), "leader").join("g").elected()
    broker.api.wait_for_queue("g", ["leader"])
    # Without renewals, the session stays on this broker whatever its proof says.
    session = lab.session(broker, "late", lease_ms=None)
    session.send(open=pb.Open(lease={"seconds": 10}))
    session.responses.take(lambda response: response.HasField("opened"), "opened")

    slow.hold(Direction.TO_SERVER)
    candidacy = session.join("g")
    slow.backends = []
    other.heal()
    candidacy.expect("waiting")
    candidacy.leave()
    candidacy.expect("lost")
    received = slow_server.metric("zk_packets_received")
    slow.release()
    until(lambda: slow_server.metric("zk_num_alive_connections") == 1, "the old connections to be read to their end")
    assert slow_server.metric("zk_packets_received") > received + 3
    with ensemble.store.via(slow_server.address).client() as zookeeper:
        assert len(nodes(zookeeper, "g")) == 1


def test_participants_nodes_are_as_curator_needs_them(lab, store):
    """Curator's one-shot watch would fire on a change of data, and it takes any child for a participant."""
    broker = lab.broker(store, "--share=/shared")
    session = lab.session(broker, "größe")
    leader = session.join("/shared/g", value="old")
    leader.elected()
    session.join("/shared/g", id="").expect("waiting")
    session.send(publish=[pb.Publish(candidacy=leader.join.candidacy, value="new")])
    until(lambda: broker.api.get_leader("/shared/g").leader.value == "new", "the value")
    with store.client() as zookeeper:
        found = [zookeeper.get(path) for path in nodes(zookeeper, "/shared/g")]
    assert [(data, stat.version) for data, stat in found] == [("größe".encode(), 0), (b"", 0)]
