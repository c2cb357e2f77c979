"""Finding a broker, and moving to another."""

import contextlib
import os

import pytest

from conformance.checks import SHORT_LEASE_MS, keeps_acting, start_acting
from conformance.scripted_broker import ScriptedBroker
from lab import free_port, now, until

pytestmark = pytest.mark.postgres_too

LEASE_MS = 3000


@pytest.mark.parametrize("fault", ["kill", "freeze", "stop"])
def test_losing_a_broker_is_no_event(lab, client, store, fault):
    """G6"""
    doomed, spare = lab.broker(store), lab.broker(store)
    other = lab.session(spare, "other")
    ahead = other.join("waited")
    ahead.elected()
    driver = client("driver", LEASE_MS, on=[doomed, spare])
    term = start_acting(driver, "led", "value=old")
    driver.send("publish led new")
    driver.queue_up("waited")
    behind = other.join_all(["led", "waited"])
    for candidacy in behind:
        candidacy.expect("waiting")
    until(lambda: spare.api.get_leader("led").leader.value == "new", "the new value")
    told = driver.seen("waiting", "elected", "lost", "error")

    getattr(doomed, fault)()
    keeps_acting(driver, term, now(), LEASE_MS)
    assert driver.seen("waiting", "elected", "lost", "error") == told
    leader = spare.api.get_leader("led").leader
    assert (leader.id, leader.token, leader.value) == ("driver", term.token, "new")
    assert spare.api.queue("waited") == ["other", "driver", "other"]
    assert [candidacy.heard() for candidacy in behind] == [["waiting"], ["waiting"]]

    ahead.leave()
    driver.expect("elected", "waited")


def test_more_candidacies_than_fit_one_message_move_together(lab, client, store):
    """G6"""
    doomed, spare = lab.broker(store), lab.broker(store)
    driver = client("driver", 10_000, on=[doomed, spare])
    driver.send("many shard 1200")
    tokens = {event.group: event.token for event in driver.expect_many(1200, "elected")}
    doomed.kill()
    driver.lead("afterwards")
    assert {group.name: group.leader.token for group in spare.api.groups("shard")} == tokens
    driver.send("leavemany shard 1200")
    assert {event.reason for event in driver.expect_many(1200, "lost")} == {"resigned"}
    until(lambda: not spare.api.groups("shard"), "the adopted candidacies to end")


def test_a_resignation_survives_a_broken_connection(lab, client, broker, rival):
    """G5"""
    link = lab.link(broker)
    driver = client("driver", 12_000, on=link)
    driver.lead("g")
    driver.lead("kept")
    successor = rival.join("g")
    successor.expect("waiting")
    link.black_hole()
    driver.send("leave g")
    driver.expect("lost", "g")
    link.cut()
    link.heal()
    successor.expect("elected", timeout=6)
    assert not driver.seen("lost", group="kept")


def test_a_client_may_start_before_its_broker(lab, client, store):
    broker = lab.broker(store, start=False)
    driver = client("driver", on=broker, wait=False)
    driver.send("join g\nawait g 300")
    driver.expect("awaited", "g", "false")
    assert not driver.seen("ready", "error")
    broker.start()
    driver.expect("ready")
    driver.expect("elected", "g")


def test_dead_and_silent_brokers_are_passed_over(lab, client, broker):
    silent = lab.link(broker)
    silent.black_hole()
    driver = client("driver", on=f"127.0.0.1:{free_port()} , {silent.address}, {broker.address}")
    driver.lead("g")
    assert broker.api.queue("g") == ["driver"]


def test_brokers_of_two_clusters_are_refused(lab, client):
    """G1"""
    brokers = [lab.broker(), lab.broker()]
    driver = client("driver", on=brokers, wait=False)
    driver.send("join g")
    error = driver.expect("error", "-", "FAILED_PRECONDITION")
    for broker in brokers:
        assert broker.api.cluster().cluster_id in " ".join(error.fields)
        assert broker.api.queue("g") == []


def test_a_pinned_cluster_id_selects_the_broker(lab, client, broker):
    """G1"""
    stranger = lab.broker()
    pinned = {"TENURE_CLUSTER_ID": broker.api.cluster().cluster_id}
    refused = client("refused", on=stranger, env=pinned, wait=False)
    client("driver", on=[stranger, broker], env=pinned).lead("g")
    refused.expect("error", "-", "FAILED_PRECONDITION")
    assert (stranger.api.queue("g"), broker.api.queue("g")) == ([], ["driver"])


def test_a_client_does_not_follow_its_address_to_another_cluster(lab, client, broker):
    """G1"""
    stranger = lab.broker()
    link = lab.link(broker)
    own_id = broker.api.cluster().cluster_id
    # A client that has only learned the id takes the stranger for a replaced store.
    driver = client("driver", SHORT_LEASE_MS, on=link, env={"TENURE_CLUSTER_ID": own_id})
    old = driver.lead("g")

    link.backends = [stranger.address]
    link.reset()
    driver.expect("lost", "g", old.token, "expired")
    message = " ".join(driver.expect("error", "g", "FAILED_PRECONDITION").fields)
    assert own_id in message
    assert stranger.api.cluster().cluster_id in message
    assert stranger.metrics()["tenure_terms_begun_total"] == 0
    assert len(driver.seen("elected")) == 1


def test_the_default_lease_is_five_seconds_at_any_broker(client):
    with contextlib.closing(ScriptedBroker(valid_for=5)) as broker:
        client("driver", on=broker.address)
        assert broker.opens.history()[0].lease.ToMilliseconds() == 5000


def test_only_a_join_opens_a_session(client, broker):
    driver = client("driver", wait=False, env={"TENURE_SKIP_READY": "1"})
    driver.send("observe g")
    driver.expect("observed", "g", "vacant")
    assert driver.participants("g") == []
    assert broker.metrics()["tenure_sessions"] == 0
    driver.lead("g")
    assert broker.metrics()["tenure_sessions"] == 1


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "tls"])
def test_abandoned_attempts_leave_no_socket_behind(lab, client, authority, has_tls):
    """G8"""
    link = lab.link(authority.broker() if has_tls else lab.broker())
    driver = client("driver", LEASE_MS, on=link, env={"TENURE_TLS_CA": str(authority.cert)} if has_tls else {})
    driver.lead("g")

    def open_files():
        return len(os.listdir(f"/proc/{driver.pid}/fd"))

    before, connections = open_files(), link.accepted
    link.black_hole()
    driver.expect("lost", "g")
    until(lambda: link.accepted >= connections + 16, "twice as many attempts as may be open together")
    until(lambda: open_files() <= before + 10, "the older attempts to be closed", 10)
