"""What the current stream is sent and when, and whether its broker owes an answer (rules 2, 6 and 9). It has no I/O."""

from itertools import islice
from typing import NamedTuple

from tenure._clock import earliest
from tenure._seats import Seats, duration
from tenure.v1 import leadership_pb2 as pb


class Limits(NamedTuple):
    """What the latest broker has asked of this client. Every broker accepts the defaults."""

    renew_every: int
    patience: int
    batch: int = 500
    window: int = 2000
    name_bytes: int = 255
    value_bytes: int = 1024


def told(limits: pb.Limits) -> Limits:
    times = duration(limits.renew_every), duration(limits.patience)
    return Limits(*times, limits.batch, limits.window, limits.name_bytes, limits.value_bytes)


class Outbox:
    def __init__(self) -> None:
        self.in_flight = 0  # How many entries have not been shown to have arrived.
        self._renew_at: int | None = None  # None while a renewal is due.
        self._silent_since: int | None = None  # None while the broker owes no answer.
        self._unanswered: list[tuple[int, int]] = []  # Each renewal's stamp, and how many entries came before it.
        self._since_renewal = 0

    def heard(self, now: int, answered: int | None) -> None:
        """The broker has spoken, and has perhaps answered the renewal with this stamp."""
        while answered is not None and self._unanswered and self._unanswered[0][0] <= answered:
            self.in_flight -= self._unanswered.pop(0)[1]
        self._silent_since = now if self._renew_at is None or self._unanswered else None

    def poll_timeout(self, patience: int) -> int | None:
        return self._renew_at if self._silent_since is None else earliest(self._silent_since + patience, self._renew_at)

    def handle_timeout(self, now: int, patience: int) -> bool:
        """Returns whether the broker has been silent for too long."""
        if self._renew_at is not None and self._renew_at <= now:
            self._renew_at = None
            # This counts from now, since a stream that cannot even take the renewal is as bad as a silent one.
            self._silent_since = earliest(self._silent_since, now)
        return self._silent_since is not None and self._silent_since + patience <= now

    def has_request(self, seats: Seats, limits: Limits, has_deadline: bool, wants_receipt: bool) -> bool:
        """Whether `poll_request` may have something."""
        has_entries = bool(seats.leaves or (has_deadline and seats.queue))
        return (has_entries and self.in_flight < limits.window) or self._wants_renewal(limits, wants_receipt)

    def poll_request(
        self, now: int, seats: Seats, limits: Limits, has_deadline: bool, wants_receipt: bool
    ) -> pb.SessionRequest:
        """The next request, which counts as sent from now on.

        Joins and values are sent only while the deadline is ahead. A session that is closing `wants_receipt`: it
        renews after its last entries, to learn that they have arrived.
        """
        request, resumes = pb.SessionRequest(), 0
        for resume in islice(seats.take_resumes(), limits.batch):
            request.resume.append(resume)
            resumes += 1
        if resumes == limits.batch:
            return request
        room = max(min(limits.batch - resumes, limits.window - self.in_flight), 0)
        entries = min(room, len(seats.leaves))
        for _ in range(entries):
            request.leave.append(seats.take_leave())
        for entry in islice(seats.take_entries(now), room - entries if has_deadline else 0):
            entries += 1
            if isinstance(entry, pb.Join):
                request.join.append(entry)
            else:
                request.publish.append(entry)
        self.in_flight += entries
        self._since_renewal += entries
        if self._wants_renewal(limits, wants_receipt):
            self._unanswered.append((now, self._since_renewal))
            self._since_renewal, self._renew_at = 0, now + limits.renew_every
            self._silent_since = earliest(self._silent_since, now)
            request.renew.stamp = now
        return request

    def _wants_renewal(self, limits: Limits, wants_receipt: bool) -> bool:
        return self._renew_at is None or self._since_renewal >= (1 if wants_receipt else limits.batch)
