"""Starts the parts of an experiment, and stops them all at its end."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc

from lab.api import Api, Metadata, Session
from lab.broker import AnyStore, Broker
from lab.cli import Cli
from lab.driver import Driver, build
from lab.link import Link
from lab.paths import ROOT, TENURE
from lab.ports import free_port
from lab.process import Environment, Process
from lab.zookeeper import TICK_MS, Ensemble, Store, ZooKeeper

P = TypeVar("P", bound=Process)

# Where a client connects: an address, a broker or a link, or a list of them.
Target = str | Broker | Link | Iterable[str | Broker | Link]


def addresses(target: Target) -> list[str]:
    parts = [target] if isinstance(target, str | Broker | Link) else target
    return [part if isinstance(part, str) else part.address for part in parts]


class Lab:
    def __init__(self) -> None:
        self.processes: list[Process] = []
        self._cleanup = contextlib.ExitStack()
        self._folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tenure-"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def folder(self) -> Path:
        """A new folder, with a path short enough for a Unix socket."""
        return Path(tempfile.mkdtemp(dir=self._folder))

    def at_exit(self, callback: Callable[[], object]) -> None:
        """Calls it after all that is started later has been stopped, and before all that was started earlier is."""
        self._cleanup.callback(callback)

    def own(self, process: P) -> P:
        self.processes.append(process)
        self._cleanup.callback(process.kill)
        return process

    def process(
        self, name: str, argv: Iterable[object], env: Environment | None = None, cwd: Path | None = None
    ) -> Process:
        return self.own(Process(name, argv, env, cwd))

    def zookeeper(self, *, start: bool = True, **options: Any) -> ZooKeeper:
        """A standalone server. The options are those of `ZooKeeper`."""
        server = ZooKeeper(self.process, self.folder(), **options)
        if start:
            server.start()
        return server

    def ensemble(
        self,
        *,
        tick_ms: int = TICK_MS,
        config: Mapping[str, object] | None = None,
        route: Callable[[int, int, int], int] = lambda source, target, port: port,
        addresses: Sequence[str | None] = (None,) * 3,
        **options: Any,
    ) -> Ensemble:
        """Three servers. `route(source, target, port)` may give a link's port for the traffic between two of them."""
        ports = [(free_port(), free_port()) for _ in range(3)]
        # Slow starts and pauses on a busy machine must not break the quorum.
        limits = {"initLimit": max(10, 20_000 // tick_ms), "syncLimit": max(5, 5_000 // tick_ms)}
        servers = []
        for source in range(3):
            members = {
                f"server.{target + 1}": "127.0.0.1:{}:{}".format(
                    *(port if source == target else route(source, target, port) for port in ports[target])
                )
                for target in range(3)
            }
            server = self.zookeeper(
                start=False,
                tick_ms=tick_ms,
                address=addresses[source],
                config={**limits, **members, **(config or {})},
                **options,
            )
            (server.folder / "myid").write_text(str(source + 1))
            server.start(wait=False)
            servers.append(server)
        for server in servers:
            server.wait_until_serving()
        return Ensemble(servers)

    def broker(
        self,
        store: AnyStore | None = None,
        *flags: str,
        socket: bool = False,
        env: Environment | None = None,
        under: Sequence[object] = (),
        start: bool = True,
        wait: bool = True,
    ) -> Broker:
        """A broker on that store, or with None on an embedded store of its own."""
        broker: Broker = Broker(
            lambda argv: self.process(f"broker {broker.port}", [*under, *argv], env),
            self.folder(),
            store,
            list(flags),
            socket,
        )
        self._cleanup.callback(lambda: broker.api.close())
        if start:
            broker.start(wait)
        return broker

    def link(self, backends: Target) -> Link:
        link = Link(addresses(backends))
        self._cleanup.callback(link.close)
        return link

    def driver(
        self,
        language: str,
        brokers: Target,
        name: str,
        lease_ms: int = 0,
        *,
        env: Environment | None = None,
        under: Iterable[object] = (),
        wait: bool = True,
    ) -> Driver:
        """One language's client, with `name` as its id. `under` is a command that runs it, such as `unshare`."""
        build(language)
        argv = [*under, ROOT / "tests/drivers/run", language, ",".join(addresses(brokers)), lease_ms, name]
        return self._started(Driver(name, argv, env), wait)

    def peer(self, library: str, store: Store, name: str, session_ms: int = 0, *, wait: bool = True) -> Driver:
        """A `curator` or `kazoo` candidate. The store's chroot must exist, as it does once a broker serves."""
        return self._started(
            Driver(name, [ROOT / "tests/harness/peers/run", library, store.connect, session_ms, name]), wait
        )

    def _started(self, driver: Driver, wait: bool) -> Driver:
        self.own(driver)
        if wait:
            driver.expect("ready")
        return driver

    def cli(
        self,
        brokers: Target,
        command: str,
        *arguments: object,
        env: Environment | None = None,
        under: Iterable[object] = (),
    ) -> Cli:
        """A `tenure` command that keeps running, such as `campaign` or `observe`, with `--json`."""
        argv = [*under, TENURE, command, "--json", "--broker", ",".join(addresses(brokers)), *arguments]
        return self.own(Cli(f"tenure {command}", argv, env))

    def api(self, broker: Target, credentials: grpc.ChannelCredentials | None = None) -> Api:
        """A new gRPC connection."""
        [address] = addresses(broker)
        api = Api(address, credentials)
        self._cleanup.callback(api.close)
        return api

    def session(
        self, broker: Target, name: str, lease_ms: int | None = 5000, attempt: int = 0, metadata: Metadata = ()
    ) -> Session:
        """A raw `Session` stream on a connection of its own, with `name` as the id of its candidacies."""
        return Session(self.api(broker), name, lease_ms, attempt, metadata)
