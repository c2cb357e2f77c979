"""The broker's ZooKeeper sessions: their timeouts, their traffic and their end."""

from dataclasses import replace

import pytest

from faults.history import judge
from faults.scenes import behind_link, contend, nodes
from lab import now, seconds_between, until


def test_promises_follow_the_negotiated_timeout(lab):
    """G1: the broker asks for a minute, and the server grants 4 s."""
    server = lab.zookeeper(config={"maxSessionTimeout": 4000})
    server.store.established()
    cut_off, link = behind_link(lab, server.store, session_ms=60_000)
    assert cut_off.api.cluster().max_lease.ToMilliseconds() < 4000 - 2 * server.store.tick_ms
    leader = lab.driver("rust", cut_off, "leader", 2500)
    successor = lab.driver("rust", lab.broker(server.store), "successor", 2500)
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    link.black_hole()
    successor.expect("acts", "g")
    leader.expect("lost", "g")
    judge(leader, successor)


def test_a_negotiated_timeout_that_covers_no_lease_is_explained(lab):
    server = lab.zookeeper(config={"maxSessionTimeout": 4000})
    server.store.established()
    broker = lab.broker(replace(server.store, tick_ms=2000), wait=False)
    broker.process.expect_log("4s covers no lease", "maxSessionTimeout")
    assert broker.api.health() == "NOT_SERVING"


@pytest.mark.parametrize("ending", ["signal", "unusable record"])
def test_a_broker_that_exits_leaves_its_sessions_open(lab, store, ending):
    """G1: the client library closes a session when it is dropped, which would free latches under a lease."""
    broker = lab.broker(store)
    lab.session(broker, "leader").join("g").elected()
    with store.client() as zookeeper:
        before = nodes(zookeeper, "g")
        if ending == "signal":
            assert broker.stop() == 0
        else:
            zookeeper.set("/tenure/cluster", b'{"format": 99}')
            assert broker.process.wait() != 0
            broker.process.expect_log("format 99")
        assert nodes(zookeeper, "g") == before != []


def test_idle_clients_cause_no_traffic(lab):
    server = lab.zookeeper(tick_ms=1000)
    server.store.established()
    broker = lab.broker(server.store, "--share=/shared")
    sessions = [lab.session(broker, f"c{index}", 2000) for index in range(20)]
    for session in sessions:
        session.join_all(["g", "/shared/g", session.name], value="v")
        session.expect_many(3, "elected", "waiting")
        broker.api.observe(session.name).take(lambda state: state.leader.token, "the leader")
    began, packets = now(), server.metric("zk_packets_received")
    responses = sum(len(session.responses.history()) for session in sessions)
    until(lambda: sum(len(session.responses.history()) for session in sessions) > responses + 200, "200 renewals")
    # Each second has three probes, five heartbeats, a read of the records, and at most a ping on the reader.
    assert server.metric("zk_packets_received") - packets <= 10 * (seconds_between(began, now()) + 1)
