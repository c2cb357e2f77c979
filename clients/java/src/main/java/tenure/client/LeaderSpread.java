package tenure.client;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import tenure.client.SeatState.Mode;
import tenure.v1.Join;

/** Leads a fair share of the groups {@code SET/0} to {@code SET/N-1}, and runs a task in each. */
public final class LeaderSpread extends Member implements AutoCloseable {
  /** The work of one shard's leader. Each shard that is led has a thread. */
  @FunctionalInterface
  public interface Listener {
    /**
     * Works until the thread is interrupted. An exception is logged, and delays that shard's next
     * term in this process by 100 ms, doubling up to 5 s.
     */
    void takeLeadership(Term term, int shard) throws Exception;

    /** The member was refused for good or evicted from the set, and the spread is closing. */
    default void failed(TenureException error) {}
  }

  private final Listener listener;
  private final Seat seat;

  // The connection's lock guards the rest.
  private final Tally tasks = new Tally();

  /** The seats of shards that the broker has yet to free. */
  private final Tally shardSeats = new Tally();

  /** A task may outlast its term, and must then not be started a second time for that shard. */
  private final Set<Integer> running = new HashSet<>();

  private boolean started;

  /** Members may name different numbers of shards, so a rolling deploy can change the number. */
  public LeaderSpread(TenureClient client, String set, int shards, Listener listener) {
    this(client, set, shards, Candidate.DEFAULT, listener);
  }

  /** The candidate may have an id and a value, but neither a priority nor slots. */
  public LeaderSpread(
      TenureClient client, String set, int shards, Candidate candidate, Listener listener) {
    super(client);
    this.listener = listener;
    Checks.require(
        shards >= 1 && shards <= 100_000, "a spread has 1 to 100,000 shards, not " + shards);
    Checks.require(candidate.slots() == 0, "a spread cannot have slots");
    Join.Builder join = Seat.join(client, set, candidate).toBuilder();
    join.getMembershipBuilder().setCount(shards);
    seat = new Seat(client, join.build());
  }

  /** Joins the set, without waiting. */
  public void start() {
    synchronized (connection) {
      if (started || hasEnded()) {
        throw new IllegalStateException("a spread can be started only once");
      }
      client.requireOpen();
      started = true;
      seat.enter(Mode.TERM, this::hear);
    }
  }

  /**
   * Interrupts the tasks and waits for them, then for the broker, for at most one lease. When a
   * task calls this, it does not wait. Closing twice is harmless.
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
    return CompletableFuture.allOf(seat.gone, shardSeats.idle());
  }

  private void hear(Notice notice) {
    if (notice.kind() == Notice.Kind.OFFERED) {
      stand(notice.offered(), notice.shard());
    } else if (notice.kind() == Notice.Kind.DISMISSED && notice.cause() != TenureException.CLOSED) {
      Log.stopped("spread", seat, notice.cause());
      Workers.POOL.execute(
          () -> {
            closeAsync();
            callBack(() -> listener.failed(notice.cause()));
          });
    }
  }

  private void stand(long key, int shard) {
    String group = seat.join.getGroup() + "/" + shard;
    Seat shardSeat = new Seat(client, Join.newBuilder().setGroup(group).build());
    Term term = Term.offered(shardSeat, key);
    shardSeats.add();
    shardSeat.gone.thenRun(shardSeats::remove);
    term.won.thenRun(
        () -> {
          tasks.add();
          client.work.add();
          Workers.POOL.execute(() -> takeTurn(key, shard, term));
        });
  }

  private void takeTurn(long key, int shard, Term term) {
    // A term can be over before its task gets a thread. That was no turn, and no failure.
    boolean isMissed = isClosing() || !term.hasLeadership();
    boolean runs = !isMissed && connection.ask(now -> running.add(shard));
    boolean succeeded = runs && term.runTask(this, () -> listener.takeLeadership(term, shard));
    synchronized (connection) {
      if (runs) {
        running.remove(shard);
      }
      if (!isMissed && !succeeded) {
        connection.session.seats.sets.fail(key);
      }
      term.end();
      tasks.remove();
      client.work.remove();
    }
  }
}
