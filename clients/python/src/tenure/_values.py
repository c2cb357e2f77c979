"""The plain values that the API returns."""

from __future__ import annotations

import datetime
import enum
from dataclasses import dataclass

from tenure._error import TenureError
from tenure.v1 import leadership_pb2 as pb


class Reason(enum.Enum):
    """Why a term ends. The contract explains each."""

    UNSPECIFIED = pb.REASON_UNSPECIFIED
    RESIGNED = pb.REASON_RESIGNED
    EXPIRED = pb.REASON_EXPIRED
    REMOVED = pb.REASON_REMOVED
    TRANSFERRED = pb.REASON_TRANSFERRED
    EVICTED = pb.REASON_EVICTED
    PREEMPTED = pb.REASON_PREEMPTED
    REBALANCED = pb.REASON_REBALANCED
    REFUSED = pb.REASON_REFUSED

    @classmethod
    def _missing_(cls, value: object) -> Reason:
        return cls.UNSPECIFIED  # A newer broker may know more reasons.

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Waiting:
    """The latch has its place in the queue, behind another."""


@dataclass(frozen=True)
class Elected:
    """A term has begun. It may be over already: ask `is_leader` before acting."""

    token: int


@dataclass(frozen=True)
class Lost:
    """A term has ended."""

    token: int
    reason: Reason


@dataclass(frozen=True)
class Failed:
    """The latch was evicted or refused, and does not queue again; or the observer was refused."""

    error: TenureError


Event = Waiting | Elected | Lost | Failed


@dataclass(frozen=True)
class Participant:
    """A place in a queue. `token` is zero but for the leader; `foreign` marks Curator's and kazoo's candidates."""

    id: str
    handle: str
    token: int
    priority: int
    value: str
    foreign: bool
    stopping: Reason | None = None
    """Why the leader has been asked to stop, while it is being waited for. Observers do not see it."""


def participant(message: pb.Participant) -> Participant:
    stopping = Reason(message.stopping) if message.stopping else None
    return Participant(
        message.id, message.handle, message.token, message.priority, message.value, message.foreign, stopping
    )


@dataclass(frozen=True)
class Group:
    """A group in a listing. `candidates` includes the leader."""

    name: str
    leader: Participant | None
    candidates: int


@dataclass(frozen=True)
class Checkpoint:
    """A group's durable value, with the token of the term that saved it and the time by that broker's clock."""

    group: str
    value: str
    token: int
    saved_at: datetime.datetime


class State(enum.Enum):
    """Whether a group has a leader."""

    LED = "led"
    VACANT = "vacant"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Observation:
    """A group's state. It never entitles anyone to act as the leader."""

    state: State
    leader: Participant | None = None


@dataclass(frozen=True)
class Complete:
    """The whole state of a prefix, which replaces all that you know. Any group that it lacks is vacant.

    It comes first, and again after each change of brokers.
    """

    groups: dict[str, Observation]


@dataclass(frozen=True)
class Changed:
    """The latest state of each group that has changed since you last read."""

    groups: dict[str, Observation]


@dataclass(frozen=True)
class Unknown:
    """No broker that can see its store is within reach. `Complete` follows when one is."""


Overview = Complete | Changed | Unknown
