package tenure.client;

import com.google.common.util.concurrent.MoreExecutors;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.util.Collection;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import tenure.client.Candidacy.News;

/** Keeps a candidacy in a group until it is closed, and joins again after each loss. */
public final class LeaderLatch extends Member implements Closeable {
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

  private record Subscriber(LeaderLatchListener listener, Executor executor) {}

  private final Contender contender;
  private volatile CloseMode closeMode;
  private final List<Subscriber> subscribers = new CopyOnWriteArrayList<>();
  private final Executor delivery = Workers.inOrder();
  private final Object changed = new Object();
  private volatile boolean started;
  private volatile TenureException failure;

  public LeaderLatch(TenureClient client, String group) {
    this(client, group, Candidate.DEFAULT);
  }

  public LeaderLatch(TenureClient client, String group, String id) {
    this(client, group, Candidate.DEFAULT.withId(id));
  }

  public LeaderLatch(TenureClient client, String group, String id, CloseMode closeMode) {
    this(new Contender(client, group, Candidate.DEFAULT.withId(id), null), closeMode);
  }

  public LeaderLatch(TenureClient client, String group, Candidate candidate) {
    this(new Contender(client, group, candidate, null), CloseMode.NOTIFY_LEADER);
  }

  LeaderLatch(Contender contender, CloseMode closeMode) {
    super(contender.client);
    this.contender = contender;
    this.closeMode = closeMode;
  }

  /** Joins the group, without waiting. Add listeners first. */
  public synchronized void start() {
    if (getState() != State.LATENT) {
      throw new IllegalStateException("a latch can be started only once");
    }
    client.enrol(this, this::enter);
    started = true;
  }

  /** Reads the clock, and does no I/O. */
  public boolean hasLeadership() {
    return !isClosing() && contender.leads(contender.current());
  }

  /** The present term's fencing token, if this latch leads. */
  public OptionalLong getToken() {
    Candidacy candidacy = contender.current();
    return !isClosing() && contender.leads(candidacy)
        ? OptionalLong.of(candidacy.token)
        : OptionalLong.empty();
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
    synchronized (changed) {
      while (!hasLeadership()) {
        if (failure != null) {
          throw failure.rethrown();
        }
        long remaining = Math.max(0, unit.toNanos(timeout)) - (System.nanoTime() - start);
        if (remaining <= 0 || getState() != State.STARTED) {
          return false;
        }
        TimeUnit.NANOSECONDS.timedWait(changed, remaining);
      }
      return true;
    }
  }

  public String getId() {
    return contender.id();
  }

  /** A latch that was refused or evicted stays {@code STARTED} until it is closed. */
  public State getState() {
    if (isClosing()) {
      return State.CLOSED;
    }
    return started ? State.STARTED : State.LATENT;
  }

  /** Asks a broker; see {@link TenureClient#getLeader}. */
  public Participant getLeader() {
    return client.getLeader(contender.group());
  }

  /** Asks a broker; see {@link TenureClient#getParticipants}. */
  public Collection<Participant> getParticipants() {
    return client.getParticipants(contender.group());
  }

  /** Replaces the value that observers see. The term and the place in the queue stay. */
  public void publish(String value) {
    contender.publish(value);
  }

  public void addListener(LeaderLatchListener listener) {
    subscribers.add(new Subscriber(listener, Runnable::run));
  }

  /** Calls the listener on the executor, still one call at a time and in order. */
  public void addListener(LeaderLatchListener listener, Executor executor) {
    subscribers.add(new Subscriber(listener, MoreExecutors.newSequentialExecutor(executor)));
  }

  public void removeListener(LeaderLatchListener listener) {
    subscribers.removeIf(subscriber -> subscriber.listener.equals(listener));
  }

  /**
   * Ends any term at once, then waits for the broker and the listeners, for at most one lease.
   * Closing twice is harmless.
   *
   * @throws IOException never; it is declared so that code written for Curator compiles
   */
  @Override
  public void close() throws IOException {
    closeAndWait();
  }

  /** Like {@link #close()}, but overrides the constructor's mode. */
  public void close(CloseMode mode) throws IOException {
    closeMode = mode;
    close();
  }

  @Override
  CompletableFuture<Void> withdraw() {
    if (closeMode == CloseMode.SILENT) {
      subscribers.clear();
    }
    if (failure == null) {
      leave();
    }
    wake();
    return CompletableFuture.completedFuture(null);
  }

  @Override
  CompletableFuture<Void> settled() {
    return CompletableFuture.allOf(
        contender.gone(), CompletableFuture.runAsync(() -> {}, delivery));
  }

  private void enter() {
    contender.enter(false, this::hear);
  }

  private void hear(News news, Candidacy candidacy) {
    if (news == News.WAITING) {
      tell(LeaderLatchListener::waiting);
    } else if (news == News.ELECTED) {
      wake();
      tell(listener -> listener.isLeader(candidacy.token));
    } else {
      leave();
      if (candidacy.error == null) {
        enter();
      } else {
        fail(candidacy.error);
      }
    }
  }

  private void leave() {
    contender.leave();
    Candidacy candidacy = contender.current();
    if (candidacy != null && candidacy.token != 0) {
      Reason reason = candidacy.reason;
      tell(listener -> listener.notLeader(candidacy.token, reason));
    }
  }

  private void fail(TenureException error) {
    failure = error;
    wake();
    Log.warn("the latch of " + contender.group() + " has stopped: " + error.getMessage(), null);
    tell(listener -> listener.failed(error));
  }

  private void wake() {
    synchronized (changed) {
      changed.notifyAll();
    }
  }

  private void tell(Consumer<LeaderLatchListener> event) {
    for (Subscriber subscriber : subscribers) {
      Runnable call = () -> callBack(() -> event.accept(subscriber.listener));
      delivery.execute(() -> subscriber.executor.execute(call));
    }
  }
}
