"""An ensemble, brokers, candidates and observers under constant churn, with a link on every hop."""

import itertools
import random
import time
from collections import deque
from dataclasses import dataclass, field, replace

from faults.history import SECOND, History, stop_margin
from faults.scenes import WiredEnsemble
from lab import Driver, Lab, Link, Process, now
from lab.broker import AnyStore
from lab.zookeeper import QUICK_START

TICK, LEASE, SESSION = 0.5, 4.0, 10.0
# The checker's limits, in seconds. They leave room for a busy machine.
PROMPT, STALE = 4.0, 10.0
BROKERS, CANDIDATES, OBSERVERS = 3, 4, 2
# A selector that takes turns, a latch in a shared path, and a latch with priorities, values and transfers.
TURNS, SHARED, STEERED = ("turns", "/shared/latch", "steered")
STEP = 0.1


@dataclass(eq=False)
class Seat:
    """Where one client after another runs, with its links to the brokers."""

    links: list[Link]
    observes: bool
    driver: Driver = field(init=False)
    groups: set[str] = field(default_factory=set)
    is_disturbed: bool = False


class Cluster:
    """It runs on ZooKeeper. A subclass for another store replaces the two settings and the two methods for servers."""

    lasting: tuple[str, ...] = (TURNS, SHARED, STEERED)
    broker_flags: tuple[str, ...] = ("--share=/shared",)

    def __init__(self, lab: Lab, seed: int) -> None:
        self._lab, self._random, self._numbers = lab, random.Random(seed), itertools.count()
        self.history = History(PROMPT, STALE)
        # A transfer overrides the queue's order, so this group answers for G1 to G3 alone.
        self.history.add("fault", group=STEERED, until=2**62)
        store, addresses = self.start_store(lab)
        self.store_links = [[lab.link(address) for address in addresses] for _ in range(BROKERS)]
        self.brokers = [
            lab.broker(store.via(*(link.address for link in links)), *self.broker_flags) for links in self.store_links
        ]
        roles = [False] * CANDIDATES + [True] * OBSERVERS
        self.seats = [Seat([lab.link(broker) for broker in self.brokers], observes) for observes in roles]
        self._drivers: list[Driver] = []
        self._brief_groups: deque[str] = deque()
        for seat in self.seats:
            self.fill(seat)

    def start_store(self, lab: Lab) -> tuple[AnyStore, list[str]]:
        """Returns the store, and the addresses of its servers."""
        jvm = (*QUICK_START, "-Dznode.container.checkIntervalMs=500")
        self.wired = WiredEnsemble(lab, tick_ms=round(TICK * 1000), jvm=jvm)
        self.servers = self.wired.ensemble.servers
        self.store = replace(self.wired.ensemble.store, session_ms=round(SESSION * 1000))
        return self.store, [server.address for server in self.servers]

    def servers_not_serving(self) -> list[Process]:
        return [server.process for server in self.servers if not server.mode()]

    def fill(self, seat: Seat) -> None:
        name, links = f"client{next(self._numbers)}", self._random.sample(seat.links, BROKERS)
        seat.driver, seat.groups = self._lab.driver("rust", links, name, round(LEASE * 1000), wait=False), set()
        self._drivers.append(seat.driver)
        for group in self.lasting:
            if seat.observes:
                self.history.add("observe", who=name, group=group)
                seat.driver.send("observe", group)
                continue
            options = {TURNS: "hold=150 requeue", STEERED: f"value=new priority={self._random.randrange(2)}"}
            self._join(seat, group, options.get(group, ""))
            seat.driver.send("poll", group)

    def _join(self, seat: Seat, group: str, options: str) -> None:
        margin = None if group == TURNS else stop_margin(seat.driver)
        self.history.add("join", who=seat.driver.name, group=group, selector=group == TURNS, margin=margin)
        seat.driver.send("select" if group == TURNS else "join", group, options)
        seat.groups.add(group)

    def retire(self, seat: Seat) -> None:
        for group in seat.groups:
            self.history.add("left", who=seat.driver.name, group=group)
        seat.driver.close_input()

    def churn(self, seconds: float) -> None:
        """Lets time pass, while groups come and go and clients are replaced."""
        end = now() + seconds * SECOND
        while now() < end:
            time.sleep(STEP)
            group, candidates = f"brief/{next(self._numbers)}", self.seats[:CANDIDATES]
            self._brief_groups.append(group)
            for seat in self._random.sample(candidates, 2):
                self._join(seat, group, f"value={group}")
            self.end_brief_groups(keep=20)
            seat, luck = self._random.choice(candidates), self._random.random()
            if luck < 0.03 and not seat.is_disturbed:
                self.retire(seat)
                self.fill(seat)
            elif luck > 0.95:
                seat.driver.send("transfer", STEERED)
            elif luck > 0.8:
                seat.driver.send("publish", STEERED, luck)
            self.collect()

    def end_brief_groups(self, keep: int = 0) -> None:
        while len(self._brief_groups) > keep:
            group = self._brief_groups.popleft()
            for seat in [seat for seat in self.seats if group in seat.groups]:
                self.history.add("left", who=seat.driver.name, group=group)
                seat.driver.send("leave", group)
                seat.groups.remove(group)

    def collect(self) -> int:
        """Moves the clients' output to the history, and returns how many still run."""
        for driver in list(self._drivers):
            if not driver.running:
                assert driver.wait() in (0, -9), driver.report()
                self.history.add("exit", who=driver.name)
                self._drivers.remove(driver)
            self.history.add_output(driver.name, driver.events.drain())
        return len(self._drivers)

    def not_serving(self) -> list[Process]:
        for broker in self.brokers:
            assert broker.process.running, broker.process.report()
        servers = self.servers_not_serving()
        return servers + [broker.process for broker in self.brokers if broker.api.health() != "SERVING"]
