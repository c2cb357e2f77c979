// The life of each seat, without I/O. A seat is the user's wish to lead a group, and a series of candidacies serves it.
//
// Invariant: `leave` is sent for a term only when no work holds it and a latch's stop margin is over, or when the
// deadline has passed (rules 10 and 11, G9).
import { SECOND, type Time } from "./clock.js";
import { CLOSED, codeName, TenureError } from "./error.js";
import * as pb from "./generated/tenure/v1/leadership_pb.js";
import { type Reason, toReason, toTime } from "./messages.js";
import { joinFor, Sets, slotOf, stand } from "./sets.js";
import { type Key, liveNumber, type Mode, mustLeave, type Notice, type Seat, wantsToJoin } from "./state.js";
import { WakeUps } from "./wakeups.js";

/** How often lasting refusals are logged. */
const WARNING_PERIOD = 10 * SECOND;

export class Seats {
  readonly notices: [Key, Notice][] = [];
  readonly #seats = new Map<Key, Seat>();
  /** The candidacies that have been sent and not been answered with `lost`, by number. */
  readonly #candidacies = new Map<bigint, Seat>();
  /** Those of them that the current stream has yet to hear of. */
  #resumes = new Map<bigint, Seat>();
  #leaves: bigint[] = [];
  /** The seats that have a join or a value to send. */
  readonly #queue = new Set<Seat>();
  #wakeUps = new WakeUps();
  /** How many holds all terms have together. */
  #holds = 0;
  #lastKey = 0;
  #lastNumber = 0n;
  #quietUntil = 0;
  readonly #sets = new Sets({
    add: (join) => this.#add(join, "term"),
    tell: (seat, notice) => this.notices.push([seat.key, notice]),
    advance: (now, seat) => this.#advance(now, seat),
    defer: (now, seat, refusal, until) => this.#defer(now, seat, refusal, until),
    resign: (now, seat) => this.resign(now, seat.key),
    leave: (seat) => this.#leave(seat),
    leaveGroup: (seat) => this.#leaveGroup(seat),
  });

  constructor(
    private readonly stopMargin: Time,
    /** Each secret is this and the candidacy's number. */
    private readonly salt: Uint8Array,
  ) {}

  /** The seat's token, if its term is valid with so much time left until the deadline. A latch needs its margin. */
  token(key: Key, timeLeft: Time): bigint | undefined {
    const { term, mode } = this.#seats.get(key) ?? {};
    if (!term || term.isLost) return undefined;
    return (mode === "latch" ? !term.stop && timeLeft > this.stopMargin : timeLeft > 0) ? term.token : undefined;
  }

  get hasTerm(): boolean {
    return [...this.#seats.values()].some((seat) => seat.term);
  }

  get hasWork(): boolean {
    return this.#holds > 0;
  }

  get hasCandidacies(): boolean {
    return this.#candidacies.size > 0;
  }

  get hasLeaves(): boolean {
    return this.#leaves.length > 0;
  }

  get hasEntries(): boolean {
    return this.#queue.size > 0;
  }

  /** Why a seat is refused for now, if one is. */
  refusal(): TenureError | undefined {
    return [...this.#seats.values()].find((seat) => !seat.isDismissed && seat.deferral)?.deferral?.refusal;
  }

  pollTimeout(): Time {
    return this.#wakeUps.next;
  }

  /** Takes a seat, which is dismissed at once if there is a refusal. The calls below ignore a key that is gone. */
  enter(now: Time, join: pb.Join, mode: Mode, refusal: TenureError | undefined): Key {
    const seat = this.#add({ ...join }, mode);
    if (refusal) this.#dismiss(seat, refusal);
    this.#advance(now, seat);
    return seat.key;
  }

  /** Returns whether the seat can still use the value. */
  publish(key: Key, value: string): boolean {
    const seat = this.#seats.get(key);
    if (!seat || (seat.isDismissed && !seat.term)) return false;
    seat.join.value = value;
    if (liveNumber(seat)) this.#queue.add(seat);
    return true;
  }

  /** Gives the seat up. The user vouches for all work but that which holds the term. */
  resign(now: Time, key: Key): void {
    const seat = this.#seats.get(key);
    if (!seat) return;
    this.#stop(now, seat, "resigned");
    this.#dismiss(seat, CLOSED);
    if (seat.term) seat.term.stop = { margin: now, listeners: now };
    else this.#leave(seat);
    this.#advance(now, seat);
  }

  /** Adds a hold to the seat's term. */
  hold(key: Key): void {
    const term = this.#seats.get(key)?.term;
    if (!term) return;
    term.holds++;
    this.#holds++;
  }

  /** One piece of work that held the term with this token has returned. A seat for one term is given up with that. */
  release(now: Time, key: Key, token: bigint): void {
    const seat = this.#seats.get(key);
    if (seat?.term?.token !== token || seat.term.holds === 0) return;
    seat.term.holds--;
    this.#holds--;
    if (seat.mode === "term") this.resign(now, key);
    else this.#advance(now, seat);
  }

  /** A latch's listeners have dealt with the loss of the term that had this token. */
  listenersReturned(now: Time, key: Key, token: bigint): void {
    const seat = this.#seats.get(key);
    if (seat?.term?.token !== token || !seat.term.stop) return;
    seat.term.stop.listeners = now;
    this.#advance(now, seat);
  }

  /** Has a shard's `leave` say that its task has failed. Call this before the term is released. */
  fail(key: Key): void {
    const seat = this.#seats.get(key);
    if (seat?.member) seat.hasFailed = true;
  }

  resignAll(now: Time): void {
    for (const key of this.#seats.keys()) this.resign(now, key);
  }

  /** The stop margin before the deadline has begun. */
  stopAll(now: Time): void {
    for (const seat of this.#seats.values()) this.#stop(now, seat, "expired");
  }

  /** The deadline has passed, which ends every candidacy whatever its work does (rule 5). */
  expireAll(now: Time): void {
    for (const seat of this.#seats.values()) {
      this.#stop(now, seat, "expired");
      this.#leave(seat);
      this.#advance(now, seat);
    }
  }

  /** Forgets every seat, without a word to the broker. */
  dropAll(now: Time, cause: TenureError): void {
    this.#candidacies.clear();
    for (const seat of this.#seats.values()) {
      seat.candidacies = 0;
      seat.shards = seat.answered = undefined;
      this.#stop(now, seat, "expired");
      this.#dismiss(seat, cause);
      this.#leave(seat);
      this.#advance(now, seat);
    }
    this.#wakeUps = new WakeUps();
  }

  handleTimeout(now: Time): void {
    for (const key of this.#wakeUps.takeDue(now)) {
      const seat = this.#seats.get(key);
      if (seat) this.#advance(now, seat);
    }
  }

  /** On a new stream, the resumes say what the leaves would have said. */
  restart(): void {
    this.#resumes = new Map(this.#candidacies);
    this.#leaves = [];
  }

  takeResumes(room: number): { join: pb.Join; standing: pb.Standing }[] {
    const resumes = [];
    for (const [number, seat] of this.#resumes) {
      if (resumes.length === room) break;
      this.#resumes.delete(number);
      const live = seat.term ? pb.Standing.LEADING : pb.Standing.WAITING;
      const other = seat.place?.number === number ? pb.Standing.WAITING : pb.Standing.ENDED;
      const standing = liveNumber(seat) === number ? live : other;
      resumes.push({ join: this.#join(seat, number), standing });
    }
    return resumes;
  }

  takeLeaves(room: number): { candidacy: bigint; failed?: boolean }[] {
    const leaves = this.#leaves.splice(0, room);
    return leaves.map((candidacy) => ({ candidacy, failed: this.#candidacies.get(candidacy)?.hasFailed }));
  }

  takeEntries(now: Time, room: number): { join: pb.Join[]; publish: { candidacy: bigint; value: string }[] } {
    const join = [];
    const publish = [];
    for (const seat of this.#queue) {
      if (join.length + publish.length === room) break;
      this.#queue.delete(seat);
      const candidacy = liveNumber(seat);
      if (candidacy) {
        publish.push({ candidacy, value: seat.join.value });
      } else if (wantsToJoin(seat) && (seat.deferral?.until ?? now) <= now) {
        const number = ++this.#lastNumber;
        stand(seat, number);
        seat.candidacies++;
        this.#candidacies.set(number, seat);
        join.push(this.#join(seat, number));
      }
    }
    return { join, publish };
  }

  /** Applies an event. A term that is granted within the margin is told to stop at once. */
  apply(now: Time, { candidacy, kind }: pb.Event, isWithinMargin: boolean): void {
    const seat = this.#candidacies.get(candidacy);
    if (!seat) return;
    const [isLive, isPlace] = [liveNumber(seat) === candidacy, seat.place?.number === candidacy];
    if (kind.case === "lost") {
      seat.candidacies--;
      this.#candidacies.delete(candidacy);
      this.#resumes.delete(candidacy);
      seat.answered?.delete(candidacy);
      if (isLive) this.#applyLoss(now, seat, kind.value);
      else if (isPlace) this.#losePlace(now, seat, kind.value);
      this.#advance(now, seat);
      if (seat.member) this.#advance(now, seat.member);
    } else if (isPlace) {
      this.#sets.applyToPlace(now, seat, kind);
    } else if (isLive && kind.case === "waiting" && !seat.term && !seat.isToldWaiting) {
      seat.isToldWaiting = true;
      seat.deferral = undefined;
      this.notices.push([seat.key, { type: "waiting" }]);
    } else if (isLive && kind.case === "elected" && !seat.term) {
      seat.term = { token: kind.value.token, holds: seat.mode === "term" ? 1 : 0 };
      seat.deferral = undefined;
      this.#holds += seat.term.holds;
      const slot = slotOf(seat, candidacy);
      if (slot !== undefined) this.notices.push([seat.key, { type: "slot", slot }]);
      this.notices.push([seat.key, { type: "elected", token: seat.term.token }]);
      if (isWithinMargin) this.#stop(now, seat, "expired");
    } else if (isLive && kind.case === "stop" && seat.term) {
      this.#obey(now, seat, kind.value.reason, toTime(kind.value.grace));
    }
  }

  #add(join: pb.Join, mode: Mode): Seat {
    const seat = { key: ++this.#lastKey, join, mode, candidacies: 0 };
    this.#seats.set(seat.key, seat);
    return seat;
  }

  #applyLoss(now: Time, seat: Seat, lost: pb.Lost): void {
    this.#obey(now, seat, lost.reason, 0);
    this.#applyRefusal(now, seat, lost);
    if (seat.term) {
      seat.term.isLost = true;
      this.notices.push([seat.key, { type: "lost" }]);
    } else {
      this.#leaveGroup(seat);
    }
  }

  /** The member is off the roster. Its terms go on, unless it may not join again. */
  #losePlace(now: Time, seat: Seat, lost: pb.Lost): void {
    this.#leaveRoster(seat);
    if (lost.reason === pb.Reason.EVICTED) this.#obey(now, seat, lost.reason, 0);
    this.#applyRefusal(now, seat, lost);
  }

  /** A shard's final refusal ends its member too. */
  #applyRefusal(now: Time, seat: Seat, { reason, code, message, retryAfter }: pb.Lost): void {
    if (reason !== pb.Reason.REFUSED) return;
    const refusal = new TenureError(codeName(code), `cannot join ${JSON.stringify(seat.join.group)}: ${message}`);
    if (retryAfter) this.#defer(now, seat, refusal, now + toTime(retryAfter));
    else for (const refused of [seat, seat.member]) if (refused) this.#dismiss(refused, refusal);
  }

  /** Stops the seat's work at the broker's word. */
  #obey(now: Time, seat: Seat, reason: pb.Reason, grace: Time): void {
    this.#stop(now, seat, toReason(reason), grace);
    if (reason !== pb.Reason.EVICTED) return;
    this.#dismiss(seat, new TenureError("ABORTED", `evicted from ${JSON.stringify(seat.join.group)}`));
  }

  /** Takes the seat's next step: it leaves if its work has stopped, and then joins again or is forgotten. */
  #advance(now: Time, seat: Seat): void {
    if (!this.#seats.has(seat.key)) return;
    if (mustLeave(seat, now)) {
      this.#leave(seat);
      this.#sets.resignShards(now, seat);
    }
    if (wantsToJoin(seat)) {
      this.#queue.add(seat);
    } else if (!seat.number && seat.isDismissed && seat.candidacies === 0) {
      this.#seats.delete(seat.key);
      seat.member?.shards?.delete(seat);
      this.notices.push([seat.key, { type: "gone" }]);
    }
  }

  /** Tells the seat's work to stop, if it leads and has not been told. */
  #stop(now: Time, seat: Seat, reason: Reason, grace = 0): void {
    const { key, mode, term } = seat;
    if (!term || term.stop) return;
    term.stop = { margin: now, listeners: now };
    if (mode === "latch") {
      term.stop = { margin: now + this.stopMargin, listeners: now + grace };
      this.#wakeUps.add(term.stop.margin, key);
      if (grace > this.stopMargin) this.#wakeUps.add(term.stop.listeners, key);
    }
    this.notices.push([key, { type: "stop", token: term.token, reason }]);
    // A slot's holder has had its turn. If it stayed on the roster, it would be offered the next slot too.
    this.#leaveRoster(seat);
  }

  /** Gives the seat's places up now. A term must have been told to stop. */
  #leave(seat: Seat): void {
    this.#leaveRoster(seat);
    this.#leaveGroup(seat);
  }

  #leaveRoster(seat: Seat): void {
    if (seat.place) this.#leaves.push(seat.place.number);
    seat.place = seat.offer = undefined;
  }

  #leaveGroup(seat: Seat): void {
    const { number, term } = seat;
    seat.number = seat.term = undefined;
    if (number) this.#leaves.push(number);
    this.#holds -= term?.holds ?? 0;
    if (term && !term.isLost) this.notices.push([seat.key, { type: "lost" }]);
    // An offer is good for one candidacy.
    if (seat.member || (term && seat.mode === "term")) this.#dismiss(seat, CLOSED);
  }

  #defer(now: Time, seat: Seat, refusal: TenureError, until: Time): void {
    if (this.#quietUntil <= now) {
      this.#quietUntil = now + WARNING_PERIOD;
      this.notices.push([seat.key, { type: "warn", cause: refusal }]);
    }
    seat.deferral = { refusal, until };
    this.#wakeUps.add(until, seat.key);
  }

  #dismiss(seat: Seat, cause: TenureError): void {
    if (!seat.isDismissed) this.notices.push([seat.key, { type: "dismissed", cause }]);
    seat.isDismissed = true;
  }

  #join(seat: Seat, candidacy: bigint): pb.Join {
    const secret = Buffer.concat([this.salt], this.salt.length + 8);
    secret.writeBigUInt64BE(candidacy, this.salt.length);
    return { ...joinFor(seat, candidacy), candidacy, secret };
  }
}
