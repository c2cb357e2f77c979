"""Leader election through a Tenure broker. `tenure.aio` has the same API for asyncio."""

from tenure._client import Client, Latch, Observer, Selector, Term
from tenure._error import Closed, Evicted, InvalidArgument, TenureError
from tenure._options import Candidate
from tenure._values import (
    Changed,
    Checkpoint,
    Complete,
    Elected,
    Event,
    Failed,
    Group,
    Lost,
    Observation,
    Overview,
    Participant,
    Reason,
    State,
    Unknown,
    Waiting,
)

__all__ = [
    "Candidate",
    "Changed",
    "Checkpoint",
    "Client",
    "Closed",
    "Complete",
    "Elected",
    "Event",
    "Evicted",
    "Failed",
    "Group",
    "InvalidArgument",
    "Latch",
    "Lost",
    "Observation",
    "Observer",
    "Overview",
    "Participant",
    "Reason",
    "Selector",
    "State",
    "TenureError",
    "Term",
    "Unknown",
    "Waiting",
]
