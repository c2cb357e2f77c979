package tenure.client;

import java.util.Collection;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** What a client ends when it closes. */
abstract class Member {
  /** The member whose listener or task this thread is running. */
  private static final ThreadLocal<Member> CALLER = new ThreadLocal<>();

  final TenureClient client;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();
  private volatile boolean closing;
  private CompletableFuture<Void> closed;

  Member(TenureClient client) {
    this.client = client;
  }

  static boolean isInCallback() {
    return CALLER.get() != null;
  }

  static CompletableFuture<Void> all(
      Collection<? extends Member> members, Function<Member, CompletableFuture<?>> step) {
    return CompletableFuture.allOf(members.stream().map(step).toArray(CompletableFuture<?>[]::new));
  }

  /** Closes without blocking. The future completes when {@code close()} would return. */
  public synchronized CompletableFuture<Void> closeAsync() {
    if (closed == null) {
      CompletableFuture<Void> over = end();
      // Once the client has closed, its loop may be gone, and no broker will confirm anything.
      closed =
          client.isClosed()
              ? CompletableFuture.completedFuture(null)
              : over.thenCompose(none -> client.withinLease(settled()))
                  .thenRunAsync(() -> {}, Workers.POOL);
    }
    return closed.copy();
  }

  /** Runs once, on the loop. The future completes when the term is over. */
  abstract CompletableFuture<Void> withdraw();

  /** Completes when the broker has confirmed the withdrawal, and the listeners have heard. */
  abstract CompletableFuture<Void> settled();

  boolean contains(Member other) {
    return other == this;
  }

  final boolean isClosing() {
    return closing;
  }

  /** The local half of closing. */
  final synchronized CompletableFuture<Void> end() {
    if (!closing) {
      closing = true;
      client.loop.execute(() -> withdraw().thenRun(() -> ended.complete(null)));
      ended.thenRun(() -> client.forget(this));
    }
    return ended;
  }

  /** Waits for the close, unless that would be waiting for the calling thread. */
  final void closeAndWait() {
    CompletableFuture<Void> done = closeAsync();
    if (!contains(CALLER.get())) {
      done.join();
    }
  }

  /** Runs user code, and logs what it throws. Returns whether it returned. */
  final boolean callBack(Callback callback) {
    Member outer = CALLER.get();
    CALLER.set(this);
    try {
      callback.run();
      return true;
    } catch (Throwable thrown) {
      Log.warn("a listener or task failed", thrown);
      return false;
    } finally {
      CALLER.set(outer);
    }
  }

  interface Callback {
    void run() throws Exception;
  }
}
