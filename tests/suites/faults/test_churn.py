"""Seeded faults under constant churn, judged by the checker. `tests/suites/faults/run soak` keeps it going."""

import contextlib
import os
import statistics
from pathlib import Path

import pytest

from faults.cluster import BROKERS, CANDIDATES, LASTING, PROMPT, Cluster
from faults.history import SECOND
from faults.nemesis import Nemesis
from lab import now, seconds_between, until

SEED = int(os.environ.get("TENURE_FAULTS_SEED", "1"))
MINUTES = float(os.environ.get("TENURE_FAULTS_MINUTES", "0"))


def excess(cluster, groups):
    """The nodes, watches and connections beyond those of the brokers and of that many lasting groups."""
    servers = cluster.servers
    paths = [path for paths in servers[0].ephemerals().values() for path in paths]
    # In two of the groups, each candidate has a note too.
    shelves = groups and groups + 2
    # ZooKeeper's own 5, Tenure's 5, and the shared group's parent.
    directories = 10 + shelves + bool(groups)
    # The records' directory, and each broker's record, pulse and enrolment.
    directories += 1 + 3 * BROKERS
    with cluster.store.client() as zookeeper:
        # The history has a limit of its own.
        history = zookeeper.exists("/tenure/history")
        directories += 1 + history.numChildren if history else 0
    figures = {
        "ephemeral nodes": (len(paths), BROKERS + shelves * CANDIDATES),
        "other nodes": (servers[0].metric("zk_znode_count") - len(paths), directories),
        # On each broker: the root, and the shared group while it is in use, which ZooKeeper counts twice.
        "watches": (sum(server.metric("zk_watch_count") for server in servers), BROKERS * (3 if groups else 1)),
        # An owner and a reader for each broker, and the one that asks.
        "connections": (sum(server.metric("zk_num_alive_connections") - 1 for server in servers), 2 * BROKERS),
    }
    return [f"{found} {what}, not {most}: {paths}" for what, (found, most) in figures.items() if found > most]


def leftovers(cluster, groups):
    found = []

    def are_gone():
        found[:] = excess(cluster, groups)
        return not found

    with contextlib.suppress(TimeoutError):
        until(are_gone, "leftovers to go")
    if found:
        with cluster.store.client() as zookeeper:
            found += [f"{shelf} has {zookeeper.get_children(shelf)}" for shelf in ("/tenure/groups", "/tenure/notes")]
    return found


def has_grown(samples, slack):
    """Compares the last third of a run with the peak before it."""
    third = len(samples) // 3
    return third > 1 and statistics.median(samples[-third:]) > max(samples[:-third]) + slack


@pytest.mark.timeout(60 * MINUTES + 600)
def test_no_fault_breaks_a_guarantee(lab):
    """G1 to G9"""
    print(f"seed {SEED}")
    cluster, began, left, memory, files = Cluster(lab, SEED), now(), [], [], []
    nemesis, steady = Nemesis(cluster, SEED), cluster.brokers[0].process
    while not left and (not memory or seconds_between(began, now()) < 60 * MINUTES):
        for faults in nemesis.deck():
            cluster.churn(1)
            nemesis.strike(faults)
        # With nothing to excuse them, the checker holds the last seconds to every guarantee.
        cluster.churn((nemesis.quiet_from - now()) / SECOND + 1.5 * PROMPT)
        cluster.end_brief_groups()
        left = leftovers(cluster, len(LASTING))
        memory.append(steady.resident_mib())
        files.append(len(list(Path(f"/proc/{steady.pid}/fd").iterdir())))
        print(f"{seconds_between(began, now()):5.0f} s: the first broker has {memory[-1]:.1f} MiB, {files[-1]} files")

    for seat in cluster.seats:
        cluster.retire(seat)
    until(lambda: cluster.collect() == 0, "the clients to exit")
    left += leftovers(cluster, 0)
    left += [f"{samples} grew" for samples, slack in [(memory, 1), (files, 6)] if has_grown(samples, slack)]
    print(cluster.history.judge(left))
