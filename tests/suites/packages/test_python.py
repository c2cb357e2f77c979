"""The Python client's packages and examples."""

import contextlib
import signal
import sqlite3
import sys
import tomllib
from pathlib import Path

import pytest

from lab import ROOT, now, seconds_between
from lab.certificates import Authority
from packages.trial import lead_in_turn, output, repository

CLIENT = ROOT / "clients/python"


@pytest.fixture(scope="module")
def python():
    """An interpreter with the newest dependencies, but without the client."""
    return Path(output(CLIENT / "environment", "dev")) / "bin/python"


def run_example(lab, python, site, example):
    lead_in_turn(lab, [*python, CLIENT / "examples" / example], {"PYTHONPATH": str(site)})


def install(site, *arguments):
    output(sys.executable, "-m", "pip", "install", "--no-compile", "--target", site, *arguments)
    assert (site / "tenure/py.typed").exists()


def build(python, folder, kind):
    source = repository(folder / "clone", "python") / "clients/python"
    output(python, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", folder / "dist", source)
    [package] = (folder / "dist").iterdir()
    return package


def test_the_wheel_runs_on_its_oldest_dependencies(lab, python):
    folder = lab.folder()
    wanted = tomllib.loads((CLIENT / "pyproject.toml").read_text())["project"]["dependencies"]
    install(folder / "site", build(python, folder, "wheel"), *(floor.replace(">=", "==") for floor in wanted))
    # With -S, only what was just installed can be imported.
    run_example(lab, [python, "-S"], folder / "site", "lead.py")


def test_the_sdist_runs_the_asyncio_example(lab, python):
    folder = lab.folder()
    install(folder / "site", "--no-deps", build(python, folder, "sdist"))
    run_example(lab, [python], folder / "site", "lead_asyncio.py")


def test_it_installs_from_a_git_url(lab, python):
    folder = lab.folder()
    url = repository(folder / "clone", "python").as_uri()
    install(folder / "site", "--no-deps", f"git+{url}#subdirectory=clients/python")
    run_example(lab, [python], folder / "site", "lead.py")


def test_sqlite_refuses_a_deposed_leaders_late_write(lab, python):
    """G2"""
    database = lab.folder() / "ledger.db"
    argv = [python, CLIENT / "examples/fenced_sqlite.py", database]
    env = {"PYTHONPATH": str(CLIENT / "src"), "TENURE_BROKER": lab.broker().address}
    old = lab.process("old", argv, env)
    old.expect_line("Still leading")
    new = lab.process("new", argv, env)
    old.freeze()
    new.expect_line("a term begins")
    old.send("late")
    old.thaw()
    old.expect_log("is refused: a later leader has written")
    new.send("timely")
    new.expect_line("timely")
    with contextlib.closing(sqlite3.connect(database)) as ledger:
        entries = [entry for (entry,) in ledger.execute("SELECT entry FROM ledger ORDER BY rowid")]
    assert entries == ["a term begins", "a term begins", "timely"]


def start_leading(lab, python, program, *arguments):
    """Returns one of the test programs, which leads `g`, and a waiter behind it."""
    broker = lab.broker()
    env = {"PYTHONPATH": str(CLIENT / "src"), "TENURE_BROKER": broker.address}
    leader = lab.process("leader", [python, CLIENT / "tests/programs" / program, *arguments], env)
    leader.expect_line("leading")
    waiter = lab.session(broker, "waiter", lease_ms=12_000).join("g")
    waiter.expect("waiting")
    return broker, leader, waiter


def test_a_hung_event_loop_loses_the_lead_and_queues_again_when_it_runs(lab, python):
    """G5"""
    broker, leader, waiter = start_leading(lab, python, "hung_loop.py")
    leader.expect_log("the event loop has hung")
    waiter.elected()
    leader.send("go on")
    leader.expect_line("stopped: expired")
    broker.api.wait_for_queue("g", ["waiter", "leader"])


@pytest.mark.parametrize("obstacle", ["task", "handler"])
def test_a_process_that_hangs_in_its_exit_loses_the_lead(lab, python, obstacle):
    """G5"""
    _, leader, waiter = start_leading(lab, python, "hung_exit.py", obstacle)
    leader.signal(signal.SIGTERM)
    waiter.elected()
    if obstacle == "task":
        assert leader.wait() == 0
    else:
        leader.expect_log("has been exiting")


@pytest.mark.parametrize("closer", ["handler", "thread"])
def test_a_close_during_a_lead_block_releases_the_term_when_the_block_ends(lab, python, closer):
    """G9"""
    broker, leader, waiter = start_leading(lab, python, "closed_while_leading.py", closer)
    leader.signal(signal.SIGTERM)
    leader.expect_line("closed; stopping: resigned")
    assert broker.api.queue("g") == ["leader", "waiter"]
    leader.send("finish")
    leader.expect_line("valid: True")
    waiter.elected()
    assert leader.wait() == 0


@pytest.mark.parametrize("moment", ["while it reads its state", "while it changes its state"])
def test_a_close_that_could_not_wait_is_finished_before_the_process_exits(lab, python, moment):
    """G5"""
    broker, leader, _ = start_leading(lab, python, "closed_and_exiting.py")
    leader.send(moment)
    assert leader.wait() == 0
    assert broker.api.queue("g") == ["waiter"]


@pytest.mark.parametrize("work", ["task", "listener", "block"])
def test_a_normal_exit_resigns_when_the_work_has_stopped(lab, python, work):
    """G5, G9"""
    broker, leader, _ = start_leading(lab, python, "exiting.py", work)
    leader.send("exit")
    leader.expect_line("stopping")
    assert broker.api.queue("g") == ["leader", "waiter"]
    leader.send("return")
    assert leader.wait() == 0
    assert broker.api.queue("g") == ["waiter"]


@pytest.mark.parametrize(
    ("form", "ending"),
    [("lead", "SIGINT"), ("lead", "SIGTERM"), ("latch", "SIGINT"), ("select", "SIGINT"), ("every", "SIGTERM")],
)
def test_an_event_loop_that_shuts_down_keeps_the_term_until_its_thread_returns(lab, python, form, ending):
    """G1, G9"""
    broker, leader, waiter = start_leading(lab, python, "in_a_thread.py", form)
    leader.signal(signal.Signals[ending])
    leader.expect_line("left behind")
    # An election in another group gives an early release the time to take effect.
    lab.session(broker, "bystander").join("other").elected()
    assert broker.api.queue("g") == ["leader", "waiter"]
    leader.send("return")
    waiter.elected()
    assert leader.wait() == 0
    assert broker.metrics()["tenure_lease_expiries_total"] == 0


def test_a_normal_exit_honours_a_latchs_last_yes(lab, python):
    """G9"""
    _, leader, waiter = start_leading(lab, python, "exiting.py", "latch")
    leader.send("exit")
    waiter.elected()
    elected_by, stop_margin = now(), 0.5
    assert seconds_between(int(leader.expect_line("asked", "True").split()[1]), elected_by) >= stop_margin
    assert leader.wait() == 0


def test_a_normal_exit_resigns_for_an_event_loop_that_has_stopped(lab, python):
    """G5"""
    broker, leader, _ = start_leading(lab, python, "exiting.py", "loop")
    leader.send("exit")
    assert leader.wait() == 0
    assert broker.api.queue("g") == ["waiter"]
    assert not leader.stderr.history()


def test_it_leads_under_gevent_beside_many_observers(lab, python):
    broker, leader, waiter = start_leading(lab, python, "under_gevent.py")
    assert broker.api.transfer("g").id == "waiter"
    waiter.elected()
    leader.expect_line("stopped: transferred")
    assert leader.wait() == 0


def test_without_a_ca_the_systems_store_decides(lab):
    authority = Authority(lab)
    broker = authority.broker()

    def start(name, store):
        env = {"TENURE_TLS": "1", "SSL_CERT_FILE": str(store.cert)}
        return lab.driver("python", broker, name, env=env, wait=False)

    start("trusting", authority).lead("g")
    doubting = start("doubting", Authority(lab))
    doubting.send("participants g")
    assert "certificate verify failed" in " ".join(doubting.expect("error", "g", "UNAVAILABLE").fields)


def test_threads_asyncio_and_fork(lab, python):
    output(python, "-m", "pytest", "tests/live", env={"TENURE_BROKER": lab.broker().address}, cwd=CLIENT)
