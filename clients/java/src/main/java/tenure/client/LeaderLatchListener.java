package tenure.client;

/**
 * Hears of a latch's terms: one call at a time, in order, on a thread that may block. A call can be
 * stale when it arrives, so guard the work itself with {@link LeaderLatch#hasLeadership}.
 */
public interface LeaderLatchListener {
  /** A term has begun. */
  default void isLeader() {}

  /** Override this instead of {@link #isLeader()} to get the fencing token. */
  default void isLeader(long token) {
    isLeader();
  }

  /** The term has ended. This follows each {@code isLeader} exactly once. */
  default void notLeader() {}

  /** Override this instead of {@link #notLeader()} to learn which term ended, and why. */
  default void notLeader(long token, Reason reason) {
    notLeader();
  }

  /** The latch has its place in the queue, behind another. */
  default void waiting() {}

  /** The latch was refused or evicted, and does not join again. */
  default void failed(TenureException error) {}
}
