"""The Python client's packages and examples."""

import contextlib
import sqlite3
import sys
import tomllib
from pathlib import Path

import pytest

from lab import ROOT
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


def test_threads_asyncio_and_fork(lab, python):
    output(python, "-m", "pytest", "tests/live", env={"TENURE_BROKER": lab.broker().address}, cwd=CLIENT)
