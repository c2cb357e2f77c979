// A group's checkpoint: one small durable value, which only its leader may write.
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { checkText } from "./error.js";
import { Leadership } from "./generated/tenure/v1/leadership_pb.js";
import type { Lookups } from "./lookups.js";

export interface Checkpoint {
  group: string;
  value: string;
  /** The term that saved it. */
  token: bigint;
  savedAt: Date;
}

/** Numbers all saves of this process, so that the broker can drop one that a later save has overtaken. */
let lastSequence = 0n;

/** @internal A token of zero asks as anyone may, without a term. */
export async function readCheckpoint(lookups: Lookups, group: string, token: bigint): Promise<Checkpoint | undefined> {
  const { checkpoint } = await lookups.ask(Leadership.method.getCheckpoint, { group, token });
  if (!checkpoint) return undefined;
  const savedAt = checkpoint.savedAt ? timestampDate(checkpoint.savedAt) : new Date(0);
  return { group: checkpoint.group, value: checkpoint.value, token: checkpoint.token, savedAt };
}

/** @internal Returns a call that may be repeated, since the save keeps its number. The broker judges the size. */
export function prepareSave(lookups: Lookups, group: string, token: bigint, value: string): () => Promise<unknown> {
  const refusal = checkText("checkpoint", value, Infinity);
  if (refusal) throw refusal;
  const request = { group, token, value, sequence: ++lastSequence };
  return () => lookups.ask(Leadership.method.saveCheckpoint, request);
}
