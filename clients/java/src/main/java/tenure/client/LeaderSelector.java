package tenure.client;

import io.grpc.Status;
import java.io.Closeable;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;

/** Runs a task in each term, and releases the term when the task has returned. */
public class LeaderSelector extends Contestant implements Closeable {
  private static final long FIRST_BACKOFF = 100 * Durations.MILLISECOND;
  private static final long LONGEST_BACKOFF = 5 * Durations.SECOND;

  private final LeaderSelectorListener listener;
  private final ConnectionStateListener stateListener = this::stateChanged;

  /** The user's, or null. */
  private final Executor executor;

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
    this(new Seat(client, group, candidate), null, listener);
  }

  /**
   * Runs the task on the executor. As in Curator, it occupies a thread there while it waits too, so
   * it never holds a term for which it has no thread. Closing does not shut the executor down.
   */
  public LeaderSelector(
      TenureClient client,
      String group,
      ExecutorService executor,
      LeaderSelectorListener listener) {
    this(new Seat(client, group, Candidate.DEFAULT), Objects.requireNonNull(executor), listener);
  }

  /** Like the constructor with an {@link ExecutorService}. As in Curator, the factory is unused. */
  public LeaderSelector(
      TenureClient client,
      String group,
      ThreadFactory unused,
      Executor executor,
      LeaderSelectorListener listener) {
    this(new Seat(client, group, Candidate.DEFAULT), Objects.requireNonNull(executor), listener);
  }

  private LeaderSelector(Seat seat, Executor executor, LeaderSelectorListener listener) {
    super(seat);
    this.executor = executor;
    this.listener = Objects.requireNonNull(listener, "listener");
  }

  /** Queues again after each term. After a task has failed, it first waits 100 ms to 5 s. */
  public void autoRequeue() {
    autoRequeue = true;
  }

  /** Overrides the client's label, from the next time that the selector queues. */
  public void setId(String id) {
    synchronized (connection) {
      seat.join = seat.join.toBuilder().setId(Checks.name("id", id)).build();
    }
  }

  /** Joins the group, without waiting. */
  public void start() {
    if (executor instanceof ExecutorService service && service.isShutdown()) {
      throw new IllegalStateException("the selector's executor has been shut down");
    }
    synchronized (connection) {
      if (started || hasEnded()) {
        throw new IllegalStateException("a selector can be started only once");
      }
      client.requireOpen();
      started = true;
      client.getConnectionStateListenable().addListener(stateListener);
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

  /** The term whose task is running, for its token and checkpoint. It may be over already. */
  public Optional<Term> getTerm() {
    return connection.ask(now -> Optional.ofNullable(term).filter(it -> it.getToken() != 0));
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
   * Interrupts the task, and returns at once. The term is held until the task has returned. To wait
   * for that and the broker, use {@link #closeAsync} or close the client. Closing twice is
   * harmless.
   */
  @Override
  public void close() {
    end();
  }

  @Override
  CompletableFuture<Void> withdraw() {
    client.getConnectionStateListenable().removeListener(stateListener);
    seat.resign();
    return tasks.idle();
  }

  @Override
  CompletableFuture<Void> settled() {
    return seat.gone;
  }

  private void stateChanged(TenureClient changed, ConnectionState state) {
    try {
      listener.stateChanged(changed, state);
    } catch (CancelLeadershipException cancel) {
      interruptLeadership();
    }
  }

  private void enter() {
    if (executor == null) {
      queue(Workers.POOL);
    } else if (!isClosing()) {
      // The executor is user code, which must not run under the lock.
      Workers.POOL.execute(this::submit);
    }
  }

  /** Joins the group. The turn gets the task if a term is won, and otherwise an empty one. */
  private void queue(Executor turn) {
    if (isClosing()) {
      turn.execute(() -> {});
      return;
    }
    Term next = Term.enter(seat, () -> Workers.POOL.execute(() -> callBack(listener::waiting)));
    term = next;
    next.won.whenComplete(
        (none, error) -> {
          if (error == null) {
            tasks.add();
            client.work.add();
            turn.execute(() -> lead(next));
          } else {
            afterTerm(true, false);
            turn.execute(() -> {});
          }
        });
  }

  private void submit() {
    try {
      executor.execute(this::queueAndLead);
    } catch (RejectedExecutionException e) {
      if (!isClosing()) {
        fail(new TenureException(Status.Code.CANCELLED, "its executor takes no more tasks", e));
      }
    }
  }

  /** Occupies a thread of the user's executor. An interrupt gives the place or the term up. */
  private void queueAndLead() {
    CompletableFuture<Runnable> turn = new CompletableFuture<>();
    connection.with(now -> queue(turn::complete));
    try {
      TenureException.await(turn);
    } catch (InterruptedException e) {
      seat.resign();
      Thread.currentThread().interrupt();
    }
    turn.join().run();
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
      fail(error);
    } else if (autoRequeue || isMissed) {
      enterAfterBackoff();
    } else {
      queued = false;
    }
  }

  private void fail(TenureException error) {
    Log.stopped("selector", seat, error);
    Workers.POOL.execute(() -> callBack(() -> listener.failed(error)));
  }

  private void enterAfterBackoff() {
    if (backoff == 0) {
      enter();
    } else {
      connection.loop.after(backoff).thenRun(() -> connection.with(now -> enter()));
    }
  }
}
