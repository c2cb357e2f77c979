"""Gives the session and the watch their lock, their timer and their sockets, on a thread where no user code runs."""

from __future__ import annotations

import functools
import os
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from grpc import StatusCode

from tenure import _fork
from tenure._channel import Channel
from tenure._clock import MILLISECOND, SECOND, earliest, now
from tenure._discovery import Discovery
from tenure._error import Closed, TenureError
from tenure._link import Link
from tenure._lookups import Lookups
from tenure._options import Options
from tenure._pool import Pool, log, start_thread
from tenure._session import Session
from tenure._streams import session_call, watch_call
from tenure._waiting import Changes
from tenure._watch import News, Watch
from tenure._watchdog import Watchdog

if TYPE_CHECKING:
    from tenure._term import Entrant


class Connection:
    """Read its state under `lock`, and change it through `do`."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.session, self.watch = Session(options.config), Watch(options.config)
        self.lock = threading.RLock()  # Reentrant, since a signal handler may ask who leads.
        self.entrants: dict[int, Entrant] = {}  # By the keys of their seats.
        self.members: set[Entrant] = (
            set()
        )  # Each stays until it is closed, its work has returned and its seats are gone.
        self.inboxes: dict[int, Callable[[News], None]] = {}
        self.channels: dict[Channel, int] = {}  # With what the selector watches each for.
        self.is_closing = self.has_warned_of_tie = False
        self.error: TenureError | None = None  # Why it has ended for good.
        self.changes = Changes()  # For the first lease and the end.
        self.pool, self.watchdog, self.discovery = Pool(), Watchdog(options.config.lease), Discovery(self)
        self.lookups = Lookups(self)
        self._pid = os.getpid()
        self._actions: deque[Callable[[], object]] = deque()
        self._streams: dict[tuple[Link, int], Channel] = {}
        self._is_busy = self._is_sending = self._is_paused = False
        self._alarm = 0  # When the thread will wake by itself. It is zero while the thread is awake.
        self._has_rung = False
        self._tick_at = self._burst_until = 0
        self._selector = selectors.DefaultSelector()
        self._bell, self._ear = socket.socketpair()
        self._selector.register(self._ear, selectors.EVENT_READ)
        start_thread("connection", self._run)

    def is_forked(self) -> bool:
        """Whether this is a child's copy. It must take no lock: the thread that held it was not copied."""
        return os.getpid() != self._pid

    def is_locked_here(self) -> bool:
        """Whether this thread holds the lock. User code can find that only in a signal handler or a finalizer."""
        try:
            threading.Condition(self.lock).notify()
        except RuntimeError:
            return False
        return True

    def check(self, is_new_work: bool = False) -> None:
        if self.is_forked():
            raise Closed(f"this client belongs to the parent process; {_fork.ADVICE}")
        if self.error:
            raise self.error.with_traceback(None)
        if is_new_work and self.is_closing:
            raise Closed()

    def token(self, key: int, is_held: bool) -> int | None:
        if self.is_forked():
            return None
        # Reading the clock under the lock keeps a renewal with an earlier reading from undoing a "no".
        with self.lock:
            return self.session.token(now(), key, is_held)

    def trouble(self) -> TenureError | None:
        """What keeps the client from a broker, or else from a group, for now."""
        with self.lock:
            return self.session.link.trouble or self.discovery.trouble or self.session.seats.refusal()

    def do(self, action: Callable[[], object]) -> None:
        """Runs the action under the lock, and carries out what follows from it, on the caller's thread.

        Within another action, such as one that a signal handler has interrupted, it takes its turn after that.
        """
        if self.is_forked():
            return
        # If an interrupt ends the wait for the lock, the next caller runs the action, so that no release is lost.
        self._actions.append(action)
        with self.lock:
            if self._is_busy:
                return
            try:
                self._is_busy = True
                while self._actions:
                    self._actions.popleft()()
                    if not self._actions:
                        self._carry_out()
            except BaseException as cause:
                # What a signal handler raises can cut an action short too. A send cut short costs only its stream.
                if not self._is_sending:
                    self._give_up(cause)
                raise
            finally:
                self._is_busy = self._is_sending = False

    def warn(self, message: str) -> None:
        """Logs on a worker, since a log's handlers are user code."""
        self.pool.submit(lambda: log.warning("%s", message))

    def _carry_out(self) -> None:
        session, watch = self.session, self.watch
        if session.link.orders or watch.link.orders:
            self._obey()
        # The first change of a burst is sent from the caller's thread. The connection's thread batches the others.
        is_batched = self._alarm and now() < self._burst_until
        if not is_batched:
            self._is_sending = True
            for channel in self.channels:
                channel.flush()
            self._is_sending = False
        while session.seats.notices:
            notice = session.seats.notices.popleft()
            self.entrants[notice.key].apply(notice)
        if session.outcome and not self.error:
            self._end(session.outcome)
        while watch.news:
            number, news = watch.news.popleft()
            if inbox := self.inboxes.get(number):
                inbox(news)
        if session.has_had_lease:
            self.changes.notify()
        if self._alarm:
            self._burst_until = now() + MILLISECOND
            if not self._has_rung and (is_batched or self._is_thread_needed()):
                self._bell.send(b"!")
                self._has_rung = True

    def _obey(self) -> None:
        for link, new_call in (self.session.link, session_call), (self.watch.link, watch_call):
            while link.orders:
                order = link.orders.popleft()
                if isinstance(order, TenureError):
                    self.warn(f"{order} (still trying)")
                elif order.address:
                    self.discovery.refresh()
                    channel = self._streams[link, order.attempt] = self.discovery.connect(order.address)
                    channel.start(new_call(self, channel, order.attempt, order.address))
                else:
                    self._streams.pop((link, order.attempt)).close()

    def _end(self, error: TenureError) -> None:
        self.error = error
        self.watch.refuse_all(error)
        for entrant in list(self.members):
            entrant.end(error)
        for channel in self.channels:
            channel.close(error)
        self.changes.notify()
        self.discovery.changes.notify()
        self.pool.close()

    def _give_up(self, cause: BaseException) -> None:
        """Ends every term without the session's help, since the failure may have left that half changed."""
        if self.error:
            return
        error = TenureError(f"the client failed: {cause!r}", StatusCode.INTERNAL)
        error.__cause__ = cause
        self.pool.submit(lambda: log.error("giving up", exc_info=error))
        self.session = Session(self.options.config)
        self.session.finish(now(), error)
        self._end(error)
        self._carry_out()

    def _next_alarm(self) -> int:
        return earliest(self.session.poll_timeout(), self.watch.poll_timeout(), self._tick_at) or 1

    def _is_thread_needed(self) -> bool:
        has_changed = any(channel.interest() != watched for channel, watched in self.channels.items())
        return has_changed or self.error is not None or self._next_alarm() < self._alarm

    def _run(self) -> None:
        while not self.error:
            if self.is_forked():
                # Under gevent this is a greenlet, which a fork copies. It must leave the parent's sockets alone, and
                # if it returned, `threading` would print an error about a thread that it does not know.
                threading.Event().wait()
            try:
                self._turn()
            except Exception as cause:
                with self.lock:
                    self._give_up(cause)
        with self.lock, self._selector, self._bell, self._ear:
            self._alarm = 0
            self._update_selector()

    def _turn(self) -> None:
        with self.lock:
            self._update_selector()
            alarm = self._alarm = self._next_alarm()
        ready = self._selector.select(0 if self.error else max(alarm - now(), 0) / SECOND)
        self.do(functools.partial(self._wake, ready, alarm))

    def _wake(self, ready: list[tuple[selectors.SelectorKey, int]], alarm: int) -> None:
        self._alarm = 0
        # If this thread was held up, answers may be waiting. Reading them first saves a needless search.
        for key, _ in ready:
            if key.data:
                key.data.read()
            else:
                self._ear.recv(1024)
                self._has_rung = False
        if alarm <= now():
            self._tick()

    def _update_selector(self) -> None:
        for channel, watched in list(self.channels.items()):
            if channel.wire and (wanted := channel.interest()) != watched:
                if watched:
                    self._selector.unregister(channel.wire.socket)
                if wanted:
                    self._selector.register(channel.wire.socket, wanted, channel)
                self.channels[channel] = wanted
            if channel.is_closed:
                del self.channels[channel]
                if channel.wire:
                    channel.wire.close()

    def _tick(self) -> None:
        session, watchdog = self.session, self.watchdog
        self._tick_at = now() + SECOND
        self.pool.retry()
        if orphans := [part for entrant in watchdog.tick(now()) if entrant in self.members for part in entrant.parts()]:
            self._abandon(orphans)
        limit = f"{watchdog.limit / SECOND:g} s"
        if watchdog.exit_hangs(now()):
            self.warn(f"the process has been exiting for {limit}; not renewing")
            session.finish(now(), Closed("the process is exiting"))
        was_paused, self._is_paused = self._is_paused, watchdog.loop_hangs(now())
        if self._is_paused:
            session.link.stop()  # Without a stream, the lease runs out.
            if not was_paused:
                self.warn(f"the event loop has hung for {limit}; not renewing until it runs")
        elif was_paused:
            session.start(now())
        session.handle_timeout(now())
        self.watch.handle_timeout(now())

    def _abandon(self, entrants: list[Entrant]) -> None:
        """Their event loop is closed. Other threads may have been told "yes", so the stop margin still applies."""

        def leave() -> None:
            time.sleep(self.options.config.stop_margin / SECOND)
            for entrant in entrants:
                entrant.release_all()

        for entrant in entrants:
            entrant.abandon()
        self.pool.submit(leave)
