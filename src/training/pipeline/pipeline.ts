import { randomUUID } from 'node:crypto';
import type { Observable } from 'rxjs';
import { follow } from '../../records/stream/follow.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { Attempt } from './attempt.js';
import { runAttempt } from './attempt.js';
import { batches } from './batches.js';
import { CheckpointSchedule, checkpointEvery } from './checkpoints.js';
import { dispatch } from './dispatch.js';
import type { PipelineSetup } from './setup.js';

/**
 * Online training: from the source, to batches, to the workers, to checkpoints. The pipeline emits the result of each
 * batch. It completes when the source has ended or a stop was requested, and everything learned is durable.
 *
 * Every interruption (a rebalance, a lost shard, a refused push) has the same remedy. The attempt waits for its batches
 * in flight, and the next attempt asks the shards which records they have applied and resumes from there.
 */
export function trainingPipeline(setup: PipelineSetup): Observable<BatchResult> {
  const { config, shardTimeout, stop, onInterruption, log } = setup;
  const trainerId = randomUUID();
  // The schedule outlasts an attempt, or frequent rebalances would postpone every aligned checkpoint.
  const schedule = new CheckpointSchedule(config.state.alignEvery);

  const learn = (attempt: Attempt): Observable<BatchResult> =>
    batches(attempt).pipe(dispatch(attempt), checkpointEvery(schedule, attempt));

  return follow((onProgress) => runAttempt(setup, trainerId, onProgress, learn), {
    activity: 'Learning',
    timeout: shardTimeout,
    remedy: 'Check that the shards run and that shards.tls fits them, or raise shards.timeout.',
    stop,
    log,
    onInterruption,
    onUncleanStop: (reason) =>
      log.warn(`Stopping without a last checkpoint, because ${reason}. The next start reads again what is not in one.`),
  });
}
