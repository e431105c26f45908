import {
  concat,
  connect,
  defer,
  exhaustMap,
  ignoreElements,
  interval,
  last,
  type MonoTypeOperatorFunction,
  merge,
  takeUntil,
} from 'rxjs';
import { messageOf } from '../../base/errors.js';
import type { Attempt } from './attempt.js';
import type { PipelineSetup } from './setup.js';

const HEARTBEAT_MS = 1000;

/**
 * Says when the next aligned checkpoint is due, in which all shards hold the same records. Between aligned checkpoints,
 * each shard saves on its own.
 */
export class CheckpointSchedule {
  private lastAt = Date.now();

  constructor(private readonly interval: number) {}

  /** Returns true once for each interval. */
  takeIfDue(): boolean {
    if (Date.now() - this.lastAt < this.interval) return false;
    this.lastAt = Date.now();
    return true;
  }
}

/** Polls the shards, which detects any that has restarted, and reports their positions to the source. */
async function sendHeartbeat({ source, cluster, heartbeat }: PipelineSetup, isLast: boolean): Promise<void> {
  const partitions = source.followed?.() ?? [];
  const polled = await cluster.poll(partitions, heartbeat?.holdReport());
  const watermarks = new Map(partitions.map((name, index) => [name, polled[index]]));
  const examples = await heartbeat?.onPolled();
  const acknowledged = source.acknowledge?.(watermarks, isLast, examples);
  if (isLast) await acknowledged;
}

/**
 * Passes results through, and meanwhile sends heartbeats and takes aligned checkpoints. After the last result, the
 * operator throws the attempt's error if there was one, or else takes a final checkpoint.
 */
export function checkpointEvery<Result>(
  schedule: CheckpointSchedule,
  { setup, control }: Attempt,
): MonoTypeOperatorFunction<Result> {
  const { config, cluster, log } = setup;

  async function tick(): Promise<void> {
    if (cluster.isPersistent && schedule.takeIfDue()) {
      // A shard logs and counts a checkpoint that it cannot write, and learning continues.
      await cluster
        .checkpoint(config.state.history)
        .catch((error: unknown) => log.warn(`No aligned checkpoint was taken: ${messageOf(error)}`));
    }
    await sendHeartbeat(setup, false);
    control.onProgress();
  }

  let lastTick: Promise<unknown> = Promise.resolve();
  const ticks = interval(HEARTBEAT_MS).pipe(
    exhaustMap(() => {
      lastTick = tick().catch(control.fail);
      return lastTick;
    }),
    ignoreElements(),
  );

  const finalCheckpoint = defer(async () => {
    // A tick that outlived its attempt could keep pushes blocked, or overwrite newer statuses with stale ones.
    await lastTick;
    control.throwIfFailed();
    if (cluster.isPersistent) await cluster.checkpoint(config.state.history);
    await sendHeartbeat(setup, true);
  }).pipe(ignoreElements());

  return connect((results) => {
    const resultsEnded = results.pipe(last(null, null));
    return concat(merge(results, ticks.pipe(takeUntil(resultsEnded))), finalCheckpoint);
  });
}
