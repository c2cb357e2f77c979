"""A request that is never answered, on a connection that looks alive, holds up no broker for good."""

import contextlib
from dataclasses import replace

import grpc
import pytest

from lab import now, seconds_between, until
from zookeeper.proxy import Proxy, Request

# Each swallowed request costs one session timeout.
SESSION_MS, LEASE_MS = 2000, 1400
# The requests behind a swallowed one get no answer either, so the log may name any of them.
GIVEN_UP = "ZooKeeper has not answered"


@pytest.fixture
def proxy(store):
    with Proxy(store.servers) as proxy:
        yield proxy


def leader_of(broker, group):
    with contextlib.suppress(grpc.RpcError):
        return broker.api.get_leader(group).leader.id


@pytest.mark.parametrize("kind", [kind for kind in Request if kind != Request.GET_EPHEMERALS], ids=lambda it: it.name)
def test_a_broker_gets_over_each_kind_of_swallowed_request(lab, store, proxy, kind):
    """G5"""
    proxy.swallow(kind)
    # Only a broker with several addresses deletes a node outside a multi, when it compares the servers.
    addresses = [proxy.address, proxy.address.replace("127.0.0.1", "localhost")][: 1 + (kind == Request.DELETE)]
    broker = lab.broker(replace(store.via(*addresses), session_ms=SESSION_MS), "--share=/shared")
    driver = lab.driver("rust", broker, "a", LEASE_MS)
    for group in ("g", "/shared/g"):
        driver.lead(group, "value=v")
        until(lambda group=group: leader_of(broker, group) == "a", "a lookup to show the leader")
    assert proxy.swallowed


def test_a_listing_that_is_swallowed_while_the_view_is_rebuilt_is_asked_for_again(lab, store, proxy):
    """G5, G7"""
    link = lab.link(proxy.address)
    broker = lab.broker(replace(store.via(link.address), session_ms=SESSION_MS))
    lab.session(lab.broker(store), "a").join("g").elected()
    proxy.swallow(Request.MULTI_READ)
    link.reset()
    broker.process.expect_log(GIVEN_UP)
    assert proxy.swallowed
    until(lambda: leader_of(broker, "g") == "a", "the view to be back")


def test_a_swallowed_count_of_a_sessions_nodes_is_made_again(lab, store, proxy):
    """G5: joins wait for that count once the session looks full."""
    proxy.swallow(Request.GET_EPHEMERALS)
    broker = lab.broker(replace(store.via(proxy.address), session_ms=2 * SESSION_MS))
    driver, count = lab.driver("rust", broker, "a", 2 * LEASE_MS), 500
    first, second = (letter + "%" * 249 for letter in "ab")

    def led(prefix):
        return len({event.group for event in driver.seen("elected") if event.group.startswith(prefix)})

    driver.send("many", first, count)
    driver.expect_many(count, "elected")
    driver.send("leavemany", first, count)
    driver.expect("closed", first)
    driver.send("many", second, count)
    broker.process.expect_log(GIVEN_UP)
    assert proxy.swallowed
    until(lambda: led(second) == count, "each of the later groups to have been led")


def test_a_silent_handshake_is_given_up_early_however_long_the_session(lab, store, proxy):
    """G6: a server that is starting can accept a connection and never answer it."""
    link = lab.link(proxy.address)
    broker = lab.broker(replace(store.via(link.address), session_ms=60_000))
    proxy.swallow(Request.HANDSHAKE)
    link.reset()
    began = now()
    until(lambda: proxy.swallowed, "a handshake")
    elected = lab.driver("rust", broker, "a").lead("g")
    assert seconds_between(began, elected.nanos) < 60 / 5 - 2
