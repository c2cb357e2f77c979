import { abortable, Deferred } from "./async.js";
import { now } from "./clock.js";
import type { Connection } from "./connection.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";
import type { Reason } from "./messages.js";
import type { Abortable } from "./options.js";
import { Owner } from "./owner.js";
import { Seat } from "./seat.js";
import type { Notice } from "./state.js";
import { type Task, Term } from "./term.js";

export type LatchEvent =
  { type: "waiting" } | { type: "elected"; token: bigint } | { type: "lost"; token: bigint; reason: Reason };

/** A cell in the chain of events. Each reader holds its own place, so what all have read is collected. */
interface Cell {
  filled?: { event: LatchEvent; next: Cell };
}

/** Keeps a candidacy in a group until it is closed, and joins again after each loss. */
export class Latch extends Owner implements AsyncIterable<LatchEvent> {
  #tail: Cell = {};
  /** Resolves at the seat's next notice. */
  #changed: Deferred | undefined;
  readonly #readers = new Set<object>();
  /** The latest loss, and the readers that have not yet dealt with it. */
  #loss: { token: bigint; readers: Set<object> } | undefined;
  readonly #seat: Seat;

  /** @internal */
  constructor(parent: Owner, connection: Connection, join: Join) {
    super(parent);
    this.#seat = new Seat(connection, join, "latch", (notice) => this.#hear(notice));
  }

  /** Reads the clock, and does no I/O. No successor starts for the stop margin after a "yes", unless you close. */
  isLeader(): boolean {
    return this.token() !== undefined;
  }

  /** The present term's fencing token, if this latch leads. */
  token(): bigint | undefined {
    return this.#seat.connection.session.token(now(), this.#seat.key);
  }

  /** The number of its slot, if this latch asked for one and leads. */
  slot(): number | undefined {
    return this.isLeader() ? this.#seat.slot : undefined;
  }

  /**
   * Runs the work if this latch leads, and holds the term until the work has returned: a planned move, or closing, only
   * aborts `term.signal`. Resolves to whether the work ran, and rejects if the work does.
   */
  async runIfLeader(work: Task): Promise<boolean> {
    const term = this.#hold();
    if (!term) return false;
    try {
      await this.runTask(() => work(term));
      return true;
    } finally {
      term.release();
    }
  }

  /** Resolves to the token once this latch leads. Rejects if it is closed, refused or evicted first. */
  async waitForLead({ signal }: Abortable = {}): Promise<bigint> {
    for (;;) {
      const token = this.token();
      if (token !== undefined) return token;
      if (this.#seat.dismissal) throw this.#seat.dismissal;
      await abortable(this.#change(), signal);
    }
  }

  /** Replaces the value that observers see. The term and the place in the queue stay. */
  publish(value: string): void {
    this.#seat.publish(value);
  }

  /**
   * The events from now until the latch is closed. A slow reader misses none. Throws on a final refusal or an eviction.
   *
   * A planned move waits, for up to the broker's stop grace, until each reader has asked for the event after `lost` or
   * has left its loop.
   */
  [Symbol.asyncIterator](): AsyncIterator<LatchEvent> {
    return this.#read(this.#tail);
  }

  /** @internal */
  protected async shutDown(): Promise<void> {
    this.#seat.resign();
    await this.tasksReturned();
    await this.#seat.confirmed();
  }

  #hold(): Term | undefined {
    const { connection, key } = this.#seat;
    let term: Term | undefined;
    connection.input((now) => {
      const token = connection.session.hold(now, key);
      if (token !== undefined) term = new Term(this.#seat, token);
    });
    return term;
  }

  async *#read(cell: Cell): AsyncGenerator<LatchEvent> {
    const reader = {};
    this.#readers.add(reader);
    try {
      while (cell.filled ?? !this.#seat.dismissal) {
        if (cell.filled) {
          const { event, next } = cell.filled;
          yield event;
          if (event.type === "lost" && event.token === this.#loss?.token) this.#excuse(reader);
          cell = next;
        } else {
          await this.#change();
        }
      }
    } finally {
      this.#readers.delete(reader);
      this.#excuse(reader);
    }
    if (this.#seat.failure) throw this.#seat.failure;
  }

  #hear(notice: Notice): void {
    if (notice.type === "waiting") {
      this.#emit({ type: "waiting" });
    } else if (notice.type === "elected") {
      this.#emit(notice);
    } else if (notice.type === "stop") {
      this.#emit({ type: "lost", token: notice.token, reason: notice.reason });
      if (notice.reason !== "resigned") this.#awaitReaders(notice.token);
    }
    this.#changed?.resolve();
    this.#changed = undefined;
  }

  #awaitReaders(token: bigint): void {
    this.#loss = { token, readers: new Set(this.#readers) };
    // No input may begin within this one.
    if (this.#readers.size === 0) queueMicrotask(() => this.#excuse(this));
  }

  /** The reader has dealt with the loss, or reads no more. */
  #excuse(reader: object): void {
    const loss = this.#loss;
    loss?.readers.delete(reader);
    if (loss?.readers.size !== 0) return;
    this.#loss = undefined;
    const { connection, key } = this.#seat;
    connection.input((now) => connection.session.listenersReturned(now, key, loss.token));
  }

  #change(): Promise<void> {
    return (this.#changed ??= new Deferred()).promise;
  }

  #emit(event: LatchEvent): void {
    this.#tail.filled = { event, next: {} };
    this.#tail = this.#tail.filled.next;
  }
}
