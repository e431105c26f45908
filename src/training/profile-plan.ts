import { quote } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { suggest } from '../base/suggest.js';
import { foldName } from '../records/features/columns.js';
import { mix } from '../records/features/hash.js';
import { ALL_NAMES } from '../records/features/names.js';
import type { ModelSpec } from '../records/spec.js';
import type { Batch } from '../records/stream/batch.js';
import { offsetOf } from '../records/stream/ranges.js';
import type { Source } from '../records/stream/source.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { SurveyOrder } from './workers/data-profile.js';

/** Input of up to this many records has all its keys named. */
const SMALL_INPUT = 100_000;
/** A pipe may be of any length, and comes at full speed, so only this many of its records are named in full. */
const PIPE_START = 5000;
/** Larger input has a share of its batches surveyed for strong keys, which falls to this. */
const LEAST_SHARE = 1 / 16;
/** In such a batch, one record in this many may be read again, */
const RECORDS_PER_READING = 128;
/** and each shard looks at this many of its strongest keys for each. */
const KEYS_PER_READING = 16;
/** Missing rates and event times of larger input come from one batch in this long, so that their cost does not grow with the rate. */
const WATCH_EVERY_MS = 40;

export interface SurveyParts {
  config: PipelineConfig;
  source: Source;
  /** Whether anyone could ever read the names, and the metrics. */
  wantsNames: boolean;
  wantsMetrics: boolean;
  shardCount: number;
  /** The examples that the model has learned so far. */
  learned(): number;
}

function inputSize({ source, learned }: SurveyParts, { places }: Batch): number {
  if (source.expectedRecords !== undefined) return Math.max(source.expectedRecords, places[0]);
  // A stream has as much ahead of it as behind it, for all we know.
  return learned() + Math.max(learned(), source.backlog?.() ?? 0);
}

function namesOrder(parts: SurveyParts, batch: Batch, size: number): SurveyOrder['names'] {
  const isPipe = parts.source.isFinite && parts.source.expectedRecords === undefined;
  const isSmall = isPipe ? parts.learned() < PIPE_START : size <= SMALL_INPUT;
  if (isSmall && batch.epoch === 0) return { keys: ALL_NAMES, records: ALL_NAMES };
  const lot = (mix(mix(batch.offsets[0] | 0) + batch.places[0] + batch.epoch) >>> 0) / 2 ** 32;
  if (lot >= (batch.epoch === 0 ? Math.max(LEAST_SHARE, SMALL_INPUT / size) : LEAST_SHARE)) return undefined;
  const records = Math.ceil(batch.count / RECORDS_PER_READING / parts.shardCount);
  return { keys: KEYS_PER_READING * records, records };
}

function watchOrder({ config, source }: SurveyParts, { ranges }: Batch, weight: number): SurveyOrder['watch'] {
  const { time } = config.evaluation;
  const times = ranges.flatMap(({ partition, start }) => source.timeAt?.(partition, offsetOf(start)) ?? []);
  return { weight, time, eventTime: times.length > 0 ? Math.min(...times) : undefined };
}

/** Says what a worker is to find out about each batch. Without a reader for names or metrics, that is nothing. */
export function surveyPlan(parts: SurveyParts): ((batch: Batch) => SurveyOrder | undefined) | undefined {
  if (!parts.wantsNames && !parts.wantsMetrics) return undefined;
  let watchedAt = -Infinity;
  let unwatched = 0;
  return (batch) => {
    if (batch.count === 0) return undefined;
    const size = inputSize(parts, batch);
    const names = parts.wantsNames ? namesOrder(parts, batch, size) : undefined;
    if (!parts.wantsMetrics || batch.epoch > 0 || batch.isReplay) return names && { names };
    unwatched += batch.count;
    // A sample would miss most of a rare label's positives, so segments take every batch.
    const { by } = parts.config.evaluation;
    if (size > SMALL_INPUT && performance.now() - watchedAt < WATCH_EVERY_MS)
      return names || by !== undefined ? { names, by } : undefined;
    const watch = watchOrder(parts, batch, unwatched / batch.count);
    watchedAt = performance.now();
    unwatched = 0;
    return { names, by, watch };
  };
}

/** A column that the first records lacked may still come, so this is a warning and no error. */
export function warnOfUnknownColumns({ evaluation }: PipelineConfig, { columns }: ModelSpec, log: Log): void {
  const names = columns.map(({ name }) => name);
  for (const setting of ['by', 'time'] as const) {
    const chosen = evaluation[setting];
    if (chosen === undefined || names.some((name) => foldName(name) === foldName(chosen))) continue;
    log.warn(`evaluation.${setting}: the first records had no column ${quote(chosen)}. ${suggest(chosen, names)}`);
  }
}
