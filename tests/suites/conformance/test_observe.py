"""Following a group without joining it."""

import signal

import pytest

from lab import now, seconds_between, until
from lab.policy import bearer, write_policy
from lab.policy import token as token_of

pytestmark = pytest.mark.postgres_too


def states(driver):
    return [event.fields for event in driver.seen("observed")]


def test_an_observer_gets_the_state_and_then_each_change(client, rival):
    """G7"""
    driver = client("driver")
    driver.send("observe g")
    driver.expect("observed", "g", "vacant")
    first = rival.join("g", id="first", value="10.0.0.1:80")
    driver.expect("observed", "g", "led", "first")
    second = rival.join("g", id="second")
    second.expect("waiting")
    first.leave()
    driver.expect("observed", "g", "led", "second")
    second.leave()
    driver.expect("observed", "g", "vacant")
    assert states(driver) == [
        ("vacant",),
        ("led", "first", str(first.elected()), "10.0.0.1:80"),
        ("led", "second", str(second.elected()), "-"),
        ("vacant",),
    ]


def test_an_observer_that_is_cut_off_says_unknown_and_recovers(lab, client, broker, rival):
    """G7"""
    led = ("led", "rival", str(rival.join("g").elected()), "-")
    link = lab.link(broker)
    driver = client("driver", on=link)
    driver.send("observe g")
    driver.expect("observed", "g", *led)

    for fault, bound in [(link.cut, 2 + 3), (link.black_hole, 5 + 3)]:
        start = now()
        fault()
        assert seconds_between(start, driver.expect("observed", "g", "unknown").nanos) < bound
        link.heal()
        driver.expect("observed", "g", *led)
    assert states(driver) == [led, ("unknown",), led, ("unknown",), led]


def test_an_observer_leaves_a_broker_that_cannot_see_its_store(lab, client, store, broker, rival):
    """G7"""
    link = lab.link(store.servers)
    blind = lab.broker(store.via(link.address))
    driver = client("driver", on=[blind, broker])
    driver.send("observe g")
    driver.expect("observed", "g", "vacant")
    link.cut()
    token = rival.join("g").elected()
    driver.expect("observed", "g", "led", "rival", token)


def test_an_orderly_restart_of_each_broker_shows_no_unknown(lab, client, store):
    """G7"""
    brokers = [lab.broker(store), lab.broker(store)]
    rival = lab.session(lab.broker(store), "rival", lease_ms=12_000)
    driver = client("driver", on=brokers)
    driver.send("observe g\noverview s/")
    driver.expect("observed", "g", "vacant")
    driver.expect("overview", "s/", "complete", 0)
    for broker in brokers:
        broker.stop()
        driver.expect("overview", "s/", "complete", 0)
        broker.start()
    token = rival.join("g").elected()
    driver.expect("observed", "g", "led")
    assert states(driver) == [("vacant",), ("led", "rival", str(token), "-")]
    assert {event.fields for event in driver.seen("overview")} == {("complete", "0")}


def test_a_prefix_gives_the_whole_state_and_then_changes(lab, client, store, rival):
    """G7"""
    link = lab.link(lab.broker(store))
    first, _, _ = candidacies = rival.join_all(["s/1", "s/2", "t"])
    tokens = [candidacy.elected() for candidacy in candidacies]
    driver = client("driver", on=link)
    driver.send("overview s/")
    driver.expect("overview", "s/", "complete", 2)
    led = {event.group: event.fields[2] for event in driver.expect_many(2, "observed")}
    assert led == {"s/1": str(tokens[0]), "s/2": str(tokens[1])}

    third = rival.join("s/3", value="there")
    driver.expect("observed", "s/3", "led", "rival", third.elected(), "there")
    first.leave()
    driver.expect("observed", "s/1", "vacant")
    link.cut()
    driver.expect("overview", "s/", "unknown")
    third.leave()
    third.expect("lost")
    link.heal()
    driver.expect("overview", "s/", "complete", 1)
    assert not driver.seen("observed", group="t")


def test_observers_keep_to_their_rights_and_fail_alone(lab, client):
    policy = write_policy(lab.folder() / "policy.toml", router={"observe": "s/a"}, rival={"campaign": "*"})
    broker = lab.broker(None, f"--policy={policy}")
    for candidacy in lab.session(broker, "rival", metadata=bearer("rival")).join_all(["s/a1", "s/b1"]):
        candidacy.elected()
    driver = client("driver", on=broker, env={"TENURE_BEARER_TOKEN": token_of("router")})
    driver.send(f"overview s/\nobserve s/b1\nobserve {'x' * 256}\nobserve s/a2")
    driver.expect("error", "s/b1", "PERMISSION_DENIED")
    driver.expect("error", "x" * 256, "INVALID_ARGUMENT")
    driver.expect("overview", "s/", "complete", 1)
    driver.expect("observed", "s/a2", "vacant")
    assert {event.group for event in driver.seen("observed")} == {"s/a1", "s/a2"}

    write_policy(policy, router={"observe": "s/"}, rival={"campaign": "*"})
    broker.process.signal(signal.SIGHUP)
    driver.expect("overview", "s/", "complete", 2)


def test_ten_thousand_observers_share_one_connection_and_cost_no_thread(lab, client):
    broker = lab.broker()
    link = lab.link(broker)
    driver = client("driver", on=link)
    driver.lead("led")
    driver.send("observe first")
    driver.expect("observed", "first", "vacant")
    assert driver.participants("led") == ["driver"]
    memory, threads, connections = driver.resident_mib(), int(driver.status("Threads")), link.accepted

    driver.send("observemany g 10000")
    assert driver.participants("led") == ["driver"]
    driver.expect_many(10_000, "observed")
    assert driver.resident_mib() - memory < 100
    assert int(driver.status("Threads")) - threads < 20
    assert link.accepted == connections

    token = lab.session(broker, "rival").join("g9999").elected()
    driver.expect("observed", "g9999", "led", "rival", token)
    assert not driver.seen("lost")
    broker.stop()
    until(lambda: states(driver).count(("unknown",)) == 10_001, "all observers to notice")
