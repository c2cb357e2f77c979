"""ZooKeeper restarts, elects, hangs, splits and expires sessions."""

import contextlib
import socket
import time
from dataclasses import replace

import pytest

from faults.history import judge
from faults.scenes import SESSION_MS, WiredEnsemble, behind_link, contend, nodes, outlast
from lab import now, until

DEFAULT_TICK_MS = 2000
DEFAULT_SESSION_S = 15
DEFAULT_HORIZON_S = 7
PHASES = 4
OUTAGE_S = 5


@pytest.fixture
def rides_out(lab, client):
    """On default settings, `disturb` must end no term and cancel no work, whatever the phase of the probe cycle."""

    def run(store, disturb, command="select"):
        brokers = [lab.broker(replace(store, session_ms=None), start=False) for _ in range(PHASES)]
        # A broker probes once a tick from its start, so one of these is always just about to.
        for broker in brokers:
            broker.start(wait=False)
            time.sleep(DEFAULT_TICK_MS / 1000 / PHASES)
        leaders = [client(broker, f"g{index}", 0) for index, broker in enumerate(brokers)]
        for leader in leaders:
            leader.send(command, leader.name)
        tokens = [leader.expect("elected").token for leader in leaders]
        # A new session's proof is younger than a steady one's.
        outlast(now(), 2 * DEFAULT_TICK_MS / 1000)

        began = now()
        disturb(began)
        outlast(now(), DEFAULT_HORIZON_S - OUTAGE_S + 1)
        outlast(began, DEFAULT_SESSION_S + 1)
        assert [leader.seen("stopping", "lost", "error") for leader in leaders] == [[]] * PHASES
        assert all(brokers[0].api.check_token(f"g{index}", token) for index, token in enumerate(tokens))

    return run


@contextlib.contextmanager
def stretch(links, began):
    """Makes an outage last its full time, however quickly ZooKeeper is back."""
    for link in links:
        link.cut()
    yield
    outlast(began, OUTAGE_S)
    for link in links:
        link.heal()


def test_a_five_second_restart_ends_no_term(lab, rides_out):
    """G6"""
    server = lab.zookeeper(tick_ms=DEFAULT_TICK_MS)
    server.store.established()
    link = lab.link(server.address)

    def restart(began):
        with stretch([link], began):
            server.restart(wait=False)

    rides_out(server.store.via(link.address), restart)


def test_a_five_second_election_ends_no_term(lab, rides_out):
    """G6"""
    ensemble = lab.ensemble(tick_ms=DEFAULT_TICK_MS)
    ensemble.store.established()
    leader, links = ensemble.leader(), [lab.link(server.address) for server in ensemble.servers]

    def elect(began):
        with stretch(links, began):
            leader.kill()

    rides_out(ensemble.store.via(*(link.address for link in links)), elect)


def test_five_seconds_of_silence_end_no_term(lab, rides_out):
    """G6: first ZooKeeper is frozen, and then attempts to connect vanish and are never answered."""
    # A link stalls all its connections while a server's backlog is full.
    server = lab.zookeeper(tick_ms=DEFAULT_TICK_MS, config={"clientPortListenBacklog": 1000})
    server.store.established()
    link = lab.link(server.address)

    def fall_silent(began):
        server.process.freeze()
        outlast(began, OUTAGE_S)
        server.process.thaw()
        outlast(now(), 2 * DEFAULT_TICK_MS / 1000)
        with socket.create_server(("127.0.0.1", 0), backlog=1000) as mute:
            link.backends = [f"127.0.0.1:{mute.getsockname()[1]}"]
            link.reset()
            outlast(now(), OUTAGE_S)
            link.backends = [server.address]
            outlast(now(), DEFAULT_HORIZON_S - OUTAGE_S)

    rides_out(server.store.via(link.address), fall_silent)


def test_a_hung_follower_ends_no_term(lab, rides_out):
    """G6"""
    ensemble = lab.ensemble(tick_ms=DEFAULT_TICK_MS)
    ensemble.store.established()
    rides_out(ensemble.store, lambda _: ensemble.followers()[0].process.freeze())


def test_a_follower_that_is_cut_off_and_still_answers_proves_nothing(lab, client):
    """G1, G7"""
    wired = WiredEnsemble(lab, config={"syncLimit": 300})
    store, follower = replace(wired.ensemble.store, session_ms=SESSION_MS), wired.ensemble.followers()[0]
    cut_off, healthy = (lab.broker(store.via(server.address)) for server in (follower, wired.ensemble.leader()))
    leader, successor = client(cut_off, "leader"), client(healthy, "successor")
    token = contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    leader.send("observe", "g")
    leader.expect("observed", "g", "led", "leader")

    with store.via(follower.address).client() as stale:
        for link in wired.links_of(follower):
            link.black_hole()
        successor.expect("acts", "g")
        assert len(stale.get_children("/tenure/groups/g")) == 2, "the follower has stopped answering from the past"
        assert leader.expect("lost", "g", token).reason == "expired"
        leader.expect("observed", "g", "unknown")
        assert cut_off.api.health() == "NOT_SERVING"
        for link in wired.links_of(follower):
            link.heal()
    leader.expect("waiting", "g")
    leader.expect("observed", "g", "led", "successor")
    judge(leader, successor)


def test_clients_leave_a_broker_that_is_cut_off_from_zookeeper(lab, store, client):
    """G6"""
    (cut_off, link), healthy = behind_link(lab, store), lab.broker(store)
    leader, waiter = client([cut_off, healthy], "leader"), client([cut_off, healthy], "waiter")
    token = contend(leader, "g", "acts")
    contend(waiter, "g", "waiting")
    link.black_hole()
    outlast(now(), SESSION_MS / 1000 + 1)
    assert healthy.api.queue("g") == ["leader", "waiter"]
    assert healthy.api.check_token("g", token)
    assert (leader.seen("lost"), len(waiter.seen("waiting"))) == ([], 1)


@pytest.mark.parametrize("cause", ["broker frozen", "zookeeper down"])
def test_everything_recovers_from_a_lost_session(lab, client, cause):
    """G2, G5, G8"""
    server = lab.zookeeper()
    server.store.established()
    broker = lab.broker(replace(server.store, session_ms=SESSION_MS))
    leader = client(broker, "leader")
    token = contend(leader, "g", "acts")
    if cause == "broker frozen":
        broker.freeze()
        until(lambda: not server.ephemerals(), "the session to expire")
        broker.thaw()
    else:
        server.kill()
        broker.process.expect_log("lost the ZooKeeper session")
        server.start()
    assert leader.expect("lost", "g", token).reason == "expired"
    renewed = leader.expect("elected", "g")
    leader.expect("acts", "g", renewed.token)
    until(lambda: len(server.ephemerals()) == 1, "one session to be left")
    with server.store.client() as zookeeper:
        assert len(nodes(zookeeper, "g")) == 1
    assert broker.api.check_token("g", renewed.token)
    judge(leader)
