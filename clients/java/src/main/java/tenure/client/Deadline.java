package tenure.client;

import java.util.concurrent.atomic.AtomicLong;

/** The end of one unbroken lease. Once any thread has seen it pass, no renewal can move it. */
final class Deadline {
  private static final long PASSED = 0;

  private final AtomicLong at;

  Deadline(long at) {
    this.at = new AtomicLong(at);
  }

  long at() {
    return at.get();
  }

  boolean isAhead(long now) {
    return now < at.get() || at.updateAndGet(time -> now < time ? time : PASSED) != PASSED;
  }

  void extendTo(long later) {
    at.updateAndGet(time -> time == PASSED ? PASSED : Math.max(time, later));
  }
}
