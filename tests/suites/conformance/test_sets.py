"""Spreads and slots."""

import pytest

from lab import LANGUAGES, until
from lab.members import Members

pytestmark = pytest.mark.postgres_too


def test_members_of_a_spread_lead_fair_shares(client, broker):
    """G1, G2, G8"""
    first, second = client("first", wait=False), client("second", wait=False)
    first.send("spread jobs 6")
    assert {event.group for event in first.expect_many(6, "elected")} == {f"jobs/{index}" for index in range(6)}

    second.send("spread jobs 6")
    for taken in second.expect_many(3, "elected"):
        given = first.expect("lost", taken.group)
        assert given.reason == "rebalanced"
        assert given.nanos < taken.nanos
        assert given.token < taken.token
    until(lambda: [group.candidates for group in broker.api.groups()] == [2] + [1] * 6, "one node for each shard")

    second.leave("jobs")
    first.expect_many(3, "elected")
    assert len(first.seen("lost")) == 3
    first.leave("jobs")
    until(lambda: not broker.api.groups(), "the roster and the shards to empty")


def test_an_eviction_ends_one_shards_term_or_the_whole_membership(client, broker):
    """G3, G8"""
    first, second = client("first", wait=False), client("second", wait=False)
    first.send("spread jobs 4")
    first.expect_many(4, "elected")
    second.send("spread jobs 4")
    second.expect_many(2, "elected")
    first.expect_many(2, "lost")

    broker.api.evict("jobs/3", "first")
    assert first.expect("lost", "jobs/3").reason == "evicted"
    second.expect("elected", "jobs/3")
    assert (broker.api.queue("jobs"), broker.api.queue("jobs/2")) == (["first", "second"], ["first"])

    broker.api.evict("jobs", "first")
    first.expect("error", "jobs", "ABORTED")
    assert first.expect("lost", "jobs/2").nanos < second.expect("elected", "jobs/2").nanos
    assert not second.seen("lost")
    first.lead("afterwards")


def test_a_shard_whose_task_fails_is_taken_again_after_a_growing_pause(client):
    driver = client("driver")
    driver.send("spread jobs 1 hold=1 fail")
    began, ended = driver.expect_many(4, "elected"), driver.expect_many(3, "lost")
    pauses = [(start.nanos - end.nanos) / 1e6 for start, end in zip(began[1:], ended, strict=True)]
    assert all(pause >= least for pause, least in zip(pauses, [100, 200, 400], strict=True))


def test_slots_are_served_in_order_to_latches_selectors_and_terms(client, broker):
    """G1, G2, G4"""
    slow, selector, latch, term = (client(name, wait=False) for name in ("slow", "selector", "latch", "term"))
    slow.send("select s slots=2")
    slow.expect("slot", "s/0", 0)
    selector.send("select s slots=2 requeue")
    selector.expect("slot", "s/1", 1)
    latch.queue_up("s", "slots=2")
    term.send("lead s slots=2")
    broker.api.wait_for_queue("s", ["slow", "selector", "latch", "term"])

    assert broker.api.transfer("s/1").id == "latch"
    given, taken = selector.expect("lost", "s/1"), latch.expect("elected", "s")
    assert (given.nanos < taken.nanos, given.token < taken.token) == (True, True)
    broker.api.wait_for_queue("s", ["slow", "latch", "term", "selector"])
    left = latch.leave("s")
    term.expect("slot", "s/1", 1)
    assert term.expect("elected", "s/1").nanos > left.nanos
    assert (len(selector.seen("elected")), slow.seen("lost")) == (1, [])


def test_every_language_leads_its_share_of_one_set(lab, store):
    """G1, G2"""
    fleet, shards = Members(lab, [lab.broker(store) for _ in range(2)]), 4 * len(LANGUAGES)
    for language in LANGUAGES:
        fleet.add(language, f"spread jobs {shards}", language=language)
    fleet.wait_until_even(shards)
    for language in LANGUAGES[:-1]:
        fleet.close(language)
        fleet.wait_until_even(shards)
    fleet.check_terms()
