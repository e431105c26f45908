import { once } from 'node:events';
import type { Log } from '../log.js';

const DRAIN_LIMIT_MS = 120_000;

/** The first SIGTERM or SIGINT asks for a clean stop. A later one, or a stop that hangs, ends the process at once. */
export function stopSignal(log: Log): AbortSignal {
  const controller = new AbortController();
  let askedAt = 0;
  const giveUp = (): never => {
    log.error('Exiting before the stop was complete. The next start reads again what is not in a checkpoint.');
    process.exit(1);
  };
  const onSignal = (name: string): void => {
    // npm passes on the signal that the terminal has already sent to the whole group.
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

/** Writes a result, and waits while its reader is behind. */
export async function print(text: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

export const printLines = (lines: (string | false | undefined)[]): Promise<void> =>
  print(`${lines.filter((line) => typeof line === 'string').join('\n')}\n`);
