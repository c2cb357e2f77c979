import type { Connection } from "./connection.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";
import { Owner } from "./owner.js";
import { Candidacy, isAbortOf, type Task } from "./term.js";

/** How long a selector stays out after so many failures of its task in a row. */
const pauseMs = (failures: number): number => Math.min(50 * 2 ** failures, 5000);

/** Runs a task in each term, and releases the term when the task has returned. */
export class Selector extends Owner {
  /**
   * Resolves when the selector is closed, or after its one term if it does not queue again. Rejects when it is refused
   * or evicted, or when its only task has failed.
   */
  readonly done: Promise<void>;
  #candidacy: Candidacy;

  /** @internal */
  constructor(parent: Owner, connection: Connection, join: Join, task: Task, requeue: boolean) {
    super(parent);
    this.#candidacy = new Candidacy(connection, join);
    this.done = this.#takeTurns(task, requeue);
    this.done.catch((error: unknown) => connection.warn(`the selector of ${join.group} has stopped: ${String(error)}`));
  }

  /** Reads the clock, and does no I/O. */
  isLeader(): boolean {
    return this.#candidacy.term?.isLeader() ?? false;
  }

  /** Replaces the value that observers see, in this term and later ones. */
  publish(value: string): void {
    this.#candidacy.seat.publish(value);
  }

  /** @internal */
  protected async shutDown(): Promise<void> {
    this.#candidacy.seat.resign();
    await Promise.allSettled([this.done]);
    await this.#candidacy.seat.confirmed();
  }

  async #takeTurns(task: Task, requeue: boolean): Promise<void> {
    const { connection, join } = this.#candidacy.seat;
    let failures = 0;
    for (;;) {
      const turn = await this.#takeTurn(task);
      this.#candidacy.giveUp();
      if (this.#candidacy.seat.failure) throw this.#candidacy.seat.failure;
      if (turn === "done") {
        if (!requeue) return;
        failures = 0;
      } else if (turn !== "missed") {
        if (!requeue) throw turn.error;
        connection.warn(`the task of ${join.group} failed: ${String(turn.error)}`);
        await this.pause(pauseMs(++failures));
      }
      if (this.isClosing) return;
      this.#candidacy = new Candidacy(connection, join);
    }
  }

  async #takeTurn(task: Task): Promise<"missed" | "done" | { error: unknown }> {
    const term = await this.#candidacy.won.promise.catch(() => undefined);
    // A term can be over before the selector hears of it.
    if (!term?.isLeader() || this.isClosing) return "missed";
    try {
      await this.runTask(() => task(term));
      return "done";
    } catch (error) {
      return isAbortOf(term, error) ? "done" : { error };
    }
  }
}
