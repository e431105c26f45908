import { mix } from '../../records/features/hash.js';
import { ALL_NAMES } from '../../records/features/names.js';
import type { Batch } from '../../records/stream/batch.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { Source } from '../../records/stream/source.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { ProfileRequest } from '../workers/data-profile.js';

/** Input of up to this many records has all its keys named. */
const SMALL_INPUT = 100_000;
/** A pipe has an unknown length and arrives at full speed, so only this many of its records are named in full. */
const PIPE_START = 5000;
/**
 * In larger input, only a share of the batches is searched for strong keys without a name. This is the lowest share.
 */
const MIN_SHARE = 1 / 16;
/** In such a batch, one record in this many may be reread to find names. */
const RECORDS_PER_REREAD = 128;
/** For each reread record, a shard checks this many of its strongest keys. */
const KEYS_PER_REREAD = 16;
/** Larger input is measured for event times only this often, so that the cost does not grow with the rate. */
const WATCH_EVERY_MS = 40;

export interface ProfilePlanOptions {
  config: PipelineConfig;
  source: Source;
  /** Whether anyone could ever read the feature names, and whether anyone could read the metrics. */
  wantsNames: boolean;
  wantsMetrics: boolean;
  shardCount: number;
  /** The examples that the model has learned so far. */
  learned(): number;
}

function inputSize({ source, learned }: ProfilePlanOptions, { places }: Batch): number {
  if (source.expectedRecords !== undefined) return Math.max(source.expectedRecords, places[0]);
  // A stream's length is unknown, so it is assumed to have at least as much ahead as behind.
  return learned() + Math.max(learned(), source.backlog?.() ?? 0);
}

function namesRequest(options: ProfilePlanOptions, batch: Batch, size: number): ProfileRequest['names'] {
  const isPipe = options.source.isFinite && options.source.expectedRecords === undefined;
  const isSmall = isPipe ? options.learned() < PIPE_START : size <= SMALL_INPUT;
  if (isSmall && batch.epoch === 0) return { keys: ALL_NAMES, records: ALL_NAMES };
  const draw = (mix(mix(batch.offsets[0] | 0) + batch.places[0] + batch.epoch) >>> 0) / 2 ** 32;
  if (draw >= (batch.epoch === 0 ? Math.max(MIN_SHARE, SMALL_INPUT / size) : MIN_SHARE)) return undefined;
  const records = Math.ceil(batch.count / RECORDS_PER_REREAD / options.shardCount);
  return { keys: KEYS_PER_REREAD * records, records };
}

function watchRequest({ config, source }: ProfilePlanOptions, { ranges }: Batch): ProfileRequest['watch'] {
  const { time } = config.evaluation;
  const times = ranges.flatMap(({ partition, start }) => source.timeAt?.(partition, offsetOf(start)) ?? []);
  return { time, eventTime: times.length > 0 ? Math.min(...times) : undefined };
}

/**
 * Returns a function that chooses what a worker measures in each batch, or undefined if nobody would read the results.
 */
export function createProfilePlan(
  options: ProfilePlanOptions,
): ((batch: Batch) => ProfileRequest | undefined) | undefined {
  if (!options.wantsNames && !options.wantsMetrics) return undefined;
  let watchedAt = -Infinity;
  return (batch) => {
    if (batch.count === 0) return undefined;
    const size = inputSize(options, batch);
    const names = options.wantsNames ? namesRequest(options, batch, size) : undefined;
    if (!options.wantsMetrics || batch.epoch > 0 || batch.isReplay) return names && { names };
    if (size > SMALL_INPUT && performance.now() - watchedAt < WATCH_EVERY_MS) return names && { names };
    const watch = watchRequest(options, batch);
    watchedAt = performance.now();
    return { names, watch };
  };
}
