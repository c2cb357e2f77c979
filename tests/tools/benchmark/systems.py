"""The systems under comparison, each on real servers of its own with fsync on and default timings."""

import http.client
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from benchmark.parts import LONG, Candidate, broker, driver, quiet
from lab import Lab
from lab.paths import ROOT, TOOLS
from lab.ports import free_port
from lab.process import Process
from lab.waiting import now, until
from lab.zookeeper import ZooKeeper


def zookeeper(lab: Lab) -> ZooKeeper:
    defaults = {"forceSync": "yes", "preAllocSize": 65536, "maxSessionTimeout": 40_000}
    server = lab.zookeeper(tick_ms=2000, config=defaults, jvm=("-Xmx2g",))
    # The brokers choose their sessions themselves.
    server.store = replace(server.store, session_ms=None)
    return server


class System(ABC):
    name: str
    # The least timeout that a default server allows.
    least_timeout_ms: int

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        # What counts towards its memory, besides the candidates.
        self.brokers: list[Process] = []

    @abstractmethod
    def candidate(self, timeout_ms: int = 0) -> Candidate: ...

    @abstractmethod
    def stored(self) -> int:
        """How many nodes or keys the store holds."""

    def group(self, name: str) -> str:
        return f"/{name}"

    def enrolled(self, waiter: Candidate, count: int, stored: int) -> int:
        """When a waiter's joins had all been stored. The peers tell their waiters nothing, so their store is asked."""
        until(lambda: self.stored() >= stored, f"{self.name} to enrol", LONG)
        return now()


class Curator(System):
    name, least_timeout_ms = "Curator", 4000

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.server = zookeeper(lab)

    def candidate(self, timeout_ms: int = 0) -> Candidate:
        return Candidate(
            self.lab, [ROOT / "tests/harness/peers/run", "curator", self.server.address, timeout_ms, "c"]
        ).ready()

    def stored(self) -> int:
        return self.server.metric("zk_ephemerals_count")


class Etcd(System):
    name, least_timeout_ms = "etcd", 1000

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.address, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        flags = {
            "data-dir": lab.folder(),
            "listen-client-urls": f"http://{self.address}",
            "advertise-client-urls": f"http://{self.address}",
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "log-level": "error",
        }
        quiet(lab, [TOOLS / "etcd/server", *(f"--{flag}={value}" for flag, value in flags.items())])

    def candidate(self, timeout_ms: int = 0) -> Candidate:
        return Candidate(self.lab, [TOOLS / "etcd/candidate", self.address, timeout_ms, "c"]).ready()

    def stored(self) -> int:
        connection = http.client.HTTPConnection(self.address)
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
        connection.close()
        return next(int(float(line.split()[1])) for line in lines if line.startswith("etcd_debugging_mvcc_keys_total"))


class Embedded(System):
    name, least_timeout_ms = "Embedded", 250

    def __init__(self, lab: Lab, flags: Sequence[str] = ()) -> None:
        super().__init__(lab)
        self.flags = flags
        self.server = self.start_store()
        self.store = self.server.store if self.server else None
        self.broker = broker(lab, self.store, flags=flags)
        self.brokers = [self.broker.process]

    def start_store(self) -> ZooKeeper | None:
        return None

    def candidate(self, timeout_ms: int = 0) -> Candidate:
        return driver(self.lab, self.broker.address, timeout_ms)

    def stored(self) -> int:
        return sum(group.candidates for group in self.broker.api.groups())

    def group(self, name: str) -> str:
        return name

    def enrolled(self, waiter: Candidate, count: int, stored: int) -> int:
        return waiter.last("waiting", count)


class Tenure(Embedded):
    name = "Tenure"
    server: ZooKeeper

    def start_store(self) -> ZooKeeper:
        return zookeeper(self.lab)


SYSTEMS: list[type[System]] = [Tenure, Embedded, Curator, Etcd]
