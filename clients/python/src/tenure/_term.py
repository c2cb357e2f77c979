"""Terms, and the entrants that they come from. An *entrant* is the user's side of one seat after another in a group."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from grpc import StatusCode

from tenure._clock import SECOND, now
from tenure._connection import Connection
from tenure._error import Closed, TenureError, check_size
from tenure._seat import Notice
from tenure._values import Reason
from tenure._waiting import Changes, Steps, Until, countdown
from tenure.v1 import leadership_pb2 as pb

# However short the limit of a wait, a broker gets this many seconds to say who leads.
_TIME_TO_ANSWER = 5

# The terms whose work runs here, and the entrant whose listener does. Closing must not wait for them.
_own_terms: contextvars.ContextVar[tuple[BaseTerm, ...]] = contextvars.ContextVar("own_terms", default=())
listening_to: contextvars.ContextVar[object] = contextvars.ContextVar("listening_to", default=None)


class BaseTerm:
    def __init__(self, entrant: Entrant, token: int, slot: int | None) -> None:
        self.group: str = entrant.join.group if slot is None else f"{entrant.join.group}/{slot}"
        self.slot: int | None = slot
        self.token: int = token
        self._entrant, self._key = entrant, entrant.key
        self._reason: Reason | None = None
        self._is_released = False
        self._calls: set[Future[Any]] = set()  # What its work has running in executors. The broker waits for these too.
        entrant.terms.append(self)

    def is_valid(self) -> bool:
        """Do I lead? Answered from the clock, without I/O. Once false, it stays false."""
        return not self._is_released and self._entrant.connection.token(self._key, is_held=True) == self.token

    @property
    def reason(self) -> Reason | None:
        """Why the work must stop; None until it must."""
        is_valid = self.is_valid()
        return self._reason or (None if is_valid else Reason.EXPIRED)

    @property
    def stopping(self) -> bool:
        """Whether the work must stop. The term may stay valid for a little longer."""
        return self.reason is not None

    def publish(self, value: str) -> None:
        """Replaces the value that observers see."""
        self._entrant.publish(value)

    def _wait(self, timeout: float | None) -> Steps[bool]:
        return (yield Until(self._entrant.changes, lambda: self.stopping, timeout))


T = TypeVar("T", bound=BaseTerm)


def work_here(term: T) -> T:
    """Notes that the calling thread or task does the term's work, until the term is released."""
    _own_terms.set((*terms_here(), term))
    return term


def terms_here() -> list[BaseTerm]:
    return [term for term in _own_terms.get() if not term._is_released]


class Entrant:
    """Any thread may call `enter`, `publish`, `release` and `close`. The connection calls `apply` and `end`."""

    is_latch = False

    def __init__(self, connection: Connection, join: pb.Join) -> None:
        self.connection, self.join = connection, join
        self.changes = Changes()
        self.key = 0  # Of its latest seat.
        self.terms: list[BaseTerm] = []  # One for each piece of work that has not returned.
        self.is_closed = False
        self.error: Exception | None = None  # Why it is closed, unless the user asked for that.
        self._slot: int | None = None  # Of its latest term.
        self._seats = 0  # How many are not gone yet.

    def enter(self) -> None:
        self.connection.do(self._enter)

    def publish(self, value: str) -> None:
        connection = self.connection
        if connection.is_forked():
            connection.check()
        if oversize := check_size("value", value, connection.session.limits.value_bytes):
            raise oversize

        def publish() -> None:
            self.join.value = value  # For later seats.
            connection.session.publish(now(), self.key, value)

        connection.do(publish)

    def release(self, term: BaseTerm) -> None:
        """Says that the term's work has returned. The broker hears of it when the work's calls have returned too.

        The term turns invalid at once, since such a call may run for as long as it is valid.
        """

        def release() -> None:
            if not term._is_released:
                term._reason, term._is_released = term._reason or Reason.RESIGNED, True
                self._hand_back(term)

        if term._calls:  # The caller is done with the term, so a close from here may wait for the calls.
            _own_terms.set(tuple(own for own in _own_terms.get() if own is not term))
        self.connection.do(release)

    def hold_for(self, term: BaseTerm, call: Future[Any]) -> None:
        """Keeps the successor waiting until the call is done, even if the term is released before that."""

        def hold() -> None:
            if not term._is_released:
                term._calls.add(call)

        def let_go() -> None:
            if call in term._calls:
                term._calls.remove(call)
                if term._is_released:
                    self._hand_back(term)

        try:
            self.connection.do(hold)
        finally:
            call.add_done_callback(lambda _: self.connection.do(let_go))

    def release_all(self) -> None:
        """Closes it, and releases the terms of work that can never return."""
        self.close()
        for term in list(self.terms):
            self.release(term)

    def close(self) -> None:
        self.is_closed = True
        self.connection.do(self._resign)

    def abandon(self) -> None:
        """Tells the work to stop, and keeps the seat for now."""
        self.is_closed = True
        for term in self.terms:
            term._reason = term._reason or Reason.RESIGNED
        self.changes.notify()

    def parts(self) -> list[Entrant]:
        """Itself, and for a spread its shards."""
        return [self]

    def is_finished(self) -> bool:
        """Whether closing has no more work to wait for. It waits for that without a limit."""
        return self.is_closed and not self.terms

    def is_settled(self) -> bool:
        """Whether closing has nothing at all to wait for."""
        return not self._seats

    def apply(self, notice: Notice) -> None:
        if notice.kind == "slot":
            self._slot = notice.shard
        elif notice.kind == "elected":
            self._on_elected(notice.token)
        elif notice.kind == "stop":
            self._on_stop(notice.token, notice.reason)
        elif notice.kind == "warn":
            self.connection.warn(f"{notice.error} (still trying)")
        elif notice.kind == "dismissed" and notice.error and not isinstance(notice.error, Closed):
            self._on_failure(notice.error)
        elif notice.kind == "gone":
            del self.connection.entrants[notice.key]
            self._seats -= 1
        self._changed()

    def end(self, error: TenureError) -> None:
        """The client is over. If its session broke, no notice has said so."""
        for term in self.terms:
            term._reason = term._reason or Reason.EXPIRED
        self._on_failure(error)
        self._seats = 0
        self._changed()

    def _enter(self) -> None:
        connection = self.connection
        if connection.is_closing or connection.error:
            self.is_closed, self.error = True, self.error or (None if connection.is_closing else connection.error)
        if not self.is_closed:
            self._take_seat(connection.session.enter(now(), self.join, self.is_latch))
        self._changed()

    def _take_seat(self, key: int) -> None:
        self.key = key
        self.connection.members.add(self)
        self.connection.entrants[key] = self
        self._seats += 1

    def _resign(self) -> None:
        self.connection.session.resign(now(), self.key)
        self._changed()

    def _hand_back(self, term: BaseTerm) -> None:
        if not term._calls:
            self.terms.remove(term)
            self.connection.session.release(now(), term._key, term.token)
        self._changed()

    def _on_elected(self, token: int) -> None:
        raise NotImplementedError

    def _on_stop(self, token: int, reason: Reason) -> None:
        for term in self.terms:
            term._reason = term._reason or reason

    def _on_failure(self, error: TenureError) -> None:
        if not self.is_closed:
            self.connection.warn(f"no longer a candidate in {self.join.group!r}: {error}")
            # Its seat is dismissed already. Resigning it as well would cut a latch's stop margin short.
            self.is_closed, self.error = True, error

    def _changed(self) -> None:
        if self.is_finished() and not (self._seats or self.terms):
            self.connection.members.discard(self)
        self.changes.notify()


class TermEntrant(Entrant, Generic[T]):
    """Waits for one term, which its caller holds until `resign`."""

    def __init__(self, connection: Connection, join: pb.Join, kind: type[T]) -> None:
        super().__init__(connection, join)
        self._kind = kind
        self._won: T | None = None

    def win(self, timeout: float | None) -> Steps[T]:
        if timeout is None:
            yield Until(self.changes, self._is_decided)
        elif not (yield Until(self.changes, self._is_decided, timeout)):
            yield from self._await_answer(timeout)
        if self.is_closed or not self._won:
            raise self.error or Closed()
        return work_here(self._won)

    def resign(self) -> Steps[None]:
        """Leaves the queue. After a term that no call holds, it also waits up to a lease for the broker to confirm."""
        self._give_up()
        if self._won and not self._won._calls and may_wait_for(self.connection, ()):
            yield Until(self.changes, self.is_settled, self.connection.options.config.lease / SECOND)

    def is_finished(self) -> bool:
        """The holder is not the client's to wait for without a limit: it may be waiting for the close."""
        return self.is_closed

    def _is_decided(self) -> bool:
        return self._won is not None or self.is_closed

    def _is_behind(self) -> bool:
        """What a broker has said is outdated once the lease has run out."""
        with self.connection.lock:
            session = self.connection.session
            return session.deadline is not None and now() < session.deadline and session.seats.is_waiting(self.key)

    def _await_answer(self, timeout: float) -> Steps[None]:
        """The limit has passed. This raises, unless the entrant is elected or refused before it is told to wait."""
        group, rest = self.join.group, max(_TIME_TO_ANSWER - timeout, 0)
        is_answered = yield Until(self.changes, lambda: self._is_decided() or self._is_behind(), rest)
        if self._is_decided():
            return
        if is_answered:
            raise TimeoutError(f"another still leads {group!r} after {timeout} s")
        cause = self.connection.trouble()
        message = f"no broker has said who leads {group!r}" + (f": {cause}" if cause else "")
        raise TenureError(message, StatusCode.UNAVAILABLE) from cause

    def _give_up(self) -> None:
        def give_up() -> None:
            self.close()
            if self._won:
                self.release(self._won)

        self.connection.do(give_up)

    def _on_elected(self, token: int) -> None:
        self._won = self._kind(self, token, self._slot)


def may_wait_for(connection: Connection, entrants: Collection[Entrant]) -> bool:
    """False in those entrants' own work, in a forked child, and in a signal handler that interrupts the client."""
    in_own_work = any(term._entrant in entrants and term in term._entrant.terms for term in _own_terms.get())
    return not (in_own_work or connection.is_forked() or connection.is_locked_here())


def wait_for(connection: Connection, entrants: Collection[Entrant]) -> Steps[Callable[[], float | None]]:
    """Waits for closed entrants' work, then up to a lease for the broker and listeners. Returns that countdown."""

    def is_given_up() -> bool:
        """A task that does not return must not hold up an exit once the client has stopped renewing."""
        return connection.error is not None and connection.watchdog.is_exiting()

    others = [entrant for entrant in entrants if entrant is not listening_to.get()]
    for entrant in others:
        yield Until(entrant.changes, lambda: entrant.is_finished() or is_given_up())  # noqa: B023
    left = countdown(connection.options.config.lease / SECOND)
    for entrant in others:
        yield Until(entrant.changes, entrant.is_settled, left())
    return left


def close_entrant(entrant: Entrant, wait: bool) -> Steps[None]:
    entrant.close()
    if wait and may_wait_for(entrant.connection, entrant.parts()):
        yield from wait_for(entrant.connection, [entrant])
