"""A spread is a member of a set. It runs a task in the term of each shard that the broker offers it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic

from tenure._connection import Connection
from tenure._error import TenureError
from tenure._pool import log
from tenure._seat import Notice
from tenure._selector import TaskEntrant
from tenure._term import Entrant, T
from tenure._waiting import Steps
from tenure.v1 import leadership_pb2 as pb


class Member(Entrant, Generic[T]):
    def __init__(
        self, connection: Connection, join: pb.Join, kind: type[T], launch: Callable[[TaskEntrant[T], T], None]
    ) -> None:
        super().__init__(connection, join)
        self.kind, self.launch = kind, launch
        self.shards: set[Shard[T]] = set()  # Each stays until its seat is gone and its task has returned.
        self.running: dict[int, Shard[T]] = {}  # By number. A task may outlast its term.

    def parts(self) -> list[Entrant]:
        return [self, *self.shards.copy()]

    def is_finished(self) -> bool:
        return self.is_closed and not self.running

    def is_settled(self) -> bool:
        return super().is_settled() and not self.shards

    def apply(self, notice: Notice) -> None:
        if notice.kind == "offered":
            self.shards.add(Shard(self, notice.shard, notice.new_key))
        super().apply(notice)


class Shard(TaskEntrant[T]):
    """It answers one offer, and never queues again: the broker decides when to offer the shard anew."""

    def __init__(self, member: Member[T], number: int, key: int) -> None:
        join = pb.Join(group=f"{member.join.group}/{number}")
        super().__init__(member.connection, join, member.kind, member.launch, requeue=False)
        self._member, self._number = member, number
        self._take_seat(key)

    def is_due(self, term: T) -> bool:
        return term.is_valid() and not self._member.is_closed

    def finish(self, term: T, has_run: bool, failure: BaseException | None) -> Steps[None]:
        if failure and not self.connection.is_forked():
            log.error("the task of %r failed", term.group, exc_info=failure)
            self._fail()
        self.release(term)
        yield from ()

    def close(self) -> None:
        """A shard that left alone would be offered again."""
        self._member.close()

    def apply(self, notice: Notice) -> None:
        if notice.kind == "dismissed":
            self.is_closed = True
        super().apply(notice)

    def _fail(self) -> None:
        self.connection.do(lambda: self.connection.session.seats.fail(self.key))

    def _on_elected(self, token: int) -> None:
        if self._member.running.setdefault(self._number, self) is self:
            super()._on_elected(token)
        else:  # The task of an earlier term is still running.
            self._fail()
            self.release(self._kind(self, token, None))

    def _on_failure(self, error: TenureError) -> None:
        """An eviction ends only this term, and the member hears of any other failure itself."""
        self.is_closed = True

    def _changed(self) -> None:
        super()._changed()
        member = self._member
        if not self.terms and member.running.get(self._number) is self:
            del member.running[self._number]
        if not (self.terms or self._seats):
            member.shards.discard(self)
        if member.is_closed:
            member._changed()
