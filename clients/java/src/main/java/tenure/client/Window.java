package tenure.client;

import java.util.ArrayDeque;
import java.util.Queue;

/**
 * Counts one stream's joins, leaves and values, until the answer to a later renewal shows that they
 * arrived. A broker applies messages in order, so only a few may lie between it and a renewal.
 */
final class Window {
  private static final int MAX_ENTRIES = 1000;

  private record Receipt(long stamp, long sent) {}

  private final Queue<Receipt> unanswered = new ArrayDeque<>();
  private long sent;
  private long asked;
  private long arrived;

  /** How many entries the next message may hold. */
  int room() {
    return (int) Math.min(MAX_ENTRIES, 2 * MAX_ENTRIES - (sent - arrived));
  }

  boolean wantsRenewal() {
    return sent - asked >= MAX_ENTRIES / 2;
  }

  void add(int entries) {
    sent += entries;
  }

  void renew(long stamp) {
    asked = sent;
    unanswered.add(new Receipt(stamp, sent));
  }

  void answer(long stamp) {
    while (!unanswered.isEmpty() && unanswered.peek().stamp <= stamp) {
      arrived = unanswered.remove().sent;
    }
  }
}
