import { quote } from '../../../base/errors.js';
import type { Problem } from '../../../base/health.js';
import type { ProfiledColumn } from '../profile/columns.js';
import type { Difference } from './differences.js';
import type { DataReport } from './report.js';

const MAX_COLUMNS_NAMED = 5;
const MAX_FIELDS_NAMED = 5;
const REMEDY =
  'Make callers send each such column as training has it, under the same name and in the same unit and spelling. ' +
  'If its value is not known at the time of a prediction, it is a leak: list it in input.ignore, and train again.';

const percent = (share: number): string => `${Math.round(100 * share)}%`;
const roughly = (value: number): string => String(Number(value.toPrecision(2)));

function describe({ reason, training, requests }: Difference): string {
  if (reason === 'range')
    return `has numbers of another size: its median is about ${roughly(requests)} in requests, and ${roughly(training)} in training`;
  const shares = `${percent(requests)} of requests, and in ${percent(training)} of training records`;
  if (reason === 'unseen') return `has a value never seen before in ${shares}`;
  return reason === 'zero' ? `is zero in ${shares}` : `has a value in ${shares}`;
}

function listOf(names: string[]): string {
  const listed = names.slice(0, MAX_FIELDS_NAMED).map(quote).join(', ');
  return names.length > MAX_FIELDS_NAMED ? `${listed} and ${names.length - MAX_FIELDS_NAMED} more` : listed;
}

function sentenceOn({ name, inputs }: ProfiledColumn, difference: Difference): string {
  const origin = inputs.length > 0 ? `, which is computed from ${listOf(inputs)},` : '';
  return `${name === '' ? 'The unnamed column' : quote(name)}${origin} ${describe(difference)}.`;
}

/** Returns one problem for all the columns that differ, if any does. */
export function problemOf({ columns, unknownFields }: DataReport): Problem | undefined {
  const sentences = columns.flatMap(({ column, difference }) => (difference ? sentenceOn(column, difference) : []));
  if (sentences.length === 0) return undefined;
  const others = sentences.splice(MAX_COLUMNS_NAMED).length;
  if (others > 0) sentences.push(others === 1 ? 'One more column differs.' : `${others} more columns differ.`);
  const lacksColumn = columns.some(({ difference }) => ['absent', 'missing'].includes(difference?.reason ?? ''));
  if (lacksColumn && unknownFields.length > 0)
    sentences.push(`A column may have been renamed: requests have ${listOf(unknownFields)}, unknown to the model.`);
  return { code: 'requests_differ', severity: 'warning', cause: sentences.join(' '), remedy: REMEDY };
}
