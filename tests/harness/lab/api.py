"""The contract through generated stubs alone, with none of a client's good manners."""

import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.duration_pb2 import Duration
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lab.generated import leadership_pb2 as pb
from lab.generated.leadership_pb2_grpc import LeadershipStub
from lab.waiting import PATIENCE, Feed, now, until

Metadata = tuple[tuple[str, str], ...]

_CHANNEL_OPTIONS: Sequence[tuple[str, int | str]] = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.max_receive_message_length", -1),
    # On a Unix socket the default is the escaped path, which is not a valid authority.
    ("grpc.default_authority", "localhost"),
]


@dataclass(frozen=True)
class Status:
    code: str
    message: str


def duration(seconds: float) -> Duration:
    whole, nanos = divmod(round(seconds * 1e9), 10**9)
    return Duration(seconds=whole, nanos=nanos)


def refusal(call: Callable[..., object], *arguments: object, **options: object) -> Status:
    """Makes a call that must fail, and returns its status."""
    try:
        answer = call(*arguments, **options)
    except grpc.RpcError as error:
        return Status(error.code().name, error.details() or "")
    raise AssertionError(f"the call was accepted: {answer!r}")


class Api:
    """One connection to a broker. `stub` has every call; the methods spell the common ones."""

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None = None) -> None:
        self.channel = (
            grpc.secure_channel(address, credentials, _CHANNEL_OPTIONS)
            if credentials
            else grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        )
        self.stub = LeadershipStub(self.channel)
        self._health: Any = health_pb2_grpc.HealthStub(self.channel)

    def close(self) -> None:
        self.channel.close()

    def health(self, service: str = "") -> str:
        """`SERVING`, `NOT_SERVING`, or the code of the failed call."""
        request = health_pb2.HealthCheckRequest(service=service)
        try:
            answer = self._health.Check(request, timeout=2)
        except grpc.RpcError as error:
            return error.code().name
        return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)

    def cluster(self) -> pb.GetClusterResponse:
        return self.stub.GetCluster(pb.GetClusterRequest(), timeout=PATIENCE)

    def get_leader(self, group: str) -> pb.GetLeaderResponse:
        return self.stub.GetLeader(pb.GetLeaderRequest(group=group), timeout=PATIENCE)

    def queue(self, group: str) -> list[str]:
        """The ids of the leader and of those who wait."""
        return [participant.id for participant in self.get_leader(group).queue]

    def wait_for_queue(self, group: str, ids: list[str]) -> None:
        until(lambda: self.queue(group) == ids, f"the queue of {group} to be {ids}")

    def check_token(self, group: str, token: int) -> bool:
        return self.stub.CheckToken(pb.CheckTokenRequest(group=group, token=token), timeout=PATIENCE).current

    def pages(self, prefix: str = "", page_size: int = 1000) -> Iterator[Sequence[pb.Group]]:
        request = pb.ListGroupsRequest(prefix=prefix, page_size=page_size)
        while True:
            page = self.stub.ListGroups(request, timeout=PATIENCE)
            yield page.groups
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def groups(self, prefix: str = "") -> list[pb.Group]:
        return [group for page in self.pages(prefix) for group in page]

    def transfer(self, group: str, to: str = "", timeout: float = PATIENCE) -> pb.Participant:
        request = pb.TransferRequest(group=group, to=to, timeout=duration(timeout))
        return self.stub.Transfer(request, timeout=timeout + PATIENCE).leader

    def evict(self, group: str, candidate: str, timeout: float = PATIENCE) -> None:
        request = pb.EvictRequest(group=group, candidate=candidate, timeout=duration(timeout))
        self.stub.Evict(request, timeout=timeout + PATIENCE)

    def save(self, group: str, token: int, value: str, sequence: int = 0) -> None:
        request = pb.SaveCheckpointRequest(group=group, token=token, value=value, sequence=sequence)
        self.stub.SaveCheckpoint(request, timeout=PATIENCE)

    def checkpoint(self, group: str, token: int = 0) -> str | None:
        answer = self.stub.GetCheckpoint(pb.GetCheckpointRequest(group=group, token=token), timeout=PATIENCE)
        return answer.checkpoint.value if answer.HasField("checkpoint") else None

    def observe(self, group: str) -> Feed[pb.ObserveResponse]:
        """Follows a group until this connection is closed."""
        feed = Feed[pb.ObserveResponse](f"Observe({group})")
        call = self.stub.Observe(pb.ObserveRequest(group=group))

        def read() -> None:
            with contextlib.suppress(grpc.RpcError):
                for state in call:
                    feed.add(state)
            feed.end(f"ended with {call.code()}")

        threading.Thread(target=read, daemon=True).start()
        return feed


class Session:
    """One `Session` stream. With a lease it opens and renews by itself; with None it sends only what it is told."""

    def __init__(
        self, api: Api, name: str, lease_ms: int | None = 5000, attempt: int = 0, metadata: Metadata = ()
    ) -> None:
        self.name = name
        self.responses = Feed[pb.SessionResponse](name)
        self.events = Feed[pb.Event](name)
        self._numbers = itertools.count(1)
        self._requests = queue.SimpleQueue[pb.SessionRequest | None]()
        self._quiet = threading.Event()
        self._ended = threading.Event()
        self._call = api.stub.Session(iter(self._requests.get, None), metadata=metadata)
        threading.Thread(target=self._read, daemon=True).start()
        if lease_ms is not None:
            self.send(open=pb.Open(lease=duration(lease_ms / 1000), attempt=attempt), renew=pb.Renew(stamp=now()))
            threading.Thread(target=self._renew, args=[lease_ms / 5000], daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(grpc.RpcError):
            for response in self._call:
                self.responses.add(response)
                for event in response.events:
                    self.events.add(event)
        for feed in (self.responses, self.events):
            feed.end(f"ended with {self._call.code()}: {self._call.details()}")
        self._ended.set()
        self.close_input()

    def _renew(self, interval: float) -> None:
        while not self._quiet.wait(interval):
            self.send(renew=pb.Renew(stamp=now()))

    def send(self, **fields: Any) -> None:
        self._requests.put(pb.SessionRequest(**fields))

    def candidacy(self, group: str, **fields: Any) -> "Candidacy":
        """Prepares a valid `Join`, overridden by the fields, without sending it."""
        defaults: dict[str, Any] = {"candidacy": next(self._numbers), "id": self.name, "secret": os.urandom(16)}
        return Candidacy(self, pb.Join(group=group, **(defaults | fields)))

    def join(self, group: str, **fields: Any) -> "Candidacy":
        return self.join_all([group], **fields)[0]

    def join_all(self, groups: Sequence[str], **fields: Any) -> list["Candidacy"]:
        candidacies = [self.candidacy(group, **fields) for group in groups]
        for start in range(0, len(candidacies), 1000):
            self.send(join=[candidacy.join for candidacy in candidacies[start : start + 1000]])
        return candidacies

    def expect_many(self, count: int, *kinds: str, timeout: float = PATIENCE) -> list[pb.Event]:
        return self.events.take_many(count, lambda event: event.WhichOneof("kind") in kinds, str(kinds), timeout)

    def stop_renewing(self) -> None:
        self._quiet.set()

    def close_input(self) -> None:
        self.stop_renewing()
        self._requests.put(None)

    def cancel(self) -> None:
        self._call.cancel()

    def status(self, timeout: float = PATIENCE) -> Status:
        """Waits for the stream to end."""
        if not self._ended.wait(timeout):
            raise TimeoutError(f"waited {timeout} s for the stream of {self.name} to end")
        return Status(self._call.code().name, self._call.details() or "")


@dataclass(frozen=True)
class Candidacy:
    session: Session
    join: pb.Join

    def expect(self, kind: str, timeout: float = PATIENCE) -> pb.Event:
        """Waits for this candidacy's `waiting`, `elected`, `stop` or `lost`."""
        return self.session.events.take(
            lambda event: event.candidacy == self.join.candidacy and event.WhichOneof("kind") == kind,
            f"{kind} in {self.join.group!r}",
            timeout,
        )

    def elected(self) -> int:
        """Waits for the lead and returns its token."""
        return self.expect("elected").elected.token

    def heard(self) -> list[str | None]:
        """The kinds of its events so far."""
        events = self.session.events.history()
        return [event.WhichOneof("kind") for event in events if event.candidacy == self.join.candidacy]

    def leave(self) -> None:
        self.session.send(leave=[pb.Leave(candidacy=self.join.candidacy)])
