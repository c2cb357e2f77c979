"""The lease clock: nanoseconds that go on counting while the machine is suspended."""

import sys
import threading
import time
from collections.abc import Callable

SECOND = 1_000_000_000


class HybridClock:
    """Advances by the larger of two clocks' steps, for systems whose monotonic clock may stop in suspend."""

    def __init__(self, monotonic: Callable[[], int], wall: Callable[[], int]) -> None:
        self._lock = threading.RLock()
        self._read: Callable[[], tuple[int, int]] = lambda: (monotonic(), wall())
        self._last = self._read()
        self._now = 0

    def now(self) -> int:
        with self._lock:
            monotonic, wall = reading = self._read()
            self._now += max(monotonic - self._last[0], wall - self._last[1])
            self._last = reading
            return self._now


if sys.platform == "linux":

    def now() -> int:
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)

else:
    now = HybridClock(time.monotonic_ns, time.time_ns).now
