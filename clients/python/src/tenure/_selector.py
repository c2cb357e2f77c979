"""A selector runs a task in each term, and releases the term when the task has returned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic

from tenure._connection import Connection
from tenure._pool import log
from tenure._term import Entrant, T
from tenure._waiting import Steps, Until
from tenure.v1 import leadership_pb2 as pb


class TaskEntrant(Entrant, Generic[T]):
    def __init__(
        self,
        connection: Connection,
        join: pb.Join,
        kind: type[T],
        launch: Callable[[TaskEntrant[T], T], None],
        requeue: bool,
    ) -> None:
        super().__init__(connection, join)
        self._kind, self._launch, self._requeue = kind, launch, requeue
        self._pause = 0.0

    def is_due(self, term: T) -> bool:
        """A term can be over before its task has started. That was no turn."""
        return term.is_valid() and not self.is_closed

    def finish(self, term: T, has_run: bool, failure: BaseException | None) -> Steps[None]:
        """Releases the term of a task that has returned or raised, and queues again."""
        if self.connection.is_forked():
            return
        if failure:
            log.error("the task of %r failed", self.join.group, exc_info=failure)
        if has_run:
            self._pause = min(max(self._pause * 2, 0.1), 5) if failure else 0
        if has_run and not self._requeue:
            self.error = self.error or (failure if isinstance(failure, Exception) else None)
            self.is_closed = True
        self.release(term)
        yield Until(self.changes, lambda: self.is_closed or term not in self.terms)
        yield Until(self.changes, lambda: self.is_closed or not self._pause, self._pause)
        self.enter()

    def _on_elected(self, token: int) -> None:
        self._launch(self, self._kind(self, token, self._slot))


class BaseSelector:
    def __init__(self, entrant: Entrant) -> None:
        self._entrant = entrant

    def _wait_closed(self) -> Steps[None]:
        entrant = self._entrant
        if entrant.connection.is_forked():
            entrant.connection.check()
        yield Until(entrant.changes, entrant.is_finished)
        if entrant.error:
            raise entrant.error
