package tenure.client;

import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import tenure.client.SeatState.Mode;

/** Keeps a candidacy in a group until it is closed, and joins again after each loss. */
public class LeaderLatch extends Contestant implements Closeable {
  /** Where a latch is in its life. */
  public enum State {
    LATENT,
    STARTED,
    CLOSED
  }

  /** Whether listeners hear that closing has ended the term. */
  public enum CloseMode {
    SILENT,
    /** The default. */
    NOTIFY_LEADER
  }

  /** One piece of a leader's work; see {@link #runIfLeader}. */
  @FunctionalInterface
  public interface Work<E extends Exception> {
    /** The term gives the fencing token, and says when the work should stop. */
    void run(Term term) throws E;
  }

  private volatile CloseMode closeMode;
  private final Subscribers<LeaderLatchListener> listeners = new Subscribers<>();
  private volatile boolean started;
  private volatile TenureException failure;

  /** Opens, and is replaced, whenever {@link #await} may have another answer. */
  private volatile CountDownLatch changed = new CountDownLatch(1);

  // The connection's lock guards the rest.
  private final List<Term> holds = new ArrayList<>();
  private final Tally work = new Tally();

  /** The token of the term whose end the listeners have yet to hear of, or zero. */
  private long announced;

  public LeaderLatch(TenureClient client, String group) {
    this(client, group, Candidate.DEFAULT);
  }

  public LeaderLatch(TenureClient client, String group, String id) {
    this(client, group, Candidate.DEFAULT.withId(id));
  }

  public LeaderLatch(TenureClient client, String group, String id, CloseMode closeMode) {
    this(new Seat(client, group, Candidate.DEFAULT.withId(id)), closeMode);
  }

  public LeaderLatch(TenureClient client, String group, Candidate candidate) {
    this(new Seat(client, group, candidate), CloseMode.NOTIFY_LEADER);
  }

  private LeaderLatch(Seat seat, CloseMode closeMode) {
    super(seat);
    this.closeMode = closeMode;
  }

  /** Joins the group, without waiting. Add listeners first. */
  public void start() {
    synchronized (connection) {
      if (started || hasEnded()) {
        throw new IllegalStateException("a latch can be started only once");
      }
      client.requireOpen();
      started = true;
      seat.enter(Mode.LATCH, this::hear);
    }
  }

  /**
   * Reads the clock, and does no I/O. After a yes, no successor starts for the stop margin, unless
   * this process closes the latch or dies. Longer work belongs in {@link #runIfLeader}.
   */
  public boolean hasLeadership() {
    return getToken().isPresent();
  }

  /** The present term's fencing token, if this latch leads. */
  public OptionalLong getToken() {
    return connection.ask(now -> connection.session.token(now, seat.key));
  }

  /** The present term's slot, if this latch leads and its candidate has slots. */
  public OptionalInt getSlot() {
    synchronized (connection) {
      return hasLeadership() ? seat.slot : OptionalInt.empty();
    }
  }

  /**
   * If this latch leads, runs the work on the calling thread and holds the term until it returns. A
   * transfer or a close waits for that, and does not interrupt the thread.
   *
   * @return whether the work was run
   */
  public <E extends Exception> boolean runIfLeader(Work<E> piece) throws E {
    Term hold = connection.ask(this::hold);
    if (hold == null) {
      return false;
    }
    try {
      run(() -> piece.run(hold));
      return true;
    } finally {
      release(hold);
    }
  }

  /**
   * Waits for the lead.
   *
   * @throws EOFException if the latch is closed, or was not started
   * @throws TenureException if it was refused or evicted
   */
  public void await() throws InterruptedException, EOFException {
    if (!await(Long.MAX_VALUE, TimeUnit.NANOSECONDS)) {
      throw new EOFException("the latch is " + getState());
    }
  }

  /**
   * Waits for the lead. Returns false after the timeout, or if the latch is closed or not started.
   *
   * @throws TenureException if it was refused or evicted
   */
  public boolean await(long timeout, TimeUnit unit) throws InterruptedException {
    long start = System.nanoTime();
    while (true) {
      CountDownLatch next = changed;
      if (hasLeadership()) {
        return true;
      } else if (failure != null) {
        throw failure.rethrown();
      }
      long remaining = Math.max(0, unit.toNanos(timeout)) - (System.nanoTime() - start);
      if (getState() != State.STARTED || !next.await(remaining, TimeUnit.NANOSECONDS)) {
        return false;
      }
    }
  }

  /** A latch that was refused or evicted stays {@code STARTED} until it is closed. */
  public State getState() {
    if (isClosing()) {
      return State.CLOSED;
    }
    return started ? State.STARTED : State.LATENT;
  }

  public void addListener(LeaderLatchListener listener) {
    listeners.addListener(listener);
  }

  /** Calls the listener on the executor, still one call at a time and in order. */
  public void addListener(LeaderLatchListener listener, Executor executor) {
    listeners.addListener(listener, executor);
  }

  public void removeListener(LeaderLatchListener listener) {
    listeners.removeListener(listener);
  }

  /**
   * Says "no" from now on, and returns at once. Any term ends as soon as the work of {@link
   * #runIfLeader} has returned. To wait for that, the broker and the listeners, use {@link
   * #closeAsync} or close the client. Closing twice is harmless.
   *
   * @throws IOException never; it is declared so that code written for Curator compiles
   */
  @Override
  public void close() throws IOException {
    end();
  }

  /** Like {@link #close()}, but overrides the constructor's mode. */
  public void close(CloseMode mode) throws IOException {
    closeMode = mode;
    close();
  }

  @Override
  CompletableFuture<Void> withdraw() {
    seat.resign();
    return work.idle();
  }

  @Override
  CompletableFuture<Void> settled() {
    return seat.gone.thenRunAsync(() -> {}, listeners.delivery);
  }

  /** Holds the term for one piece of work. Returns null if the latch does not lead. */
  private Term hold(long asked) {
    if (connection.session.token(asked, seat.key).isEmpty()) {
      return null;
    }
    // Since the latch leads at that time, this changes nothing for the loop to carry out.
    Term hold = new Term(seat, connection.session.hold(asked, seat.key).orElseThrow());
    holds.add(hold);
    work.add();
    client.work.add();
    return hold;
  }

  private void release(Term hold) {
    synchronized (connection) {
      hold.end();
      holds.remove(hold);
      work.remove();
      client.work.remove();
    }
  }

  private void hear(Notice notice) {
    if (notice.kind() == Notice.Kind.WAITING) {
      tell(LeaderLatchListener::waiting);
    } else if (notice.kind() == Notice.Kind.ELECTED) {
      announced = notice.token();
      wake();
      tell(listener -> listener.isLeader(notice.token()));
    } else if (notice.kind() == Notice.Kind.STOP && announced != 0) {
      stop(announced, notice.reason());
    } else if (notice.kind() == Notice.Kind.LOST) {
      holds.forEach(hold -> hold.over.complete(null));
    } else if (notice.kind() == Notice.Kind.DISMISSED) {
      if (notice.cause() != TenureException.CLOSED) {
        failure = notice.cause();
        Log.stopped("latch", seat, failure);
        tell(listener -> listener.failed(notice.cause()));
      }
      wake();
    }
  }

  private void stop(long token, Reason reason) {
    announced = 0;
    holds.forEach(hold -> hold.stop(reason));
    if (!(isClosing() && closeMode == CloseMode.SILENT)) {
      tell(listener -> listener.notLeader(token, reason))
          .thenRun(
              () ->
                  connection.with(
                      now -> connection.session.listenersReturned(now, seat.key, token)));
    }
  }

  private void wake() {
    CountDownLatch old = changed;
    changed = new CountDownLatch(1);
    old.countDown();
  }

  private CompletableFuture<Void> tell(Consumer<LeaderLatchListener> event) {
    return listeners.tell(this, event);
  }
}
