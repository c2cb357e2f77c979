"""Waiting for the lead with a limit."""

import pytest

from lab import free_port, now, seconds_between

pytestmark = pytest.mark.postgres_too


def test_no_wait_wins_a_vacant_group_even_before_the_first_connection(client, broker):
    driver = client("driver", wait=False, env={"TENURE_SKIP_READY": "1"})
    driver.send("lead g wait=0")
    assert broker.api.check_token("g", driver.expect("elected", "g").token)


def test_it_gives_up_when_another_leads_and_leaves_the_queue(client, broker, rival):
    """G8"""
    rival.join("g").elected()
    driver = client("driver")
    for wait_ms in (0, 300):
        began = now()
        driver.send(f"lead g wait={wait_ms}")
        assert seconds_between(began, driver.expect("busy", "g").nanos) >= wait_ms / 1000
        broker.api.wait_for_queue("g", ["rival"])
    assert not driver.seen("elected", "error")


def test_it_leads_if_the_group_becomes_free_in_time(client, broker, rival):
    leader = rival.join("g")
    token = leader.elected()
    driver = client("driver")
    driver.send("lead g wait=60000")
    broker.api.wait_for_queue("g", ["rival", "driver"])
    leader.leave()
    assert driver.expect("elected", "g").token > token


def test_no_answer_is_an_error(client):
    driver = client("driver", on=f"127.0.0.1:{free_port()}", wait=False)
    driver.send("lead g wait=0")
    driver.expect("error", "g", "UNAVAILABLE")
    assert not driver.seen("busy")
