import type * as pb from "./generated/tenure/v1/leadership_pb.js";

/** A place in a queue, as anyone may see it. */
export interface Participant {
  id: string;
  /** Names the candidacy in `transfer` and `evict`. Empty for a foreign participant. */
  handle: string;
  /** Zero unless it leads, and for a foreign leader. */
  token: bigint;
  priority: number;
  value: string;
  /** It belongs to Curator, kazoo or a newer broker. */
  foreign: boolean;
}

export function toParticipant({ id, handle, token, priority, value, foreign }: pb.Participant): Participant {
  return { id, handle, token, priority, value, foreign };
}
