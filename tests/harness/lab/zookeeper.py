"""ZooKeeper servers, alone and as an ensemble."""

import contextlib
import functools
import json
import re
import shutil
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kazoo.client import KazooClient

from lab.paths import TOOLS
from lab.ports import free_port
from lab.process import Process
from lab.waiting import PATIENCE, until

TICK_MS = 200
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g")


@dataclass(frozen=True)
class Store:
    """What a broker must know to use a ZooKeeper."""

    servers: str
    chroot: str = ""
    tick_ms: int = TICK_MS
    # Without it, the broker chooses.
    session_ms: int | None = 15_000

    @property
    def connect(self) -> str:
        return self.servers + self.chroot

    def flags(self) -> list[str]:
        session = [f"--zookeeper-session={self.session_ms}ms"] if self.session_ms else []
        return [f"--zookeeper={self.connect}", f"--zookeeper-tick={self.tick_ms}ms", *session]

    def via(self, *addresses: str) -> "Store":
        """The same store through other addresses, such as a link's or one follower's."""
        return replace(self, servers=",".join(addresses))

    def isolated(self) -> "Store":
        """A store of its own on the same servers, under a chroot that does not exist yet."""
        return replace(self, chroot=f"/test-{uuid.uuid4().hex[:12]}")

    def established(self) -> "Store":
        """Writes the record of a store that has long been in use, so that brokers do not wait as for a new one."""
        record = {"format": 1, "cluster_id": uuid.uuid4().hex[:16], "token_offset": 0}
        with replace(self, chroot="").client() as client:
            client.create(f"{self.chroot}/tenure/cluster", json.dumps(record).encode(), makepath=True)
        return self

    @contextlib.contextmanager
    def client(self) -> Iterator[KazooClient]:
        """Direct access to the nodes under the chroot."""
        client = KazooClient(self.connect)
        client.start(PATIENCE)
        try:
            yield client
        finally:
            client.stop()
            client.close()


def tls_settings(address: str, cert: Path, key: Path, ca: Path) -> dict[str, object]:
    """The `config` of a server that also has a port for mutual TLS."""
    host, port = address.split(":")
    keys = key.with_name("keys.pem")
    keys.write_text(key.read_text() + cert.read_text())
    return {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "secureClientPort": port,
        "secureClientPortAddress": host,
        "ssl.keyStore.location": keys,
        "ssl.trustStore.location": ca,
    }


class ZooKeeper:
    """One server. It keeps its port and data over restarts."""

    process: Process

    def __init__(
        self,
        spawn: Callable[[str, list[str]], Process],
        folder: Path,
        *,
        tick_ms: int = TICK_MS,
        version: str = "current",
        config: Mapping[str, object] | None = None,
        jvm: tuple[str, ...] = QUICK_START,
        address: str | None = None,
        under: Sequence[str] = (),
    ) -> None:
        self.address = address or f"127.0.0.1:{free_port()}"
        self.host, port = self.address.split(":")
        self.port = int(port)
        self.folder = folder
        self.store = Store(self.address, tick_ms=tick_ms)
        settings = {
            "tickTime": tick_ms,
            "dataDir": folder,
            "clientPort": self.port,
            "clientPortAddress": self.host,
            "maxClientCnxns": 0,
            "maxSessionTimeout": max(60_000, 20 * tick_ms),
            "4lw.commands.whitelist": "*",
            "admin.enableServer": "false",
            "forceSync": "no",
            "preAllocSize": 1024,
            **(config or {}),
        }
        (folder / "zoo.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        argv = ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true"]
        argv += ["-cp", f"{TOOLS}/jars/{version}/*", "org.apache.zookeeper.server.quorum.QuorumPeerMain"]
        self._spawn = functools.partial(spawn, "zookeeper", [*under, *argv, str(folder / "zoo.cfg")])

    def start(self, wait: bool = True) -> None:
        self.process = self._spawn()
        if wait:
            self.wait_until_serving()

    def wait_until_serving(self) -> None:
        until(lambda: self.mode() or not self.process.running, f"ZooKeeper at {self.address}", 2 * PATIENCE)
        assert self.process.running, self.process.report()

    def kill(self) -> None:
        self.process.kill()

    def restart(self, wait: bool = True) -> None:
        self.kill()
        self.start(wait)

    def back_up(self) -> None:
        """Copies the data as it is now, for `restore`."""
        self.process.freeze()
        shutil.copytree(self.folder / "version-2", self.folder / "backup")
        self.process.thaw()

    def wipe(self) -> None:
        """Kills the server and removes its data."""
        self.kill()
        shutil.rmtree(self.folder / "version-2")

    def restore(self) -> None:
        """Kills the server and puts the backup in the place of its data."""
        self.wipe()
        shutil.copytree(self.folder / "backup", self.folder / "version-2")

    def ask(self, four_letters: str, timeout: float = 2) -> str:
        """The answer to a four-letter word, or nothing if the server gives none."""
        try:
            with socket.create_connection((self.host, self.port), timeout) as connection:
                connection.sendall(four_letters.encode())
                with connection.makefile() as answer:
                    return answer.read()
        except OSError:
            return ""

    def mode(self) -> str | None:
        """`standalone`, `leader` or `follower` while it serves."""
        return _table(self.ask("srvr"), ": ").get("Mode")

    def metric(self, name: str) -> int:
        """A figure of `mntr`, such as `zk_ephemerals_count` or `zk_watch_count`."""
        return int(_table(self.ask("mntr", PATIENCE), "\t")[name])

    def ephemerals(self) -> dict[str, list[str]]:
        """The paths of each session that has any, except its enrolment in its broker's record."""
        listing = self.ask("dump", PATIENCE).partition("Sessions with Ephemerals")[2].partition("Connections dump")[0]
        sessions = re.findall(r"^(0x\w+):\n((?:\t.*\n)+)", listing, re.MULTILINE)
        return {session: [it for it in paths.split() if "/tenure-brokers/" not in it] for session, paths in sessions}


class Ensemble:
    def __init__(self, servers: list[ZooKeeper]) -> None:
        self.servers = servers
        self.store = servers[0].store.via(*(server.address for server in servers))

    def leader(self) -> ZooKeeper:
        return until(lambda: self._in_mode("leader"), "the ensemble to elect a leader")[0]

    def followers(self) -> list[ZooKeeper]:
        return self._in_mode("follower")

    def _in_mode(self, mode: str) -> list[ZooKeeper]:
        return [server for server in self.servers if server.mode() == mode]


def _table(text: str, separator: str) -> dict[str, str]:
    return dict(line.split(separator, 1) for line in text.splitlines() if separator in line)
