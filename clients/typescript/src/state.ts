// What the session knows of one seat, and what it tells the seat's user.
import type { Time } from "./clock.js";
import type { TenureError } from "./error.js";
import type * as pb from "./generated/tenure/v1/leadership_pb.js";
import type { Reason } from "./messages.js";
import type { InSet } from "./sets.js";

/** Names a seat. */
export type Key = number;

/**
 * A `latch` says "no" as soon as it must stop, leaves a stop margin later, and then joins again. A `term` joins until
 * it has had one term, which is held from the start.
 */
export type Mode = "latch" | "term";

/**
 * Each term brings `elected`, `stop` and `lost`, once each and in that order. A seat that is `dismissed` will not join
 * again. Its last notice is `gone`: no broker holds a place for it, as far as the session will ever know.
 */
export type Notice =
  | { type: "waiting" | "lost" | "gone" }
  /** This member of a spread stands for a shard with the new seat `key`, whose mode is `term`. */
  | { type: "offered"; key: Key; shard: number }
  /** The term that the next notice announces is that of this slot. */
  | { type: "slot"; slot: number }
  | { type: "elected"; token: bigint }
  | { type: "stop"; token: bigint; reason: Reason }
  | { type: "warn" | "dismissed"; cause: TenureError };

export interface Seat extends InSet {
  key: Key;
  /** What its joins say, apart from the number and the secret. */
  join: pb.Join;
  mode: Mode;
  /** The number of its candidacy, until it leaves. A member's candidacy on the roster is its `place` instead. */
  number?: bigint;
  isToldWaiting?: boolean;
  term?: Term;
  isDismissed?: boolean;
  /** How many of the session's candidacies are this seat's, ended ones included. */
  candidacies: number;
  /** Its latest temporary refusal, and when it may join again, until it has a place. */
  deferral?: { refusal: TenureError; until: Time };
}

interface Term {
  token: bigint;
  /** How many pieces of work hold it. */
  holds: number;
  /** Set once its work has been told to stop: when the stop margin ends, and until when listeners are waited for. */
  stop?: { margin: Time; listeners: Time };
  /** The broker has ended it, although its work may still be running. */
  isLost?: boolean;
}

/** The number of the seat's candidacy, unless that has ended. */
export const liveNumber = (seat: Seat): bigint | undefined => (seat.term?.isLost ? undefined : seat.number);

/** Whether the seat has a join to send. A member that has its place joins only when it is offered a slot. */
export const wantsToJoin = (seat: Seat): boolean => !seat.number && !seat.isDismissed && !(seat.place && !seat.offer);

/** Whether the seat's work has stopped, or it has none and may not stay in the queue. */
export function mustLeave({ term, isDismissed = false }: Seat, now: Time): boolean {
  if (!term) return isDismissed;
  return term.holds === 0 && term.stop !== undefined && Math.max(term.stop.margin, term.stop.listeners) <= now;
}
