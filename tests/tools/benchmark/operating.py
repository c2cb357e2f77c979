"""What history costs the elections, and how long the operators' commands take."""

import statistics
import time
from collections import defaultdict

from benchmark.alone import Findings, enrol, resign
from benchmark.compare import Pair, enrol_and_resign, take_turns
from benchmark.parts import LONG, Candidate, Size, broker, driver
from benchmark.report import latency, seconds
from benchmark.systems import Tenure
from lab import Broker, Lab
from lab.paths import ROOT, TENURE
from lab.process import run
from lab.waiting import now, seconds_between


def history_cost(lab: Lab, size: Size) -> Findings:
    """Two clusters take turns, one with history and one without."""
    clusters = {"on": Tenure(lab), "off": Tenure(lab, ["--history=off"])}
    pairs: dict[str, Pair] = {}
    for name, each in clusters.items():
        elsewhere = driver(lab, broker(lab, each.store, flags=each.flags).address)
        pairs[f"handover on one broker/{name}"] = Pair("one", each.candidate(), each.candidate())
        pairs[f"handover across two brokers/{name}"] = Pair("two", each.candidate(), elsewhere)
    for pair in pairs.values():
        pair.warm_up(size(1500))
    took = take_turns(pairs, size(400))
    candidates = {name: [each.candidate() for _ in range(3)] for name, each in clusters.items()}
    groups, bulk = size(10_000), defaultdict[str, list[float]](list)
    # The first two rounds warm the JVMs up.
    for round_ in range(-2, size(5)):
        for name, each in clusters.items():
            enrolling, resigning, _ = enrol_and_resign(each, candidates[name], f"round{round_}/g", groups)
            bulk[f"enrol {groups:,} groups × 3/{name}"] += [enrolling] * (round_ >= 0)
            bulk[f"resign {groups:,} groups/{name}"] += [resigning] * (round_ >= 0)
            # The history of one cluster's round must not be written during the other's.
            time.sleep(3)
    medians = {name: statistics.median(times) for name, times in (took | bulk).items()}
    for work in dict.fromkeys(name.partition("/")[0] for name in medians):
        on, off = medians[f"{work}/on"], medians[f"{work}/off"]
        yield f"With history and without: {work}", f"{seconds(on)} and {seconds(off)} ({on / off - 1:+.0%})"


def history_flood(lab: Lab, size: Size) -> Findings:
    tenure, count, rounds = Tenure(lab), size(100_000), 5
    bystander, bulk = tenure.candidate(1000), tenure.candidate()
    enrol(bystander, "bystander", 1)
    times = []
    for index in range(rounds):
        times.append(enrol(bulk, f"flood{index}-", count) + resign(bulk, f"flood{index}-", count))
    dropped = tenure.broker.metrics()["tenure_history_dropped_total"]
    yield (
        f"{count:,} terms begin and end, {rounds} times without a pause",
        f"{seconds(min(times))} to {seconds(max(times))} each time; {dropped:,.0f} reports to history are dropped, "
        f"and a bystander with a 1 s lease loses {bystander.count('lost')} terms",
    )


def command(on: Broker, *arguments: object) -> float:
    """The seconds from the start of `tenure` to its exit."""
    began = now()
    run(TENURE, arguments[0], "--broker", on.address, *arguments[1:], timeout=LONG).check_returncode()
    return seconds_between(began, now())


def commands(lab: Lab, size: Size) -> Findings:
    tenure = Tenure(lab)
    other = broker(lab, tenure.store)
    for count in (size(1000), 10 * size(1000)):
        host, successor = f"host{count}", driver(lab, other.address)
        leader = Candidate(lab, [ROOT / "tests/drivers/run", "rust", tenure.broker.address, 0, host]).ready()
        enrol(leader, f"{host}-", count)
        enrol(successor, f"{host}-", count, "waiting")
        took = command(other, "drain", host)
        successor.take("elected", count)
        yield f"`tenure drain` of a host whose latches lead {count:,} groups", f"{seconds(took)}, with the stop margin"
    rounds = range(size(100))
    yield "`tenure history` of one of those groups", latency([command(other, "history", f"{host}-0") for _ in rounds])
    for what, keys in {"a new key": list(rounds), "a key that has run": [rounds[-1]] * len(rounds)}.items():
        times = [command(other, "run", "nightly", f"--once=key{key}", "--", "true") for key in keys]
        yield f"`tenure run --once` of `true`, with {what}", latency(times)
