package tenure.client;

import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import tenure.client.SeatState.Mode;

/**
 * One period of leading. The successor starts only when it is closed, or its lease has run out.
 *
 * <p>It is asked to stop, once and for good, at the broker's request, at the stop margin when
 * renewals fail, on a loss, and on closing. That interrupts a selector's task.
 */
public final class Term extends Member implements AutoCloseable {
  /** It fails if the seat is refused, evicted or given up before it leads. */
  final CompletableFuture<Void> won = new CompletableFuture<>();

  /** Completes when the term is lost or released. */
  final CompletableFuture<Void> over = new CompletableFuture<>();

  /** Why its seat was dismissed, if not in good order. */
  TenureException failure;

  private final Seat seat;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private CompletableFuture<Void> gone = CompletableFuture.completedFuture(null);
  private long key;
  private volatile long token;
  private volatile OptionalInt slot;
  private volatile Reason reason;
  private volatile Thread worker;

  /** Keeps an interrupt from reaching a worker that has gone on to another task. */
  private final Object interruption = new Object();

  /** One piece of work's hold on a latch's term. What is not public needs the connection's lock. */
  Term(Seat seat, long token) {
    super(seat.client);
    this.seat = seat;
    this.token = token;
    key = seat.key;
    slot = seat.slot;
  }

  /** Takes a seat for one term. It tells, under the lock, whenever it is put behind another. */
  static Term enter(Seat seat, Runnable onWaiting) {
    Term term = new Term(seat, 0);
    seat.enter(
        Mode.TERM,
        notice -> {
          if (notice.kind() == Notice.Kind.WAITING) {
            onWaiting.run();
          } else {
            term.hear(notice);
          }
        });
    term.key = seat.key;
    term.gone = seat.gone;
    return term;
  }

  /** Takes up the seat that the session has made for an offered shard. */
  static Term offered(Seat seat, long key) {
    Term term = new Term(seat, 0);
    seat.listen(key, term::hear);
    term.key = key;
    term.gone = seat.gone;
    return term;
  }

  public TenureClient getClient() {
    return client;
  }

  /** The group that is led: {@code SET/SHARD} in a spread, and {@code GROUP/SLOT} with slots. */
  public String getGroup() {
    return seat.join.getGroup() + (slot.isPresent() ? "/" + slot.getAsInt() : "");
  }

  /** The slot's number, from zero, if the candidate has slots. */
  public OptionalInt getSlot() {
    return slot;
  }

  /** The fencing token, which is above every earlier term's in the group. */
  public long getToken() {
    return token;
  }

  /**
   * Whether the term still holds, which it may for a while after it was asked to stop. Reads the
   * clock, and does no I/O.
   */
  public boolean hasLeadership() {
    return connection.ask(now -> !hasEnded() && connection.session.isValid(now, key, token));
  }

  /** Why the work should stop, once it should. */
  public Optional<Reason> getStopReason() {
    return Optional.ofNullable(reason);
  }

  /** Waits until the work should stop. */
  public Reason awaitStop() throws InterruptedException {
    stopped.await();
    return reason;
  }

  /** Waits until the work should stop. Returns false after the timeout. */
  public boolean awaitStop(long timeout, TimeUnit unit) throws InterruptedException {
    return stopped.await(timeout, unit);
  }

  /** Replaces the value that observers see. */
  public void publish(String value) {
    seat.publish(value);
  }

  /**
   * The value that this or an earlier term of the group has saved last. No save of an earlier term
   * can take effect afterwards. It waits and fails like {@link #save}.
   */
  public Optional<String> getCheckpoint() {
    return client.checkpoints.read(this);
  }

  /**
   * Replaces the group's checkpoint with up to 4,096 bytes, and returns when they are on the
   * store's disk. It keeps trying while no broker is available. Neither the stop signal nor any
   * other interrupt ends it, so work can save its position last.
   *
   * @throws TenureException with the code {@code ABORTED} if the term is over. A save that has
   *     failed may still have taken effect, but never after a later save or a successor's read.
   */
  public void save(String value) {
    client.checkpoints.save(this, value);
  }

  /** Releases the term, and waits for the broker to confirm, for at most one lease. */
  @Override
  public void close() {
    closeAndWait();
  }

  /**
   * Runs the owner's task on this thread, which a stop then interrupts. Do not hold the lock for
   * this. Returns whether the task succeeded.
   */
  boolean runTask(Member owner, Callback<Exception> task) {
    runOn(Thread.currentThread());
    boolean succeeded =
        owner.callBack(
            () -> {
              try {
                task.run();
              } catch (InterruptedException e) {
                if (reason == null) {
                  throw e;
                }
              }
            });
    runOn(null);
    // The stop signal is not meant for whatever this thread does next.
    if (reason != null) {
      Thread.interrupted();
    }
    return succeeded;
  }

  private void runOn(Thread thread) {
    synchronized (interruption) {
      worker = thread;
      interruptIfStopped();
    }
  }

  private void interruptIfStopped() {
    synchronized (interruption) {
      if (worker != null && reason != null) {
        worker.interrupt();
      }
    }
  }

  /** Tells the work to stop at its owner's wish. */
  void stop() {
    boolean isValid = connection.ask(now -> connection.session.isValid(now, key, token));
    stop(isValid ? Reason.RESIGNED : Reason.EXPIRED);
  }

  void stop(Reason why) {
    if (token != 0 && reason == null) {
      reason = why;
      stopped.countDown();
      if (worker != null) {
        // An interrupt closes the worker's channel and waits for its I/O, which renewals must not.
        Workers.POOL.execute(this::interruptIfStopped);
      }
    }
  }

  @Override
  CompletableFuture<Void> withdraw() {
    stop();
    over.complete(null);
    if (token == 0) {
      seat.resign();
    } else {
      connection.with(now -> connection.session.release(now, key, token));
    }
    return CompletableFuture.completedFuture(null);
  }

  @Override
  CompletableFuture<Void> settled() {
    return gone;
  }

  private void hear(Notice notice) {
    if (notice.kind() == Notice.Kind.ELECTED) {
      slot = seat.slot;
      token = notice.token();
      won.complete(null);
    } else if (notice.kind() == Notice.Kind.STOP) {
      stop(notice.reason());
    } else if (notice.kind() == Notice.Kind.LOST) {
      over.complete(null);
    } else if (notice.kind() == Notice.Kind.DISMISSED) {
      failure = notice.cause() == TenureException.CLOSED ? null : notice.cause();
      won.completeExceptionally(notice.cause());
    }
  }
}
