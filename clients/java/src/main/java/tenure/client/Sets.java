package tenure.client;

import io.grpc.Status;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import tenure.client.Notice.Kind;
import tenure.client.SeatState.Mode;
import tenure.client.SeatState.Offer;
import tenure.v1.Event;
import tenure.v1.Join;
import tenure.v1.Lost;

/**
 * The part of {@link Seats} that serves the members of sets (rules 12 to 14). A member has a place
 * on the roster, where it gets offers. It answers the offer of a slot itself, and that of a shard
 * with a new seat.
 */
final class Sets {
  /** How long a member stays out after a broker that knows no sets has elected it on the roster. */
  private static final long OLD_BROKER_PAUSE = 5 * Durations.SECOND;

  /** The offers that the session's candidacies answer, by the candidacy's number. */
  final Map<Long, Offer> offers = new HashMap<>();

  private final Seats seats;

  Sets(Seats seats) {
    this.seats = seats;
  }

  /** Has a shard's {@code leave} say that its task has failed. Call it before the release. */
  void fail(long key) {
    SeatState seat = seats.byKey.get(key);
    if (seat != null && seat.member != null) {
      seat.hasFailed = true;
    }
  }

  /** Makes a new candidacy the seat's place on the roster, or else the one for its group. */
  void assign(SeatState seat, long number) {
    if (seat.offer == null && seat.join.hasMembership()) {
      seat.place = number;
      seat.isToldOfPlace = false;
      return;
    }
    seat.number = number;
    seat.isToldWaiting = seat.offer != null;
    if (seat.offer != null) {
      offers.put(number, seat.offer);
      seat.offer = null;
    }
  }

  /** The candidacy's join, which differs from its seat's if it answers an offer. */
  Join answer(Join join) {
    Offer offer = offers.get(join.getCandidacy());
    return offer == null ? join : offer.answer(join);
  }

  /** Applies an event, other than {@code lost}, of the seat's candidacy on the roster. */
  void applyToPlace(long now, SeatState seat, Event event) {
    if (seat.lead != null) {
      return;
    }
    if (event.hasWaiting() && !seat.isToldOfPlace) {
      seat.isToldOfPlace = true;
      seat.endDeferral();
      seats.notices.add(new Notice(seat.key, Kind.WAITING, null));
    } else if (event.hasOffer()) {
      seat.endDeferral();
      takeOffer(now, seat, new Offer(seat.place, event.getOffer().getShard()));
    } else if (event.hasElected()) {
      String why =
          "cannot join " + seat.join.getGroup() + ": this broker is too old for sets and slots";
      var refusal = new TenureException(Status.Code.FAILED_PRECONDITION, why);
      seats.defer(now, seat, refusal, now + OLD_BROKER_PAUSE);
      seats.leave(seat);
    }
  }

  /** The member is off the roster. Its terms go on, unless it may not join again. */
  void losePlace(long now, SeatState seat, Lost lost) {
    leaveRoster(seat);
    if (Reason.of(lost.getReason()) == Reason.EVICTED) {
      seats.stop(now, seat, Reason.EVICTED, 0);
    }
    seats.applyReason(now, seat, lost);
  }

  void leaveRoster(SeatState seat) {
    if (seat.place != 0) {
      seats.leaves.add(seat.place);
    }
    seat.place = 0;
    seat.offer = null;
  }

  /** The member must have left the roster, or it would be offered its shards again. */
  void resignShards(long now, SeatState member) {
    Set<SeatState> shards = member.shards;
    member.shards = null;
    if (shards != null) {
      shards.forEach(shard -> seats.resign(now, shard.key));
    }
  }

  /** The seat is gone. */
  void forget(SeatState seat) {
    if (seat.member != null && seat.member.shards != null) {
      seat.member.shards.remove(seat);
    }
  }

  private void takeOffer(long now, SeatState member, Offer offer) {
    SeatState seat = member;
    if (member.wantsSlot()) {
      seats.leaveGroup(member);
    } else {
      seat = seats.add(offer.answer(member.join), Mode.TERM);
      seat.member = member;
      member.shards = member.shards == null ? new LinkedHashSet<>() : member.shards;
      member.shards.add(seat);
      seats.notices.add(Notice.offered(member.key, seat.key, offer.shard()));
    }
    seat.offer = offer;
    seats.advance(now, seat);
  }
}
