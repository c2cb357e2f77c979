// The client's side of the `Session` rules, without I/O. It keeps the deadline, and joins the link, the outbox and the
// seats. Rule numbers are those of the contract.
//
// After each input, carry out the link's orders and the seats' notices, and look at the outcome. Send what
// `pollRequest` gives on the current stream, and call `handleTimeout` at `pollTimeout`.
import { SECOND, type Time } from "./clock.js";
import { CLOSED, ClusterMismatch, isUnserved, otherCluster, checkText, type TenureError } from "./error.js";
import type * as pb from "./generated/tenure/v1/leadership_pb.js";
import { type Address, type Hurry, Link, textOf } from "./link.js";
import { type SessionRequest, toDuration, toTime } from "./messages.js";
import { leastLimits, type Limits, Outbox, toldLimits, type Wishes } from "./outbox.js";
import { Seats } from "./seats.js";
import type { Key, Mode } from "./state.js";

/** How long a broker may stay silent, at least, while no candidacy is at stake. */
const IDLE_PATIENCE = 2 * SECOND;

export interface Config {
  /** How many entries the list of brokers has. */
  entries: number;
  /** The cluster id, if the user has pinned it. */
  clusterId: string | undefined;
  id: string;
  lease: Time;
  stopMargin: Time;
  /** Sixteen random bytes, which are never shown. */
  salt: Buffer;
}

export class Session {
  readonly link: Link;
  readonly seats: Seats;
  /** It is unset before the first lease, and from the moment that a lease is seen to have run out. */
  deadline: Time | undefined;
  /** The cluster that each call must insist on. */
  clusterId: string | undefined;
  /** Why the session is over, if it is: `CLOSED` if all went well. */
  outcome: TenureError | undefined;
  /** Whether it takes no more seats. */
  isClosing = false;
  #outbox = new Outbox();
  #limits: Limits;
  /** Once a closing session's work has stopped, it waits for the broker to confirm until this time. */
  #giveUpAt: Time | undefined;
  #isWithinMargin = false;
  #hasHadLease = false;
  #hasHadSeat = false;
  #highestToken = 0n;

  constructor(private readonly config: Config) {
    this.link = new Link(config.entries, config.id, config.salt.readUInt8());
    this.seats = new Seats(config.stopMargin, config.salt);
    this.clusterId = config.clusterId;
    this.#limits = leastLimits(Math.floor(config.lease / 5));
  }

  /** The seat's token, if it leads at `now` (rules 4 and 11). */
  token(now: Time, key: Key): bigint | undefined {
    return this.seats.token(key, (this.deadline ?? now) - now);
  }

  /** Why no seat can be taken. The broker judges names, but an oversized one would end the whole stream. */
  refusalOf({ group, id, value }: pb.Join): TenureError | undefined {
    if (this.outcome || this.isClosing) return this.outcome ?? CLOSED;
    const { nameBytes } = this.#limits;
    return checkText("group name", group, nameBytes) ?? checkText("id", id, nameBytes) ?? this.checkValue(value);
  }

  checkValue(value: string): TenureError | undefined {
    return checkText("value", value, this.#limits.valueBytes);
  }

  /** The first request of a new stream. */
  open(now: Time, attempt: number, process?: pb.Process): SessionRequest {
    const left = (this.deadline ?? now) - now;
    const timeLeft = left > 0 && this.seats.hasTerm ? toDuration(left) : undefined;
    const lease = toDuration(this.config.lease);
    return { open: { lease, attempt, process, highestToken: this.#highestToken, timeLeft } };
  }

  /** Whether `pollRequest` may have something. */
  hasRequest(): boolean {
    return this.#isTalking() && this.#outbox.hasRequest(this.seats, this.#limits, this.#wishes());
  }

  /** The next request for the current stream. From now on it counts as sent. */
  pollRequest(now: Time): SessionRequest | undefined {
    this.#checkDeadline(now);
    return this.#isTalking() ? this.#outbox.pollRequest(now, this.seats, this.#limits, this.#wishes()) : undefined;
  }

  pollTimeout(): Time {
    if (this.outcome) return Infinity;
    const edge = this.#isWithinMargin ? (this.deadline ?? Infinity) : this.#marginAt();
    const stream = this.#isTalking() ? this.#outbox.pollTimeout(this.#patience()) : this.link.pollTimeout();
    return Math.min(edge, this.seats.pollTimeout(), stream, this.#giveUpAt ?? Infinity);
  }

  /** Looks for a broker, as soon as there are addresses. */
  start(now: Time): void {
    if (!this.outcome && this.link.current === undefined) this.link.search(now);
  }

  /** Takes a seat, which joins its group as soon as the session holds a lease. */
  enter(now: Time, join: pb.Join, mode: Mode): Key {
    return this.#input(now, () => {
      const refusal = this.refusalOf(join);
      if (!refusal && !this.#hasHadSeat) {
        this.#hasHadSeat = true;
        // A handover is fastest between two clients of one broker, so rivals prefer the same.
        this.link.prefer(now, join.group);
        this.start(now);
      }
      return this.seats.enter(now, join, mode, refusal);
    });
  }

  /** Returns why the value is of no use, if it is not. */
  publish(now: Time, key: Key, value: string): TenureError | undefined {
    return this.#input(now, () => this.checkValue(value) ?? (this.seats.publish(key, value) ? undefined : CLOSED));
  }

  /** Gives the seat up. If work holds its term, that work is told to stop, and the term lasts until it has. */
  resign(now: Time, key: Key): void {
    this.#input(now, () => this.seats.resign(now, key));
  }

  /** Holds a latch's term for one piece of work, until `release`. Returns its token, if the latch leads. */
  hold(now: Time, key: Key): bigint | undefined {
    return this.#input(now, () => {
      const token = this.token(now, key);
      if (token !== undefined) this.seats.hold(key);
      return token;
    });
  }

  /** Says that a piece of work which held this term has returned. */
  release(now: Time, key: Key, token: bigint): void {
    this.#input(now, () => this.seats.release(now, key, token));
  }

  /** Says that a shard's task has failed, so that the broker pauses before it offers that shard again. */
  fail(key: Key): void {
    this.seats.fail(key);
  }

  listenersReturned(now: Time, key: Key, token: bigint): void {
    this.#input(now, () => this.seats.listenersReturned(now, key, token));
  }

  /**
   * Resigns every seat and takes no more. The session finishes when all work has stopped and the broker has confirmed
   * that, or one lease after the work has stopped.
   */
  close(now: Time): void {
    this.#input(now, () => {
      if (this.isClosing) return;
      this.isClosing = true;
      this.seats.resignAll(now);
    });
  }

  /** Ends the session at once, without a word to the broker. */
  finish(now: Time, cause: TenureError): void {
    if (this.outcome) return;
    this.link.stop();
    this.seats.dropAll(now, cause);
    this.deadline = undefined;
    this.outcome = cause;
  }

  /** Takes the first id that a broker gives, unless the client has one. Returns the client's. */
  learnCluster(id: string): string {
    return (this.clusterId ??= id);
  }

  handleTimeout(now: Time): void {
    this.#input(now, () => {
      this.seats.handleTimeout(now);
      if (this.#isTalking() && this.#outbox.handleTimeout(now, this.#patience())) this.link.doubt(now);
      this.link.handleTimeout(now, this.#hurry());
    });
  }

  handleResponse(now: Time, attempt: number, response: pb.SessionResponse): void {
    this.#input(now, () => this.#apply(now, attempt, response));
  }

  /** The stream ended, or could not be opened. */
  handleEnd(now: Time, attempt: number, cause: TenureError): void {
    this.#input(now, () => {
      if (this.link.ended(now, attempt, cause, this.#hurry())) this.#checkRefusals(now);
    });
  }

  /** Takes how an address has answered a lookup or an observer, which may show that the store has been replaced. */
  noteAnswer(now: Time, address: Address, error?: TenureError): void {
    this.#input(now, () => {
      this.link.note(address, error && isUnserved(error) ? error : undefined);
      this.#checkRefusals(now);
    });
  }

  /** Each input first looks at the deadline, so that nothing late revives a candidacy (rule 5). */
  #input<T>(now: Time, act: () => T): T {
    this.#checkDeadline(now);
    const result = act();
    if (this.isClosing && !this.seats.hasWork) {
      // A `leave` after `lost` gets no answer of its own, so only a later renewal shows that it has arrived.
      const hasUndelivered = this.link.current !== undefined && (this.seats.hasLeaves || this.#outbox.inFlight > 0);
      this.#giveUpAt ??= now + this.config.lease;
      if (this.#giveUpAt <= now || !(this.seats.hasCandidacies || hasUndelivered)) this.finish(now, CLOSED);
    }
    return result;
  }

  #apply(now: Time, attempt: number, { opened, events, renewed }: pb.SessionResponse): void {
    const address = this.link.addressOf(attempt);
    if (!address) return;
    if (opened) {
      const expected = this.learnCluster(opened.clusterId);
      if (expected !== opened.clusterId) {
        this.handleEnd(now, attempt, new ClusterMismatch(textOf(address), opened.clusterId, expected));
        return;
      }
      if (opened.limits) this.#limits = toldLimits(opened.limits);
    }
    if (this.link.heard(attempt, address)) {
      this.#outbox = new Outbox();
      this.seats.restart();
    }
    for (const event of events) {
      const { kind } = event;
      if (kind.case === "elected" && kind.value.token > this.#highestToken) this.#highestToken = kind.value.token;
      this.seats.apply(now, event, this.#isWithinMargin);
    }
    this.#outbox.heard(now, renewed?.stamp);
    if (renewed) this.#applyRenewal(now, renewed);
  }

  /** Rule 3. A stamp from the future or a promise beyond the lease is not believed. */
  #applyRenewal(now: Time, renewed: pb.Renewed): void {
    const sent = Number(renewed.stamp);
    const validFor = Math.min(toTime(renewed.validFor), this.config.lease);
    // This is 99%, rounded down, without a product that could exceed 2^53.
    const deadline = sent + validFor - Math.ceil(validFor / 100);
    if (sent > now || deadline <= (this.deadline ?? now)) return;
    this.deadline = deadline;
    this.#hasHadLease = true;
    this.link.succeeded();
    this.#checkDeadline(now);
  }

  #checkDeadline(now: Time): void {
    if ((this.deadline ?? Infinity) <= now) {
      this.deadline = undefined;
      this.seats.expireAll(now);
    }
    const wasWithin = this.#isWithinMargin;
    this.#isWithinMargin = this.#marginAt() <= now;
    if (this.#isWithinMargin && !wasWithin) this.seats.stopAll(now);
  }

  /**
   * One stray broker of another cluster must not draw the client away, and neither may a store that has never heard of
   * terms that the client still holds. So the client acts only when all brokers refuse it and no deadline runs.
   */
  #checkRefusals(now: Time): void {
    const [first, ...others] = this.link.refusals();
    if (!first || this.deadline !== undefined) return;
    const isPinned = this.config.clusterId !== undefined;
    const allAgree = others.every((refusal) => otherCluster(refusal) === otherCluster(first));
    const replacement = allAgree ? otherCluster(first) : undefined;
    if (replacement !== undefined && !isPinned) {
      this.clusterId = replacement;
      this.link.forgetRefusals();
    } else if (replacement !== undefined || (!this.#hasHadLease && (isPinned || allAgree))) {
      this.finish(now, first);
    }
  }

  /** Nothing is sent during a search: a broker that accepts a trial covers only renewals from before that (rule 7). */
  #isTalking(): boolean {
    return this.link.current !== undefined && !this.link.isSearching;
  }

  #wishes(): Wishes {
    return { hasDeadline: this.deadline !== undefined, wantsReceipt: this.#giveUpAt !== undefined };
  }

  #marginAt(): Time {
    return (this.deadline ?? Infinity) - this.config.stopMargin;
  }

  #hurry(): Hurry {
    return this.deadline !== undefined && this.seats.hasCandidacies ? this.#limits.patience : undefined;
  }

  #patience(): Time {
    return this.#hurry() ?? Math.max(this.#limits.patience, IDLE_PATIENCE);
  }
}
