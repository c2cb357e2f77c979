// What the conformance suite's driver does not reach. tests/suites/packages runs this with TENURE_BROKER set.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test, type TestContext } from "node:test";
import { Deferred } from "../src/async.js";
import { type ClientOptions, Tenure, type Term } from "../src/index.js";
import { Session } from "../src/session.js";

function connect(t: TestContext, options: ClientOptions = {}): Tenure {
  const client = new Tenure(options);
  t.after(() => client.close());
  return client;
}

test("G1: a blocked event loop ends in not leader, before any timer has run", async (t) => {
  const term = await connect(t, { leaseMs: 1500 }).lead("blocked");
  assert.equal(term.isLeader(), true);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
  assert.deepEqual([term.isLeader(), term.signal.aborted], [false, false]);
  await once(term.signal, "abort");
  assert.equal(term.reason, "expired");
});

test("G1, G2: a term that is asked to stop holds until it is closed", async (t) => {
  const client = connect(t);
  const term = await client.lead("held");
  const successor = client.latch("held", { id: "successor" });
  assert.deepEqual((await successor[Symbol.asyncIterator]().next()).value, { type: "waiting" });

  const transfer = client.transfer("held");
  await once(term.signal, "abort");
  assert.equal(await client.checkToken("held", term.token), true);
  assert.equal((await client.leader("held"))?.stopping, "transferred");
  assert.deepEqual([term.reason, term.isLeader(), successor.isLeader()], ["transferred", true, false]);
  await term.close();
  assert.equal(term.isLeader(), false);
  assert.ok((await successor.waitForLead()) > term.token);
  assert.equal((await transfer)?.id, "successor");
});

test("G8: giving up the wait for a term gives up the place", async (t) => {
  const client = connect(t);
  const term = await client.lead("patience");
  await assert.rejects(client.lead("patience", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
  await term.close();
  const third = await client.lead("patience", { id: " third\r\n" });
  assert.deepEqual(
    (await client.participants("patience")).map(({ id }) => id),
    ["third"],
  );
  await third.close();
});

test("G9: closing a client ends its waits and observers, and only signals a held term", async (t) => {
  const client = connect(t);
  const term = await client.lead("closing");
  const waits = [client.lead("closing"), client.latch("closing").waitForLead()];
  const rejections = waits.map((wait) => assert.rejects(wait, { code: "CANCELLED" }));
  const observer = client.observe("closing");
  assert.equal((await observer.next()).value?.state, "led");
  const next = observer.next();

  const closed = client.close();
  await Promise.all(rejections);
  assert.deepEqual([term.isLeader(), term.signal.aborted, (await next).done], [true, true, true]);
  assert.equal(await connect(t).checkToken("closing", term.token), true);
  await term.close();
  await closed;
  assert.throws(() => client.latch("closing"), { code: "CANCELLED" });
  assert.equal(await connect(t).leader("closing"), undefined);
});

test("refusals and a task's failure reach the caller", async (t) => {
  const client = connect(t, { logger: { warn: () => undefined } });
  await assert.rejects(client.lead("/unshared"), { code: "PERMISSION_DENIED" });
  await assert.rejects(client.observe(" padded").next(), { code: "INVALID_ARGUMENT" });
  await assert.rejects(client.select("failing", () => assert.fail("broken"), { requeue: false }).done, /broken/);
});

test("a task may close its own selector, spread or client", async (t) => {
  const client = connect(t);
  const selector = client.select("own", (): Promise<void> => selector.close());
  await selector.done;
  const spread = client.spread("own-set", 2, (): Promise<void> => spread.close());
  await spread.done;
  await client.select("own", () => client.close()).done;
  await client.close();
  assert.equal(await connect(t).leader("own"), undefined);
});

test("work may close its own latch or client, and the selector that it runs within", async (t) => {
  const client = connect(t);
  const [first, second] = [client.latch("own-first"), client.latch("own-second")];
  await Promise.all([first.waitForLead(), second.waitForLead()]);
  const selector = client.select("own-outer", async (): Promise<void> => {
    await first.runIfLeader(() => selector.close());
  });
  await selector.done;
  assert.equal(await first.runIfLeader(() => first.close()), true);
  assert.equal(await second.runIfLeader(() => client.close()), true);
  await client.close();
  assert.equal(await connect(t).leader("own-second"), undefined);
});

test("G9: a latch's term lasts until the last of its work has returned or failed", async (t) => {
  const [client, witness] = [connect(t), connect(t)];
  const latch = client.latch("shared-work");
  const token = await latch.waitForLead();
  const [first, second] = [new Deferred(), new Deferred()];
  const [returning, failing] = [latch.runIfLeader(() => first.promise), latch.runIfLeader(() => second.promise)];
  const closed = latch.close();
  first.resolve();
  assert.equal(await returning, true);
  // The broker applies a stream's messages in order, so it would have seen a leave by this election.
  await client.latch("after-shared-work").waitForLead();
  assert.deepEqual([latch.isLeader(), await witness.checkToken("shared-work", token)], [false, true]);
  second.reject(new Error("broken"));
  await assert.rejects(failing, /broken/);
  await closed;
  assert.equal(await witness.leader("shared-work"), undefined);
});

test("a planned move waits for no reader that has left its loop", async (t) => {
  const client = connect(t, { stopMarginMs: 0 });
  const latch = client.latch("left-loop");
  await latch.waitForLead();
  const successor = client.latch("left-loop", { id: "successor" });
  for await (const { type } of successor) if (type === "waiting") break;
  // This timeout is shorter than the broker's stop grace.
  const transfer = client.transfer("left-loop", { timeoutMs: 8000 });
  for await (const { type } of latch) if (type === "lost") break;
  assert.equal((await transfer)?.id, "successor");
});

test("G7: a slow reader of a prefix gets the latest state of each group, and a signal ends an observer", async (t) => {
  const client = connect(t);
  const stop = new AbortController();
  const [slow, witness] = [client.observePrefix("slow/", stop), client.observe("slow/b", stop)];
  assert.deepEqual((await slow.next()).value, { type: "complete", groups: new Map() });
  assert.equal((await witness.next()).value?.state, "vacant");
  await (await client.lead("slow/a")).close();
  const term = await client.lead("slow/b");
  // Both share one stream, so the slow reader has been told of the earlier changes too.
  assert.equal((await witness.next()).value?.state, "led");
  const { value } = await slow.next();
  assert.deepEqual(value?.type === "changed" && value.groups.get("slow/a"), { state: "vacant" });
  const next = witness.next();
  stop.abort();
  assert.deepEqual([(await next).done, (await slow.next()).done], [true, true]);
  await term.close();
});

test("closing a client ends a spread that is still joining, and a selector's pause", async (t) => {
  const paused = new Deferred();
  const client = connect(t, { logger: { warn: () => paused.resolve() } });
  const selector = client.select("pausing", () => assert.fail("broken"));
  await paused.promise;
  const spread = client.spread("joining", 2000, () => undefined);
  await client.close();
  await Promise.all([selector.done, spread.done]);
  assert.equal((await connect(t).groups("joining").next()).done, true);
});

test("G1: a shard's task that outlasts its term is not started a second time", async (t) => {
  const client = connect(t, { leaseMs: 1500, logger: { warn: () => undefined } });
  const [began, mayReturn, beganAgain, declined] = [new Deferred(), new Deferred(), new Deferred(), new Deferred()];
  t.mock.method(Session.prototype, "fail", () => declined.resolve());
  let runs = 0;
  client.spread("outlasting", 1, async () => {
    (++runs === 1 ? began : beganAgain).resolve();
    await mayReturn.promise;
  });
  await began.promise;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1500);
  await Promise.race([declined.promise, beganAgain.promise]);
  const runsAtOnce = runs;
  mayReturn.resolve();
  assert.equal(runsAtOnce, 1);
  await beganAgain.promise;
});

test("a latch has a slot only while it leads, and its work has that slot's group", async (t) => {
  const client = connect(t);
  const latches = [client.latch("pool", { slots: 2 }), client.latch("pool", { slots: 2 })] as const;
  assert.equal(latches[0].slot(), undefined);
  await Promise.all(latches.map((latch) => latch.waitForLead()));
  assert.deepEqual(latches.map((latch) => latch.slot()).sort(), [0, 1]);
  assert.equal(await client.tryLead("pool", { slots: 2 }), undefined);
  const slot = latches[0].slot();
  const work = (term: Term): void => assert.deepEqual([term.slot, term.group], [slot, `pool/${String(slot)}`]);
  assert.equal(await latches[0].runIfLeader(work), true);
  await latches[0].close();
  assert.equal(latches[0].slot(), undefined);
});

test("bad counts, waits and checkpoints are refused, and a signal ends a wait with a limit", async (t) => {
  const [client, refused] = [connect(t), { code: "INVALID_ARGUMENT" }];
  for (const count of [0, 1.5, NaN, 2 ** 32 + 1]) {
    assert.throws(() => client.latch("bad", { slots: count }), refused);
    assert.throws(() => client.spread("bad", count, () => undefined), refused);
  }
  assert.throws(() => client.spread("bad", 2, () => undefined, { slots: 2 } as object), refused);
  await assert.rejects(client.tryLead("bad", { waitMs: NaN }), refused);
  const term = await client.lead("bad");
  await assert.rejects(term.save(7 as unknown as string), refused);
  const signal = AbortSignal.timeout(50);
  await assert.rejects(client.tryLead("bad", { waitMs: Infinity, signal }), { name: "TimeoutError" });
  await term.close();
  await assert.rejects(term.checkpoint(), { code: "ABORTED" });
});

test("a value that is not text fails its call alone", async (t) => {
  const client = connect(t);
  const latch = client.latch("untyped");
  await latch.waitForLead();
  for (const wrong of [7, Buffer.from("bytes")] as unknown as string[]) {
    assert.throws(() => latch.publish(wrong), { code: "INVALID_ARGUMENT" });
    assert.throws(() => client.latch(wrong), { code: "INVALID_ARGUMENT" });
    await assert.rejects(client.observe(wrong).next(), { code: "INVALID_ARGUMENT" });
  }
  assert.equal(latch.isLeader(), true);
});

for (const step of ["handleTimeout", "pollRequest", "handleResponse"] as const) {
  test(`G1, G3: when ${step} and the logger throw, terms end and the client fails`, async (t) => {
    const fail = (): never => assert.fail("broken");
    const client = connect(t, { logger: { warn: fail } });
    const latch = client.latch(`${step}-latch`);
    const token = await latch.waitForLead();
    const events = latch[Symbol.asyncIterator]();
    const term = await client.lead(step);
    t.mock.method(Session.prototype, step, fail);
    await once(term.signal, "abort");
    assert.deepEqual(
      [term.isLeader(), (await events.next()).value],
      [false, { type: "lost", token, reason: "expired" }],
    );
    await assert.rejects(events.next(), { code: "INTERNAL" });
  });
}
