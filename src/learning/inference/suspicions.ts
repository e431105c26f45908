import { quote } from '../../base/errors.js';
import { declaredRole } from '../../records/features/columns.js';
import { plainSpelling, toNumber } from '../../records/features/numbers.js';
import { isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { isBinary } from '../losses.js';
import { meantBy } from './declarations.js';

export type RawRow = Map<string, string[]>;

/** Fewer values than this say little about a column: digits, for one, may yet turn out to be codes. */
export const TRUSTED_VALUES = 20;
const MAX_COLUMNS = 1000;
/** A label that comes once, or is rarer than this, is a stray, which must not stop a run. */
const STRAY_SHARE = 0.01;
const AMOUNT_WITH_UNIT = /^-?\p{Sc} ?-?[\d.,]+$|^-?[\d.,]+( ?[%\p{Sc}]| \p{L}{1,6})$/u;

const valuesIn = (rows: RawRow[], name: string): string[] => rows.map((row) => row.get(name)?.join() ?? '');

function copiesLabel(values: string[], labels: string[]): boolean {
  const classes = new Set(labels).size;
  if (classes < 2) return false;
  const labelOf = new Map(values.map((value, row) => [value, labels[row]]));
  const decidesIt =
    labelOf.size <= Math.min(classes, values.length / 4) &&
    values.every((value, row) => labelOf.get(value) === labels[row]);
  const isPresentWithIt =
    classes === 2 &&
    labelOf.has('') &&
    values.every((value, row) => (value === '') === (labels[row] === labelOf.get('')));
  return decidesIt || isPresentWithIt || values.every((value, row) => value === labels[row]);
}

/** Looks for two values that a person would take for one. */
function doubtAboutSpelling(distinct: Set<string>): string | undefined {
  // Values in plain lower case, as most ids are, can have no twin among themselves.
  if (!/[A-Z\u0080-\uffff]|\.$/m.test([...distinct].join('\n'))) return undefined;
  const seen = new Map<string, string>();
  for (const value of distinct) {
    const loose = value.normalize('NFKC').toLowerCase().replace(/\.$/, '');
    // Short codes do differ by case, and the encoder already gives numbers and booleans one spelling.
    if (loose.length < 3 || /^(true|false)$/i.test(value) || plainSpelling(value)) continue;
    const twin = seen.get(loose);
    if (twin)
      return `holds both ${quote(twin)} and ${quote(value)}, which are two categories. If they are one, spell them alike.`;
    seen.set(loose, value);
  }
  return undefined;
}

function doubtAbout(kind: string, isDeclared: boolean, values: string[], labels: string[]): string | undefined {
  if (copiesLabel(values, labels))
    return 'looks like a copy of the label. If it is not known at prediction time, list it in input.ignore.';
  const distinct = new Set(values);
  const amounts = kind === 'category' && !isDeclared ? [...distinct].filter((one) => AMOUNT_WITH_UNIT.test(one)) : [];
  if (amounts.length >= TRUSTED_VALUES && amounts.length > 0.8 * distinct.size)
    return `holds amounts with a unit, such as ${quote(amounts[0])}, which are read as categories. Write bare numbers.`;
  const counts =
    kind === 'number' &&
    values.every((value, row) => /^\d+$/.test(value) && (row === 0 || Number(value) > Number(values[row - 1])));
  if (distinct.size === values.length && (kind === 'category' || counts))
    return 'looks like a row id, which teaches nothing and uses memory. Name it in input.id or input.ignore.';
  return kind === 'category' ? doubtAboutSpelling(distinct) : undefined;
}

function doubtsAboutLabels({ declared, loss }: ModelSpec, written: string[], read: number[]): string[] {
  if (declared.positive && read.length > 0 && !read.includes(1)) {
    const seen = [...new Set(written)].slice(0, 5).map(quote).join(', ');
    return [`none of the first ${read.length} labels is in input.positive. Check its spelling against ${seen}.`];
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

/** Why the labels cannot be learned as they would be read, where that is all but certain. */
export function refusalOfLabels(spec: ModelSpec, rows: RawRow[], read: number[]): string | undefined {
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
  // A lone value is the negative one, however much it looks like the positive, as "unpaid" does like "paid".
  const distinct = [...new Set(written)].filter((text) => text !== '');
  if (read.includes(1) || distinct.length < 2) return undefined;
  const candidates = distinct.filter((text) => !negative.includes(text));
  for (const value of positive) {
    const meant = meantBy(value, candidates);
    if (meant !== undefined)
      return `input.positive: none of the first ${read.length} labels is ${quote(value)}. Did you mean ${quote(meant)}? If not, list the negative labels in input.negative.`;
  }
  return undefined;
}

/** Warnings of what would make the model useless, or too good to be true. `read` holds the labels as they are learned. */
export function suspicions(spec: ModelSpec, rows: RawRow[], read: number[]): string[] {
  if (isSparseFormat(spec.layout.format)) return [];
  const labels = labelsIn(spec, rows);
  const columns = rows.length < TRUSTED_VALUES ? [] : spec.columns.slice(0, MAX_COLUMNS);
  return doubtsAboutLabels(spec, labels, read).concat(
    columns.flatMap(({ name, kind }) => {
      const declared = declaredRole(spec.declared, name);
      const role = declared ?? kind;
      if (role !== 'category' && role !== 'number' && role !== 'time') return [];
      const doubt = doubtAbout(role, declared !== undefined, valuesIn(rows, name), labels);
      return doubt ? [`column ${quote(name)} ${doubt}`] : [];
    }),
  );
}

/** The one warning that also bears on rows to predict, where the odd spelling has no weight. */
export function spellingSuspicions({ columns, declared }: ModelSpec, rows: RawRow[]): string[] {
  return columns.slice(0, MAX_COLUMNS).flatMap(({ name, kind }) => {
    if ((declaredRole(declared, name) ?? kind) !== 'category') return [];
    const doubt = doubtAboutSpelling(new Set(rows.flatMap((row) => row.get(name) ?? [])));
    return doubt ? [`column ${quote(name)} ${doubt}`] : [];
  });
}
