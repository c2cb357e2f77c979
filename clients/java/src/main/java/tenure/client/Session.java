package tenure.client;

import static tenure.client.Durations.NEVER;

import com.google.common.primitives.Longs;
import com.google.common.primitives.UnsignedLongs;
import com.google.protobuf.ByteString;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import tenure.client.SeatState.Lead;
import tenure.client.SeatState.Mode;
import tenure.v1.Event;
import tenure.v1.Join;
import tenure.v1.Open;
import tenure.v1.Renewed;
import tenure.v1.SessionRequest;
import tenure.v1.SessionResponse;

/**
 * The client's side of the contract's {@code Session} rules, without I/O. It keeps the deadline,
 * and joins the link, the outbox and the seats. Times are in nanoseconds.
 *
 * <p>After each input, carry out the orders and the notices, send what {@link #pollRequest} gives,
 * and call {@link #handleTimeout} at {@link #pollTimeout}.
 */
final class Session {
  /** How long a broker may stay silent, at least, while no candidacy is at stake. */
  private static final long IDLE_PATIENCE = 2 * Durations.SECOND;

  /**
   * The options that decisions depend on.
   *
   * @param entries how many entries the list of brokers has
   * @param clusterId null unless the user has pinned it
   * @param salt random bytes; each secret is these and the candidacy's number
   */
  record Config(
      int entries, String clusterId, String id, long lease, long stopMargin, ByteString salt) {}

  final Link link;
  final Seats seats;

  /** Zero before the first lease, and from the moment that a lease is seen to have run out. */
  long deadline;

  boolean hasHadLease;
  boolean isWithinMargin;

  /** The cluster that each call must insist on, once it is known. */
  String clusterId;

  /** Why the session is over, if it is: {@code CLOSED} if all went well. */
  TenureException outcome;

  private final Config config;
  private Outbox outbox = new Outbox();
  private Limits limits;
  private boolean isClosing;

  /** Once a closing session's work has stopped, it waits for the broker until this time. */
  private long giveUpAt = NEVER;

  private boolean hasHadSeat;
  private long highestToken;

  Session(Config config) {
    this.config = config;
    link = new Link(config);
    seats = new Seats(config);
    limits = Limits.least(config.lease / 5);
    clusterId = config.clusterId;
  }

  /** The seat's token, if it answers "I lead" now (rules 4 and 11). */
  OptionalLong token(long now, long key) {
    SeatState seat = seats.byKey.get(key);
    if (seat == null || seat.lead == null || !isValid(now, key, seat.lead.token)) {
      return OptionalLong.empty();
    }
    boolean saysYes = seat.mode == Mode.TERM || (!seat.lead.isStopped() && now < marginAt());
    return saysYes ? OptionalLong.of(seat.lead.token) : OptionalLong.empty();
  }

  /** Whether work that holds this term may go on, as it may after it was told to stop. */
  boolean isValid(long now, long key, long token) {
    Lead lead = seats.lead(key, token);
    return lead != null && !lead.isLost && now < deadline;
  }

  /** What a new stream says first. */
  Open.Builder open(long now, int attempt) {
    Open.Builder open = Open.newBuilder().setAttempt(attempt).setHighestToken(highestToken);
    if (now < deadline && seats.byKey.values().stream().anyMatch(seat -> seat.lead != null)) {
      open.setTimeLeft(Durations.toProto(deadline - now));
    }
    return open.setLease(Durations.toProto(config.lease));
  }

  /** Whether {@link #pollRequest} may have something. */
  boolean hasRequest() {
    return isTalking() && outbox.hasRequest(seats, wishes());
  }

  /** The next request for the current stream, or null. From now on it counts as sent. */
  SessionRequest pollRequest(long now) {
    checkDeadline(now);
    SessionRequest request = isTalking() ? outbox.pollRequest(now, seats, wishes()) : null;
    return request == null || request.getSerializedSize() == 0 ? null : request;
  }

  long pollTimeout() {
    long lease = deadline == 0 ? NEVER : isWithinMargin ? deadline : marginAt();
    long stream = isTalking() ? outbox.pollTimeout(patience()) : link.pollTimeout();
    return Longs.min(lease, seats.pollTimeout(), stream, giveUpAt);
  }

  /** Looks for a broker, as soon as there are addresses. */
  void start(long now) {
    if (outcome == null && link.current == 0) {
      link.search(now);
    }
  }

  /** Takes a seat, which joins its group as soon as the session holds a lease. Returns its key. */
  long enter(long now, Join join, Mode mode) {
    checkDeadline(now);
    TenureException refusal = isClosing ? TenureException.CLOSED : checkSizes(join);
    if (outcome != null) {
      refusal = outcome;
    } else if (refusal == null && !hasHadSeat) {
      hasHadSeat = true;
      // A handover is fastest between two clients of one broker, so rivals prefer the same.
      link.prefer(now, join.getGroup());
      start(now);
    }
    long key = seats.enter(now, join, mode, refusal);
    checkClosed(now);
    return key;
  }

  /** Returns why the value cannot be published, or null. */
  TenureException publish(long now, long key, String value) {
    checkDeadline(now);
    TenureException error = Checks.size("value", value, limits.valueBytes());
    if (error == null && !seats.publish(key, value)) {
      error = TenureException.CLOSED;
    }
    checkClosed(now);
    return error;
  }

  /** Gives the seat up. Work that holds its term is told to stop, and the term lasts until then. */
  void resign(long now, long key) {
    input(now, () -> seats.resign(now, key));
  }

  /** Holds a latch's term for one piece of work. Returns its token, if the latch leads. */
  OptionalLong hold(long now, long key) {
    checkDeadline(now);
    OptionalLong token = token(now, key);
    token.ifPresent(held -> seats.hold(key));
    checkClosed(now);
    return token;
  }

  void release(long now, long key, long token) {
    input(now, () -> seats.release(now, key, token));
  }

  void listenersReturned(long now, long key, long token) {
    input(now, () -> seats.listenersReturned(now, key, token));
  }

  /**
   * Resigns every seat and takes no more. The session finishes when all work has stopped and the
   * broker has confirmed that, or one lease after the work has stopped.
   */
  void close(long now) {
    checkDeadline(now);
    if (!isClosing) {
      isClosing = true;
      seats.resignAll(now);
    }
    checkClosed(now);
  }

  /** Ends the session at once, without a word to the broker. */
  void finish(long now, TenureException cause) {
    if (outcome == null) {
      link.stop();
      seats.dropAll(now, cause);
      deadline = 0;
      giveUpAt = NEVER;
      outcome = cause;
    }
  }

  /** Takes the first id that a broker gives, unless the client has one. */
  void learnCluster(String id) {
    clusterId = Objects.requireNonNullElse(clusterId, id);
  }

  void handleTimeout(long now) {
    checkDeadline(now);
    seats.handleTimeout(now);
    if (isTalking() && outbox.handleTimeout(now, patience())) {
      link.doubt(now);
    }
    link.handleTimeout(now, hurry());
    checkClosed(now);
  }

  void handleResponse(long now, int attempt, SessionResponse response) {
    input(now, () -> apply(now, attempt, response));
  }

  /** The stream ended, or could not be opened. */
  void handleEnd(long now, int attempt, TenureException cause) {
    checkDeadline(now);
    if (link.ended(now, attempt, cause, hurry())) {
      checkRefusals(now);
    }
    checkClosed(now);
  }

  /** Takes how an address has answered a lookup or an observer, which may show a replaced store. */
  void noteAnswer(long now, Address address, TenureException error) {
    checkDeadline(now);
    // Any other error is about that call alone.
    link.note(address, error != null && error.isUnserved() ? error : null);
    checkRefusals(now);
    checkClosed(now);
  }

  /** Each input first looks at the deadline, so that nothing late revives a candidacy (rule 5). */
  private void input(long now, Runnable act) {
    checkDeadline(now);
    act.run();
    checkClosed(now);
  }

  private void apply(long now, int attempt, SessionResponse response) {
    Address address = link.addressOf(attempt);
    if (address == null) {
      return;
    }
    if (response.hasOpened()) {
      String found = response.getOpened().getClusterId();
      learnCluster(found);
      if (!clusterId.equals(found)) {
        handleEnd(
            now,
            attempt,
            TenureException.mismatch(address.text(), found, "this client", clusterId));
        return;
      }
      if (response.getOpened().hasLimits()) {
        limits = Limits.told(response.getOpened().getLimits());
      }
    }
    if (link.heard(attempt)) {
      outbox = new Outbox();
      seats.restart();
    }
    for (Event event : response.getEventsList()) {
      highestToken = UnsignedLongs.max(highestToken, event.getElected().getToken());
      seats.apply(now, event, isWithinMargin);
    }
    outbox.heard(now, response);
    if (response.hasRenewed()) {
      applyRenewal(now, response.getRenewed());
    }
  }

  /** Rule 3. A stamp from the future or a promise beyond the lease is not believed. */
  private void applyRenewal(long now, Renewed renewed) {
    long sent = renewed.getStamp();
    long until = sent + Math.min(Durations.toNanos(renewed.getValidFor()), config.lease) * 99 / 100;
    if (0 <= sent && sent <= now && now < until && deadline < until) {
      deadline = until;
      hasHadLease = true;
      link.succeeded();
      checkDeadline(now);
    }
  }

  private void checkDeadline(long now) {
    if (deadline != 0 && deadline <= now) {
      deadline = 0;
      seats.expireAll(now);
    }
    boolean wasWithin = isWithinMargin;
    isWithinMargin = deadline != 0 && marginAt() <= now;
    if (isWithinMargin && !wasWithin) {
      seats.stopAll(now);
    }
  }

  private void checkClosed(long now) {
    if (isClosing && outcome == null && seats.holds == 0) {
      giveUpAt = Math.min(giveUpAt, now + config.lease);
      // A leave after `lost` gets no answer, so only a later renewal shows that it has arrived.
      boolean isUndelivered =
          link.current != 0 && (!seats.leaves.isEmpty() || outbox.inFlight() > 0);
      if (giveUpAt <= now || (seats.candidacies.isEmpty() && !isUndelivered)) {
        finish(now, TenureException.CLOSED);
      }
    }
  }

  /**
   * One stray broker of another cluster must not draw the client away, and neither may a store that
   * has never heard of its terms. So it acts only when all brokers refuse it and no deadline runs.
   */
  private void checkRefusals(long now) {
    List<TenureException> refusals = link.refusals();
    if (refusals.isEmpty() || deadline != 0) {
      return;
    }
    String found = refusals.get(0).otherCluster;
    boolean isPinned = config.clusterId != null;
    boolean allAgree = refusals.stream().allMatch(it -> Objects.equals(it.otherCluster, found));
    boolean isReplaced = allAgree && found != null;
    if (isReplaced && !isPinned) {
      clusterId = found;
      link.forgetRefusals();
    } else if (isReplaced || (!hasHadLease && (isPinned || allAgree))) {
      finish(now, refusals.get(0));
    }
  }

  /** The broker judges names, but an oversized message would end the whole stream. */
  private TenureException checkSizes(Join join) {
    TenureException error = Checks.size("group name", join.getGroup(), limits.nameBytes());
    error = error != null ? error : Checks.size("id", join.getId(), limits.nameBytes());
    return error != null ? error : Checks.size("value", join.getValue(), limits.valueBytes());
  }

  /** Nothing is sent during a search: a trial's broker covers only earlier renewals (rule 7). */
  private boolean isTalking() {
    return link.current != 0 && !link.isSearching();
  }

  private Outbox.Wishes wishes() {
    return new Outbox.Wishes(limits, deadline != 0, giveUpAt != NEVER);
  }

  private long marginAt() {
    return Math.max(0, deadline - config.stopMargin);
  }

  private long hurry() {
    return deadline != 0 && !seats.candidacies.isEmpty() ? limits.patience() : NEVER;
  }

  private long patience() {
    return hurry() != NEVER ? hurry() : Math.max(limits.patience(), IDLE_PATIENCE);
  }
}
