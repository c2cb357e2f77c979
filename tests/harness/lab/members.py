"""The members of sets, as drivers."""

import itertools
from collections import Counter
from collections.abc import Sequence

from lab.broker import Broker
from lab.driver import Driver
from lab.lab import Lab
from lab.waiting import until


class Members:
    """Drivers on the brokers in turn, and what they lead by their own account."""

    def __init__(self, lab: Lab, brokers: Sequence[Broker], lease_ms: int = 12_000) -> None:
        self.members: dict[str, Driver] = {}
        self._lab, self._lease_ms = lab, lease_ms
        self._brokers = itertools.cycle(brokers)
        self._everyone: list[Driver] = []

    def add(self, name: str, *commands: str, language: str = "rust") -> Driver:
        member = self.members[name] = self._lab.driver(language, next(self._brokers), name, self._lease_ms)
        self._everyone.append(member)
        for command in commands:
            member.send(command)
        return member

    def close(self, name: str) -> None:
        member = self.members.pop(name)
        member.send("close")
        member.expect("closed", "-")

    def leaders(self) -> dict[str, str]:
        """The name of each group's leader."""
        found: dict[str, str] = {}
        for name, member in self.members.items():
            latest = {event.group: event.kind for event in member.seen("elected", "lost")}
            found |= {group: name for group, kind in latest.items() if kind == "elected"}
        return found

    def shares(self) -> dict[str, int]:
        counts = Counter(self.leaders().values())
        return {name: counts[name] for name in self.members}

    def terms(self) -> int:
        """How many terms have begun so far."""
        return sum(len(member.seen("elected")) for member in self._everyone)

    def wait_until_even(self, groups: int) -> None:
        def is_even() -> bool:
            shares = self.shares().values()
            return sum(shares) == groups and max(shares) - min(shares) <= 1

        until(is_even, f"even shares of {groups}")

    def check_terms(self) -> None:
        """G1, G2: each term begins after the last has ended, with a higher token. No member may have died."""
        events = [event for member in self._everyone for event in member.seen("elected", "lost")]
        for _, history in itertools.groupby(sorted(events, key=lambda it: (it.group, it.nanos)), lambda it: it.group):
            steps = [(event.token, event.kind) for event in history]
            tokens = sorted({token for token, _ in steps})
            assert steps == [(token, kind) for token in tokens for kind in ("elected", "lost")][: len(steps)]
