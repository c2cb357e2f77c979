"""A seat holds one candidacy after another in a group. Each kind of seat treats its terms differently."""

from __future__ import annotations

import contextvars
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Generic, TypeVar

from tenure._clock import SECOND
from tenure._connection import Connection
from tenure._errors import Closed, Evicted, InvalidArgument, TenureError
from tenure._pool import log
from tenure._session import Candidacy
from tenure._values import Elected, Event, Failed, Lost, Reason, Waiting
from tenure._waiting import Changes, Steps, Until, countdown
from tenure.v1 import leadership_pb2 as pb

# The seat whose task or callback is running here. Closing must not wait for it, or it would wait for itself.
current_seat: contextvars.ContextVar[Seat | None] = contextvars.ContextVar("current_seat", default=None)

# How many seats are entered or closed before the session's threads get the lock again.
_BATCH = 250


def checked(name: str, text: str, limit: int) -> str:
    """Refuses here what would end the stream that all candidacies share."""
    if len(text.encode()) > limit:
        raise InvalidArgument(f"the {name} is longer than {limit:,} bytes")
    return text


class BaseTerm:
    """One unbroken period of leading."""

    def __init__(self, seat: Seat) -> None:
        self.group: str = seat.group
        self.token: int = seat.candidacy.token
        self._seat = seat
        self._candidacy = seat.candidacy
        self._reason: Reason | None = None

    def is_valid(self) -> bool:
        """Do I lead? Answered from the clock, without I/O. Once false, it stays false."""
        return self._seat.connection.leads(self._candidacy)

    @property
    def reason(self) -> Reason | None:
        """Why the work must stop; None until it must."""
        valid = self.is_valid()
        return self._reason or (None if valid else Reason.EXPIRED)

    @property
    def stopping(self) -> bool:
        """Whether the work must stop. The term may stay valid for a little longer."""
        return self.reason is not None

    def publish(self, value: str) -> None:
        """Replaces the value that observers see."""
        self._seat.publish(value)

    def _wait(self, timeout: float | None) -> Steps[bool]:
        return (yield Until(self._seat.changes, lambda: self.stopping, timeout))


class Seat:
    """The session's `Holder`. `enter`, `close`, `release` and the `on_` methods need the connection's lock."""

    def __init__(self, connection: Connection, registry: dict[Seat, None], join: pb.Join) -> None:
        self.connection = connection
        self.group = join.group
        self.changes = Changes()
        self.term: BaseTerm | None = None
        self.closed = False
        self.error: Exception | None = None
        self.candidacy = Candidacy(join, self, over=True, left=True, gone=True)  # Stands in until it enters.
        self._registry = registry
        self._join = join

    def enter(self) -> None:
        if not self.closed:
            self._registry[self] = None
            self.candidacy = self.connection.session.join(self._join, self)

    def publish(self, value: str) -> None:
        with self.connection.editing() as session:
            self._join.value = checked("value", value, 1024)
            session.publish(self.candidacy, value)

    def close(self) -> None:
        self.closed = True
        self._interrupt(Reason.RESIGNED)

    def release(self) -> None:
        """Lets the successor start."""
        if self.term:
            self.term._reason = self.term._reason or Reason.RESIGNED
        self.connection.session.leave(self.candidacy)
        self.term = None
        if self.closed:
            self._registry.pop(self, None)
        self.changes.notify()

    def finished(self) -> bool:
        """Whether it is closed and its term released. Closing awaits this for as long as a task takes."""
        return self.closed and not self.term

    def settled(self) -> bool:
        """Whether closing has nothing more to wait for."""
        return self.candidacy.gone

    def wait_for_term(self, timeout: float | None) -> Steps[bool]:
        def leads() -> bool:
            term = self.term
            return term is not None and term.is_valid()

        if self.connection.forked:
            self.connection.check()
        in_time = yield Until(self.changes, lambda: self.closed or leads(), timeout)
        if self.closed:
            raise self.error or Closed(f"no longer a candidate in {self.group!r}")
        return in_time

    def on_waiting(self) -> None:
        pass

    def on_elected(self) -> None:
        self.term = self._begin()
        self.changes.notify()

    def on_margin(self) -> None:
        self._interrupt(Reason.EXPIRED)

    def on_stop(self, reason: Reason) -> None:
        self.on_lost(reason, None)

    def on_lost(self, reason: Reason, error: TenureError | None) -> None:
        if reason is Reason.EVICTED:
            error = Evicted(f"evicted from {self.group!r}")
        if error and not self.closed:
            self.error = error
            self.closed = True
            self.connection.warn(f"no longer a candidate in {self.group!r}: {error}")
        self._interrupt(reason)

    def on_gone(self) -> None:
        self.changes.notify()

    def _begin(self) -> BaseTerm:
        return BaseTerm(self)

    def _interrupt(self, reason: Reason) -> None:
        """Signals the term's holder, or queues again if there is none."""
        if self.term:
            self.term._reason = self.term._reason or reason
            self.changes.notify()
        else:
            self.release()
            self.enter()


def in_batches(connection: Connection, seats: Sequence[Seat], change: Callable[[Seat], None]) -> None:
    for start in range(0, len(seats), _BATCH):
        if start:
            time.sleep(0.001)  # The lock is not fair.
        with connection.editing():
            for seat in seats[start : start + _BATCH]:
                change(seat)


def in_own_task(seats: Collection[Seat]) -> bool:
    seat = current_seat.get()
    return isinstance(seat, TaskSeat) and seat.term is not None and seat in seats


def close_seats(
    connection: Connection, seats: Collection[Seat], wait: bool = True
) -> Steps[Callable[[], float | None]]:
    """Ends the seats' terms, then waits up to a lease for the broker. Returns the countdown of that lease."""
    if connection.forked:
        return countdown(0)
    with connection.editing():
        # A spread's roster comes last, and must be left first.
        seats = list(seats)[::-1]
    in_batches(connection, seats, lambda seat: seat.close())
    # Two tasks that both close their spread would wait for each other.
    wait = wait and not in_own_task(seats)
    others = [seat for seat in seats if wait and seat is not current_seat.get()]
    for seat in others:
        yield Until(seat.changes, seat.finished)
    left = countdown(0 if connection.error else connection.session.lease / SECOND)
    for seat in others:
        yield Until(seat.changes, seat.settled, left())
    return left


T = TypeVar("T", bound=BaseTerm)


class TermSeat(Seat, Generic[T]):
    """Waits for one term, which its caller holds."""

    def __init__(self, connection: Connection, registry: dict[Seat, None], join: pb.Join, kind: type[T]) -> None:
        super().__init__(connection, registry, join)
        self.won: T | None = None
        self._kind = kind

    def win(self, timeout: float | None) -> Steps[T]:
        try:
            if not (yield Until(self.changes, lambda: self.won or self.closed, timeout)):
                failure = None if self.connection.session.deadline else self.connection.last_failure
                raise TimeoutError(f"not elected in {self.group!r} within {timeout} s") from failure
            if self.closed or not self.won:
                raise self.error or Closed("the client is closed")
            return self.won
        except BaseException:
            with self.connection.editing():
                self.close()
            raise

    def close(self) -> None:
        super().close()
        self.release()

    def _begin(self) -> T:
        self.won = self._kind(self)
        return self.won


class LatchSeat(Seat):
    """Ends each term at once when it must stop, queues again, and tells a listener."""

    def __init__(
        self,
        connection: Connection,
        registry: dict[Seat, None],
        join: pb.Join,
        listener: Callable[[Event], object] | None,
        submit: Callable[[Callable[[], None]], None],
    ) -> None:
        super().__init__(connection, registry, join)
        self._listener = listener
        self._submit = submit
        self._events: deque[Event] = deque()  # The first is being delivered.

    def settled(self) -> bool:
        return super().settled() and not self._events

    def on_waiting(self) -> None:
        self._tell(Waiting())

    def on_elected(self) -> None:
        super().on_elected()
        self._tell(Elected(self.candidacy.token))

    def on_margin(self) -> None:
        pass

    def on_lost(self, reason: Reason, error: TenureError | None) -> None:
        told = self.error
        super().on_lost(reason, error)
        if isinstance(self.error, TenureError) and not told:
            self._tell(Failed(self.error))

    def _interrupt(self, reason: Reason) -> None:
        if self.term:
            self._tell(Lost(self.term.token, reason))
        self.release()
        self.enter()

    def _tell(self, event: Event) -> None:
        if self._listener:
            self._events.append(event)
            if len(self._events) == 1:
                self._submit(lambda: contextvars.Context().run(self._deliver))

    def _deliver(self) -> None:
        assert self._listener
        current_seat.set(self)
        while not self.connection.forked:
            try:
                self._listener(self._events[0])
            except BaseException:
                log.exception("the listener of %r failed", self.group)
            if self.connection.forked:
                return
            with self.connection.editing():
                self._events.popleft()
                if not self._events:
                    return self.changes.notify()


class TaskSeat(Seat, Generic[T]):
    """Has a task run in each term, and releases the term when the task has returned."""

    def __init__(
        self,
        connection: Connection,
        registry: dict[Seat, None],
        join: pb.Join,
        kind: type[T],
        launch: Callable[[TaskSeat[T], T], None],
        requeue: bool,
        siblings: Sequence[Seat],
    ) -> None:
        super().__init__(connection, registry, join)
        self._kind = kind
        self._launch = launch
        self._requeue = requeue
        self._siblings = siblings
        self._backoff = 0.0

    def on_elected(self) -> None:
        self.term = term = self._kind(self)
        self._launch(self, term)

    def on_lost(self, reason: Reason, error: TenureError | None) -> None:
        super().on_lost(reason, error)
        if self.error and self._siblings:
            dissolve(self._siblings, self.error)

    def finish(self, failure: BaseException | None) -> Steps[None]:
        """Releases the term of a task that has returned or raised, and queues again."""
        if self.connection.forked:
            return
        if failure:
            log.error("the task of %r failed", self.group, exc_info=failure)
        self._backoff = min(max(self._backoff * 2, 0.1), 5) if failure else 0
        with self.connection.editing():
            if not self._requeue:
                self.closed = True
                self.error = self.error or (failure if isinstance(failure, Exception) else None)
            self.release()
            if not failure:
                return self.enter()
        yield Until(self.changes, lambda: self.closed, self._backoff)
        with self.connection.editing():
            self.enter()


class RosterSeat(LatchSeat):
    """A spread's membership. Leading it means nothing."""

    def __init__(self, connection: Connection, registry: dict[Seat, None], join: pb.Join, shards: Sequence[Seat]):
        super().__init__(connection, registry, join, None, lambda job: None)
        self.dissolved = False
        self._shards = shards

    def on_lost(self, reason: Reason, error: TenureError | None) -> None:
        super().on_lost(reason, error)
        if self.error:
            dissolve(self._shards, self.error)


def dissolve(seats: Sequence[Seat], error: Exception) -> None:
    """Ends a whole spread, since the broker counts on each member to stand for every shard."""
    roster = seats[-1]
    assert isinstance(roster, RosterSeat)
    if not roster.dissolved:
        roster.dissolved = True
        roster.error = error
        roster.close()
        roster.connection.pool.submit(lambda: in_batches(roster.connection, seats, lambda seat: seat.close()))
