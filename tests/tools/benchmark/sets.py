"""Sets on ZooKeeper with three brokers: their size, their speed and their moves."""

import statistics
import time
from collections.abc import Callable

from benchmark.alone import Findings
from benchmark.parts import Candidate, Size, broker, samples
from benchmark.report import latency, seconds
from benchmark.systems import Tenure
from lab import Broker, Lab, Store, pb, until
from lab.members import Members
from lab.paths import TENURE

# No move follows one that is this long ago, unless the fleet changes.
QUIET = 0.2


def three_brokers(lab: Lab) -> tuple[Store, list[Broker]]:
    tenure = Tenure(lab)
    assert tenure.store
    return tenure.store, [tenure.broker, broker(lab, tenure.store), broker(lab, tenure.store)]


def members(lab: Lab, case: str, brokers: list[Broker], shards: int, count: int, rounds: int = 0) -> Candidate:
    addresses = ",".join(each.address for each in brokers)
    return Candidate(lab, [TENURE.with_name("tenure-load"), case, addresses, shards, count, rounds])


def settle(fleet: Members, shards: int, quiet: float = QUIET) -> int:
    """Waits until that many shards are led and none moves any more. Returns how many terms have begun so far."""
    while True:
        until(lambda: len(fleet.leaders()) == shards, f"{shards} shards to be led")
        terms = fleet.terms()
        time.sleep(quiet)
        if fleet.terms() == terms and len(fleet.leaders()) == shards:
            return terms


def large_set(lab: Lab, size: Size) -> Findings:
    shards, count = size(10_000, 20), size(1000, 2)
    took = samples(members(lab, "set-start", three_brokers(lab)[1], shards, count, size(3)))
    start, join, leave = (seconds(statistics.median(took[name])) for name in ("start", "join", "leave"))
    moves = len(took.get("unowned", []))
    yield (
        f"{count:,} members join a set of {shards:,} shards at once",
        f"all are led in even shares after {start} and {moves:,} moves",
    )
    yield "One more member joins that set, or leaves it", f"settled after {join}, or {leave}"


def doubling(lab: Lab, size: Size) -> Findings:
    (store, brokers), shards, count = three_brokers(lab), size(1000, 20), size(100, 2)
    fleet = members(lab, "set-double", brokers, shards, count).ready()
    gaps = [event.nanos / 1e9 for event in fleet.take("sample", fleet.count("sample"))]
    yield (
        f"{count} members join {count} others at once, on {shards:,} shards",
        f"{len(gaps)} move (the least is {shards // 2}), and each is unowned for {latency(gaps)}",
    )
    with store.client() as kazoo:
        groups = kazoo.get_children("/tenure/groups")
        nodes = sum(len(kazoo.get_children(f"/tenure/groups/{group}")) for group in groups)
    yield f"Nodes for {shards:,} shards and {2 * count} members", f"{nodes:,}, in {len(groups):,} directories"


def set_moves(lab: Lab, size: Size) -> Findings:
    (_, brokers), shards = three_brokers(lab), size(1000, 22)
    fleet, observer = Members(lab, brokers, lease_ms=2000), brokers[0].api
    for index in range(10):
        fleet.add(f"m{index}", f"spread set {shards}")
    settle(fleet, shards)
    # A member gives its lowest shards up first.
    watched = sorted(fleet.leaders(), key=lambda group: int(group.rpartition("/")[2]))
    feeds = [observer.observe(group) for group in {fleet.leaders()[group]: group for group in watched[::-1]}.values()]
    changes: dict[str, Callable[[], object]] = {
        "a join": lambda: fleet.add("newcomer", f"spread set {shards}"),
        "a leave": lambda: fleet.close("newcomer"),
        "a crash": lambda: fleet.members.pop("m0").kill(),
    }
    results = []
    for name, change in changes.items():
        shares, before = fleet.shares(), fleet.terms()
        least = {"a join": shards // 11, "a leave": shares.get("newcomer"), "a crash": shares["m0"]}[name]
        states = [state.state for feed in feeds for state in feed.history()]
        change()
        fleet.wait_until_even(shards)
        results.append(f"{settle(fleet, shards) - before} for {name} (the least is {least})")
    yield f"Moves among 10 members with {shards:,} shards", ", ".join(results)
    yield "What observers see of that join and that leave", f"`vacant` {states.count(pb.STATE_VACANT)} times"


def resizing(lab: Lab, size: Size) -> Findings:
    fleet, count = Members(lab, three_brokers(lab)[1]), size(8, 2)

    def deploy(number: int, old: int, new: int) -> int:
        """Replaces each member in turn, and returns how many terms began, less the first terms of new shards."""
        before = settle(fleet, old)
        for index, name in enumerate(list(fleet.members)):
            fleet.close(name)
            settle(fleet, old if index == 0 else new if index == count - 1 else max(old, new), QUIET / 2)
            fleet.add(f"deploy{number}-{index}", f"spread set {new}")
            settle(fleet, new if index == count - 1 else max(old, new))
        return fleet.terms() - before - max(0, new - old)

    for index in range(count):
        fleet.add(f"m{index}", "spread set 64")
    plain, up, wide, down = (deploy(n, *counts) for n, counts in enumerate([(64, 64), (64, 96), (96, 96), (96, 64)]))
    yield f"A rolling change of {count} members from 64 to 96 shards", f"{up} moves, against {plain} without the change"
    yield "The same from 96 to 64", f"{down} moves, against {wide}"


def odd_sets(lab: Lab, size: Size) -> Findings:
    _, brokers = three_brokers(lab)
    fleet, wait = Members(lab, brokers), size(5)
    for name, count in zip("abc", (6, 6, 12), strict=True):
        fleet.add(name, f"spread set {count}")
    before = settle(fleet, 12)
    time.sleep(wait)
    shares = ", ".join(map(str, fleet.shares().values()))
    yield "Members that give 6, 6 and 12 shards", f"they lead {shares}; {fleet.terms() - before} moves in {wait} s"

    fleet = Members(lab, brokers)
    for name in "xyz":
        fleet.add(name, *(f"spread single{index} 1" for index in range(6)))
    moves = settle(fleet, 6, 5 * QUIET) - 6
    shares = ", ".join(map(str, fleet.shares().values()))
    yield "Three members in six sets of one shard", f"they lead {shares}, after {moves} moves"
