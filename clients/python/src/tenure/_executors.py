"""Makes a term outlast the calls that its work has handed to an executor, as `asyncio.to_thread` does.

A cancellation ends the wait for such a call, while the call runs on. asyncio has no hook that shows these calls, so
this wraps `run_in_executor` on each event loop that has candidates.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from tenure._term import BaseTerm, terms_here

_wrapped: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


def follow_calls(loop: asyncio.AbstractEventLoop) -> None:
    if loop in _wrapped:
        return
    _wrapped.add(loop)
    plain = loop.run_in_executor

    def run_in_executor(executor: Executor | None, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        if not (terms := terms_here()):
            return plain(executor, func, *args)
        if executor is not None:
            return plain(_Holding(executor, terms), func, *args)

        # The loop hides its default executor, so this future stands in for the executor's own.
        call: Future[None] = Future()

        def run() -> Any:
            if not call.set_running_or_notify_cancel():
                return None
            try:
                return func(*args)
            finally:
                call.set_result(None)

        try:
            _hold(terms, call)
            result: asyncio.Future[Any] = plain(None, run)
        except BaseException:
            call.cancel()
            raise
        result.add_done_callback(lambda _: call.cancel())  # This has no effect on a call that has begun.
        return result

    loop.run_in_executor = run_in_executor  # type: ignore[method-assign, assignment]


class _Holding(Executor):
    """Passes the function on as it is, since a pool of processes must pickle it."""

    def __init__(self, executor: Executor, terms: list[BaseTerm]) -> None:
        self._executor, self._terms = executor, terms

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        call = self._executor.submit(fn, *args, **kwargs)
        _hold(self._terms, call)
        return call


def _hold(terms: list[BaseTerm], call: Future[Any]) -> None:
    for term in terms:
        term._entrant.hold_for(term, call)
