"""A fault that has passed leaves no live candidate out, and a store that forgets gives no second leader."""

import json
import shutil

import pytest

from conformance.checks import SHORT_LEASE_MS, start_acting
from lab import until

pytestmark = pytest.mark.postgres_too


def wipe(broker):
    broker.kill()
    shutil.rmtree(broker.data_dir)
    broker.start(wait=False)


def is_warned(driver, text):
    return text in driver.report()


@pytest.mark.parametrize("command", ["join", "select", "lead"])
def test_a_candidate_that_is_refused_for_load_says_so_and_tries_again(lab, client, command):
    """G5"""
    broker = lab.broker(None, "--max-candidacies=1")
    filler = lab.session(broker, "filler", lease_ms=12_000).join("other")
    filler.elected()
    driver = client("driver", on=broker)
    driver.send(command, "g")
    until(lambda: is_warned(driver, "may hold 1 candidacies"), "the client to log the refusal")
    filler.leave()
    driver.expect("elected", "g")
    assert not driver.seen("error")


def test_a_spread_outlasts_a_refused_shard(lab, client):
    """G5"""
    broker = lab.broker(None, "--max-candidacies=5")
    filler = lab.session(broker, "filler", lease_ms=12_000).join_all(["a", "b", "c"])
    for candidacy in filler:
        candidacy.elected()
    driver = client("driver", on=broker)
    driver.send("spread jobs 4")
    until(lambda: is_warned(driver, "may hold 5 candidacies"), "the client to log the refusal")
    for candidacy in filler:
        candidacy.leave()
    assert {event.group for event in driver.expect_many(4, "elected")} == {f"jobs/{index}" for index in range(4)}
    assert not driver.seen("error")


@pytest.mark.zookeeper_only
def test_latches_queue_again_after_a_lock_of_another_style_has_gone(lab, client, store):
    """G2, G5"""
    broker = lab.broker(store, "--share=/shared")
    drivers = [client(name, on=broker, wait=False) for name in ("first", "second")]
    old = drivers[0].lead("/shared/g")
    drivers[1].queue_up("/shared/g")
    with store.client() as kazoo, kazoo.Lock("/shared/g"):
        drivers[0].expect("lost", "/shared/g", old.token, "refused")
    until(lambda: sum(len(driver.seen("elected", "waiting")) for driver in drivers) >= 4, "both latches to queue again")
    until(lambda: any(event.token > old.token for driver in drivers for event in driver.seen("elected")), "a new term")
    assert not any(driver.seen("error") for driver in drivers)


def test_clients_follow_a_replaced_store_without_overlap_and_with_rising_tokens(lab, client):
    """G1, G2, G5"""
    broker = lab.broker(None, "--embedded")
    # This lease is longer than the time for which a new store waits by itself.
    driver = client("driver", 9000, on=broker)
    old = start_acting(driver, "g")
    driver.send("observe g")
    driver.expect("observed", "g", "led")
    wipe(broker)
    newcomer = lab.driver("rust", broker, "newcomer", wait=False)
    newcomer.send("join g")
    # Either client may win "g". The newcomer stands alone in this group, which shows when the store began to elect.
    first = newcomer.lead("other")
    driver.expect("lost", "g", old.token, "expired")
    until(lambda: len(broker.api.queue("g")) == 2, "both clients to queue")
    newcomer.leave("g")
    again = driver.expect("elected", "g")
    last_old_act = max(event.nanos for event in driver.seen("acts") if event.token == old.token)
    for new in [first, *newcomer.seen("elected", group="g"), again]:
        assert last_old_act < new.nanos
        assert new.token > old.token
    assert all(term.token < again.token for term in newcomer.seen("elected", group="g"))
    driver.expect("observed", "g", "led", "driver", again.token)
    assert driver.participants("g") == ["driver"]
    assert not driver.seen("error")


def test_a_client_carries_a_token_that_has_outrun_the_clock_to_a_new_store(lab, client):
    """G2"""
    broker = lab.broker(None)
    broker.stop()
    state = json.loads((broker.data_dir / "state.json").read_text())
    state["token_offset"] += 10**14
    (broker.data_dir / "state.json").write_text(json.dumps(state))
    broker.start()
    driver = client("driver", SHORT_LEASE_MS, on=broker)
    old = driver.lead("g")
    wipe(broker)
    assert old.token < driver.expect("elected", "g").token < 2**53


def test_a_client_that_only_looks_follows_replaced_brokers(lab, client):
    broker = lab.broker(None)
    driver = client("driver", on=[broker, lab.link(broker)], env={"TENURE_SKIP_READY": "1"}, wait=False)
    assert driver.participants("g") == []
    wipe(broker)
    broker.wait_for_health("SERVING")
    lab.session(broker, "rival").join("g").elected()
    driver.send("observe g")
    driver.expect("observed", "g", "led", "rival")
    assert driver.participants("g") == ["rival"]


def test_a_client_that_pinned_the_cluster_fails_loudly_when_its_store_is_replaced(lab, client):
    broker = lab.broker(None)
    pinned = {"TENURE_CLUSTER_ID": json.loads((broker.data_dir / "state.json").read_text())["cluster_id"]}
    driver = client("driver", SHORT_LEASE_MS, on=broker, env=pinned)
    term = driver.lead("g")
    wipe(broker)
    driver.expect("lost", "g", term.token, "expired")
    assert pinned["TENURE_CLUSTER_ID"] in " ".join(driver.expect("error", "g", "FAILED_PRECONDITION").fields)
    assert len(driver.seen("elected")) == 1


def test_a_client_follows_no_cluster_that_only_some_of_its_addresses_lead_to(lab, client):
    """G1"""
    own, stray = lab.broker(None), lab.broker(None, start=False)
    link = lab.link(stray)
    driver = client("driver", SHORT_LEASE_MS, on=[own, link])
    old = driver.lead("g")
    stray.start()
    own.kill()
    driver.expect("lost", "g", old.token, "expired")
    tries = link.accepted
    until(lambda: link.accepted >= tries + 3, "the client to go round its brokers")
    own.start()
    assert driver.expect("elected", "g").token == own.api.get_leader("g").leader.token
    assert stray.metrics()["tenure_terms_begun_total"] == 0
