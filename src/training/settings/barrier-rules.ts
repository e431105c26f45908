// Apart from the schema, which workers would otherwise load.
import type { Schedule } from './training.js';

/** What the barrier holds a worker to, or undefined where there is no barrier. */
export function rulesOf({
  consistency,
  slack,
  leaseMs,
}: Schedule): Omit<Schedule, 'batchesPerPush' | 'averages'> | undefined {
  return consistency === 'async' ? undefined : { consistency, slack, leaseMs };
}
