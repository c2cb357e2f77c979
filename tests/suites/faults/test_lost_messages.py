"""Requests and replies that are lost or late, on each hop."""

import pytest

from faults.history import judge
from faults.scenes import LEASE_MS, behind_link, contend, nodes, outlast, token_offset
from lab import Direction, now, seconds_between, until

PATIENT_LEASE_MS = 10_000


@pytest.fixture
def zookeeper(store, hop):
    with store.client() as client:
        yield client


@pytest.fixture(params=["to the broker", "to zookeeper"])
def hop(request, lab, store, client):
    """A client, and a link on its way to ZooKeeper."""
    if request.param == "to zookeeper":
        target, link = behind_link(lab, store, "--share=/shared", session_ms=15_000)
    else:
        target = link = lab.link(lab.broker(store, "--share=/shared"))
    driver = client(target, "a", PATIENT_LEASE_MS)
    # The broker opens a ZooKeeper session for this lease, which must not be what the fault hits.
    driver.lead("first")
    return driver, link


def test_a_join_whose_reply_is_lost_leaves_exactly_one_node(hop, zookeeper):
    """G4, G8"""
    driver, link = hop
    link.black_hole(Direction.TO_CLIENT)
    driver.send("join", "g")
    [node] = until(lambda: nodes(zookeeper, "g"), "the join to commit")
    token = token_offset(zookeeper) + zookeeper.exists(node).czxid
    link.heal()
    assert driver.expect("elected", "g").token == token
    assert [path[-10:] for path in nodes(zookeeper, "g")] == [node[-10:]]


@pytest.mark.parametrize("fate", ["arrives late", "reply is lost"])
def test_leaving_while_the_join_is_in_flight_leaves_no_node(hop, zookeeper, fate):
    """G8"""
    driver, link = hop
    if fate == "arrives late":
        link.hold(Direction.TO_SERVER)
    else:
        link.black_hole(Direction.TO_CLIENT)
    driver.send("join", "g")
    until(lambda: link.held or nodes(zookeeper, "g"), "the join to be under way")
    driver.send("leave", "g")
    driver.expect("left", "g")
    link.heal()
    driver.expect("closed", "g")
    # The session lives on, so nothing but the leave can have removed the node.
    driver.lead("other")
    assert nodes(zookeeper, "g") == []


@pytest.mark.parametrize("group", ["g", "/shared/g"])
def test_resigning_while_cut_off_leaves_no_node(hop, zookeeper, group):
    """G5, G8"""
    driver, link = hop
    driver.lead(group, "value=v")
    token = driver.lead("other").token
    link.cut()
    driver.send("leave", group)
    driver.expect("lost", group)
    until(lambda: link.accepted > 4, "attempts to reconnect")
    assert len(nodes(zookeeper, group)) == 1
    link.heal()
    driver.expect("closed", group)
    notes = f"/tenure/notes/{group.replace('/', '%2F')}"
    assert nodes(zookeeper, group) == []
    until(lambda: not nodes(zookeeper, notes), "the value to go, well within the lease", PATIENT_LEASE_MS / 2000)
    driver.send("check", "other", token)
    driver.expect("checked", "other", "true")


@pytest.mark.postgres_too
def test_a_renewal_that_is_accepted_and_never_answered_ends_the_term(lab, store, client):
    """G1, G5"""
    broker = lab.broker(store)
    link = lab.link(broker)
    leader, successor = client(link, "leader"), client(broker, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    link.black_hole(Direction.TO_CLIENT)
    deaf = now()
    assert leader.expect("lost", "g").reason == "expired"
    assert seconds_between(deaf, leader.seen("acts")[-1].nanos) < LEASE_MS / 1000
    successor.expect("acts", "g")
    judge(leader, successor)


@pytest.mark.postgres_too
def test_a_renewal_that_is_never_answered_is_made_up_for_elsewhere(lab, store, client):
    """G6"""
    first, second = lab.broker(store), lab.broker(store)
    link = lab.link(first)
    leader = client([link, second], "leader")
    token = leader.lead("g").token
    link.black_hole(Direction.TO_CLIENT)
    # By then the first broker has given up on the session, and must have removed nothing.
    outlast(now(), 1.6 * LEASE_MS / 1000)
    assert leader.seen("lost") == []
    assert first.api.check_token("g", token)


@pytest.mark.parametrize("cut", ["from its broker", "with its broker"])
def test_an_observer_that_is_cut_off_says_unknown_in_time(lab, store, client, cut):
    """G7: after 5 s of silence from the broker, or a fifth of the ZooKeeper session's from ZooKeeper."""
    direct = lab.broker(store)
    target, link = (lab.link(direct),) * 2 if cut == "from its broker" else behind_link(lab, store, session_ms=15_000)
    leader, observer = client(direct, "leader"), client(target, "observer")
    leader.lead("g")
    observer.send("observe", "g")
    observer.expect("observed", "g", "led")
    link.black_hole()
    began = leader.leave("g").nanos
    assert seconds_between(began, observer.expect("observed", "g", "unknown").nanos) < 5 + 2
    link.heal()
    observer.expect("observed", "g", "vacant")
