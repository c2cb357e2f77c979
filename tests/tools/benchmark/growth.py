"""What moving the lead costs as a queue grows. Each case runs at two sizes, ten times apart."""

import random
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmark.parts import LONG, Size, broker
from benchmark.report import seconds
from lab import Lab
from lab.api import Candidacy
from lab.waiting import now, seconds_between, until


class Queue:
    """One group whose candidates are on two brokers, on a ZooKeeper of its own."""

    def __init__(self, lab: Lab) -> None:
        self._server = lab.zookeeper()
        store = self._server.store.isolated()
        self.brokers = [broker(lab, store) for _ in range(2)]
        self._sessions = [lab.session(each, "candidate") for each in self.brokers]
        self._joined = 0

    def join(self, group: str, priority: int) -> Candidacy:
        self._joined += 1
        session = self._sessions[self._joined % 2]
        candidacy = session.join(group, id=f"c{self._joined}", priority=priority)
        session.expect_many(1, "waiting", "elected")
        return candidacy

    def catch_up(self, group: str) -> None:
        """Makes sure that both brokers know of the last join, so that the successor is certain."""
        for each in self.brokers:
            each.api.check_token(group, 0)

    def transactions(self) -> int:
        """ZooKeeper's count of transactions, with heartbeats and history, once the candidacies' writes are done."""
        until(
            lambda: not any(each.metrics()["tenure_store_writes_in_flight"] for each in self.brokers), "the last write"
        )
        status = dict(line.split(": ", 1) for line in self._server.ask("srvr").splitlines() if ": " in line)
        return int(status["Zxid"], 16)


def priorities(lab: Lab, size: Size) -> Iterator[tuple[str, str]]:
    """Each leader resigns, and a new candidate with a random priority joins."""
    queue, dice, rounds = Queue(lab), random.Random(1), size(200, 5)
    for count in (size(100, 12), 10 * size(100, 12)):
        group, times = f"ranked{count}", []
        before = queue.transactions()
        leader, *waiters = (queue.join(group, dice.randrange(1000)) for _ in range(count))
        filled = queue.transactions()
        for _ in range(rounds):
            successor = max(waiters, key=lambda waiter: waiter.join.priority)
            waiters.remove(successor)
            queue.catch_up(group)
            began = now()
            leader.leave()
            successor.elected()
            times.append(seconds_between(began, now()))
            leader = successor
            waiters.append(queue.join(group, dice.randrange(1000)))
        each = (queue.transactions() - filled) / rounds
        yield (
            f"Handover and a new join, {count:,} candidates with random priorities",
            f"{each:.1f} transactions, p50 {seconds(statistics.median(times))}; "
            f"{(filled - before) / count:.1f} transactions for each first join",
        )


def transfer(lab: Lab, size: Size) -> Iterator[tuple[str, str]]:
    queue = Queue(lab)
    for count in (size(100, 12), 10 * size(100, 12)):
        group = f"plain{count}"
        leader, *_, last = (queue.join(group, 0) for _ in range(count))
        before, began = queue.transactions(), now()
        with ThreadPoolExecutor() as pool:
            done = pool.submit(queue.brokers[0].api.transfer, group, last.join.id, LONG)
            leader.expect("stop")
            leader.leave()
            done.result()
        took = seconds_between(began, now())
        yield (
            f"Transfer to the last of {count:,} candidates",
            f"{queue.transactions() - before} transactions, {seconds(took)}",
        )
