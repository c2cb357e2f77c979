import queue
from datetime import datetime, timedelta, timezone

import pytest

import tenure

PATIENCE = 30
YEAR = 365 * 86_400


def test_a_successor_does_not_repeat_a_tick(client, rival, group):
    """G10"""
    ticks = queue.SimpleQueue()
    with client.every(group, YEAR, lambda term, tick: ticks.put(tick)):
        tick = ticks.get(timeout=PATIENCE)
    assert tick.timestamp() % YEAR == 0
    assert client.checkpoint(group).value == tick.isoformat()
    with rival.every(group, YEAR, lambda term, tick: ticks.put(tick)), pytest.raises(queue.Empty):
        ticks.get(timeout=0.5)


def test_a_job_that_fails_keeps_the_lead_and_gets_the_next_tick(client, group, caplog):
    runs = queue.SimpleQueue()
    with client.every(group, 0.05, lambda term, tick: (runs.put((term.token, tick)), 1 / 0)):
        (token, tick), (next_token, next_tick) = runs.get(timeout=PATIENCE), runs.get(timeout=PATIENCE)
    assert token == next_token and tick < next_tick
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("saved", ["41", "2020-01-01T00:00:00"])
def test_a_checkpoint_that_is_no_tick_is_kept_and_the_job_says_why_it_does_not_run(client, group, caplog, saved):
    group, ticks, logged = f"kept/{len(saved)}", queue.SimpleQueue(), queue.SimpleQueue()
    with client.lead(group) as term:
        term.save(saved)
    caplog.handler.addFilter(lambda record: logged.put(str(record.exc_info and record.exc_info[1])) or True)
    with client.every(group, 0.2, lambda term, tick: ticks.put(tick)):
        while "is not a tick" not in logged.get(timeout=PATIENCE):
            pass
    assert ticks.empty() and client.checkpoint(group).value == saved


def test_a_tick_from_a_clock_that_is_ahead_is_waited_for(client, group):
    ticks, ahead = queue.SimpleQueue(), datetime.now(timezone.utc) + timedelta(seconds=0.5)
    with client.lead(group) as term:
        term.save(ahead.isoformat())
    with client.every(group, 0.05, lambda term, tick: ticks.put(tick)):
        assert ticks.get(timeout=PATIENCE) > ahead


def test_bad_arguments_are_refused(client, group):
    for seconds, options in (0, {}), (float("nan"), {}), (1, {"slots": 2}):
        with pytest.raises(tenure.InvalidArgument):
            client.every(group, seconds, print, **options)
