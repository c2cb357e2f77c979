"""Sets and slots, with members on two brokers."""

import pytest

from lab import pb, refusal, until
from lab.members import Members

pytestmark = pytest.mark.postgres_too


def listed(broker, prefix=""):
    return list(broker.api.stub.ListGroups(pb.ListGroupsRequest(prefix=prefix, fold_sets=True)).groups)


def test_shares_are_even_few_shards_move_and_each_has_one_node(lab, pair):
    """G1, G2, G8"""
    fleet = Members(lab, pair)
    for index in range(4):
        fleet.add(f"m{index}", "spread jobs 200")
        fleet.wait_until_even(200)
    before = fleet.terms()
    fleet.add("newcomer", "spread jobs 200")
    fleet.wait_until_even(200)
    assert fleet.terms() - before == 40
    fleet.close("m1")
    fleet.wait_until_even(200)
    assert fleet.terms() - before == 80

    until(lambda: sum(group.candidates for group in pair[0].api.groups()) == 204, "one node for each shard and member")
    assert {group.name: group.leader.id for group in pair[0].api.groups("jobs/")} == fleet.leaders()
    [entry] = listed(pair[1])
    assert (entry.name, entry.candidates, entry.set.count, entry.set.led) == ("jobs", 4, 200, 200)
    assert [(share.id, share.led) for share in entry.set.shares] == list(fleet.shares().items())
    assert len(listed(pair[1], "jobs/")) == 100
    fleet.check_terms()


def test_a_fleet_changes_its_count_by_a_rolling_deploy(lab, pair):
    """G1, G2"""
    fleet = Members(lab, pair)
    for index in range(3):
        fleet.add(f"24-{index}", "spread jobs 24")
    for old, new in [(24, 36), (36, 18)]:
        fleet.wait_until_even(old)
        for index in range(3):
            fleet.close(f"{old}-{index}")
            fleet.add(f"{new}-{index}", f"spread jobs {new}")
            wanted = {f"jobs/{shard}" for shard in range(new if index == 2 else max(old, new))}
            until(lambda wanted=wanted: set(fleet.leaders()) == wanted, "a leader for each shard that is stood for")
    fleet.wait_until_even(18)
    fleet.check_terms()


def test_a_shard_moves_only_after_its_leader_has_stopped_and_is_never_seen_vacant(lab, pair):
    """G1, G7"""

    def stand(session, shard):
        return session.join(f"pair/{shard}", member=1)

    membership = pb.Membership(count=2)
    first, second = lab.session(pair[0], "first"), lab.session(pair[1], "second")
    first.join("pair", membership=membership)
    held = [stand(first, event.offer.shard) for event in first.expect_many(2, "offer")]
    first.expect_many(2, "elected")
    seen = pair[1].api.observe("pair/0")
    seen.take(lambda state: state.leader.id == "first", "the first leader")

    taker = stand(second, second.join("pair", membership=membership).expect("offer").offer.shard)
    assert held[0].expect("stop").stop.reason == pb.REASON_REBALANCED
    assert pair[0].api.queue("pair/0") == ["first", "second"]
    assert "elected" not in taker.heard()
    held[0].leave()
    taker.elected()
    seen.take(lambda state: state.leader.id == "second", "the second leader")
    assert {state.state for state in seen.history()} == {pb.STATE_LED}
    assert stand(second, 1).expect("lost").lost.reason == pb.REASON_REBALANCED


def test_a_member_keeps_its_shards_when_its_broker_dies(lab, pair):
    """G6"""
    first = lab.driver("rust", pair, "first")
    first.send("spread jobs 6")
    first.expect_many(6, "elected")
    pair[0].kill()
    second = lab.driver("rust", pair[1], "second")
    second.send("spread jobs 6")
    second.expect_many(3, "elected")
    assert [event.reason for event in first.expect_many(3, "lost")] == ["rebalanced"] * 3
    second.leave("jobs")
    first.expect_many(3, "elected")


def test_a_transfer_names_a_member_that_can_take_the_shard(lab, pair):
    fleet, api = Members(lab, pair), pair[0].api
    fleet.add("wide", "spread jobs 4")
    fleet.add("narrow", "spread jobs 2")
    fleet.wait_until_even(4)
    for group, to, code, cause in [
        ("jobs/3", "narrow", "FAILED_PRECONDITION", "only for the first 2"),
        ("jobs/3", "", "FAILED_PRECONDITION", "no waiting candidate"),
        ("jobs/0", "nobody", "NOT_FOUND", "nobody"),
        ("jobs", "", "FAILED_PRECONDITION", "is a set"),
    ]:
        status = refusal(api.transfer, group, to)
        assert (status.code, cause in status.message) == (code, True), status
    assert api.transfer("jobs/0", "wide").id == api.transfer("jobs/0", "wide").id == "wide"
    until(lambda: fleet.shares() == {"wide": 3, "narrow": 1}, "one shard to have moved")
