import { usageError } from '../../base/errors.js';
import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import { Definitions } from '../../records/expressions/definitions.js';
import { columnExpression } from '../../records/expressions/syntax.js';
import { columnAt, declaredRole, foldName } from '../../records/features/columns.js';
import { isSparseFormat, type ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { Operation } from './aggregates/store.js';
import type { FeatureConfig } from './settings.js';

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
  /** Set for `last` of a column that does not hold numbers. */
  isText?: boolean;
}

export interface HistorySpec {
  /** Absent if the source's timestamps are the event times. */
  time?: string;
  features: HistoryFeature[];
}

export type SpecWithHistory = ModelSpec & { history: HistorySpec };

declare module '../../records/spec.js' {
  interface ModelSpec {
    history?: HistorySpec;
  }
}

/** Stands in for the window of features that have none. */
const DEFAULT_WINDOW_MS = 600_000;

/** Returns how far, in milliseconds, records may be out of order before values are off by more than their tolerance. */
export function disorderToleranceOf({ features }: HistorySpec): number {
  return Math.min(...features.map(({ window = DEFAULT_WINDOW_MS }) => window)) / 10;
}

/** Features with the same id, window and delay share their aggregates, so renaming a feature keeps its history. */
export function aggregateIdOf({ op, by, of, where, window, delay }: HistoryFeature): string {
  return JSON.stringify([op, by.map(foldName), of && foldName(of), where, window, delay]);
}

function holdsNumbers(column: string, { columns, declared }: ModelSpec): boolean {
  const { categorical, numeric, text, time } = declared;
  const chosen = declaredRole({ categorical, numeric, text, time, ignore: [], crosses: [] }, column);
  return (chosen ?? columns.find(({ name }) => foldName(name) === foldName(column))?.kind) === 'number';
}

/** A key that depends on the label would give the record's own label away. */
function refuseLabelAsKey({ name, by }: HistoryFeature, { declared }: ModelSpec): void {
  const definitions = new Definitions({ declared });
  const label = foldName(declared.label ?? '');
  for (const column of by) {
    const { raw, computed } = definitions.dependenciesOf(columnExpression(column), column);
    if (raw.has(label) || [...computed].some(({ folded }) => folded === label))
      throw usageError(`history.features.${name}.by: the key would give the label away. Use where, or labelRate.`);
  }
}

function featureOf(name: string, chosen: FeatureConfig, spec: ModelSpec, labelDelay: number): HistoryFeature {
  const { op, where, window, delay = 0 } = chosen;
  const of = chosen.of && columnAt(spec.layout, chosen.of);
  const feature: HistoryFeature = {
    name,
    op,
    by: chosen.by.map((column) => columnAt(spec.layout, column)),
    of,
    where,
    window,
    delay: op === 'labelRate' ? Math.max(delay, labelDelay) : delay,
    isText: (op === 'last' && !holdsNumbers(of as string, spec)) || undefined,
  };
  refuseLabelAsKey(feature, spec);
  return feature;
}

/** Returns the spec with the history columns of the settings. A seed model keeps its own if the settings have none. */
export function withHistory(spec: ModelSpec, config: PipelineConfig): ModelSpec {
  const { history } = config;
  if (!history) {
    if (spec.history && config.model.from)
      throw usageError(`${config.model.from} was learned with history features. Give its history section here too.`);
    return spec.history ? { ...spec, history: undefined, supplied: undefined } : spec;
  }
  if (isSparseFormat(spec.layout.format))
    throw usageError(`history: keys are columns, and ${spec.layout.format} text has none. Use CSV or JSON records.`);
  const externalLabels = externalLabelsOf(config);
  const time = history.time ?? externalLabels?.timeColumn;
  const features = Object.entries(history.features).map(([name, chosen]) =>
    featureOf(name, chosen, spec, externalLabels?.delay ?? 0),
  );
  return {
    ...spec,
    history: { time: time && columnAt(spec.layout, time), features },
    supplied: {
      columns: features.map(({ name, isText }) => ({ name, kind: isText ? 'category' : 'number' })),
      derive: Object.entries(history.derive),
      section: 'history',
    },
  };
}
