"""Bad input gets a precise status, and disturbs nobody else's term."""

import grpc
import pytest

from lab import PATIENCE, Lab, duration, pb, refusal

INVALID, DENIED = "INVALID_ARGUMENT", "PERMISSION_DENIED"
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}

BAD_GROUPS = {
    "empty": ("", INVALID),
    "256 bytes": ("é" * 128, INVALID),
    "newline": ("a\nb", INVALID),
    "nul": ("a\0b", INVALID),
    "delete": ("a\x7fb", INVALID),
    "c1 control": ("a\x85b", INVALID),
    "leading space": (" a", INVALID),
    "trailing space": ("a ", INVALID),
    "parent step": ("/shared/../other", INVALID),
    "dot step": ("/shared/./a", INVALID),
    "double slash": ("/shared//a", INVALID),
    "trailing slash": ("/shared/a/", INVALID),
    "not shared": ("/other", DENIED),
    "longer than the shared name": ("/sharedmore", DENIED),
    "the broker's own nodes": ("/tenure/groups/bystander", DENIED),
}


@pytest.fixture(scope="module")
def surroundings(shared_zookeeper):
    with Lab() as lab:
        broker = lab.broker(shared_zookeeper.store.isolated(), "--share=/shared")
        bystander = lab.session(broker, "bystander", 12_000).join("bystander")
        yield broker, bystander, bystander.elected()


@pytest.fixture
def broker(surroundings):
    broker, bystander, token = surroundings
    yield broker
    assert broker.api.check_token("bystander", token)
    assert bystander.heard() == ["elected"]


def refused(candidacy):
    lost = candidacy.expect("lost").lost
    assert lost.reason == pb.REASON_REFUSED
    assert candidacy.heard() == ["lost"]
    return CODE_NAMES[lost.code], lost.message


@pytest.mark.parametrize(("group", "code"), BAD_GROUPS.values(), ids=BAD_GROUPS)
def test_every_call_refuses_a_bad_group_name(lab, broker, group, code):
    api = broker.api
    observe = api.stub.Observe(pb.ObserveRequest(group=group), timeout=PATIENCE)
    assert {
        "join": refused(lab.session(broker, "a").join(group))[0],
        "observe": refusal(next, observe).code,
        "leader": refusal(api.get_leader, group).code,
        "check": refusal(api.check_token, group, 1).code,
        "transfer": refusal(api.transfer, group).code,
        "evict": refusal(api.evict, group, "a").code,
    } == dict.fromkeys(["join", "observe", "leader", "check", "transfer", "evict"], code)


@pytest.mark.parametrize(
    ("group", "fields", "cause"),
    [
        ("g", {"id": "x" * 256}, "id"),
        ("g", {"id": "a\tb"}, "id"),
        ("g", {"secret": b"s" * 15}, "secret"),
        ("g", {"secret": b"s" * 65}, "secret"),
        ("g", {"value": "v" * 1025}, "value"),
        ("/shared/g", {"priority": 1}, "priorit"),
        ("/shared/g", {"membership": pb.Membership(count=1)}, "sets"),
        ("s", {"membership": pb.Membership(count=1), "priority": 1}, "priorit"),
        ("s", {"membership": pb.Membership(count=0)}, "shards"),
        ("s", {"membership": pb.Membership(count=100_001, slots=True)}, "slots"),
        ("s" * 253, {"membership": pb.Membership(count=11)}, "last of the shards"),
        ("s/0", {"membership": pb.Membership(count=1), "member": 7}, "both"),
    ],
)
def test_a_bad_join_names_its_cause_and_leaves_the_stream_open(lab, broker, group, fields, cause):
    session = lab.session(broker, "a")
    code, message = refused(session.join(group, **fields))
    assert code == INVALID
    assert cause in message
    good = session.join("after-a-bad-join")
    good.elected()
    good.leave()
    good.expect("lost")


def test_unusual_names_are_separate_groups(lab, any_store):
    names = ["eu/billing", "eu%2Fbilling", "eu", "EU", "eu/", ".", "..", "a/../b", "a b", "zookeeper", "%", "<b>"]
    names += ["caf\u00e9", "cafe\u0301", "請求", "🙂", "\ue000", "\uffff", "x" * 255, "請" * 85]
    broker = lab.broker(any_store)
    fields = {"id": "é" * 127, "value": "v" * 1024}
    for candidacy in lab.session(broker, "a").join_all(names, **fields):
        candidacy.elected()
    groups = broker.api.groups()
    assert [group.name for group in groups] == sorted(names, key=str.encode)
    assert {(group.leader.id, group.candidates) for group in groups} == {(fields["id"], 1)}


@pytest.mark.parametrize("seconds", [-1, 0.249, 3600, 10**15])
def test_an_impossible_lease_is_refused(lab, broker, seconds):
    session = lab.session(broker, "a", None)
    session.send(open=pb.Open(lease={"seconds": seconds} if seconds == 10**15 else duration(seconds)))
    status = session.status()
    assert status.code == INVALID
    assert "lease" in status.message


def test_the_longest_stated_lease_is_granted(lab, broker):
    longest = broker.api.cluster().max_lease
    session = lab.session(broker, "a", None)
    session.send(open=pb.Open(lease=longest))
    assert session.responses.take(lambda _: True, "opened").opened.lease == longest


def test_open_comes_only_first(lab, broker):
    session = lab.session(broker, "a")
    session.send(open=pb.Open())
    assert session.status().code == "FAILED_PRECONDITION"


def test_resume_comes_before_the_first_renewal(lab, broker):
    session = lab.session(broker, "a")
    session.send(resume=[pb.Resume(join=session.candidacy("g").join, standing=pb.STANDING_WAITING)])
    assert session.status().code == "FAILED_PRECONDITION"


@pytest.mark.parametrize(("secret", "standing"), [(b"", pb.STANDING_WAITING), (b"s" * 16, pb.STANDING_UNSPECIFIED)])
def test_a_resume_needs_a_secret_and_a_standing(lab, broker, secret, standing):
    session = lab.session(broker, "a", None)
    session.send(resume=[pb.Resume(join=session.candidacy("g", secret=secret).join, standing=standing)])
    assert session.status().code == INVALID


def test_a_candidacy_number_is_used_once(lab, broker):
    session = lab.session(broker, "a")
    first = session.join("numbered")
    first.elected()
    session.join("renumbered", candidacy=first.join.candidacy)
    assert session.status().code == "FAILED_PRECONDITION"
    assert broker.api.queue("renumbered") == []


def test_messages_about_unknown_candidacies_are_harmless(lab, broker):
    """They may cross a `lost`. The bystander's number means nothing in another session."""
    session = lab.session(broker, "a")
    session.send(leave=[pb.Leave(candidacy=1)], publish=[pb.Publish(candidacy=1, value="v")])
    session.join("unbothered", candidacy=2).elected()
    assert broker.api.get_leader("bystander").leader.value == ""


def test_a_resume_with_another_secret_takes_nothing(lab, broker):
    """G1"""
    session = lab.session(broker, "bystander", None)
    guess = session.candidacy("bystander")
    session.send(open=pb.Open(attempt=9), resume=[pb.Resume(join=guess.join, standing=pb.STANDING_LEADING)])
    assert guess.expect("lost").lost.reason == pb.REASON_REMOVED
    assert guess.heard() == ["lost"]


def test_an_oversized_value_ends_the_stream(lab, broker):
    session = lab.session(broker, "a")
    candidacy = session.join("valued")
    candidacy.elected()
    session.send(publish=[pb.Publish(candidacy=candidacy.join.candidacy, value="v" * 1025)])
    assert session.status().code == INVALID


def test_a_message_holds_a_thousand_entries(lab, broker):
    session = lab.session(broker, "a")
    session.send(join=[session.candidacy("crowded").join], leave=[pb.Leave(candidacy=9)] * 1000)
    assert session.status().code == "RESOURCE_EXHAUSTED"
    assert broker.api.queue("crowded") == []


def test_a_request_holds_a_mebibyte(lab, broker):
    assert refusal(broker.api.get_leader, "x" * 2**20).code == "OUT_OF_RANGE"
    session = lab.session(broker, "a")
    session.join("g", value="x" * 2**20)
    assert session.status().code == "OUT_OF_RANGE"


@pytest.mark.parametrize("timeout", [-1, 301])
def test_an_impossible_timeout_is_refused(broker, timeout):
    assert refusal(broker.api.transfer, "bystander", timeout=timeout).code == INVALID
    assert refusal(broker.api.evict, "bystander", "bystander", timeout=timeout).code == INVALID


def test_a_call_for_another_cluster_is_refused(lab, broker):
    """G1"""
    header = (("tenure-cluster-id", "elsewhere"),)
    for status in [
        refusal(broker.api.stub.GetLeader, pb.GetLeaderRequest(group="g"), metadata=header),
        lab.session(broker, "a", metadata=header).status(),
    ]:
        assert status.code == "FAILED_PRECONDITION"
        assert broker.api.cluster().cluster_id in status.message


def test_the_embedded_store_shares_no_path(lab):
    assert refused(lab.session(lab.broker(), "a").join("/shared"))[0] == DENIED
