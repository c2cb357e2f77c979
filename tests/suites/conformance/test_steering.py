"""Priorities, values, transfer and eviction."""

import pytest

from conformance.checks import last_act, start_acting, terms, whole_term
from lab import pb

pytestmark = pytest.mark.postgres_too


def test_the_highest_priority_leads_next_but_deposes_nobody(client, rival):
    """G4"""
    leader = rival.join("g")
    leader.elected()
    rival.join("g", id="earlier").expect("waiting")
    driver = client("driver")
    driver.queue_up("g", "priority=5")
    assert driver.participants("g") == ["rival", "driver", "earlier"]
    assert "stop" not in leader.heard()
    leader.leave()
    driver.expect("elected", "g")


def test_preemption_waits_for_the_leader_to_stop(client):
    """G1, G2, G3"""
    low, high = client("low", wait=False), client("high", wait=False)
    old = start_acting(low, "g", "priority=-1")
    new = high.lead("g", "priority=1", "preempt")
    low.expect("waiting", "g")
    assert terms(low, "g") == whole_term(old, "preempted")
    assert last_act(low, "g") < new.nanos
    high.leave("g")
    assert low.expect("elected", "g").token > new.token > old.token


def test_a_value_changes_within_a_term_and_outlasts_it(client, broker, rival):
    """G7"""
    driver = client("driver")
    term = driver.lead("g", "value=old")
    driver.send("observe g")
    driver.expect("observed", "g", "led", "driver", term.token, "old")
    driver.send("publish g näher")
    driver.expect("observed", "g", "led", "driver", term.token, "näher")
    assert not driver.seen("lost")

    other = rival.join("g")
    other.expect("waiting")
    broker.api.transfer("g")
    other.leave()
    driver.expect("observed", "g", "led", "driver", driver.expect("elected", "g").token, "näher")


def test_a_transfer_passes_over_the_queue_to_the_named_candidate(client, broker, rival):
    """G2, G3"""
    driver = client("driver")
    term = driver.lead("g")
    rival.join("g", id="next").expect("waiting")
    named = rival.join("g", id="named")
    named.expect("waiting")
    driver.send("transfer g named")
    assert driver.expect("transferred", "g").fields == ("named",)
    assert named.elected() > term.token
    driver.expect("waiting", "g")
    assert terms(driver, "g") == whole_term(term, "transferred")
    broker.api.wait_for_queue("g", ["named", "next", "driver"])


def test_a_client_evicts_another(client, rival):
    driver = client("driver")
    driver.lead("g")
    waiter = rival.join("g")
    waiter.expect("waiting")
    driver.send("evict g rival")
    assert waiter.expect("lost").lost.reason == pb.REASON_EVICTED
    waiter.leave()
    driver.expect("evicted", "g")
    assert driver.participants("g") == ["driver"]


def test_an_evicted_latch_stays_out(client, broker):
    """G3, G8"""
    driver = client("driver")
    term = driver.lead("g")
    broker.api.evict("g", "driver")
    driver.expect("error", "g", "ABORTED")
    driver.expect("lost", "g")
    driver.send("await g 30000")
    driver.expect("error", "g", "ABORTED")
    driver.lead("afterwards")
    assert terms(driver, "g") == whole_term(term, "evicted")
    assert broker.api.queue("g") == []
