import type { Component } from '../../base/components.js';
import { componentsOf } from '../../base/components.js';
import { revealingColumns } from '../../records/expressions/label-inputs.js';
import { foldName } from '../../records/features/column-names.js';
import { columnAt, declaredRole, KIND_LISTS } from '../../records/features/columns.js';
import type { TimeUnit } from '../../records/key-time/values.js';
import type { Declarations, Layout, ModelSpec } from '../../records/spec.js';
import type { LearningConfig } from '../settings.js';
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
  return externalLabelsOf(config)?.reservedColumns(layout) ?? [];
}

/**
 * Returns the spec's declarations with the reserved columns ignored, except those that the current settings name as
 * features. The columns that would give a derived label away are ignored too.
 */
export function withReservedIgnored(
  { declared, columns, layout, feed }: Pick<ModelSpec, 'declared' | 'columns' | 'layout' | 'feed'>,
  config: LearningConfig,
): Declarations {
  const { input } = config;
  // `feed` is the stored layout of the model's Kafka records.
  const sourceLayout: Layout = input.columns ? { format: 'csv', columns: input.columns } : (feed ?? layout);
  const chosen = KIND_LISTS.flatMap(([list]) => (list === 'ignore' ? (input.only ?? []) : input[list]));
  const named = new Set(chosen.map((name) => foldName(columnAt(sourceLayout, name))));
  const ignore = [...declared.ignore];
  for (const name of reservedColumns(config, sourceLayout)) {
    const stored = columns.find((column) => foldName(column.name) === foldName(name));
    const role = declaredRole(declared, name) ?? stored?.kind;
    if (role === 'ignored' || role === 'id' || named.has(foldName(name))) continue;
    ignore.push(stored?.name ?? name);
  }
  const revealing = revealingColumns({ declared, supplied: suppliedOf(config) });
  return { ...declared, ignore: [...ignore, ...revealing.filter((name) => !ignore.includes(name))] };
}
