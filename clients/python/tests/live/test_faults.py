"""Whatever fails inside the client, a term ends on time, and the client goes on or says why not."""

import queue
import threading

import grpc
import pytest

import tenure
from tenure._clock import now
from tenure._session import Session
from tenure._wire import Wire

PATIENCE = 30


def fail(*_):
    raise RuntimeError("can't start new thread")


def test_without_threads_a_term_ends_on_time_and_the_client_recovers(group, monkeypatch):
    """G1, G3"""
    events, terms = queue.SimpleQueue(), queue.SimpleQueue()
    with tenure.Client(lease=2) as client:
        client.latch(f"{group}/latch", events.put)
        client.select(group, lambda term: (terms.put(term), term.wait(), terms.put(term.reason)))
        old, elected = terms.get(timeout=PATIENCE), events.get(timeout=PATIENCE)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", fail)
            for channel in list(client._connection.channels):
                channel.wire.hang_up()
            assert terms.get(timeout=PATIENCE) is tenure.Reason.EXPIRED
            assert events.get(timeout=PATIENCE) == tenure.Lost(elected.token, tenure.Reason.EXPIRED)
        assert terms.get(timeout=PATIENCE).token > old.token


@pytest.mark.parametrize("step", ["handle_timeout", "poll_request", "handle_response"])
def test_a_broken_session_ends_its_terms_and_fails_the_client(client, group, monkeypatch, step):
    """G1, G3"""
    events = queue.SimpleQueue()
    client.latch(f"{group}/latch", events.put)
    elected = events.get(timeout=PATIENCE)
    with client.lead(group) as term:
        monkeypatch.setattr(Session, step, fail)
        assert events.get(timeout=PATIENCE) == tenure.Lost(elected.token, tenure.Reason.EXPIRED)
        assert events.get(timeout=PATIENCE).error.code is grpc.StatusCode.INTERNAL
        assert (term.reason, term.is_valid()) == (tenure.Reason.EXPIRED, False)
    with pytest.raises(tenure.TenureError, match="new thread"):
        client.latch(group)


def test_an_interrupt_in_the_midst_of_sending_loses_no_message_and_no_term(client, rival, group, monkeypatch):
    """G5"""
    kept, closed = client.latch(f"{group}/kept"), client.latch(group)
    assert kept.wait(PATIENCE) and closed.wait(PATIENCE)
    token, successor, write = kept.token, rival.latch(group), Wire.write

    def interrupted(wire, data):
        if data and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        write(wire, data)

    def close():
        client._connection._alarm = 0  # This thread sends, even within a burst.
        closed.close()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Wire, "write", interrupted)
        client._connection.do(close)
    assert successor.wait(PATIENCE)
    assert kept.token == token


def test_a_shards_task_that_outlasts_its_lease_is_not_started_twice(client, group):
    """G1"""
    terms, may_return, connection = queue.SimpleQueue(), threading.Event(), client._connection
    with client.spread(group, 1, lambda term: (terms.put(term), may_return.wait(PATIENCE), term.wait())):
        old = terms.get(timeout=PATIENCE)
        connection.do(lambda: connection.session.seats.expire_all(now()))
        with pytest.raises(queue.Empty):
            terms.get(timeout=0.5)
        may_return.set()
        assert terms.get(timeout=PATIENCE).token > old.token
