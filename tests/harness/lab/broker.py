"""`tenure serve`."""

import contextlib
import http.client
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from lab.api import Api
from lab.paths import TENURE
from lab.ports import free_port
from lab.process import Process
from lab.waiting import PATIENCE, until


class AnyStore(Protocol):
    """A store that several brokers can share, in ZooKeeper or in PostgreSQL."""

    def flags(self) -> list[str]: ...

    def via(self, *addresses: str) -> "AnyStore": ...


class Broker:
    """One broker. It keeps its port, socket and data over restarts; `process` is its latest run."""

    process: Process

    def __init__(
        self,
        spawn: Callable[[list[str]], Process],
        folder: Path,
        store: AnyStore | None,
        flags: list[str],
        socket: bool,
    ) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.socket_address = f"unix:{folder}/socket"
        self.data_dir = folder / "data"
        self.api = Api(self.address)
        self.argv = [str(TENURE), "serve", f"--listen={self.address}", *flags]
        self.argv += store.flags() if store else [f"--data-dir={self.data_dir}"]
        self.argv += [f"--socket={folder}/socket"] if socket else []
        self._spawn = spawn

    def move_to(self, address: str) -> None:
        """Makes its next start listen there."""
        self.argv[self.argv.index(f"--listen={self.address}")] = f"--listen={address}"
        self.api.close()
        self.address, self.api, self.port = address, Api(address), int(address.rsplit(":", 1)[1])

    def start(self, wait: bool = True) -> None:
        self.process = self._spawn(self.argv)
        if wait:
            self.wait_for_health("SERVING")

    def wait_for_health(self, status: str) -> None:
        until(lambda: self.api.health() == status or not self.process.running, f"{self.process.name} to be {status}")
        assert self.process.running, self.process.report()

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of a plain HTTP request."""
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metrics(self) -> dict[str, float]:
        samples = (line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines() if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        return self.process.stop()

    def kill(self) -> int:
        return self.process.kill()

    def freeze(self) -> int:
        return self.process.freeze()

    def thaw(self) -> int:
        return self.process.thaw()

    def restart(self, wait: bool = True) -> None:
        self.kill()
        self.start(wait)
