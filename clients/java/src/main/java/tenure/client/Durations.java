package tenure.client;

import com.google.protobuf.Duration;

/** Converts the contract's durations. */
final class Durations {
  private static final long SECOND = 1_000_000_000;

  private Durations() {}

  static Duration toProto(long nanos) {
    return Duration.newBuilder()
        .setSeconds(nanos / SECOND)
        .setNanos((int) (nanos % SECOND))
        .build();
  }

  static long toNanos(Duration duration) {
    return duration.getSeconds() * SECOND + duration.getNanos();
  }
}
