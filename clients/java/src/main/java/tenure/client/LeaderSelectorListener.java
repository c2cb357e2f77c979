package tenure.client;

/** The work of a {@link LeaderSelector}. */
@FunctionalInterface
public interface LeaderSelectorListener extends ConnectionStateListener {
  /**
   * Works as the leader. The term is released when this returns. The thread is interrupted when the
   * work should stop.
   */
  void takeLeadership(Term term) throws Exception;

  /**
   * May throw {@link CancelLeadershipException} to interrupt the task. Safety does not need that:
   * the task is interrupted anyway when the state becomes {@code SUSPENDED}.
   */
  @Override
  default void stateChanged(TenureClient client, ConnectionState newState) {}

  /** The selector has its place in the queue, behind another. The call can be stale. */
  default void waiting() {}

  /** The selector was refused for good or evicted, and does not join again. */
  default void failed(TenureException error) {}
}
