"""The faults of a churn run. Each is a generator that does harm, yields what it excuses, and then undoes it."""

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from faults.cluster import BROKERS, CANDIDATES, LEASE, SESSION, TICK, Cluster, Seat
from faults.history import SECOND
from lab import Direction, Link, now

LINK_FAULTS: list[Callable[[Link], None]] = [
    Link.cut,
    Link.black_hole,
    Link.hold,
    lambda link: link.black_hole(Direction.TO_CLIENT),
    lambda link: link.black_hole(Direction.TO_SERVER),
]


@dataclass(frozen=True)
class Excuse:
    """The fields of a `fault` record, and the time that the guarantees allow for healing."""

    healing: float
    kind: str | None = None
    who: str | None = None


# G5, on the default store outage. The ZooKeeper session is longer.
FENCING = 7.5
ANYTHING = Excuse(SESSION + TICK)
BROKER_LOST = Excuse(SESSION + TICK, "broker")


class Nemesis:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self.quiet_from = 0

    def deck(self) -> list[list[Callable[[], Iterator[Excuse]]]]:
        """Each fault once by itself, and a few together, in a random order."""
        layers = [
            [self.kill_client, self.pause_client, self.isolate_client, self.break_client_link],
            [self.kill_broker, self.stop_broker, self.pause_broker, self.isolate_broker, self.break_store_link],
            self.server_faults(),
        ]
        episodes = [[fault] for layer in layers for fault in layer]
        episodes += [[self._random.choice(layer) for layer in layers[:depth]] for depth in (2, 2, 3)]
        episodes += [[self.kill_host], [self.kill_host]]
        # A broker's death clears up after its dead clients, so one client dies after the last broker has.
        return [*self._random.sample(episodes, len(episodes)), [self.kill_candidate]]

    def server_faults(self) -> list[Callable[[], Iterator[Excuse]]]:
        return [self.kill_server, self.pause_server, self.isolate_server]

    def strike(self, faults: list[Callable[[], Iterator[Excuse]]]) -> None:
        """Holds the faults for a moment, for about a lease, or for longer than a ZooKeeper session."""
        seconds = self._random.choice([1, 1, LEASE, LEASE, SESSION]) * self._random.uniform(0.5, 1.3)
        began = now()
        with contextlib.ExitStack() as undo:
            excuses = [undo.enter_context(contextlib.contextmanager(fault)()) for fault in faults]
            self._cluster.churn(seconds)
        name = "+".join(fault.__name__ for fault in faults)
        while ailing := self._cluster.not_serving():
            assert now() - began < 120 * SECOND, f"no recovery from {name}: {ailing[0].report()}"
            self._cluster.churn(0.2)
        for excuse in excuses + [ANYTHING] * (len(faults) > 1):
            until = now() + round(excuse.healing * SECOND)
            self._cluster.history.add("fault", began, until=until, kind=excuse.kind, who=excuse.who, name=name)
            self.quiet_from = max(self.quiet_from, until)

    @contextlib.contextmanager
    def _broken(self, links: list[Link]) -> Iterator[None]:
        fault = self._random.choice(LINK_FAULTS)
        for link in links:
            fault(link)
        yield
        for link in links:
            link.heal()

    @contextlib.contextmanager
    def _victim(self) -> Iterator[Seat]:
        seat = self._random.choice(self._cluster.seats)
        seat.is_disturbed = True
        yield seat
        seat.is_disturbed = False

    def kill_client(self) -> Iterator[Excuse]:
        return self._kill(self._random.choice(self._cluster.seats))

    def kill_candidate(self) -> Iterator[Excuse]:
        return self._kill(self._random.choice(self._cluster.seats[:CANDIDATES]))

    def _kill(self, seat: Seat) -> Iterator[Excuse]:
        excuse = Excuse(LEASE, who=seat.driver.name)
        seat.driver.kill()
        self._cluster.fill(seat)
        yield excuse

    def pause_client(self) -> Iterator[Excuse]:
        with self._victim() as seat:
            seat.driver.freeze()
            yield Excuse(LEASE, "pause", seat.driver.name)
            seat.driver.thaw()

    def isolate_client(self) -> Iterator[Excuse]:
        with self._victim() as seat, self._broken(seat.links):
            yield Excuse(LEASE, who=seat.driver.name)

    def break_client_link(self) -> Iterator[Excuse]:
        index = self._random.randrange(BROKERS)
        with self._broken([seat.links[index] for seat in self._cluster.seats]):
            yield BROKER_LOST

    def kill_broker(self) -> Iterator[Excuse]:
        # The first broker is never restarted, so that a leak has time to show.
        broker = self._random.choice(self._cluster.brokers[1:])
        broker.kill()
        yield BROKER_LOST
        broker.start(wait=False)

    def kill_host(self) -> Iterator[Excuse]:
        """A broker dies together with the candidates that it serves."""
        cluster, index = self._cluster, self._random.randrange(1, BROKERS)
        seats = [seat for seat in cluster.seats[:CANDIDATES] if seat.links[index].is_in_use]
        for seat in seats:
            seat.driver.freeze()
        cluster.brokers[index].kill()
        for seat in seats:
            seat.driver.kill()
            cluster.fill(seat)
        yield Excuse(FENCING)
        cluster.brokers[index].start(wait=False)

    def stop_broker(self) -> Iterator[Excuse]:
        broker = self._random.choice(self._cluster.brokers[1:])
        assert broker.stop() == 0
        yield BROKER_LOST
        broker.start(wait=False)

    def pause_broker(self) -> Iterator[Excuse]:
        broker = self._random.choice(self._cluster.brokers)
        broker.freeze()
        yield BROKER_LOST
        broker.thaw()

    def isolate_broker(self) -> Iterator[Excuse]:
        with self._broken(self._random.choice(self._cluster.store_links)):
            yield BROKER_LOST

    def break_store_link(self) -> Iterator[Excuse]:
        with self._broken([self._random.choice(self._random.choice(self._cluster.store_links))]):
            yield BROKER_LOST

    def kill_server(self) -> Iterator[Excuse]:
        server = self._random.choice(self._cluster.servers)
        server.kill()
        yield ANYTHING
        server.start(wait=False)

    def pause_server(self) -> Iterator[Excuse]:
        server = self._random.choice(self._cluster.servers)
        server.process.freeze()
        yield ANYTHING
        server.process.thaw()

    def isolate_server(self) -> Iterator[Excuse]:
        with self._broken(self._cluster.wired.links_of(self._random.choice(self._cluster.servers))):
            yield ANYTHING
