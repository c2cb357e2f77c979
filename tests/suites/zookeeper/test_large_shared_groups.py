"""A large shared group is followed by its children's events, and no hidden rival may slip through."""

import pytest
from kazoo.security import make_digest_acl

from faults.scenes import behind_link, nodes
from lab import Direction, pb, until

GROUP = "/shared/g"
LARGE = 40
PRIVATE = [make_digest_acl("owner", "secret", all=True)]


@pytest.fixture
def zookeeper(store):
    with store.client() as client:
        client.add_auth("digest", "owner:secret")
        yield client


def enter(zookeeper, marker="latch-", acl=None):
    return zookeeper.create(f"{GROUP}/{marker}", b"rival", acl, ephemeral=True, sequence=True, makepath=True)


def crowd(zookeeper, broker):
    """Makes the group large while the broker follows it, and returns the rivals."""
    broker.api.observe(GROUP).take(lambda state: state.state == pb.STATE_VACANT, "vacant")
    rivals = []
    for count in (LARGE, LARGE + 1, LARGE + 2):
        rivals += [enter(zookeeper) for _ in range(count - len(rivals))]
        broker.api.wait_for_queue(GROUP, ["rival"] * count)
    return rivals


@pytest.mark.parametrize("brokers", [1, 2])
def test_a_join_costs_as_many_bytes_in_a_long_queue_as_in_a_short_one(lab, brokers):
    server = lab.zookeeper()
    store = server.store.established()
    sessions = [lab.session(lab.broker(store, "--share=/shared"), f"s{index}", 10_000) for index in range(brokers)]

    def fill(count):
        before = server.metric("zk_response_bytes")
        for index in range(count):
            sessions[index % brokers].join(GROUP).expect("waiting")
        return server.metric("zk_response_bytes") - before

    sessions[0].join(GROUP).elected()
    _, short, _, long = fill(LARGE), fill(20), fill(200), fill(20)
    assert long < 2 * short


def test_a_hidden_rival_among_many_is_waited_for(lab, store, zookeeper):
    """G1, G5: the broker hears of all the changes at once, and they leave as many children as its events say."""
    broker, link = behind_link(lab, store, "--share=/shared", session_ms=15_000)
    rivals = crowd(zookeeper, broker)
    earlier = enter(zookeeper, acl=PRIVATE)
    until(lambda: len(broker.api.queue(GROUP)) == len(rivals) + 1, "the first hidden rival")
    link.hold(Direction.TO_CLIENT)
    swap = zookeeper.transaction()
    swap.delete(earlier)
    swap.create(f"{GROUP}/latch-", b"", PRIVATE, ephemeral=True, sequence=True)
    swap.create(f"{GROUP}/latch-", b"rival", ephemeral=True, sequence=True)
    _, hidden, visible = swap.commit()
    link.release()
    candidacy = lab.session(broker, "a").join(GROUP)
    candidacy.expect("waiting")
    for rival in [*rivals, visible]:
        zookeeper.delete(rival)
    until(lambda: len(broker.api.queue(GROUP)) == 2, "only the hidden rival to be ahead")
    assert (broker.api.get_leader(GROUP).leader.foreign, candidacy.heard()) == (True, ["waiting"])
    zookeeper.delete(hidden)
    candidacy.elected()


def test_a_node_of_another_style_stops_a_large_group_until_it_has_gone(lab, store, zookeeper):
    """G1, G5"""
    broker = lab.broker(store, "--share=/shared")
    rivals = crowd(zookeeper, broker)
    driver = lab.driver("rust", broker, "a")
    driver.queue_up(GROUP)
    lock = enter(zookeeper, "__lock__")
    until(lambda: len(nodes(zookeeper, GROUP)) == len(rivals) + 1, "the candidate to be refused")
    zookeeper.delete(lock)
    until(lambda: len(nodes(zookeeper, GROUP)) == len(rivals) + 1, "the candidate to queue again")
    for rival in rivals:
        zookeeper.delete(rival)
    driver.expect("elected", GROUP)


@pytest.mark.parametrize("version", ["current", "oldest"])
def test_a_large_group_hands_over_in_order_and_leaves_no_watch(lab, version):
    """G4, G8: the second round follows the group anew."""
    server = lab.zookeeper(version=version)
    session = lab.session(lab.broker(server.store.established(), "--share=/shared"), "a", 10_000)
    watches = server.metric("zk_watch_count")
    for _ in range(2):
        candidacies = [session.join(GROUP)]
        for _ in range(LARGE):
            candidacies.append(session.join(GROUP))
            candidacies[-1].expect("waiting")
        for candidacy in candidacies:
            candidacy.elected()
            candidacy.leave()
        candidacies[-1].expect("lost")
    until(lambda: server.metric("zk_watch_count") == watches, "the watches to go")
