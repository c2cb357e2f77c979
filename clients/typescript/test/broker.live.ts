// What the conformance suite's driver does not reach. tests/packages runs this with TENURE_BROKER set.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test, type TestContext } from "node:test";
import { type ClientOptions, Tenure } from "../src/index.js";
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
  await client.lead("patience", { id: "third" });
  assert.deepEqual(
    (await client.participants("patience")).map(({ id }) => id),
    ["third"],
  );
});

test("closing a client ends its terms, waits and observers", async (t) => {
  const client = connect(t);
  const term = await client.lead("closing");
  const waits = [client.lead("closing"), client.latch("closing").waitForLead()];
  const rejections = waits.map((wait) => assert.rejects(wait, { code: "CANCELLED" }));
  const observer = client.observe("closing");
  assert.equal((await observer.next()).value?.state, "led");
  const next = observer.next();

  await client.close();
  await Promise.all(rejections);
  assert.deepEqual([term.isLeader(), term.signal.aborted, (await next).done], [false, true, true]);
  assert.throws(() => client.latch("closing"), { code: "CANCELLED" });
  assert.equal(await connect(t).leader("closing"), undefined);
});

test("refusals and a task's failure reach the caller", async (t) => {
  const client = connect(t, { logger: { warn: () => undefined } });
  await assert.rejects(client.lead("/unshared"), { code: "PERMISSION_DENIED" });
  await assert.rejects(client.observe(" padded").next(), { code: "INVALID_ARGUMENT" });
  await assert.rejects(client.select("failing", () => assert.fail("broken")).done, /broken/);
});

test("a task may close its own selector, spread or client", async (t) => {
  const client = connect(t);
  const selector = client.select("own", (): Promise<void> => selector.close(), { requeue: true });
  await selector.done;
  const spread = client.spread("own-set", 2, (): Promise<void> => spread.close());
  await spread.done;
  await client.select("own", () => client.close(), { requeue: true }).done;
  await client.close();
  assert.equal(await connect(t).leader("own"), undefined);
});

for (const step of ["tick", "nextRequest", "receive"] as const) {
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
