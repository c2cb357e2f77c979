"""Shared groups whose paths hold more, or show less, than a queue."""

from dataclasses import replace

from kazoo.security import make_acl

from lab import pb
from lab.waiting import until


def test_a_group_under_another_disturbs_nobody(lab, store):
    broker = lab.broker(store, "--share=/apps")
    session = lab.session(broker, "both")
    parent = session.join("/apps/billing")
    token = parent.elected()
    session.join("/apps/billing/eu").elected()
    assert "participant" in session.join("/apps/billing/latch-0000000000").expect("lost").lost.message
    assert broker.api.check_token("/apps/billing", token)
    assert parent.heard() == ["elected"]


def test_a_group_that_becomes_unreadable_leaves_nothing_behind(lab, store):
    """G8"""
    broker = lab.broker(store, "--share=/app")
    leader = lab.session(broker, "leader").join("/app")
    leader.elected()
    with store.client() as zookeeper:
        zookeeper.set_acls("/app", [make_acl("world", "anyone", create=True, delete=True, admin=True)])
        leader.leave()
        until(lambda: broker.metrics()["tenure_candidacies"] == 0, "the candidacy to be forgotten")
        zookeeper.set_acls("/app", [make_acl("world", "anyone", all=True)])
        assert zookeeper.get_children("/app") == []


def test_an_observer_from_before_the_first_listing_is_not_told_vacant(lab, store):
    """G7"""
    with replace(store, chroot="").client() as zookeeper:
        zookeeper.create(f"{store.chroot}/app/latch-", b"foreign", ephemeral=True, sequence=True, makepath=True)
        link = lab.link(store.servers)
        link.hold()
        broker = lab.broker(store.via(link.address), "--share=/app", wait=False)
        broker.wait_for_health("NOT_SERVING")
        states = broker.api.observe("/app")
        states.take(lambda state: state.state == pb.STATE_UNKNOWN, "unknown")
        link.release()
        states.take(lambda state: state.leader.id == "foreign", "the foreign leader")
        assert pb.STATE_VACANT not in [state.state for state in states.history()]
