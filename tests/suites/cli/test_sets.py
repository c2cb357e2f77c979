"""`--slots`, and sets in `tenure groups` and `tenure drain`."""

import json
import signal

import pytest

from lab import until


def test_run_lets_two_commands_run_at_a_time_in_the_order_of_arrival(lab, broker, ask):
    """G1, G4"""
    shape = '{"slot": %s, "group": "%s", "token": %s}'
    report = f"printf '{shape}\\n' $TENURE_SLOT $TENURE_GROUP $TENURE_TOKEN; exec sleep 600"
    names, runs = "abcd", []
    for count, name in enumerate(names, 1):
        runs.append(lab.cli(broker, "run", "restarts", "--slots=2", f"--id={name}", "--", "sh", "-c", report))
        broker.api.wait_for_queue("restarts", list(names[:count]))
    runs[0].expect(slot=0, group="restarts/0")
    token = runs[1].expect(slot=1, group="restarts/1")["token"]
    assert ask("run", "restarts", "--slots=2", "--wait=0", "--", "true").returncode == 75
    for holder, waiter in [(runs[1], runs[2]), (runs[2], runs[3])]:
        assert not waiter.objects()
        holder.signal(signal.SIGTERM)
        earlier, token = token, waiter.expect(slot=1)["token"]
        assert token > earlier
    assert broker.api.check_token("restarts/1", token)
    assert ask("run", "restarts", "--slots=3", "--wait=0", "--", "sh", "-c", "exit $TENURE_SLOT").returncode == 2


def test_campaign_takes_a_slot_and_queues_again_after_a_transfer(lab, broker):
    first = lab.cli(broker, "campaign", "crawl", "--slots=1", "--id=a", "--stop-margin=50ms")
    first.expect(event="elected", group="crawl/0", slot=0)
    second = lab.cli(broker, "campaign", "crawl", "--slots=1", "--id=b")
    second.expect(event="waiting", group="crawl")
    assert broker.api.transfer("crawl/0").id == "b"
    first.expect(event="lost", group="crawl/0", slot=0, reason="transferred")
    first.expect(event="waiting", group="crawl")
    broker.api.evict("crawl/0", "b")
    assert second.wait() == 79
    first.expect(event="elected", slot=0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("campaign x --slots 0", "1 to 100000"),
        ("campaign x --slots 2 --shards 2", "cannot be used with"),
        ("run x --slots 2 --priority 1 -- true", "cannot be used with"),
        ("run x --slots 2 --once k -- true", "cannot be used with"),
    ],
)
def test_slots_that_make_no_sense_are_refused(ask, arguments, cause):
    done = ask(*arguments.split())
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_groups_shows_a_set_as_one_entry_and_a_drain_moves_its_shards(lab, broker, ask):
    def groups(*flags):
        return [json.loads(line) for line in ask("groups", "--json", *flags).stdout.splitlines()]

    def shares():
        return [{member["id"]: member["led"] for member in entry["set"]["members"]} for entry in groups()]

    for host in "ab":
        lab.cli(broker, "campaign", "mail", "--shards=4", f"--id={host}:1").expect(event="elected")
    until(lambda: shares() == [{"a:1": 2, "b:1": 2}], "even shares")
    assert [line.split() for line in ask("groups").stdout.splitlines()[1:]] == [
        ["mail", "(set)", "-", "2", "4", "of", "4", "shards", "are", "led"],
        ["a:1", "leads", "2", "of", "4", "shards"],
        ["b:1", "leads", "2", "of", "4", "shards"],
    ]
    assert [entry["id"] for entry in groups("--prefix=mail/")] == ["b:1", "b:1", "a:1", "a:1"]
    assert [entry["group"] for entry in groups("--leader=a")] == ["mail/2", "mail/3"]
    assert ask("drain", "a").returncode == 0
    assert shares() == [{"a:1": 0, "b:1": 4}]
    assert ask("undrain", "a").returncode == 0
    until(lambda: shares() == [{"a:1": 2, "b:1": 2}], "even shares again")
