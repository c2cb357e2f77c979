"""Servers that are set up unusually: the broker works with them, or says what to change."""

import json
from dataclasses import replace

import pytest

from faults.history import judge
from faults.scenes import contend, token_offset
from lab import free_port, until
from lab.cli import tenure
from lab.zookeeper import QUICK_START
from zookeeper.proxy import Proxy

RESOURCE_EXHAUSTED = 8


def assert_refused(lab, store, *remedy):
    broker = lab.broker(store, wait=False)
    broker.process.expect_log(*remedy)
    assert broker.api.health() != "SERVING"


@pytest.mark.parametrize("flags", [[], ["--zookeeper-tick=6s"], ["--zookeeper-tick=2s"]], ids=str)
def test_default_clients_work_with_a_tick_of_six_seconds(lab, flags):
    """G1: leases leave room for two real ticks, also when the operator has understated the tick."""
    store = lab.zookeeper(tick_ms=6000).store.established()
    broker = lab.broker(store, start=False)
    broker.argv = [word for word in broker.argv if not word.startswith("--zookeeper-")] + flags
    broker.start()
    # The session holds the horizon of 7 s and three ticks, and a fifteenth of it is kept back.
    broker.process.expect_log("connected to ZooKeeper", "session=27s")
    assert broker.api.cluster().max_lease.ToSeconds() == 30
    driver = lab.driver("rust", broker, "a")
    contend(driver, "g", "acts")
    if not flags:
        # The first proofs that come from probes are the oldest that there will be.
        began = driver.seen("acts")[0].nanos
        until(lambda: driver.seen("acts")[-1].nanos > began + 13 * 10**9, "two ticks to pass")
        assert driver.seen("lost") == []
        judge(driver)


def test_servers_that_are_not_one_ensemble_are_refused_and_left_clean(lab):
    """G1"""
    servers = [lab.zookeeper(), lab.zookeeper()]
    store = servers[0].store.via(*(server.address for server in servers))
    broker = lab.broker(store, wait=False)
    assert broker.process.wait() != 0
    broker.process.expect_log("not one ZooKeeper ensemble", *(server.address for server in servers))
    result = tenure("raise-tokens", "--above", 1, "--create", "--zookeeper", store.connect)
    assert (result.returncode != 0, "not one ZooKeeper ensemble" in result.stderr) == (True, True)
    for server in servers:
        with server.store.client() as zookeeper:
            assert zookeeper.get_children("/") == ["zookeeper"]


def test_a_stranger_that_comes_up_later_is_never_used(lab, store):
    """G1: also when it is the only server that answers."""
    stranger, link = lab.zookeeper(start=False), lab.link(store.servers)
    broker = lab.broker(store.via(link.address, stranger.address))
    cluster_id = broker.api.cluster().cluster_id
    stranger.start()
    link.cut()
    broker.process.expect_log("not one ZooKeeper ensemble", stranger.address)
    link.heal()
    broker.wait_for_health("SERVING")
    lab.session(broker, "a").join("g").elected()
    assert broker.api.cluster().cluster_id == cluster_id
    with stranger.store.client() as zookeeper:
        assert zookeeper.get_children("/") == ["zookeeper"]


def test_a_server_that_restores_no_sessions_is_refused(lab, store):
    with Proxy(store.servers, restores_sessions=False) as proxy:
        assert_refused(lab, store.via(proxy.address), "new session", "use Apache ZooKeeper")


def test_a_new_session_is_not_taken_for_the_old_one(lab, store):
    """G1: the new session's probes would succeed, while the old one and its nodes expire."""
    with Proxy(store.servers) as proxy:
        link = lab.link(proxy.address)
        broker = lab.broker(store.via(link.address))
        proxy.restores_sessions = False
        link.reset()
        broker.process.expect_log("lost the ZooKeeper session", "use Apache ZooKeeper")


@pytest.mark.parametrize("upgrading", ["true", "false"])
def test_local_sessions_need_upgrading(lab, upgrading):
    ensemble = lab.ensemble(config={"localSessionsEnabled": "true", "localSessionsUpgradingEnabled": upgrading})
    stores = [ensemble.store.established(), ensemble.followers()[0].store]
    for index, store in enumerate(stores):
        if upgrading == "true":
            lab.session(lab.broker(store), "a").join(f"g{index}").elected()
        else:
            assert_refused(lab, store, "localSessionsUpgradingEnabled=true")


def test_a_server_without_persistent_watches(lab):
    manager = "-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized"
    assert_refused(lab, lab.zookeeper(jvm=(*QUICK_START, manager)).store, "WatchManagerOptimized")


def test_a_server_with_too_few_connections_for_an_address(lab):
    assert_refused(lab, lab.zookeeper(config={"maxClientCnxns": 1}).store, "raise", "maxClientCnxns")


def test_joins_that_need_a_session_beyond_the_connection_limit_are_refused_for_now(lab):
    store = lab.zookeeper(config={"maxClientCnxns": 2}).store.established()
    broker = lab.broker(replace(store, session_ms=4000))
    session = lab.session(broker, "a", 3000)
    session.join_all([f"{'%' * 250}{index}" for index in range(1000)])
    [refused] = session.expect_many(1, "lost")
    assert (refused.lost.code, "another ZooKeeper session" in refused.lost.message) == (RESOURCE_EXHAUSTED, True)
    broker.process.expect_log("raise its maxClientCnxns")
    session.expect_many(800, "elected")


def test_a_read_only_server(lab):
    members = {f"server.{number}": f"127.0.0.1:{free_port()}:{free_port()}" for number in (1, 2, 3)}
    jvm = (*QUICK_START, "-Dreadonlymode.enabled=true")
    server = lab.zookeeper(start=False, jvm=jvm, config={"initLimit": 10, "syncLimit": 5, **members})
    (server.folder / "myid").write_text("1")
    server.start()
    assert_refused(lab, server.store, "read-only", "bring the other servers back")


def test_a_record_with_only_the_required_fields_opens_and_keeps_them(lab, store):
    """The first version of Tenure wrote just these fields, and ignores any others."""
    with store.client() as zookeeper:
        before = json.loads(zookeeper.get("/tenure/cluster")[0])
        assert before.keys() == {"format", "cluster_id", "token_offset"}
        assert lab.session(lab.broker(store), "a").join("g").elected() > token_offset(zookeeper) > 0
        after = json.loads(zookeeper.get("/tenure/cluster")[0])
    assert (after["format"], after["cluster_id"], after["wait_ms"]) == (1, before["cluster_id"], 0)
