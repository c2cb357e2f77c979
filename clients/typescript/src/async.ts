/** A promise that is settled from outside. Nobody has to handle its rejection. */
export class Deferred<T = void> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor() {
    this.promise.catch(() => undefined);
  }
}

/** Like `setTimeout`, which would fire at once for a delay beyond 32 bits. */
export function later(ms: number, callback: () => void): NodeJS.Timeout {
  return setTimeout(callback, Math.min(Math.max(0, Math.ceil(ms)), 2 ** 31 - 1));
}

/** Waits for the promise, but no longer than `ms`. */
export async function atMost(ms: number, promise: Promise<unknown>): Promise<void> {
  const timeout = new Deferred();
  const timer = later(ms, timeout.resolve);
  await Promise.race([promise, timeout.promise]);
  clearTimeout(timer);
}

/** Waits for the promise, or rejects with the signal's reason. */
export async function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  signal.throwIfAborted();
  const aborted = new Deferred<never>();
  const abort = (): void => aborted.reject(signal.reason);
  // Node's `addAbortListener` needs `Symbol.dispose`, which the sandbox of Jest 29 lacks.
  signal.addEventListener("abort", abort);
  try {
    return await Promise.race([promise, aborted.promise]);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}
