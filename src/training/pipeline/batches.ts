import { defer, type Observable } from 'rxjs';
import { Notifier } from '../../base/waiting.js';
import type { Batch } from '../../records/stream/batch.js';
import { MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import { scheduleOf } from '../settings/schedule.js';
import type { Attempt } from './attempt.js';
import type { Step } from './steps.js';
import { StepSequencer } from './steps.js';

/** A worker needs about eight times a batch's bytes, for the batches that it has in flight and for their features. */
const USUAL_MAX_BYTES = 3 << 20;
const USUAL_ROWS = 10_000;

/** The limit on bytes rises with `training.batchSize`, so that asking for larger batches has an effect. */
function maxBatchBytes(batchSize: number, maxBytesInFlight: number): number {
  const bytes = USUAL_MAX_BYTES * Math.max(1, batchSize / USUAL_ROWS);
  return Math.min(Math.floor(bytes), MAX_BATCH_BYTES, maxBytesInFlight / 4);
}

/** RxJS has no backpressure, so the source is not read further until a step's `done` has been called. */
export interface PendingStep {
  step: Step;
  done(): void;
}

function readOptionsOf({ setup, spec, control }: Attempt): ReadOptions {
  const { config, cluster, reject, countFiltered } = setup;
  return {
    spec,
    reject,
    countFiltered,
    signal: control.readingEnded,
    shards: cluster.shards,
    stored: cluster.isPersistent || config.shards.addresses ? () => cluster.partitions() : undefined,
    async resume(partitions, compare) {
      await cluster.claim(partitions, compare);
      return partitions.map(({ name }) => cluster.appliedRanges.resumeAt(name));
    },
  };
}

function cutIntoBatches({ setup, batchSizes, control }: Attempt, pieces: AsyncIterable<Piece>): AsyncIterable<Batch> {
  const { config, source, cluster, pool, credit, columns } = setup;
  const cut = minibatches(pieces, {
    sizer: batchSizes,
    signal: control.readingEnded,
    appliedRanges: () => cluster.appliedRanges,
    allocate: (bytes) => pool.allocate(bytes),
    maxBytes: maxBatchBytes(config.training.batchSize, credit.maxBytes),
    linger: source.isLive ? config.training.linger : undefined,
  });
  return columns.track(cut);
}

async function* readSteps(attempt: Attempt): AsyncIterable<Step> {
  const { setup, dispatcher, control } = attempt;
  const { config, source, screen } = setup;
  const options = readOptionsOf(attempt);
  const sequencer = new StepSequencer(dispatcher, setup, control.readingEnded, control.failed);
  const schedule = scheduleOf(config.training);
  // A pending push must not wait for batches that a quiet topic may never deliver.
  const pushesWhenIdle = source.isLive && schedule !== undefined && Number.isFinite(schedule.batchesPerPush);
  const idleMs = pushesWhenIdle ? 2 * config.training.linger : undefined;
  try {
    if (source.shares) yield* sequencer.shares(source.shares(options), (pieces) => cutIntoBatches(attempt, pieces));
    else yield* sequencer.stream(cutIntoBatches(attempt, screen?.(options) ?? source.read(options)), idleMs);
  } catch (error) {
    control.fail(error);
  }
  yield { kind: 'drain' };
}

async function* oneAtATime(steps: AsyncIterable<Step>): AsyncIterable<PendingStep> {
  for await (const step of steps) {
    const finished = new Notifier();
    const isDone = finished.changed();
    yield { step, done: () => finished.notify() };
    await isDone;
  }
}

/** Reads the source from the positions that the shards have stored, and emits steps, most of which are batches. */
export function batches(attempt: Attempt): Observable<PendingStep> {
  return defer(() => oneAtATime(readSteps(attempt)));
}
