"""Faults that need size. `tests/suites/faults/run large` runs them in full."""

import random
from dataclasses import replace

import pytest

from faults.history import judge
from faults.scenes import IS_LARGE, behind_link, outlast
from lab import PATIENCE, TENURE, free_port, now, seconds_between, until
from lab.proxies import haproxy

MEBIBYTE = 2**20
pytestmark = pytest.mark.timeout(1200)


def test_a_killed_broker_with_many_candidacies_leaves_zookeeper_well(lab, client):
    """G5, G8: closing a session with over 1 MiB of paths would take the servers down (ZOOKEEPER-4306)."""
    prefix, count = ("group-", 100_000) if IS_LARGE else ("%" * 250, 2000)
    ensemble = lab.ensemble(tick_ms=2000) if IS_LARGE else None
    servers = ensemble.servers if ensemble else [lab.zookeeper()]
    store = (ensemble or servers[0]).store.established()
    broker = lab.broker(store)
    driver = client(broker, "many", 0)
    driver.send("many", prefix, count)
    token = max(event.token for event in driver.expect_many(count, "elected", 10 * PATIENCE))
    assert driver.seen("lost", "error") == []
    sizes = [sum(len(path) + 4 for path in paths) for paths in servers[0].ephemerals().values()]
    assert max(sizes) < 0.9 * MEBIBYTE < 1.5 * MEBIBYTE < sum(sizes)

    killed = broker.kill()
    driver.kill()
    until(lambda: not any(server.metric("zk_ephemerals_count") for server in servers), "the nodes to go", 2 * PATIENCE)
    print(f"{count} candidacies on {len(sizes)} sessions went {seconds_between(killed, now()):.1f} s after the kill")
    assert all(server.mode() for server in servers)
    for server in servers:
        server.kill()
    for server in servers:
        server.start(wait=False)
    for server in servers:
        server.wait_until_serving()
    broker.start()
    assert client(broker, "next").lead(f"{prefix}0").token > token


def test_many_terms_outlast_a_zookeeper_restart_and_then_their_broker(lab, client):
    """G6: the lease must cover the adoption of all that the broker held."""
    count, lease = (100_000, 45) if IS_LARGE else (5000, 10)
    server = lab.zookeeper(tick_ms=2000)
    server.store.established()
    first, second = (lab.broker(replace(server.store, session_ms=60_000)) for _ in range(2))
    drivers = [client([first, second], f"{index}-", 1000 * lease) for index in range(10)]
    for driver in drivers:
        driver.send("many", driver.name, count // 10)
        driver.expect_many(count // 10, "elected")
    before, began = second.api.groups(), now()
    server.restart()
    for broker in (first, second):
        broker.process.expect_log("waiting for ZooKeeper")
        broker.wait_for_health("SERVING")
    killed = first.kill()
    second.process.stderr.take_many(count, lambda line: "adopted a leader" in line, "adoptions", lease)
    back, adopted = seconds_between(began, killed), seconds_between(killed, now())
    print(f"{count} terms: served again after {back:.1f} s, adopted in {adopted:.1f} s")
    outlast(killed, lease + 1)
    assert sum(len(driver.seen("lost", "error")) for driver in drivers) == 0
    assert second.api.groups() == before


@pytest.mark.parametrize("root", ["/shared/", ""])
def test_a_change_during_a_reconnection_is_delivered_however_much_is_watched(lab, client, root):
    """G5, G7: the client library cannot restore over 128 KiB of watches, and the server refuses over 1 MiB."""
    prefix, count = root + "g" * 240, 5000 if IS_LARGE else 700
    server = lab.zookeeper()
    server.store.established()
    direct = lab.broker(server.store, "--share=/shared")
    reconnecting, link = behind_link(lab, server.store, "--share=/shared", session_ms=30_000)
    leader, waiter = client(direct, "leader", 10_000), client(reconnecting, "waiter", 10_000)
    for driver, outcome in [(leader, "elected"), (waiter, "waiting")]:
        driver.send("many", prefix, count)
        driver.expect_many(count, outcome)
    last = f"{prefix}{count - 1}"
    waiter.send("observe", last)
    waiter.expect("observed", last, "led", "leader")

    link.cut()
    leader.send("leavemany", prefix, count)
    leader.expect("closed", prefix)
    link.heal()
    healed = now()
    latest = max(event.nanos for event in waiter.expect_many(count, "elected"))
    waiter.expect("observed", last, "led", "waiter")
    print(f"{count} changes, {count * len(prefix)} bytes of paths: told {seconds_between(healed, latest):.2f} s later")

    # The watches work again, too.
    leader.queue_up(last)
    waiter.leave(last)
    leader.expect("elected", last)


def test_rounds_of_killing_one_of_two_brokers_change_no_leader(lab, client):
    """G6"""
    rounds, groups = (100, 1000) if IS_LARGE else (6, 100)
    server = lab.zookeeper(tick_ms=2000)
    server.store.established()
    brokers, owners = [lab.broker(server.store, start=False) for _ in range(2)], {}

    def start(broker):
        known = set(server.ephemerals())
        broker.start()
        [owners[broker]] = set(server.ephemerals()) - known

    for broker in brokers:
        start(broker)
    drivers = [client(brokers, "a", 0), client(brokers[::-1], "b", 0)]
    for outcome, prefixes in [("elected", "ab"), ("waiting", "ba")]:
        for driver, prefix in zip(drivers, prefixes, strict=True):
            driver.send("many", prefix, groups // 2)
            driver.expect_many(groups // 2, outcome)
    for driver in drivers:
        driver.send("poll", f"{driver.name}0")
    before, choose, times = brokers[0].api.groups(), random.Random(1).choice, []
    assert [group.candidates for group in before] == [2] * groups

    for index in range(rounds):
        victim = brokers[index % 2]
        began = now()
        choose([victim.kill, victim.stop])()
        until(lambda owner=owners[victim]: len(server.ephemerals().get(owner, [])) <= 1, "all to be adopted")
        times.append(seconds_between(began, now()))
        start(victim)
        assert victim.api.groups() == before
    assert [len(driver.seen("waiting", "elected", "lost", "error")) for driver in drivers] == [groups] * 2
    judge(*drivers)
    print(f"{rounds} rounds: all adopted in {sorted(times)[rounds // 2]:.2f} s (median), {max(times):.2f} s (most)")


def test_a_frozen_broker_behind_a_random_balancer_ends_no_term(lab, store):
    """G6: the balancer has no health checks, so it goes on sending connections to the frozen broker."""
    count, lease, port = 1000 if IS_LARGE else 100, 5, free_port()
    frozen, *healthy = brokers = [lab.broker(store) for _ in range(3)]
    haproxy(lab, port, "balance random", *(f"server b{broker.port} {broker.address}" for broker in brokers))
    crowd = lab.process("crowd", [TENURE.with_name("tenure-load"), "clients", f"127.0.0.1:{port}", "g", count, 0])
    crowd.expect_line("ready", timeout=2 * PATIENCE)
    stranded = frozen.metrics()["tenure_candidacies"]
    assert stranded > count / 10

    def adopted():
        return sum(broker.metrics()["tenure_terms_adopted_total"] for broker in healthy)

    def lost():
        return crowd.stdout.history().count("lost - 0")

    before, began = adopted(), frozen.freeze()
    until(lambda: lost() or adopted() - before >= stranded, "the frozen broker's clients to move")
    moved = seconds_between(began, now())
    outlast(began, lease + 1)
    print(f"{stranded:.0f} of {count} clients were on the frozen broker: moved in {moved:.1f} s, {lost()} terms ended")
    assert (crowd.running, lost()) == (True, 0)
