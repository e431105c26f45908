import { randomUUID } from 'node:crypto';
import {
  catchError,
  concat,
  connect,
  defer,
  EMPTY,
  exhaustMap,
  filter,
  finalize,
  ignoreElements,
  interval,
  last,
  merge,
  mergeMap,
  type Observable,
  retry,
  takeUntil,
  tap,
  throwError,
} from 'rxjs';
import { failure, fromPortable, isInterruption, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Backoff, linkedAbort } from '../../base/waiting.js';
import { historyOf } from '../../extensions/guard/settings.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { leastRecords } from '../../parameter-server/model-set.js';
import type { GuardReport, Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { ShardLink } from '../../parameter-server/rpc/link.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Credit } from '../../records/stream/credit.js';
import type { BadRecord, Source } from '../../records/stream/source.js';
import type { Screen } from '../rejections/circuit-breaker.js';
import type { Validation } from '../scoring/validation.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { Pool } from '../workers/pool.js';
import { BatchSizeSchedule, stepLimitOf } from './batch-size-schedule.js';
import type { DealerParts, Job } from './dispatcher.js';
import { jobsFor } from './feed.js';

const HEARTBEAT_MS = 1000;

/** What other parts of a trainer send with its heartbeat, and take from the shards' answers. */
export interface Heartbeat {
  guardReport(): GuardReport | undefined;
  /** Called once the shards have answered. It gives the count of examples to commit with the offsets. */
  answered(): number;
}

export interface StreamParts {
  config: PipelineConfig;
  source: Source;
  cluster: Cluster;
  pool: Pool;
  credit: Credit;
  log: Log;
  /** To shard 0, for the barrier's roster alone, so that a checkpoint does not hold it up. */
  rosterLink?: ShardLink;
  validation?: Validation;
  /** Milliseconds for which a missing shard is waited. */
  shardTimeout: number;
  /** Agrees on the spec with the shards, and hands it to the workers. */
  prepare(signal: AbortSignal): Promise<ModelSpec | undefined>;
  reject(record: BadRecord): Promise<void>;
  /** Says what a worker is to find out about a batch, besides learning it. */
  survey?(batch: Batch): Batch['survey'];
  /** Sees each batch's outcomes with its number, and may keep its credit until they have been dealt with. */
  deliver?(outcomes: BatchResult[], sequence: number): Promise<void>;
  watch?: DealerParts['watch'];
  /** Hears why learning is interrupted, or undefined once it can go on. */
  onInterruption?(reason: string | undefined): void;
  heartbeat?: Heartbeat;
  screen?: Screen;
  /** Asks for a clean stop: drain, checkpoint, commit. */
  stop: AbortSignal;
}

/**
 * Learning, as the outcomes of its batches. It completes when the source has ended or a stop was asked for, and all is
 * durable. Whatever interrupts it (a rebalance, a lost shard, a refused push), the remedy is the same: let the batches in
 * flight settle, ask the shards what they hold, and read on from there.
 */
export function learningStream(parts: StreamParts): Observable<BatchResult> {
  const { log, stop } = parts;
  const patience = new Backoff(parts.shardTimeout);
  const team = randomUUID();
  // It outlasts an attempt, or frequent rebalances would put every aligned checkpoint off.
  const aligned = { at: Date.now() };
  let isLastTry = false;
  const recover = async (error: unknown): Promise<void> => {
    if (!isInterruption(error) || isLastTry) throw error;
    // A stop often meets a rebalance, as when trainers are stopped together. One more attempt takes its checkpoint.
    isLastTry = stop.aborted;
    if (isLastTry) return;
    parts.onInterruption?.(messageOf(error));
    if (
      await patience.wait(stop, () =>
        log.warn(`Learning waits: ${messageOf(error)}. It goes on from what the shards hold.`),
      )
    )
      return;
    throw failure(
      `Giving up: ${messageOf(error)}. Check that the shards run and that shards.tls fits them, or raise shards.timeout.`,
      error,
    );
  };
  return defer(() => attempt(parts, team, aligned, () => patience.reset())).pipe(
    retry({ delay: recover }),
    catchError((error) => {
      if (!isInterruption(error)) return throwError(() => error);
      log.warn(
        `Stopping without a last checkpoint, because ${messageOf(error)}. The next start reads again what is not in one.`,
      );
      return EMPTY;
    }),
  );
}

function attempt(
  parts: StreamParts,
  team: string,
  aligned: { at: number },
  onProgress: () => void,
): Observable<BatchResult> {
  const { config, source, cluster, pool, stop } = parts;
  const failed = new AbortController();
  const [reading, unlink] = linkedAbort(stop, failed.signal);
  reading.signal.addEventListener('abort', () => pool.cancel());
  let problem: unknown;
  let pace: BatchSizeSchedule | undefined;

  /** Stops the source but not the batches in flight, whose credit and counts must come back. */
  const fail = (error: unknown): Observable<never> => {
    if (problem === undefined || (isInterruption(problem) && !isInterruption(error))) problem = error;
    failed.abort();
    return EMPTY;
  };

  async function* jobs(): AsyncIterable<Job> {
    await cluster.connect();
    parts.onInterruption?.(undefined);
    const spec = await parts.prepare(reading.signal);
    if (!spec) return;
    const learned = leastRecords(cluster.statuses);
    pace = new BatchSizeSchedule(
      config.training,
      pool.size,
      learned,
      source,
      stepLimitOf(config, cluster.settings as Settings),
    );
    yield* jobsFor(parts, { spec, pace, team, fail, signal: reading.signal, halt: failed.signal });
  }

  const learned = defer(jobs).pipe(
    catchError(fail),
    mergeMap(({ run, end }) => defer(run).pipe(catchError(fail), finalize(end))),
    mergeMap((outcomes) => outcomes),
    filter(({ status: fate }) => fate !== 'folded'),
    tap((outcome) => {
      if (outcome.error) return void fail(fromPortable(outcome.error));
      pace?.heard(outcome);
      onProgress();
    }),
    tap({ unsubscribe: () => failed.abort() }),
  );

  async function beat(): Promise<void> {
    if (!pace) return;
    if (cluster.isPersistent && Date.now() - aligned.at >= config.state.alignEvery) {
      aligned.at = Date.now();
      // A shard logs and counts a checkpoint that it cannot write, and learning goes on.
      await cluster
        .checkpoint(historyOf(config))
        .catch((error: unknown) => parts.log.warn(`No aligned checkpoint was taken: ${messageOf(error)}`));
    }
    await heartbeat(parts);
    onProgress();
  }

  let lastBeat: Promise<unknown> = Promise.resolve();
  const heartbeats = interval(HEARTBEAT_MS).pipe(
    exhaustMap(() => {
      lastBeat = beat().catch(fail);
      return lastBeat;
    }),
    ignoreElements(),
  );

  const conclusion = defer(async () => {
    // A beat that outlived its attempt would hold the fences, or put its stale statuses in the place of newer ones.
    await lastBeat;
    if (problem !== undefined) throw problem;
    if (!pace) return;
    if (cluster.isPersistent) await cluster.checkpoint(historyOf(config));
    await heartbeat(parts, true);
  }).pipe(ignoreElements());

  const withHeartbeats = learned.pipe(
    connect((shared) => merge(shared, heartbeats.pipe(takeUntil(shared.pipe(last(null, null)))))),
  );
  return concat(withHeartbeats, conclusion).pipe(finalize(unlink));
}

/** Finds restarted shards, and tells the source how far all of them have come. */
async function heartbeat(parts: StreamParts, isLast = false): Promise<void> {
  const { source, cluster } = parts;
  const partitions = source.followed?.() ?? [];
  const polled = await cluster.poll(partitions, parts.heartbeat?.guardReport());
  const watermarks = new Map(partitions.map((name, at) => [name, polled[at]]));
  const examples = parts.heartbeat?.answered();
  const acknowledged = source.acknowledge?.(watermarks, isLast, examples);
  if (isLast) await acknowledged;
}
