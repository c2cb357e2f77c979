package tenure.client;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class ClockTest {
  private static final long MS = 1_000_000;

  private long monotonic;
  private long wallAhead = 1_700_000_000_000L * MS + MS / 2;
  private long pause;
  private final Clock clock = new Clock(() -> monotonic, this::wallMillis);
  private final long start = clock.now();

  private long wallMillis() {
    monotonic += pause;
    return (monotonic + wallAhead) / MS;
  }

  /** G1. */
  @Test
  void suspendCountsAlsoAfterTheWallClockHasSteppedBack() {
    wallAhead -= 3_600_000 * MS;
    assertEquals(start, clock.now());
    wallAhead += 5000 * MS;
    assertEquals(5000 * MS, clock.now() - start, MS);
  }

  @Test
  void theWallClocksRoundingDoesNotAddUp() {
    for (int i = 0; i < 100_000; i++) {
      monotonic += 370_000;
      clock.now();
    }
    assertEquals((double) monotonic, (double) (clock.now() - start), MS);
  }

  @Test
  void pauseInTheMiddleOfReadingCountsOnce() {
    for (long millis : new long[] {500, 0, 500, 0}) {
      pause = millis * MS;
      clock.now();
    }
    assertEquals(1000 * MS, clock.now() - start, MS);
  }
}
