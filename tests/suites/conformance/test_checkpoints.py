"""A leader saves a small value, and its successor reads it."""

import pytest

from conformance.checks import LONG_LEASE_MS, SHORT_LEASE_MS
from lab import until

pytestmark = pytest.mark.postgres_too


def select(driver, group, *options):
    driver.send("select", group, *options)
    return driver.expect("elected", group).token


def save(driver, group, value):
    driver.send("save", group, value)
    driver.expect("saved", group)


def look_up(driver, group):
    driver.send("checkpoint", group)
    token, value = driver.expect("checkpoint", group).fields
    return int(token), value


def test_a_successor_reads_what_its_predecessor_saved(client):
    """G10"""
    first, second = client("first", wait=False), client("second", wait=False)
    token = select(first, "g", "restore")
    first.expect("restored", "g", token, "none")
    assert look_up(second, "g") == (0, "none")
    for value in ("1", "-", "é" * 2048):
        save(first, "g", value)
        assert look_up(second, "g") == (token, value)

    first.leave("g")
    second.expect("restored", "g", select(second, "g", "restore"), "é" * 2048)
    first.send("save g late")
    first.expect("error", "g", "ABORTED")
    assert look_up(second, "g") == (token, "é" * 2048)


@pytest.mark.parametrize("command", ["transfer g", "leave g", "close"])
def test_work_can_save_after_its_stop_signal(client, broker, command):
    """G9, G10"""
    leader, successor = client("leader", wait=False), client("successor", wait=False)
    token = select(leader, "g", "finally=last")
    successor.send("select g restore")
    broker.api.wait_for_queue("g", ["leader", "successor"])
    leader.send(command)
    leader.expect("saved", "g", token, "last")
    assert successor.expect("restored", "g").fields[1] == "last"


def test_the_work_of_a_latch_has_the_checkpoint_too(client):
    driver = client("driver")
    token = driver.lead("g").token
    driver.send("work g hold=1 finally=done")
    driver.expect("worked", "g")
    driver.send("work g hold=1 restore")
    driver.expect("restored", "g", token, "done")


def test_a_value_that_is_too_large_is_refused_and_the_term_goes_on(client):
    driver = client("driver")
    token = select(driver, "g")
    driver.send("save g", "x" * 4097)
    assert "4096" in " ".join(driver.expect("error", "g", "INVALID_ARGUMENT").fields).replace(",", "")
    save(driver, "g", "small")
    assert look_up(driver, "g") == (token, "small")


def test_a_save_is_repeated_until_a_broker_can_be_reached(lab, client, broker):
    """G6, G10"""
    link = lab.link(broker)
    driver = client("driver", LONG_LEASE_MS, on=link)
    token = select(driver, "g")
    link.cut()
    driver.send("save g kept")
    attempts = link.accepted
    until(lambda: link.accepted > attempts + 5, "the client to try again and again")
    link.heal()
    driver.expect("saved", "g", token, "kept")


def test_a_save_gives_up_with_its_term(lab, client, broker):
    """G10"""
    link = lab.link(broker)
    driver = client("driver", SHORT_LEASE_MS, on=link)
    select(driver, "g", "linger=60000")
    link.black_hole()
    driver.send("save g lost")
    driver.expect("error", "g", "ABORTED")
    driver.kill()


def test_saves_are_numbered_so_that_a_late_one_changes_nothing(client, broker):
    """G10"""
    driver = client("driver")
    token = select(driver, "g")
    save(driver, "g", "one")
    save(driver, "g", "two")
    broker.api.save("g", token, "a late copy of the first", sequence=1)
    assert look_up(driver, "g") == (token, "two")
