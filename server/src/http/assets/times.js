// Clock times and lengths of time. Times are milliseconds since 1970.

import { view } from "./address.js";

/** @param {number} time */
const offsetAt = (time) => (view().utc ? 0 : -60_000 * new Date(time).getTimezoneOffset());

/**
 * The date and the time of day in the view's zone, as `2027-01-04T03:00:15.250`.
 * @param {number} time
 */
export const stamp = (time) => new Date(time + offsetAt(time)).toISOString().slice(0, -1);

/** @param {number} time */
export const clock = (time) => stamp(time).slice(0, 19).replace("T", " ");

export const zone = () => (view().utc ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone);

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 1) return `${Math.max(0, Math.round(ms))} ms`;
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}
