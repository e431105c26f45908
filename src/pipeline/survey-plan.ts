import type { PipelineConfig } from '../config/schema.js';
import { suggest } from '../config/suggest.js';
import { quote } from '../errors.js';
import { foldName } from '../features/columns.js';
import { mix } from '../features/hash.js';
import { ALL_NAMES } from '../features/names.js';
import type { ModelSpec } from '../features/spec.js';
import type { Log } from '../log.js';
import { offsetOf } from '../shards/ranges.js';
import type { Source } from '../sources/source.js';
import type { Batch } from '../workers/batch.js';
import type { SurveyOrder } from '../workers/survey.js';

/** Input of up to this many records has all its keys named. */
const SMALL_INPUT = 100_000;
/** Larger input has a share of its batches surveyed for strong keys, which falls to this. */
const LEAST_SHARE = 1 / 8;
/** In such a batch, one record in this many may be read again, */
const RECORDS_PER_READING = 64;
/** and each shard looks at this many of its strongest keys for each. */
const KEYS_PER_READING = 16;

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
  return Math.max(2 * learned(), learned() + (source.lag?.().reduce((sum, { records }) => sum + records, 0) ?? 0));
}

function namesOrder(parts: SurveyParts, batch: Batch): SurveyOrder['names'] {
  const size = inputSize(parts, batch);
  if (size <= SMALL_INPUT && batch.epoch === 0) return { keys: ALL_NAMES, records: ALL_NAMES };
  const lot = (mix(mix(batch.offsets[0] | 0) + batch.places[0] + batch.epoch) >>> 0) / 2 ** 32;
  if (lot >= (batch.epoch === 0 ? Math.max(LEAST_SHARE, SMALL_INPUT / size) : LEAST_SHARE)) return undefined;
  const records = Math.ceil(batch.count / RECORDS_PER_READING / parts.shardCount);
  return { keys: KEYS_PER_READING * records, records };
}

function watchOrder({ config, source }: SurveyParts, { ranges }: Batch): SurveyOrder['watch'] {
  const { by, time } = config.evaluation;
  const times = ranges.flatMap(({ partition, start }) => source.timeAt?.(partition, offsetOf(start)) ?? []);
  return { by, time, eventTime: times.length > 0 ? Math.min(...times) : undefined };
}

/** What a worker is to find out about a batch. Without a reader for names or metrics, that is nothing. */
export function planSurvey(parts: SurveyParts, batch: Batch): SurveyOrder | undefined {
  if (batch.count === 0) return undefined;
  const names = parts.wantsNames ? namesOrder(parts, batch) : undefined;
  const watch = parts.wantsMetrics && batch.epoch === 0 && !batch.isReplay ? watchOrder(parts, batch) : undefined;
  return (names || watch) && { names, watch };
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
