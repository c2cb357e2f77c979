// The broker's data, and the token that it is asked with.

/**
 * @typedef {{id: string, handle: string | null, token: string, priority: number, value: string,
 *   stopping: string | null, drained: boolean}} Participant
 * @typedef {{count: number, slots: boolean, led: number, shares: {id: string, led: number}[]}} SetSummary
 * @typedef {{name: string, leader: Participant, candidates: number, ledForMs: number, set: SetSummary | null}} Group
 * @typedef {{groups: Group[], continuesAfter: string | null}} Page
 * @typedef {{since: number, cause: string}} Alarm
 * @typedef {{groups: {name: string, alarm: Alarm}[], hasMore: boolean}} Leaderless
 * @typedef {{kind: string, clusterId: string | null, trouble: string | null, marginMs: number | null}} Store
 * @typedef {{name: string, prefixes: string[], takesTokens: boolean}} Caller
 * @typedef {{store: Store, counts: Record<string, number>, caller: Caller, page: Page | null, set: Group | null,
 *   leaderless: Leaderless | null, drains: string[] | null}} State
 * @typedef {{id: string, token: string | null, began: number, beganEarlier: boolean, ended: number | null,
 *   endedEarlier: boolean, reason: string | null}} Term
 * @typedef {{terms: Term[], dropped: [number, number] | null, alarm: Alarm | null, now: number}} Chronicle
 */

// The broker gives up on its store after 4 s, and says so.
const PATIENCE_MS = 6000;
const TOKEN_KEY = "tenure-token";

/** The broker has answered, and has said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * A browser that blocks a site's storage throws. The token then lasts until a reload.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let token = withStorage((storage) => storage.getItem(TOKEN_KEY));

export const hasToken = () => token !== null;

/** @param {string | null} value */
export function setToken(value) {
  token = value;
  withStorage((storage) => (value === null ? storage.removeItem(TOKEN_KEY) : storage.setItem(TOKEN_KEY, value)));
}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal[]} signals
 */
export async function load(path, parameters, signals, bearer = token) {
  // Built from the origin, since a page's own address may carry credentials, which fetch refuses.
  const url = new URL(`${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, {
    headers: bearer === null ? {} : { authorization: `Bearer ${bearer}` },
    signal: AbortSignal.any([...signals, AbortSignal.timeout(PATIENCE_MS)]),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Refusal
    ? error.message
    : `the broker does not answer (${error instanceof Error ? error.message : error})`;
