"""Priorities, transfer and eviction, asked of one broker and carried out by another."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import pb, refusal

pytestmark = pytest.mark.postgres_too


@pytest.fixture
def in_background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def line_up(lab, brokers, ids, group="g", **fields):
    """One candidacy for each id, in that order, on the brokers in turn. The first leads."""
    candidacies = []
    for index, name in enumerate(ids):
        own = {field: values[index] for field, values in fields.items()}
        candidacies.append(lab.session(brokers[index % len(brokers)], name).join(group, **own))
        candidacies[-1].expect("waiting" if index else "elected")
    return candidacies


def test_priority_orders_the_queue_and_joining_breaks_ties(lab, pair):
    """G2, G4"""
    ids = ["sitting", "low", "high", "middle", "also-high", "also-low"]
    line = dict(zip(ids, line_up(lab, pair, ids, priority=[0, -1, 9, 5, 9, -1]), strict=True))
    due = ["high", "also-high", "middle", "low", "also-low"]
    assert pair[1].api.queue("g") == ["sitting", *due]

    leader, tokens = line["sitting"], []
    for position, name in enumerate(due):
        assert "stop" not in leader.heard()
        assert all("elected" not in line[waiter].heard() for waiter in due[position:])
        leader.leave()
        leader = line[name]
        tokens.append(leader.elected())
    assert tokens == sorted(set(tokens))


def test_only_a_higher_priority_preempts_and_the_leader_stops_first(lab, pair):
    """G1"""
    leader, _, high = line_up(lab, pair, ["leader", "equal", "high"], priority=[1, 1, 2], preempt=[False, True, False])
    pair[0].api.wait_for_queue("g", ["leader", "high", "equal"])
    assert leader.heard() == ["elected"]

    urgent = lab.session(pair[1], "urgent").join("g", priority=3, preempt=True)
    assert leader.expect("stop").stop.reason == pb.REASON_PREEMPTED
    assert pair[1].api.get_leader("g").leader.id == "leader"
    assert "elected" not in urgent.heard()
    leader.leave()
    urgent.elected()
    assert high.heard() == ["waiting"]


@pytest.mark.parametrize(("to", "successor"), [("", "next"), ("last", "last")])
def test_a_transfer_answers_once_the_successor_leads(lab, pair, in_background, to, successor):
    """G1, G2"""
    leader, *waiters = line_up(lab, pair, ["leader", "next", "last"])
    transfer = in_background(pair[1].api.transfer, "g", to)
    assert leader.expect("stop").stop.reason == pb.REASON_TRANSFERRED
    assert refusal(pair[0].api.transfer, "g", "next" if to else "last").code == "ABORTED"
    assert not transfer.done()
    assert [waiter.heard() for waiter in waiters] == [["waiting"], ["waiting"]]

    leader.leave()
    [chosen] = [waiter for waiter in waiters if waiter.join.id == successor]
    assert (transfer.result().id, transfer.result().token) == (successor, chosen.elected())


def test_a_transfer_or_an_eviction_says_why_not(lab, pair):
    api = pair[1].api
    [alone] = line_up(lab, pair, ["alone"], "lonely")
    twins = line_up(lab, pair, ["leader", "twin", "twin"])
    for call, arguments, code in [
        (api.transfer, ["vacant"], "FAILED_PRECONDITION"),
        (api.transfer, ["lonely"], "FAILED_PRECONDITION"),
        (api.transfer, ["g", "nobody"], "NOT_FOUND"),
        (api.transfer, ["g", "twin"], "FAILED_PRECONDITION"),
        (api.evict, ["vacant", "nobody"], "NOT_FOUND"),
        (api.evict, ["g", "nobody"], "NOT_FOUND"),
        (api.evict, ["g", "twin"], "FAILED_PRECONDITION"),
    ]:
        assert refusal(call, *arguments).code == code, (call.__name__, arguments)
    assert [each.heard() for each in [alone, *twins]] == [["elected"], ["elected"], ["waiting"], ["waiting"]]


def test_a_handle_tells_twins_apart(lab, pair, in_background):
    _, spared, evicted = line_up(lab, pair, ["leader", "twin", "twin"])
    eviction = in_background(pair[1].api.evict, "g", pair[1].api.get_leader("g").queue[2].handle)
    assert evicted.expect("lost").lost.reason == pb.REASON_EVICTED
    evicted.leave()
    eviction.result()
    assert pair[1].api.queue("g") == ["leader", "twin"]
    assert spared.heard() == ["waiting"]


def test_a_transfer_fails_if_its_successor_leaves(lab, pair, in_background):
    leader, other, chosen = line_up(lab, pair, ["leader", "other", "chosen"])
    transfer = in_background(refusal, pair[1].api.transfer, "g", "chosen")
    leader.expect("stop")
    chosen.leave()
    assert transfer.result().code == "ABORTED"
    leader.leave()
    other.elected()


def test_a_leader_that_will_not_stop_is_outwaited_and_keeps_its_other_groups(lab, store):
    """G1, G5"""
    pair = [lab.broker(store, "--stop-grace=2s") for _ in range(2)]
    stubborn = lab.session(pair[0], "stubborn", 2000)
    leader, elsewhere = stubborn.join_all(["g", "elsewhere"])
    leader.elected()
    successor = lab.session(pair[1], "successor").join("g")
    successor.expect("waiting")
    assert refusal(pair[1].api.evict, "g", "stubborn", timeout=1).code == "DEADLINE_EXCEEDED"

    assert leader.expect("stop").stop.reason == pb.REASON_EVICTED
    assert leader.expect("lost").lost.reason == pb.REASON_EVICTED
    assert successor.heard() == ["waiting"]
    successor.elected()
    assert pair[1].api.check_token("elsewhere", elsewhere.elected())


@pytest.mark.zookeeper_only
def test_a_curator_candidate_is_neither_moved_nor_passed_over(lab, store, pair):
    api = pair[1].api
    curator = lab.peer("curator", store, "curator")
    [leader] = line_up(lab, pair, ["leader"], "/shared")
    curator.send("join /shared")
    api.wait_for_queue("/shared", ["leader", "curator"])
    lab.session(pair[1], "last").join("/shared").expect("waiting")
    assert refusal(api.transfer, "/shared", "last").code == "FAILED_PRECONDITION"
    assert refusal(api.evict, "/shared", "curator").code == "FAILED_PRECONDITION"
    assert leader.heard() == ["elected"]

    leader.leave()
    curator.expect("elected")
    assert refusal(api.transfer, "/shared").code == "FAILED_PRECONDITION"
    assert api.queue("/shared") == ["curator", "last"]
