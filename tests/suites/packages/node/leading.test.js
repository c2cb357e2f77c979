// Jest runs this with its defaults, in a sandbox whose globals are not Node's own.
const { setTimeout: sleep } = require("node:timers/promises");
const { Tenure, TenureError } = require("tenure-client");
const { Leadership } = require("tenure-client/proto");

const PATIENCE_MS = 60_000;
const warn = jest.fn();
const client = new Tenure({ logger: { warn } });
afterAll(() => client.close(), PATIENCE_MS);

test(
  "a term is observed and saves, and a refusal is a TenureError",
  async () => {
    const { signal } = new AbortController();
    const term = await client.lead("saving", { signal });
    for await (const { state } of client.observe("saving", { signal })) if (state === "led") break;
    await term.save("7");
    expect(await client.checkpoint("saving")).toEqual({
      group: "saving",
      value: "7",
      token: term.token,
      savedAt: expect.any(Date),
    });
    expect((await client.call(Leadership.method.getLeader, { group: "saving" })).leader.token).toBe(term.token);
    await term.close();
    await expect(client.lead("/unshared")).rejects.toBeInstanceOf(TenureError);
  },
  PATIENCE_MS,
);

test(
  "a task that passes on its signal's abort has not failed",
  async () => {
    const selector = client.select("aborting", ({ signal }) => {
      void selector.close();
      return sleep(PATIENCE_MS, undefined, { signal });
    });
    await selector.done;
    expect(warn).not.toHaveBeenCalledWith(expect.stringContaining("failed"));
  },
  PATIENCE_MS,
);
