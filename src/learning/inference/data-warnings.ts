import { quote } from '../../base/errors.js';
import { isBooleanPair } from '../../records/features/categories.js';
import { declaredRole } from '../../records/features/columns.js';
import { plainSpelling, toNumber } from '../../records/features/numbers.js';
import { type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { isBinary } from '../losses.js';
import { likelyIntended, type RawRow } from './declarations.js';

/** Fewer values than this say little about a column. For example, digits may still turn out to be codes. */
export const TRUSTED_VALUES = 20;
const MAX_COLUMNS = 1000;
/** A label that appears only once, or in a smaller share of the rows than this, must not stop a run. */
export const STRAY_SHARE = 0.01;
const AMOUNT_WITH_UNIT = /^-?\p{Sc} ?-?[\d.,]+$|^-?[\d.,]+( ?[%\p{Sc}]| \p{L}{1,6})$/u;

const valuesIn = (rows: RawRow[], name: string): string[] => rows.map((row) => row.get(name)?.join() ?? '');

/** Whether a column is 0 for exactly one of two labels, as the time spent on a page is without a click. */
function zeroRevealsLabel(values: string[], labels: string[]): boolean {
  const isZero = values.map((value) => toNumber(value) === 0);
  const zeros = isZero.filter(Boolean).length;
  const label = labels[isZero.indexOf(true)];
  const isEvidence = Math.min(zeros, values.length - zeros) >= TRUSTED_VALUES / 2;
  return isEvidence && isZero.every((zero, row) => zero === (labels[row] === label));
}

function copiesLabel(values: string[], labels: string[]): boolean {
  const classes = new Set(labels).size;
  if (classes < 2) return false;
  const labelOf = new Map(values.map((value, row) => [value, labels[row]]));
  const determinesLabel =
    labelOf.size <= Math.min(classes, values.length / 4) &&
    values.every((value, row) => labelOf.get(value) === labels[row]);
  if (classes === 2 && zeroRevealsLabel(values, labels)) return true;
  const presenceRevealsLabel =
    classes === 2 &&
    labelOf.has('') &&
    values.every((value, row) => (value === '') === (labels[row] === labelOf.get('')));
  return determinesLabel || presenceRevealsLabel || values.every((value, row) => value === labels[row]);
}

/** Looks for two categories that differ only in case, Unicode form or a final full stop. */
function spellingWarning(distinct: Set<string>, { spelling }: InferredColumn): string | undefined {
  if (isBooleanPair(spelling)) return undefined;
  // Most ids are plain lower case, and such values cannot differ in those ways.
  if (!/[A-Z\u0080-\uffff]|\.$/m.test([...distinct].join('\n'))) return undefined;
  const seen = new Map<string, string>();
  for (const value of distinct) {
    const loose = value.normalize('NFKC').toLowerCase().replace(/\.$/, '');
    // Short codes do differ by case, and the encoder already gives numbers and booleans one spelling.
    if (loose.length < 3 || /^(true|false)$/i.test(value) || plainSpelling(value)) continue;
    const otherSpelling = seen.get(loose);
    if (otherSpelling)
      return `holds both ${quote(otherSpelling)} and ${quote(value)}, which are two categories. If they are one, spell them alike.`;
    seen.set(loose, value);
  }
  return undefined;
}

function columnWarning(
  column: InferredColumn,
  kind: string,
  isDeclared: boolean,
  values: string[],
  labels: string[],
): string | undefined {
  if (copiesLabel(values, labels))
    return 'looks like a copy of the label. If it is not known at prediction time, list it in input.ignore.';
  const distinct = new Set(values);
  const amounts =
    kind === 'category' && !isDeclared ? [...distinct].filter((value) => AMOUNT_WITH_UNIT.test(value)) : [];
  if (amounts.length >= TRUSTED_VALUES && amounts.length > 0.8 * distinct.size)
    return `holds amounts with a unit, such as ${quote(amounts[0])}, which are read as categories. Write bare numbers.`;
  const isCounter =
    kind === 'number' &&
    values.every((value, row) => /^\d+$/.test(value) && (row === 0 || Number(value) > Number(values[row - 1])));
  if (distinct.size === values.length && (kind === 'category' || isCounter || (column.textCodes && !isDeclared)))
    return 'looks like a row id, which teaches nothing and uses memory. Name it in input.id or input.ignore.';
  return kind === 'category' ? spellingWarning(distinct, column) : undefined;
}

function labelWarnings({ declared, loss }: ModelSpec, written: string[], parsedLabels: number[]): string[] {
  if (declared.positive && parsedLabels.length > 0 && !parsedLabels.includes(1)) {
    const seen = [...new Set(written)].slice(0, 5).map(quote).join(', ');
    return [
      `none of the first ${parsedLabels.length} labels is in input.positive. Check its spelling against ${seen}.`,
    ];
  }
  const numbers = new Set(written.map(toNumber));
  return !declared.positive && isBinary(loss) && numbers.has(0) && numbers.has(-1)
    ? [
        'the labels include both 0 and -1, and both are negative. To refuse one, list the other in input.negative, with input.positive.',
      ]
    : [];
}

const labelsIn = (spec: ModelSpec, rows: RawRow[]): string[] =>
  valuesIn(rows, spec.columns.find(({ name }) => declaredRole(spec.declared, name) === 'label')?.name ?? '');

/** Returns an error message if the labels would almost certainly be misread. */
export function refusalOfLabels(spec: ModelSpec, rows: RawRow[], parsedLabels: number[]): string | undefined {
  const { positive, negative = [] } = spec.declared;
  if (isSparseFormat(spec.layout.format) || !isBinary(spec.loss)) return undefined;
  const written = labelsIn(spec, rows);
  if (!positive) {
    const isCommon = (label: number): boolean =>
      written.filter((text) => toNumber(text) === label).length > Math.max(1, STRAY_SHARE * written.length);
    return isCommon(0) && isCommon(-1)
      ? 'The labels include both 0 and -1, so one may mean "unknown" or a third class. Set input.positive to [1] to make both negative, and input.negative as well to reject one; or use --loss softmax.'
      : undefined;
  }
  // If all labels have one value, it is the negative class, even if it resembles the positive one as "unpaid" does
  // "paid".
  const distinct = [...new Set(written)].filter((text) => text !== '');
  if (parsedLabels.includes(1) || distinct.length < 2) return undefined;
  const candidates = distinct.filter((text) => !negative.includes(text));
  for (const value of positive) {
    const meant = likelyIntended(value, candidates);
    if (meant !== undefined)
      return `input.positive: none of the first ${parsedLabels.length} labels is ${quote(value)}. Did you mean ${quote(meant)}? If not, list the negative labels in input.negative.`;
  }
  return undefined;
}

/** Returns warnings about data that would make the model useless, or too good to be true. */
export function dataWarnings(spec: ModelSpec, rows: RawRow[], parsedLabels: number[]): string[] {
  if (isSparseFormat(spec.layout.format)) return [];
  const labels = labelsIn(spec, rows);
  const columns = rows.length < TRUSTED_VALUES ? [] : spec.columns.slice(0, MAX_COLUMNS);
  return labelWarnings(spec, labels, parsedLabels).concat(
    columns.flatMap((column) => {
      const { name, kind } = column;
      const declared = declaredRole(spec.declared, name);
      const role = declared ?? kind;
      if (role !== 'category' && role !== 'number' && role !== 'time') return [];
      const warning = columnWarning(column, role, declared !== undefined, valuesIn(rows, name), labels);
      return warning ? [`column ${quote(name)} ${warning}`] : [];
    }),
  );
}

/** Returns only the spelling warnings. They also apply to rows to predict, where a variant spelling has no weight. */
export function spellingWarnings({ columns, declared }: ModelSpec, rows: RawRow[]): string[] {
  return columns.slice(0, MAX_COLUMNS).flatMap((column) => {
    const { name, kind } = column;
    if ((declaredRole(declared, name) ?? kind) !== 'category') return [];
    const warning = spellingWarning(new Set(rows.flatMap((row) => row.get(name) ?? [])), column);
    return warning ? [`column ${quote(name)} ${warning}`] : [];
  });
}
