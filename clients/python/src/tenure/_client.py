"""The API for threads. Times are in seconds."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tenure import _checkpoint
from tenure._base import BaseClient
from tenure._closing import close
from tenure._latch import BaseLatch, LatchEntrant
from tenure._observer import BaseObserver, S
from tenure._options import Candidate
from tenure._pool import log
from tenure._schedule import Schedule, period_of
from tenure._selector import BaseSelector, TaskEntrant
from tenure._spread import Member
from tenure._term import BaseTerm, TermEntrant, close_entrant, work_here
from tenure._values import Checkpoint, Event, Failed, Group, Observation, Overview, Participant
from tenure._waiting import block

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class _Closing:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Term(BaseTerm):
    """One unbroken period of leading. The successor starts when it is released or its lease has run out."""

    def wait(self, timeout: float | None = None) -> bool:
        """Sleeps until the work must stop, or for the timeout. Returns whether it must stop."""
        return block(self._wait(timeout))

    def checkpoint(self) -> str | None:
        """The value that was last saved in this group, or None. No save of an earlier term takes effect afterwards."""
        return block(_checkpoint.read(self))

    def save(self, value: str) -> None:
        """Replaces the group's checkpoint with up to 4,096 bytes, and returns when they are on the store's disk.

        Like `checkpoint`, it works after the stop signal too, and keeps trying while no broker is available. The
        error's code is `ABORTED` once the term is over. A save that has failed may still have taken effect, but never
        after a later save or a successor's read.
        """
        block(_checkpoint.save(self, value))


class Latch(BaseLatch, _Closing):
    """A candidate that queues again after each loss, until it is closed."""

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the lead, and returns False on a timeout. Raises once the latch is closed, evicted or refused."""
        return block(self._entrant.wait_for_term(timeout))

    def run_if_leader(self, work: Callable[[Term], object]) -> bool:
        """If the latch leads, calls `work` here and holds the term until it returns. Returns whether it ran."""
        with self._entrant.hold(Term) as term:
            if term:
                work(term)
            return term is not None

    def close(self, wait: bool = True) -> None:
        """Resigns as soon as no `run_if_leader` work runs.

        It waits for that work, then up to a lease for the broker and the listener, unless `wait` is false or the work
        calls this.
        """
        block(close_entrant(self._entrant, wait))


class Selector(BaseSelector, _Closing):
    """Runs a task in each term of a group, or of a spread's groups."""

    def wait_closed(self) -> None:
        """Waits until no task will run again. Raises an eviction, a refusal or, without `requeue`, the task's error."""
        block(self._wait_closed())

    def close(self, wait: bool = True) -> None:
        """Signals the running tasks, then waits for them and the broker, unless `wait` is false or one calls this."""
        block(close_entrant(self._entrant, wait))


class Observer(BaseObserver[S], _Closing):
    """Iterates over the present state and its changes, until it is closed."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> S:
        if observation := block(self._next()):
            return observation
        raise StopIteration


class Client(BaseClient, _Closing):
    """One session with a cluster of brokers. Any thread may use it; a forked child may not."""

    def ready(self, timeout: float | None = None) -> None:
        """Waits for the first lease. Raises `TimeoutError`, or the brokers' refusal."""
        block(self._ready(timeout))

    @contextlib.contextmanager
    def lead(self, group: str, *, timeout: float | None = None, **candidate: Unpack[Candidate]) -> Iterator[Term]:
        """Waits for a term, and holds it until the `with` block ends.

        It raises `TimeoutError` if another still leads after the timeout; zero still wins a vacant group. If no broker
        has said who leads within the timeout or 5 s, whichever is longer, it raises `TenureError` with `UNAVAILABLE`.
        """
        entrant = TermEntrant(self._connection, self._join(group, candidate), Term)
        try:
            yield block(self._enter(entrant).win(timeout))
        finally:
            block(entrant.resign())

    def latch(
        self, group: str, on_event: Callable[[Event], object] | None = None, **candidate: Unpack[Candidate]
    ) -> Latch:
        """Joins a group. `on_event` gets one event at a time, in order, on a worker thread."""
        join = self._join(group, candidate)
        return Latch(self._enter(LatchEntrant(self._connection, join, on_event, self._connection.pool.submit)))

    def select(
        self, group: str, task: Callable[[Term], object], *, requeue: bool = True, **candidate: Unpack[Candidate]
    ) -> Selector:
        """Runs `task` on a worker thread in each term; it must return soon after `term.stopping`."""
        join, launch = self._join(group, candidate), functools.partial(_launch, task)
        return Selector(self._enter(TaskEntrant(self._connection, join, Term, launch, requeue)))

    def every(
        self, group: str, seconds: float, job: Callable[[Term, datetime], object], **candidate: Unpack[Candidate]
    ) -> Selector:
        """Calls `job(term, tick)` on a worker thread of the group's leader, at most once for each tick.

        The ticks are the multiples of `seconds` since 1970. A tick runs late if its time finds no leader or a busy one,
        and is dropped when the next is due. The group's checkpoint holds the last tick, so the job must not save.
        """
        period = period_of(seconds, candidate)

        def task(term: Term) -> None:
            schedule = Schedule(term, period)
            while tick := block(schedule.claim()):
                try:
                    job(term, tick)
                except Exception:
                    log.exception("the job of %r failed", group)

        if inspect.iscoroutinefunction(job):
            raise TypeError("a coroutine function needs tenure.aio.Client")
        return self.select(group, task, **candidate)

    def spread(
        self, name: str, shards: int, task: Callable[[Term], object], **candidate: Unpack[Candidate]
    ) -> Selector:
        """Like `select`, for this client's fair share of the groups `name/0` to `name/shards-1`."""
        join = self._join_set(name, shards, candidate)
        return Selector(self._enter(Member(self._connection, join, Term, functools.partial(_launch, task))))

    def observe(
        self, group: str, on_change: Callable[[Observation | Failed], object] | None = None
    ) -> Observer[Observation]:
        """Follows a group's leader. Iterate over the result, or give `on_change`, which needs no thread of its own."""
        return Observer(self._connection, group, False, on_change, self._connection.pool.submit)

    def observe_prefix(
        self, prefix: str, on_change: Callable[[Overview | Failed], object] | None = None
    ) -> Observer[Overview]:
        """Like `observe`, for all groups whose names start with the prefix, as far as this client's rights go."""
        return Observer(self._connection, prefix, True, on_change, self._connection.pool.submit)

    def leader(self, group: str) -> Participant | None:
        """Returns the leader, or None if the group is vacant."""
        return block(self._lookups.leader(group))

    def participants(self, group: str) -> list[Participant]:
        """Returns the leader, then the others in the order in which they are due to lead."""
        return block(self._lookups.participants(group))

    def groups(self, prefix: str = "") -> list[Group]:
        """Lists the groups that have candidates."""
        return block(self._lookups.groups(prefix))

    def check_token(self, group: str, token: int) -> bool:
        """Asks the store whether a token is the group's present term."""
        return block(self._lookups.check_token(group, token))

    def checkpoint(self, group: str) -> Checkpoint | None:
        """Returns a group's checkpoint, or None. A leader uses `term.checkpoint()` instead."""
        return block(self._lookups.checkpoint(group))

    def transfer(self, group: str, to: str = "", *, timeout: float = 30) -> Participant | None:
        """Hands the lead to an id or a handle, or else to the next, once the work has stopped. Returns the leader."""
        return block(self._lookups.transfer(group, to, timeout))

    def evict(self, group: str, candidate: str, *, timeout: float = 30) -> None:
        """Removes a candidate, by id or handle."""
        block(self._lookups.evict(group, candidate, timeout))

    def call(self, request: Message, *, timeout: float = 30) -> Any:
        """Sends a request of `tenure.v1.leadership_pb2` on this client's own connections, and returns the response.

        The call is repeated on another broker only if the last one was unavailable.
        """
        return block(self._lookups.call(request, timeout))

    def close(self) -> None:
        """Tells all work to stop. Each term is released when its work has returned, and no sooner.

        It waits for tasks and for `run_if_leader`, then up to a lease for `lead` blocks and the broker. Called from
        such work, or from a signal handler that interrupts it, it returns at once.
        """
        block(close(self._connection))


def _launch(task: Callable[[Term], object], entrant: TaskEntrant[Term], term: Term) -> None:
    def serve() -> None:
        is_due, failure = entrant.is_due(term), None
        try:
            if is_due:
                task(work_here(term))
        except BaseException as error:
            failure = error
        block(entrant.finish(term, is_due, failure))

    entrant.connection.pool.submit(serve)
