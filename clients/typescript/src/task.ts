import { AsyncLocalStorage } from "node:async_hooks";

/** Whatever awaits the running task when it closes. It is emptied when the task has returned. */
const owners = new AsyncLocalStorage<object[]>();

export async function runTask(awaitedBy: object[], task: () => Promise<void> | void): Promise<void> {
  try {
    await owners.run(awaitedBy, task);
  } finally {
    awaitedBy.length = 0;
  }
}

/** The promise of a close, unless the caller is a task that it waits for. */
export function unlessInOwnTask(owner: object, closed: Promise<void>): Promise<void> {
  return owners.getStore()?.includes(owner) ? Promise.resolve() : closed;
}
