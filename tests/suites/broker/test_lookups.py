"""Reading the state through any broker."""

import pytest

from lab import pb

pytestmark = pytest.mark.postgres_too


@pytest.mark.zookeeper_only
def test_groups_are_listed_in_pages_across_brokers(lab, pair):
    names = [f"eu/{index}" for index in range(23)] + ["eu", "eu!", "eu0", "éu", "us", "/shared", "/shared/a/b"]
    tokens = {}
    for index, broker in enumerate(pair):
        for candidacy in lab.session(broker, f"on-{index}").join_all(names[index::2]):
            tokens[candidacy.join.group] = candidacy.elected()
    session = lab.session(pair[0], "passing")
    session.join("us").expect("waiting")
    gone = session.join("eu/gone")
    gone.elected()
    gone.leave()
    gone.expect("lost")

    for broker in pair:
        pages = list(broker.api.pages(page_size=7))
        assert max(len(page) for page in pages) <= 7
        assert [(group.name, group.leader.token, group.candidates) for page in pages for group in page] == [
            (name, tokens[name], 2 if name == "us" else 1) for name in sorted(names, key=str.encode)
        ]
        for prefix in ("eu/1", "/", "/shared/", "é", "nothing"):
            listed = [group.name for page in broker.api.pages(prefix, 4) for group in page]
            assert listed == sorted(name for name in names if name.startswith(prefix))


def test_a_page_has_a_default_and_a_greatest_size(lab, any_store):
    broker = lab.broker(any_store)
    session = lab.session(broker, "a", 12_000)
    session.join_all([f"g{index}" for index in range(1001)])
    session.expect_many(1001, "elected")
    assert len(next(broker.api.pages(page_size=0))) == 100
    assert [len(page) for page in broker.api.pages(page_size=2**32 - 1)] == [1000, 1]


def test_the_whole_queue_is_seen_from_either_broker(lab, pair):
    """G4"""
    assert pair[0].api.get_leader("g") == pb.GetLeaderResponse()
    token = lab.session(pair[0], "twin").join("g", value="here").elected()
    lab.session(pair[1], "twin").join("g", value="there").expect("waiting")
    lab.session(pair[0], "").join("g").expect("waiting")
    answer = pair[0].api.get_leader("g")
    assert [(each.id, each.token, each.value) for each in answer.queue] == [
        ("twin", token, "here"),
        ("twin", 0, "there"),
        ("", 0, ""),
    ]
    assert answer.leader == answer.queue[0]
    assert len({each.handle for each in answer.queue}) == 3
    assert pair[1].api.get_leader("g") == answer


def test_a_token_checks_out_on_every_broker_from_its_grant_to_its_end(lab, pair):
    """G2: same-broker handovers run ahead of the store, and the check must not show that."""
    sessions = [lab.session(broker, "a") for broker in pair]
    leader = sessions[0].join("g")
    old = leader.elected()
    for turn in range(20):
        successor = sessions[turn // 2 % 2].join("g")
        successor.expect("waiting")
        leader.leave()
        new = successor.elected()
        for broker in pair:
            assert (broker.api.check_token("g", new), broker.api.check_token("g", old)) == (True, False)
        leader, old = successor, new
    for group, token in [("g", 0), ("g", old + 1), ("g", 2**64 - 1), ("other", old)]:
        assert not pair[1].api.check_token(group, token)


def test_a_token_is_not_confirmed_from_a_stale_view(lab, store):
    """G2"""
    link = lab.link(store.servers)
    stale, fresh = lab.broker(store.via(link.address)), lab.broker(store)
    leader = lab.session(fresh, "leader").join("g")
    token = leader.elected()
    stale.api.observe("g").take(lambda state: state.leader.token == token, "the leader")

    link.hold()
    leader.leave()
    leader.expect("lost")
    check = stale.api.stub.CheckToken.future(pb.CheckTokenRequest(group="g", token=token), timeout=1)
    assert check.code().name in ("DEADLINE_EXCEEDED", "CANCELLED", "UNAVAILABLE")
    link.release()
    stale.wait_for_health("SERVING")
    assert not stale.api.check_token("g", token)


def test_an_observer_follows_a_group_that_is_led_through_another_broker(lab, pair):
    """G7"""
    states = pair[1].api.observe("g")
    states.take(lambda state: state.state == pb.STATE_VACANT, "vacant")
    session = lab.session(pair[0], "a")
    leader = session.join("g", value="old")
    token = leader.elected()
    states.take(lambda state: (state.leader.token, state.leader.value) == (token, "old"), "the leader")
    session.send(publish=[pb.Publish(candidacy=leader.join.candidacy, value="new")])
    # The second is the repeat that tells a quiet group from a dead connection.
    states.take_many(2, lambda state: (state.leader.token, state.leader.value) == (token, "new"), "the new value")
    states.drain()
    leader.leave()
    states.take(lambda state: state.state == pb.STATE_VACANT, "vacant")
