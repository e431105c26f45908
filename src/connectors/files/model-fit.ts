import { quote, usageError } from '../../base/errors.js';
import { featureInputsOf } from '../../records/expressions/label-inputs.js';
import { foldName, matches } from '../../records/features/column-names.js';
import { roleOf } from '../../records/features/columns.js';
import type { InputConfig } from '../../records/settings.js';
import { isSparseFormat, type Layout, type ModelSpec } from '../../records/spec.js';

/* Compares a file's columns with those of a model. */

const MAX_LISTED = 10;

export const listColumns = (names: string[]): string => names.slice(0, MAX_LISTED).map(quote).join(', ');

/** Returns the model's columns that are among some top-level fields, or nested in them. */
export function columnsUnder(topLevel: string[], { columns }: ModelSpec): string[] {
  const fields = new Set(topLevel.map(foldName));
  const isUnderField = (name: string): boolean => fields.has(name) || [...fields].some((field) => matches(field, name));
  return columns.map(({ name }) => name).filter((name) => isUnderField(foldName(name)));
}

/** Returns the model's columns that the file `name` lacks. It throws if the two have nothing in common. */
export function absentColumns(layout: Layout, spec: ModelSpec, name: string, input: InputConfig): string[] {
  const mismatch = (problem: string): Error =>
    usageError(`${name} does not fit the model: ${problem}. Check the file, or set --format.`);
  if (input.format === 'auto' && isSparseFormat(layout.format) !== isSparseFormat(spec.layout.format))
    throw mismatch(`it reads as ${layout.format}, and the model was learned from ${spec.layout.format}`);
  if (!layout.columns || isSparseFormat(spec.layout.format)) return [];
  const present = new Set(layout.columns.map(foldName));
  const inputs = new Set(featureInputsOf(spec).map(foldName));
  const features = spec.columns.filter(
    (column) =>
      inputs.has(foldName(column.name)) ||
      (!column.computed &&
        !column.review?.isLate &&
        !['label', 'weight', 'id', 'ignored', 'auto'].includes(roleOf(spec.declared, column))),
  );
  const absent = features.map((column) => column.name).filter((column) => !present.has(foldName(column)));
  if (absent.length > 0 && absent.length === features.length)
    throw mismatch(`it has none of the columns ${listColumns(absent)}`);
  return absent;
}
