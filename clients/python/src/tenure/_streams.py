"""Carries the `Session` and `Watch` streams, each on a connection of its own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tenure._channel import Call, Channel
from tenure._clock import now
from tenure._error import TenureError, unreachable
from tenure._link import Address
from tenure.v1 import leadership_pb2 as pb

if TYPE_CHECKING:
    from tenure._connection import Connection


def session_call(connection: Connection, channel: Channel, attempt: int, address: Address) -> Call:
    session, is_opened = connection.session, False

    def next_request() -> pb.SessionRequest | None:
        nonlocal is_opened
        if is_opened:
            return session.poll_request(now()) if session.link.current == attempt and session.has_request() else None
        request, is_opened = session.open(now(), attempt), True
        if connection.options.tie_to_process and address.text.startswith("unix:"):
            request.open.process.CopyFrom(_this_process())
        return request

    def on_response(response: pb.SessionResponse) -> None:
        if response.opened.tie_warning and not connection.has_warned_of_tie:
            connection.has_warned_of_tie = True
            connection.warn(response.opened.tie_warning)
        session.handle_response(now(), attempt, response)

    def on_end(cause: TenureError | None) -> None:
        session.handle_end(now(), attempt, cause or unreachable(channel.label, "it ended the stream"))

    return Call("Session", next_request, on_response, on_end)


def watch_call(connection: Connection, channel: Channel, attempt: int, address: Address) -> Call:
    session, watch = connection.session, connection.watch

    def on_response(response: pb.WatchResponse) -> None:
        if response.HasField("limits"):
            session.note_answer(now(), address, None)
        watch.handle_response(now(), attempt, response)

    def on_end(cause: TenureError | None) -> None:
        cause = cause or unreachable(channel.label, "it ended the stream")
        session.note_answer(now(), address, cause)
        watch.handle_end(now(), attempt, cause)

    return Call("Watch", lambda: watch.poll_request() if watch.link.current == attempt else None, on_response, on_end)


def _this_process() -> pb.Process:
    """Without Linux's `/proc` it has only the pid, and the broker answers with a warning."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return pb.Process(pid=os.getpid(), pid_namespace=os.readlink("/proc/self/ns/pid"), boot_id=boot_id)
    except OSError:
        return pb.Process(pid=os.getpid())
