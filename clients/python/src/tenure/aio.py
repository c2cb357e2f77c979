"""The API for asyncio. Times are in seconds.

Renewals run on a thread, so a busy event loop ends no term. They stop while the loop has hung for 10 s or for two
leases, whichever is longer.

What a term's work starts with `asyncio.to_thread` or `run_in_executor` holds the term until it has returned, even if
the work is cancelled.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tenure import _checkpoint
from tenure._base import AnyEntrant, BaseClient
from tenure._closing import close
from tenure._executors import follow_calls
from tenure._latch import BaseLatch, LatchEntrant
from tenure._mailbox import Listener, Submit
from tenure._observer import BaseObserver, S
from tenure._options import Candidate
from tenure._pool import log
from tenure._schedule import Schedule, period_of
from tenure._selector import BaseSelector, TaskEntrant
from tenure._spread import Member
from tenure._term import BaseTerm, TermEntrant, close_entrant, work_here
from tenure._values import Checkpoint, Event, Failed, Group, Observation, Overview, Participant
from tenure._waiting import call_soon, run

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Client", "Latch", "Observer", "Selector", "Term"]

# An event loop holds its tasks only weakly.
_tasks: set[asyncio.Task[None]] = set()


class _Closing:
    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Term(BaseTerm):
    """See `tenure.Term`."""

    async def wait(self, timeout: float | None = None) -> bool:
        """Sleeps until the work must stop, or for the timeout. Returns whether it must stop."""
        return await run(self._wait(timeout))

    async def checkpoint(self) -> str | None:
        return await run(_checkpoint.read(self))

    async def save(self, value: str) -> None:
        await run(_checkpoint.save(self, value))


class Latch(BaseLatch, _Closing):
    """See `tenure.Latch`."""

    async def wait(self, timeout: float | None = None) -> bool:
        return await run(self._entrant.wait_for_term(timeout))

    async def run_if_leader(self, work: Callable[[Term], Awaitable[object]]) -> bool:
        """If the latch leads, awaits `work` and holds the term meanwhile. It is not cancelled: watch `term.wait()`."""
        with self._entrant.hold(Term) as term:
            if term:
                await work(term)
            return term is not None

    async def close(self) -> None:
        await run(close_entrant(self._entrant, wait=True))


class Selector(BaseSelector, _Closing):
    """See `tenure.Selector`."""

    async def wait_closed(self) -> None:
        await run(self._wait_closed())

    async def close(self) -> None:
        await run(close_entrant(self._entrant, wait=True))


class Observer(BaseObserver[S]):
    """See `tenure.Observer`."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> S:
        if observation := await run(self._next()):
            return observation
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


Task = Callable[[Term], Awaitable[object]]


class Client(BaseClient, _Closing):
    """See `tenure.Client`."""

    async def ready(self, timeout: float | None = None) -> None:
        await run(self._ready(timeout))

    @contextlib.asynccontextmanager
    async def lead(
        self, group: str, *, timeout: float | None = None, **candidate: Unpack[Candidate]
    ) -> AsyncIterator[Term]:
        """Waits for a term, and holds it until the block ends. The block is not cancelled: watch `term.wait()`."""
        entrant = TermEntrant(self._connection, self._join(group, candidate), Term)
        try:
            yield await run(self._enter(entrant).win(timeout))
        finally:
            await run(entrant.resign())

    def latch(
        self, group: str, on_event: Callable[[Event], object] | None = None, **candidate: Unpack[Candidate]
    ) -> Latch:
        """Joins a group. `on_event`, a plain function such as a queue's `put_nowait`, is called on this event loop."""
        join = self._join(group, candidate)
        return Latch(self._enter(LatchEntrant(self._connection, join, on_event, _on_this_loop(on_event))))

    def select(self, group: str, task: Task, *, requeue: bool = True, **candidate: Unpack[Candidate]) -> Selector:
        """Runs `task` on this event loop in each term, and cancels it when the work must stop."""
        join = self._join(group, candidate)
        return Selector(self._enter(TaskEntrant(self._connection, join, Term, _launcher(task), requeue)))

    def every(
        self,
        group: str,
        seconds: float,
        job: Callable[[Term, datetime], Awaitable[object]],
        **candidate: Unpack[Candidate],
    ) -> Selector:
        """See `tenure.Client.every`. The job is not cancelled when it must stop, since nobody would repeat its tick."""
        period, join = period_of(seconds, candidate), self._join(group, candidate)

        async def task(term: Term) -> None:
            schedule = Schedule(term, period)
            while tick := await run(schedule.claim()):
                try:
                    await job(term, tick)
                except Exception:
                    log.exception("the job of %r failed", group)

        launch = _launcher(task, is_cancelled_on_stop=False)
        return Selector(self._enter(TaskEntrant(self._connection, join, Term, launch, requeue=True)))

    def spread(self, name: str, shards: int, task: Task, **candidate: Unpack[Candidate]) -> Selector:
        join = self._join_set(name, shards, candidate)
        return Selector(self._enter(Member(self._connection, join, Term, _launcher(task))))

    def observe(
        self, group: str, on_change: Callable[[Observation | Failed], object] | None = None
    ) -> Observer[Observation]:
        return Observer(self._connection, group, False, on_change, _on_this_loop(on_change))

    def observe_prefix(
        self, prefix: str, on_change: Callable[[Overview | Failed], object] | None = None
    ) -> Observer[Overview]:
        return Observer(self._connection, prefix, True, on_change, _on_this_loop(on_change))

    async def leader(self, group: str) -> Participant | None:
        return await run(self._lookups.leader(group))

    async def participants(self, group: str) -> list[Participant]:
        return await run(self._lookups.participants(group))

    async def groups(self, prefix: str = "") -> list[Group]:
        return await run(self._lookups.groups(prefix))

    async def check_token(self, group: str, token: int) -> bool:
        return await run(self._lookups.check_token(group, token))

    async def checkpoint(self, group: str) -> Checkpoint | None:
        return await run(self._lookups.checkpoint(group))

    async def transfer(self, group: str, to: str = "", *, timeout: float = 30) -> Participant | None:
        return await run(self._lookups.transfer(group, to, timeout))

    async def evict(self, group: str, candidate: str, *, timeout: float = 30) -> None:
        await run(self._lookups.evict(group, candidate, timeout))

    async def call(self, request: Message, *, timeout: float = 30) -> Any:
        return await run(self._lookups.call(request, timeout))

    async def close(self) -> None:
        await run(close(self._connection))

    def _enter(self, entrant: AnyEntrant) -> AnyEntrant:
        self._connection.check()
        loop = asyncio.get_running_loop()
        follow_calls(loop)
        with self._connection.lock:
            self._connection.watchdog.watch(loop, entrant)
        return super()._enter(entrant)


def _on_this_loop(listener: Listener | None) -> Submit:
    if inspect.iscoroutinefunction(listener):
        raise TypeError("a listener must be a plain function, such as a queue's put_nowait")
    return functools.partial(call_soon, asyncio.get_running_loop()) if listener else lambda job: None


def _launcher(task: Task, is_cancelled_on_stop: bool = True) -> Callable[[TaskEntrant[Term], Term], None]:
    loop = asyncio.get_running_loop()

    def start(entrant: TaskEntrant[Term], term: Term) -> None:
        serving = loop.create_task(_serve(task, entrant, term, is_cancelled_on_stop))
        _tasks.add(serving)
        serving.add_done_callback(_tasks.discard)

    return lambda entrant, term: call_soon(loop, lambda: start(entrant, term))


async def _serve(task: Task, entrant: TaskEntrant[Term], term: Term, is_cancelled_on_stop: bool) -> None:
    is_due = entrant.is_due(term)

    async def work() -> None:
        if is_due:
            await task(work_here(term))

    working, stopping = asyncio.create_task(work()), asyncio.create_task(term.wait())
    if is_cancelled_on_stop:
        # A loop that shuts down cancels both, and a second cancellation would cut the cleanup of the work short.
        stopping.add_done_callback(lambda done: done.cancelled() or working.cancel())
    try:
        await asyncio.wait([working])
    except asyncio.CancelledError:  # The event loop is shutting down.
        entrant.close()
        await asyncio.wait([working])
        raise
    finally:
        stopping.cancel()
        if working.done():
            await run(entrant.finish(term, is_due, None if working.cancelled() else working.exception()))
