import { create } from "@bufbuild/protobuf";
import type { Candidacy } from "./candidacy.js";
import {
  type Join,
  LeaveSchema,
  PublishSchema,
  ResumeSchema,
  type SessionRequest,
  Standing,
} from "./generated/tenure/v1/leadership_pb.js";

const MAX_BYTES = 512 * 1024;
/** More than an entry's numbers, secret and framing take. */
const ENTRY_OVERHEAD = 96;

/** What waits to be sent, in order. */
export class Outbox {
  readonly resumes = new Set<Candidacy>();
  readonly leaves = new Set<Candidacy>();
  readonly joins = new Set<Candidacy>();
  readonly publishes = new Set<Candidacy>();

  /** Moves as much as fits into the request, and returns the number of entries. Joins wait without `onJoin`. */
  fill(request: SessionRequest, room: number, onJoin: ((candidacy: Candidacy) => void) | undefined): number {
    let entries = 0;
    let bytes = 0;
    let full = false;
    const drain = (queue: Set<Candidacy>, size: (join: Join) => number, add: (candidacy: Candidacy) => void): void => {
      for (const candidacy of queue) {
        bytes += ENTRY_OVERHEAD + size(candidacy.join);
        full ||= entries === room || bytes > MAX_BYTES;
        if (full) return;
        entries++;
        queue.delete(candidacy);
        add(candidacy);
      }
    };

    drain(this.resumes, textBytes, (candidacy) => {
      this.leaves.delete(candidacy);
      request.resume.push(create(ResumeSchema, { join: candidacy.join, standing: standing(candidacy) }));
    });
    drain(
      this.leaves,
      () => 0,
      ({ join }) => request.leave.push(create(LeaveSchema, { candidacy: join.candidacy })),
    );
    if (onJoin) {
      drain(this.joins, textBytes, (candidacy) => {
        request.join.push(candidacy.join);
        onJoin(candidacy);
      });
    }
    drain(this.publishes, textBytes, ({ join }) =>
      request.publish.push(create(PublishSchema, { candidacy: join.candidacy, value: join.value })),
    );
    return entries;
  }
}

function textBytes({ group, id, value, spread }: Join): number {
  return Buffer.byteLength(group + id + value + (spread?.set ?? ""));
}

function standing({ left, token }: Candidacy): Standing {
  if (left) return Standing.ENDED;
  return token === 0n ? Standing.WAITING : Standing.LEADING;
}
