import { quote } from '../../base/errors.js';
import { describeColumns } from '../../learning/inference/infer.js';
import { isWithheld } from '../../records/features/columns.js';
import { leafFeaturesOf } from '../../records/model-input.js';
import type { ModelSpec } from '../../records/spec.js';

/** The most names that are listed for one role. */
const NAMES_LISTED = 40;

function listNames(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_LISTED).map((name) => (/^[\w.()-]+$/.test(name) ? name : quote(name)));
  const more = names.length > NAMES_LISTED ? ` and ${names.length - NAMES_LISTED} more` : '';
  return shown.join(', ') + more;
}

/** Describes a spec's columns, with one line for each role. */
export function columnLines(spec: ModelSpec): string[] {
  const withheld = new Set(spec.columns.filter((column) => isWithheld(spec.declared, column)));
  const byRole = describeColumns({ ...spec, columns: spec.columns.filter((column) => !withheld.has(column)) });
  for (const { name, review } of withheld) {
    const role = review?.leak ? 'withheld as a leak' : 'waiting for values';
    byRole.set(role, [...(byRole.get(role) ?? []), name]);
  }
  const lines = [...byRole].map(([role, names]) => `${role}: ${listNames(names)}`);
  const computed = spec.columns.filter((column) => column.computed).map(({ name }) => name);
  if (computed.length > 0) lines.push(`computed: ${listNames(computed)}`);
  if (spec.declared.filter) lines.push(`filter: ${spec.declared.filter}`);
  if (spec.classes) lines.push(`classes: ${listNames(spec.classes)}`);
  if (spec.leaves) lines.push(`leaves: ${leafFeaturesOf(spec.leaves).describe(spec.leaves)}`);
  return lines;
}
