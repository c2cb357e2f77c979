// Works while it leads "billing", until it is interrupted. Start it twice to see a handover.
import { setTimeout as sleep } from "node:timers/promises";
import { Tenure } from "tenure-client";

const client = new Tenure();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void client.close());

const selector = client.select(
  "billing",
  async (term) => {
    console.log(`leading with token ${term.token}`);
    try {
      while (term.isLeader()) await sleep(1000, undefined, { signal: term.signal });
    } finally {
      console.log("stopped leading");
    }
  },
  { requeue: true },
);
await selector.done;
