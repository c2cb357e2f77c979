const MAX_ENTRIES = 1000;

/**
 * Counts one stream's joins, leaves and values, until the answer to a later renewal shows that they arrived. A broker
 * applies a stream's messages in order, so only a few may lie between it and a renewal.
 */
export class Window {
  readonly #unanswered: { stamp: bigint; sent: number }[] = [];
  #sent = 0;
  #asked = 0;
  #arrived = 0;

  /** How many entries the next message may hold. */
  get room(): number {
    return Math.min(MAX_ENTRIES, 2 * MAX_ENTRIES - (this.#sent - this.#arrived));
  }

  get wantsRenewal(): boolean {
    return this.#sent - this.#asked >= MAX_ENTRIES / 2;
  }

  add(entries: number): void {
    this.#sent += entries;
  }

  renew(stamp: bigint): void {
    this.#asked = this.#sent;
    this.#unanswered.push({ stamp, sent: this.#sent });
  }

  answer(stamp: bigint): void {
    while (this.#unanswered[0] && this.#unanswered[0].stamp <= stamp) {
      this.#arrived = this.#unanswered[0].sent;
      this.#unanswered.shift();
    }
  }
}
