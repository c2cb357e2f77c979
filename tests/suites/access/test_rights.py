"""Who may do what. The routes are taken from the broker and its source, so that a new one cannot be overlooked."""

import base64
import json
import re

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from access.calls import code, fetch, look_up
from lab import ROOT, pb, refusal, until
from lab.cli import tenure
from lab.policy import bearer, token, write_policy

DENIED = grpc.StatusCode.PERMISSION_DENIED.value[0]
LEADERSHIP = "/tenure.v1.Leadership/"

# Each call on a group: the right that it needs, and its status for those who have it.
ON_A_GROUP = {
    "Observe": (pb.ObserveRequest(group="a/1"), "observe", "OK"),
    "GetLeader": (pb.GetLeaderRequest(group="a/1"), "observe", "OK"),
    "CheckToken": (pb.CheckTokenRequest(group="a/1", token=1), "observe", "OK"),
    "SaveCheckpoint": (pb.SaveCheckpointRequest(group="a/1", token=1), "campaign", "ABORTED"),
    "GetCheckpoint": (pb.GetCheckpointRequest(group="a/1"), "observe", "OK"),
    "DeleteCheckpoint": (pb.DeleteCheckpointRequest(group="a/1"), "administer", "OK"),
    "GetHistory": (pb.GetHistoryRequest(group="a/1"), "observe", "OK"),
    "DeleteHistory": (pb.DeleteHistoryRequest(name="a/1", is_prefix=True), "administer", "OK"),
    "DismissLeaderless": (pb.DismissLeaderlessRequest(name="a/1"), "administer", "OK"),
    "Transfer": (pb.TransferRequest(group="a/1"), "administer", "FAILED_PRECONDITION"),
    "Evict": (pb.EvictRequest(group="a/1", candidate="x"), "administer", "NOT_FOUND"),
}
# The others have tests of their own, below or in the conformance suite, or say nothing of any group.
OTHER_CALLS = {"Session", "Watch", "ListGroups", "ListCheckpoints", "GetCluster", "Drain", "Undrain", "ListDrains"}
OTHER_CALLS |= {"ListHistory", "ListLeaderless"}
PROBES = {"/healthz", "/readyz"}
FILES = {f"/{file.name}" for file in (ROOT / "server/src/http/assets").glob("*.*")} - {"/index.html"} | {"/"}
PAGES = {"/metrics", "/api/state", "/api/queue", "/api/history"}


@pytest.fixture
def broker(lab, policy):
    write_policy(
        policy,
        observe={"observe": "a/"},
        campaign={"campaign": ["a/*"]},
        administer={"administer": "a/"},
        elsewhere={right: ["b/", "a/1/"] for right in ("observe", "campaign", "administer")},
        root={"campaign": "*", "administer": "*"},
        nobody={},
    )
    return lab.broker(None, f"--policy={policy}", "--log-format=json", "--log-level=trace", socket=True)


def session_of(lab, broker, caller, **options):
    return lab.session(broker, caller, metadata=bearer(caller), **options)


def test_every_call_but_health_needs_credentials(lab, broker):
    reflection = ProtoReflectionDescriptorDatabase(lab.broker().api.channel)
    services = map(DescriptorPool(reflection).FindServiceByName, reflection.get_services())
    paths = {f"/{service.full_name}/{method.name}" for service in services for method in service.methods}
    paths |= {f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo" for version in ("v1", "v1alpha")}
    assert {path.removeprefix(LEADERSHIP) for path in paths if LEADERSHIP in path} == {*ON_A_GROUP, *OTHER_CALLS}

    for path in paths:
        expected = "OK" if path.startswith("/grpc.health.") else "UNAUTHENTICATED"
        for credentials in [(), bearer("stranger"), (("authorization", token("root")),)]:
            assert code(broker.api, path, metadata=credentials) == expected, path
        assert code(broker.api, path, metadata=bearer("root")) in ("OK", "INVALID_ARGUMENT"), path
    assert code(broker.api, f"{LEADERSHIP}Unlisted", metadata=bearer("root")) == "UNIMPLEMENTED"


def test_every_page_with_data_needs_credentials(broker):
    source = "".join(file.read_text() for file in (ROOT / "server/src").rglob("*.rs"))
    assert set(re.findall(r'\.(?:route|nest)(?:_service)?\(\s*"([^"]*)"', source)) == PAGES | PROBES | FILES | {
        "/login"
    }

    basic = base64.b64encode(f"any name:{token('root')}".encode()).decode()
    for path in PAGES:
        for credentials in [(), bearer("stranger")]:
            refused = fetch(broker, f"{path}?group=g", credentials)
            scheme = "Basic" if path == "/metrics" else "Bearer"
            assert (refused.status, refused.headers["www-authenticate"]) == (401, f'{scheme} realm="Tenure"'), path
        for header in [f"Basic {basic}", f"bearer  {token('root')}"]:
            assert fetch(broker, f"{path}?group=g", {"authorization": header}).status == 200, path
    assert {fetch(broker, path).status for path in PROBES | FILES} == {200}
    for path in ["/unlisted", "//metrics", "/healthz/../metrics", "/metrics/"]:
        assert fetch(broker, path).status == 404


def test_each_call_needs_its_right_on_its_group(broker):
    for name, (request, right, granted) in ON_A_GROUP.items():
        holders = ["observe", "campaign", "administer"] if right == "observe" else [right]
        for caller in ["observe", "campaign", "administer", "elsewhere", "nobody"]:
            status = code(broker.api, LEADERSHIP + name, request.SerializeToString(), bearer(caller))
            assert status == (granted if caller in holders else "PERMISSION_DENIED"), (name, caller)


def test_a_listing_shows_only_the_checkpoints_that_the_caller_may_observe(lab, broker):
    for candidacy in session_of(lab, broker, "root").join_all(["a/1", "b/1"]):
        request = pb.SaveCheckpointRequest(group=candidacy.join.group, token=candidacy.elected())
        broker.api.stub.SaveCheckpoint(request, metadata=bearer("root"))
    for caller, groups in {"root": ["a/1", "b/1"], "observe": ["a/1"], "nobody": []}.items():
        page = broker.api.stub.ListCheckpoints(pb.ListCheckpointsRequest(), metadata=bearer(caller))
        assert [checkpoint.group for checkpoint in page.checkpoints] == groups


def test_a_join_without_the_right_is_refused_alone(lab, broker):
    session = session_of(lab, broker, "campaign")
    outside, inside = session.join_all(["b/1", "a/1"])
    inside.elected()
    refused = [outside, session.join("b/set", membership=pb.Membership(count=1))]
    refused += [session_of(lab, broker, caller).join("a/1") for caller in ("observe", "administer")]
    for candidacy in refused:
        lost = candidacy.expect("lost").lost
        assert (lost.reason, lost.code) == (pb.REASON_REFUSED, DENIED)
        assert "lacks the right campaign" in lost.message
    session.join("a/set", membership=pb.Membership(count=1)).expect("offer")


@pytest.mark.parametrize("standing", [pb.STANDING_LEADING, pb.STANDING_ENDED])
def test_a_secret_does_not_stand_in_for_the_right(lab, broker, standing):
    """G1"""
    leader = session_of(lab, broker, "campaign").join("a/1")
    term = leader.elected()
    thief = session_of(lab, broker, "observe", lease_ms=None)
    thief.send(open=pb.Open(attempt=1), resume=[pb.Resume(join=leader.join, standing=standing)])
    assert thief.expect_many(1, "lost")[0].lost.code == DENIED
    assert broker.api.stub.CheckToken(pb.CheckTokenRequest(group="a/1", token=term), metadata=bearer("root")).current


def test_listings_and_the_dashboard_show_only_what_may_be_observed(lab, broker):
    groups = ["a/1", "a/1/x", "a/2", "b/1", "b/2", "c"]
    root = session_of(lab, broker, "root", lease_ms=2000)
    root.join_all(groups)
    root.expect_many(len(groups), "elected")

    def listed(caller, prefix=""):
        request, names = pb.ListGroupsRequest(prefix=prefix, page_size=1), []
        while True:
            page = broker.api.stub.ListGroups(request, metadata=bearer(caller))
            names += [group.name for group in page.groups]
            if not page.next_page_token:
                return names
            assert page.next_page_token in names
            request.page_token = page.next_page_token

    def listed_by_history(caller, *flags):
        env = {"TENURE_BEARER_TOKEN": token(caller), "TENURE_BROKER": broker.address}
        done = tenure("history", "--json", *flags, env=env)
        assert done.returncode == 0, done.stderr
        return [json.loads(line)["group"] for line in done.stdout.splitlines()]

    visible = {"root": groups, "observe": groups[:3], "elsewhere": ["a/1/x", "b/1", "b/2"], "nobody": []}
    for caller, names in visible.items():
        assert listed(caller) == names
        state = json.loads(fetch(broker, "/api/state", bearer(caller)).text)
        assert [group["name"] for group in state["page"]["groups"]] == names
        for page in ("queue", "history"):
            assert [
                it for it in groups if fetch(broker, f"/api/{page}?group={it}", bearer(caller)).status == 200
            ] == names
        assert listed_by_history(caller) == names
    assert listed("elsewhere", "a") == ["a/1/x"]
    assert listed("elsewhere", "b/2") == ["b/2"]
    assert listed("elsewhere", "c") == []

    root.stop_renewing()
    until(lambda: listed_by_history("root", "--leaderless") == groups, "all groups to be leaderless")
    assert {caller: listed_by_history(caller, "--leaderless") for caller in visible} == visible


def test_a_policy_gives_the_socket_nothing_unless_it_says_so(lab, broker):
    socket = lab.api(broker.socket_address)
    assert look_up(socket) == "UNAUTHENTICATED"
    assert look_up(socket, metadata=bearer("root")) == "OK"


def test_everyone_has_the_rights_of_anonymous_callers(lab, policy):
    write_policy(policy, anonymous={"observe": "public"}, socket={"observe": "local"}, known={"observe": "own"})
    broker = lab.broker(None, f"--policy={policy}", socket=True)

    def visible(api, metadata=()):
        return [group for group in ("public", "local", "own") if look_up(api, group, metadata) == "OK"]

    assert visible(broker.api) == ["public"]
    assert visible(lab.api(broker.socket_address)) == ["public", "local"]
    assert visible(broker.api, bearer("known")) == ["public", "own"]
    assert look_up(broker.api, "public", bearer("stranger")) == "UNAUTHENTICATED"


def test_steering_is_logged_with_who_asked_and_no_token(lab, broker):
    def logged(message):
        line = json.loads(broker.process.expect_log(f'"{message}"'))
        assert (line["group"], line["from"]) == ("a/1", "127.0.0.1")
        return line

    session, stub = session_of(lab, broker, "campaign"), broker.api.stub
    first, second = session.join("a/1", id="first"), session.join("a/1", id="second")
    second.expect("waiting")
    transfer = stub.Transfer.future(pb.TransferRequest(group="a/1"), metadata=bearer("administer"))
    first.expect("stop")
    assert logged("transfer requested")["caller"] == "administer"
    # Hanging up must not keep the outcome out of the log.
    transfer.cancel()
    first.leave()
    assert logged("transfer done").items() >= {"caller": "administer", "leader": "second"}.items()

    eviction = pb.EvictRequest(group="a/1", candidate="second")
    refusal(stub.Evict, eviction, metadata=bearer("observe"))
    assert logged("eviction failed").items() >= {"caller": "observe", "code": "PermissionDenied"}.items()
    evicting = stub.Evict.future(eviction, metadata=bearer("root"))
    second.expect("stop")
    second.leave()
    evicting.result()
    assert logged("eviction done").items() >= {"caller": "root", "candidate": "second"}.items()

    assert "hunter2" not in refusal(stub.Evict, eviction, metadata=bearer("stranger")).message
    broker.process.expect_log("the bearer token is unknown")
    assert "hunter2" not in "".join(broker.process.stderr.history())


@pytest.mark.parametrize("caller", ["observe", "administer", "nobody", "campaign"])
def test_only_those_who_may_campaign_can_lift_tokens(lab, broker, caller):
    far_ahead = 4 * 10**15
    witness = session_of(lab, broker, caller, lease_ms=None)
    witness.send(open=pb.Open(highest_token=far_ahead))
    witness.responses.take(lambda response: response.HasField("opened"), "the stream to open")
    # The first election gives the store time to take the report, if it is going to.
    session = session_of(lab, broker, "root")
    tokens = [session.join(group).elected() for group in ("first", "second")]
    assert (tokens[-1] > far_ahead) == (caller == "campaign")
