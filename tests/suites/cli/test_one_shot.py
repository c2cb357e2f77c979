"""`tenure leader`, `groups`, `transfer` and `evict`."""

import json

import pytest

from lab import TENURE
from lab.cli import tenure
from lab.process import run


def test_leader_shows_the_queue_with_handles(lab, broker, ask):
    token = lab.session(broker, "a").join("x", value="10.0.0.7").elected()
    lab.session(broker, "b").join("x", priority=-2).expect("waiting")
    first, second = (it.handle for it in broker.api.get_leader("x").queue)
    assert [line.split() for line in ask("leader", "x").stdout.splitlines()] == [
        f"x: led by a, token {token}, value 10.0.0.7".split(),
        ["PLACE", "ID", "HANDLE", "PRIORITY", "VALUE"],
        ["leader", "a", first, "0", "10.0.0.7"],
        ["1", "b", second, "-2", "-"],
    ]
    leader = {"id": "a", "handle": first, "token": token, "priority": 0, "value": "10.0.0.7", "foreign": False}
    waiter = {"id": "b", "handle": second, "token": None, "priority": -2, "value": "", "foreign": False}
    leader["stopping"] = waiter["stopping"] = None
    leader["drained"] = waiter["drained"] = False
    shown = json.loads(ask("leader", "x", "--json").stdout)
    assert shown == {"group": "x", "state": "led", **leader, "queue": [leader, waiter]}


def test_a_vacant_group_has_its_own_status(ask):
    done = ask("leader", "x")
    assert (done.returncode, done.stdout) == (3, "x: vacant\n")


def test_a_token_is_current_only_in_its_term(lab, broker, ask):
    """G2"""
    candidacy = lab.session(broker, "a").join("x")
    token = candidacy.elected()
    assert ask("leader", "x", "--check", token).returncode == 0
    candidacy.leave()
    candidacy.expect("lost")
    done = ask("leader", "x", "--check", token, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (3, {"group": "x", "token": token, "current": False})


def test_a_value_cannot_steer_the_terminal(lab, broker, ask):
    value = "\x1b]0;title\x07\r\nforged\x9b2J\u202e"
    lab.session(broker, "a").join("x", value=value).elected()
    for arguments in (["leader", "x"], ["groups"], ["leader", "x", "--json"]):
        shown = ask(*arguments).stdout
        assert "forged" in shown
        assert all(line.isprintable() and not line.startswith("forged") for line in shown.split("\n"))
    assert json.loads(shown)["value"] == value


def test_groups_lists_every_page(lab, broker, ask):
    names = [f"many/{number:04}" for number in range(1100)]
    session = lab.session(broker, "a")
    session.join_all([*names, "other"])
    session.expect_many(1101, "elected")
    listed = [json.loads(line) for line in ask("groups", "--prefix=many/", "--json").stdout.splitlines()]
    assert [(it["group"], it["id"], it["candidates"]) for it in listed] == [(name, "a", 1) for name in names]
    heading, row = ask("groups", "--prefix=o").stdout.splitlines()
    assert (heading.split()[:2], row.split()[:2]) == (["GROUP", "LEADER"], ["other", "a"])
    cut_short = run("bash", "-o", "pipefail", "-c", f"{TENURE} groups --json --broker {broker.address} | head -1")
    assert (cut_short.returncode, cut_short.stderr) == (0, "")


def test_a_handle_tells_namesakes_apart(lab, broker, ask):
    for name, event in [("a", "elected"), ("twin", "waiting"), ("twin", "waiting")]:
        last = lab.cli(broker, "campaign", "x", "--id", name)
        last.expect(event=event)
    _, other, handle = (it["handle"] for it in json.loads(ask("leader", "x", "--json").stdout)["queue"])
    for arguments in (["transfer", "x", "--to=twin"], ["transfer", "x", "--to=nobody"], ["evict", "x", "twin"]):
        assert ask(*arguments).returncode == 77
    moved = json.loads(ask("transfer", "x", "--to", handle, "--json").stdout)
    assert (moved["id"], moved["token"]) == ("twin", last.expect(event="elected")["token"])
    assert json.loads(ask("evict", "x", other, "--json").stdout) == {"group": "x", "evicted": other}
    broker.api.wait_for_queue("x", ["twin", "a"])


@pytest.mark.parametrize("arguments", [["transfer", "x"], ["evict", "x", "a"]], ids=lambda words: words[0])
def test_a_leader_that_does_not_stop_times_the_request_out(lab, broker, ask, arguments):
    lab.session(broker, "a").join("x").elected()
    lab.session(broker, "b").join("x").expect("waiting")
    assert ask(*arguments, "--timeout=200ms").returncode == 75


@pytest.mark.parametrize("arguments", [["leader", "x"], ["groups"], ["transfer", "x"], ["evict", "x", "a"]], ids=str)
def test_without_a_broker_it_says_how_to_start_one(nowhere, arguments):
    done = tenure(*arguments, "--broker", nowhere)
    assert (done.returncode, done.stdout) == (69, "")
    assert f"no broker at {nowhere}" in done.stderr
    assert "tenure serve" in done.stderr
