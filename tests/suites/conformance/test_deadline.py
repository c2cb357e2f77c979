"""A client that dies, pauses or is cut off stops leading before its successor starts."""

import contextlib

import pytest

from conformance.checks import LONG_LEASE_MS, SHORT_LEASE_MS, last_act, start_acting, terms, whole_term
from conformance.scripted_broker import ScriptedBroker
from lab import Direction, duration, now, pb, seconds_between, until

pytestmark = pytest.mark.postgres_too

# What a busy machine may add to a promised bound.
SLACK = 2.0


def test_a_killed_leader_is_replaced_within_its_lease(client, rival):
    """G2, G5"""
    driver = client("driver", SHORT_LEASE_MS)
    term = driver.lead("g")
    successor = rival.join("g")
    successor.expect("waiting")
    killed = driver.kill()
    assert successor.elected() > term.token
    assert seconds_between(killed, now()) < SHORT_LEASE_MS / 1000 + SLACK


def test_a_leader_killed_on_the_unix_socket_is_replaced_at_once(client, broker, rival):
    """G5"""
    driver = client("driver", LONG_LEASE_MS, on=broker.socket_address)
    driver.lead("g")
    successor = rival.join("g")
    successor.expect("waiting")
    killed = driver.kill()
    successor.elected()
    assert seconds_between(killed, now()) < SLACK


def test_a_leader_paused_past_its_lease_never_says_that_it_leads(client):
    """G1, G2, G3"""
    successor = client("successor")
    leader = client("leader", SHORT_LEASE_MS)
    old = start_acting(leader, "g")
    successor.queue_up("g")

    leader.freeze()
    between = successor.expect("elected", "g")
    leader.thaw()
    leader.expect("waiting", "g")
    assert last_act(leader, "g") < between.nanos
    assert terms(leader, "g") == whole_term(old, "expired")

    successor.leave("g")
    assert leader.expect("elected", "g").token > between.token > old.token


@pytest.mark.parametrize("direction", [Direction.BOTH, Direction.TO_CLIENT], ids=["both_ways", "answers_only"])
def test_a_leader_behind_a_black_hole_stops_by_itself(lab, client, broker, direction):
    """G1, G3"""
    link = lab.link(broker)
    successor = client("successor")
    leader = client("leader", SHORT_LEASE_MS, on=link)
    old = start_acting(leader, "g")
    successor.queue_up("g")

    link.black_hole(direction)
    leader.expect("lost", "g")
    new = successor.expect("elected", "g")
    link.heal()
    leader.expect("waiting", "g")
    assert last_act(leader, "g") < new.nanos
    assert terms(leader, "g") == whole_term(old, "expired")
    broker.api.wait_for_queue("g", ["successor", "leader"])


@pytest.fixture
def scripted():
    with contextlib.closing(ScriptedBroker(valid_for=3.0)) as broker:
        yield broker


def join_scripted(client, scripted):
    driver = client("driver", 5000, on=scripted.address)
    driver.send("join g\npoll g")
    return driver, scripted.joins.take(bool, "a join")


def grant(join, token):
    return [pb.Event(candidacy=join.candidacy, elected=pb.Elected(token=token))]


def test_the_deadline_counts_from_when_the_renewal_was_sent(client, scripted):
    """G1"""
    driver, join = join_scripted(client, scripted)
    # A token that a double cannot hold.
    scripted.send(events=grant(join, 2**62 + 1))
    driver.expect("acts", "g", 2**62 + 1)

    scripted.delay = 0.5
    earlier = scripted.promised_until
    until(lambda: scripted.promised_until > earlier, "a renewal to answer slowly")
    scripted.renewing = False
    driver.expect("lost", "g", 2**62 + 1, "expired")
    assert last_act(driver, "g") < scripted.promised_until


@pytest.mark.parametrize("late", ["renewal", "grant"])
def test_a_late_answer_revives_nothing(client, scripted, late):
    """G1, G2: the answer is read after the deadline, before any timer has run, and names a time still ahead."""
    driver, join = join_scripted(client, scripted)
    if late == "renewal":
        scripted.send(events=grant(join, 7))
        driver.expect("acts", "g", 7)

    scripted.renewing = False
    renewal = scripted.unanswered.take(lambda _: True, "a renewal")
    driver.freeze()
    deadline = scripted.promised_until
    scripted.send(
        events=grant(join, 7) if late == "grant" else [],
        renewed=pb.Renewed(stamp=renewal.stamp, valid_for=duration(5)),
    )
    until(lambda: now() > deadline, "the deadline")
    scripted.renewing = True
    driver.thaw()

    scripted.ended.take(lambda candidacy: candidacy == join.candidacy, "the end of the old candidacy")
    fresh = scripted.joins.take(bool, "a fresh join")
    assert fresh.candidacy != join.candidacy
    assert fresh.secret != join.secret
    scripted.send(events=grant(fresh, 8))
    driver.expect("acts", "g", 8)
    driver.expect("elected", "g", 8)
    before = [("elected", "7"), ("lost", "7", "expired")] if late == "renewal" else []
    assert terms(driver, "g") == [*before, ("elected", "8")]
    assert all(act.nanos < deadline for act in driver.seen("acts") if act.token == 7)
