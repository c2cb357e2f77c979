"""Tenure on PostgreSQL, beside Curator, etcd and PostgreSQL's own advisory locks."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmark.compare import BLOCKS, Figures, Pair, enrol_and_resign, failover, take_turns
from benchmark.parts import Candidate, Size, broker, driver
from benchmark.report import PEERS, percentile, rounded, seconds
from benchmark.systems import Curator, Embedded, Etcd, System
from lab import TENURE, Lab
from lab.postgres import Postgres
from lab.process import Process

OURS, LOCKS = "Tenure", "advisory locks"

Findings = Iterator[tuple[str, str]]


class OnPostgres(Embedded):
    name = OURS

    def __init__(self, lab: Lab) -> None:
        System.__init__(self, lab)
        self.database = Postgres(lab, {"fsync": "on", "shared_buffers": "128MB"}).store.established()
        self.broker = broker(lab, self.database)
        self.brokers = [self.broker.process]

    def lock_holder(self) -> Candidate:
        return Candidate(self.lab, [TENURE.with_name("tenure-advisory"), self.database.url]).ready()


def finding(work: str, figures: dict[str, float], target: float | None) -> tuple[str, str]:
    """The ratio is to the better of Curator and etcd."""
    ratio = min(figures[peer] for peer in PEERS) / figures[OURS]
    verdict = f" (target {target}×, {'met' if ratio >= target else '**missed**'})" if target else ""
    times = ", ".join(f"{name} {seconds(figure)}" for name, figure in figures.items())
    return f"On PostgreSQL: {work}", f"{times}: **{rounded(ratio)}×**{verdict}"


def medians(figures: Figures) -> dict[str, float]:
    return {name: statistics.median(times) for name, times in figures.items()}


def postgres_handover(lab: Lab, size: Size) -> Findings:
    ours = OnPostgres(lab)
    systems = [ours, Curator(lab), Etcd(lab)]
    pairs = {each.name: Pair(each.group("one"), each.candidate(), each.candidate()) for each in systems}
    pairs[LOCKS] = Pair("locks", ours.lock_holder(), ours.lock_holder())
    pairs["across"] = Pair("two", ours.candidate(), driver(lab, broker(lab, ours.database).address))
    for name, pair in pairs.items():
        pair.warm_up(size(3000 if name == Curator.name else 20))
    took = take_turns(pairs, size(500, BLOCKS))
    across = took.pop("across")
    for where, figures, target in [("one broker", took, 4), ("two brokers", took | {OURS: across}, 1.75)]:
        for rank in (50, 99):
            ranked = {name: percentile(times, rank) for name, times in figures.items()}
            yield finding(f"handover, {where}, p{rank}", ranked, target if rank == 50 else None)


def postgres_crash(lab: Lab, size: Size) -> Findings:
    ours, peers = OnPostgres(lab), [Curator(lab), Etcd(lab)]
    trials: list[tuple[str, str, Candidate, Candidate, list[Process]]] = []
    for _ in range(size(7)):
        for case, is_least in [("defaults", False), ("least timeouts", True)]:
            for system in [ours, *peers]:
                victim = system.candidate(system.least_timeout_ms * is_least)
                trials.append((case, system.name, victim, system.candidate(), []))
            doomed = broker(lab, ours.database, flags=["--store-outage=250ms"] * is_least)
            victim = driver(lab, doomed.address, ours.least_timeout_ms * is_least)
            trials.append((case, "together", victim, ours.candidate(), [doomed.process]))
        trials.append(("defaults", LOCKS, ours.lock_holder(), ours.lock_holder(), []))

    def run(index: int) -> float:
        _, name, victim, successor, dying_too = trials[index]
        return failover(f"{'/' * (name in PEERS)}g{index}", victim, successor, *dying_too)

    took: dict[str, Figures] = defaultdict(lambda: defaultdict(list))
    with ThreadPoolExecutor(len(trials)) as pool:
        for (case, name, *_), time in zip(trials, pool.map(run, range(len(trials))), strict=True):
            took[case][name].append(time)
    for case, target in [("defaults", 5), ("least timeouts", 6)]:
        figures = medians(took[case])
        together = figures.pop("together")
        yield finding(f"kill -9, {case}", figures, target)
        yield finding(f"kill -9 with its broker, {case}", figures | {OURS: together}, 2)


def postgres_scale(_: Lab, size: Size) -> Findings:
    """Advisory locks are left out: each of the 20,000 waiters would need a connection."""
    enrolling, resigning = rows = [defaultdict[str, list[float]](list) for _ in range(2)]
    for make in (OnPostgres, Curator, Etcd):
        with Lab() as lab:
            system = make(lab)
            candidates = [system.candidate() for _ in range(3)]
            # The JVMs are still compiling in the second round.
            for run in range(-2, size(3)):
                figures = enrol_and_resign(system, candidates, system.group(f"run{run}/g"), size(10_000))
                for row, figure in zip(rows, figures, strict=False):
                    row[system.name] += [figure] * (run >= 0)
    yield finding(f"enrol {size(10_000):,} groups × 3", medians(enrolling), 4)
    yield finding(f"resign {size(10_000):,} groups", medians(resigning), 4)
