"""Decides when a periodic job runs.

A *tick* is a multiple of the period since 1970, so all processes agree on the ticks. The leader saves each tick in the
group's checkpoint before it runs the job. A successor therefore never repeats a tick, and runs the present one if
nobody has begun it.
"""

from datetime import datetime, timedelta, timezone

from grpc import StatusCode

from tenure import _checkpoint
from tenure._error import InvalidArgument, TenureError
from tenure._options import Candidate
from tenure._pool import log
from tenure._term import BaseTerm
from tenure._values import Reason
from tenure._waiting import Steps

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_LONGEST_SLEEP = 10  # The wall clock may be set meanwhile.


def period_of(seconds: float, candidate: Candidate) -> timedelta:
    if not 0.01 <= seconds <= 366 * 86_400:
        raise InvalidArgument(f"the period must be from 0.01 s to a year, not {seconds} s")
    if "slots" in candidate:
        raise InvalidArgument("a periodic job cannot have slots, since each slot would run every tick")
    return timedelta(seconds=seconds)


class Schedule:
    """The ticks of one term."""

    def __init__(self, term: BaseTerm, period: timedelta) -> None:
        self._term, self._period = term, period
        self._last: datetime | None = None  # The latest tick that any term has begun.

    def claim(self) -> Steps[datetime | None]:
        """Waits for a tick and saves it. Returns None once the work must stop."""
        term = self._term
        try:
            last = self._last or (yield from self._restore())
            while (tick := self._present()) <= last and not term.stopping:
                left = self._tick_at(last) - datetime.now(timezone.utc) + self._period
                yield from term._wait(min(left.total_seconds(), _LONGEST_SLEEP))
            if term.stopping:
                return None
            yield from _checkpoint.save(term, tick.isoformat())
        except TenureError as error:
            if error.code is StatusCode.ABORTED:
                return None
            raise
        self._last = tick
        # Nobody else will run this tick, and a planned move waits for it. A lease that is running out does not wait.
        return tick if term.is_valid() and term.reason is not Reason.EXPIRED else None

    def _tick_at(self, moment: datetime) -> datetime:
        return moment - (moment - _EPOCH) % self._period

    def _present(self) -> datetime:
        return self._tick_at(datetime.now(timezone.utc))

    def _restore(self) -> Steps[datetime]:
        group, saved = self._term.group, (yield from _checkpoint.read(self._term))
        if saved is None:
            return _EPOCH
        try:
            last = datetime.fromisoformat(saved)
            is_ahead = last > self._present() + self._period
        except (ValueError, TypeError):
            message = f"the checkpoint of {group!r} is not a tick; give the job its own group, or delete the checkpoint"
            raise TenureError(message, StatusCode.FAILED_PRECONDITION) from None
        if is_ahead:
            log.warning("the job of %r waits: its last tick, %s, is ahead of this host's clock", group, saved)
        return last
