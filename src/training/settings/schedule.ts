import { supports } from '../../records/model-input.js';
import type { TrainingConfig } from './training.js';

const DEFAULT_MAX_AHEAD = 2;
export const DEFAULT_BACKUP_WORKERS = 1;
const DEFAULT_LEASE_MS = 10_000;

/** How workers keep in step, with every default filled in. */
export interface Schedule {
  consistency: TrainingConfig['consistency'];
  /** The rounds that a worker may be ahead, or the workers that a round may close without. */
  slack: number;
  leaseMs: number;
  /** Infinity if a worker pushes once an epoch. */
  batchesPerPush: number;
  averages: boolean;
}

/** Returns undefined if each batch is simply pushed as soon as it is learned. */
export function scheduleOf(settings: TrainingConfig): Schedule | undefined {
  const { consistency, push, maxAhead = DEFAULT_MAX_AHEAD, backupWorkers = DEFAULT_BACKUP_WORKERS } = settings;
  const batchesPerPush = typeof push === 'number' ? push : { batch: 1, epoch: Infinity }[push];
  if (consistency === 'async' && batchesPerPush === 1) return undefined;
  return {
    consistency,
    batchesPerPush,
    slack: { async: 0, sync: 0, bounded: maxAhead, quorum: backupWorkers }[consistency],
    leaseMs: Math.ceil(settings.lease ?? DEFAULT_LEASE_MS),
    averages: settings.average,
  };
}

/** Returns the rules that the barrier holds a worker to, or undefined if there is no barrier. */
export function barrierRulesOf({
  consistency,
  slack,
  leaseMs,
}: Schedule): Omit<Schedule, 'batchesPerPush' | 'averages'> | undefined {
  return consistency === 'async' ? undefined : { consistency, slack, leaseMs };
}

/** Whether a worker updates its own copy of the weights from row to row within a batch. */
export function usesLocalPass({ localPass, consistency }: TrainingConfig, modelType: string): boolean {
  return localPass ?? (consistency !== 'sync' && !supports(modelType, 'ownGradients'));
}

/** Whether a partition scheme puts the rows of an epoch in a random order. */
export function isShuffled(scheme: TrainingConfig['partition']): boolean {
  return scheme === 'random' || scheme === 'overlap';
}
