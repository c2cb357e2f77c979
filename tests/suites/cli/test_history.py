"""`tenure history`, and the times and reasons of `observe --json`."""

import json
from datetime import datetime

import pytest
from kazoo.security import make_acl

from lab import manual, pb, until
from lab.cli import tenure


def history(broker, *arguments, status=0):
    done = tenure("history", *arguments, "--json", f"--broker={broker.address}")
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def wait_for_terms(broker, group, *expected):
    """Waits until the group's terms have these ids and reasons, and returns them."""
    request = pb.GetHistoryRequest(group=group)
    until(
        lambda: [(it.id, it.reason) for it in broker.api.stub.GetHistory(request).terms] == [*expected], str(expected)
    )
    return history(broker, group)


@pytest.mark.postgres_too
def test_the_recipe_works_through_a_brokers_death(lab, store):
    first, second = lab.broker(store), lab.broker(store)
    recipe = manual.blocks("docs/recipes.md", "console")["See who led at 03:00"]
    before, command, after = recipe.partition("$ tenure transfer")
    env = {"TENURE_BROKER": f"{first.address},{second.address}"}
    manual.follow(lab, before, env)
    [term] = wait_for_terms(second, "billing", ("web-1", ""))
    first.kill()
    until(lambda: second.metrics()["tenure_candidacies"] == 2, "both candidates to move")
    manual.follow(lab, command + after, env)
    assert history(second, "billing")[0]["began"] == term["began"]


@pytest.mark.postgres_too
def test_a_term_that_died_with_its_broker_is_ended_and_outlives_all_brokers(lab, store):
    doomed, survivor = lab.broker(store), lab.broker(store, "--log-format=json")
    tokens = [lab.session(doomed, "a").join("g").elected()]
    successor = lab.session(survivor, "b").join("g")
    wait_for_terms(survivor, "g", ("a", ""))
    doomed.kill()
    tokens.append(successor.elected())

    def logged(message):
        return json.loads(survivor.process.expect_log(f'"{message}"')).items()

    assert logged("elected") >= {"id": "b", "reason": "handover"}.items()
    assert logged("lost") >= {"id": "a", "token": tokens[0], "reason": "broker-lost"}.items()
    assert logged("succeeded another broker's leader") >= {"predecessor": "a", "reason": "broker-lost"}.items()

    survivor.kill()
    terms = wait_for_terms(lab.broker(store), "g", ("a", "broker-lost"), ("b", "broker-lost"))
    assert [(term["token"], term["ended_earlier"]) for term in terms] == [(token, True) for token in tokens]


def test_it_says_who_led_at_a_time_and_survives_a_restart(lab, any_store):
    broker = lab.broker(any_store)
    for name in "ab":
        candidacy = lab.session(broker, name).join("g")
        candidacy.elected()
        history(broker, "g")
        candidacy.leave()
        candidacy.expect("lost")
        history(broker, "g")
    broker.stop()
    broker.start()
    a, b = history(broker, "g")
    assert [(term["id"], term["reason"], term["incomplete"]) for term in (a, b)] == [
        (n, "resigned", False) for n in "ab"
    ]
    gap = datetime.fromisoformat(b["began"]) - datetime.fromisoformat(a["ended"])
    assert b["gap_before_ms"] == round(gap.total_seconds() * 1000) > 0
    assert history(broker, "g", "--at", a["began"]) == [a]
    [vacancy] = history(broker, "g", "--at", a["ended"], status=3)
    assert (vacancy["id"], vacancy["began"], vacancy["ended"]) == (None, a["ended"], b["began"])
    assert history(broker, "g", "--at", "1h ago", status=3) == history(broker, "never", status=3) == []

    def table(*arguments):
        return tenure("history", "g", *arguments, f"--broker={broker.address}", env={"TZ": "IST-5:30"}).stdout

    rows = [row.split() for row in table().splitlines()[1:]]
    assert [row[-1] for row in rows] == ["resigned", "leader)", "resigned", "leader)"]
    assert rows[2][0].endswith("+05:30")
    assert datetime.fromisoformat(rows[2][0]) == datetime.fromisoformat(b["began"])
    assert table("--at", rows[2][0][11:-6]).splitlines()[1].split() == rows[2]


def test_an_operator_lists_and_deletes_history(lab, any_store):
    broker = lab.broker(any_store)
    session = lab.session(broker, "a")
    names = sorted([f"test/{index}" for index in range(100)] + ["billing", "mail"])
    session.join_all(names)
    session.expect_many(len(names), "elected")
    assert [(row["group"], row["terms"], row["last"]["id"]) for row in history(broker)] == [(n, 1, "a") for n in names]
    assert history(broker, "--prefix", "test/", "--delete") == [{"deleted": 100}]
    assert history(broker, "mail", "--delete") == [{"deleted": 1}]
    assert history(broker, "mail", "--delete", status=3) == [{"deleted": 0}]
    assert [row["group"] for row in history(broker)] == ["billing"]
    broker.process.expect_log("deletion of history done", "test/*")
    assert history(broker, "--prefix", "", "--delete") == [{"deleted": 1}]
    assert history(broker) == []


def test_curators_leaders_are_recorded_while_a_broker_follows_their_group(lab, store):
    broker = lab.broker(store, "--share=/latch")
    curator = lab.peer("curator", store, "vétéran")
    curator.send("join", "/latch")
    curator.expect("elected")
    lab.session(broker, "new").join("/latch").expect("waiting")
    wait_for_terms(broker, "/latch", ("vétéran", ""))
    curator.send("leave", "/latch")
    foreign, own = wait_for_terms(broker, "/latch", ("vétéran", "unknown"), ("new", ""))
    assert (foreign["token"], foreign["began_earlier"], own["began_earlier"]) == (None, True, False)


@pytest.mark.postgres_too
def test_observers_on_any_broker_get_times_and_reasons(lab, store):
    one, other = lab.broker(store), lab.broker(store)
    first, second = lab.session(one, "a").join("g"), lab.session(other, "b", lease_ms=2000)
    token = first.elected()
    second.join("g").expect("waiting")
    observers = [
        lab.cli(one, "observe", "g", "--reason-wait=20s"),
        lab.cli(other, "observe", "--prefix=g", "--reason-wait=20s"),
    ]
    assert [observer.expect(id="a")["reason"] for observer in observers] == [None, None]
    first.leave()
    for observer in observers:
        line = observer.expect(id="b", reason="resigned")
        assert line["previous"]["token"] == token
        assert datetime.fromisoformat(line["time"]) > datetime.fromisoformat(line["previous"]["began"])
    second.stop_renewing()
    assert [observer.expect(state="vacant")["reason"] for observer in observers] == ["expired", "expired"]


def test_a_store_that_refuses_history_stops_no_election(lab, store):
    broker = lab.broker(store)
    with store.client() as zookeeper:
        zookeeper.create("/tenure/history", acl=[make_acl("world", "anyone", read=True)])
        first, second = (lab.session(broker, name).join("g") for name in "ab")
        broker.process.expect_log("cannot keep history")
        assert broker.metrics()["tenure_history_failing"] == 1
        leader, waiter = (first, second) if broker.api.queue("g")[0] == "a" else (second, first)
        leader.leave()
        waiter.elected()
        zookeeper.delete("/tenure/history")
    until(lambda: broker.metrics()["tenure_history_unwritten"] == 0, "the backlog to be written")
    assert len(history(lab.broker(store), "g")) == 2


def test_the_answer_says_when_terms_were_dropped(lab, store):
    with store.client() as zookeeper:
        page = "tenure-history 1\nD\t4000000000000\t4000000001000\nG\ta\nT\t7\t1\t<1000\t\t\tweb-1\n"
        zookeeper.create("/tenure/history/120", page.encode(), makepath=True)
    broker = lab.broker(store)
    assert [(term["id"], term["incomplete"]) for term in history(broker, "a")] == [("web-1", True)]
    assert "terms may be missing" in tenure("history", "a", f"--broker={broker.address}").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["g", "--at", "teatime"], 2, "20m ago"),
        (["--at", "03:00"], 2, "GROUP"),
        (["--delete"], 2, "--prefix"),
        (["g"], 77, "--history off"),
    ],
)
def test_mistakes_get_a_clear_message(lab, arguments, status, message):
    done = tenure("history", *arguments, f"--broker={lab.broker(None, '--history= OFF').address}")
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
