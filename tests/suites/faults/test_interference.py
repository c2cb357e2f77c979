"""Clocks that step, nodes deleted by hand, listeners that block, and a broker that forgets."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from faults.history import judge
from faults.scenes import LEASE_MS, behind_link, contend, nodes, outlast
from lab import TOOLS, now, seconds_between


# Java and TypeScript read the wall clock to learn of a suspend. Go and Python cannot run under libfaketime.
@pytest.mark.postgres_too
@pytest.mark.parametrize("language", ["rust", "java", "typescript"])
def test_the_wall_clock_steps_by_hours(lab, store, client, language):
    """G1, G5: a step neither ends a term nor lengthens a lease, in the client or in the broker."""
    offset = lab.folder() / "offset"
    offset.write_text("+0\n")
    env = {
        "LD_PRELOAD": str(TOOLS / "lib/libfaketimeMT.so.1"),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
    }
    broker = lab.broker(store, env=env)
    link = lab.link(broker)
    leader, successor = lab.driver(language, link, "leader", LEASE_MS, env=env), client(broker, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")

    def step_to(hours):
        offset.with_suffix(".new").write_text(f"{hours:+}h\n")
        os.replace(offset.with_suffix(".new"), offset)

    for hours in (1, -1):
        step_to(hours)
        outlast(now(), LEASE_MS / 1000 + 2)
    assert leader.seen("lost") == []
    link.black_hole()
    step_to(-2)
    successor.expect("acts", "g")
    assert leader.expect("lost", "g").reason == "expired"
    judge(leader, successor)
    logged = datetime.fromisoformat(broker.process.expect_log("elected", "successor").split()[0])
    assert datetime.now(UTC) - logged > timedelta(hours=2), "the clock did not step"


@pytest.mark.parametrize("group", ["g", "/shared/g"])
def test_a_leader_whose_node_is_deleted_is_told_at_once(lab, store, client, group):
    """G3"""
    first, second = (lab.broker(store, "--share=/shared") for _ in range(2))
    leader, successor = client(first, "leader", 10_000), client(second, "successor")
    token = leader.lead(group).token
    successor.queue_up(group)
    with store.client() as zookeeper:
        deleted = now()
        zookeeper.delete(nodes(zookeeper, group)[0])
    lost = leader.expect("lost", group, token, "removed")
    assert seconds_between(deleted, lost.nanos) < 2
    assert successor.expect("elected", group).token > token
    first.api.wait_for_queue(group, ["successor", "leader"])


def test_a_deletion_that_the_broker_missed_is_told_when_it_is_back(lab, store, client):
    """G3"""
    broker, link = behind_link(lab, store, session_ms=15_000)
    leader = client(broker, "leader")
    token = leader.lead("g").token
    link.cut()
    with store.client() as zookeeper:
        zookeeper.delete(nodes(zookeeper, "g")[0])
    link.heal()
    leader.expect("lost", "g", token, "removed")
    assert leader.expect("elected", "g").token > token


@pytest.mark.postgres_too
def test_a_listener_that_blocks_through_win_lose_win_learns_of_the_loss(lab, store, client):
    """G3"""
    broker = lab.broker(store)
    link = lab.link(broker)
    leader = client(link, "leader", 1500)
    first = leader.lead("g", "callback=slow:5000").token
    leader.send("poll", "g")
    leader.expect("acts", "g", first)
    link.cut()
    broker.api.wait_for_queue("g", [])
    link.heal()
    second = leader.events.take(lambda event: event.kind == "acts" and event.token > first, "a second term")
    assert leader.expect("lost", "g", first, "expired").nanos > second.nanos, (
        "the listener did not block for long enough"
    )
    leader.expect("elected", "g", second.token)
    judge(leader)


def test_the_embedded_broker_is_killed_and_restarted_while_a_leader_is_paused(lab, client):
    """G1, G2: the leader wakes as soon as the restarted broker has elected another."""
    broker = lab.broker()
    leader = client(broker, "leader")
    contend(leader, "g", "acts")
    leader.freeze()
    # The second restart falls within the first one's wait, and must not forget it.
    broker.restart(wait=False)
    broker.wait_for_health("NOT_SERVING")
    broker.restart(wait=False)
    successor = client(broker, "successor", 1000)
    contend(successor, "g", "acts")
    leader.thaw()
    leader.expect("lost", "g")
    leader.expect("waiting", "g")
    judge(leader, successor)
