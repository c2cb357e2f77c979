"""Host names that have several addresses, resolve slowly or change, and balancers that pick badly."""

import hashlib

import pytest

from conformance.checks import keeps_acting, start_acting
from lab import now, until
from lab.names import loopback_address

pytestmark = pytest.mark.postgres_too

NAME = "brokers.test"
LEASE_MS = 3000


def rendezvous(brokers, group):
    return sorted(brokers, key=lambda broker: hashlib.sha256(f"{group} {broker.address}".encode()).digest())


def candidacies(brokers):
    return [int(broker.metrics()["tenure_candidacies"]) for broker in brokers]


@pytest.mark.parametrize("fault", ["frozen", "cut off from its store"])
def test_each_address_of_a_name_is_a_broker_of_its_own(lab, client, store, names, fault):
    """G6"""
    links = [lab.link(store.servers) for _ in range(2)]
    brokers = names.brokers(store.via(link.address) for link in links)
    names.point(NAME, brokers)
    driver = client("driver", on=f"{NAME}:{brokers[0].port}", under=names.under)
    term = start_acting(driver, "g")
    serving = candidacies(brokers).index(1)

    brokers[serving].freeze() if fault == "frozen" else links[serving].black_hole()
    until(lambda: candidacies([brokers[1 - serving]]) == [1], "the client to move")
    keeps_acting(driver, term, now(), 5000)


def test_rivals_prefer_the_same_address_of_a_name_and_move_to_the_same_next(client, store, names):
    brokers = names.brokers([store] * 3)
    names.point(NAME, brokers)
    # Its id leads the client elsewhere until it joins.
    group = next(f"g{n}" for n in range(99) if rendezvous(brokers, f"g{n}")[0] != rendezvous(brokers, "driver")[0])
    brokers = rendezvous(brokers, group)
    driver = client("driver", 12_000, on=f"{NAME}:{brokers[0].port}", under=names.under)
    driver.lead(group)
    driver.lead("other")
    assert candidacies(brokers) == [2, 0, 0]
    brokers[0].kill()
    until(lambda: candidacies(brokers[1:]) == [2, 0], "the client to move to its second choice")


def test_a_client_follows_its_name_to_a_new_address(client, store, names):
    """G6"""
    old, new = names.brokers([store] * 2)
    names.point(NAME, [old])
    driver = client("driver", LEASE_MS, on=f"{NAME}:{old.port}", under=names.under)
    term = start_acting(driver, "g")
    assert driver.participants("g") == ["driver"]
    names.point(NAME, [new])
    old.stop()
    keeps_acting(driver, term, now(), LEASE_MS)
    assert driver.participants("g") == ["driver"]


@pytest.mark.parametrize("trouble", ["slow answers", "a silent first server"])
def test_a_slow_name_server_delays_only_the_start(client, store, names, trouble):
    """G6"""
    brokers = rendezvous(names.brokers([store] * 2), "g")
    names.point(NAME, brokers)
    if trouble == "slow answers":
        names.delay = 2.5
    else:
        names.put_silent_server_first(timeout=3)
    driver = client("driver", LEASE_MS, on=f"{NAME}:{brokers[0].port}", under=names.under)
    term = start_acting(driver, "g")
    brokers[0].kill()
    keeps_acting(driver, term, now(), LEASE_MS)


def test_a_name_that_does_not_resolve_yet_is_named_and_waited_for(client, broker, names):
    driver = client("driver", on=f"{NAME}:{broker.port}", under=names.under, wait=False)
    driver.send("join g\nparticipants other")
    error = driver.expect("error", "other", "UNAVAILABLE")
    assert NAME in " ".join(error.fields)
    driver.expect_log(NAME, "resolve")
    names.point(NAME, [broker])
    driver.expect("elected", "g")


def test_two_clusters_behind_one_name_are_refused(client, names):
    """G1"""
    brokers = names.brokers([None, None])
    names.point(NAME, brokers)
    driver = client("driver", on=f"{NAME}:{brokers[0].port}", under=names.under, wait=False)
    driver.send("join g")
    driver.expect("error", "-", "FAILED_PRECONDITION")
    assert candidacies(brokers) == [0, 0]


def test_an_address_without_a_broker_hides_no_refusal(client, broker, names):
    names.point(NAME, [broker, loopback_address()])
    driver = client("driver", 600_000, on=f"{NAME}:{broker.port}", under=names.under, wait=False)
    driver.expect("error", "-", "INVALID_ARGUMENT")


@pytest.mark.parametrize("spelling", ["shop_tenure", " HTTP://Shop_Tenure:7470/\r", "dns:///shop_tenure.:7470"])
def test_a_broker_is_found_however_it_is_spelt(client, names, spelling):
    names.point("shop_tenure", names.brokers([None], port=7470))
    client("driver", on=spelling, under=names.under).lead("g")


def test_tls_checks_the_name_and_not_its_address(client, authority, names):
    broker = authority.broker(identity=authority.issue("DNS:shop_tenure.test,DNS:localhost,IP:127.0.0.1"))
    for name in ("shop_tenure.test", "other.test"):
        names.point(name, [broker])
    options = {"env": {"TENURE_TLS_CA": str(authority.cert)}, "under": names.under}
    client("right", on=f"https://shop_tenure.test:{broker.port}", **options).lead("g")
    wrong = client("wrong", on=f"other.test:{broker.port}", wait=False, **options)
    wrong.send("participants g")
    wrong.expect("error", "g", "UNAVAILABLE")


def test_six_picks_of_a_frozen_broker_in_a_row_end_no_term(lab, client, store):
    """G6"""
    frozen, healthy = lab.broker(store), lab.broker(store)
    balancer = lab.link(frozen)
    driver = client("driver", on=balancer)
    term = start_acting(driver, "g")
    balancer.backends = [frozen.address] * (balancer.accepted + 6) + [healthy.address] * 20
    frozen.freeze()
    keeps_acting(driver, term, now(), 5000)
    assert candidacies([healthy]) == [1]


def test_localhost_never_leads_off_this_host(client, broker, names):
    """A bearer token goes there without TLS. The other address is one that no packet can be sent to."""
    under = names.with_localhost_at("255.255.255.255")
    client("driver", on=f"localhost:{broker.port}", under=under).lead("g")
