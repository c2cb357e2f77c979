// The user's view of one of the session's seats.
import { create } from "@bufbuild/protobuf";
import { atMost, Deferred } from "./async.js";
import type { Connection } from "./connection.js";
import { CLOSED, invalid, type TenureError } from "./error.js";
import { type Join, JoinSchema } from "./generated/tenure/v1/leadership_pb.js";
import type { CandidateOptions } from "./options.js";
import type { Key, Mode, Notice } from "./state.js";
import type { Term } from "./term.js";

const MOST_IN_A_SET = 100_000;

/** Throws unless a set can have so many shards or slots. */
export function checkCount(what: "shards" | "slots", count: number): void {
  if (!(Number.isInteger(count) && count >= 1 && count <= MOST_IN_A_SET)) {
    throw invalid(`the number of ${what} must be from 1 to 100,000, not ${count}`);
  }
}

/** What a candidate's joins say. Throws if the client cannot send them. */
export function joinOf(
  connection: Connection,
  group: string,
  { id = connection.settings.config.id, priority = 0, preempt = false, value, slots }: CandidateOptions,
  shards?: number,
): Join {
  if (priority !== (priority | 0)) throw invalid(`the priority must be a 32-bit integer, not ${priority}`);
  if (slots !== undefined) checkCount("slots", slots);
  const count = slots ?? shards;
  const membership = count === undefined ? undefined : { count, slots: slots !== undefined };
  const join = create(JoinSchema, { group, id: id.trim(), priority, preempt, value, membership });
  const refusal = connection.session.refusalOf(join);
  if (refusal) throw refusal;
  return join;
}

export class Seat {
  key = 0;
  /** The work that holds its term, while that is valid but for the clock. */
  readonly holders = new Set<Term>();
  /** Why it will not join again: `CLOSED` if nothing went wrong. */
  dismissal: TenureError | undefined;
  /** The slot of its latest term, if it asks for one. */
  slot: number | undefined;
  /** The token of its term, until that is told to stop. */
  #unstopped: bigint | undefined;
  #gone: Deferred | undefined;

  /** Enters a new seat, unless the session has made one for an offer and `offered` is its key. */
  constructor(
    readonly connection: Connection,
    readonly join: Join,
    readonly mode: Mode,
    private readonly hear: (notice: Notice) => void,
    offered?: Key,
  ) {
    if (offered !== undefined) {
      connection.seats.set((this.key = offered), this);
      return;
    }
    connection.input((now) => {
      this.key = connection.session.enter(now, join, mode);
      connection.seats.set(this.key, this);
    });
    if (this.key === 0) this.abandon(connection.session.outcome ?? CLOSED);
  }

  /** The dismissal, unless it was in good order. */
  get failure(): TenureError | undefined {
    return this.dismissal === CLOSED ? undefined : this.dismissal;
  }

  apply(notice: Notice): void {
    switch (notice.type) {
      case "slot":
        this.slot = notice.slot;
        break;
      case "elected":
        this.#unstopped = notice.token;
        break;
      case "stop":
        this.#unstopped = undefined;
        for (const term of this.holders) term.stop(notice.reason);
        break;
      case "lost":
        for (const term of this.holders) term.end();
        break;
      case "warn":
        this.connection.warn(`${notice.cause.message} (still trying)`);
        break;
      case "dismissed":
        this.dismissal ??= notice.cause;
        break;
      case "gone":
        this.connection.seats.delete(this.key);
        this.#gone?.resolve();
    }
    this.hear(notice);
  }

  /** Gives the last notices in place of a session that has failed. */
  abandon(cause: TenureError): void {
    if (this.#unstopped) this.apply({ type: "stop", token: this.#unstopped, reason: "expired" });
    this.apply({ type: "lost" });
    this.apply({ type: "dismissed", cause });
    this.apply({ type: "gone" });
  }

  /** The value goes into the join too, which a selector uses again for its next seat. */
  publish(value: string): void {
    const refusal = this.connection.session.checkValue(value);
    if (refusal) throw refusal;
    this.join.value = value;
    this.connection.input((now) => void this.connection.session.publish(now, this.key, value));
  }

  resign(): void {
    this.connection.input((now) => this.connection.session.resign(now, this.key));
  }

  /** Waits for the broker to confirm a release. After one lease the broker frees the place by itself. */
  async confirmed(): Promise<void> {
    if (!this.connection.seats.has(this.key)) return;
    await atMost(this.connection.settings.leaseMs, (this.#gone ??= new Deferred()).promise);
  }
}
