package tenure.client;

import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongSupplier;

/**
 * A monotonic clock that also counts suspend, which {@link System#nanoTime} does not: it adds each
 * gain of the wall clock over the monotonic one, and ignores each loss.
 *
 * <p>The wall clock is read between two monotonic readings, which bounds the offset between the
 * clocks. Only an offset outside those bounds is a step, so neither rounding nor a pause between
 * the readings adds up.
 */
final class Clock {
  private static final long MILLISECOND = 1_000_000;

  private record Drift(long offset, long gained) {}

  private final LongSupplier monotonicNanos;
  private final LongSupplier wallMillis;
  private final long origin;
  private final AtomicReference<Drift> drift = new AtomicReference<>(new Drift(Long.MAX_VALUE, 0));

  Clock(LongSupplier monotonicNanos, LongSupplier wallMillis) {
    this.monotonicNanos = monotonicNanos;
    this.wallMillis = wallMillis;
    origin = monotonicNanos.getAsLong();
  }

  /** Nanoseconds since this clock was made. */
  long now() {
    while (true) {
      Drift known = drift.get();
      long before = monotonicNanos.getAsLong() - origin;
      long wall = wallMillis.getAsLong() * MILLISECOND;
      long after = monotonicNanos.getAsLong() - origin;
      long least = wall - after;
      long most = wall + MILLISECOND - before;
      if (least <= known.offset && known.offset <= most) {
        return after + known.gained;
      }
      long gained = known.gained + (least > known.offset ? least - known.offset : 0);
      if (drift.compareAndSet(known, new Drift(least, gained))) {
        return after + gained;
      }
    }
  }
}
