import { atMost, Deferred } from "./async.js";
import { prepareSave, readCheckpoint } from "./checkpoint.js";
import { now } from "./clock.js";
import type { Connection } from "./connection.js";
import { TenureError } from "./error.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";
import type { Reason } from "./messages.js";
import { Seat } from "./seat.js";
import type { Key, Notice } from "./state.js";

const RETRY_PAUSE_MS = 100;

/** The leader's work. It should return soon after `term.signal` aborts. */
export type Task = (term: Term) => Promise<void> | void;

/** One period of leading. The successor starts only when it is closed, or when its lease has run out. */
export class Term implements AsyncDisposable {
  /** The fencing token, which is above every earlier term's in the group. */
  readonly token: bigint;
  /** With slots, this is `GROUP/SLOT`. */
  readonly group: string;
  /** The number of its slot, if the candidate asked for one. */
  readonly slot: number | undefined;
  readonly #seat: Seat;
  /** The calls that must fail when the term is over. */
  #calls: Set<Deferred<never>> | undefined;
  readonly #stop = new AbortController();
  #reason: Reason | undefined;
  #isReleased = false;

  /** @internal Stands for one hold on the seat's term. */
  constructor(seat: Seat, token: bigint) {
    this.token = token;
    this.slot = seat.slot;
    this.group = seat.slot === undefined ? seat.join.group : `${seat.join.group}/${seat.slot}`;
    this.#seat = seat;
    seat.holders.add(this);
  }

  /** Aborts when the work should stop: at the broker's request, when renewals fail, on a loss, and on closing. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Why the signal has fired. */
  get reason(): Reason | undefined {
    return this.#reason;
  }

  /** Whether the term still holds, which it may for a while after the signal. Reads the clock, and does no I/O. */
  isLeader(): boolean {
    return this.#seat.holders.has(this) && now() < (this.#seat.connection.session.deadline ?? 0);
  }

  /** Replaces the value that observers see. */
  publish(value: string): void {
    this.#seat.publish(value);
  }

  /**
   * The value that was last saved in this group, by this term or an earlier one. No save of an earlier term can take
   * effect after this has resolved. It fails like `save`.
   */
  async checkpoint(): Promise<string | undefined> {
    const { lookups } = this.#seat.connection;
    return (await this.#whileValid(() => readCheckpoint(lookups, this.group, this.token)))?.value;
  }

  /**
   * Replaces the group's checkpoint with up to 4,096 bytes, and resolves when they are on the store's disk. It works
   * until the term is over, also after the signal, and keeps trying while no broker is available.
   *
   * The error's code is `ABORTED` if the term is over. A save that has failed may still have taken effect, but never
   * after a later save or a successor's read.
   */
  async save(value: string): Promise<void> {
    await this.#whileValid(prepareSave(this.#seat.connection.lookups, this.group, this.token, value));
  }

  /** Ends the term at once, and waits at most one lease for the broker to confirm. Closing twice is harmless. */
  async close(): Promise<void> {
    this.release();
    if (this.#seat.mode === "term") await this.#seat.confirmed();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    const { connection, key } = this.#seat;
    connection.input((now) => connection.session.release(now, key, this.token));
    this.stop("resigned");
    this.end();
  }

  /** @internal The term is over, or no longer held by this piece of work. */
  end(): void {
    this.#seat.holders.delete(this);
    for (const call of this.#calls ?? []) call.reject(this.#overError());
  }

  /** @internal */
  stop(reason: Reason): void {
    if (this.#reason) return;
    this.#reason = reason;
    // Abort listeners are user code, which must not run within an input.
    queueMicrotask(() => {
      this.#stop.abort(new DOMException(`the term in ${this.group} is ending: ${reason}`, "AbortError"));
    });
  }

  /** Repeats a call while no broker is available, until the term is over. */
  async #whileValid<T>(call: () => Promise<T>): Promise<T> {
    const over = new Deferred<never>();
    (this.#calls ??= new Set()).add(over);
    try {
      while (this.isLeader()) {
        try {
          return await Promise.race([over.promise, call()]);
        } catch (error) {
          if (!(error instanceof TenureError && error.code === "UNAVAILABLE")) throw error;
        }
        await atMost(
          RETRY_PAUSE_MS,
          over.promise.catch(() => undefined),
        );
      }
      throw this.#overError();
    } finally {
      this.#calls.delete(over);
    }
  }

  #overError(): TenureError {
    return new TenureError("ABORTED", `the term ${this.token} of ${JSON.stringify(this.group)} is over`);
  }
}

/** @internal Whether a task has only passed on its signal's abort. Under Jest, Node's own errors are no `Error`s. */
export function isAbortOf(term: Term, error: unknown): boolean {
  return term.reason !== undefined && (error as Partial<Error> | null | undefined)?.name === "AbortError";
}

/** @internal A place in a queue that leads to one term. Until then it joins again after any loss. */
export class Candidacy {
  /** Rejects if the candidacy is refused, evicted or given up first. */
  readonly won = new Deferred<Term>();
  readonly seat: Seat;
  term: Term | undefined;

  constructor(
    connection: Connection,
    join: Join,
    { offered, hear }: { offered?: Key; hear?: (notice: Notice) => void } = {},
  ) {
    const follow = (notice: Notice): void => {
      if (notice.type === "elected") this.won.resolve((this.term = new Term(this.seat, notice.token)));
      else if (notice.type === "dismissed") this.won.reject(notice.cause);
      hear?.(notice);
    };
    this.seat = new Seat(connection, join, "term", follow, offered);
  }

  giveUp(): void {
    if (this.term) this.term.release();
    else this.seat.resign();
  }
}
