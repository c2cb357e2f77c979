"""A TCP proxy that fails on demand."""

import contextlib
import enum
import socket
import struct
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from lab.ports import free_port


class Direction(enum.Flag):
    NEITHER = 0
    TO_SERVER = enum.auto()
    TO_CLIENT = enum.auto()
    BOTH = TO_SERVER | TO_CLIENT


@dataclass(eq=False)
class _Connection:
    client: socket.socket
    server: socket.socket
    open_directions: int = 2
    lost_bytes: bool = False
    severed: bool = False


class Link:
    """Forwards each connection to the next of `backends` that accepts it. Faults apply to old and new connections."""

    def __init__(self, backends: Iterable[str]) -> None:
        self.backends = list(backends)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.accepted = 0
        # Reads that are waiting for `release`.
        self.held = 0
        self._connections: set[_Connection] = set()
        self._holding = self._dropping = Direction.NEITHER
        self._is_cut = False
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def is_in_use(self) -> bool:
        with self._changed:
            return bool(self._connections)

    def reset(self) -> None:
        """Breaks the present connections, and accepts new ones."""
        with self._changed:
            self._sever(self._connections)

    def cut(self) -> None:
        """Breaks the present connections, and each new one at once, until `heal`."""
        with self._changed:
            self._is_cut = True
            self._sever(self._connections)

    def black_hole(self, direction: Direction = Direction.BOTH) -> None:
        """Silently discards what is sent, and the news that a side has closed, until `heal`."""
        with self._changed:
            self._dropping |= direction

    def hold(self, direction: Direction = Direction.BOTH) -> None:
        """Delays what is sent until `release`."""
        with self._changed:
            self._holding |= direction

    def release(self) -> None:
        with self._changed:
            self._holding = Direction.NEITHER
            self._changed.notify_all()

    def heal(self) -> None:
        """Ends every fault. Connections that lost bytes cannot go on, so they break."""
        with self._changed:
            self._sever([connection for connection in self._connections if connection.lost_bytes])
            self._is_cut = False
            self._dropping = Direction.NEITHER
            self.release()

    def close(self) -> None:
        self.cut()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _sever(self, connections: Iterable[_Connection]) -> None:
        for connection in connections:
            connection.severed = True
            for side in (connection.client, connection.server):
                with contextlib.suppress(OSError):
                    side.shutdown(socket.SHUT_RDWR)
        self._changed.notify_all()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._forward(self._listener.accept()[0])

    def _forward(self, client: socket.socket) -> None:
        with self._changed:
            server = None if self._is_cut else self._dial()
            self.accepted += 1
            if server is None:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.close()
                return
            connection = _Connection(client, server)
            self._connections.add(connection)
            for source, sink, direction in [
                (client, server, Direction.TO_SERVER),
                (server, client, Direction.TO_CLIENT),
            ]:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=(connection, source, sink, direction), daemon=True).start()

    def _dial(self) -> socket.socket | None:
        for offset in range(len(self.backends)):
            host, port = self.backends[(self.accepted + offset) % len(self.backends)].rsplit(":", 1)
            with contextlib.suppress(OSError):
                server = socket.create_connection((host, int(port)), timeout=1)
                server.settimeout(None)
                return server
        return None

    def _pump(self, connection: _Connection, source: socket.socket, sink: socket.socket, direction: Direction) -> None:
        while True:
            try:
                data = source.recv(65536)
            except OSError:
                data = b""
            if self._lets_through(connection, direction):
                with contextlib.suppress(OSError):
                    if data:
                        sink.sendall(data)
                    else:
                        sink.shutdown(socket.SHUT_WR)
            if not data or connection.severed:
                break
        with self._changed:
            connection.open_directions -= 1
            if connection.open_directions == 0:
                self._connections.remove(connection)
                source.close()
                sink.close()

    def _lets_through(self, connection: _Connection, direction: Direction) -> bool:
        with self._changed:
            self.held += 1
            self._changed.wait_for(lambda: direction not in self._holding or connection.severed)
            self.held -= 1
            if direction in self._dropping:
                connection.lost_bytes = True
                return False
            return not connection.severed
