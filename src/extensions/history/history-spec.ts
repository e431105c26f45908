import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import { columnExpression } from '../../records/expressions/syntax.js';
import { foldName } from '../../records/features/column-names.js';
import type { TimeUnit } from '../../records/key-time/values.js';
import type { ModelSpec, Supplied, SuppliedColumn } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { Operation } from './aggregates/store.js';

/** One history column. Model files and checkpoints store it, so its field names are part of those formats. */
export interface HistoryFeature {
  name: string;
  op: Operation;
  by: string[];
  of?: string;
  where?: string;
  /** In milliseconds, as is `delay`. */
  window?: number;
  delay: number;
}

export interface HistorySpec {
  /** Absent if the source's timestamps are the event times. */
  time?: string;
  /** The unit of times that are numbers. Absent if their size shows it. */
  timeUnit?: TimeUnit;
  features: HistoryFeature[];
}

declare module '../../records/spec.js' {
  interface Supplied {
    history?: HistorySpec;
  }
}

/** Call it only for a model that has supplied columns. */
export function historyOf({ supplied }: ModelSpec): HistorySpec {
  return supplied?.history as HistorySpec;
}

/** Stands in for the window of features that have none. */
const DEFAULT_WINDOW_MS = 600_000;

/** Returns how far, in milliseconds, records may be out of order before values are off by more than their tolerance. */
export function disorderToleranceOf({ features }: HistorySpec): number {
  return Math.min(...features.map(({ window = DEFAULT_WINDOW_MS }) => window)) / 10;
}

/** Features with the same id share their aggregates, so renaming a feature keeps its history. */
export function aggregateIdOf({ op, by, of, where, window, delay }: HistoryFeature): string {
  return JSON.stringify([op, by.map(foldName), of && foldName(of), where, window, delay]);
}

function columnOf(feature: HistoryFeature): SuppliedColumn {
  const { name, op, by } = feature;
  const key = `[${by.map(columnExpression).join(', ')}]`;
  return { name, definition: aggregateIdOf(feature), kind: op === 'last' ? 'any' : 'number', key };
}

function readsOf({ name, by, of, where }: HistoryFeature): [setting: string, expression: string][] {
  const setting = `history.features.${name}`;
  const reads = by.map((column): [string, string] => [`${setting}.by`, columnExpression(column)]);
  if (of !== undefined) reads.push([`${setting}.of`, columnExpression(of)]);
  if (where !== undefined) reads.push([`${setting}.where`, where]);
  return reads;
}

/** Returns the columns that the settings add to each record. */
export function suppliedBy(config: PipelineConfig): Supplied | undefined {
  if (!config.history) return undefined;
  const externalLabels = externalLabelsOf(config);
  const time = config.history.time ?? externalLabels?.timeColumn;
  const timeUnit =
    config.history.timeUnit ?? (time === externalLabels?.timeColumn ? externalLabels?.timeUnit : undefined);
  const features = Object.entries(config.history.features).map(([name, { delay = 0, ...rest }]): HistoryFeature => {
    const labelDelay = rest.op === 'labelRate' ? (externalLabels?.delay ?? 0) : 0;
    return { name, ...rest, delay: Math.max(delay, labelDelay) };
  });
  const reads = features.flatMap(readsOf);
  if (time !== undefined) reads.push(['history.time', columnExpression(time)]);
  return {
    columns: features.map(columnOf),
    reads,
    derive: Object.entries(config.history.derive),
    section: 'history',
    history: { time, timeUnit, features },
  };
}
