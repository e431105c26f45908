import type { Component } from '../../base/components.js';
import { componentsOf } from '../../base/components.js';
import { DECISION_KEY } from '../../records/envelopes/decision-entry.js';
import { revealingColumns } from '../../records/expressions/label-inputs.js';
import { foldName } from '../../records/features/column-names.js';
import { columnAt, declaredRole, KIND_LISTS } from '../../records/features/columns.js';
import type { TimeUnit } from '../../records/key-time/values.js';
import type { Declarations, Layout, ModelSpec } from '../../records/spec.js';
import type { LearningConfig } from '../settings.js';
import { columnsRevealingBaseline } from './baseline-columns.js';
import { suppliedOf } from './computed-columns.js';

/** The hooks of an extension whose source supplies the labels, so that the records have none. */
export interface ExternalLabels {
  /** How long after its event a label is known, in milliseconds. */
  readonly delay: number;
  /** Whether the labels are numbers, and not yes or no. */
  readonly areAmounts: boolean;
  /** Whether an example may also be released before that, with an early label. */
  readonly hasEarlyLabels?: boolean;
  /** The column of event times. Absent if they are the source's timestamps. */
  readonly timeColumn: string | undefined;
  /** The unit of those times, if the settings give it. */
  readonly timeUnit: TimeUnit | undefined;
  /** Returns the columns that only serve to find a label. They are not features unless the settings name them. */
  reservedColumns(layout: Layout): string[];
  /** Throws if the model cannot learn from such labels. `place` names the model in the message. */
  checkSpec(spec: ModelSpec, place: string): void;
}

export interface LabelExtension extends Component {
  readonly kind: 'extension';
  externalLabels?(config: LearningConfig): ExternalLabels | undefined;
}

export function externalLabelsOf(config: LearningConfig): ExternalLabels | undefined {
  return componentsOf<LabelExtension>('extension').flatMap((extension) => extension.externalLabels?.(config) ?? [])[0];
}

export function reservedColumns(config: LearningConfig, layout: Layout): string[] {
  const reserved = externalLabelsOf(config)?.reservedColumns(layout) ?? [];
  // In a decision log that key is the entry's, so a candidate's own column of the same name is a feature.
  return layout.isDecisionLog ? reserved.filter((name) => foldName(name) !== DECISION_KEY) : reserved;
}

/** Returns the folded names of the columns that the settings ask for as features. */
export function namedFeatures({ input }: LearningConfig, layout: Layout): Set<string> {
  const chosen = KIND_LISTS.flatMap(([list]) => (list === 'ignore' ? (input.only ?? []) : input[list]));
  return new Set(chosen.map((name) => foldName(columnAt(layout, name))));
}

/** Names the baseline of the settings in the declarations, in place of any earlier one. */
export function withBaseline(
  { baseline: _, ...declared }: Declarations,
  config: LearningConfig,
  layout: Layout,
): Declarations {
  const chosen = config.evaluation?.baseline;
  return chosen === undefined ? declared : { ...declared, baseline: columnAt(layout, chosen) };
}

/**
 * Returns the spec's declarations with the reserved columns ignored, except those that the current settings name as
 * features. The columns that would give a derived label away are ignored too, as are the baseline and those that
 * would give it away.
 */
export function withReservedIgnored(
  { declared: chosen, columns, layout, feed }: Pick<ModelSpec, 'declared' | 'columns' | 'layout' | 'feed'>,
  config: LearningConfig,
): Declarations {
  const { input } = config;
  // `feed` is the stored layout of the model's Kafka records.
  const sourceLayout: Layout = input.columns ? { format: 'csv', columns: input.columns } : (feed ?? layout);
  const declared = withBaseline(chosen, config, sourceLayout);
  const named = namedFeatures(config, sourceLayout);
  const ignore = [...declared.ignore];
  for (const name of reservedColumns(config, sourceLayout)) {
    const stored = columns.find((column) => foldName(column.name) === foldName(name));
    const role = declaredRole(declared, name) ?? stored?.kind;
    if (role === 'ignored' || role === 'id' || named.has(foldName(name))) continue;
    ignore.push(stored?.name ?? name);
  }
  const computation = { declared, supplied: suppliedOf(config) };
  const ofBaseline = declared.baseline === undefined ? [] : [declared.baseline];
  const revealing = [
    ...new Set([...revealingColumns(computation), ...ofBaseline, ...columnsRevealingBaseline(computation, named)]),
  ];
  return { ...declared, ignore: [...ignore, ...revealing.filter((name) => !ignore.includes(name))] };
}
