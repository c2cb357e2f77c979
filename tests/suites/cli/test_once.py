"""`tenure run --wait`, `tenure run --once` and `tenure checkpoint`."""

import contextlib
import itertools
import json
import os
import signal
from pathlib import Path

import pytest

from lab import TENURE, until


@pytest.fixture
def pair(lab, store):
    return [lab.broker(store) for _ in range(2)]


@pytest.fixture
def log(lab):
    """A file to which each run of a job adds a line."""
    path = lab.folder() / "log"
    path.touch()
    return path


def start(lab, brokers, name, script, *flags):
    listed = ",".join(broker.address for broker in brokers)
    return lab.process(name, [TENURE, "run", "job", "--broker", listed, "--id", name, *flags, "--", "sh", "-c", script])


def test_no_wait_wins_a_vacant_group_and_gives_way_to_a_leader(lab, broker, ask):
    assert ask("run", "job", "--wait", "0", "--", "sh", "-c", "exit 7").returncode == 7
    lab.session(broker, "rival").join("job").elected()
    for wait in ("0", "200ms"):
        done = ask("run", "job", "--wait", wait, "--", "echo", "ran")
        assert (done.returncode, done.stdout, "another leads" in done.stderr) == (75, "", True)
    assert broker.api.queue("job") == ["rival"]


def test_no_answer_is_not_taken_for_another_leader(ask, nowhere):
    done = ask("run", "job", "--wait", "0", "--broker", nowhere, "--", "echo", "ran")
    assert (done.returncode, done.stdout, nowhere in done.stderr) == (69, "", True)


def test_exactly_one_of_the_hosts_that_will_not_wait_runs(lab, pair):
    hosts = [
        start(lab, [pair[n % 2]], f"h{n}", "echo started; read _", "--wait", "0", "--priority", n) for n in range(4)
    ]
    until(lambda: sum(host.running for host in hosts) <= 1, "the others to give up")
    [winner] = [host for host in hosts if host.running]
    winner.expect_line("started")
    assert [host.wait() for host in hosts if host is not winner] == [75] * 3


def test_a_key_runs_once_on_hosts_that_come_together_or_late(lab, pair, log):
    """G10"""

    def host(number, key="monday"):
        return start(lab, [pair[number % 2]], f"h{number}", f"echo h{number} >>{log}", "--once", key)

    hosts = [host(number) for number in range(3)]
    assert [each.wait() for each in hosts] == [0] * 3
    late = host(3)
    assert late.wait() == 0
    [runner] = log.read_text().split()
    for other in [*hosts, late]:
        if other.name != runner:
            other.expect_log(f"job: monday was run by {runner}, and ended at 20", "with status 0")
    assert host(4, "tuesday").wait() == 0
    assert log.read_text().split() == [runner, "h4"]


def test_a_run_outlasts_its_broker_and_the_others_get_its_status(lab, pair):
    """G6, G10"""
    runner = start(lab, pair, "runner", "echo started; read _; exit 5", "--once", "k")
    runner.expect_line("started")
    waiter = start(lab, pair, "waiter", "echo ran", "--once", "k", "--json")
    waiter.expect_log('"waiting"')
    pair[0].kill()
    runner.send("go")
    assert [runner.wait(), waiter.wait()] == [5, 5]
    done = json.loads(waiter.expect_log('"done"'))
    assert (done["key"], done["id"], done["status"], waiter.stdout.history()) == ("k", "runner", 5, [])


@pytest.mark.parametrize("how", ["kill", "stop", "transfer"])
def test_a_run_that_does_not_finish_is_taken_over(lab, broker, how):
    script = "trap 'exit 0' TERM; echo started; while sleep 0.05; do :; done"
    first = start(lab, [broker], "first", script, "--once", "k", "--lease", "2s")
    first.expect_line("started")
    second = start(lab, [broker], "second", "echo ran; exit 3", "--once", "k")
    second.expect_log("waiting")
    {"kill": first.kill, "stop": first.stop, "transfer": lambda: broker.api.transfer("job")}[how]()
    second.expect_line("ran")
    assert second.wait() == 3
    if how == "transfer":
        assert first.wait() == 3


def start_once(lab, broker, prelude=":"):
    """Gives a `run` whose command waits for a line, and the pids of its watchdog and its command."""
    runner = start(lab, [broker], "first", f"ulimit -c 0; {prelude}; echo pids $PPID $$; read _", "--once", "k")
    return runner, *map(int, runner.expect_line("pids").split()[1:])


def is_recorded(ask):
    return ask("run", "job", "--once", "k", "--", "echo", "ran").stdout == ""


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(("name", "status"), [("INT", 0), ("HUP", 129), ("QUIT", 131), ("USR1", 138)])
def test_a_run_that_a_forwarded_signal_ends_is_not_recorded(lab, broker, ask, name, status):
    runner, _, _ = start_once(lab, broker, "trap 'exit 0' INT")
    runner.signal(signal.Signals[f"SIG{name}"])
    assert (runner.wait(), is_recorded(ask)) == (status, False)


def test_a_run_that_goes_on_after_a_reload_is_recorded(lab, broker, ask):
    runner, _, _ = start_once(lab, broker, "trap 'echo reloaded; read _; exit 0' HUP")
    runner.signal(signal.SIGHUP)
    runner.expect_line("reloaded")
    runner.send("go")
    assert (runner.wait(), is_recorded(ask)) == (0, True)


@pytest.mark.parametrize("order", list(itertools.permutations(["run", "watchdog", "command"])), ids="-".join)
def test_a_run_is_not_recorded_in_whichever_order_its_processes_get_term(lab, broker, ask, order):
    runner, watchdog, command = start_once(lab, broker)
    for name in order:
        with contextlib.suppress(ProcessLookupError):
            os.kill({"run": runner.pid, "watchdog": watchdog, "command": command}[name], signal.SIGTERM)
        if name == "command":
            until(lambda: has_ended(watchdog), "the watchdog to exit")
    assert (runner.wait(), is_recorded(ask)) == (143, False)


@pytest.mark.parametrize("other", ["run", "watchdog"])
def test_a_clean_exit_on_term_is_not_recorded_though_it_comes_before_the_order_to_stop(lab, broker, ask, other):
    runner, watchdog, command = start_once(lab, broker, "trap 'exit 0' TERM")
    runner.freeze()
    for pid in [runner.pid if other == "run" else watchdog, command]:
        os.kill(pid, signal.SIGTERM)
    until(lambda: has_ended(watchdog), "the watchdog to exit")
    runner.thaw()
    assert (runner.wait(), is_recorded(ask)) == (0, False)


def test_a_finished_run_is_recorded_though_term_comes_while_its_leftovers_are_stopped(lab, broker, ask):
    leftover = "(while [ -e /proc/$$ ]; do sleep 0.02; done; sleep 0.2; echo lingering; read _ <&3) &"
    runner = start(lab, [broker], "first", f"trap '' TERM; exec 3<&0; {leftover}", "--once", "k", "--grace", "1s")
    runner.expect_line("lingering")
    runner.signal(signal.SIGTERM)
    assert (runner.wait(), is_recorded(ask)) == (0, True)


def test_a_failure_is_repeated_only_when_asked(ask):
    def run(script, *flags):
        done = ask("run", "job", "--once", "k", *flags, "--", "sh", "-c", script)
        return done.returncode, done.stdout

    assert run("exit 4") == (4, "")
    assert run("echo ran") == (4, "")
    assert run("echo ran", "--retry-failed") == (0, "ran\n")
    assert run("echo ran", "--retry-failed") == (0, "")


def test_a_key_that_is_done_is_answered_while_another_leads(lab, broker, ask):
    ask("run", "job", "--once", "old", "--", "true")
    lab.session(broker, "rival").join("job").elected()
    assert ask("run", "job", "--once", "old", "--", "false").returncode == 0
    assert ask("run", "job", "--once", "old", "--wait", "0", "--", "false").returncode == 0
    assert ask("run", "job", "--once", "new", "--wait", "0", "--", "false").returncode == 75


def test_a_checkpoint_of_another_use_is_left_alone(ask):
    done = ask("run", "job", "--once", "k", "--", TENURE, "checkpoint", "job", "--set", "1200")
    assert (done.returncode, "may be repeated" in done.stderr) == (0, True)
    done = ask("run", "job", "--once", "k", "--", "echo", "ran")
    assert (done.returncode, done.stdout, "holds something else" in done.stderr) == (2, "", True)
    assert ask("checkpoint", "job").stdout == "1200\n"


def test_a_run_that_could_not_be_recorded_does_not_start(lab, ask):
    full = lab.broker(None, "--max-checkpoints=0")
    done = ask("run", "job", "--broker", full.address, "--once", "k", "--", "echo", "ran")
    assert (done.returncode, done.stdout, "--max-checkpoints" in done.stderr) == (77, "", True)


@pytest.mark.parametrize("flags", [["--once", ""], ["--once", " \r"], ["--once", "a\tb"], ["--retry-failed"]])
def test_a_missing_key_is_a_mistake(ask, flags):
    assert ask("run", "job", *flags, "--", "true").returncode == 2


def test_the_checkpoint_command(lab, broker, ask):
    token = lab.session(broker, "a").join("g").elected()
    value = "-1 \x1b[2J\né "
    assert (ask("checkpoint", "g").returncode, ask("checkpoint", "g", "--set", value).returncode) == (3, 2)
    assert ask("checkpoint", "g", "--set", value, "--token", token).returncode == 0
    stale = ask("checkpoint", "g", "--set", "x", "--token", token - 1)
    assert (stale.returncode, "not the present term" in stale.stderr) == (77, True)
    assert ask("checkpoint", "g", TENURE_GROUP="other", TENURE_TOKEN="1").stdout == f"{value}\n"
    assert ask("checkpoint", "g", TENURE_GROUP="g", TENURE_TOKEN="1").returncode == 77

    shown = json.loads(ask("checkpoint", "--json").stdout)
    assert (shown["group"], shown["value"], shown["token"]) == ("g", value, token)
    assert ask("checkpoint").stdout.splitlines()[1].split(None, 3) == [
        "g",
        str(token),
        shown["saved_at"],
        r"-1 \u{1b}[2J\né",
    ]
    assert ask("checkpoint", "--prefix", "h", "--json").stdout == ""
    assert ask("checkpoint", "g", "--delete").stdout == "g: deleted the checkpoint\n"
    assert ask("checkpoint", "g").returncode == 3


def test_no_wait_takes_a_vacant_slot_and_gives_up_when_all_are_taken(lab, pair):
    hosts = [start(lab, [pair[n % 2]], f"h{n}", "echo started; read _", "--wait", "0", "--slots", 2) for n in range(4)]
    until(lambda: sum(host.running for host in hosts) <= 2, "the others to give up")
    winners = [host for host in hosts if host.running]
    assert [host.wait() for host in hosts if host not in winners] == [75] * 2
    for winner in winners:
        winner.expect_line("started")
