"""Whatever fails inside the client, a term ends on time, and the client goes on or says why not."""

import queue
import threading

import grpc._channel
import pytest

import tenure
from tenure._session import Session

PATIENCE = 30


def fail(*_):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("starter", [(threading.Thread, "start"), (grpc._channel, "_run_channel_spin_thread")])
def test_without_threads_a_term_ends_on_time_and_the_client_recovers(group, monkeypatch, starter):
    """G1, G3"""
    events, terms = queue.SimpleQueue(), queue.SimpleQueue()
    with tenure.Client(lease=2) as client:
        client.latch(f"{group}/latch", events.put)
        client.select(group, lambda term: (terms.put(term), term.wait(), terms.put(term.reason)))
        old, elected = terms.get(timeout=PATIENCE), events.get(timeout=PATIENCE)
        with monkeypatch.context() as patch:
            patch.setattr(*starter, fail)
            patch.setattr(Session, "is_silent", lambda *_: True)
            assert terms.get(timeout=PATIENCE) is tenure.Reason.EXPIRED
            assert events.get(timeout=PATIENCE) == tenure.Lost(elected.token, tenure.Reason.EXPIRED)
        assert terms.get(timeout=PATIENCE).token > old.token


@pytest.mark.parametrize("step", ["tick", "take_request", "apply"])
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
