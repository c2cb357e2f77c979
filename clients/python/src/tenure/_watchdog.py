"""Renewals run on a thread of their own, so they could outlive the program that they speak for. This notices that."""

from __future__ import annotations

import asyncio
import threading
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tenure._clock import SECOND
from tenure._waiting import call_soon

if TYPE_CHECKING:
    from tenure._term import Entrant


def _have_threads_ended() -> bool:
    """Whether the program's threads have all ended, so that only exit handlers and daemon threads still run."""
    # Where Python is embedded, the thread that counts as the main one may end long before the process does.
    shutting_down = getattr(threading, "_SHUTTING_DOWN", False)
    return shutting_down and not any(thread.is_alive() and not thread.daemon for thread in threading.enumerate())


@dataclass
class _Watch:
    entrants: weakref.WeakSet[Entrant] = field(default_factory=weakref.WeakSet)
    asked_at: int | None = None  # When the loop was given a callback that it has not run yet.

    def answer(self) -> None:
        self.asked_at = None


class Watchdog:
    """Its methods need the connection's lock."""

    def __init__(self, lease: int) -> None:
        self.limit = max(2 * lease, 10 * SECOND)
        self._loops: dict[asyncio.AbstractEventLoop, _Watch] = {}
        self._exit_began: int | None = None

    def watch(self, loop: asyncio.AbstractEventLoop, entrant: Entrant) -> None:
        if loop not in self._loops:
            self._loops[loop] = _Watch()
        self._loops[loop].entrants.add(entrant)

    def tick(self, now: int) -> list[Entrant]:
        """Returns the entrants whose event loop has been closed since the last tick."""
        if _have_threads_ended():
            self.begin_exit(now)
        orphans: list[Entrant] = []
        for loop, watch in list(self._loops.items()):
            if loop.is_closed():
                orphans += self._loops.pop(loop).entrants
            elif watch.asked_at is None:
                watch.asked_at = now
                call_soon(loop, watch.answer)
        return orphans

    def begin_exit(self, now: int) -> None:
        if self._exit_began is None:
            self._exit_began = now

    def is_exiting(self) -> bool:
        return self._exit_began is not None or _have_threads_ended()

    def stranded(self) -> list[Entrant]:
        """The entrants whose event loop is not running."""
        return [entrant for loop, watch in self._loops.items() if not loop.is_running() for entrant in watch.entrants]

    def exit_hangs(self, now: int) -> bool:
        return self._is_overdue(now, self._exit_began)

    def loop_hangs(self, now: int) -> bool:
        """Whether an event loop that has candidates has run no callback for the limit."""
        overdue = (watch for watch in self._loops.values() if self._is_overdue(now, watch.asked_at))
        return any(entrant.terms or not entrant.is_finished() for watch in overdue for entrant in watch.entrants)

    def _is_overdue(self, now: int, since: int | None) -> bool:
        return since is not None and now >= since + self.limit
