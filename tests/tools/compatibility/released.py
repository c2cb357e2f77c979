"""What users of the last release rely on: its brokers roll over, its clients work, and what it stored opens whole."""

import json
import os
import signal
from pathlib import Path

import pytest

from conformance.checks import keeps_acting, start_acting
from lab import LANGUAGES, Cli, Driver, now, pb, seconds_between, until
from lab.process import run

RELEASED = Path(os.environ["TENURE_RELEASED"])
OLD_TENURE = RELEASED / "target/debug/tenure"
LEASE_MS = 4000


def old_broker(lab, store, *flags):
    broker = lab.broker(store, *flags, start=False)
    new = broker.argv[0]
    broker.argv = [str(OLD_TENURE), *broker.argv[1:]]
    broker.start()
    # Its next start is this checkout's.
    broker.argv[0] = new
    return broker


def old_driver(lab, language, brokers, name):
    argv = [RELEASED / "tests/drivers/run", language, ",".join(broker.address for broker in brokers), LEASE_MS, name]
    driver = lab.own(Driver(name, argv, {"TENURE_PROFILE": "debug", "TENURE_TOOLS": str(RELEASED / ".tools")}))
    driver.expect("ready")
    return driver


def everything(broker):
    return {group.name: broker.api.get_leader(group.name) for group in broker.api.groups()}


def test_released_brokers_roll_over_with_no_term_ending(lab, new_store):
    """G2, G6: the store is one that the release has made, and holds each kind of node that it writes."""
    brokers = [old_broker(lab, new_store, "--share=/shared") for _ in range(2)]
    assert run(OLD_TENURE, "raise-tokens", "--above=5000", *new_store.flags()).returncode == 0
    drivers = [old_driver(lab, language, brokers, language) for language in LANGUAGES]
    drivers.append(lab.driver("rust", brokers, "new", LEASE_MS))
    terms = [start_acting(driver, f"own/{driver.name}", "value=é", "priority=3") for driver in drivers]
    for group in ("queue", "/shared/queue"):
        drivers[0].lead(group)
        for driver in drivers[1:]:
            driver.queue_up(group)
    drivers[0].send("spread set 3")
    drivers[0].expect_many(3, "elected")
    before, cluster_id = everything(brokers[0]), brokers[0].api.cluster().cluster_id

    for broker in brokers:
        broker.stop()
        broker.start()
        assert all(everything(each) == before for each in brokers)
    upgraded = now()
    for driver, term in zip(drivers, terms, strict=True):
        keeps_acting(driver, term, upgraded, LEASE_MS)
        assert not driver.seen("lost", "error")
    assert brokers[0].api.cluster().cluster_id == cluster_id
    drivers[0].leave("queue")
    assert drivers[1].expect("elected", "queue").token > before["queue"].leader.token > 5000


def test_released_and_new_brokers_elect_together(lab, store):
    """G1, G2"""
    brokers = [old_broker(lab, store), lab.broker(store)]
    candidacies = [lab.session(brokers[index % 2], f"c{index}").candidacy("g") for index in range(4)]
    for index, candidacy in enumerate(candidacies):
        candidacy.session.send(join=[candidacy.join])
        brokers[0].api.wait_for_queue("g", [f"c{place}" for place in range(index + 1)])
    tokens = []
    for candidacy in candidacies:
        tokens.append(candidacy.elected())
        candidacy.leave()
    assert tokens == sorted(set(tokens))


def test_a_released_broker_elects_beside_parked_and_drained_waiters(lab, store):
    """G1, G2, G5: it does not see parked waiters, so the order may be wrong, but each leads once and alone."""
    old, new = old_broker(lab, store), lab.broker(store)
    new.api.stub.Drain(pb.DrainRequest(host="c5"))
    line = []
    for broker, priority in [(new, 0)] * 11 + [(old, 1), (old, 0)]:
        line.append(lab.session(broker, f"c{len(line)}").join("g", priority=priority))
        line[-1].expect("elected" if len(line) == 1 else "waiting")
    old.api.wait_for_queue("g", ["c0", "c11", "c12"])
    line.pop(0).leave()
    tokens = []
    while line:
        [leader] = until(lambda: [each for each in line if "elected" in each.heard()], "the next leader")
        tokens.append(leader.elected())
        line.remove(leader)
        leader.leave()
    assert tokens == sorted(set(tokens))


@pytest.mark.parametrize(("group", "priority"), [("g", 0), ("g", 9), ("/shared", 0)])
def test_a_released_brokers_waiter_leads_before_a_drained_one(lab, store, group, priority):
    """G5: that broker knows no drains, so the two must not make way for each other for ever."""
    old, new = old_broker(lab, store, "--share=/shared"), lab.broker(store, "--share=/shared")
    new.api.stub.Drain(pb.DrainRequest(host="drained"))
    first = lab.session(new, "first").join(group)
    first.elected()
    drained = lab.session(new, "drained").join(group, priority=priority)
    drained.expect("waiting")
    released = lab.session(old, "released").join(group)
    released.expect("waiting")
    until(lambda: len(new.api.queue(group)) == 3, "the new broker to see all three")
    first.leave()
    token = released.elected()
    released.leave()
    assert drained.elected() > token


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_released_client_works_with_this_broker(lab, store, language):
    """G2, G3, G7"""
    broker = lab.broker(store)
    old, new = old_driver(lab, language, [broker], "old"), lab.driver("rust", broker, "new")
    old.send("observe g")
    first = old.lead("g", "value=here")
    old.expect("observed", "g", "led", "old", first.token, "here")
    new.queue_up("g")
    assert old.participants("g") == ["old", "new"]
    old.send(f"check g {first.token}\ngroups g")
    old.expect("checked", "g", "true")
    old.expect("groups", "g", 1)
    old.send("transfer g")
    old.expect("lost", "g", first.token, "transferred")
    old.expect("transferred", "g", "new")
    old.send("evict g new")
    assert old.expect("elected", "g").token > new.expect("elected", "g").token > first.token

    old.send("close")
    old.expect("closed", "-")


@pytest.mark.parametrize("language", LANGUAGES)
def test_released_and_new_members_never_own_a_shard_together(lab, store, language):
    """G1, G2: a released member is a plain candidate, which keeps what it leads and takes what becomes free."""
    broker = lab.broker(store)
    first, new = old_driver(lab, language, [broker], "first"), lab.driver("rust", broker, "new")
    first.send("spread set 4 linger=200")
    first.expect_many(4, "elected")
    new.send("spread set 6 linger=200")
    assert {event.group for event in new.expect_many(2, "elected")} == {"set/4", "set/5"}
    first.send("leave set")
    for taken in new.expect_many(4, "elected"):
        given = first.expect("lost", taken.group)
        assert (given.nanos < taken.nanos, given.token < taken.token) == (True, True)

    first.send("spread set 6")
    until(lambda: [group.candidates for group in broker.api.groups("set/")] == [2] * 6, "it to queue for each shard")
    new.send("leave set")
    for taken in first.expect_many(6, "elected"):
        given = new.expect("lost", taken.group)
        assert (given.nanos < taken.nanos, given.token < taken.token) == (True, True)


def test_the_released_command_line_works_with_this_broker(lab, any_store):
    broker = lab.broker(any_store)
    common = ["--json", "--broker", broker.address]

    def start(command, *arguments):
        return lab.own(Cli(command, [OLD_TENURE, command, *common, *arguments]))

    def ask(command, *arguments):
        done = run(OLD_TENURE, command, *common, *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    observer, first = start("observe", "g"), start("campaign", "g", "--id=a")
    token = first.expect(event="elected")["token"]
    observer.expect(state="led", token=token)
    second = start("run", "g", "--id=b", "--", "sh", "-c", 'echo "{\\"token\\": $TENURE_TOKEN}"; exec sleep 600')
    broker.api.wait_for_queue("g", ["a", "b"])
    assert (ask("leader", "g")["token"], ask("groups")["candidates"]) == (token, 2)
    assert ask("transfer", "g")["token"] == second.expect()["token"] > token
    assert ask("evict", "g", "b")["evicted"] == "b"
    assert second.wait() == 79
    first.signal(signal.SIGINT)
    assert first.wait() == 0


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_released_embedded_store_opens_whole(lab, end):
    """G1, G2: its id, its tokens and its promise all carry over."""
    broker = old_broker(lab, None)
    broker.stop()
    assert run(OLD_TENURE, "raise-tokens", f"--above={2**60}", f"--data-dir={broker.data_dir}").returncode == 0
    new, broker.argv[0] = broker.argv[0], str(OLD_TENURE)
    broker.start()
    cluster_id, token = broker.api.cluster().cluster_id, lab.session(broker, "a", 3000).join("g").elected()

    broker.argv[0] = new
    getattr(broker, end)()
    ended = now()
    broker.start()
    assert lab.session(broker, "b").join("g").elected() > token > 2**60
    assert seconds_between(ended, now()) > 3
    assert broker.api.cluster().cluster_id == cluster_id
