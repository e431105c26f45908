import { defer, EMPTY, finalize, mergeMap, type Observable, tap } from 'rxjs';
import { isInterruption } from '../../base/errors.js';
import { linkedAbort } from '../../base/waiting.js';
import { ShardClient } from '../../parameter-server/client/shard-client.js';
import { fewestRecords } from '../../parameter-server/model-set.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { ModelSpec } from '../../records/spec.js';
import { isShuffled, scheduleOf } from '../settings/schedule.js';
import { BatchSizeSchedule, stepLimitOf } from './batch-size-schedule.js';
import { BatchDispatcher } from './dispatcher.js';
import type { PipelineSetup } from './setup.js';

/** One stretch of learning, from a connection to the shards up to the next interruption or the end. */
export interface Attempt {
  readonly setup: PipelineSetup;
  readonly spec: ModelSpec;
  readonly batchSizes: BatchSizeSchedule;
  readonly dispatcher: BatchDispatcher;
  readonly control: AttemptControl;
}

/**
 * Ends an attempt in order. Reading stops at once, but batches in flight finish, so that their credit and counts
 * return.
 */
export class AttemptControl {
  private readonly failure = new AbortController();
  /** Aborts at the first failure. No batch is dispatched after it. */
  readonly failed = this.failure.signal;
  /** Aborts at a failure or a stop, and ends the reading. */
  readonly readingEnded: AbortSignal;
  private readonly unlink: () => void;
  private error: unknown;

  constructor(
    stop: AbortSignal,
    /** Reports a batch or a heartbeat that succeeded, which shows that any outage is over. */
    readonly onProgress: () => void,
  ) {
    const [reading, unlink] = linkedAbort(stop, this.failed);
    this.readingEnded = reading.signal;
    this.unlink = unlink;
  }

  /**
   * Keeps the first error, unless that is only an interruption and a fatal one follows. It can be passed to
   * `catchError`.
   */
  readonly fail = (error: unknown): Observable<never> => {
    if (this.error === undefined || (isInterruption(this.error) && !isInterruption(error))) this.error = error;
    this.failure.abort();
    return EMPTY;
  };

  throwIfFailed(): void {
    if (this.error !== undefined) throw this.error;
  }

  /** Ends whatever still runs, as when the pipeline's subscriber has left. */
  abandon(): void {
    this.failure.abort();
  }

  close(): void {
    this.unlink();
  }
}

function createDispatcher(setup: PipelineSetup, trainerId: string, control: AttemptControl): BatchDispatcher {
  const { config, source, cluster, pool, credit, profile, deliver, watch, columns } = setup;
  const { average, partition } = config.training;
  const schedule = scheduleOf(config.training);
  const [first] = cluster.shards;
  const barrierShard = new ShardClient(setup.barrierLink ?? first.link, first.name);
  barrierShard.stamp = first.stamp;
  const checkpointsAfterReplay = (average || isShuffled(partition)) && source.isFinite && cluster.isPersistent;
  return new BatchDispatcher({
    pool,
    credit,
    profile,
    deliver,
    watch: (batch) => [async (results) => columns.finish(batch, results), ...(watch?.(batch) ?? [])],
    fail: control.fail,
    failed: control.failed,
    accumulation: schedule && { trainerId, schedule },
    sendRoster: (roster) => barrierShard.call({ roster }),
    onCaughtUp: async () => checkpointsAfterReplay && cluster.checkpoint(),
  });
}

/** Returns undefined if a stop comes while the trainer waits for its first records. */
async function startAttempt(
  setup: PipelineSetup,
  trainerId: string,
  control: AttemptControl,
): Promise<Attempt | undefined> {
  const { config, source, cluster, pool } = setup;
  control.readingEnded.addEventListener('abort', () => pool.cancel());
  await cluster.connect();
  setup.onInterruption?.(undefined);
  const spec = await setup.prepare(control.readingEnded);
  if (!spec) return undefined;
  const stepLimit = stepLimitOf(config, cluster.settings as Settings);
  const batchSizes = new BatchSizeSchedule(
    config.training,
    pool.size,
    fewestRecords(cluster.statuses),
    source,
    stepLimit,
  );
  return { setup, spec, batchSizes, control, dispatcher: createDispatcher(setup, trainerId, control) };
}

/** Connects to the shards, agrees on the model with them, and then runs `learn`. */
export function runAttempt<Result>(
  setup: PipelineSetup,
  trainerId: string,
  onProgress: () => void,
  learn: (attempt: Attempt) => Observable<Result>,
): Observable<Result> {
  const control = new AttemptControl(setup.stop, onProgress);
  return defer(() => startAttempt(setup, trainerId, control)).pipe(
    mergeMap((attempt) => (attempt ? learn(attempt) : EMPTY)),
    tap({ error: () => control.abandon(), unsubscribe: () => control.abandon() }),
    finalize(() => control.close()),
  );
}
