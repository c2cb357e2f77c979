"""The same work on Tenure, Curator and etcd."""

import contextlib
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmark.parts import Candidate, Size, broker, driver
from benchmark.report import Comparison, percentile
from benchmark.systems import SYSTEMS, Curator, Embedded, Etcd, System, Tenure
from lab import ROOT, Lab, Store, free_port
from lab.names import Names, loopback_address
from lab.process import Process
from lab.waiting import seconds_between, until

# etcd catches a new watch up only every 100 ms, so a waiter must have waited longer than that.
SETTLING = 0.125
# At this pace the cores and the disk stay warm. etcd cannot keep it.
BRISK = 0.02
BLOCKS = 4

Figures = dict[str, list[float]]


class Pair:
    """Two candidates that pass one group back and forth."""

    def __init__(self, group: str, leader: Candidate, waiter: Candidate) -> None:
        self.group, self.leader, self.waiter = group, leader, waiter
        leader.send("join", group)
        leader.take("elected")
        waiter.send("join", group)

    def hand_over(self, undisturbed: float) -> float:
        self.leader.send("leave", self.group)
        time.sleep(undisturbed)
        took = seconds_between(self.leader.last("left"), self.waiter.last("elected"))
        self.leader.take("closed")
        self.leader, self.waiter = self.waiter, self.leader
        self.waiter.send("join", self.group)
        return took

    def warm_up(self, rounds: int) -> None:
        for _ in range(rounds):
            time.sleep(0.002)
            self.hand_over(0.001)


def take_turns(pairs: dict[str, Pair], rounds: int, pace: float = SETTLING) -> Figures:
    """Interleaves the pairs' handovers, so that the machine's noise falls on all alike."""
    slot = pace / len(pairs) / 2
    took: Figures = defaultdict(list)
    time.sleep(SETTLING)
    for _, (name, pair) in itertools.product(range(rounds), pairs.items()):
        took[name].append(pair.hand_over(slot))
        time.sleep(slot)
    return took


def behind_one_name(lab: Lab, names: Names, store: Store | None) -> Pair:
    """Two clients that are told only the name. Their ids differ, so only their group can lead them to one broker."""
    port = free_port()
    brokers = [broker(lab, store, f"{loopback_address()}:{port}") for _ in range(3)]
    names.point("brokers.test", brokers)
    argv = [*names.under, ROOT / "tests/drivers/run", "rust", f"brokers.test:{port}", 0]
    pair = Pair("named", *(Candidate(lab, [*argv, name]).ready() for name in ("first", "second")))
    pair.waiter.take("waiting")
    return pair


def handover(lab: Lab, size: Size) -> Iterator[Comparison]:
    tenure = Tenure(lab)
    systems = [tenure, Embedded(lab), Curator(lab), Etcd(lab)]
    pairs = {each.name: Pair(each.group("one"), each.candidate(), each.candidate()) for each in systems}
    pairs["across"] = Pair("two", tenure.candidate(), driver(lab, broker(lab, tenure.store).address))
    with contextlib.closing(Names(lab)) as names:
        pairs["named"] = behind_one_name(lab, names, tenure.store)
    for name, pair in pairs.items():
        # The JVMs need the rounds. etcd does not, and each takes it 100 ms.
        pair.warm_up(size(20 if name == Etcd.name else 3000))
    took = take_turns(pairs, size(1000, BLOCKS))
    peers = {name: took[name] for name in (Curator.name, Etcd.name)}
    across, named = ({Tenure.name: took.pop(name)} | peers for name in ("across", "named"))
    for where, figures, targets in [
        ("one broker", took, (2.5, 2)),
        ("three brokers behind one name", named, (2.5, 2)),
        ("two brokers", across, (1.25, 1)),
    ]:
        for rank, target in zip((50, 99), targets, strict=True):
            yield at_percentile(f"Handover, {where}", figures, rank, target)
    brisk = take_turns({Tenure.name: pairs["across"], Curator.name: pairs[Curator.name]}, size(1000, BLOCKS), BRISK)
    yield at_percentile("Handover, two brokers, every 20 ms", brisk, 50, 1)


def at_percentile(work: str, figures: Figures, rank: int, target: float) -> Comparison:
    blocks = {
        name: [percentile(times[block::BLOCKS], rank) for block in range(BLOCKS)] for name, times in figures.items()
    }
    return Comparison(f"{work}, p{rank}", blocks, target, {name: percentile(it, rank) for name, it in figures.items()})


def failover(group: str, victim: Candidate, successor: Candidate, *dying_too: Process) -> float:
    Pair(group, victim, successor)
    # The kill must fall anywhere between two renewals. The peers' are up to 20 s apart.
    time.sleep(1 + random.random() * 20)
    killed = min(process.signal(9) for process in [*dying_too, victim.process])
    return seconds_between(killed, successor.last("elected"))


def crash(lab: Lab, size: Size) -> Iterator[Comparison]:
    trials: list[tuple[str, str, str, Candidate, Candidate, list[Process]]] = []
    for system, index in itertools.product([make(lab) for make in SYSTEMS], range(size(7))):
        victims = {"default": system.candidate(), "least": system.candidate(system.least_timeout_ms)}
        brokers: dict[str, list[Process]] = defaultdict(list)
        if isinstance(system, Embedded):
            victims["socket"] = driver(lab, system.broker.socket_address)
        if isinstance(system, Tenure):
            for case, lease_ms, flags in [
                ("together-default", 0, []),
                ("together-least", 250, ["--store-outage=250ms"]),
            ]:
                doomed = broker(lab, system.store, flags=flags)
                victims[case], brokers[case] = driver(lab, doomed.address, lease_ms), [doomed.process]
        for case, victim in victims.items():
            trials.append(
                (case, system.name, system.group(f"{case}{index}"), victim, system.candidate(), brokers[case])
            )
    took: dict[str, Figures] = defaultdict(lambda: defaultdict(list))
    with ThreadPoolExecutor(len(trials)) as pool:
        times = pool.map(lambda trial: failover(trial[2], trial[3], trial[4], *trial[5]), trials)
        for (case, name, *_), seconds in zip(trials, times, strict=True):
            took[case][name].append(seconds)
    yield Comparison("kill -9, defaults", took["default"], 5)
    yield Comparison("kill -9, least timeouts", took["least"], 6)
    yield Comparison("kill -9, Unix socket", took["least"] | took["socket"], 100)
    for case, timeouts in [("default", "defaults"), ("least", "least timeouts")]:
        figures = {name: took[case][name] for name in (Curator.name, Etcd.name)} | took[f"together-{case}"]
        yield Comparison(f"kill -9 with its broker, {timeouts}", figures, 2)


def enrol_and_resign(system: System, candidates: list[Candidate], prefix: str, groups: int) -> list[float]:
    first, second, third = candidates
    stored, began = system.stored(), time.monotonic_ns()
    first.send("many", prefix, groups)
    first.take("elected", groups)
    for place, waiter in [(2, second), (3, third)]:
        waiter.send("many", prefix, groups)
        ended = system.enrolled(waiter, groups, stored + place * groups)
    # The peers' waiters are still setting their watches.
    time.sleep(1 + seconds_between(began, ended) / 2)
    memory = sum(process.resident_mib() for process in [*system.brokers, *(each.process for each in candidates)])
    first.send("leavemany", prefix, groups)
    resigning = seconds_between(first.last("left"), second.last("elected", groups))
    second.send("leavemany", prefix, groups)
    third.take("elected", groups)
    third.send("leavemany", prefix, groups)
    until(lambda: system.stored() <= stored, "the store to empty", 120)
    return [seconds_between(began, ended), resigning, memory]


def scale(_: Lab, size: Size) -> Iterator[Comparison]:
    enrolling, resigning, memory = rows = [defaultdict[str, list[float]](list) for _ in range(3)]
    for make in SYSTEMS:
        with Lab() as lab:
            system = make(lab)
            candidates = [system.candidate() for _ in range(3)]
            # The JVMs are still compiling in the second round.
            for run in range(2):
                enrol_and_resign(system, candidates, system.group(f"warm{run}/g"), size(10_000))
            for run in range(size(3)):
                figures = enrol_and_resign(system, candidates, system.group(f"run{run}/g"), size(10_000))
                for row, figure in zip(rows, figures, strict=True):
                    row[system.name].append(figure)
    yield Comparison(f"Enrol {size(10_000):,} groups × 3", enrolling, 4)
    yield Comparison(f"Resign {size(10_000):,} groups", resigning, 4)
    yield Comparison(f"Memory for {3 * size(10_000):,} candidacies", memory, 5, unit="MiB")
