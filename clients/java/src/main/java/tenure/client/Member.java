package tenure.client;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;

/** What runs user code for a client, and can be closed. */
abstract class Member {
  /** The members whose listeners or work this thread is inside. */
  private static final ThreadLocal<Deque<Member>> CALLERS = new ThreadLocal<>();

  final TenureClient client;
  final Connection connection;
  private volatile CompletableFuture<Void> ended;
  private CompletableFuture<Void> closed;

  Member(TenureClient client) {
    this.client = client;
    connection = client.connection;
  }

  /** Whether this thread is inside a listener or the work of a member that passes the test. */
  static boolean isInside(Predicate<Member> test) {
    return CALLERS.get() != null && CALLERS.get().stream().anyMatch(test);
  }

  /**
   * Closes without blocking. The future completes when the work has returned, and the broker and
   * the listeners have then heard or one lease has passed.
   */
  public synchronized CompletableFuture<Void> closeAsync() {
    if (closed == null) {
      // Whatever the caller chains to the future must run neither on the loop nor under the lock.
      closed =
          end()
              .thenCompose(none -> connection.withinLease(connection.ask(now -> settled())))
              .thenRunAsync(() -> {}, Workers.POOL);
    }
    return closed.copy();
  }

  /** Runs once, under the connection's lock. The future completes when the work has returned. */
  abstract CompletableFuture<Void> withdraw();

  /** Completes when the broker has confirmed the withdrawal, and the listeners have heard. */
  abstract CompletableFuture<Void> settled();

  final boolean hasEnded() {
    return ended != null;
  }

  final boolean isClosing() {
    return hasEnded() || client.isClosing;
  }

  /** The local half of closing. */
  final CompletableFuture<Void> end() {
    connection.with(now -> ended = ended == null ? withdraw() : ended);
    // A client that failed in the midst of that has ended all its terms.
    return Objects.requireNonNullElse(ended, connection.finished);
  }

  /** Waits for the close, unless that would be waiting for the calling thread. */
  final void closeAndWait() {
    CompletableFuture<Void> done = closeAsync();
    if (!isInside(member -> member == this)) {
      client.exit.await(done);
    }
  }

  /** Runs user code, and logs what it throws. Returns whether it returned. */
  final boolean callBack(Callback<?> callback) {
    try {
      run(callback);
      return true;
    } catch (Throwable thrown) {
      Log.warn("a listener or task failed", thrown);
      return false;
    }
  }

  /** Runs user code. {@link ExitWatch} looks for this method's name in threads' stacks. */
  final <E extends Exception> void run(Callback<E> callback) throws E {
    if (CALLERS.get() == null) {
      CALLERS.set(new ArrayDeque<>());
    }
    Deque<Member> callers = CALLERS.get();
    callers.push(this);
    try {
      callback.run();
    } finally {
      callers.pop();
      if (callers.isEmpty()) {
        CALLERS.remove();
      }
    }
  }

  interface Callback<E extends Exception> {
    void run() throws E;
  }
}
