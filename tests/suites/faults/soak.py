"""Rounds of seeded faults under constant churn, on any store that several brokers share."""

import contextlib
import os
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from faults.cluster import PROMPT, Cluster
from faults.history import SECOND
from faults.nemesis import Nemesis
from lab import now, seconds_between, until

SEED = int(os.environ.get("TENURE_FAULTS_SEED", "1"))
MINUTES = float(os.environ.get("TENURE_FAULTS_MINUTES", "0"))

# Figures that must stay flat, by name, each with the growth that still counts as noise.
Gauges = dict[str, tuple[float, float]]


def leftovers(excess: Callable[[int], list[str]], groups: int) -> list[str]:
    with contextlib.suppress(TimeoutError):
        until(lambda: not excess(groups), "leftovers to go")
        return []
    return excess(groups)


def has_grown(samples: list[float], slack: float) -> bool:
    """Compares the last third of a run with the peak before it."""
    third = len(samples) // 3
    return third > 1 and statistics.median(samples[-third:]) > max(samples[:-third]) + slack


def soak(
    cluster: Cluster, nemesis: Nemesis, excess: Callable[[int], list[str]], store_gauges: Callable[[], Gauges] = dict
) -> None:
    """`excess` names what the store holds beyond the needs of the brokers and of that many lasting groups."""
    print(f"seed {SEED}")
    began, steady = now(), cluster.brokers[0].process
    left: list[str] = []
    gauges: Gauges = {}
    samples: dict[str, list[float]] = defaultdict(list)
    while not left and (not samples or seconds_between(began, now()) < 60 * MINUTES):
        for faults in nemesis.deck():
            cluster.churn(1)
            nemesis.strike(faults)
        # With nothing to excuse them, the checker holds the last seconds to every guarantee.
        cluster.churn((nemesis.quiet_from - now()) / SECOND + 1.5 * PROMPT)
        cluster.end_brief_groups()
        left = leftovers(excess, len(cluster.lasting))
        files = len(list(Path(f"/proc/{steady.pid}/fd").iterdir()))
        gauges = {"MiB in the first broker": (steady.resident_mib(), 1), "files open there": (files, 6)}
        gauges |= store_gauges()
        for name, (figure, _) in gauges.items():
            samples[name].append(figure)
        figures = ", ".join(f"{round(figure, 1)} {name}" for name, (figure, _) in gauges.items())
        print(f"{seconds_between(began, now()):5.0f} s: {figures}")

    for seat in cluster.seats:
        cluster.retire(seat)
    until(lambda: cluster.collect() == 0, "the clients to exit")
    left += leftovers(excess, 0)
    left += [f"{name} grew: {samples[name]}" for name, (_, slack) in gauges.items() if has_grown(samples[name], slack)]
    print(cluster.history.judge(left))
