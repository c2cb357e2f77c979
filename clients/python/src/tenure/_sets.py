"""The seats of a set's members, which join its roster and then stand for what the broker offers (rules 12 to 14).

A member of a spread set gets a new seat for each offer. A member that wants a slot stands for it with its own seat.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from grpc import StatusCode

from tenure._clock import SECOND
from tenure._error import TenureError
from tenure._seat import Notice, Offer, Place, Seat
from tenure._values import Reason
from tenure.v1 import leadership_pb2 as pb

if TYPE_CHECKING:
    from tenure._seats import Seats

# How long a member stays out after a broker that knows no sets has elected it on the roster.
_OLD_BROKER_PAUSE = 5 * SECOND


class Sets:
    def __init__(self, seats: Seats) -> None:
        self.offers: dict[int, Offer] = {}  # Those that candidacies answer, by the candidacy's number.
        self._seats = seats
        self._shards: dict[int, set[int]] = {}  # The keys of each member's shards, by the member's key.

    def apply_to_place(self, now: int, seat: Seat, place: Place, event: pb.Event) -> None:
        """Applies an event, other than `lost`, of the seat's candidacy on the roster."""
        kind = event.WhichOneof("kind")
        if seat.term:
            return
        if kind == "waiting" and not place.is_told_waiting:
            place.is_told_waiting, seat.refusal, seat.retry_at = True, None, 0
            self._seats.notices.append(Notice(seat.key, "waiting"))
        elif kind == "offer":
            seat.refusal, seat.retry_at = None, 0
            self._take_offer(now, seat, Offer(place.number, event.offer.shard))
        elif kind == "elected":
            message = f"cannot join {seat.join.group!r}: this broker is too old for sets and slots"
            self._seats.defer(now, seat, TenureError(message, StatusCode.FAILED_PRECONDITION), now + _OLD_BROKER_PAUSE)
            self._seats.leave(seat)

    def lose_place(self, now: int, seat: Seat, lost: pb.Lost) -> None:
        """The member is off the roster. Its terms go on, unless it may not join again."""
        self.leave_roster(seat)
        if lost.reason == pb.REASON_EVICTED:
            self._seats.stop(now, seat, Reason.EVICTED)
        self._seats.apply_reason(now, seat, lost)

    def leave_roster(self, seat: Seat) -> None:
        if seat.place:
            self._seats.leaves.append(seat.place.number)
        seat.place = seat.offer = None

    def resign_shards(self, now: int, member: Seat) -> None:
        """Gives up the seats of a member's shards. The member must have left, or it would be offered them again."""
        for key in sorted(self._shards.pop(member.key, ())):
            self._seats.resign(now, key)

    def forget(self, seat: Seat) -> None:
        if seat.member and seat.member.key in self._shards:
            self._shards[seat.member.key].discard(seat.key)

    def forget_all(self) -> None:
        self.offers.clear()
        self._shards.clear()

    def _take_offer(self, now: int, member: Seat, offer: Offer) -> None:
        if member.join.membership.slots:
            self._seats.leave_group(member)
            seat = member
        else:
            seat = self._seats.add(offer.answer(member.join), is_latch=False)
            seat.member = member
            self._shards.setdefault(member.key, set()).add(seat.key)
            self._seats.notices.append(Notice(member.key, "offered", shard=offer.shard, new_key=seat.key))
        seat.offer = offer
        self._seats.advance(now, seat)
