"""Processes whose output goes to files, so that the harness takes no core from what it measures."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lab import Lab
from lab.broker import AnyStore, Broker
from lab.driver import Event, build
from lab.paths import ROOT, TENURE
from lab.process import Process

LONG = 300.0


def quiet(lab: Lab, argv: Iterable[object]) -> tuple[Process, Path]:
    words, output = list(argv), lab.folder() / "output"
    return lab.process(str(words[0]), ["sh", "-c", 'exec "$@" >"$0" 2>"$0.log"', output, *words]), output


class Candidate:
    """A process that speaks the drivers' line protocol."""

    def __init__(self, lab: Lab, argv: Iterable[object]) -> None:
        self.process, self._output = quiet(lab, argv)
        self.send = self.process.send
        self._offset = 0
        self._lines: dict[str, list[str]] = {}

    def count(self, kind: str) -> int:
        """How many events of this kind have come and not been taken."""
        if self._output.exists():
            with self._output.open("rb") as file:
                file.seek(self._offset)
                complete, newline, _ = file.read().rpartition(b"\n")
            self._offset += len(complete) + len(newline)
            for line in complete.decode().splitlines():
                self._lines.setdefault(line.partition(" ")[0], []).append(line)
        if "error" in self._lines:
            raise RuntimeError(self._lines["error"][0])
        return len(self._lines.get(kind, []))

    def take(self, kind: str, count: int = 1) -> list[Event]:
        deadline, pause = time.monotonic() + LONG, 0.001
        while True:
            is_running = self.process.running
            if self.count(kind) >= count:
                break
            if not is_running or time.monotonic() > deadline:
                log = Path(f"{self._output}.log").read_text()[-2000:]
                raise RuntimeError(f"{self.process.argv[4:]} gave {self.count(kind)} of {count} {kind}\n{log}")
            time.sleep(pause)
            pause = min(2 * pause, 0.1)
        lines = self._lines.setdefault(kind, [])
        taken, lines[:count] = lines[:count], []
        return [Event.parse(line) for line in taken]

    def last(self, kind: str, count: int = 1) -> int:
        """Waits for that many events, and returns the time of the latest."""
        return max(event.nanos for event in self.take(kind, count))

    def ready(self) -> "Candidate":
        self.take("ready")
        return self


def driver(lab: Lab, brokers: str, lease_ms: int = 0, language: str = "rust") -> Candidate:
    build(language)
    return Candidate(lab, [ROOT / "tests/drivers/run", language, brokers, lease_ms, "candidate"]).ready()


def load(lab: Lab, case: str, broker: Broker, group: str, count: int, rounds: int = 0) -> Candidate:
    return Candidate(lab, [TENURE.with_name("tenure-load"), case, broker.address, group, count, rounds])


def samples(finishing: Candidate) -> dict[str, list[float]]:
    """The seconds that a run of `load` has measured, by name."""
    finishing.process.wait(LONG)
    by_name: dict[str, list[float]] = {}
    for event in finishing.take("sample", max(1, finishing.count("sample"))):
        by_name.setdefault(event.group, []).append(event.nanos / 1e9)
    assert finishing.process.wait() == 0, finishing.process.report()
    return by_name


def broker(lab: Lab, store: AnyStore | None, address: str | None = None, flags: Iterable[str] = ()) -> Broker:
    """A broker on its defaults, logs included, unless `flags` change them."""
    started = Broker(lambda argv: quiet(lab, argv)[0], lab.folder(), store, list(flags), socket=True)
    started.move_to(address or started.address)
    started.start()
    return started


def cpu_seconds(process: Process) -> float:
    # The process's CPU clock, as clock_getcpuclockid(3) names it. It keeps the time of threads that have ended.
    return time.clock_gettime(~process.pid << 3 | 2)


def cpu_shares(processes: list[Process], seconds: float) -> list[float]:
    """The percentage of one core that each uses over that time."""
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    return [100 * (cpu_seconds(process) - start) / seconds for process, start in zip(processes, before, strict=True)]


def busy_cores(lab: Lab) -> None:
    for _ in os.sched_getaffinity(0):
        lab.process("spinner", ["sh", "-c", "while :; do :; done"])


@dataclass(frozen=True)
class Size:
    """Scales every count and duration, for a quick look."""

    factor: float

    def __call__(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.factor))
