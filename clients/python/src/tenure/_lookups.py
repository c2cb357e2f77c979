"""The calls that need no session."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message
from grpc import StatusCode

from tenure._channel import SERVICE, Call, Channel
from tenure._clock import now
from tenure._error import InvalidArgument, OtherCluster, TenureError, is_unserved, unreachable, weight
from tenure._link import Address
from tenure._values import Checkpoint, Group, Participant, participant
from tenure._waiting import Changes, Steps, Until
from tenure.v1 import leadership_pb2 as pb

if TYPE_CHECKING:
    from tenure._connection import Connection

_TIMEOUT = 5.0
_SUSPECT = StatusCode.UNAVAILABLE, StatusCode.UNAUTHENTICATED


class Exchange:
    """One call to one address, on the connection in `shared`, or without that on one of its own."""

    def __init__(
        self, connection: Connection, to: Address, method: str, request: Message, shared: dict[Address, Channel] | None
    ) -> None:
        self.response: Any = None
        self.error: TenureError | None = None
        self.label, self.is_on_old_connection = to.text, False
        self._connection, self._to, self._changes, self._is_over = connection, to, Changes(), False
        requests = iter([request])
        self._call = Call(method, lambda: next(requests, None), lambda it: setattr(self, "response", it), self._on_end)
        connection.do(lambda: self._start(shared))

    def finish(self, timeout: float | None) -> Steps[bool]:
        """Returns whether the call ended in time. Otherwise, or if the wait is interrupted, it is cancelled."""
        try:
            return (yield Until(self._changes, lambda: self._is_over, timeout))
        finally:
            self._connection.do(self._cancel)

    def _start(self, shared: dict[Address, Channel] | None) -> None:
        if self._connection.error:
            self.error, self._is_over = self._connection.error, True
            return
        if shared and self._to in shared and not shared[self._to].is_retired:
            self._channel, self.is_on_old_connection = shared[self._to], True
        else:
            self._channel = self._connection.discovery.connect(self._to)
        self._channel.start(self._call)
        self.label = self._channel.label
        if shared is None:
            self._channel.is_retired = True
        else:
            shared[self._to] = self._channel

    def _on_end(self, error: TenureError | None) -> None:
        self.error = error or (unreachable(self.label, "it sent no answer") if self.response is None else None)
        self._connection.session.note_answer(now(), self._to, self.error)
        if self.error and self.error.code in _SUSPECT:  # The connection may lead nowhere, or have old credentials.
            self._channel.is_retired = True
        self._is_over = True
        self._changes.notify()

    def _cancel(self) -> None:
        if not self._is_over:
            self.error, self._channel.is_retired = unreachable(self.label), True
            self._channel.cancel(self._call)


class Lookups:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._shared: dict[Address, Channel] = {}  # The streams never use these.
        self._preferred: Address | None = None  # It answered last.

    def participants(self, group: str) -> Steps[list[Participant]]:
        response = yield from self._ask("GetLeader", pb.GetLeaderRequest(group=group))
        return [participant(member) for member in response.queue]

    def leader(self, group: str) -> Steps[Participant | None]:
        return _leader((yield from self._ask("GetLeader", pb.GetLeaderRequest(group=group))))

    def groups(self, prefix: str) -> Steps[list[Group]]:
        groups, request = [], pb.ListGroupsRequest(prefix=prefix, page_size=1000)
        while True:
            page = yield from self._ask("ListGroups", request)
            groups += [Group(group.name, _leader(group), group.candidates) for group in page.groups]
            if not page.next_page_token:
                return groups
            request.page_token = page.next_page_token

    def check_token(self, group: str, token: int) -> Steps[bool]:
        return bool((yield from self._ask("CheckToken", pb.CheckTokenRequest(group=group, token=token))).current)

    def checkpoint(self, group: str, token: int = 0) -> Steps[Checkpoint | None]:
        response = yield from self._ask("GetCheckpoint", pb.GetCheckpointRequest(group=group, token=token))
        if not response.HasField("checkpoint"):
            return None
        found = response.checkpoint
        return Checkpoint(found.group, found.value, found.token, found.saved_at.ToDatetime(datetime.timezone.utc))

    def save(self, request: pb.SaveCheckpointRequest) -> Steps[None]:
        yield from self._ask("SaveCheckpoint", request)

    def transfer(self, group: str, to: str, timeout: float) -> Steps[Participant | None]:
        request = pb.TransferRequest(group=group, to=to)
        request.timeout.FromTimedelta(datetime.timedelta(seconds=timeout))
        return _leader((yield from self._ask("Transfer", request, timeout)))

    def evict(self, group: str, candidate: str, timeout: float) -> Steps[None]:
        request = pb.EvictRequest(group=group, candidate=candidate)
        request.timeout.FromTimedelta(datetime.timedelta(seconds=timeout))
        yield from self._ask("Evict", request, timeout)

    def call(self, request: Message, timeout: float) -> Steps[Any]:
        for method in SERVICE.methods:
            if method.input_type is getattr(request, "DESCRIPTOR", None) and not method.server_streaming:
                return self._ask(method.name, request, timeout)
        raise InvalidArgument(f"{type(request).__name__} is not the request of a call with one answer")

    def _ask(self, method: str, request: Message, limit: float | None = None) -> Steps[Any]:
        """Tries each address once. A call with a limit may change something, so it goes on only if it was unserved."""
        connection, errors = self._connection, dict[Address, TenureError]()
        connection.check()
        if connection.is_locked_here():  # Waiting would hold up every renewal.
            raise TenureError(
                "cannot wait for a broker in a signal handler or a finalizer", StatusCode.FAILED_PRECONDITION
            )
        yield from connection.discovery.wait()
        for is_first_pass in True, False:
            for address in sorted(connection.session.link.addresses, key=lambda it: it != self._preferred):
                if address in errors:
                    continue
                exchange, in_time = yield from self._ask_one(address, method, request, _TIMEOUT + (limit or 0))
                if not exchange.error:
                    self._preferred = address
                    return exchange.response
                connection.check()
                if limit is not None and not (in_time and is_unserved(exchange.error)):
                    raise exchange.error
                errors[address] = exchange.error
            if is_first_pass and all(map(is_unserved, errors.values())):  # The names may have other addresses by now.
                yield from connection.discovery.look_again(_TIMEOUT)
        raise max(errors.values(), key=weight)

    def _ask_one(self, to: Address, method: str, request: Message, timeout: float) -> Steps[tuple[Exchange, bool]]:
        """A suspect old connection gets a second try, and so does a cluster that the client has just followed."""
        for _ in range(2):
            cluster_id = self._connection.session.cluster_id
            exchange = Exchange(self._connection, to, method, request, self._shared)
            in_time = yield from exchange.finish(timeout)
            error = exchange.error
            has_moved = isinstance(error, OtherCluster) and self._connection.session.cluster_id != cluster_id
            if not (has_moved or (error and error.code in _SUSPECT and exchange.is_on_old_connection and in_time)):
                break
        return exchange, in_time


def _leader(message: pb.GetLeaderResponse | pb.TransferResponse | pb.Group) -> Participant | None:
    return participant(message.leader) if message.HasField("leader") else None
