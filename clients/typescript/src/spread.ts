import { Deferred } from "./async.js";
import { type CandidateOptions, Contender } from "./contender.js";
import { invalid } from "./errors.js";
import { Latch } from "./latch.js";
import type { Link } from "./link.js";
import { Member } from "./member.js";
import { Selector } from "./selector.js";
import type { Term } from "./term.js";

export type SpreadOptions = Pick<CandidateOptions, "id" | "value">;

/** The work of one shard's leader. It should return soon after `term.signal` aborts. */
export type ShardTask = (term: Term, shard: number) => Promise<void> | void;

/** Leads a fair share of the groups `SET/0` to `SET/N-1`. */
export class Spread extends Member {
  readonly #done = new Deferred();
  /** The roster, then the shards: the order in which they are left. */
  readonly #parts: Member[];

  /** @internal */
  constructor(members: Set<Member>, link: Link, set: string, shards: number, task: ShardTask, options: SpreadOptions) {
    super(members);
    if (!(Number.isInteger(shards) && shards >= 1 && shards <= 100_000)) {
      throw invalid(`a spread has 1 to 100,000 shards, not ${shards}`);
    }
    const contender = (group: string, held: boolean): Contender =>
      new Contender(link, { id: options.id, value: options.value, group, spread: { set, shards } }, held);
    // All are checked before any joins.
    const contenders = Array.from({ length: shards }, (_, shard) => contender(`${set}/${shard}`, true));
    const selectors = contenders.map(
      (each, shard) => new Selector(new Set(), each, (term) => task(term, shard), true, link.settings.logger),
    );
    for (const { done } of selectors) done.catch(this.#done.reject);
    this.#parts = [new Latch(new Set(), contender(set, false), this.#done.reject), ...selectors];
  }

  /** Resolves when the spread is closed. Rejects when a part of it is refused or evicted; the others go on. */
  get done(): Promise<void> {
    return this.#done.promise;
  }

  /** @internal */
  protected async withdraw(): Promise<void> {
    await Promise.all(this.#parts.map((part) => part.end()));
    this.#done.resolve();
  }

  /** @internal */
  protected async confirmed(): Promise<void> {
    await Promise.all(this.#parts.map((part) => part.close()));
  }
}
