import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { abortable, atMost } from "./async.js";
import type { Method } from "./channel.js";
import { type Checkpoint, readCheckpoint } from "./checkpoint.js";
import { Connection } from "./connection.js";
import { CLOSED, invalid } from "./error.js";
import { Leadership } from "./generated/tenure/v1/leadership_pb.js";
import { Latch } from "./latch.js";
import { type Participant, toParticipant } from "./messages.js";
import { type Observation, observe, type Overview } from "./observer.js";
import { type Abortable, type CandidateOptions, type ClientOptions, settle } from "./options.js";
import { Owner } from "./owner.js";
import { leadWithin } from "./patience.js";
import { joinOf } from "./seat.js";
import { Selector } from "./selector.js";
import { type ShardTask, Spread, type SpreadOptions } from "./spread.js";
import { Candidacy, type Task, type Term } from "./term.js";

const { method } = Leadership;
const STEER_TIMEOUT_MS = 30_000;

export interface SelectorOptions extends CandidateOptions {
  /** Queues again after each term, which is the default. With `false` the task runs in one term only. */
  requeue?: boolean | undefined;
}

export interface TryLeadOptions extends CandidateOptions, Abortable {
  /** How long to wait while another leads. The default is 0. */
  waitMs?: number | undefined;
}

export interface SteerOptions {
  /** How long the broker may take: 30 s by default, and at most 5 minutes. */
  timeoutMs?: number | undefined;
}

export interface TransferOptions extends SteerOptions {
  /** The successor's id or handle. The default is whoever is due next. */
  to?: string | undefined;
}

export interface Group {
  name: string;
  leader: Participant | undefined;
  /** The length of the queue, with the leader. */
  candidates: number;
}

/** One session with a cluster of brokers. From its first join or `ready` it keeps the process alive until closed. */
export class Tenure extends Owner {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    super();
    this.#connection = new Connection(settle(options));
  }

  /** Resolves when the client holds its first lease. Rejects if the brokers refuse it or belong to two clusters. */
  ready({ signal }: Abortable = {}): Promise<void> {
    this.#connection.input((now) => this.#connection.session.start(now));
    return abortable(this.#connection.ready.promise, signal);
  }

  /** Joins a group, and stays in it until the latch is closed. */
  latch(group: string, options: CandidateOptions = {}): Latch {
    return new Latch(this, this.#connection, joinOf(this.#connection, group, options));
  }

  /** Waits for a term, which the caller must close. The signal only gives up the wait. */
  async lead(group: string, { signal, ...options }: CandidateOptions & Abortable = {}): Promise<Term> {
    signal?.throwIfAborted();
    const candidacy = new Candidacy(this.#connection, joinOf(this.#connection, group, options));
    try {
      return await abortable(candidacy.won.promise, signal);
    } catch (error) {
      candidacy.giveUp();
      throw error;
    }
  }

  /**
   * Like `lead`, but resolves to `undefined` if another still leads after `waitMs`. With 0 it still wins a vacant group.
   * If no broker has said either within `waitMs` or 5 s, whichever is longer, it rejects with the code `UNAVAILABLE`.
   */
  async tryLead(group: string, { waitMs = 0, signal, ...options }: TryLeadOptions = {}): Promise<Term | undefined> {
    if (!(waitMs >= 0)) throw invalid(`waitMs must be at least 0, not ${waitMs}`);
    signal?.throwIfAborted();
    return leadWithin(this.#connection, joinOf(this.#connection, group, options), waitMs, signal);
  }

  /** Runs the task in each term, until the selector is closed. */
  select(group: string, task: Task, { requeue = true, ...options }: SelectorOptions = {}): Selector {
    return new Selector(this, this.#connection, joinOf(this.#connection, group, options), task, requeue);
  }

  /** Runs the task for each shard that the broker gives this client. Members may name different numbers. */
  spread(set: string, shards: number, task: ShardTask, options: SpreadOptions = {}): Spread {
    return new Spread(this, this.#connection, set, shards, task, options);
  }

  /**
   * Yields the group's present state, then each change, until the signal aborts or the client is closed. A reader that
   * falls behind skips ahead. All of a client's observers share one connection.
   */
  observe(group: string, { signal }: Abortable = {}): AsyncGenerator<Observation, void> {
    return observe(this.#connection, group, false, signal);
  }

  /** Like `observe`, for all groups whose names start with the prefix, as far as this client's rights go. */
  observePrefix(prefix: string, { signal }: Abortable = {}): AsyncGenerator<Overview, void> {
    return observe(this.#connection, prefix, true, signal);
  }

  /** The head of the group's queue, unless the group is vacant. */
  async leader(group: string): Promise<Participant | undefined> {
    const { leader } = await this.#connection.lookups.ask(method.getLeader, { group });
    return leader && toParticipant(leader);
  }

  /** The leader, then the others in the order in which they are due to lead. */
  async participants(group: string): Promise<Participant[]> {
    const { queue } = await this.#connection.lookups.ask(method.getLeader, { group });
    return queue.map(toParticipant);
  }

  /** The groups that have candidates, in the byte order of their names. */
  async *groups(prefix = ""): AsyncGenerator<Group, void> {
    let pageToken = "";
    do {
      const page = await this.#connection.lookups.ask(method.listGroups, { prefix, pageToken, pageSize: 1000 });
      for (const { name, leader, candidates } of page.groups) {
        yield { name, leader: leader && toParticipant(leader), candidates };
      }
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** Whether the token is the group's present term. The answer can be outdated when it arrives. */
  async checkToken(group: string, token: bigint): Promise<boolean> {
    if (token !== BigInt.asUintN(64, token)) throw invalid(`a token is an unsigned 64-bit integer, not ${token}`);
    return (await this.#connection.lookups.ask(method.checkToken, { group, token })).current;
  }

  /** The group's checkpoint, as anyone may look at it. A leader uses `term.checkpoint()` instead. */
  checkpoint(group: string): Promise<Checkpoint | undefined> {
    return readCheckpoint(this.#connection.lookups, group, 0n);
  }

  /** Hands the lead on once the leader's work has returned. Resolves to the new leader. */
  async transfer(
    group: string,
    { to = "", timeoutMs = STEER_TIMEOUT_MS }: TransferOptions = {},
  ): Promise<Participant | undefined> {
    const request = { group, to: to.trim(), timeout: durationFromMs(timeoutMs) };
    const { leader } = await this.call(method.transfer, request, { timeoutMs });
    return leader && toParticipant(leader);
  }

  /** Removes the candidate with this id or handle, and resolves when it has left the queue. */
  async evict(group: string, candidate: string, { timeoutMs = STEER_TIMEOUT_MS }: SteerOptions = {}): Promise<void> {
    const request = { group, candidate: candidate.trim(), timeout: durationFromMs(timeoutMs) };
    await this.call(method.evict, request, { timeoutMs });
  }

  /**
   * Makes any unary call of `Leadership.method`, from `tenure-client/proto`, on this client's own connections. The call
   * is repeated on another broker only if the last one was unavailable.
   */
  async call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O> & { methodKind: "unary" },
    request: MessageInitShape<I>,
    { timeoutMs = STEER_TIMEOUT_MS }: SteerOptions = {},
  ): Promise<MessageShape<O>> {
    if (!(timeoutMs >= 0)) throw invalid(`timeoutMs must be at least 0, not ${timeoutMs}`);
    return this.#connection.lookups.ask(method, request, timeoutMs);
  }

  /**
   * Aborts every term's signal, and waits for tasks and for the work of `runIfLeader`, unless one of those is the caller.
   * Then it waits at most one lease for the terms of `lead` to be closed and for the broker to confirm. A term that is
   * still open goes on leading until it is closed or the process exits.
   */
  override close(): Promise<void> {
    return super.close();
  }

  /** @internal */
  protected async shutDown(): Promise<void> {
    const connection = this.#connection;
    connection.input((now) => {
      connection.watch.refuseAll(CLOSED);
      connection.session.close(now);
    });
    await this.tasksReturned();
    await atMost(connection.settings.leaseMs, connection.finished.promise);
    connection.lookups.keepOnly([]);
    if (!connection.session.seats.hasWork) return;
    connection.warn("the client is closed, and goes on leading until its terms are closed too");
    connection.linger();
  }
}
