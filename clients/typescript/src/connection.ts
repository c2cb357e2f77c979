// Gives the session and the watch their clock, their timer and their streams. No user code runs within an input.
import { readFileSync, readlinkSync } from "node:fs";
import { create } from "@bufbuild/protobuf";
import { Deferred, later } from "./async.js";
import { MILLISECOND, now, type Time } from "./clock.js";
import { Discovery } from "./discovery.js";
import { CLOSED, TenureError } from "./error.js";
import { Leadership, type Process, ProcessSchema } from "./generated/tenure/v1/leadership_pb.js";
import { Lookups } from "./lookups.js";
import type { Settings } from "./options.js";
import type { Seat } from "./seat.js";
import type { Key } from "./state.js";
import { Session } from "./session.js";
import { Streams } from "./streams.js";
import { type News, Watch } from "./watch.js";

export class Connection {
  session: Session;
  readonly watch: Watch;
  readonly discovery: Discovery;
  readonly lookups: Lookups = new Lookups(this);
  readonly seats = new Map<Key, Seat>();
  readonly inboxes = new Map<number, (news: News) => void>();
  /** Resolves at the first lease, and rejects if the session is over before that. */
  readonly ready = new Deferred();
  /** Resolves to the session's outcome. */
  readonly finished = new Deferred<TenureError>();
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;
  /** Set while a closed client renews for terms that are still held: when it next connects. */
  #lingerAt: Time | undefined;
  #hasWarnedOfTie = false;

  readonly #sessionStreams = new Streams(this, Leadership.method.session, {
    opening: (now, attempt, address) => {
      const isTied = this.settings.tieToProcess && !this.settings.brokers.placeOf(address).host;
      return this.session.open(now, attempt, isTied ? thisProcess() : undefined);
    },
    next: (now) => (this.session.hasRequest() ? this.session.pollRequest(now) : undefined),
    heard: (now, attempt, _, response) => {
      if (response.opened?.tieWarning && !this.#hasWarnedOfTie) {
        this.#hasWarnedOfTie = true;
        this.warn(response.opened.tieWarning);
      }
      const { deadline } = this.session;
      this.session.handleResponse(now, attempt, response);
      if (this.session.deadline !== undefined && this.session.deadline !== deadline) this.#renewed(now);
    },
    ended: (now, attempt, _, cause) => this.session.handleEnd(now, attempt, cause),
  });

  readonly #watchStreams = new Streams(this, Leadership.method.watch, {
    next: () => this.watch.pollRequest(),
    heard: (now, attempt, address, response) => {
      if (response.limits) this.session.noteAnswer(now, address);
      this.watch.handleResponse(now, attempt, response);
    },
    ended: (now, attempt, address, cause) => {
      this.session.noteAnswer(now, address, cause);
      this.watch.handleEnd(now, attempt, cause);
    },
  });

  constructor(readonly settings: Settings) {
    this.session = new Session(settings.config);
    this.watch = new Watch(settings.config);
    this.discovery = new Discovery(this, settings);
    void this.finished.promise.then((outcome) => {
      this.ready.reject(outcome);
      this.lookups.keepOnly([]);
      if (outcome !== CLOSED) this.warn(`giving up: ${outcome.message}`);
    });
  }

  /** Gives the session or the watch an input, and at once carries out what follows from it. */
  input(act: (now: Time) => void): void {
    const time = now();
    try {
      act(time);
      this.#carryOut(time);
    } catch (cause) {
      this.#giveUp(time, new TenureError("INTERNAL", `the client failed: ${String(cause)}`, { cause }));
    }
  }

  /** The logger is user code. It must not run within an input, and its failure must stop nothing. */
  warn(message: string): void {
    queueMicrotask(() => {
      try {
        this.settings.logger.warn(`tenure: ${message}`);
      } catch (error) {
        process.emitWarning(`tenure: ${message} (and the logger failed: ${String(error)})`);
      }
    });
  }

  /**
   * Goes on renewing for the terms that are still held, but lets the process exit when it has nothing else to do. An
   * open stream keeps it alive, and grpc-js cannot unref one, so the client hangs up between renewals.
   */
  linger(): void {
    this.#lingerAt = Infinity;
    this.#timer?.unref();
  }

  #renewed(now: Time): void {
    this.ready.resolve();
    if (this.#lingerAt === undefined || !this.session.seats.hasWork) return;
    this.session.link.stop();
    this.#lingerAt = now + this.settings.config.lease / 5;
  }

  #carryOut(now: Time): void {
    const { session, watch } = this;
    if (session.outcome) {
      watch.refuseAll(session.outcome);
      this.finished.resolve(session.outcome);
    }
    if (this.#lingerAt !== undefined && (this.#lingerAt <= now || session.seats.hasLeaves)) {
      this.#lingerAt = Infinity;
      session.start(now);
    }
    if (session.link.isSearching || watch.link.isSearching) void this.discovery.keepTrying();
    this.#sessionStreams.carryOut(now, session.link);
    this.#watchStreams.carryOut(now, watch.link);
    for (const [key, notice] of session.seats.notices.splice(0)) this.seats.get(key)?.apply(notice);
    for (const [number, news] of watch.news.splice(0)) this.inboxes.get(number)?.(news);
    this.#setTimer(now, Math.min(session.pollTimeout(), watch.pollTimeout(), this.#lingerAt ?? Infinity));
  }

  /** A timer that fires too soon does no harm, so it is rarely set anew. An idle client has none. */
  #setTimer(now: Time, at: Time): void {
    if (at >= this.#timerAt && at < Infinity) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = at < Infinity ? later((at - now) / MILLISECOND, this.#tick) : undefined;
    if (this.#lingerAt !== undefined) this.#timer?.unref();
  }

  readonly #tick = (): void => {
    this.#timerAt = Infinity;
    this.input((now) => {
      this.session.handleTimeout(now);
      this.watch.handleTimeout(now);
    });
  };

  /** Ends every term without the session's help, since an exception may have left that half changed. */
  #giveUp(now: Time, cause: TenureError): void {
    for (const seat of this.seats.values()) seat.abandon(cause);
    this.#sessionStreams.abandonAll();
    this.session = new Session(this.settings.config);
    this.session.finish(now, cause);
    this.#carryOut(now);
  }
}

/** Without Linux's `/proc` it has only the pid, and the broker answers with a warning. */
function thisProcess(): Process {
  try {
    return create(ProcessSchema, {
      pid: process.pid,
      pidNamespace: readlinkSync("/proc/self/ns/pid"),
      bootId: readFileSync("/proc/sys/kernel/random/boot_id", "ascii").trim(),
    });
  } catch {
    return create(ProcessSchema, { pid: process.pid });
  }
}
