"""Brokers fence a dead broker and clear its nodes away, long before its sessions expire."""

import time
from dataclasses import replace

import pytest
from kazoo.security import make_acl

from faults.history import judge
from faults.scenes import behind_link, contend, nodes
from lab import until

# No session expires during a test, so only a broker can have removed a node.
SESSION_MS = 60_000
LEASE_MS = 2000
# Its base horizon is 3.4 s.
FLAGS = ("--store-outage=2s", "--share=/shared")
RECORDS = "/tenure-brokers"


@pytest.fixture
def lasting(store):
    return replace(store, session_ms=SESSION_MS)


@pytest.fixture
def client(lab):
    return lambda broker, name, lease_ms=LEASE_MS: lab.driver("rust", broker, name, lease_ms)


def die_together(*processes):
    """Freezes first, so that none sees another go."""
    for process in processes:
        process.freeze()
    for process in processes:
        process.kill()


@pytest.mark.parametrize("group", ["own", "/shared/latch"])
def test_a_leader_that_dies_with_its_broker_is_replaced(lab, lasting, client, group):
    """G1, G5"""
    doomed, survivor = (lab.broker(lasting, *FLAGS) for _ in range(2))
    leader, successor = client(doomed, "leader"), client(survivor, "successor")
    token = contend(leader, group, "acts", "value=old")
    contend(successor, group, "waiting")
    with lasting.client() as zookeeper:
        die_together(doomed.process, leader)
        assert successor.expect("elected", group).token > token
        survivor.process.expect_log("cleared a fenced broker")
        assert len(nodes(zookeeper, group)) == 1
        assert [len(zookeeper.get_children(path)) for path in (RECORDS, "/tenure/sessions")] == [1, 1]
        notes = [zookeeper.get_children(f"/tenure/notes/{name}") for name in zookeeper.get_children("/tenure/notes")]
        assert sum(map(len, notes)) == group.startswith("/")


def test_a_frozen_broker_is_fenced_and_comes_back_with_a_new_record(lab, lasting, client):
    """G1, G8"""
    frozen, healthy = (lab.broker(lasting, *FLAGS) for _ in range(2))
    leader, successor = client(frozen, "leader"), client(healthy, "successor")
    token = contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    frozen.freeze()
    successor.expect("acts", "g")
    frozen.thaw()
    frozen.process.expect_log("this broker has been fenced")
    assert leader.expect("lost", "g", token).reason == "expired"
    leader.expect("waiting", "g")
    assert healthy.api.queue("g") == ["successor", "leader"]
    judge(leader, successor)


def test_a_long_lease_keeps_its_node_and_delays_no_other_group(lab, store, client):
    """G1, G5"""
    doomed, survivor = (lab.broker(replace(store, session_ms=None), *FLAGS) for _ in range(2))
    long, short = client(doomed, "long", 30_000), client(doomed, "short")
    successor = client(survivor, "successor")
    for leader in (long, short):
        contend(leader, leader.name, "acts")
        contend(successor, leader.name, "waiting")
    die_together(doomed.process, long, short)
    successor.expect("elected", "short")
    survivor.process.expect_log("cleared a fenced broker")
    assert survivor.api.queue("long") == ["long", "successor"]


def test_the_nodes_of_a_broker_without_a_record_are_left_alone(lab, lasting, client):
    """G1: a released broker sends no heartbeats."""
    doomed, survivor = (lab.broker(lasting, *FLAGS) for _ in range(2))
    leader = client(doomed, "leader")
    with lasting.client() as released:
        released.create(f"/tenure/sessions/{released.client_id[0]:#x}", ephemeral=True)
        kept = []
        for group, path in (("own", "/tenure/groups/own"), ("/shared/latch", "/shared/latch")):
            contend(leader, group, "acts")
            name = f"{path}/tn1.{'a' * 24}.1.o0.latch-"
            kept.append(released.create(name, b"released", ephemeral=True, sequence=True))
        # A name in a record is not enough to lose one's nodes.
        for record in released.get_children(RECORDS):
            released.create(f"{RECORDS}/{record}/1ms-{released.client_id[0]:#x}")
        die_together(doomed.process, leader)
        until(lambda: nodes(released, "own") + nodes(released, "/shared/latch") == kept, "the dead nodes to go")
        until(lambda: len(released.get_children("/tenure/sessions")) == 2, "the clearing to end")
        assert all(map(released.exists, kept))
        assert survivor.api.queue("own") == ["released"]


def test_a_locked_root_moves_the_records_under_tenure(lab, lasting, client):
    with lasting.client() as zookeeper:
        zookeeper.set_acls("/", [make_acl("world", "anyone", read=True)])
        doomed, survivor = (lab.broker(lasting, *FLAGS) for _ in range(2))
        survivor.process.expect_log("give the brokers all rights on it")
        leader, successor = client(doomed, "leader"), client(survivor, "successor")
        contend(leader, "g", "acts")
        contend(successor, "g", "waiting")
        assert len(zookeeper.get_children("/tenure/brokers")) == 2
    die_together(doomed.process, leader)
    successor.expect("elected", "g")


def test_a_broker_that_is_cut_off_stops_promising_before_it_is_cleared(lab, lasting, client):
    """G1: its session proof would allow it to go on."""
    (cut_off, link), healthy = behind_link(lab, lasting, *FLAGS, session_ms=SESSION_MS), lab.broker(lasting, *FLAGS)
    leader, successor = client(cut_off, "leader"), client(healthy, "successor")
    token = contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    link.black_hole()
    successor.expect("acts", "g")
    assert leader.expect("lost", "g", token).reason == "expired"
    judge(leader, successor)


def test_an_idle_broker_costs_no_more_among_many(lab):
    server = lab.zookeeper()
    store = server.store.established()

    def bytes_per_heartbeat(zookeeper):
        pulse = f"{RECORDS}/{zookeeper.get_children(RECORDS)[0]}/pulse"
        first, sent = zookeeper.exists(pulse).version, server.metric("zk_response_bytes")
        while (beats := zookeeper.exists(pulse).version - first) < 10:
            time.sleep(0.2)
        return (server.metric("zk_response_bytes") - sent) / beats / len(zookeeper.get_children(RECORDS))

    with store.client() as zookeeper:
        brokers = [lab.broker(store, *FLAGS) for _ in range(2)]
        among_two = min(bytes_per_heartbeat(zookeeper) for _ in range(2))
        brokers += [lab.broker(store, *FLAGS, wait=False) for _ in range(8)]
        until(lambda: len(zookeeper.get_children(RECORDS)) == len(brokers), "all brokers to have records")
        until(lambda: bytes_per_heartbeat(zookeeper) < 1.25 * among_two, "each broker to cost as little as before")


@pytest.mark.parametrize(("outage", "complaint"), [("1h", "at most 10 minutes"), ("soon", "--store-outage")])
def test_an_absurd_outage_is_refused(lab, store, outage, complaint):
    broker = lab.broker(store, f"--store-outage={outage}", wait=False)
    broker.process.expect_log(complaint)
    assert broker.process.wait() == 2


def test_an_outage_that_the_session_cannot_cover_is_pointed_out(lab, store):
    lab.broker(store, "--store-outage=30S").process.expect_log("too short for --store-outage 30s")
