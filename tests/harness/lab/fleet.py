"""Many Rust clients in one process, each leading groups of its own."""

from dataclasses import dataclass

from lab.driver import Driver
from lab.lab import Lab, Target, addresses
from lab.paths import TENURE
from lab.waiting import PATIENCE


@dataclass(frozen=True)
class Census:
    leading: int
    # The groups that are no longer in their first term.
    disturbed: int


class Fleet:
    def __init__(self, lab: Lab, brokers: Target, name: str, clients: int, groups_each: int, lease_ms: int) -> None:
        self.size = clients * groups_each
        argv = ["fleet", ",".join(addresses(brokers)), f"{name}@{lease_ms}", clients, groups_each]
        self._driver = lab.own(Driver(name, [TENURE.with_name("tenure-load"), *argv]))
        self._driver.expect("ready", timeout=4 * PATIENCE)

    def census(self) -> Census:
        self._driver.send("census")
        return Census(*map(int, self._driver.expect("census").fields))
