import assert from "node:assert/strict";
import { test } from "node:test";
import { suspendCountingClock } from "../src/clock.js";

function machine(): { time: { monotonic: number; wallAhead: number; pause: number }; now: () => number } {
  const time = { monotonic: 0, wallAhead: 1_700_000_000_000.5, pause: 0 };
  const wall = (): number => Math.floor((time.monotonic += time.pause) + time.wallAhead);
  return { time, now: suspendCountingClock(() => time.monotonic, wall) };
}

function assertNear(actual: number, expected: number): void {
  assert.ok(Math.abs(actual - expected) <= 1, `${actual} is not within 1 ms of ${expected}`);
}

test("G1: a suspend counts, also after the wall clock has stepped back", () => {
  const { time, now } = machine();
  const start = now();
  time.wallAhead -= 3_600_000;
  assert.equal(now(), start);
  time.wallAhead += 5000;
  assertNear(now() - start, 5000);
});

test("the wall clock's rounding does not add up", () => {
  const { time, now } = machine();
  const start = now();
  for (let i = 0; i < 100_000; i++) {
    time.monotonic += 0.37;
    now();
  }
  assertNear(now() - start, time.monotonic);
});

test("a pause in the middle of a reading counts once", () => {
  const { time, now } = machine();
  const start = now();
  for (const pause of [500, 0, 500, 0]) {
    time.pause = pause;
    now();
  }
  assertNear(now() - start, 1000);
});
