"""Shared groups at two sizes, ten times apart, and a client in a container that shares its host's broker."""

import statistics
from collections.abc import Iterator

from benchmark.parts import LONG, Candidate, Size, broker, driver, quiet
from benchmark.report import rounded, seconds
from lab import Lab
from lab.broker import Broker
from lab.paths import ROOT
from lab.waiting import now, seconds_between
from lab.zookeeper import Store, ZooKeeper

Findings = Iterator[tuple[str, str]]

CONTAINER = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]


def sharing_broker(lab: Lab, store: Store) -> Broker:
    started = Broker(lambda argv: quiet(lab, argv)[0], lab.folder(), store, ["--share=/shared"], socket=False)
    started.start()
    return started


def transactions(server: ZooKeeper) -> int:
    """The number of the latest transaction. Failed ones and the brokers' probes count too."""
    return int(server.ask("srvr").partition("Zxid: ")[2].split()[0], 16)


def filling(lab: Lab, size: Size) -> Findings:
    """Each candidate joins when the one before it has its place, so no two joins share a listing."""
    server = lab.zookeeper(tick_ms=2000)
    store = server.store.established()
    sessions = [lab.session(sharing_broker(lab, store), "candidate") for _ in range(2)]
    for brokers, where in [(1, "one broker"), (2, "two brokers")]:
        for count in (size(200), 10 * size(200)):
            before, began = server.metric("zk_response_bytes"), now()
            for index in range(count):
                session = sessions[index % brokers]
                session.join(f"/shared/g{brokers}-{count}")
                session.expect_many(1, "waiting", "elected")
            took, sent = seconds_between(began, now()), server.metric("zk_response_bytes") - before
            yield (
                f"Fill a shared group with {count:,} candidates, one by one, on {where}",
                f"{rounded(sent / 1e6)} MB in ZooKeeper's replies and events, {seconds(took)}",
            )


def first_joins(lab: Lab, size: Size) -> Findings:
    server = lab.zookeeper(tick_ms=2000)
    session = lab.session(sharing_broker(lab, server.store.established()), "candidate")
    for count in (size(200), 10 * size(200)):
        before, began = transactions(server), now()
        session.join_all([f"/shared/of{count}/g{index}" for index in range(count)])
        session.expect_many(count, "elected", timeout=LONG)
        took = seconds_between(began, now())
        yield (
            f"First joins to {count:,} shared groups",
            f"{transactions(server) - before} transactions, {seconds(took)}",
        )


def container(lab: Lab, size: Size) -> Findings:
    """The signal goes to `unshare`, whose death sends it on to the client. That step is part of the time."""
    host = broker(lab, lab.zookeeper(tick_ms=2000).store.established())
    successor, times = driver(lab, host.socket_address), []
    for index in range(size(20, 3)):
        leader = Candidate(lab, [*CONTAINER, ROOT / "tests/drivers/run", "rust", host.socket_address, 0, "leader"])
        leader.ready().send("join", f"g{index}")
        leader.take("elected")
        successor.send("join", f"g{index}")
        successor.take("waiting")
        killed = leader.process.kill()
        times.append(seconds_between(killed, successor.last("elected")))
    yield (
        "kill -9 of a leader in a child pid namespace, on the Unix socket",
        f"p50 {seconds(statistics.median(times))}, at most {seconds(max(times))}",
    )
