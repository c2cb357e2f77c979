"""Seeded faults under constant churn, judged by the checker. `tests/suites/faults/run soak` keeps it going."""

import pytest

from faults.cluster import BROKERS, CANDIDATES, Cluster
from faults.nemesis import Nemesis
from faults.soak import MINUTES, SEED, soak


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


@pytest.mark.timeout(60 * MINUTES + 600)
def test_no_fault_breaks_a_guarantee(lab):
    """G1 to G9"""
    cluster = Cluster(lab, SEED)
    soak(cluster, Nemesis(cluster, SEED), lambda groups: excess(cluster, groups))
