"""How many transactions a batch takes when some of its writes fail, or lack their directories."""

import pytest
from kazoo.security import READ_ACL_UNSAFE

from faults.scenes import behind_link, nodes
from lab import Direction, pb
from lab.zookeeper import Store

FEW = 20


def transactions(store: Store) -> int:
    """The number of the latest transaction, less the heartbeats. Failed ones and probes count too."""
    with store.client() as zookeeper:
        [record] = zookeeper.get_children("/tenure-brokers")
        pulse = zookeeper.set(f"/tenure-brokers/{record}/pulse", b"")
        return pulse.mzxid - pulse.version


@pytest.fixture
def quiet(lab, request):
    """A server of the test's own, with a tick so long that probes hardly count."""
    return lab.zookeeper(tick_ms=2000, version=getattr(request, "param", "current")).store.established()


@pytest.mark.parametrize("doomed", [1, 125])
def test_writes_that_are_doomed_cost_their_batch_a_few_transactions(lab, quiet, doomed):
    """G8: the nodes are deleted while the broker's own deletes are on their way."""
    broker, link = behind_link(lab, quiet, session_ms=30_000)
    session = lab.session(broker, "a", 10_000)
    groups = [f"g{index}" for index in range(125)]
    candidacies = session.join_all(groups)
    session.expect_many(len(groups), "elected")
    with quiet.client() as zookeeper:
        removal = zookeeper.transaction()
        for group in groups[-doomed:]:
            removal.delete(nodes(zookeeper, group)[0])
        link.hold(Direction.TO_SERVER)
        session.send(leave=[pb.Leave(candidacy=candidacy.join.candidacy) for candidacy in candidacies])
        session.send(renew=pb.Renew(stamp=1))
        session.responses.take(lambda response: response.renewed.stamp == 1, "the broker to have read the leaves")
        assert removal.commit() == [True] * doomed
        before = transactions(quiet)
        link.release()
        session.expect_many(len(groups), "lost")
        # An owner finishes one round before it starts the next.
        session.join("later").elected()
        assert transactions(quiet) - before < FEW
        assert not any(nodes(zookeeper, group) for group in groups)


@pytest.mark.parametrize("quiet", ["current", "oldest"], indirect=True)
def test_first_joins_to_shared_groups_make_their_directories_together(lab, quiet):
    session = lab.session(lab.broker(quiet, "--share=/shared", "--history=off"), "a", 10_000)
    groups = [f"/shared/team{index % 7}/g{index}" for index in range(250)]
    before = transactions(quiet)
    session.join_all(groups)
    session.expect_many(len(groups), "elected")
    assert transactions(quiet) - before < 2 * FEW
    with quiet.client() as zookeeper:
        # A container that was made apart from its first child would stay for ever if the link broke in between.
        assert all(stat.czxid == stat.pzxid for stat in map(zookeeper.exists, groups))


def test_the_directories_of_the_deepest_paths_fit_their_requests(lab, store):
    """In one multi they would exceed ZooKeeper's 1 MiB, and the server would close the connection."""
    broker, link = behind_link(lab, store, "--share=/s", session_ms=30_000)
    session = lab.session(broker, "a", 10_000)
    session.join("first").elected()
    connections = link.accepted
    session.join_all([f"/s/{index:03}" + "/d" * 124 for index in range(100)])
    session.expect_many(100, "elected")
    assert link.accepted == connections


def test_joins_that_one_acl_forbids_are_refused_together(lab, quiet):
    session = lab.session(lab.broker(quiet, "--share=/shared", "--history=off"), "a", 10_000)
    with quiet.client() as zookeeper:
        zookeeper.create("/shared")
        zookeeper.create("/shared/read-only", acl=READ_ACL_UNSAFE)
    before = transactions(quiet)
    session.join_all([f"/shared/{parent}/g{index}" for index in range(60) for parent in ("open", "read-only")])
    assert {event.lost.reason for event in session.expect_many(60, "lost")} == {pb.REASON_REFUSED}
    session.expect_many(60, "elected")
    assert transactions(quiet) - before < FEW
