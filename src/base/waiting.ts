/** Resolves after a delay, or as soon as the signal aborts. */
export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout;
  const elapsed = new Promise<void>((resolve) => {
    timer = setTimeout(resolve, milliseconds);
  });
  return signal ? unlessAborted(elapsed, signal).finally(() => clearTimeout(timer)) : elapsed;
}

/** Returns the promise's result, or undefined if the signal aborts first. It leaves no listener on the signal. */
export function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const abandon = (): void => resolve(undefined);
    if (signal.aborted) abandon();
    signal.addEventListener('abort', abandon, { once: true });
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abandon));
  });
}

/** Returns the promise's result, or undefined after a timeout. */
export function within<Value>(milliseconds: number, promise: Promise<Value>): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), milliseconds);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** A condition variable: `notify` resolves every promise that `changed` has returned so far. */
export class Notifier {
  private waiting: (() => void)[] = [];

  changed(): Promise<void> {
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  notify(): void {
    for (const wake of this.waiting.splice(0)) wake();
  }
}

/** Returns a controller that aborts when any of the signals does, and a function that detaches it from them. */
export function linkedAbort(...signals: AbortSignal[]): [AbortController, () => void] {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  for (const signal of signals) {
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
  }
  const unlink = (): void => {
    for (const signal of signals) signal.removeEventListener('abort', abort);
  };
  return [controller, unlink];
}
