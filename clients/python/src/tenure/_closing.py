"""Closes a client: when its user asks, or else when the interpreter exits."""

import atexit
import time
import weakref

from tenure._clock import SECOND, now
from tenure._connection import Connection
from tenure._error import Closed
from tenure._latch import LatchEntrant
from tenure._pool import log
from tenure._term import Entrant, may_wait_for, wait_for
from tenure._waiting import Steps, Until, block

connections: weakref.WeakSet[Connection] = weakref.WeakSet()  # Each is kept alive by its thread until it has ended.


def close(connection: Connection) -> Steps[None]:
    entrants = _signal(connection)
    if not may_wait_for(connection, entrants):
        return
    left = yield from wait_for(connection, entrants)
    if not (yield Until(connection.changes, lambda: connection.error, left())) and connection.session.seats.holds:
        log.warning("the client is closed, and goes on leading until its terms are released")


def _signal(connection: Connection) -> set[Entrant]:
    entrants: set[Entrant] = set()

    def signal() -> None:
        entrants.update(connection.members)
        connection.watch.refuse_all(Closed())
        connection.session.close(now())
        for entrant in entrants:
            entrant.close()

    connection.is_closing = True
    connection.do(signal)
    return entrants


class _Departure:
    """A close that nobody has asked for, so nobody vouches for the work of daemon threads.

    Each latch therefore keeps its term until its last "yes" has run out and its listener has heard of the loss.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._held: list[tuple[LatchEntrant, int]] = []  # With the token.
        self._stranded: list[Entrant] = []  # Their event loop has stopped, so their work will never return.
        self._safe_at = 0
        connection.is_closing = True
        connection.do(self._hold)
        _signal(connection)

    def finish(self) -> None:
        connection = self._connection
        time.sleep(max(self._safe_at - now(), 0) / SECOND)
        for entrant in self._stranded:
            entrant.release_all()
        for latch, token in self._held:
            self._release(latch, token)
        block(close(connection))

    def _hold(self) -> None:
        connection = self._connection
        margin = connection.options.config.stop_margin
        connection.watchdog.begin_exit(now())
        for entrant in connection.members:
            if isinstance(entrant, LatchEntrant) and (token := connection.session.seats.hold(entrant.key)):
                self._held.append((entrant, token))
                self._safe_at = max(self._safe_at, entrant.relied_on_at() + margin)
        self._stranded = [part for entrant in connection.watchdog.stranded() for part in entrant.parts()]
        for entrant in self._stranded:
            entrant.abandon()
            if entrant.terms:
                self._safe_at = now() + margin

    def _release(self, latch: LatchEntrant, token: int) -> None:
        connection = self._connection
        # The watchdog ends the client if the exit takes too long.
        block(_until_heard(latch))
        connection.do(lambda: connection.session.release(now(), latch.key, token))


def _until_heard(latch: LatchEntrant) -> Steps[None]:
    yield Until(latch.changes, lambda: latch.is_idle() or latch.connection.error)


@atexit.register
def _resign_at_exit() -> None:
    """Spares the successors the wait for the lease. All work is told to stop before any is waited for."""
    live = [connection for connection in list(connections) if not (connection.is_forked() or connection.error)]
    for departure in [_Departure(connection) for connection in live]:
        departure.finish()
