package tenure.client;

import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import tenure.v1.Join;

/** One place in a queue. Only the session changes it, and any thread may read what is volatile. */
final class Candidacy {
  enum News {
    WAITING,
    ELECTED,
    /** The owner should stop and then leave. It may be repeated until the owner has left. */
    ENDING
  }

  /** Whether work depends on its term, and must be stopped at the margin. */
  final boolean held;

  /** Completes when no broker has more to say about it. */
  final CompletableFuture<Void> gone = new CompletableFuture<>();

  Join join;
  boolean placed;
  boolean left;

  /** The attempt whose stream said {@code lost}, or zero. */
  int lostOn;

  /** The first reason that it was given to end. */
  Reason reason;

  /** Set when its owner must not join again. */
  TenureException error;

  /** Zero until it is elected. */
  volatile long token;

  /** Set from its election until it may lead no more. */
  volatile Deadline leadsUntil;

  private final BiConsumer<News, Candidacy> owner;

  Candidacy(Join join, boolean held, BiConsumer<News, Candidacy> owner) {
    this.join = join;
    this.held = held;
    this.owner = owner;
  }

  /** Rule 4. */
  boolean leads(long now) {
    Deadline deadline = leadsUntil;
    return deadline != null && deadline.isAhead(now);
  }

  boolean isRoster() {
    return join.hasSpread() && join.getSpread().getSet().equals(join.getGroup());
  }

  void tell(News news) {
    owner.accept(news, this);
  }
}
