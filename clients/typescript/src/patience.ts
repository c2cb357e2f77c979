// Waiting for the lead with a limit.
import { abortable, atMost, Deferred } from "./async.js";
import { MILLISECOND, now, SECOND } from "./clock.js";
import type { Connection } from "./connection.js";
import { TenureError } from "./error.js";
import type { Join } from "./generated/tenure/v1/leadership_pb.js";
import type { Notice } from "./state.js";
import { Candidacy, type Term } from "./term.js";

/** However short the limit, a broker gets this long to say who leads. */
const TIME_TO_ANSWER = 5 * SECOND;

/** @internal Resolves to the term, or to nothing if another leads. It stays in the queue only with a term. */
export async function leadWithin(
  connection: Connection,
  join: Join,
  waitMs: number,
  signal: AbortSignal | undefined,
): Promise<Term | undefined> {
  const began = now();
  const waitEnds = began + waitMs * MILLISECOND;
  const answerDue = Math.max(waitEnds, began + TIME_TO_ANSWER);
  const heard = { waiting: false, next: new Deferred() };
  const hear = ({ type }: Notice): void => {
    heard.waiting ||= type === "waiting";
    heard.next.resolve();
  };
  const candidacy = new Candidacy(connection, join, { hear });
  let term: Term | undefined;
  try {
    for (let time = now(); !(term = candidacy.term); time = now()) {
      if (candidacy.seat.dismissal) throw candidacy.seat.dismissal;
      // What a broker has said is outdated once the lease has run out.
      if (time >= waitEnds && heard.waiting && time < (connection.session.deadline ?? 0)) break;
      if (time >= answerDue) throw noAnswer(connection, join.group);
      heard.next = new Deferred();
      const left = (time < waitEnds ? waitEnds : answerDue) - time;
      await abortable(atMost(left / MILLISECOND, heard.next.promise), signal);
    }
    return term;
  } finally {
    if (!term) candidacy.giveUp();
    // After an abort, this ends the timer that would keep the process alive.
    heard.next.resolve();
  }
}

function noAnswer({ session }: Connection, group: string): TenureError {
  const cause = session.link.trouble ?? session.seats.refusal();
  const message = `no broker has said who leads ${JSON.stringify(group)}`;
  return new TenureError("UNAVAILABLE", cause ? `${message}: ${cause.message}` : message, { cause });
}
