// The TypeScript client behind the line protocol of ../README.md.
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Leadership } from "../../../clients/typescript/src/generated/tenure/v1/leadership_pb.js";
import * as tenure from "../../../clients/typescript/src/index.js";

type Options = Map<string, string | undefined>;

const members = new Map<string, tenure.Latch | tenure.Selector | tenure.Spread>();
const latches = new Map<string, tenure.Latch>();
const terms = new Map<string, tenure.Term>();

function print(fields: (string | number | bigint | boolean | undefined)[], at = process.hrtime.bigint()): void {
  process.stdout.write(`${fields.map((field) => String(field ?? "") || "-").join(" ")} ${at}\n`);
}

function report(group: string, error: unknown): void {
  const { code, message } = error instanceof tenure.TenureError ? error : { code: "UNKNOWN", message: String(error) };
  print(["error", group, code, message.replace(/\s+/g, " ")]);
}

function connect([brokers, lease, id]: string[], env: NodeJS.ProcessEnv): tenure.Tenure {
  const tls = { ca: env.TENURE_TLS_CA, cert: env.TENURE_TLS_CERT, key: env.TENURE_TLS_KEY };
  try {
    return new tenure.Tenure({
      brokers,
      id,
      leaseMs: Number(lease) || undefined,
      clusterId: env.TENURE_CLUSTER_ID,
      tls: [env.TENURE_TLS, ...Object.values(tls)].some((text) => text?.trim()) && tls,
      bearerToken: env.TENURE_BEARER_TOKEN,
      bearerTokenFile: env.TENURE_BEARER_TOKEN_FILE,
    });
  } catch (error) {
    report("-", error);
    process.exit(1);
  }
}

const client = connect(process.argv.slice(2), process.env);

function found<T>(map: Map<string, T>, group: string): T {
  const value = map.get(group);
  if (!value) throw new tenure.TenureError("NOT_FOUND", `not in ${group}`);
  return value;
}

function parse(words: string[]): Options {
  return new Map(words.map((word) => word.split(/=(.*)/, 2) as [string, string?]).map(([key, value]) => [key, value]));
}

function numbered(prefix: string, count: string | undefined): string[] {
  return Array.from({ length: Number(count) }, (_, index) => `${prefix}${index}`);
}

/** Renewals share the event loop, so a long loop must yield. */
async function politely<T>(items: T[], step: (item: T) => unknown): Promise<void> {
  for (const [index, item] of items.entries()) {
    if (index % 500 === 499) await nextTurn();
    step(item);
  }
}

function numberOf(options: Options, name: string): number | undefined {
  return options.has(name) ? Number(options.get(name)) : undefined;
}

async function join(group: string, options: Options): Promise<void> {
  const [priority, slots] = [numberOf(options, "priority"), numberOf(options, "slots")];
  const latch = client.latch(group, { priority, slots, preempt: options.has("preempt"), value: options.get("value") });
  members.set(group, latch);
  latches.set(group, latch);
  // The reader of an async iterator is the caller's own code, so there is no callback that could throw.
  const slowness = Number(/^slow:(\d+)$/.exec(options.get("callback") ?? "")?.[1] ?? 0);
  for await (const event of latch) {
    if (event.type === "waiting") print(["waiting", group]);
    else if (event.type === "elected") print(["elected", group, event.token]);
    else print(["lost", group, event.token, event.reason]);
    if (slowness) await sleep(slowness);
  }
}

class TaskFailure extends Error {}

async function save(term: tenure.Term, value: string): Promise<void> {
  await term.save(value === "-" ? "" : value);
  print(["saved", term.group, term.token, value]);
}

function task(options: Options, began = "elected", ended = "lost"): tenure.Task {
  return async (term) => {
    const { group, token, signal } = term;
    // Commands and errors name the group without the slot.
    const named = term.slot === undefined ? group : group.slice(0, group.lastIndexOf("/"));
    const complain = (error: unknown): void => report(named, error);
    terms.set(named, term);
    if (term.slot !== undefined) print(["slot", group, term.slot]);
    print([began, group, token]);
    if (options.has("restore")) {
      await term.checkpoint().then((value) => print(["restored", group, token, value ?? "none"]), complain);
    }
    if (options.has("hold")) await sleep(Number(options.get("hold")), undefined, { signal }).catch(() => undefined);
    else if (!signal.aborted) await once(signal, "abort");
    if (signal.aborted) print(["stopping", group, token, term.reason]);
    if (options.has("linger")) await sleep(Number(options.get("linger")));
    if (options.has("finally")) await save(term, options.get("finally") ?? "").catch(complain);
    print([ended, group, token, term.reason ?? (term.isLeader() ? "resigned" : "expired")]);
    if (options.has("fail")) throw new TaskFailure("asked to fail");
  };
}

async function keep(group: string, member: tenure.Selector | tenure.Spread): Promise<void> {
  members.set(group, member);
  latches.delete(group);
  await member.done.catch((error: unknown) => {
    if (!(error instanceof TaskFailure)) throw error;
  });
}

async function leave(name: string, groups: string[]): Promise<void> {
  const leaving = groups.map((group) => found(members, group));
  const at = process.hrtime.bigint();
  const closed: Promise<void>[] = [];
  const begun = politely(leaving, (member) => closed.push(member.close().then(() => member.close())));
  print(["left", name], at);
  await begun;
  await Promise.all(closed);
  print(["closed", name]);
}

function poll(group: string): void {
  setInterval(() => {
    const at = process.hrtime.bigint();
    const term = terms.get(group);
    const token = latches.get(group)?.token() ?? (term?.isLeader() ? term.token : undefined);
    if (token) print(["acts", group, token], at);
  }, 1).unref();
}

async function awaitLead(group: string, ms: number): Promise<boolean> {
  try {
    await found(latches, group).waitForLead({ signal: AbortSignal.timeout(ms) });
    return true;
  } catch (error) {
    if (error instanceof DOMException) return false;
    throw error;
  }
}

function printObserved(group: string, seen: tenure.Observation): void {
  const leader = seen.state === "led" ? [seen.leader.id, seen.leader.token, seen.leader.value] : [];
  print(["observed", group, seen.state, ...leader]);
}

const commands: Record<string, (group: string, words: string[]) => unknown> = {
  join: (group, words) => join(group, parse(words)),
  many: (prefix, [count]) => politely(numbered(prefix, count), (group) => void run("join", group, [])),
  select: (group, words) => {
    const options = parse(words);
    return keep(
      group,
      client.select(group, task(options), { requeue: options.has("requeue"), slots: numberOf(options, "slots") }),
    );
  },
  spread: (set, [shards, ...words]) => keep(set, client.spread(set, Number(shards), task(parse(words)))),
  lead: async (group, words) => {
    const options = parse(words);
    const [slots, waitMs] = [numberOf(options, "slots"), numberOf(options, "wait")];
    const term = await (waitMs === undefined
      ? client.lead(group, { slots })
      : client.tryLead(group, { slots, waitMs }));
    try {
      if (term) await task(options)(term);
      else print(["busy", group]);
    } finally {
      await term?.close();
    }
  },
  work: async (group, words) => {
    if (!(await found(latches, group).runIfLeader(task(parse(words), "working", "worked")))) print(["skipped", group]);
  },
  leave: (group) => leave(group, [group]),
  leavemany: (prefix, [count]) => leave(prefix, numbered(prefix, count)),
  poll,
  await: async (group, [ms]) => {
    print(["awaited", group, await awaitLead(group, Number(ms))]);
  },
  publish: (group, words) => {
    found(latches, group).publish(words.join(" "));
  },
  save: (group, [value = ""]) => save(found(terms, group), value),
  checkpoint: async (group) => {
    const { token = 0, value = "none" } = (await client.checkpoint(group)) ?? {};
    print(["checkpoint", group, token, value]);
  },
  observe: async (group) => {
    for await (const seen of client.observe(group)) printObserved(group, seen);
  },
  observemany: (prefix, [count]) => politely(numbered(prefix, count), (group) => void run("observe", group, [])),
  overview: async (prefix) => {
    for await (const overview of client.observePrefix(prefix)) {
      if (overview.type === "unknown") print(["overview", prefix, "unknown"]);
      else for (const [group, seen] of overview.groups) printObserved(group, seen);
      if (overview.type === "complete") print(["overview", prefix, "complete", overview.groups.size]);
    }
  },
  participants: async (group) => {
    print(["participants", group, (await client.participants(group)).map(({ id }) => id).join(",")]);
  },
  groups: async (prefix) => {
    const names = [];
    for await (const { name } of client.groups(prefix)) names.push(name);
    print(["groups", prefix, names.length]);
  },
  check: async (group, [token = ""]) => {
    print(["checked", group, await client.checkToken(group, BigInt(token))]);
  },
  transfer: async (group, [to]) => {
    print(["transferred", group, (await client.transfer(group, { to }))?.id]);
  },
  force: async (group, [to]) => {
    const { leader } = await client.call(Leadership.method.transfer, { group, to, force: true });
    print(["transferred", group, leader?.id]);
  },
  evict: async (group, [id = ""]) => {
    await client.evict(group, id);
    print(["evicted", group]);
  },
  close: async () => {
    await client.close();
    await client.close();
    print(["closed", "-"]);
  },
};

async function run(name: string, group: string, words: string[]): Promise<void> {
  try {
    const command = commands[name];
    if (!command) throw new tenure.TenureError("UNIMPLEMENTED", `no command ${name}`);
    await command(group, words);
  } catch (error) {
    report(group, error);
  }
}

const ready = process.env.TENURE_SKIP_READY ? undefined : client.ready();
ready?.then(
  () => {
    print(["ready", "-"]);
  },
  (error: unknown) => {
    if ((error as tenure.TenureError).code !== "CANCELLED") report("-", error);
  },
);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, group = "", ...words] = line.trim().split(/ +/);
  if (name) void run(name, group, words);
}
await client.close();
