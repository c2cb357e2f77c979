"""Joining, leading and leaving while nothing fails."""

import pytest

from conformance.checks import LONG_LEASE_MS, SHORT_LEASE_MS, keeps_acting, last_act, start_acting, terms, whole_term
from lab import now, seconds_between, until

pytestmark = pytest.mark.postgres_too


def test_candidates_lead_in_the_order_in_which_they_joined(client):
    """G1, G2, G3, G4"""
    first, second, third = drivers = [client(name, wait=False) for name in ("first", "second", "third")]
    elections = [first.lead("g")]
    second.queue_up("g")
    third.queue_up("g")
    assert third.participants("g") == ["first", "second", "third"]

    for leader, successor in [(first, second), (second, third)]:
        leader.send("poll g")
        leader.expect("acts", "g", elections[-1].token)
        assert not successor.seen("elected")
        leader.leave("g")
        elections.append(successor.expect("elected", "g"))
        assert last_act(leader, "g") < elections[-1].nanos
    third.leave("g")

    assert 0 < elections[0].token < elections[1].token < elections[2].token
    for driver, elected in zip(drivers, elections, strict=True):
        driver.expect("lost", "g")
        assert terms(driver, "g") == whole_term(elected, "resigned")


def test_who_resigns_and_returns_queues_at_the_back(client, rival):
    """G2, G4"""
    driver = client("driver")
    old = driver.lead("g")
    other = rival.join("g")
    other.expect("waiting")
    driver.leave("g")
    driver.queue_up("g")
    assert driver.participants("g") == ["rival", "driver"]
    other.leave()
    assert driver.expect("elected", "g").token > other.elected() > old.token


def test_a_waiter_leaves_without_a_term(client, broker, rival):
    """G3, G8"""
    rival.join("g").elected()
    driver = client("driver")
    driver.queue_up("g")
    driver.leave("g")
    assert broker.api.queue("g") == ["rival"]

    # These may cross the join, and a grant.
    for index in range(20):
        driver.send(f"join hasty{index}\nleave hasty{index}")
    driver.expect_many(20, "closed")
    until(lambda: not broker.api.groups("hasty"), "the hasty candidacies to end")
    assert terms(driver, "g") == []


def test_waiting_for_the_lead_times_out_or_succeeds(client, rival):
    leader = rival.join("g")
    leader.elected()
    driver = client("driver")
    driver.queue_up("g")
    driver.send("await g 100")
    assert driver.expect("awaited", "g").fields == ("false",)
    driver.send("await g 30000")
    leader.leave()
    assert driver.expect("awaited", "g").fields == ("true",)


@pytest.mark.parametrize("how", ["twice", "by_end_of_input"])
def test_closing_a_client_frees_its_groups_at_once(client, rival, how):
    """G3, G5"""
    driver = client("driver", LONG_LEASE_MS)
    elections = [driver.lead(group) for group in ("g", "h")]
    successors = rival.join_all(["g", "h"])
    rival.expect_many(2, "waiting")

    start = now()
    if how == "twice":
        driver.send("close")
        driver.expect("closed", "-")
    else:
        driver.close_input()
    for successor in successors:
        successor.elected()
    assert seconds_between(start, now()) < LONG_LEASE_MS / 2000

    if how == "twice":
        driver.expect_many(2, "lost")
        for elected in elections:
            assert terms(driver, elected.group) == whole_term(elected, "resigned")
    driver.close_input()
    assert driver.wait() == 0
    assert not driver.seen("error")


def test_a_slow_callback_delays_no_renewal(client):
    driver = client("driver", SHORT_LEASE_MS)
    term = start_acting(driver, "g", f"callback=slow:{3 * SHORT_LEASE_MS}")
    keeps_acting(driver, term, term.nanos, SHORT_LEASE_MS)


@pytest.mark.parametrize("callback", ["slow:500", "throw"])
def test_a_bad_callback_misses_nothing_of_win_lose_win(client, broker, rival, callback):
    """G3"""
    driver = client("driver")
    first = driver.lead("g", f"callback={callback}")
    other = rival.join("g")
    other.expect("waiting")
    broker.api.transfer("g")
    other.leave()
    second = driver.expect("elected", "g")
    assert terms(driver, "g") == [*whole_term(first, "transferred"), ("elected", str(second.token))]
    assert second.token > first.token


def test_one_session_carries_a_thousand_groups(lab, client, broker):
    """G3, G8"""
    link = lab.link(broker)
    driver = client("driver", LONG_LEASE_MS, on=link)
    connections = link.accepted
    driver.send("many shard 1000")
    groups = {f"shard{index}" for index in range(1000)}
    assert {event.group for event in driver.expect_many(1000, "elected")} == groups
    assert link.accepted == connections

    driver.lead("shard-beyond-one-page")
    driver.send("groups shard")
    assert driver.expect("groups", "shard").fields == ("1001",)

    driver.send("leavemany shard 1000")
    driver.expect("closed", "shard")
    assert {event.group for event in driver.expect_many(1000, "lost")} == groups
    assert [group.name for group in broker.api.groups()] == ["shard-beyond-one-page"]


def test_only_the_present_token_checks_out(client):
    """G2"""
    driver = client("driver")

    def check(token):
        driver.send("check eu/größe", token)
        return driver.expect("checked", "eu/größe").fields[0]

    old = driver.lead("eu/größe")
    assert check(old.token) == "true"
    driver.leave("eu/größe")
    new = driver.lead("eu/größe")
    assert [check(old.token), check(new.token), check(2**63 - 1)] == ["false", "true", "false"]
