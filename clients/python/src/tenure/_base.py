"""What the API for threads and the API for asyncio have in common."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

from tenure import _brokers, _closing, _fork
from tenure._clock import now
from tenure._connection import Connection
from tenure._credentials import Credentials
from tenure._error import InvalidArgument
from tenure._options import Candidate, Options, check_credentials, configure
from tenure._term import Entrant
from tenure._waiting import Steps, Until
from tenure.v1 import leadership_pb2 as pb

File = str | os.PathLike[str]
AnyEntrant = TypeVar("AnyEntrant", bound=Entrant)


class BaseClient:
    def __init__(
        self,
        brokers: str | Sequence[str] | None = None,
        *,
        id: str | None = None,
        lease: float = 5,
        stop_margin: float | None = None,
        cluster_id: str | None = None,
        tie_to_process: bool = True,
        tls: bool = False,
        ca: File | None = None,
        certificate: File | None = None,
        key: File | None = None,
        bearer_token: str | None = None,
        bearer_token_file: File | None = None,
    ) -> None:
        """Connects in the background, when first used. Times are in seconds; docs/clients.md explains the options."""
        # The files are read again later, perhaps after a change of directory.
        files = [os.fspath(file or "").strip() for file in (ca, certificate, key, bearer_token_file)]
        ca, certificate, key, bearer_token_file = (file and os.path.abspath(file) for file in files)
        credentials = Credentials(ca, certificate, key, bearer_token_file, (bearer_token or "").strip())
        places = _brokers.parse(brokers, wants_tls=bool(tls or ca or certificate))
        check_credentials(credentials, places)
        config = configure(len(places), cluster_id, id, lease, stop_margin)
        self.id: str = config.id
        self._connection = Connection(Options(config, places, credentials, tie_to_process))
        self._lookups = self._connection.lookups
        _closing.connections.add(self._connection)

    def _join(self, group: str, candidate: Candidate) -> pb.Join:
        if unknown := candidate.keys() - Candidate.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        fields: dict[str, Any] = dict(candidate)
        if (slots := fields.pop("slots", None)) is not None:
            fields["membership"] = pb.Membership(count=_counted(slots, "slots"), slots=True)
        join = pb.Join(group=group, **fields)
        join.id = candidate.get("id", self.id).strip()
        if oversize := self._connection.session.check_sizes(join):
            raise oversize
        return join

    def _enter(self, entrant: AnyEntrant) -> AnyEntrant:
        self._connection.check(is_new_work=True)
        _fork.refuse_in_master()
        self._connection.discovery.start()
        try:
            entrant.enter()
        except BaseException:  # An interrupted caller gets nothing that it could close.
            entrant.close()
            raise
        return entrant

    def _join_set(self, name: str, shards: int, candidate: Candidate) -> pb.Join:
        join = self._join(name, candidate)
        if join.HasField("membership"):
            raise InvalidArgument("a spread cannot have slots")
        join.membership.count = _counted(shards, "shards")
        return join

    def _ready(self, timeout: float | None) -> Steps[None]:
        connection = self._connection
        connection.check()
        connection.discovery.start()
        connection.do(lambda: connection.session.start(now()))
        if not (yield Until(connection.changes, lambda: connection.session.has_had_lease or connection.error, timeout)):
            raise TimeoutError(f"no broker gave a lease within {timeout} s") from connection.trouble()
        connection.check()


def _counted(count: int, what: str) -> int:
    if not 1 <= count <= 100_000:
        raise InvalidArgument(f"the number of {what} must be from 1 to 100,000, not {count}")
    return count
