package tenure.client;

import java.util.Set;
import tenure.v1.Join;
import tenure.v1.Standing;

/** What {@link Seats} knows of one seat. It is out of the queue, waiting in it, or leading. */
final class SeatState {
  enum Mode {
    /** It says "no" as soon as it must stop, leaves a stop margin later, and then joins again. */
    LATCH,
    /** It joins until it has had one term, which is held from the start. */
    TERM
  }

  /** A term. */
  static final class Lead {
    long token;

    /** How many pieces of work hold it. */
    int holds;

    /** Once its work has been told to stop: when the stop margin ends. */
    long marginEnd = Durations.NEVER;

    /** Until when loss listeners are waited for. */
    long listenersUntil;

    /** The broker has ended it, although its work may still be running. */
    boolean isLost;

    boolean isStopped() {
      return marginEnd != Durations.NEVER;
    }

    boolean mayLeave(long now) {
      return holds == 0 && Math.max(marginEnd, listenersUntil) <= now;
    }
  }

  /** Asks the member whose candidacy on the roster has that number to stand for a shard. */
  record Offer(long member, int shard) {
    /** Turns a member's join into this shard's or slot's. A shard's seat has its name already. */
    Join answer(Join join) {
      String group = join.hasMembership() ? join.getGroup() + "/" + shard : join.getGroup();
      return join.toBuilder().setGroup(group).clearMembership().setMember(member).build();
    }
  }

  final long key;
  final Mode mode;

  /** What its joins say, apart from the number and the secret. */
  Join join;

  /** The number of its candidacy, or zero while it is out. */
  long number;

  /** Null unless it leads. */
  Lead lead;

  boolean isToldWaiting;
  boolean isDismissed;

  /** Whether it is among the seats that have a join or a value to send. */
  boolean isQueued;

  /** How many of the session's candidacies are this seat's, ended ones included. */
  int candidacies;

  /** Its latest temporary refusal, until it has a place. It may join again at {@link #retryAt}. */
  TenureException refusal;

  long retryAt;

  /** The number of a member's candidacy on its set's roster, or zero. */
  long place;

  boolean isToldOfPlace;

  /** The offer that its next join answers, or null. */
  Offer offer;

  /** The seat of the member to which this seat's shard was offered, or null. */
  SeatState member;

  /** A member's seats for shards, oldest first. Null until it has had one. */
  Set<SeatState> shards;

  /** Whether the task of its shard has failed. */
  boolean hasFailed;

  SeatState(long key, Join join, Mode mode) {
    this.key = key;
    this.join = join;
    this.mode = mode;
  }

  /** The number of its candidacy, or zero if that has ended. */
  long liveNumber() {
    return lead != null && lead.isLost ? 0 : number;
  }

  /** What a resume says of one of its candidacies. */
  Standing standing(long candidacy) {
    if (candidacy == liveNumber()) {
      return lead == null ? Standing.STANDING_WAITING : Standing.STANDING_LEADING;
    }
    return candidacy == place ? Standing.STANDING_WAITING : Standing.STANDING_ENDED;
  }

  /** Whether it has a join to send. A member with a place joins only when it is offered a slot. */
  boolean wantsToJoin() {
    return number == 0 && !isDismissed && (place == 0 || offer != null);
  }

  /** Whether the broker has said that its present candidacy is behind another. */
  boolean isWaiting() {
    return lead == null && (place != 0 ? isToldOfPlace : number != 0 && isToldWaiting);
  }

  void endDeferral() {
    refusal = null;
    retryAt = 0;
  }

  boolean wantsSlot() {
    return join.getMembership().getSlots();
  }
}
