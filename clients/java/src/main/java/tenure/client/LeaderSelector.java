package tenure.client;

import java.io.Closeable;
import java.util.concurrent.CompletableFuture;

/** Runs a task in each term, and releases the term when the task has returned. */
public final class LeaderSelector extends Contestant implements Closeable {
  private static final long FIRST_BACKOFF = 100 * Durations.MILLISECOND;
  private static final long LONGEST_BACKOFF = 5 * Durations.SECOND;

  private final LeaderSelectorListener listener;
  private final Tally tasks = new Tally();
  private volatile boolean autoRequeue;

  // The connection's lock guards the rest.
  private boolean started;

  /** From a request to queue until that term's end; for good after a refusal or an eviction. */
  private boolean queued;

  /** The term that is awaited or under way. */
  private Term term;

  private long backoff;

  public LeaderSelector(TenureClient client, String group, LeaderSelectorListener listener) {
    this(client, group, Candidate.DEFAULT, listener);
  }

  public LeaderSelector(
      TenureClient client, String group, Candidate candidate, LeaderSelectorListener listener) {
    super(new Seat(client, group, candidate));
    this.listener = listener;
  }

  /** Queues again after each term. After a task has failed, it first waits 100 ms to 5 s. */
  public void autoRequeue() {
    autoRequeue = true;
  }

  /** Overrides the client's label. Call it before {@link #start}. */
  public void setId(String id) {
    synchronized (connection) {
      requireLatent();
      seat.join = seat.join.toBuilder().setId(Checks.name("id", id)).build();
    }
  }

  /** Joins the group, without waiting. */
  public void start() {
    synchronized (connection) {
      requireLatent();
      client.requireOpen();
      started = true;
      requeue();
    }
  }

  /** Queues for one more term. Returns false if it is queued, leading, refused or evicted. */
  public boolean requeue() {
    synchronized (connection) {
      if (!started || isClosing()) {
        throw new IllegalStateException("the selector is not running");
      }
      boolean isIdle = !queued;
      if (isIdle) {
        queued = true;
        enterAfterBackoff();
      }
      return isIdle;
    }
  }

  /** Reads the clock, and does no I/O. */
  public boolean hasLeadership() {
    return connection.ask(now -> connection.session.token(now, seat.key)).isPresent();
  }

  /** Asks the running task, if there is one, to stop. */
  public void interruptLeadership() {
    synchronized (connection) {
      if (term != null) {
        term.stop();
      }
    }
  }

  /**
   * Interrupts the task and waits for it, then for the broker, for at most one lease. When the task
   * itself calls this, it does not wait. Closing twice is harmless.
   */
  @Override
  public void close() {
    closeAndWait();
  }

  @Override
  CompletableFuture<Void> withdraw() {
    seat.resign();
    return tasks.idle();
  }

  @Override
  CompletableFuture<Void> settled() {
    return seat.gone;
  }

  private void requireLatent() {
    if (started || hasEnded()) {
      throw new IllegalStateException("the selector has been started or closed");
    }
  }

  private void enter() {
    if (isClosing()) {
      return;
    }
    Term next = Term.enter(seat);
    term = next;
    next.won.whenComplete(
        (none, error) -> {
          if (error == null) {
            tasks.add();
            client.work.add();
            Workers.POOL.execute(() -> lead(next));
          } else {
            afterTerm(true, false);
          }
        });
  }

  private void lead(Term won) {
    // A term can be over before its task gets a thread. That was no turn.
    boolean isMissed = isClosing() || !won.hasLeadership();
    boolean succeeded = isMissed || won.runTask(this, () -> listener.takeLeadership(won));
    synchronized (connection) {
      won.end();
      afterTerm(succeeded, isMissed);
      tasks.remove();
      client.work.remove();
    }
  }

  private void afterTerm(boolean succeeded, boolean isMissed) {
    TenureException error = term.failure;
    term = null;
    backoff = succeeded ? 0 : Math.min(Math.max(2 * backoff, FIRST_BACKOFF), LONGEST_BACKOFF);
    if (error != null && !isClosing()) {
      Log.warn(
          "the selector of " + seat.join.getGroup() + " has stopped: " + error.getMessage(), null);
      Workers.POOL.execute(() -> callBack(() -> listener.failed(error)));
    } else if (autoRequeue || isMissed) {
      enterAfterBackoff();
    } else {
      queued = false;
    }
  }

  private void enterAfterBackoff() {
    if (backoff == 0) {
      enter();
    } else {
      connection.loop.after(backoff).thenRun(() -> connection.with(now -> enter()));
    }
  }
}
