import { Deferred } from "./async.js";
import type { Connection } from "./connection.js";
import { invalid } from "./error.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";
import type { CandidateOptions } from "./options.js";
import { Owner } from "./owner.js";
import { checkCount, joinOf, Seat } from "./seat.js";
import type { Key, Notice } from "./state.js";
import { Candidacy, isAbortOf, type Term } from "./term.js";

export type SpreadOptions = Pick<CandidateOptions, "id" | "value">;

/** The work of one shard's leader. It should return soon after `term.signal` aborts. */
export type ShardTask = (term: Term, shard: number) => Promise<void> | void;

/** Leads a fair share of the groups `SET/0` to `SET/N-1`. */
export class Spread extends Owner {
  readonly #done = new Deferred();
  readonly #task: ShardTask;
  readonly #member: Seat;
  /** The seats of its shards, until they are gone. */
  readonly #seats = new Set<Seat>();
  /** The shards whose task is running. One may outlast its term, and must then not be started a second time. */
  readonly #running = new Set<number>();

  /** @internal */
  constructor(
    parent: Owner,
    connection: Connection,
    set: string,
    shards: number,
    task: ShardTask,
    { id, value, slots }: CandidateOptions,
  ) {
    super(parent);
    checkCount("shards", shards);
    if (slots !== undefined) throw invalid("a spread cannot have slots");
    const join = joinOf(connection, set, { id, value }, shards);
    this.#task = task;
    this.#member = new Seat(connection, join, "term", (notice) => {
      if (notice.type === "offered") this.#stand(connection, join, notice.key, notice.shard);
      // Closing is an input, and none may begin within this one.
      else if (notice.type === "dismissed") queueMicrotask(() => void this.close());
    });
  }

  /**
   * Resolves when the spread is closed and its tasks have returned. A final refusal, or an eviction from the set itself,
   * closes it, and then this rejects.
   */
  get done(): Promise<void> {
    return this.#done.promise;
  }

  /** @internal */
  protected async shutDown(): Promise<void> {
    const { connection, join } = this.#member;
    this.#member.resign();
    await this.tasksReturned();
    const { failure } = this.#member;
    if (failure) {
      connection.warn(`the spread of ${join.group} has stopped: ${String(failure)}`);
      this.#done.reject(failure);
    } else {
      this.#done.resolve();
    }
    await Promise.all([this.#member, ...this.#seats].map((seat) => seat.confirmed()));
  }

  /** Follows the seat of an offered shard at once, since its notices may come in the same batch. */
  #stand(connection: Connection, join: Join, offered: Key, shard: number): void {
    const hear = ({ type }: Notice): void => {
      if (type === "gone") this.#seats.delete(seat);
    };
    const { seat, won } = new Candidacy(connection, { ...join, group: `${join.group}/${shard}` }, { offered, hear });
    this.#seats.add(seat);
    won.promise.then(
      (term) => this.#takeTurn(seat, term, shard),
      () => undefined,
    );
  }

  async #takeTurn({ connection, key }: Seat, term: Term, shard: number): Promise<void> {
    // A term can be over before the spread hears of it.
    const isWanted = term.isLeader() && !this.isClosing && !this.#member.dismissal;
    if (isWanted && !(await this.#run(term, shard))) connection.session.fail(key);
    term.release();
  }

  /** Resolves to whether the task ran and succeeded. */
  async #run(term: Term, shard: number): Promise<boolean> {
    if (this.#running.has(shard)) return false;
    this.#running.add(shard);
    try {
      await this.runTask(() => this.#task(term, shard));
      return true;
    } catch (error) {
      if (isAbortOf(term, error)) return true;
      this.#member.connection.warn(`the task of ${term.group} failed: ${String(error)}`);
      return false;
    } finally {
      this.#running.delete(shard);
    }
  }
}
