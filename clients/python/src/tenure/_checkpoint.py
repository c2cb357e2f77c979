"""A term's calls for its group's checkpoint, with their numbers and retries."""

import contextlib
import itertools
from collections.abc import Callable
from typing import TypeVar, cast

from grpc import StatusCode

from tenure._error import TenureError, TermOver
from tenure._term import BaseTerm
from tenure._waiting import Changes, Steps, Until
from tenure.v1 import leadership_pb2 as pb

R = TypeVar("R")

_RETRY_PAUSE = 0.1

# Numbers all saves of this process, so that the broker can drop one that a later save has overtaken.
_sequence = itertools.count(1)


def read(term: BaseTerm) -> Steps[str | None]:
    lookups = term._entrant.connection.lookups
    found = yield from _while_valid(term, lambda: lookups.checkpoint(term.group, term.token))
    return found.value if found else None


def save(term: BaseTerm, value: str) -> Steps[None]:
    request = pb.SaveCheckpointRequest(group=term.group, token=term.token, value=value, sequence=next(_sequence))
    return _while_valid(term, lambda: term._entrant.connection.lookups.save(request))


def _while_valid(term: BaseTerm, call: Callable[[], Steps[R]]) -> Steps[R]:
    """Takes the steps of the call, and ends any of its waits as soon as the term is over."""
    with contextlib.closing(_until_served(call)) as steps:
        try:
            until = next(steps) if term.is_valid() else None
            while until:
                with term._entrant.changes.waking(until.changes.notify):
                    in_time = yield _or_over(until, term)
                until = steps.send(in_time) if term.is_valid() else None
        except StopIteration as stop:
            return cast(R, stop.value)
    raise TermOver(term.group, term.token)


def _or_over(until: Until, term: BaseTerm) -> Until:
    return Until(until.changes, lambda: until.condition() or not term.is_valid(), until.timeout)


def _until_served(call: Callable[[], Steps[R]]) -> Steps[R]:
    while True:
        try:
            return (yield from call())
        except TenureError as error:
            if error.code is not StatusCode.UNAVAILABLE:
                raise
        yield Until(Changes(), lambda: False, _RETRY_PAUSE)
