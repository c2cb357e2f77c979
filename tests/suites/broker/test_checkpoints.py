"""Checkpoints, through the contract alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import pb, refusal, until


def listed(api, prefix=""):
    request, groups = pb.ListCheckpointsRequest(prefix=prefix), []
    while True:
        page = api.stub.ListCheckpoints(request)
        groups += [checkpoint.group for checkpoint in page.checkpoints]
        if not page.next_page_token:
            return groups
        request.page_token = page.next_page_token


def delete(api, group):
    return api.stub.DeleteCheckpoint(pb.DeleteCheckpointRequest(group=group)).existed


@pytest.mark.parametrize("group", ["g", "/shared/g"])
def test_only_the_present_term_saves_through_any_broker(lab, pair, group):
    """G10"""
    one, other = (broker.api for broker in pair)
    first = lab.session(pair[0], "first").join(group)
    old = first.elected()
    second = lab.session(pair[0], "second").join(group)
    second.expect("waiting")
    assert other.checkpoint(group, old) is None
    for turn, api in enumerate([one, other, other, one]):
        api.save(group, old, f"value {turn}")
        assert [one.checkpoint(group), other.checkpoint(group, old)] == [f"value {turn}"] * 2
    for wrong in (old - 1, 2**62):
        assert refusal(other.save, group, wrong, "wrong").code == "ABORTED"

    first.leave()
    new = second.elected()
    assert other.checkpoint(group, new) == "value 3"
    for api in (one, other):
        assert refusal(api.save, group, old, "late").code == "ABORTED"
        assert refusal(api.checkpoint, group, old).code == "ABORTED"
    second.leave()
    second.expect("lost")
    assert refusal(one.save, group, new, "late").code == "ABORTED"
    assert one.checkpoint(group) == "value 3"
    until(lambda: not any(broker.metrics()["tenure_groups"] for broker in pair), "the brokers to forget the group")


@pytest.mark.postgres_too
def test_a_successor_that_is_granted_early_waits_for_the_last_save(lab, store):
    """G10"""
    link = lab.link(store.servers)
    cut_off, other = lab.broker(store.via(link.address)), lab.broker(store)
    first = lab.session(cut_off, "first").join("g")
    old = first.elected()
    second = lab.session(cut_off, "second").join("g")
    second.expect("waiting")

    link.hold()
    first.leave()
    new = second.elected()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(other.api.checkpoint, "g", new)
        other.api.save("g", old, "last")
        assert other.api.checkpoint("g") == "last"
        assert not reading.done()
        link.release()
        assert reading.result() == "last"


@pytest.mark.postgres_too
def test_a_save_that_reaches_the_store_after_its_term_changes_nothing(lab, store):
    """G10"""
    link = lab.link(store.servers)
    slow, other = lab.broker(store.via(link.address)), lab.broker(store)
    first = lab.session(other, "first").join("g")
    old = first.elected()
    second = lab.session(other, "second").join("g")
    slow.api.save("g", old, "in time")

    link.hold()
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(refusal, slow.api.save, "g", old, "too late")
        first.leave()
        new = second.elected()
        assert other.api.checkpoint("g", new) == "in time"
        link.release()
        assert saving.result().code == "ABORTED"
    assert other.api.checkpoint("g", new) == "in time"


def test_a_save_that_was_overtaken_is_not_written(lab, any_store):
    """G10"""
    broker = lab.broker(any_store)
    token = lab.session(broker, "a").join("g").elected()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: broker.api.save("g", token, str(number), number), range(1, 101)))
    assert broker.api.checkpoint("g") == "100"
    broker.api.save("g", token, "without a number")
    broker.api.save("g", token, "100", 100)
    assert broker.api.checkpoint("g") == "without a number"


def test_a_checkpoint_outlasts_a_crash_of_every_broker(lab, any_store):
    """G10"""
    broker = lab.broker(any_store)
    token = lab.session(broker, "a", lease_ms=1000).join("é/ x").elected()
    value = "\0\r\n" + "x" * 4093
    broker.api.save("é/ x", token, value)
    broker.restart()
    saved = broker.api.stub.GetCheckpoint(pb.GetCheckpointRequest(group="é/ x")).checkpoint
    assert (saved.value, saved.token, saved.saved_at.seconds > 0) == (value, token, True)
    assert listed(broker.api) == ["é/ x"]


def test_the_number_is_bounded_and_an_operator_can_make_room(lab, any_store):
    """G8"""
    broker = lab.broker(any_store, "--max-checkpoints=210")
    groups = [f"g/{number:03}" for number in range(211)]
    tokens = [candidacy.elected() for candidacy in lab.session(broker, "a", lease_ms=12_000).join_all(groups)]
    for group, token in zip(groups[:-1], tokens, strict=False):
        broker.api.save(group, token, "")
    full = refusal(broker.api.save, groups[-1], tokens[-1], "")
    assert (full.code, "--max-checkpoints" in full.message) == ("RESOURCE_EXHAUSTED", True)
    broker.api.save(groups[0], tokens[0], "a replacement needs no room")
    assert (listed(broker.api), listed(broker.api, "g/20")) == (groups[:-1], groups[200:-1])
    assert broker.metrics()["tenure_checkpoints"] == 210

    assert [delete(broker.api, groups[0]), delete(broker.api, groups[0])] == [True, False]
    broker.process.expect_log("checkpoint deletion done", groups[0])
    broker.api.save(groups[-1], tokens[-1], "")
    assert refusal(broker.api.save, groups[0], tokens[0], "").code == "RESOURCE_EXHAUSTED"


def test_bad_requests_are_refused(lab):
    api = lab.broker().api
    for group, token, value, code in [
        ("", 1, "", "INVALID_ARGUMENT"),
        ("g", 0, "", "INVALID_ARGUMENT"),
        ("g", 1, "x" * 4097, "INVALID_ARGUMENT"),
        ("/unshared", 1, "", "PERMISSION_DENIED"),
        ("vacant", 1, "", "ABORTED"),
    ]:
        assert refusal(api.save, group, token, value).code == code, (group, token)
    assert listed(api) == []
