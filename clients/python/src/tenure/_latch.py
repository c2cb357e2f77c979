"""A latch answers "do I lead?" for work that it cannot see (rule 11 of the contract)."""

import contextlib
from collections.abc import Iterator

from tenure._clock import now
from tenure._connection import Connection
from tenure._error import Closed, TenureError
from tenure._mailbox import Listener, Mailbox, Submit
from tenure._seat import Notice
from tenure._term import Entrant, T, work_here
from tenure._values import Elected, Event, Failed, Lost, Reason, Waiting
from tenure._waiting import Steps, Until
from tenure.v1 import leadership_pb2 as pb


class LatchEntrant(Entrant, Mailbox[Event]):
    is_latch = True

    def __init__(self, connection: Connection, join: pb.Join, listener: Listener | None, submit: Submit) -> None:
        Entrant.__init__(self, connection, join)
        Mailbox.__init__(self, connection, join.group, listener, submit)
        self._announced = 0  # The token of an `Elected` that has no `Lost` yet.
        self._asked_at = 0

    def token(self) -> int | None:
        return None if self.is_closed or self.connection.is_closing else self.connection.token(self.key, is_held=False)

    def ask(self) -> int | None:
        """The token, for a caller that may rely on it for the stop margin."""
        self._refuse_child()
        self._asked_at = now()
        return self.token()

    def relied_on_at(self) -> int:
        """The latest time at which work that holds no term may have been told "yes". A listener's lasts until now."""
        return now() if self._listener else self._asked_at

    def slot(self) -> int | None:
        self._refuse_child()
        with self.connection.lock:
            return self.connection.session.seats.slot(self.key) if self.ask() else None

    def wait_for_term(self, timeout: float | None) -> Steps[bool]:
        in_time = yield Until(self.changes, lambda: self.ask() or self.is_closed, timeout)
        if self.is_closed:
            raise self.error or Closed(f"no longer a candidate in {self.join.group!r}")
        return in_time

    @contextlib.contextmanager
    def hold(self, kind: type[T]) -> Iterator[T | None]:
        """Gives a term that lasts until the block ends, or None if the latch does not lead."""
        self._refuse_child()
        held: list[T] = []

        def take() -> None:
            if self.token() and (token := self.connection.session.hold(now(), self.key)):
                held.append(kind(self, token, self.connection.session.seats.slot(self.key)))

        def give_back() -> None:
            for term in held:
                self.release(term)

        try:
            if self.token():
                # A signal handler that closes the client waits neither under the lock nor for its thread's own work.
                with self.connection.lock:
                    self.connection.do(take)
                    for term in held:
                        work_here(term)
            yield held[0] if held else None
        finally:
            # Within a signal handler `take` may not have had its turn yet, so this must come after it.
            self.connection.do(give_back)

    def abandon(self) -> None:
        self._asked_at = self.relied_on_at()
        self._listener, self._is_delivering = None, False  # Its event loop will deliver nothing more.
        super().abandon()

    def is_idle(self) -> bool:
        """Whether its listener has heard all events."""
        return not self._is_delivering

    def is_settled(self) -> bool:
        return super().is_settled() and self.is_idle()

    def apply(self, notice: Notice) -> None:
        if notice.kind == "waiting":
            self._tell(Waiting())
        super().apply(notice)

    def end(self, error: TenureError) -> None:
        if self._announced:
            self._on_stop(self._announced, Reason.EXPIRED)
        super().end(error)

    def _refuse_child(self) -> None:
        """A silent "no" in each forked worker would leave the work undone."""
        if self.connection.is_forked():
            self.connection.check()

    def _on_elected(self, token: int) -> None:
        self._announced = token
        self._tell(Elected(token))

    def _on_stop(self, token: int, reason: Reason) -> None:
        super()._on_stop(token, reason)
        self._announced = 0
        self._tell(Lost(token, reason))

    def _on_failure(self, error: TenureError) -> None:
        if not self.is_closed:
            self._tell(Failed(error))
        super()._on_failure(error)

    def _tell(self, event: Event) -> None:
        if self._listener:
            self._post(event)
        else:
            self._on_delivered(event)

    def _on_delivered(self, item: Event) -> None:
        """A planned move waits for this."""
        if isinstance(item, Lost) and item.reason is not Reason.RESIGNED:
            self.connection.do(lambda: self.connection.session.listeners_returned(now(), self.key, item.token))

    def _on_idle(self) -> None:
        self.changes.notify()


class BaseLatch:
    def __init__(self, entrant: LatchEntrant) -> None:
        self.group: str = entrant.join.group
        self._entrant = entrant

    def is_leader(self) -> bool:
        """Do I lead? Answered from the clock, without I/O. A "yes" is good for the stop margin."""
        return self._entrant.ask() is not None

    @property
    def token(self) -> int | None:
        """The fencing token while the latch leads, else None."""
        return self._entrant.ask()

    @property
    def slot(self) -> int | None:
        """The slot that a latch with `slots` holds while it leads, else None."""
        return self._entrant.slot()

    def publish(self, value: str) -> None:
        """Replaces the value that observers see."""
        self._entrant.publish(value)
