/** Reads a clock, in milliseconds. */
export type Clock = () => number;

/**
 * A monotonic clock that also counts suspend, which Node's own does not: it adds each gain of the wall clock over the
 * monotonic one, and ignores each loss.
 *
 * The wall clock is read between two monotonic readings, which bounds the offset between the clocks. Only an offset
 * outside those bounds is a step, so neither rounding nor a pause between the readings adds up.
 */
export function suspendCountingClock(monotonic: Clock = () => performance.now(), wall: Clock = Date.now): Clock {
  let offset: number | undefined;
  let gained = 0;
  return () => {
    const before = monotonic();
    const wallTime = wall();
    const after = monotonic();
    const least = wallTime - after;
    const most = wallTime + 1 - before;
    if (offset === undefined || offset > most) {
      offset = least;
    } else if (offset < least) {
      gained += least - offset;
      offset = least;
    }
    return after + gained;
  };
}
