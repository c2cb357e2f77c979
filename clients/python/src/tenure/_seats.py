"""The life of each seat, without I/O. A *seat* is the user's wish to lead a group. A series of candidacies serves it.

Invariant: `leave` is sent for a term only when no work holds it and a latch's stop margin is over, or when the
deadline has passed (rules 10 and 11, G9).
"""

import heapq
from collections import deque
from collections.abc import Iterator

from google.protobuf.duration_pb2 import Duration

from tenure._clock import SECOND
from tenure._error import Closed, Evicted, TenureError, from_status
from tenure._seat import Notice, Place, Seat, SeatTerm
from tenure._sets import Sets
from tenure._values import Reason
from tenure.v1 import leadership_pb2 as pb

_WARNING_PERIOD = 10 * SECOND


def duration(told: Duration) -> int:
    """A duration from a broker. One that is missing or negative is zero."""
    return min(max(told.seconds * SECOND + told.nanos, 0), SECOND << 32)


class Seats:
    """A key that is gone is ignored."""

    def __init__(self, stop_margin: int, salt: bytes) -> None:
        self.notices: deque[Notice] = deque()
        self.candidacies: dict[int, Seat] = {}  # Those that have been sent and not been answered with `lost`.
        self.leaves: deque[int] = deque()
        self.queue: deque[Seat] = deque()
        self.holds = 0  # Of all terms together.
        self._stop_margin = stop_margin
        self._salt = salt  # Each secret is this and the candidacy's number.
        self._seats: dict[int, Seat] = {}
        self._sets = Sets(self)
        self._resumes: deque[int] = deque()
        self._wake_ups: list[tuple[int, int]] = []  # A heap of times and keys.
        self._last_key = self._last_number = self._quiet_until = 0

    def token(self, key: int, time_left: int, is_held: bool) -> int | None:
        """The seat's token, if it leads. A latch says "no" early, except to work that holds its term."""
        seat = self._seats.get(key)
        if not seat or not seat.term or seat.term.is_lost or time_left <= 0:
            return None
        is_early = seat.is_latch and not is_held and (seat.term.is_stopping or time_left <= self._stop_margin)
        return None if is_early else seat.term.token

    def slot(self, key: int) -> int | None:
        """The slot of the seat's term, if it has one."""
        return seat.term.slot if (seat := self._seats.get(key)) and seat.term else None

    def is_waiting(self, key: int) -> bool:
        """Whether the broker has said that the seat's present candidacy is behind another."""
        if not (seat := self._seats.get(key)) or seat.term:
            return False
        return seat.place.is_told_waiting if seat.place else bool(seat.number) and seat.is_told_waiting

    def has_term(self) -> bool:
        return any(seat.term for seat in self._seats.values())

    def refusal(self) -> TenureError | None:
        """Why a seat is refused for now, if one is."""
        return next((seat.refusal for seat in self._seats.values() if seat.refusal and not seat.is_dismissed), None)

    def poll_timeout(self) -> int | None:
        return self._wake_ups[0][0] if self._wake_ups else None

    # What the user asks for.

    def enter(self, now: int, join: pb.Join, is_latch: bool, refusal: TenureError | None) -> int:
        """Takes a seat, which is dismissed at once if there is a refusal. Returns its key."""
        seat = self.add(join, is_latch)
        if refusal:
            self._dismiss(seat, refusal)
        self.advance(now, seat)
        return seat.key

    def publish(self, key: int, value: str) -> bool:
        """Returns whether the seat can still use the value."""
        seat = self._seats.get(key)
        if not seat or (seat.is_dismissed and not seat.term):
            return False
        seat.join.value = value
        if seat.live_number():
            self._enqueue(seat)
        return True

    def resign(self, now: int, key: int) -> None:
        """Gives the seat up. The user vouches for all work but that which holds the term."""
        if not (seat := self._seats.get(key)):
            return
        self.stop(now, seat, Reason.RESIGNED)
        self._dismiss(seat, Closed())
        if seat.term:
            seat.term.margin_until = seat.term.listeners_until = now
        else:
            self.leave(seat)
        self.advance(now, seat)

    def hold(self, key: int) -> int | None:
        """Adds a hold to the seat's term, if it has one, and returns its token."""
        if not (seat := self._seats.get(key)) or not seat.term:
            return None
        seat.term.holds += 1
        self.holds += 1
        return seat.term.token

    def release(self, now: int, key: int, token: int) -> None:
        """One piece of work that held this term has returned. A seat that is no latch is given up with that."""
        seat = self._seats.get(key)
        if seat and seat.term and seat.term.token == token and seat.term.holds:
            seat.term.holds -= 1
            self.holds -= 1
            if seat.is_latch:
                self.advance(now, seat)
            else:
                self.resign(now, key)

    def fail(self, key: int) -> None:
        """Has a shard's `leave` say that its task has failed. Call this before the term is released."""
        if (seat := self._seats.get(key)) and seat.member:
            seat.has_failed = True

    def listeners_returned(self, now: int, key: int, token: int) -> None:
        """A latch's listeners have dealt with the loss of this term."""
        seat = self._seats.get(key)
        if seat and seat.term and seat.term.token == token and seat.term.is_stopping:
            seat.term.listeners_until = now
            self.advance(now, seat)

    # What befalls all seats.

    def resign_all(self, now: int) -> None:
        for key in list(self._seats):
            self.resign(now, key)

    def stop_all(self, now: int) -> None:
        """The stop margin before the deadline has begun."""
        for seat in self._seats.values():
            self.stop(now, seat, Reason.EXPIRED)

    def expire_all(self, now: int, cause: TenureError | None = None) -> None:
        """Ends every candidacy, whatever its work does (rule 5). With a cause, the seats are forgotten too."""
        if cause:
            self._sets.forget_all()
        for seat in list(self._seats.values()):
            self.stop(now, seat, Reason.EXPIRED)
            if cause:
                seat.candidacies = 0
                self._dismiss(seat, cause)
            self.leave(seat)
            self.advance(now, seat)
        if cause:
            self.candidacies.clear()
            self._wake_ups.clear()

    def handle_timeout(self, now: int) -> None:
        while self._wake_ups and self._wake_ups[0][0] <= now:
            if seat := self._seats.get(heapq.heappop(self._wake_ups)[1]):
                self.advance(now, seat)

    # The stream. Each entry counts as sent when it is taken.

    def restart(self) -> None:
        """On a new stream, the resumes say what the leaves would have said."""
        self._resumes = deque(self.candidacies)
        self.leaves.clear()

    def take_resumes(self) -> Iterator[pb.Resume]:
        while self._resumes:
            number = self._resumes.popleft()
            if seat := self.candidacies.get(number):
                live = pb.STANDING_LEADING if seat.term else pb.STANDING_WAITING
                standing = live if seat.live_number() == number else pb.STANDING_ENDED
                if seat.is_placed_by(number):
                    standing = pb.STANDING_WAITING
                yield pb.Resume(join=self._join(seat, number), standing=standing)

    def take_leave(self) -> pb.Leave:
        number = self.leaves.popleft()
        return pb.Leave(candidacy=number, failed=number in self.candidacies and self.candidacies[number].has_failed)

    def take_entries(self, now: int) -> Iterator[pb.Join | pb.Publish]:
        while self.queue:
            seat = self.queue.popleft()
            seat.is_queued = False
            if seat.live_number():
                yield pb.Publish(candidacy=seat.number, value=seat.join.value)
            elif seat.wants_to_join() and seat.retry_at <= now:
                number = self._last_number = self._last_number + 1
                offer, seat.offer = seat.offer, None
                if offer:
                    self._sets.offers[number] = offer
                if not offer and seat.join.HasField("membership"):
                    seat.place = Place(number)
                else:
                    seat.number, seat.is_told_waiting = number, offer is not None
                seat.candidacies += 1
                self.candidacies[number] = seat
                yield self._join(seat, number)

    def apply(self, now: int, event: pb.Event, within_margin: bool) -> None:
        """Applies an event. A term that is granted within the stop margin is told to stop at once."""
        number = event.candidacy
        if not (seat := self.candidacies.get(number)):
            return
        kind, is_live = event.WhichOneof("kind"), seat.live_number() == number
        if kind == "lost":
            seat.candidacies -= 1
            del self.candidacies[number]
            self._sets.offers.pop(number, None)
            if is_live:
                self._apply_loss(now, seat, event.lost)
            elif seat.is_placed_by(number):
                self._sets.lose_place(now, seat, event.lost)
            self.advance(now, seat)
            if seat.member:
                self.advance(now, seat.member)
        elif seat.place and seat.is_placed_by(number):
            self._sets.apply_to_place(now, seat, seat.place, event)
        elif not is_live:
            return
        elif kind == "waiting" and not (seat.term or seat.is_told_waiting):
            seat.is_told_waiting, seat.refusal = True, None
            self.notices.append(Notice(seat.key, "waiting"))
        elif kind == "elected" and not seat.term:
            self._begin_term(seat, event.elected.token)
            if within_margin:
                self.stop(now, seat, Reason.EXPIRED)
        elif kind == "stop" and seat.term:
            self.stop(now, seat, Reason(event.stop.reason), duration(event.stop.grace))
            self._dismiss_if_evicted(seat, event.stop.reason)

    def _begin_term(self, seat: Seat, token: int) -> None:
        slot = self._sets.offers[seat.number].shard if seat.join.membership.slots else None
        seat.term, seat.refusal = SeatTerm(token, slot, holds=0 if seat.is_latch else 1), None
        self.holds += seat.term.holds
        if slot is not None:
            self.notices.append(Notice(seat.key, "slot", shard=slot))
        self.notices.append(Notice(seat.key, "elected", token))

    def _apply_loss(self, now: int, seat: Seat, lost: pb.Lost) -> None:
        self.stop(now, seat, Reason(lost.reason))
        self.apply_reason(now, seat, lost)
        if seat.term:
            seat.term.is_lost = True
            self.notices.append(Notice(seat.key, "lost"))
        else:
            self.leave_group(seat)

    # The steps of one seat, which `Sets` takes too.

    def add(self, join: pb.Join, is_latch: bool) -> Seat:
        self._last_key += 1
        seat = self._seats[self._last_key] = Seat(self._last_key, join, is_latch)
        return seat

    def apply_reason(self, now: int, seat: Seat, lost: pb.Lost) -> None:
        """Keeps the seat out after an eviction or a refusal. A shard's final refusal ends its member too."""
        self._dismiss_if_evicted(seat, lost.reason)
        if lost.reason != pb.REASON_REFUSED:
            return
        refusal = from_status(lost.code, f"cannot join {seat.join.group!r}: {lost.message}")
        if lost.HasField("retry_after"):
            return self.defer(now, seat, refusal, now + duration(lost.retry_after))
        self._dismiss(seat, refusal)
        if seat.member:
            self._dismiss(seat.member, refusal)

    def advance(self, now: int, seat: Seat) -> None:
        """Takes the seat's next step: it leaves if its work has stopped, and then joins again or is forgotten."""
        if seat.key not in self._seats:
            return
        if term := seat.term:
            must_leave = term.is_stopping and not term.holds and max(term.margin_until, term.listeners_until) <= now
        else:
            must_leave = seat.is_dismissed
        if must_leave:
            self.leave(seat)
            self._sets.resign_shards(now, seat)
        if seat.wants_to_join():
            self._enqueue(seat)
        elif seat.is_dismissed and not (seat.number or seat.candidacies):
            del self._seats[seat.key]
            self._sets.forget(seat)
            self.notices.append(Notice(seat.key, "gone"))

    def stop(self, now: int, seat: Seat, reason: Reason, grace: int = 0) -> None:
        """Tells the seat's work to stop, if it leads and has not been told."""
        if not (term := seat.term) or term.is_stopping:
            return
        if seat.is_latch:
            term.margin_until, term.listeners_until = now + self._stop_margin, now + grace
            for at in {term.margin_until, max(term.margin_until, term.listeners_until)}:
                heapq.heappush(self._wake_ups, (at, seat.key))
        term.is_stopping = True
        self.notices.append(Notice(seat.key, "stop", term.token, reason))
        # A slot's holder has had its turn. If it stayed on the roster, it would be offered the next slot too.
        self._sets.leave_roster(seat)

    def leave(self, seat: Seat) -> None:
        """Gives the seat's places up now. A term must have been told to stop."""
        self._sets.leave_roster(seat)
        self.leave_group(seat)

    def leave_group(self, seat: Seat) -> None:
        number, term = seat.number, seat.term
        seat.term, seat.number = None, 0
        if number:
            self.leaves.append(number)
        if term:
            self.holds -= term.holds
            if not term.is_lost:
                self.notices.append(Notice(seat.key, "lost"))
        if (term and not seat.is_latch) or seat.member:  # An offer is good for one candidacy.
            self._dismiss(seat, Closed())

    def defer(self, now: int, seat: Seat, refusal: TenureError, until: int) -> None:
        if self._quiet_until <= now:
            self._quiet_until = now + _WARNING_PERIOD
            self.notices.append(Notice(seat.key, "warn", error=refusal))
        seat.refusal, seat.retry_at = refusal, until
        heapq.heappush(self._wake_ups, (until, seat.key))

    def _dismiss_if_evicted(self, seat: Seat, reason: int) -> None:
        if reason == pb.REASON_EVICTED:
            self._dismiss(seat, Evicted(f"evicted from {seat.join.group!r}"))

    def _dismiss(self, seat: Seat, cause: TenureError) -> None:
        if not seat.is_dismissed:
            seat.is_dismissed = True
            self.notices.append(Notice(seat.key, "dismissed", error=cause))

    def _enqueue(self, seat: Seat) -> None:
        if not seat.is_queued:
            seat.is_queued = True
            self.queue.append(seat)

    def _join(self, seat: Seat, number: int) -> pb.Join:
        join = pb.Join(candidacy=number, secret=self._salt + number.to_bytes(8, "big"))
        join.MergeFrom(seat.join)
        return offer.answer(join) if (offer := self._sets.offers.get(number)) else join
