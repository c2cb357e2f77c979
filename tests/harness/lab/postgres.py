"""PostgreSQL servers, their standbys, and PgBouncer, from Debian's packages."""

import contextlib
import functools
import json
import os
import shutil
import signal
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.lab import Lab
from lab.paths import TENURE
from lab.ports import free_port
from lab.process import Process, run
from lab.waiting import PATIENCE, until

# PostgreSQL and PgBouncer refuse to run as root.
NOBODY = 65534
UNPRIVILEGED = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if os.getuid() == 0 else []


@functools.cache
def program(name: str) -> Path:
    """A program of the PostgreSQL under test, which is by default the newest of Debian's on this machine."""
    if folder := os.environ.get("TENURE_PG_BIN"):
        return Path(folder, name)
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    assert found, "PostgreSQL is missing: run tests/install-packages"
    return found[-1]


def succeed(*argv: object, stdin: str = "") -> str:
    done = run(*argv, stdin=stdin, cwd=Path("/"), timeout=4 * PATIENCE)
    assert done.returncode == 0, f"{argv[-1]}: {done.stderr}"
    return done.stdout.strip()


def private_folder(lab: Lab) -> Path:
    """A folder that belongs to the servers' user, who cannot enter the lab's."""
    folder = Path(tempfile.mkdtemp(prefix="tenure-postgres-"))
    lab.at_exit(lambda: shutil.rmtree(folder))
    if UNPRIVILEGED:
        os.chown(folder, NOBODY, NOBODY)
    return folder


@dataclass(frozen=True)
class Database:
    """What a broker must know to use a PostgreSQL. It has the methods of ZooKeeper's `Store` that fit any store."""

    servers: str
    schema: str = "tenure"
    user: str = "tenure"
    query: str = ""

    @property
    def url(self) -> str:
        return f"postgres://{self.user}@{self.servers}/app{self.query}"

    def flags(self) -> list[str]:
        return [f"--postgres={self.url}", f"--postgres-schema={self.schema}"]

    def via(self, *addresses: str) -> "Database":
        return replace(self, servers=",".join(addresses))

    def isolated(self) -> "Database":
        """A store of its own in the same database, in a schema that does not exist yet."""
        return replace(self, schema=f"test_{uuid.uuid4().hex[:12]}")

    def established(self) -> "Database":
        """Makes a store that has long been in use, so that brokers do not wait as for a new one."""
        succeed(TENURE, "raise-tokens", "--above=0", "--create", *self.flags())
        record = {"format": 1, "cluster_id": uuid.uuid4().hex[:16], "token_offset": 0}
        self.sql(f"UPDATE cluster SET record = '{json.dumps(record)}'")
        return self

    def psql(self) -> list[object]:
        return [program("psql"), "-XqAt", "--set=ON_ERROR_STOP=1", self.url]

    def sql(self, statements: str) -> str:
        """Runs statements in the store's schema, and returns their rows as lines."""
        return succeed(*self.psql(), stdin=f'SET search_path = "{self.schema}"; {statements}')

    def nodes(self, group: str = "%") -> list[str]:
        """The paths of a group's nodes, or of all nodes, in the order in which they were made."""
        return self.sql(f"SELECT path FROM nodes WHERE path LIKE 'q/{group}/%' ORDER BY created").split()


class Postgres:
    """One server, with the database `app` and the ordinary role `tenure`. It keeps its port and data over restarts."""

    process: Process

    def __init__(
        self,
        lab: Lab,
        config: Mapping[str, object] | None = None,
        *,
        standby_of: str | None = None,
        under: Sequence[object] = (),
    ) -> None:
        self._lab, self._under = lab, under
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.store = Database(self.address)
        self.admin = Database(self.address, user="postgres")
        self.folder = private_folder(lab)
        self.data = self.folder / "data"
        self.config = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.folder,
            "shared_buffers": "32MB",
            # No test kills the host, and a crash of the server loses nothing that it has written.
            "fsync": "off",
            **(config or {}),
        }
        if standby_of:
            self.follow(standby_of)
            return
        initdb = [program("initdb"), "--no-sync", "--auth=trust", "--username=postgres", "--locale=C", "-EUTF8"]
        succeed(*UNPRIVILEGED, *initdb, self.data)
        self.start()
        roles = "CREATE ROLE tenure LOGIN; CREATE DATABASE app; GRANT CREATE ON DATABASE app TO tenure"
        succeed(program("psql"), "-X", "--set=ON_ERROR_STOP=1", f"postgres://postgres@{self.address}", stdin=roles)

    def start(self, wait: bool = True) -> None:
        settings = [f"--{name}={value}" for name, value in self.config.items()]
        argv = [*UNPRIVILEGED, *self._under, program("postgres"), "-D", self.data, *settings]
        process = self.process = self._lab.process("postgres", argv, cwd=Path("/"))
        self._lab.at_exit(lambda: self._quit(process))
        if wait:
            until(lambda: self.is_serving() or not process.running, f"PostgreSQL at {self.address}", 2 * PATIENCE)
            assert process.running, process.report()

    def is_serving(self) -> bool:
        return run(program("pg_isready"), "-h", "127.0.0.1", "-p", self.port, "-U", "postgres").returncode == 0

    def stop(self) -> None:
        """Shuts down in order, as for a restart."""
        self.process.signal(signal.SIGINT)
        self.process.wait()

    def crash(self) -> None:
        """Ends all its processes at once. What they have not written is lost."""
        self._quit(self.process)

    def _quit(self, process: Process) -> None:
        # After a SIGKILL, the server's children and its shared memory would stay behind.
        if process.running:
            self._signal_all(process, signal.SIGQUIT)
            self._signal_all(process, signal.SIGCONT)
            process.wait()

    def freeze(self) -> None:
        self.process.freeze()
        self._signal_all(self.process, signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(self.process, signal.SIGCONT)

    @staticmethod
    def _signal_all(process: Process, number: int) -> None:
        for pid in [*map(int, run("pgrep", "--parent", process.pid).stdout.split()), process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def follow(self, primary: str) -> None:
        """Starts afresh, as an asynchronous standby of the server at that address. It must not be running."""
        shutil.rmtree(self.data, ignore_errors=True)
        backup = [program("pg_basebackup"), "--no-sync", "--checkpoint=fast", "--write-recovery-conf", "-D", self.data]
        succeed(*UNPRIVILEGED, *backup, "-d", f"postgres://postgres@{primary}")
        self.start()

    def catch_up_with(self, primary: "Postgres") -> None:
        position = primary.admin.sql("SELECT pg_current_wal_flush_lsn()")
        until(lambda: self.admin.sql(f"SELECT pg_last_wal_replay_lsn() >= '{position}'") == "t", "the standby")

    def promote(self) -> None:
        assert self.admin.sql("SELECT pg_promote()") == "t"

    def own(self, file: Path) -> Path:
        """A copy of the file that only the server can read."""
        copy = Path(shutil.copy(file, self.folder / uuid.uuid4().hex))
        copy.chmod(0o600)
        shutil.chown(copy, self.folder.stat().st_uid)
        return copy

    def admit(self, rule: str) -> None:
        """Restarts with this line of pg_hba.conf as the only one for the role `tenure`."""
        (self.data / "pg_hba.conf").write_text(f"host all postgres all trust\n{rule}\n")
        self.stop()
        self.start()


def pgbouncer(lab: Lab, server: Postgres, mode: str) -> str:
    """Starts a pooler in front of the server, and returns its address."""
    folder, port = private_folder(lab), free_port()
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\napp = host=127.0.0.1 port={server.port} user=tenure\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {mode}\n"
    )
    argv = [*UNPRIVILEGED, "/usr/sbin/pgbouncer", folder / "pgbouncer.ini"]
    lab.process("pgbouncer", argv, cwd=Path("/")).expect_log("process up")
    return f"127.0.0.1:{port}"
