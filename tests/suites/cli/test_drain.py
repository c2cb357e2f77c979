"""`tenure drain`, `tenure undrain` and `tenure groups --leader`."""

import json

import pytest

from lab import Store, manual, pb
from lab.cli import tenure
from lab.waiting import until

pytestmark = pytest.mark.postgres_too


@pytest.fixture
def pair(lab, store):
    flags = ["--share=/shared"] if isinstance(store, Store) else []
    return [lab.broker(store, *flags) for _ in range(2)]


def addresses(brokers):
    return ",".join(broker.address for broker in brokers)


def answers(brokers, *arguments):
    done = tenure(*arguments, "--json", "--broker", addresses(brokers))
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def led_by(brokers, host):
    return [group["group"] for group in answers(brokers, "groups", "--leader", host)]


def test_the_recipe_works_on_two_brokers(lab, pair):
    recipe = manual.blocks("docs/recipes.md", "console")["Drain a host"]
    manual.follow(lab, recipe, {"TENURE_BROKER": addresses(pair)})


def test_a_drain_goes_on_when_the_broker_that_serves_it_and_the_leader_dies(lab, pair):
    """G1, G6, G9"""
    doomed, survivor = pair
    survivor.stop()
    folder = lab.folder()
    work = f'trap "touch {folder}/asked" TERM; touch {folder}/began; until [ -e {folder}/done ]; do sleep 0.05; done'
    lab.cli(pair, "run", "billing", "--id=web-1:1", "--grace=10m", "--", "sh", "-c", work)
    until((folder / "began").exists, "the work to begin")
    successor = lab.cli(pair, "campaign", "billing", "--id=web-2:1")
    successor.expect(event="waiting")
    drain = lab.cli(pair, "drain", "web-1", "--timeout=2m")
    until((folder / "asked").exists, "the work to be asked to stop")

    survivor.start()
    doomed.kill()
    survivor.process.expect_log("drain requested", "web-1")
    until(lambda: survivor.metrics()["tenure_stopping_leaders"] == 1, "the leader to be adopted")
    leader = survivor.api.get_leader("billing").leader
    assert (leader.id, leader.drained, drain.running) == ("web-1:1", True, True)

    (folder / "done").touch()
    drain.expect(host="web-1", kept=0)
    assert drain.wait() == 0
    successor.expect(event="elected")


def test_a_drain_survives_a_restart_of_all_brokers_and_binds_new_processes(lab, any_store):
    broker = lab.broker(any_store)
    assert answers([broker], "drain", " Web-1\r\n") == [
        {"host": "web-1", "drained": True, "kept": 0, "kept_groups": []}
    ]
    broker.stop()
    broker.start()
    assert answers([broker], "drain") == [{"host": "web-1", "drained": True}]

    leader = lab.session(broker, "web-10:1").join("g")
    leader.elected()
    eager = lab.session(broker, "WEB-1:2").join("g", priority=9, preempt=True)
    eager.expect("waiting")
    lab.session(broker, "web-2:1").join("g").expect("waiting")
    [shown] = answers([broker], "leader", "g")
    assert [(each["id"], each["drained"], each["stopping"]) for each in shown["queue"]] == [
        ("web-10:1", False, None),
        ("web-2:1", False, None),
        ("WEB-1:2", True, None),
    ]

    assert [answers([broker], "undrain", "web-1")[0]["was_drained"] for _ in range(2)] == [True, False]
    assert leader.expect("stop").stop.reason == pb.REASON_PREEMPTED
    leader.leave()
    eager.elected()
    assert answers([broker], "drain") == []


def test_a_drain_finds_the_hosts_groups_on_every_page_and_lists_what_stays(lab, pair):
    alone = [f"alone/{index:04}" for index in range(1100)]
    session = lab.session(pair[0], "web-1:1")
    *_, last = session.join_all([*alone, "shared-out"])
    session.expect_many(1101, "elected")
    lab.session(pair[1], "web-2:1").join("shared-out").expect("waiting")
    drain = lab.cli(pair[1], "drain", "web-1")
    assert last.expect("stop").stop.reason == pb.REASON_TRANSFERRED
    assert drain.running
    last.leave()
    drain.expect(kept=1100, kept_groups=alone[:1000])
    assert (led_by(pair, "web-1"), led_by(pair, "web-2"), led_by(pair, "web")) == (alone, ["shared-out"], [])
    pair[0].process.expect_log("shared-out", "drained")


def test_a_drain_moves_shards_and_an_undrain_brings_a_share_back(lab, pair):
    def shares():
        leaders = [group.leader.id for group in pair[1].api.groups("mail/")]
        return [sum(leader.startswith(f"{host}:") for leader in leaders) for host in ("web-1", "web-2", "web-3")]

    for index, member in enumerate(["web-1:1", "web-1:2", "web-2:1", "web-3:1"]):
        lab.cli(pair[index % 2], "campaign", "mail", "--shards=12", f"--id={member}")
    until(lambda: shares() == [6, 3, 3], "even shares")
    assert answers(pair, "drain", "web-1")[0]["kept"] == 0
    assert shares()[0] == 0

    lab.cli(pair[0], "campaign", "mail", "--shards=12", "--id=web-1:3")
    until(lambda: len(pair[1].api.queue("mail")) == 5 and shares() == [0, 6, 6], "the new member to get nothing")
    answers(pair, "undrain", "web-1")
    until(lambda: shares()[0] >= 6, "the host to get shards back")


def test_a_drain_keeps_the_slots_for_which_no_waiter_is_left(lab, pair):
    for index, member in enumerate(["web-1:1", "web-1:2", "web-1:3", "web-2:1"]):
        driver = lab.driver("rust", pair[index % 2], member)
        # The work is slow to stop, so the drain sees a taker for all three slots at first.
        driver.send("select", "pool", "slots=3", "linger=1000")
        if index < 3:
            driver.expect("elected")
    until(lambda: len(pair[1].api.queue("pool")) == 4, "the waiter to join")
    assert answers(pair, "drain", "web-1", "--timeout=15s")[0]["kept"] == 2
    driver.expect("elected")


@pytest.mark.zookeeper_only
def test_a_drained_leader_makes_way_for_curator(lab, store, pair):
    leader = lab.cli(pair, "campaign", "/shared", "--id=web-1:1")
    leader.expect(event="elected")
    curator = lab.peer("curator", store, "web-2")
    curator.send("join /shared")
    pair[1].api.wait_for_queue("/shared", ["web-1:1", "web-2"])
    assert answers(pair, "drain", "web-1")[0]["kept"] == 0
    curator.expect("elected")
    assert answers(pair, "drain", "web-2")[0]["kept_groups"] == ["/shared"]


def test_a_drain_that_times_out_stays_and_names_a_group(lab, broker, ask):
    lab.session(broker, "web-1:1").join("stuck").elected()
    lab.session(broker, "web-2:1").join("stuck").expect("waiting")
    done = ask("drain", "web-1", "--timeout=1s")
    assert (done.returncode, 'its leader in "stuck"' in done.stderr) == (75, True), done.stderr
    assert ask("drain").stdout == "web-1\n"


@pytest.mark.parametrize("host", ["", "web-*", "web-1:", "x" * 256])
def test_a_host_that_is_no_name_is_a_mistake(nowhere, host):
    for command in (["drain"], ["undrain"], ["groups", "--leader"]):
        done = tenure(*command, host, "--broker", nowhere)
        assert (done.returncode, "the host" in done.stderr) == (2, True), done.stderr
