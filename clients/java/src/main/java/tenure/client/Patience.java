package tenure.client;

import io.grpc.Status;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Waits for one term, with a limit. */
final class Patience {
  /** However short the limit, a broker gets this long to say who leads. */
  private static final long TIME_TO_ANSWER = 5 * Durations.SECOND;

  private final Semaphore news = new Semaphore(0);
  private final Connection connection;
  private final Seat seat;
  private final Term term;

  /** Joins the group. */
  Patience(Seat seat) {
    this.seat = seat;
    connection = seat.client.connection;
    synchronized (connection) {
      seat.client.requireOpen();
      term = Term.enter(seat, news::release);
    }
    term.won.whenComplete((none, error) -> news.release());
  }

  /** Empty if another leads. Unless it returns the term, it leaves the queue. */
  Optional<Term> await(Duration limit) throws InterruptedException {
    boolean isWon = false;
    try {
      isWon = isWonWithin(Math.max(0, TimeUnit.NANOSECONDS.convert(limit)));
      return isWon ? Optional.of(term) : Optional.empty();
    } finally {
      if (!isWon) {
        term.end();
      }
    }
  }

  private boolean isWonWithin(long limit) throws InterruptedException {
    long start = System.nanoTime();
    while (!term.won.isDone()) {
      long waited = System.nanoTime() - start;
      if (waited >= limit && connection.ask(this::isBehindAnother)) {
        return false;
      } else if (waited >= Math.max(limit, TIME_TO_ANSWER)) {
        throw connection.ask(now -> noAnswer());
      }
      news.tryAcquire((waited < limit ? limit : TIME_TO_ANSWER) - waited, TimeUnit.NANOSECONDS);
    }
    TenureException.await(term.won);
    return true;
  }

  /** What a broker has said is outdated once the lease has run out. */
  private boolean isBehindAnother(long now) {
    SeatState state = connection.session.seats.byKey.get(seat.key);
    return state != null && state.isWaiting() && now < connection.session.deadline;
  }

  private TenureException noAnswer() {
    SeatState state = connection.session.seats.byKey.get(seat.key);
    TenureException obstacle = connection.session.link.trouble;
    if (obstacle == null && state != null) {
      obstacle = state.refusal;
    }
    String why = "no broker has said who leads " + seat.join.getGroup();
    why += obstacle == null ? "" : ": " + obstacle.getMessage();
    return new TenureException(Status.Code.UNAVAILABLE, why, obstacle);
  }
}
