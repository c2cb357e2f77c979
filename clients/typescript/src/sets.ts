// The seats of a set's members, which join its roster and then stand for what the broker offers (rules 12 to 14).
//
// A member of a spread gets a new seat for each offer. A member that wants a slot stands for it with its own seat.
import { SECOND, type Time } from "./clock.js";
import { TenureError } from "./error.js";
import type * as pb from "./generated/tenure/v1/leadership_pb.js";
import type { Notice, Seat } from "./state.js";

/** How long a member stays out after a broker that knows no sets has elected it on the roster. */
const OLD_BROKER_PAUSE = 5 * SECOND;

interface Offer {
  /** The number of the candidacy on the roster that got the offer. */
  member: bigint;
  shard: number;
}

/** The part of a seat that only members and their shards have. */
export interface InSet {
  /** A member's candidacy on the roster. */
  place?: { number: bigint; isToldWaiting?: boolean };
  /** The offer that the seat's next join answers. */
  offer?: Offer;
  /** The offers that the seat's candidacies answer, by number, so that a resume names the right group. */
  answered?: Map<bigint, Offer>;
  /** The seats of a member's shards, oldest first. */
  shards?: Set<Seat>;
  /** The seat of the member to which this seat's shard was offered. */
  member?: Seat;
  hasFailed?: boolean;
}

/** The steps in the life of any seat, which `Seats` carries out. */
interface Steps {
  add(join: pb.Join): Seat;
  tell(seat: Seat, notice: Notice): void;
  advance(now: Time, seat: Seat): void;
  defer(now: Time, seat: Seat, refusal: TenureError, until: Time): void;
  resign(now: Time, seat: Seat): void;
  leave(seat: Seat): void;
  leaveGroup(seat: Seat): void;
}

/** Gives the seat a new candidacy: for what it was offered, or else on its roster, or else in its plain group. */
export function stand(seat: Seat, number: bigint): void {
  const { offer } = seat;
  seat.offer = undefined;
  if (offer) (seat.answered ??= new Map()).set(number, offer);
  if (!offer && seat.join.membership) {
    seat.place = { number };
  } else {
    seat.number = number;
    seat.isToldWaiting = offer !== undefined;
  }
}

/** What the join of one of the seat's candidacies says, apart from the number and the secret. */
export function joinFor({ join, answered }: Seat, number: bigint): pb.Join {
  const offer = answered?.get(number);
  return offer ? answer(offer, join) : join;
}

/** The slot for which one of the seat's candidacies stands, if it stands for one. */
export function slotOf({ join, answered }: Seat, number: bigint): number | undefined {
  return join.membership?.slots ? answered?.get(number)?.shard : undefined;
}

/** Turns a member's join into the join for a shard or a slot. A shard's seat has the shard's name already. */
function answer({ member, shard }: Offer, join: pb.Join): pb.Join {
  return { ...join, group: join.membership ? `${join.group}/${shard}` : join.group, membership: undefined, member };
}

export class Sets {
  constructor(private readonly steps: Steps) {}

  /** Applies an event, other than `lost`, of the seat's candidacy on the roster. */
  applyToPlace(now: Time, seat: Seat, kind: pb.Event["kind"]): void {
    const { place } = seat;
    if (!place || seat.term) return;
    if (kind.case === "waiting" && !place.isToldWaiting) {
      place.isToldWaiting = true;
      seat.deferral = undefined;
      this.steps.tell(seat, { type: "waiting" });
    } else if (kind.case === "offer") {
      seat.deferral = undefined;
      this.#takeOffer(now, seat, { member: place.number, shard: kind.value.shard });
    } else if (kind.case === "elected") {
      const message = `cannot join ${JSON.stringify(seat.join.group)}: this broker is too old for sets and slots`;
      this.steps.defer(now, seat, new TenureError("FAILED_PRECONDITION", message), now + OLD_BROKER_PAUSE);
      this.steps.leave(seat);
    }
  }

  /** Gives up the seats of a member's shards. The member must have left, or it would be offered them again. */
  resignShards(now: Time, member: Seat): void {
    const { shards } = member;
    member.shards = undefined;
    for (const seat of shards ?? []) this.steps.resign(now, seat);
  }

  #takeOffer(now: Time, member: Seat, offer: Offer): void {
    if (member.join.membership?.slots) {
      this.steps.leaveGroup(member);
      member.offer = offer;
      this.steps.advance(now, member);
    } else {
      const seat = this.steps.add(answer(offer, member.join));
      seat.offer = offer;
      seat.member = member;
      (member.shards ??= new Set()).add(seat);
      this.steps.tell(member, { type: "offered", key: seat.key, shard: offer.shard });
      this.steps.advance(now, seat);
    }
  }
}
