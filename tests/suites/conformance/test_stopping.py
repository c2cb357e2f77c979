"""G9: work gets time to stop."""

import pytest

from conformance.checks import LONG_LEASE_MS, SHORT_LEASE_MS, last_act, start_acting, terms, whole_term
from lab import pb, seconds_between, until

pytestmark = pytest.mark.postgres_too

GRACE_MS = 1500
# Work that outlasts the stop grace.
SLOW_MS = 2 * GRACE_MS
# The default, for the default lease.
MARGIN_SECONDS = 1


@pytest.fixture
def broker(lab, store):
    return lab.broker(store, f"--stop-grace={GRACE_MS}ms")


@pytest.fixture
def successor(lab, broker):
    """A client whose events have times, and whose language is beside the point."""
    return lab.driver("rust", broker, "successor")


@pytest.mark.parametrize("command", ["select", "lead"])
def test_a_transfer_waits_for_a_held_term_beyond_the_stop_grace(client, broker, successor, command):
    driver = client("driver")
    driver.send(command, "g", f"linger={SLOW_MS}")
    term = driver.expect("elected", "g")
    successor.queue_up("g")
    successor.send("transfer g")
    driver.expect("stopping", "g", term.token, "transferred")
    assert broker.api.get_leader("g").leader.stopping == pb.REASON_TRANSFERRED
    assert driver.expect("lost", "g").nanos < successor.expect("elected", "g").nanos


def test_a_rebalance_waits_for_a_shards_task_beyond_the_stop_grace(client, successor):
    driver = client("driver", SHORT_LEASE_MS)
    # The task outlasts the grace and the lease that would follow it.
    driver.send(f"spread jobs 2 linger={SLOW_MS + SHORT_LEASE_MS}")
    driver.expect_many(2, "elected")
    successor.send("spread jobs 2")
    taken = successor.expect("elected")
    assert driver.expect("lost", taken.group).nanos < taken.nanos


def test_a_forced_transfer_cuts_a_holder_off(client, successor):
    driver = client("driver", SHORT_LEASE_MS)
    driver.send("select g linger=600000")
    driver.expect("elected", "g")
    driver.send("poll g")
    driver.expect("acts", "g")
    successor.queue_up("g")
    driver.send("force g")
    assert driver.expect("transferred", "g").fields == ("successor",)
    assert last_act(driver, "g") < successor.expect("elected", "g").nanos


def test_a_leader_that_is_evicted_while_it_stops_stays_out(client, broker, successor):
    driver = client("driver")
    driver.send(f"select g requeue linger={GRACE_MS // 2}")
    driver.expect("elected", "g")
    successor.queue_up("g")
    successor.send("transfer g")
    driver.expect("stopping", "g")
    broker.api.evict("g", "driver")
    driver.expect("error", "g", "ABORTED")
    successor.expect("elected", "g")
    assert broker.api.queue("g") == ["successor"]


@pytest.mark.parametrize("command", ["transfer g", "force g", "evict g driver"])
def test_a_latchs_yes_is_good_for_the_stop_margin(client, successor, command):
    driver = client("driver")
    start_acting(driver, "g")
    successor.queue_up("g")
    successor.send(command)
    elected = successor.expect("elected", "g")
    driver.expect("lost", "g")
    assert seconds_between(last_act(driver, "g"), elected.nanos) >= MARGIN_SECONDS


def test_a_latchs_yes_is_good_for_the_stop_margin_when_renewals_fail(lab, client, broker, successor):
    link = lab.link(broker)
    driver = client("driver", on=link)
    term = start_acting(driver, "g")
    successor.queue_up("g")
    link.black_hole()
    elected = successor.expect("elected", "g")
    assert seconds_between(last_act(driver, "g"), elected.nanos) >= MARGIN_SECONDS
    assert terms(driver, "g") == whole_term(term, "expired")


def test_a_latch_that_changes_brokers_within_its_margin_keeps_its_place(lab, client, broker, successor):
    link = lab.link(broker)
    driver = client("driver", LONG_LEASE_MS, on=link)
    start_acting(driver, "g")
    successor.queue_up("g")
    successor.send("transfer g")
    driver.expect("lost", "g")
    link.reset()
    elected = successor.expect("elected", "g")
    assert seconds_between(last_act(driver, "g"), elected.nanos) >= LONG_LEASE_MS / 5000


def test_a_planned_move_waits_for_a_latchs_loss_listener(lab, client, store):
    broker = lab.broker(store)
    driver, successor = client("driver", on=broker), lab.driver("rust", broker, "successor")
    driver.lead("g", "callback=slow:2000")
    successor.queue_up("g")
    successor.send("transfer g")
    assert seconds_between(driver.expect("lost", "g").nanos, successor.expect("elected", "g").nanos) >= 2


def test_a_listener_that_hangs_holds_a_planned_move_up_for_the_stop_grace_only(client, successor):
    driver = client("driver")
    driver.lead("g", "callback=slow:600000")
    successor.queue_up("g")
    successor.send("transfer g")
    successor.expect("transferred", "g")


def test_work_holds_a_latchs_term_through_a_transfer(client, successor):
    driver = client("driver")
    term = driver.lead("g")
    successor.queue_up("g")
    successor.send("work g")
    successor.expect("skipped", "g")

    driver.send(f"work g linger={SLOW_MS}")
    driver.expect("working", "g", term.token)
    successor.send("transfer g")
    driver.expect("stopping", "g", term.token, "transferred")
    driver.expect("lost", "g", term.token, "transferred")
    driver.send("work g")
    driver.expect("skipped", "g")
    assert driver.expect("worked", "g").nanos < successor.expect("elected", "g").nanos
    driver.expect("waiting", "g")


def test_a_latch_goes_on_leading_after_its_work(client, broker):
    driver = client("driver")
    term = driver.lead("g")
    for _ in range(2):
        driver.send("work g hold=1")
        driver.expect("worked", "g", term.token)
    assert broker.api.get_leader("g").leader.token == term.token
    assert not driver.seen("lost")


@pytest.mark.parametrize("closing", ["close", "leave g"])
def test_closing_waits_for_the_work_that_holds_a_latchs_term(client, successor, closing):
    driver = client("driver")
    driver.lead("g")
    successor.queue_up("g")
    driver.send("work g linger=1500")
    driver.expect("working", "g")
    driver.send(closing)
    driver.expect("stopping", "g")
    assert driver.expect("worked", "g").nanos < successor.expect("elected", "g").nanos
    driver.expect("closed")


@pytest.mark.parametrize("linger_ms", [SHORT_LEASE_MS // 4, 2 * SHORT_LEASE_MS], ids=["brief", "beyond_the_lease"])
def test_closing_a_client_releases_no_term_that_other_code_holds(client, broker, successor, linger_ms):
    driver = client("driver", SHORT_LEASE_MS)
    driver.send(f"lead g linger={linger_ms}")
    term = driver.expect("elected", "g")
    successor.queue_up("g")
    driver.send("close")
    driver.expect("stopping", "g", term.token, "resigned")
    assert driver.expect("lost", "g").nanos < successor.expect("elected", "g").nanos
    driver.expect("closed", "-")
    until(lambda: broker.metrics()["tenure_sessions"] == 1, "the closed client's session to end")
