package tenure.client;

import static tenure.client.Durations.NEVER;

import io.grpc.Status;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import tenure.client.Notice.Kind;

/**
 * Gives the session and the watch their clock, their timer and their streams.
 *
 * <p>This object's monitor is the client's one lock, and no user code runs under it. Any thread may
 * give an input. The loop then takes a turn, in which it sends requests and delivers notices.
 */
final class Connection {
  final Settings settings;
  final Loop loop = new Loop();
  final Discovery discovery;
  final Watch watch;

  /** Who hears of each seat, by its key, and of each subscription, by its number. */
  final Map<Long, Consumer<Notice>> seats = new HashMap<>();

  final Map<Long, Consumer<Watch.News>> observers = new HashMap<>();

  /** Completes with the first lease, and fails if the session ends before that. */
  final CompletableFuture<Void> ready = new CompletableFuture<>();

  final CompletableFuture<Void> finished = new CompletableFuture<>();
  Session session;

  /** Looks at the session after each input from the network or the timer. */
  Consumer<Session> onChange = changed -> {};

  private final Clock clock =
      new Clock(
          System::nanoTime, () -> System.currentTimeMillis() * Durations.MILLISECOND, Host::uptime);
  private final Streams<?, ?> sessions = new Streams.OfSession(this);
  private final Streams<?, ?> watches = new Streams.OfWatch(this);
  private boolean isTurnQueued;

  /** How many inputs are under way, one inside another. */
  private int depth;

  private long timerAt = NEVER;
  private CompletableFuture<Void> timer = new CompletableFuture<>();

  Connection(Settings settings) {
    this.settings = settings;
    session = new Session(settings.config());
    watch = new Watch(settings.config());
    discovery = new Discovery(this);
    // The thread starts here, so that a later shortage of threads cannot keep it from running.
    loop.execute(() -> {});
  }

  /** Asks a question. The clock is read under the lock, so no later input can undo a "no". */
  synchronized <T> T ask(LongFunction<T> question) {
    return question.apply(clock.now());
  }

  synchronized String clusterId() {
    return session.clusterId;
  }

  /** Gives an input, with the time. What follows from it is carried out on the loop. */
  void with(LongConsumer input) {
    boolean wakesLoop;
    synchronized (this) {
      depth++;
      try {
        input.accept(clock.now());
      } catch (RuntimeException | Error thrown) {
        giveUp(thrown);
      } finally {
        depth--;
      }
      wakesLoop = depth == 0 && !isTurnQueued && needsTurn();
      isTurnQueued |= wakesLoop;
    }
    // A loop that was woken any sooner would only wait for the lock.
    if (wakesLoop) {
      loop.execute(this::takeTurn);
    }
  }

  /** Gives an input from the network or the timer, and delivers its notices at once. */
  void hear(LongConsumer input) {
    with(input.andThen(now -> deliver()));
  }

  /** Completes with the future or after one lease, whichever is first. */
  CompletableFuture<Void> withinLease(CompletableFuture<?> future) {
    return loop.within(settings.config().lease(), future);
  }

  private boolean needsTurn() {
    return sessions.hasWork()
        || watches.hasWork()
        || !session.seats.notices.isEmpty()
        || !watch.news.isEmpty()
        || (session.outcome != null && !finished.isDone())
        || pollTimeout() < timerAt;
  }

  /** gRPC writes in a task of its own. Notices wait for that, so no listener delays a handover. */
  private void takeTurn() {
    with(this::carryOut);
    loop.execute(() -> hear(now -> isTurnQueued = false));
  }

  private void carryOut(long now) {
    sessions.carryOut(now);
    watches.carryOut(now);
    if (pollTimeout() < timerAt) {
      timer.cancel(false);
      timerAt = pollTimeout();
      timer = loop.after(timerAt - now);
      timer.thenRunAsync(() -> hear(this::handleTimeout), loop);
    }
  }

  private long pollTimeout() {
    return Math.min(session.pollTimeout(), watch.pollTimeout());
  }

  private void handleTimeout(long now) {
    timerAt = NEVER;
    session.handleTimeout(now);
    watch.handleTimeout(now);
    Workers.retry();
  }

  private void deliver() {
    while (!session.seats.notices.isEmpty()) {
      Notice notice = session.seats.notices.remove();
      if (notice.kind() == Kind.WARN) {
        Log.stillTrying(notice.cause());
      } else {
        (notice.kind() == Kind.GONE ? seats.remove(notice.key()) : seats.get(notice.key()))
            .accept(notice);
      }
    }
    onChange.accept(session);
    if (session.outcome != null) {
      watch.refuseAll(session.outcome);
      ready.completeExceptionally(session.outcome);
      finished.complete(null);
    } else if (session.hasHadLease) {
      ready.complete(null);
    }
    while (!watch.news.isEmpty()) {
      Watch.News news = watch.news.remove();
      observers.getOrDefault(news.number(), closed -> {}).accept(news);
    }
  }

  /**
   * Ends every term without the session's help, since the failure may have left it half changed.
   */
  private void giveUp(Throwable thrown) {
    var cause = new TenureException(Status.Code.INTERNAL, "the client failed: " + thrown, thrown);
    session = new Session(settings.config());
    session.finish(clock.now(), cause);
    List<Consumer<Notice>> abandoned = List.copyOf(seats.values());
    seats.clear();
    for (Consumer<Notice> seat : abandoned) {
      seat.accept(Notice.stop(0, 0, Reason.EXPIRED));
      seat.accept(new Notice(0, Kind.LOST, null));
      seat.accept(new Notice(0, Kind.DISMISSED, cause));
      seat.accept(new Notice(0, Kind.GONE, null));
    }
    loop.execute(sessions::abandonAll);
    Log.warn("the client failed, and has ended all its terms", thrown);
  }
}
