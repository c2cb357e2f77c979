"""Measures how long each failure takes to heal on default settings. `tests/suites/faults/run healing` runs it."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from faults.scenes import nodes
from lab import Broker, Driver, Lab, Link, Store, now, seconds_between

TICK, LEASE, SESSION, SILENCE, FENCING = 2, 5, 15, 5, 7.5
AT_ONCE = 1
# The broker gives ZooKeeper a fifth of its session, and the observer then gives the other brokers 2 s to take over.
NO_BROKER_SEES = SESSION / 5 + 2
SAMPLES = 5


@dataclass
class Scene:
    """A leader on a broker that may fail, and a successor on the spare broker."""

    store: Store
    broker: Broker
    spare: Broker
    to_broker: Link
    to_zookeeper: Link
    leader: Driver
    successor: Driver

    def succeeded(self):
        return self.successor.expect("elected").nanos

    def adopted(self):
        self.spare.process.expect_log("adopted a leader")
        assert self.leader.seen("lost") == []

    def unknown(self):
        return self.leader.expect("observed", "g", "unknown").nanos

    def delete_node(self):
        with self.store.client() as zookeeper:
            node, began = nodes(zookeeper, "g")[0], now()
            zookeeper.delete(node)
        return began


def freeze_then_kill(scene):
    scene.leader.freeze()
    return scene.broker.kill()


def starting(action):
    began = now()
    action()
    return began


# The leader's brokers, the harm (which returns its time), the sign of healing, and the bound in seconds.
FAILURES = {
    "leader resigns": ("tcp", lambda s: s.leader.leave("g").nanos, Scene.succeeded, AT_ONCE),
    "leader killed, on the socket": ("socket", lambda s: s.leader.kill(), Scene.succeeded, AT_ONCE),
    "leader killed": ("tcp", lambda s: s.leader.kill(), Scene.succeeded, LEASE),
    "leader frozen": ("tcp", lambda s: s.leader.freeze(), Scene.succeeded, LEASE),
    "leader cut off": ("link", lambda s: starting(s.to_broker.black_hole), Scene.succeeded, LEASE),
    "leader and broker die": ("tcp", freeze_then_kill, Scene.succeeded, FENCING),
    "node deleted": ("tcp", Scene.delete_node, lambda s: s.leader.expect("lost").nanos, AT_ONCE),
    "broker killed": ("both", lambda s: s.broker.kill(), Scene.adopted, AT_ONCE),
    "broker stopped": ("both", lambda s: s.broker.process.signal(15), Scene.adopted, AT_ONCE),
    "broker frozen": ("both", lambda s: s.broker.freeze(), Scene.adopted, 2 * LEASE / 5),
    "broker cut off": ("both", lambda s: starting(s.to_zookeeper.black_hole), Scene.adopted, LEASE),
    "observer cut off": ("link", lambda s: starting(s.to_broker.black_hole), Scene.unknown, SILENCE),
    "observer's broker cut off": ("tcp", lambda s: starting(s.to_zookeeper.black_hole), Scene.unknown, NO_BROKER_SEES),
}


@pytest.fixture(scope="module")
def ensemble():
    with Lab() as lab:
        yield lab.ensemble(tick_ms=1000 * TICK)


def report(failure, times):
    print(f"{failure}: {min(times):.3f} to {max(times):.3f} s, median {statistics.median(times):.3f} s")


@pytest.mark.parametrize("failure", FAILURES)
def test_healing(lab, ensemble, failure):
    """G5, G6, G7"""
    route, harm, healed, bound = FAILURES[failure]

    def set_scene():
        store = ensemble.store.isolated()
        to_zookeeper = lab.link(store.servers.split(","))
        broker, spare = lab.broker(store.via(to_zookeeper.address), socket=True), lab.broker(store)
        to_broker = lab.link(broker)
        routes = {"tcp": broker, "socket": broker.socket_address, "link": to_broker, "both": [broker, spare]}
        leader, successor = lab.driver("rust", routes[route], "leader"), lab.driver("rust", spare, "successor")
        leader.lead("g")
        successor.queue_up("g")
        leader.send("observe", "g")
        leader.expect("observed", "g", "led")
        return Scene(store, broker, spare, to_broker, to_zookeeper, leader, successor)

    def measure(scene):
        # Any phase of the renewals and the probes.
        time.sleep(random.uniform(TICK, 2 * TICK))
        began = harm(scene)
        return seconds_between(began, healed(scene) or now())

    with ThreadPoolExecutor(SAMPLES) as pool:
        times = list(pool.map(measure, [set_scene() for _ in range(SAMPLES)]))
    report(failure, times)
    assert max(times) < bound + AT_ONCE


def test_zookeepers_leader_is_killed(lab, ensemble):
    """G5: the time until a new candidate is elected."""
    driver, times = lab.driver("rust", lab.broker(ensemble.store.isolated()), "leader"), []
    for index in range(SAMPLES):
        server = ensemble.leader()
        began = server.process.kill()
        times.append(seconds_between(began, driver.lead(f"g{index}").nanos))
        server.start()
        time.sleep(2 * TICK)
    report("ZooKeeper's leader killed", times)
    assert driver.seen("lost") == []
