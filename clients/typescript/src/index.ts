export type { Checkpoint } from "./checkpoint.js";
export {
  type Group,
  type SelectorOptions,
  type SteerOptions,
  Tenure,
  type TransferOptions,
  type TryLeadOptions,
} from "./client.js";
export { type Code, TenureError } from "./error.js";
export type { Latch, LatchEvent } from "./latch.js";
export type { Participant, Reason } from "./messages.js";
export type { Observation, Overview } from "./observer.js";
export type { Abortable, CandidateOptions, ClientOptions, Logger, TlsFiles } from "./options.js";
export type { Selector } from "./selector.js";
export type { ShardTask, Spread, SpreadOptions } from "./spread.js";
export type { Task, Term } from "./term.js";
