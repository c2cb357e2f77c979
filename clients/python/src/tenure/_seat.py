"""The state of one seat, and the notices that tell its user of changes. `_seats` has the rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tenure._error import TenureError
from tenure._values import Reason
from tenure.v1 import leadership_pb2 as pb


class Notice(NamedTuple):
    """Each term brings `elected`, `stop` (its work must stop) and `lost` (it is no longer valid), in that order.

    `offered` tells a member of a spread set that it stands for a shard with a new seat. `slot` comes just before the
    `elected` of a slot. `warn` is a temporary refusal, to be logged. After `dismissed` the seat will not join again;
    its error is `Closed` if nothing went wrong. `gone` comes last: no broker holds a place for the seat, as far as the
    session will know.
    """

    key: int
    kind: Literal["waiting", "offered", "slot", "elected", "stop", "lost", "warn", "dismissed", "gone"]
    token: int = 0
    reason: Reason = Reason.UNSPECIFIED
    error: TenureError | None = None
    shard: int = 0  # Or the number of the slot.
    new_key: int = 0


class Offer(NamedTuple):
    member: int  # The number of the candidacy on the roster that got the offer.
    shard: int

    def answer(self, join: pb.Join) -> pb.Join:
        """Turns a member's join into the join for this shard or slot. A shard's seat has the shard's name already."""
        answer = pb.Join()
        answer.CopyFrom(join)
        answer.member = self.member
        if join.HasField("membership"):
            answer.group = f"{join.group}/{self.shard}"
            answer.ClearField("membership")
        return answer


@dataclass(slots=True)
class Place:
    """A member's candidacy on the roster."""

    number: int
    is_told_waiting: bool = False


@dataclass(slots=True)
class SeatTerm:
    token: int
    slot: int | None
    holds: int  # How many pieces of work hold it.
    is_stopping: bool = False
    margin_until: int = 0
    listeners_until: int = 0
    is_lost: bool = False  # The broker has ended it, although its work may still be running.


@dataclass(slots=True)
class Seat:
    key: int
    join: pb.Join  # What its joins say, apart from the number and the secret.
    # A latch says "no" as soon as it must stop, leaves a stop margin later, and then joins again. Any other seat joins
    # until it has had one term, which is held from the start.
    is_latch: bool
    number: int = 0  # Of its candidacy, while it waits or leads. For a member, that is its candidacy for a slot.
    term: SeatTerm | None = None
    is_told_waiting: bool = False
    is_dismissed: bool = False
    is_queued: bool = False  # Whether it is among the seats that have a join or a value to send.
    candidacies: int = 0  # How many of the session's candidacies are this seat's, ended ones included.
    refusal: TenureError | None = None  # Its latest temporary one, until it has a place.
    retry_at: int = 0
    place: Place | None = None
    offer: Offer | None = None  # The one that its next join answers.
    member: Seat | None = None  # The member to which this seat's shard was offered.
    has_failed: bool = False

    def live_number(self) -> int:
        """The number of its candidacy, or zero if that has ended."""
        return 0 if self.term and self.term.is_lost else self.number

    def is_placed_by(self, number: int) -> bool:
        return self.place is not None and self.place.number == number

    def wants_to_join(self) -> bool:
        """Whether it has a join to send. A member that has its place joins only when it is offered a slot."""
        return not (self.number or self.is_dismissed) and (self.place is None or self.offer is not None)
