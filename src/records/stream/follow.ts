import { catchError, defer, EMPTY, type Observable, retry, throwError } from 'rxjs';
import { failure, isInterruption, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Backoff } from '../../base/retry.js';

export interface FollowOptions {
  /** Names the work in messages, as in "Learning". */
  activity: string;
  /** Milliseconds for which one outage is waited out, and the advice to give after that. */
  timeout: number;
  remedy?: string;
  /** Asks for a clean stop. */
  stop: AbortSignal;
  /** Set if an attempt saves state as it ends. It is called when a stop had to go without that. */
  onUncleanStop?(reason: string): void;
  onInterruption?(reason: string): void;
  log: Log;
}

/**
 * Follows a stream through rebalances, broker outages and lost shards. `attempt` reads from the stored positions, and is
 * called again after each interruption. A call of `onProgress` shows that an outage is over.
 */
export function follow<Item>(
  attempt: (onProgress: () => void) => Observable<Item>,
  { activity, timeout, remedy = '', stop, onUncleanStop, onInterruption, log }: FollowOptions,
): Observable<Item> {
  const backoff = new Backoff(timeout);
  const onProgress = (): void => backoff.reset();
  let isLastAttempt = false;

  async function beforeNextAttempt(error: unknown): Promise<void> {
    if (!isInterruption(error) || isLastAttempt || (stop.aborted && !onUncleanStop)) throw error;
    // A stop often coincides with a rebalance, as when trainers are stopped together. One more attempt saves the state.
    isLastAttempt = stop.aborted;
    if (isLastAttempt) return;
    const reason = messageOf(error);
    onInterruption?.(reason);
    const report = (): void => log.warn(`${activity} waits: ${reason}. It resumes from the stored positions.`);
    if (!(await backoff.wait(stop, report))) throw failure(`Giving up: ${reason}. ${remedy}`, error);
  }

  return defer(() => attempt(onProgress)).pipe(
    retry({ delay: beforeNextAttempt }),
    catchError((error) => {
      if (!isInterruption(error)) return throwError(() => error);
      onUncleanStop?.(messageOf(error));
      return EMPTY;
    }),
  );
}
