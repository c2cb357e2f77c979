import { Deferred } from "./async.js";
import type { TenureError } from "./errors.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";

/** Why a term ends. `unspecified` stands for a reason that is newer than this client. */
export type Reason =
  | "resigned"
  | "expired"
  | "removed"
  | "transferred"
  | "evicted"
  | "preempted"
  | "rebalanced"
  | "refused"
  | "unspecified";

/** `ending` means that the owner should stop and then leave. It may be repeated until the owner has left. */
export type News = "waiting" | "elected" | "ending";

/** One place in a queue. Only the session changes it. */
export class Candidacy {
  /** Zero until it is elected. */
  token = 0n;
  /** The first reason that it was given to end. */
  reason: Reason | undefined;
  /** Set when its owner must not join again. */
  error: TenureError | undefined;
  placed = false;
  /** It may never lead again. */
  over = false;
  left = false;
  /** The attempt whose stream said `lost`. */
  lostOn: number | undefined;
  /** Resolves when no broker has more to say about it. */
  readonly gone = new Deferred();

  /** @param held Whether work depends on its term, and must be stopped at the margin. */
  constructor(
    readonly join: Join,
    readonly held: boolean,
    readonly notify: (news: News, candidacy: Candidacy) => void,
  ) {}
}
