"""Checks the options of a client."""

import os
import re
import socket
from typing import NamedTuple, TypedDict

from tenure._brokers import Place
from tenure._clock import SECOND
from tenure._credentials import Credentials
from tenure._error import InvalidArgument, check_size
from tenure._session import Config


class Candidate(TypedDict, total=False):
    """The keyword arguments that describe a candidate."""

    id: str
    """Its label, instead of the client's."""
    priority: int
    """When the lead is free, the highest priority takes it."""
    preempt: bool
    """Whether to ask a sitting leader of lower priority to stop."""
    value: str
    """Up to 1,024 bytes for observers to read, such as an address."""
    slots: int
    """Lets this many lead at once, each in one of the groups `GROUP/0`, `GROUP/1` and so on."""


class Options(NamedTuple):
    config: Config
    places: list[Place]
    credentials: Credentials
    tie_to_process: bool


def configure(entries: int, cluster_id: str | None, id: str | None, lease: float, stop_margin: float | None) -> Config:
    if not 0.25 <= lease <= 86_400:
        raise InvalidArgument(f"the lease must be from 0.25 s to a day, not {lease} s")
    stop_margin = lease / 5 if stop_margin is None else stop_margin
    if not 0 <= stop_margin <= lease / 2:
        raise InvalidArgument(f"the stop margin must be from zero to half the lease, not {stop_margin} s")
    id = f"{socket.gethostname()}:{os.getpid()}" if id is None else id.strip()
    if oversize := check_size("id", id, 255):
        raise oversize
    if not re.fullmatch("[!-~]*", cluster_id := (cluster_id or "").strip()):
        raise InvalidArgument(f"{cluster_id!r} is not a cluster id")
    return Config(entries, cluster_id or None, id, round(lease * SECOND), round(stop_margin * SECOND), os.urandom(16))


def check_credentials(credentials: Credentials, places: list[Place]) -> None:
    if bool(credentials.certificate) != bool(credentials.key):
        raise InvalidArgument("certificate and key must be given together")
    if credentials.bearer_token and credentials.bearer_token_file:
        raise InvalidArgument("give either bearer_token or bearer_token_file")
    if credentials.ca or credentials.certificate:
        credentials.tls()
    if credentials.token() and (exposed := [place for place in places if place.is_exposed()]):
        raise InvalidArgument(f"the bearer token would go to {exposed[0]} in the clear: use TLS")
