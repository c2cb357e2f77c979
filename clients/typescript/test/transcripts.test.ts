// Replays what the Rust client made of the shared inputs. tests/suites/transcripts/README.md gives the format.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { create, type DescMessage, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { CLOSED, ClusterMismatch, codeName, NoBroker, TenureError } from "../src/error.js";
import * as pb from "../src/generated/tenure/v1/leadership_pb.js";
import type { Address, Link } from "../src/link.js";
import type { Observation } from "../src/observer.js";
import type { Key, Mode, Notice } from "../src/state.js";
import { type Config, Session } from "../src/session.js";
import { type News, Watch } from "../src/watch.js";

/** Takes one input, and returns its lines of output. */
type Player = (now: number, input: string, words: string[]) => string[];

const given = (word: string): string | undefined => (word === "-" ? undefined : word);
const shown = (value: string | number | undefined): string => (value === Infinity ? "-" : String(value ?? "-"));
const code = (error: TenureError): string => (error === CLOSED ? "closed" : String(status[error.code]));

function decode<T extends DescMessage>(schema: T, word: string): MessageShape<T> {
  return fromBinary(schema, Buffer.from(given(word) ?? "", "hex"));
}

function request<T extends DescMessage>(schema: T, message: MessageInitShape<T> | undefined): string[] {
  return message ? [`request ${Buffer.from(toBinary(schema, create(schema, message))).toString("hex") || "-"}`] : [];
}

function parseError(word: string): TenureError {
  if (word.startsWith("cluster:")) return new ClusterMismatch("", word.slice("cluster:".length), "");
  return word === "absent" ? new NoBroker("") : new TenureError(codeName(Number(word)), "");
}

function orders(link: Link): string[] {
  return link.orders.splice(0).map((order) => {
    if (order.type === "warn") return `warn ${code(order.cause)}`;
    return order.type === "connect" ? `connect ${order.attempt} ${order.address}` : `abandon ${order.attempt}`;
  });
}

function showNotice(notice: Notice): string {
  if (notice.type === "offered") return `offered ${notice.key} ${notice.shard}`;
  if (notice.type === "slot") return `slot ${notice.slot}`;
  if (notice.type === "elected") return `elected ${notice.token}`;
  if (notice.type === "stop") return `stop ${notice.token} ${notice.reason}`;
  return "cause" in notice ? `${notice.type} ${code(notice.cause)}` : notice.type;
}

function showNews(news: News): string {
  const state = (seen: Observation): string => (seen.state === "led" ? `led:${seen.leader.token}` : seen.state);
  if (news instanceof TenureError) return `refused ${code(news)}`;
  if ("state" in news) return state(news);
  const groups = news.type === "unknown" ? [] : [...news.groups].sort(([a], [b]) => (a < b ? -1 : 1));
  return [news.type, ...groups.map(([name, seen]) => `${name}=${state(seen)}`)].join(" ");
}

function showState(session: Session, now: number, keys: Key[], { stopMargin }: Config): string {
  const { deadline, link, seats } = session;
  // Each answer is asked for just before and at each moment at which the clock alone can change it.
  const edges = deadline === undefined ? [] : [deadline - stopMargin, deadline];
  const moments = edges.flatMap((edge) => [Math.max(edge - 1, now), Math.max(edge, now)]);
  const answers = keys.flatMap((key) => {
    const token = session.token(now, key);
    const yeses = moments.filter((at) => session.token(at, key) !== undefined).length;
    return token === undefined ? [] : `${key}:${token}:${yeses}`;
  });
  const errors = [link.trouble, seats.refusal(), session.outcome].map((error) => error && code(error));
  return ["state", session.pollTimeout(), deadline, session.clusterId, ...errors, ...answers].map(shown).join(" ");
}

function playSession(config: Config): Player {
  const session = new Session(config);
  const keys: Key[] = [];
  return (now, input, words) => {
    const [first = "", second = ""] = words;
    const number = Number(first);
    const returned: string[] = [];
    const inputs: Record<string, () => unknown> = {
      addresses: () => session.link.setAddresses(words as Address[]),
      start: () => session.start(now),
      enter: () => {
        const key = session.enter(now, decode(pb.JoinSchema, second), first as Mode);
        keys.push(key);
        returned.push(`key ${key}`);
      },
      publish: () => {
        const failure = session.publish(now, number, given(second) ?? "");
        if (failure) returned.push(`error ${code(failure)}`);
      },
      resign: () => session.resign(now, number),
      fail: () => session.fail(number),
      hold: () => {
        const token = session.hold(now, number);
        if (token !== undefined) returned.push(`held ${token}`);
      },
      release: () => session.release(now, number, BigInt(second)),
      listened: () => session.listenersReturned(now, number, BigInt(second)),
      close: () => session.close(now),
      learn: () => session.learnCluster(first),
      timeout: () => session.handleTimeout(now),
      response: () => session.handleResponse(now, number, decode(pb.SessionResponseSchema, second)),
      end: () => session.handleEnd(now, number, parseError(second)),
      note: () => session.noteAnswer(now, first as Address, given(second) ? parseError(second) : undefined),
      open: () => returned.push(...request(pb.SessionRequestSchema, session.open(now, number))),
      poll: () => returned.push(...request(pb.SessionRequestSchema, session.pollRequest(now))),
    };
    (inputs[input] ?? assert.fail(`unknown input ${input}`))();
    for (const [, notice] of session.seats.notices) if (notice.type === "offered") keys.push(notice.key);
    const notices = session.seats.notices.splice(0).map(([key, notice]) => `${key} ${showNotice(notice)}`);
    return [...returned, ...orders(session.link), ...notices, showState(session, now, keys, config)];
  };
}

function playWatch(config: Config): Player {
  const watch = new Watch(config);
  return (now, input, words) => {
    const [first = "", second = ""] = words;
    const returned: string[] = [];
    const inputs: Record<string, () => unknown> = {
      addresses: () => watch.link.setAddresses(words as Address[]),
      subscribe: () => returned.push(`key ${watch.subscribe(now, second, first === "prefix")}`),
      unsubscribe: () => watch.unsubscribe(Number(first)),
      timeout: () => watch.handleTimeout(now),
      response: () => watch.handleResponse(now, Number(first), decode(pb.WatchResponseSchema, second)),
      end: () => watch.handleEnd(now, Number(first), parseError(second)),
      poll: () => returned.push(...request(pb.WatchRequestSchema, watch.pollRequest())),
    };
    (inputs[input] ?? assert.fail(`unknown input ${input}`))();
    const news = watch.news.splice(0).map(([number, told]) => `${number} ${showNews(told)}`);
    return [...returned, ...orders(watch.link), ...news, `state ${shown(watch.pollTimeout())}`];
  };
}

// The path starts at the client's folder, where `check` runs.
const transcripts = readFileSync("../../tests/suites/transcripts/transcripts.txt", "utf8").split(/^(?=session|watch)/m);

for (const [kind, play] of Object.entries({ session: playSession, watch: playWatch })) {
  test(`each transcript of a ${kind} gives the same lines as in Rust`, () => {
    const chosen = transcripts.filter((transcript) => transcript.startsWith(kind));
    assert.ok(chosen.length > 0);
    for (const transcript of chosen) {
      const [heading = "", ...steps] = transcript.trim().split("\n> ");
      const [, entries, id = "", lease, margin, salt = "", cluster = ""] = heading.split(" ");
      const times = { lease: Number(lease), stopMargin: Number(margin) };
      const player = play({
        entries: Number(entries),
        id,
        ...times,
        salt: Buffer.from(salt, "hex"),
        clusterId: given(cluster),
      });
      for (const step of steps) {
        const [line = "", ...expected] = step.split("\n< ");
        const [now, input = "", ...words] = line.split(" ");
        assert.deepEqual([heading, line, ...player(Number(now), input, words)], [heading, line, ...expected]);
      }
    }
  });
}
