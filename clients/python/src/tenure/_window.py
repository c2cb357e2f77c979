"""A broker applies a stream's messages in order, so only a few entries may lie between it and a renewal."""

from collections import deque

MAX_ENTRIES = 1000


class Window:
    """Counts one stream's joins, leaves and values, until the answer to a later renewal shows that they arrived."""

    def __init__(self) -> None:
        self._sent = self._asked = self._arrived = 0
        self._unanswered: deque[tuple[int, int]] = deque()  # Each renewal's stamp, and `_sent` at that time.

    @property
    def room(self) -> int:
        """How many entries the next message may hold."""
        return min(MAX_ENTRIES, 2 * MAX_ENTRIES - (self._sent - self._arrived))

    @property
    def wants_renewal(self) -> bool:
        return self._sent - self._asked >= MAX_ENTRIES // 2

    def add(self, entries: int) -> None:
        self._sent += entries

    def renew(self, stamp: int) -> None:
        self._asked = self._sent
        self._unanswered.append((stamp, self._sent))

    def answer(self, stamp: int) -> None:
        while self._unanswered and self._unanswered[0][0] <= stamp:
            _, self._arrived = self._unanswered.popleft()
