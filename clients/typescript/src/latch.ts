import { abortable, Deferred } from "./async.js";
import type { Candidacy, News, Reason } from "./candidacy.js";
import type { Contender } from "./contender.js";
import { closedError, type TenureError } from "./errors.js";
import { Member } from "./member.js";

export type LatchEvent =
  { type: "waiting" } | { type: "elected"; token: bigint } | { type: "lost"; token: bigint; reason: Reason };

/** A link in the chain of events. Each reader holds its own place, so what all have read is collected. */
interface Slot {
  filled?: { event: LatchEvent; next: Slot };
}

/** Keeps a candidacy in a group until it is closed, and joins again after each loss. */
export class Latch extends Member implements AsyncIterable<LatchEvent> {
  #tail: Slot = {};
  /** Resolves at the next event, and when the latch is finished. */
  #changed: Deferred | undefined;
  #finished = false;
  #failure: TenureError | undefined;

  /** @internal */
  constructor(
    members: Set<Member>,
    private readonly contender: Contender,
    private readonly onFailure?: (error: TenureError) => void,
  ) {
    super(members);
    contender.enter(this.#hear);
  }

  /** Reads the clock, and does no I/O. */
  isLeader(): boolean {
    return this.contender.leads();
  }

  /** The present term's fencing token, if this latch leads. */
  token(): bigint | undefined {
    return this.isLeader() ? this.contender.current?.token : undefined;
  }

  /** Resolves to the token once this latch leads. Rejects if it is closed, refused or evicted first. */
  async waitForLead({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<bigint> {
    for (;;) {
      const token = this.token();
      if (token !== undefined) return token;
      if (this.#finished) throw this.#failure ?? closedError("latch");
      await abortable(this.#change(), signal);
    }
  }

  /** Replaces the value that observers see. The term and the place in the queue stay. */
  publish(value: string): void {
    this.contender.publish(value);
  }

  /** The events from now until the latch is closed. A slow reader misses none. Throws on a refusal or an eviction. */
  [Symbol.asyncIterator](): AsyncIterator<LatchEvent> {
    return this.#read(this.#tail);
  }

  /** @internal */
  protected withdraw(): void {
    if (this.#finished) return;
    this.#leave();
    this.#finish();
  }

  /** @internal */
  protected confirmed(): Promise<void> {
    return this.contender.confirmed();
  }

  async *#read(slot: Slot): AsyncGenerator<LatchEvent> {
    while (slot.filled ?? !this.#finished) {
      if (slot.filled) {
        yield slot.filled.event;
        slot = slot.filled.next;
      } else {
        await this.#change();
      }
    }
    if (this.#failure) throw this.#failure;
  }

  readonly #hear = (news: News, { token, error }: Candidacy): void => {
    if (news === "waiting") {
      this.#emit({ type: "waiting" });
    } else if (news === "elected") {
      this.#emit({ type: "elected", token });
    } else {
      this.#leave();
      if (error) {
        this.#failure = error;
        this.#finish();
        this.onFailure?.(error);
      } else {
        this.contender.enter(this.#hear);
      }
    }
  };

  #leave(): void {
    this.contender.leave();
    const { token, reason } = this.contender.current ?? {};
    if (token && reason) this.#emit({ type: "lost", token, reason });
  }

  #finish(): void {
    this.#finished = true;
    this.#wake();
  }

  #change(): Promise<void> {
    return (this.#changed ??= new Deferred()).promise;
  }

  #wake(): void {
    this.#changed?.resolve();
    this.#changed = undefined;
  }

  #emit(event: LatchEvent): void {
    this.#tail.filled = { event, next: {} };
    this.#tail = this.#tail.filled.next;
    this.#wake();
  }
}
