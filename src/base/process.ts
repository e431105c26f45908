import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import type { Log } from './log.js';

const DRAIN_LIMIT_MS = 120_000;
const THREADS_START_MS = 1000;

/** Later versions of V8 lack some of the flags below, and would print an error. */
const IS_V8_OF_NODE_20 = process.versions.v8.startsWith('11.3.');

/** V8 rejects bytecode, such as that of the threads and of Node's own modules, once its flags have changed. */
function setFlagsOnceThreadsRun(flags: string[]): void {
  setTimeout(() => setFlagsFromString(flags.join(' ')), THREADS_START_MS).unref();
}

/** Tunes V8 for a process whose work goes through gRPC. */
export function tuneForService(): void {
  // V8 counts gRPC's buffers against the small heaps of workers and shards, and would collect every few batches.
  const flags = ['--heap-growing-percent=400'];
  // Optimising code that runs once per message costs more than it saves.
  if (IS_V8_OF_NODE_20) flags.push('--interrupt-budget=700000');
  setFlagsOnceThreadsRun(flags);
}

/** Tunes V8 so that a long run on files takes little more memory than a short one. */
export function tuneForFiles(): void {
  if (!IS_V8_OF_NODE_20) return;
  setFlagsOnceThreadsRun([
    // The main thread's young generation would double, although that thread allocates little.
    '--semi-space-growth-factor=1',
    // Each thread's heap would fill with garbage to four times its size before a full collection.
    '--incremental-marking-hard-trigger=40',
  ]);
}

/** Returns a signal that aborts on the first SIGTERM or SIGINT. A second one, or a stop that hangs, exits at once. */
export function stopSignal(log: Log): AbortSignal {
  const controller = new AbortController();
  let askedAt = 0;
  const giveUp = (): never => {
    log.error('Exiting before the stop was complete. The next start rereads the records after the last checkpoint.');
    process.exit(1);
  };
  const onSignal = (name: string): void => {
    // npm forwards the signal that the terminal has already sent to the whole group, so a quick repeat is ignored.
    if (controller.signal.aborted) {
      if (Date.now() - askedAt > 1000) giveUp();
      return;
    }
    askedAt = Date.now();
    log.info(`Stopping on ${name}`);
    setTimeout(giveUp, DRAIN_LIMIT_MS).unref();
    controller.abort();
  };
  process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  return controller.signal;
}

/** Writes to standard output, and waits if its buffer is full. */
export async function print(text: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

export const printLines = (lines: (string | false | undefined)[]): Promise<void> =>
  print(`${lines.filter((line) => typeof line === 'string').join('\n')}\n`);

/** The parsed flags of a command. */
export type Flags = Record<string, string | string[] | boolean | undefined>;
