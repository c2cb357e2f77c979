"""A task runs in each term, and the successor waits for it."""

import itertools

import pytest

from conformance.checks import last_act, terms, whole_term
from lab import seconds_between

pytestmark = pytest.mark.postgres_too


def test_selectors_take_turns(client, broker, rival):
    """G1, G2, G4"""
    gate = rival.join("g")
    gate.elected()
    drivers = [client(name, wait=False) for name in ("a", "b")]
    for count, driver in enumerate(drivers, 1):
        driver.send("select g hold=300 requeue")
        broker.api.wait_for_queue("g", ["rival", "a", "b"][: count + 1])
    gate.leave()

    turns = sorted(
        (elected.nanos, lost.nanos, elected.token, driver.name)
        for driver in drivers
        for elected, lost in zip(driver.expect_many(3, "elected"), driver.expect_many(3, "lost"), strict=True)
    )
    assert [name for *_, name in turns] == ["a", "b"] * 3
    for (_, ended, old_token, _), (began, _, new_token, _) in itertools.pairwise(turns):
        assert ended < began
        assert old_token < new_token


def test_a_selector_without_requeue_leads_once(client, broker):
    """G8"""
    driver = client("driver")
    driver.send("select g hold=50")
    elected = driver.expect("elected", "g")
    driver.expect("lost", "g")
    broker.api.wait_for_queue("g", [])
    driver.lead("afterwards")
    assert terms(driver, "g") == whole_term(elected, "resigned")
    assert broker.api.queue("g") == []


@pytest.mark.parametrize(
    ("command", "reason"), [("transfer g", "transferred"), ("leave g", "resigned"), ("close", "resigned")]
)
def test_the_successor_waits_until_the_task_has_returned(client, command, reason):
    """G1"""
    leader, successor = client("leader", wait=False), client("successor", wait=False)
    leader.send("select g linger=600")
    term = leader.expect("elected", "g")
    successor.queue_up("g")
    leader.send(command)
    leader.expect("stopping", "g", term.token, reason)
    returned = leader.expect("lost", "g", term.token, reason)
    assert returned.nanos < successor.expect("elected", "g").nanos


def test_work_is_cancelled_a_margin_before_the_deadline(lab, client, broker):
    """G1"""
    link = lab.link(broker)
    successor = client("successor")
    leader = client("leader", 4000, on=link)
    leader.send("select g linger=2000")
    term = leader.expect("elected", "g")
    leader.send("poll g")
    successor.queue_up("g")

    link.black_hole()
    stopping = leader.expect("stopping", "g", term.token, "expired")
    new = successor.expect("elected", "g")
    leader.expect("lost", "g", term.token, "expired")
    # The term was still valid after the signal, and no longer when the task overstayed.
    assert stopping.nanos < last_act(leader, "g") < new.nanos


def test_a_failing_task_releases_and_backs_off(client, rival):
    """G5"""
    driver = client("driver")
    driver.send("select g hold=1 fail requeue")
    elections = driver.expect_many(5, "elected")
    # Pauses of 100, 200, 400 and 800 ms, which jitter may halve.
    assert seconds_between(elections[0].nanos, elections[-1].nanos) > 0.7
    assert rival.join("g").elected() > elections[-1].token


def test_blocked_listeners_delay_no_stop_signal(client, rival):
    """G1"""
    driver = client("driver")
    for index in range(20):
        driver.send(f"join blocked{index} callback=slow:600000")
    driver.expect_many(16, "elected")
    driver.send("select g")
    term = driver.expect("elected", "g")
    successor = rival.join("g", priority=1, preempt=True)
    driver.expect("stopping", "g", term.token, "preempted")
    assert successor.elected() > term.token
    driver.kill()
