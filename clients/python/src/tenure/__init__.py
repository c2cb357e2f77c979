"""Leader election through a Tenure broker. `tenure.aio` has the same API for asyncio."""

from tenure._base import Candidate
from tenure._errors import Closed, Evicted, InvalidArgument, TenureError
from tenure._threads import Client, Latch, Observer, Selector, Term
from tenure._values import Elected, Event, Failed, Group, Lost, Observation, Participant, Reason, State, Waiting

__all__ = [
    "Candidate",
    "Client",
    "Closed",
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
    "Participant",
    "Reason",
    "Selector",
    "State",
    "TenureError",
    "Term",
    "Waiting",
]
