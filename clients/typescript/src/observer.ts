import type { Connection } from "./connection.js";
import { CLOSED, TenureError } from "./error.js";
import type { Participant } from "./messages.js";
import type { News } from "./watch.js";

/** How many of a group's changes a reader may fall behind before it skips the oldest. */
const BACKLOG = 32;

/** A group's state. It is for finding the leader, and never entitles anyone to act as one. */
export type Observation = { state: "led"; leader: Participant } | { state: "vacant" } | { state: "unknown" };

/** News of all groups under a prefix. */
export type Overview =
  /** The whole state, where any group that is missing is vacant. It comes first, and after each change of brokers. */
  | { type: "complete"; groups: Map<string, Observation> }
  /** The latest state of each group that has changed since you last read. */
  | { type: "changed"; groups: Map<string, Observation> }
  /** No broker that can see its store is within reach. `complete` follows when one is. */
  | { type: "unknown" };

/** @internal Yields the news of one subscription, until the signal aborts or the client is closed. */
export async function* observe<T extends Observation | Overview>(
  connection: Connection,
  name: string,
  isPrefix: boolean,
  signal: AbortSignal | undefined,
): AsyncGenerator<T, void> {
  const unread: News[] = [];
  let wake: (() => void) | undefined;
  let number = 0;
  connection.input((now) => {
    number = connection.watch.subscribe(now, name, isPrefix);
    connection.inboxes.set(number, (news) => {
      post(unread, news);
      wake?.();
    });
    if (connection.session.isClosing) connection.watch.refuseAll(CLOSED);
  });
  const unsubscribe = (): void => {
    connection.inboxes.delete(number);
    connection.input(() => connection.watch.unsubscribe(number));
    wake?.();
  };
  signal?.addEventListener("abort", unsubscribe);
  try {
    while (!signal?.aborted) {
      const news = unread.shift();
      if (news === CLOSED) return;
      if (news instanceof TenureError) throw news;
      if (news) yield news as T;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    signal?.removeEventListener("abort", unsubscribe);
    unsubscribe();
  }
}

/** Adds to what a reader has yet to read, which stays bounded however slow the reader is. */
function post(unread: News[], news: News): void {
  const last = unread.at(-1);
  if ("type" in news && news.type === "changed" && last && "type" in last && last.type === "changed") {
    for (const [group, observation] of news.groups) last.groups.set(group, observation);
    return;
  }
  if ("type" in news && news.type !== "changed") unread.length = 0;
  if (unread.push(news) > BACKLOG) unread.shift();
}
