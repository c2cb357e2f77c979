import logging
import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
from tenure.v1 import leadership_pb2 as pb

PATIENCE = 30


def queue_up(client, group):
    events = queue.SimpleQueue()
    latch = client.latch(group, events.put)
    assert events.get(timeout=PATIENCE) == tenure.Waiting()
    return latch


def test_the_successor_waits_for_the_end_of_the_block(client, rival, group):
    """G1, G2"""
    with ThreadPoolExecutor() as pool:
        with client.lead(group) as term:
            successor = queue_up(rival, group)
            transfer = pool.submit(rival.transfer, group)
            assert term.wait(PATIENCE)
            assert (term.reason, term.is_valid()) == (tenure.Reason.TRANSFERRED, True)
            assert not successor.wait(0.2)
            assert [member.stopping for member in rival.participants(group)] == [tenure.Reason.TRANSFERRED, None]
        assert not term.is_valid()
        assert successor.wait(PATIENCE)
        assert transfer.result().token == successor.token > term.token


def test_giving_up_the_wait_leaves_the_queue(client, rival, group):
    """G8"""
    with rival.lead(group):
        with pytest.raises(TimeoutError), client.lead(group, timeout=0.2):
            pytest.fail("two leaders")
        queue_up(client, group)
        assert [member.id for member in client.participants(group)] == ["rival", "client"]


def test_closing_the_client_stops_a_held_term_and_ends_all_waits(client, group):
    """G9"""
    with client.lead(group) as term, client.observe(group) as observer:
        assert next(observer).leader.token == term.token
        waiter = queue_up(client, group)
        client.close()
        assert (term.is_valid(), term.reason) == (True, tenure.Reason.RESIGNED)
        assert all(seen.state is not tenure.State.UNKNOWN for seen in observer)
        for call in waiter.wait, lambda: client.latch(group):
            with pytest.raises(tenure.Closed):
                call()
    client.close()
    with pytest.raises(tenure.Closed):
        client.leader(group)


def test_work_may_close_its_own_latch_and_its_error_releases_the_term(client, rival, group):
    """G9"""
    latch, terms = client.latch(group), []
    assert latch.wait(PATIENCE)
    successor = queue_up(rival, group)

    def work(term):
        terms.append(term)
        latch.close()
        assert (term.reason, term.is_valid(), latch.is_leader()) == (tenure.Reason.RESIGNED, True, False)
        assert not successor.wait(0.2)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        latch.run_if_leader(work)
    assert successor.wait(PATIENCE)
    assert not terms[0].is_valid()
    assert not latch.run_if_leader(work)


def test_a_close_that_interrupts_the_client_itself_is_finished_afterwards(client, rival, group):
    """A signal handler may run while its thread holds the client's lock."""
    latch = client.latch(group)
    assert latch.wait(PATIENCE)
    successor = queue_up(rival, group)

    def interrupted():
        client.close()
        assert not latch.is_leader()
        assert client._connection.session.seats.has_term()

    client._connection.do(interrupted)
    assert successor.wait(PATIENCE)


def test_a_listener_follows_a_prefix_and_hears_of_a_refusal(client, group):
    """G7"""
    news = queue.SimpleQueue()
    with client.observe_prefix(group, news.put):
        assert news.get(timeout=PATIENCE) == tenure.Complete({})
        with client.lead(f"{group}/a") as term:
            assert news.get(timeout=PATIENCE).groups[term.group].leader.token == term.token
        assert news.get(timeout=PATIENCE) == tenure.Changed({term.group: tenure.Observation(tenure.State.VACANT)})
    client.observe("x" * 256, news.put)
    assert isinstance(news.get(timeout=PATIENCE).error, tenure.InvalidArgument)


def test_any_request_with_one_answer_can_be_sent(client):
    assert client.call(pb.GetClusterRequest()).cluster_id
    with pytest.raises(tenure.InvalidArgument, match="WatchRequest"):
        client.call(pb.WatchRequest())


def test_no_header_reaches_a_debug_log(group, caplog):
    with caplog.at_level(logging.DEBUG), tenure.Client(bearer_token="secret") as client, client.lead(group):
        assert not caplog.records


def test_options_are_trimmed(group):
    cluster = f" {os.environ['TENURE_BROKER']}\r\n"
    with tenure.Client(cluster, id=" padded\r\n", cluster_id="\r\n", ca=" ") as client, client.lead(group):
        events = queue.SimpleQueue()
        client.latch(group, events.put, id="\tsecond ")
        assert events.get(timeout=PATIENCE) == tenure.Waiting()
        assert [member.id for member in client.participants(group)] == ["padded", "second"]


def test_a_task_may_close_its_own_selector(client, group):
    selectors = queue.SimpleQueue()
    selector = client.select(group, lambda term: selectors.get().close())
    selectors.put(selector)
    selector.wait_closed()
    selector.close()
    assert client.leader(group) is None


@pytest.mark.parametrize("whole_client", [False, True])
def test_several_tasks_may_close_their_spread_or_client(rival, group, whole_client):
    all_running, valid = threading.Barrier(3), queue.SimpleQueue()

    def task(term):
        all_running.wait(PATIENCE)
        (client if whole_client else spread).close()
        valid.put(term.stopping and term.is_valid())

    with tenure.Client() as client:
        spread = client.spread(group, 2, task)
        all_running.wait(PATIENCE)
        assert [valid.get(timeout=PATIENCE) for _ in range(2)] == [True, True]
    assert rival.groups(group) == []


def test_without_requeue_the_tasks_error_reaches_the_caller(client, group):
    with pytest.raises(ZeroDivisionError):
        client.select(group, lambda term: 1 / 0, requeue=False).wait_closed()


def test_a_blocked_listener_delays_no_other_and_latches_need_no_threads(client, group):
    release, heard = threading.Event(), queue.SimpleQueue()
    client.latch(group, lambda event: release.wait(PATIENCE)).wait(PATIENCE)
    for index in range(200):
        client.latch(f"{group}/{index}", heard.put)
    assert all(isinstance(heard.get(timeout=PATIENCE / 2), tenure.Elected) for _ in range(200))
    assert threading.active_count() < 50
    release.set()


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_neither_leads_nor_resigns(group, rival):
    """G1"""
    parent, verdict = os.getpid(), 1
    try:
        with tenure.Client(lease=2) as client, client.lead(group) as term, client.latch(f"{group}/latch") as latch:
            assert latch.wait(PATIENCE)
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                assert not term.wait(2.2)
                assert latch.is_leader()
                assert rival.check_token(group, term.token)
            else:
                assert not term.is_valid()
                assert term.wait()
                for call in latch.is_leader, latch.wait, lambda: latch.run_if_leader(id), lambda: client.latch(group):
                    with pytest.raises(tenure.Closed, match=r"parent.*post_worker_init"):
                        call()
                with tenure.Client() as own, own.lead(f"{group}/child", timeout=PATIENCE) as childs:
                    assert childs.is_valid()
        verdict = 0
    finally:
        if os.getpid() != parent:
            os._exit(verdict)


def test_an_interrupted_lead_leaves_no_leader_behind(client, rival, group, monkeypatch):
    """G5"""
    enter = client._enter

    def interrupted(entrant):
        enter(entrant)
        while not client.leader(group):
            pass
        queue_up(rival, group)
        raise KeyboardInterrupt

    client.ready(PATIENCE)
    monkeypatch.setattr(client, "_enter", interrupted)
    with pytest.raises(KeyboardInterrupt), client.lead(group):
        pass
    with rival.lead(f"{group}/after"):
        assert [participant.id for participant in client.participants(group)] == ["rival"]
