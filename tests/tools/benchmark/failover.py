"""What the loss of a broker, or of ZooKeeper, costs."""

import time
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL, SIGSTOP, SIGTERM, Signals

from benchmark.alone import Findings, enrol
from benchmark.parts import LONG, Candidate, Size, broker, cpu_shares, driver
from benchmark.report import seconds
from benchmark.systems import Tenure, zookeeper
from lab import Broker, Lab
from lab.fleet import Fleet
from lab.waiting import now, seconds_between, until


def long_lease(lab: Lab, _: Size) -> Findings:
    tenure = Tenure(lab)
    doomed = broker(lab, tenure.store)

    def line_up(lease_ms: int) -> tuple[Candidate, Candidate]:
        victim, successor = driver(lab, doomed.address, lease_ms), tenure.candidate()
        enrol(victim, f"lease{lease_ms}-", 1)
        enrol(successor, f"lease{lease_ms}-", 1, "waiting")
        return victim, successor

    pairs = {lease: line_up(1000 * lease) for lease in (5, 30)}
    killed = min(process.signal(9) for process in [doomed.process, *(pair[0].process for pair in pairs.values())])
    took = [seconds(seconds_between(killed, successor.last("elected"))) for _, successor in pairs.values()]
    yield "Leaders with leases of 5 s and 30 s die with one broker", " and ".join(took)


def outage(lab: Lab, _: Size) -> Findings:
    """Each length has a ZooKeeper of its own, so that they can run side by side."""

    def run(length: int) -> tuple[str, str]:
        server = zookeeper(lab)
        link = lab.link(server.address)
        addresses = [broker(lab, server.store.via(link.address)).address for _ in range(2)]
        candidates = [driver(lab, address) for address in addresses]
        for candidate, outcome in zip(candidates, ["elected", "waiting"], strict=True):
            enrol(candidate, "group", 1, outcome)
        time.sleep(4)
        link.cut()
        began = time.monotonic()
        server.restart(wait=False)
        time.sleep(began + length - time.monotonic())
        back = now()
        link.heal()
        time.sleep(4)
        if not candidates[0].count("lost"):
            return f"ZooKeeper is away for {length} s", "no term ends"
        winner = until(lambda: [each for each in candidates if each.count("elected")], "a new leader")[0]
        took = seconds(seconds_between(back, winner.take("elected")[0].nanos))
        return f"ZooKeeper is away for {length} s", f"the term ends; someone leads {took} after its return"

    with ThreadPoolExecutor() as pool:
        yield from pool.map(run, [5, 10, 25])


def hosts(lab: Lab, size: Size) -> Findings:
    server = zookeeper(lab)
    brokers: list[Broker] = []
    for count in (size(6), size(60, 2)):
        while len(brokers) < count:
            brokers.append(broker(lab, server.store))
            enrol(driver(lab, brokers[-1].socket_address), f"host{len(brokers)}-", 1)
        time.sleep(5)
        before, length = [server.metric(name) for name in ("zk_packets_received", "zk_response_bytes")], size(10)
        *shares, servers = cpu_shares([*(each.process for each in brokers), server.process], length)
        packets, sent = (
            (server.metric(name) - start) / length / count
            for name, start in zip(("zk_packets_received", "zk_response_bytes"), before, strict=True)
        )
        yield (
            f"Idle, with a broker on each of {count} hosts",
            f"{sum(shares) / count:.2f}% of a core each; for each, ZooKeeper takes {packets:.1f} requests, "
            f"sends {sent:,.0f} bytes a second, and uses {servers / count:.2f}% of a core",
        )


def overload(_: Lab, size: Size) -> Findings:
    for signal, each, lease in [
        # This is as near to the default limit as leaves room for the bystander.
        (SIGTERM, 1249, 5),
        (SIGTERM, 500, 2),
        (SIGSTOP, 250, 5),
        (SIGKILL, 250, 5),
        (SIGKILL, 500, 5),
        (SIGKILL, 1000, 5),
    ]:
        with Lab() as lab:
            yield take_over(lab, signal, size(200), each, lease)


def take_over(lab: Lab, signal: Signals, clients: int, groups_each: int, lease: int) -> tuple[str, str]:
    tenure = Tenure(lab)
    heir = broker(lab, tenure.store)
    bystander = Fleet(lab, heir, "bystander", 1, 1, 1000)
    fleet = Fleet(lab, [tenure.broker, heir], "fleet", clients, groups_each, 1000 * lease)
    # The history of the enrolment is written meanwhile.
    time.sleep(2)
    began = tenure.broker.process.signal(signal)

    def has_all_terms() -> bool:
        figures = heir.metrics()
        return figures["tenure_terms_adopted_total"] + figures["tenure_terms_begun_total"] > fleet.size

    until(has_all_terms, "the heir to take over", LONG)
    while fleet.census().leading < fleet.size:
        time.sleep(0.25)
    took = seconds_between(began, now())
    # A term that the move has cost would end within the lease.
    time.sleep(lease)
    until(lambda: fleet.census().leading == fleet.size, "all groups to be led")
    return (
        f"{signal.name} to a broker with {fleet.size:,} leaders of {clients} clients, {lease} s lease",
        f"all are led on the other after {seconds(took)}; {fleet.census().disturbed:,} terms end, "
        f"and {bystander.census().disturbed} of a bystander with a 1 s lease",
    )
