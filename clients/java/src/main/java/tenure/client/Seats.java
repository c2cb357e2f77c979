package tenure.client;

import com.google.common.primitives.Longs;
import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.util.ArrayDeque;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.PriorityQueue;
import java.util.Queue;
import tenure.client.Notice.Kind;
import tenure.client.SeatState.Lead;
import tenure.client.SeatState.Mode;
import tenure.v1.Event;
import tenure.v1.Join;
import tenure.v1.Lost;
import tenure.v1.SessionRequest;

/**
 * The life of each seat, without I/O. A seat is the user's wish to lead a group, and a series of
 * candidacies serves it. A key that is gone is ignored.
 *
 * <p>Invariant: {@code leave} is sent for a term only when no work holds it and a latch's stop
 * margin is over, or when the deadline has passed (rules 10 and 11, G9).
 */
final class Seats {
  private static final long WARNING_PERIOD = 10 * Durations.SECOND;

  private record WakeUp(long at, SeatState seat) {}

  final Queue<Notice> notices = new ArrayDeque<>();
  final Map<Long, SeatState> byKey = new LinkedHashMap<>();

  /** The candidacies that have been sent and not been answered with {@code lost}, by number. */
  final Map<Long, SeatState> candidacies = new LinkedHashMap<>();

  final Queue<Long> leaves = new ArrayDeque<>();
  final Queue<SeatState> queue = new ArrayDeque<>();

  final Sets sets = new Sets(this);

  /** How many holds all terms have together. */
  int holds;

  private final Session.Config config;
  private final Queue<WakeUp> wakeUps =
      new PriorityQueue<>(Comparator.comparingLong(WakeUp::at).thenComparing(it -> it.seat.key));
  private Queue<Long> resumes = new ArrayDeque<>();
  private long lastKey;
  private long lastNumber;
  private long quietUntil;

  Seats(Session.Config config) {
    this.config = config;
  }

  /** The seat's term if it has this token, and otherwise null. */
  Lead lead(long key, long token) {
    SeatState seat = byKey.get(key);
    return seat != null && seat.lead != null && seat.lead.token == token ? seat.lead : null;
  }

  long pollTimeout() {
    return wakeUps.isEmpty() ? Durations.NEVER : wakeUps.peek().at;
  }

  /** Takes a seat, which is dismissed at once if there is a refusal. */
  long enter(long now, Join join, Mode mode, TenureException refusal) {
    SeatState seat = add(join, mode);
    if (refusal != null) {
      dismiss(seat, refusal);
    }
    advance(now, seat);
    return seat.key;
  }

  SeatState add(Join join, Mode mode) {
    SeatState seat = new SeatState(++lastKey, join, mode);
    byKey.put(seat.key, seat);
    return seat;
  }

  /** Returns whether the seat can still use the value. */
  boolean publish(long key, String value) {
    SeatState seat = byKey.get(key);
    if (seat == null || (seat.isDismissed && seat.lead == null)) {
      return false;
    }
    seat.join = seat.join.toBuilder().setValue(value).build();
    if (seat.liveNumber() != 0) {
      enqueue(seat);
    }
    return true;
  }

  /** Gives the seat up. The user vouches for all work but that which holds the term. */
  void resign(long now, long key) {
    SeatState seat = byKey.get(key);
    if (seat == null) {
      return;
    }
    stop(now, seat, Reason.RESIGNED, 0);
    dismiss(seat, TenureException.CLOSED);
    if (seat.lead == null) {
      leave(seat);
    } else {
      seat.lead.marginEnd = now;
      seat.lead.listenersUntil = now;
    }
    advance(now, seat);
  }

  /** Adds a hold to the seat's term, which it must have. */
  void hold(long key) {
    byKey.get(key).lead.holds++;
    holds++;
  }

  /** One piece of work has returned. A seat that is no latch is given up with that. */
  void release(long now, long key, long token) {
    Lead lead = lead(key, token);
    if (lead != null && lead.holds > 0) {
      lead.holds--;
      holds--;
      if (byKey.get(key).mode == Mode.TERM) {
        resign(now, key);
      } else {
        advance(now, byKey.get(key));
      }
    }
  }

  /** A latch's listeners have dealt with the loss of the term that had this token. */
  void listenersReturned(long now, long key, long token) {
    Lead lead = lead(key, token);
    if (lead != null && lead.isStopped()) {
      lead.listenersUntil = now;
      advance(now, byKey.get(key));
    }
  }

  void resignAll(long now) {
    List.copyOf(byKey.keySet()).forEach(key -> resign(now, key));
  }

  /** The stop margin before the deadline has begun. */
  void stopAll(long now) {
    byKey.values().forEach(seat -> stop(now, seat, Reason.EXPIRED, 0));
  }

  /** The deadline has passed, which ends every candidacy whatever its work does (rule 5). */
  void expireAll(long now) {
    for (SeatState seat : List.copyOf(byKey.values())) {
      stop(now, seat, Reason.EXPIRED, 0);
      leave(seat);
      advance(now, seat);
    }
  }

  /** Forgets every seat, without a word to the broker. */
  void dropAll(long now, TenureException cause) {
    candidacies.clear();
    sets.offers.clear();
    for (SeatState seat : List.copyOf(byKey.values())) {
      seat.candidacies = 0;
      seat.shards = null;
      stop(now, seat, Reason.EXPIRED, 0);
      dismiss(seat, cause);
      leave(seat);
      advance(now, seat);
    }
    wakeUps.clear();
  }

  void handleTimeout(long now) {
    while (pollTimeout() <= now) {
      advance(now, wakeUps.remove().seat);
    }
  }

  /** On a new stream, the resumes say what the leaves would have said. */
  void restart() {
    resumes = new ArrayDeque<>(candidacies.keySet());
    leaves.clear();
  }

  void addResumes(SessionRequest.Builder request, int room) {
    while (request.getResumeCount() < room && !resumes.isEmpty()) {
      long number = resumes.remove();
      SeatState seat = candidacies.get(number);
      if (seat != null) {
        request.addResumeBuilder().setJoin(join(seat, number)).setStanding(seat.standing(number));
      }
    }
  }

  /** Adds joins and values. */
  void addEntries(long now, SessionRequest.Builder request, int room) {
    while (request.getJoinCount() + request.getPublishCount() < room && !queue.isEmpty()) {
      SeatState seat = queue.remove();
      seat.isQueued = false;
      if (seat.liveNumber() != 0) {
        request.addPublishBuilder().setCandidacy(seat.number).setValue(seat.join.getValue());
      } else if (seat.wantsToJoin() && seat.retryAt <= now) {
        sets.assign(seat, ++lastNumber);
        seat.candidacies++;
        candidacies.put(lastNumber, seat);
        request.addJoin(join(seat, lastNumber));
      }
    }
  }

  /** Applies an event. A term that is granted within the stop margin is told to stop at once. */
  void apply(long now, Event event, boolean isWithinMargin) {
    long number = event.getCandidacy();
    SeatState seat = candidacies.get(number);
    boolean isLive = seat != null && seat.liveNumber() == number;
    if (seat != null && event.hasLost()) {
      applyLoss(now, seat, number, event.getLost());
    } else if (seat != null && seat.place == number) {
      sets.applyToPlace(now, seat, event);
    } else if (isLive && event.hasWaiting() && seat.lead == null && !seat.isToldWaiting) {
      seat.isToldWaiting = true;
      seat.endDeferral();
      notices.add(new Notice(seat.key, Kind.WAITING, null));
    } else if (isLive && event.hasElected() && seat.lead == null) {
      seat.endDeferral();
      seat.lead = new Lead();
      seat.lead.token = event.getElected().getToken();
      if (seat.mode == Mode.TERM) {
        hold(seat.key);
      }
      if (seat.wantsSlot()) {
        notices.add(Notice.slot(seat.key, sets.offers.get(number).shard()));
      }
      notices.add(Notice.elected(seat.key, seat.lead.token));
      if (isWithinMargin) {
        stop(now, seat, Reason.EXPIRED, 0);
      }
    } else if (isLive && event.hasStop() && seat.lead != null) {
      Reason reason = Reason.of(event.getStop().getReason());
      stop(now, seat, reason, Durations.toNanos(event.getStop().getGrace()));
      dismissIfEvicted(seat, reason);
    }
  }

  private void applyLoss(long now, SeatState seat, long number, Lost lost) {
    seat.candidacies--;
    candidacies.remove(number);
    sets.offers.remove(number);
    if (seat.liveNumber() == number) {
      stop(now, seat, Reason.of(lost.getReason()), 0);
      applyReason(now, seat, lost);
      if (seat.lead == null) {
        leaveGroup(seat);
      } else {
        seat.lead.isLost = true;
        notices.add(new Notice(seat.key, Kind.LOST, null));
      }
    } else if (seat.place == number) {
      sets.losePlace(now, seat, lost);
    }
    advance(now, seat);
    if (seat.member != null) {
      advance(now, seat.member);
    }
  }

  /** Keeps the seat out after an eviction or a refusal. A shard's final one ends its member. */
  void applyReason(long now, SeatState seat, Lost lost) {
    Reason reason = Reason.of(lost.getReason());
    dismissIfEvicted(seat, reason);
    if (reason == Reason.REFUSED) {
      String why = "cannot join " + seat.join.getGroup() + ": " + lost.getMessage();
      var refusal = new TenureException(Status.fromCodeValue(lost.getCode()).getCode(), why);
      if (lost.hasRetryAfter()) {
        defer(now, seat, refusal, now + Durations.toNanos(lost.getRetryAfter()));
      } else {
        dismiss(seat, refusal);
        dismiss(Objects.requireNonNullElse(seat.member, seat), refusal);
      }
    }
  }

  /** The seat leaves if its work has stopped, and then joins again or is forgotten. */
  void advance(long now, SeatState seat) {
    if (seat.lead == null ? seat.isDismissed : seat.lead.mayLeave(now)) {
      leave(seat);
      sets.resignShards(now, seat);
    }
    if (seat.wantsToJoin()) {
      enqueue(seat);
    } else if (seat.number == 0 && seat.isDismissed && seat.candidacies == 0) {
      if (byKey.remove(seat.key) != null) {
        sets.forget(seat);
        notices.add(new Notice(seat.key, Kind.GONE, null));
      }
    }
  }

  /** Tells the seat's work to stop, if it leads and has not been told. */
  void stop(long now, SeatState seat, Reason reason, long grace) {
    Lead lead = seat.lead;
    if (lead == null || lead.isStopped()) {
      return;
    }
    lead.marginEnd = now;
    if (seat.mode == Mode.LATCH) {
      lead.marginEnd += config.stopMargin();
      lead.listenersUntil = now + grace;
      wakeUps.add(new WakeUp(lead.marginEnd, seat));
      wakeUps.add(new WakeUp(Math.max(lead.marginEnd, lead.listenersUntil), seat));
    }
    notices.add(Notice.stop(seat.key, lead.token, reason));
    // A slot's holder has had its turn. On the roster, it would be offered the next slot too.
    sets.leaveRoster(seat);
  }

  /** Gives the seat's places up now. A term must have been told to stop. */
  void leave(SeatState seat) {
    sets.leaveRoster(seat);
    leaveGroup(seat);
  }

  void leaveGroup(SeatState seat) {
    if (seat.number != 0) {
      leaves.add(seat.number);
    }
    if (seat.lead != null) {
      holds -= seat.lead.holds;
      if (!seat.lead.isLost) {
        notices.add(new Notice(seat.key, Kind.LOST, null));
      }
      if (seat.mode == Mode.TERM) {
        dismiss(seat, TenureException.CLOSED);
      }
    }
    seat.number = 0;
    seat.lead = null;
    // An offer is good for one candidacy.
    if (seat.member != null) {
      dismiss(seat, TenureException.CLOSED);
    }
  }

  void defer(long now, SeatState seat, TenureException refusal, long until) {
    if (quietUntil <= now) {
      quietUntil = now + WARNING_PERIOD;
      notices.add(new Notice(seat.key, Kind.WARN, refusal));
    }
    seat.refusal = refusal;
    seat.retryAt = until;
    wakeUps.add(new WakeUp(until, seat));
  }

  private void dismissIfEvicted(SeatState seat, Reason reason) {
    if (reason == Reason.EVICTED) {
      String why = "evicted from " + seat.join.getGroup();
      dismiss(seat, new TenureException(Status.Code.ABORTED, why));
    }
  }

  private void dismiss(SeatState seat, TenureException cause) {
    if (!seat.isDismissed) {
      seat.isDismissed = true;
      notices.add(new Notice(seat.key, Kind.DISMISSED, cause));
    }
  }

  private void enqueue(SeatState seat) {
    if (!seat.isQueued) {
      seat.isQueued = true;
      queue.add(seat);
    }
  }

  private Join join(SeatState seat, long number) {
    ByteString secret = config.salt().concat(ByteString.copyFrom(Longs.toByteArray(number)));
    return sets.answer(seat.join.toBuilder().setCandidacy(number).setSecret(secret).build());
  }
}
