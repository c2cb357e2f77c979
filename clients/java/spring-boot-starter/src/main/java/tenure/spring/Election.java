package tenure.spring;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import tenure.client.LeaderSelector;
import tenure.client.LeaderSelectorListener;
import tenure.client.TenureClient;
import tenure.client.TenureException;
import tenure.client.Term;

/**
 * The application's candidacy in one group, which its jobs and roles share. A selector's task holds
 * each term until the roles are revoked and the jobs have returned.
 */
final class Election implements LeaderSelectorListener {
  private static final Log LOG = LogFactory.getLog(Leadership.class);

  /** Work that runs for a whole term. */
  interface Duty {
    /** The thread is interrupted when the work should stop. An exception ends the term. */
    void begin(Term term) throws InterruptedException;

    /** Follows each {@code begin}, and returns when the work has stopped. */
    void end(Term term);
  }

  final String group;
  final List<Duty> duties = new CopyOnWriteArrayList<>();

  private final TenureClient client;
  private volatile LeaderSelector selector;
  private volatile CompletableFuture<Void> answered;
  private volatile TenureException failure;

  private final ReentrantLock lock = new ReentrantLock();
  private final Condition idle = lock.newCondition();

  /** The term that is held, or null. The lock guards changes to it and to the count of its jobs. */
  private volatile Term held;

  private int jobs;

  Election(TenureClient client, String group) {
    this.client = client;
    this.group = group;
  }

  /** The future completes when a broker has said whether this instance leads. */
  CompletableFuture<Void> start() {
    failure = null;
    answered = new CompletableFuture<>();
    selector = new LeaderSelector(client, group, this);
    selector.autoRequeue();
    selector.start();
    return answered;
  }

  /** The future completes when the work has stopped and the group is left. */
  CompletableFuture<Void> stop() {
    return selector == null ? CompletableFuture.completedFuture(null) : selector.closeAsync();
  }

  void stepDown() {
    if (selector != null) {
      selector.interruptLeadership();
    }
  }

  boolean isLeader() {
    return isOpen(held);
  }

  /**
   * Holds the term for one job, until {@link #release}. Returns null unless this instance leads.
   */
  Term hold() {
    lock.lock();
    try {
      if (!isLeader()) {
        return null;
      }
      jobs++;
      return held;
    } finally {
      lock.unlock();
    }
  }

  void release() {
    lock.lock();
    try {
      jobs--;
      idle.signalAll();
    } finally {
      lock.unlock();
    }
  }

  boolean hasFailed() {
    return failure != null;
  }

  /** What Actuator shows. */
  Map<String, Object> describe() {
    Term term = held;
    TenureException error = failure;
    if (error != null) {
      return Map.of("state", "failed", "error", error.getMessage());
    } else if (term == null) {
      return Map.of("state", "standby");
    }
    return Map.of("state", isOpen(term) ? "leading" : "stopping", "token", term.getToken());
  }

  @Override
  public void takeLeadership(Term term) throws InterruptedException {
    LOG.info("Leading " + group + " with token " + term.getToken());
    replace(term);
    answered.complete(null);
    int begun = 0;
    try {
      while (begun < duties.size() && isOpen(term)) {
        duties.get(begun++).begin(term);
      }
      term.awaitStop();
    } finally {
      // If a duty has failed, this is what tells the jobs to stop.
      stepDown();
      try {
        end(List.copyOf(duties).subList(0, begun), term);
      } finally {
        replace(null);
      }
      LOG.info("No longer leading " + group + term.getStopReason().map(it -> ": " + it).orElse(""));
    }
  }

  @Override
  public void waiting() {
    LOG.info("Standing by for " + group);
    answered.complete(null);
  }

  @Override
  public void failed(TenureException error) {
    failure = error;
    answered.complete(null);
  }

  /** Whether new work may begin in it. */
  private static boolean isOpen(Term term) {
    return term != null && term.getStopReason().isEmpty() && term.hasLeadership();
  }

  /** Waits for the jobs of the term that is held. */
  private void replace(Term next) {
    lock.lock();
    try {
      while (jobs > 0) {
        idle.awaitUninterruptibly();
      }
      held = next;
    } finally {
      lock.unlock();
    }
  }

  /** The stop signal's interrupt may still reach this thread, and must not cut an ending short. */
  private static void end(List<Duty> begun, Term term) {
    CompletableFuture.allOf(
            begun.stream()
                .map(
                    duty ->
                        CompletableFuture.runAsync(
                            () -> duty.end(term),
                            task -> new Thread(task, "tenure-revoke").start()))
                .toArray(CompletableFuture<?>[]::new))
        .join();
  }
}
