// A user's service, which the tests compile both as CommonJS and as an ES module. Its work outlasts its stop signal.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { Tenure, type Term } from "tenure-client";
import { GetLeaderRequestSchema, Leadership } from "tenure-client/proto";

const client = new Tenure({ id: process.argv[2], leaseMs: 2000 });
process.once("SIGTERM", () => void client.close());

function say(what: string, term: Term): void {
  console.log(`${process.hrtime.bigint()} ${what} ${term.token}`);
}

client.select("billing", async (term) => {
  say("began", term);
  const request = create(GetLeaderRequestSchema, { group: term.group });
  const { leader } = await client.call(Leadership.method.getLeader, request);
  if (leader?.token === term.token) say("confirmed", term);
  if (!term.signal.aborted) await once(term.signal, "abort");
  await sleep(200);
  say("ended", term);
});

// @ts-expect-error A token is a bigint, so this would compile only if the package had no types.
export const wrong: Term["token"] = 1;
