import type { DecimalMark } from '../../records/features/amounts.js';
import { isPlaceholder, type MissingValues } from '../../records/features/missing.js';
import { NON_FINITE, toNumber } from '../../records/features/numbers.js';
import type { InferredColumn } from '../../records/spec.js';
import { inferAmounts } from './infer-amounts.js';
import { areVersions, inferSpelling } from './infer-spelling.js';
import { areEpochSized, inferNumericTime, inferWrittenTime } from './infer-time.js';
import { inferVectors } from './infer-vector.js';
import { mayNameIds } from './name-hints.js';
import { MIN_VALUES_FOR_SCALING, robustScaling, shareOf } from './statistics.js';

/** A hundred values spread over the sample estimate a share well enough. */
const subsampleOf = (values: string[]): string[] =>
  values.filter((_, index) => index % Math.ceil(values.length / 100) === 0);

const numbersIn = (values: string[]): number[] => values.map(toNumber).filter(Number.isFinite);

/** Integers among other text are often codes. Plain fractions are amounts, even if some values are not numbers. */
function areNumbers(values: string[], numbers: number[], allowsMuchText: boolean): boolean {
  const areIntegers = numbers.every(Number.isInteger);
  const nonNumeric = values.length - numbers.length;
  const minAllowed = values.length < 10 ? 0 : 1;
  const allowed = !areIntegers && allowsMuchText ? values.length * 0.25 : Math.max(minAllowed, values.length * 0.02);
  // A few levels with one in words, such as 0, 1, 2 and "3+", lose nothing as categories.
  const isOrdinal = areIntegers && nonNumeric > 2 && new Set(values).size <= 12;
  return nonNumeric <= allowed && numbers.length > values.length / 2 && !isOrdinal;
}

/** Whether whole numbers cannot be quantities: they come in lists, have leading zeros, or are too long for a number. */
const areOnlyCodes = (values: string[], multiValued: boolean): boolean =>
  multiValued ||
  shareOf(values, (text) => /^0\d+$/.test(text)) > 0.02 ||
  shareOf(values, (text) => /^-?\d{16,}$/.test(text)) > 0.5;

function inferNumbers(name: string, values: string[], numbers: number[], multiValued: boolean): InferredColumn {
  const time = inferNumericTime(name, values, numbers);
  if (time) return time;
  if (!numbers.every(Number.isInteger)) return { name, kind: 'number' };
  if (areOnlyCodes(values, multiValued)) return { name, kind: 'category' };
  // A user id such as "guest" is no reason to lose a record, but an age of "guest" shows that the record is broken.
  return { name, kind: 'number', whole: true, ...(mayNameIds(name) && { textCodes: true }) };
}

function inferText(name: string, values: string[]): InferredColumn {
  const subsample = subsampleOf(values);
  const time = inferWrittenTime(name, values, subsample);
  if (time) return time;
  const isProse = shareOf(subsample, (text) => text.split(/\s+/, 4).length >= 4) > 0.5;
  return { name, kind: isProse && new Set(values).size > values.length / 2 ? 'text' : 'category' };
}

/**
 * Infers how to read a column from its values in the first records. `present` leaves out missing values. `tableMark` is
 * the decimal mark of the table that they came from. It finds no vectors: `inferColumnOfRecords` does.
 */
export function inferColumn(
  name: string,
  present: string[],
  multiValued: boolean,
  tableMark?: DecimalMark,
): InferredColumn {
  const all = [...new Set(present)];
  const unusable = new Set(all.filter((text) => isPlaceholder(text) || NON_FINITE.test(text)));
  const distinct = all.filter((text) => !unusable.has(text));
  if (distinct.length === 0) return { name };
  const written = unusable.size > 0 ? present.filter((text) => !unusable.has(text)) : present;
  const amounts = inferAmounts(written, subsampleOf(written), tableMark);
  const values = amounts?.values ?? written;
  const numbers = numbersIn(values);
  const areMostlyPlain = !amounts || numbersIn(written).length >= 0.75 * written.length;
  const isNumeric =
    areNumbers(values, numbers, areMostlyPlain) && !areVersions(amounts ? [...new Set(values)] : distinct);
  const column = isNumeric ? inferNumbers(name, values, numbers, multiValued) : inferText(name, written);
  // What other kinds need is inferred too, in case the user declares one of them.
  const spelling = inferSpelling(distinct);
  if (spelling) column.spelling = spelling;
  if (column.kind === 'number' && areEpochSized(numbers)) column.timeDigits = 'epoch';
  Object.assign(column, amounts?.style);
  if (numbers.length >= MIN_VALUES_FOR_SCALING && numbers.length > values.length / 2) {
    const scaling = robustScaling(numbers);
    if (scaling.scale > 0) {
      column.scaling = scaling;
      column.exact = numbers.every(Number.isInteger) && new Set(numbers).size < 0.5 * values.length;
    }
  }
  return column;
}

/** Infers how to read a column. Each item of `records` has the column's values in one record, including missing ones. */
export function inferColumnOfRecords(
  name: string,
  records: string[][],
  missing: MissingValues,
  tableMark?: DecimalMark,
): InferredColumn {
  const vectors = inferVectors(records, missing);
  if (vectors?.areQuantities) return { name, kind: 'number', ...vectors.column };
  const present = records.flat().filter((text) => !missing.has(text));
  const multiValued = records.some((values) => values.length > 1);
  return { ...inferColumn(name, present, multiValued, tableMark), ...vectors?.column };
}
