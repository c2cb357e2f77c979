import type { Time } from "./clock.js";
import type { Key } from "./state.js";

/** The moments at which seats must be looked at again. */
export class WakeUps {
  /** Sorted by time, and then by key. */
  readonly #entries: { at: Time; key: Key }[] = [];

  get next(): Time {
    return this.#entries[0]?.at ?? Infinity;
  }

  add(at: Time, key: Key): void {
    this.#entries.splice(this.#countBefore(at, key), 0, { at, key });
  }

  takeDue(now: Time): Key[] {
    return this.#entries.splice(0, this.#countBefore(now, Infinity)).map(({ key }) => key);
  }

  /** How many wake-ups come before this one. The search is binary, since thousands of latches may stop together. */
  #countBefore(at: Time, key: Key): number {
    let [low, high] = [0, this.#entries.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const other = this.#entries[middle];
      if (other && (other.at < at || (other.at === at && other.key < key))) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
