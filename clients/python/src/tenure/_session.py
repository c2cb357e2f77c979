"""The client's side of the `Session` rules, without I/O. It keeps the deadline, and joins link, outbox and seats.

After each input, carry out the link's orders and the seats' notices, and look at the outcome. Send what `poll_request`
gives on the current stream, and call `handle_timeout` at `poll_timeout`. Rule numbers are those of the contract.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

from tenure._clock import SECOND, earliest
from tenure._error import Closed, OtherCluster, TenureError, check_size, is_unserved, other_cluster
from tenure._link import Address, Link
from tenure._outbox import Limits, Outbox, told
from tenure._seats import Seats, duration
from tenure.v1 import leadership_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")

# How long a broker may stay silent, at least, while no candidacy is at stake.
_IDLE_PATIENCE = 2 * SECOND


@dataclass(frozen=True)
class Config:
    entries: int  # How many the list of brokers has.
    cluster_id: str | None  # Only if the user has pinned it.
    id: str
    lease: int
    stop_margin: int
    salt: bytes = field(repr=False)


def _input(act: Callable[Concatenate["Session", int, P], T]) -> Callable[Concatenate["Session", int, P], T]:
    """Each input first looks at the deadline, so that nothing late revives a candidacy (rule 5)."""

    @functools.wraps(act)
    def guarded(session: "Session", now: int, /, *args: P.args, **kwargs: P.kwargs) -> T:
        session._check_deadline(now)
        result = act(session, now, *args, **kwargs)
        if session._is_closing:
            session._finish_closing(now)
        return result

    return guarded


class Session:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.link = Link(config.entries, config.id, config.salt[0])
        self.seats = Seats(config.stop_margin, config.salt)
        self.limits = Limits(config.lease // 5, config.lease // 5)
        self.deadline: int | None = None  # None before the first lease, and once a lease is seen to have run out.
        self.cluster_id = config.cluster_id  # Each call must insist on it.
        self.outcome: TenureError | None = None  # Why the session is over: `Closed` if all went well.
        self.has_had_lease = False
        self._outbox = Outbox()
        self._is_closing = self._within_margin = self._has_had_seat = False
        self._give_up_at: int | None = None  # Once all work has stopped, closing waits for the broker until then.
        self._highest_token = 0

    def token(self, now: int, key: int, is_held: bool = False) -> int | None:
        """The seat's token, if it leads at `now` (rules 4 and 11)."""
        return None if self.deadline is None else self.seats.token(key, self.deadline - now, is_held)

    def check_sizes(self, join: pb.Join) -> TenureError | None:
        """The broker judges names. Only sizes are checked here, since an oversized message would end the stream."""
        return (
            check_size("group name", join.group, self.limits.name_bytes)
            or check_size("id", join.id, self.limits.name_bytes)
            or check_size("value", join.value, self.limits.value_bytes)
        )

    def open(self, now: int, attempt: int) -> pb.SessionRequest:
        """The first request of a new stream."""
        opening = pb.Open(attempt=attempt, highest_token=self._highest_token)
        opening.lease.FromNanoseconds(self.config.lease)
        if self.deadline is not None and now < self.deadline and self.seats.has_term():
            opening.time_left.FromNanoseconds(self.deadline - now)
        return pb.SessionRequest(open=opening)

    def has_request(self) -> bool:
        """Whether `poll_request` may have something."""
        return self._is_talking() and self._outbox.has_request(self.seats, self.limits, *self._wishes())

    def poll_request(self, now: int) -> pb.SessionRequest | None:
        """The next request for the current stream. From now on it counts as sent."""
        self._check_deadline(now)
        if not self._is_talking():
            return None
        request = self._outbox.poll_request(now, self.seats, self.limits, *self._wishes())
        return request if request.ByteSize() else None

    def poll_timeout(self) -> int | None:
        margin = None if self._within_margin else self._margin_at()
        stream = self._outbox.poll_timeout(self._patience()) if self._is_talking() else self.link.poll_timeout()
        return earliest(self.deadline, margin, self.seats.poll_timeout(), stream, self._give_up_at)

    # What the user asks for.

    def start(self, now: int) -> None:
        """Looks for a broker, as soon as there are addresses."""
        if not self.outcome and not self.link.current:
            self.link.search(now)

    @_input
    def enter(self, now: int, join: pb.Join, is_latch: bool) -> int:
        """Takes a seat, which joins its group as soon as the session holds a lease. Returns its key."""
        refusal = self.outcome or (Closed() if self._is_closing else self.check_sizes(join))
        if not refusal and not self._has_had_seat:
            self._has_had_seat = True
            # A handover is fastest between two clients of one broker, so rivals prefer the same.
            self.link.prefer(now, join.group)
            self.start(now)
        return self.seats.enter(now, join, is_latch, refusal)

    @_input
    def publish(self, now: int, key: int, value: str) -> TenureError | None:
        oversize = check_size("value", value, self.limits.value_bytes)
        return oversize or (None if self.seats.publish(key, value) else Closed())

    @_input
    def resign(self, now: int, key: int) -> None:
        """Gives the seat up. If work holds its term, that work is told to stop, and the term lasts until it has."""
        self.seats.resign(now, key)

    @_input
    def hold(self, now: int, key: int) -> int | None:
        """Holds a latch's term for one piece of work, until `release`. Returns its token, if the latch leads."""
        if (token := self.token(now, key)) is not None:
            self.seats.hold(key)
        return token

    @_input
    def release(self, now: int, key: int, token: int) -> None:
        self.seats.release(now, key, token)

    @_input
    def listeners_returned(self, now: int, key: int, token: int) -> None:
        self.seats.listeners_returned(now, key, token)

    @_input
    def close(self, now: int) -> None:
        """Resigns every seat, and finishes when the broker has confirmed that, or a lease after work has stopped."""
        if not (self._is_closing or self.outcome):
            self._is_closing = True
            self.seats.resign_all(now)

    def finish(self, now: int, cause: TenureError) -> None:
        """Ends the session at once, without a word to the broker."""
        if not self.outcome:
            self.link.stop()
            self.seats.expire_all(now, cause)
            self.deadline, self._give_up_at, self._is_closing, self.outcome = None, None, False, cause

    # What the network and the clock bring.

    def learn_cluster(self, cluster_id: str) -> None:
        """Takes the first id that a broker gives, unless the client has one."""
        if self.cluster_id is None:
            self.cluster_id = cluster_id

    @_input
    def handle_timeout(self, now: int) -> None:
        self.seats.handle_timeout(now)
        if self._is_talking() and self._outbox.handle_timeout(now, self._patience()):
            self.link.doubt(now)
        self.link.handle_timeout(now, self._hurry())

    @_input
    def handle_response(self, now: int, attempt: int, response: pb.SessionResponse) -> None:
        if not (address := self.link.streams.get(attempt)):
            return
        if response.HasField("opened"):
            opened = response.opened
            self.learn_cluster(opened.cluster_id)
            if opened.cluster_id != self.cluster_id:
                return self.handle_end(now, attempt, OtherCluster(address.text, opened.cluster_id, self.cluster_id))
            if opened.HasField("limits"):
                self.limits = told(opened.limits)
        if self.link.heard(attempt):
            self._outbox = Outbox()
            self.seats.restart()
        for event in response.events:
            self._highest_token = max(self._highest_token, event.elected.token)
            self.seats.apply(now, event, self._within_margin)
        is_renewed = response.HasField("renewed")
        self._outbox.heard(now, response.renewed.stamp if is_renewed else None)
        if is_renewed:
            self._apply_renewal(now, response.renewed)

    @_input
    def handle_end(self, now: int, attempt: int, cause: TenureError) -> None:
        """The stream ended, or could not be opened."""
        if self.link.ended(now, attempt, cause, self._hurry()):
            self._check_refusals(now)

    @_input
    def note_answer(self, now: int, address: Address, error: TenureError | None) -> None:
        """Takes how an address has answered a lookup or an observer, which may show that the store was replaced."""
        self.link.note(address, error if error and is_unserved(error) else None)
        self._check_refusals(now)

    def _apply_renewal(self, now: int, renewed: pb.Renewed) -> None:
        """Rule 3. A stamp from the future or a promise beyond the lease is not believed."""
        deadline = renewed.stamp + min(duration(renewed.valid_for), self.config.lease) * 99 // 100
        if renewed.stamp <= now < deadline and (self.deadline is None or self.deadline < deadline):
            self.deadline, self.has_had_lease = deadline, True
            self.link.succeeded()
            self._check_deadline(now)

    def _check_deadline(self, now: int) -> None:
        if self.deadline is not None and self.deadline <= now:
            self.deadline = None
            self.seats.expire_all(now)
        was_within = self._within_margin
        self._within_margin = self.deadline is not None and self.deadline - self.config.stop_margin <= now
        if self._within_margin and not was_within:
            self.seats.stop_all(now)

    def _check_refusals(self, now: int) -> None:
        """Acts only when all brokers refuse the client and no deadline runs.

        One stray broker of another cluster must not draw the client away, and neither may a store that has never
        heard of terms that the client still holds.
        """
        if self.deadline is not None or not (refusals := self.link.refusals()):
            return
        is_pinned, found = self.config.cluster_id is not None, other_cluster(refusals[0])
        all_agree = all(other_cluster(refusal) == found for refusal in refusals)
        is_replaced = all_agree and found is not None
        if is_replaced and not is_pinned:
            self.cluster_id = found
            self.link.forget_refusals()
        elif is_replaced or (not self.has_had_lease and (is_pinned or all_agree)):
            self.finish(now, refusals[0])

    def _finish_closing(self, now: int) -> None:
        if self.seats.holds:
            return
        if self._give_up_at is None:
            self._give_up_at = now + self.config.lease
        # A `leave` after `lost` gets no answer of its own, so only a later renewal shows that it has arrived.
        has_undelivered = self.link.current and (self.seats.leaves or self._outbox.in_flight)
        if self._give_up_at <= now or not (self.seats.candidacies or has_undelivered):
            self.finish(now, Closed())

    def _is_talking(self) -> bool:
        """Nothing is sent during a search: a broker that accepts a trial covers only earlier renewals (rule 7)."""
        return self.link.current is not None and self.link.dial_at is None

    def _wishes(self) -> tuple[bool, bool]:
        return self.deadline is not None, self._give_up_at is not None

    def _margin_at(self) -> int | None:
        return None if self.deadline is None else max(self.deadline - self.config.stop_margin, 0)

    def _hurry(self) -> int | None:
        return self.limits.patience if self.deadline is not None and self.seats.candidacies else None

    def _patience(self) -> int:
        hurry = self._hurry()
        return max(self.limits.patience, _IDLE_PATIENCE) if hurry is None else hurry
