"""The Python client's examples for web servers, installed and run outside the checkout."""

import contextlib
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from lab import ROOT, free_port, until
from packages.trial import output, repository

CLIENT = ROOT / "clients/python"
GUNICORN = ["gunicorn", "--no-control-socket", "--workers=2", "--bind=127.0.0.1:{port}"]
SERVERS = {
    "gunicorn": [*GUNICORN, "--preload", "billing:app"],
    "gevent": [*GUNICORN, "--preload", "--worker-class=gevent", "billing:app"],
    "uvicorn": ["uvicorn", "--workers=2", "--host=127.0.0.1", "--port={port}", "asgi:app"],
}


class Step(NamedTuple):
    """The beginning or the end of one run of the job."""

    at: float
    pid: int
    what: str
    tick: str
    token: int


@pytest.fixture(scope="module")
def python():
    return Path(output(CLIENT / "environment", "dev")) / "bin/python"


@pytest.fixture(scope="module")
def site(python, tmp_path_factory):
    """A folder with the client's package, the servers and the examples."""
    folder = tmp_path_factory.mktemp("servers")
    source = repository(folder / "clone", "python") / "clients/python"
    output(python, "-m", "build", "--no-isolation", "--wheel", "--outdir", folder / "dist", source)
    packages = [*(folder / "dist").iterdir(), "--requirement", CLIENT / "requirements/servers.txt"]
    output(sys.executable, "-m", "pip", "install", "--no-compile", "--no-deps", "--target", folder / "site", *packages)
    return shutil.copytree(source / "examples/servers", folder / "site", dirs_exist_ok=True)


def start(lab, python, site, broker, name, argv):
    """The server gets a process group of its own, so that no worker outlives the test."""

    def kill_workers():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)

    port, env = free_port(), {"TENURE_BROKER": broker.address, "PYTHONPATH": str(site)}
    server = lab.process(name, ["setsid", python, "-m", *(word.format(port=port) for word in argv)], env, site)
    lab.at_exit(kill_workers)
    return server


def steps(*servers):
    lines = [line.split() for server in servers for line in server.stdout.history() if " with token " in line]
    return sorted(Step(float(at), int(pid), what, tick, int(token)) for at, _, pid, what, tick, *_, token in lines)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_periodic_job_runs_in_one_worker_through_every_kind_of_handover(lab, python, site, kind):
    """G1, G2, G5, G9, G10"""
    broker = lab.broker()
    servers = [start(lab, python, site, broker, name, SERVERS[kind]) for name in ("first", "second")]

    def workers():
        return {int(id.rpartition(":")[2]) for id in broker.api.queue("billing")}

    def next_run(after=0):
        """Waits until a run begins in a later term, so that the next disturbance meets a running job."""
        seen = len(steps(*servers))

        def begun():
            return next((it for it in steps(*servers)[seen:] if it.what == "began" and it.token > after), None)

        return until(begun, "the job to run")

    def server_of(step):
        return next(server for server in servers if step in steps(server))

    until(lambda: len(workers()) == 4, "all workers to queue")
    assert not workers() & {server.pid for server in servers}

    run = next_run()
    broker.api.transfer("billing")
    run = next_run(run.token)

    old = workers()
    server_of(run).signal(signal.SIGHUP)
    run = next_run(run.token)
    until(lambda: len(present := workers()) == 4 and len(present - old) == 2, "the new workers to replace the old")

    run = next_run()
    stopped = server_of(run)
    assert stopped.stop() == 0
    assert len(workers()) == 2
    run = next_run(run.token)
    assert broker.metrics()["tenure_lease_expiries_total"] == 0, "a handover waited for a lease"

    os.kill(run.pid, signal.SIGKILL)
    next_run(run.token)
    assert server_of(run).stop() == 0

    history = steps(*servers)
    killed = max(step for step in history if step.pid == run.pid)
    for step, following in itertools.pairwise(history):
        if step.what == "began" and step != killed:
            assert following[1:] == (step.pid, "ended", step.tick, step.token), "a run overlapped or was cut short"
    begun = [step for step in history if step.what == "began"]
    assert all(one.tick < later.tick and one.token <= later.token for one, later in itertools.pairwise(begun))
    assert not [line for server in servers for line in server.stderr.history() if "Traceback" in line]


def test_a_latch_made_at_import_resigns_with_its_worker_and_is_refused_in_the_master(lab, python, site):
    """G5"""
    broker = lab.broker()
    (site / "at_import.py").write_text("import tenure\nfrom billing import app\ntenure.Client().latch('g')\n")
    argv = [*GUNICORN, "--config=python:billing", "at_import:app"]
    server = start(lab, python, site, broker, "plain", argv)
    until(lambda: len(broker.api.queue("g")) == 2, "both workers to queue")
    assert server.stop() == 0
    assert broker.api.queue("g") == []
    preloading = start(lab, python, site, broker, "preloading", [*argv, "--preload"])
    preloading.expect_log("master would lead", "post_worker_init")
    assert preloading.wait() != 0
