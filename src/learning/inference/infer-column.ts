import { NON_FINITE, plainSpelling, toNumber } from '../../records/features/numbers.js';
import { parseTime } from '../../records/features/times.js';
import type { ColumnKind, InferredColumn, Scaling } from '../../records/spec.js';

const ID_NAME = /(^|[\s_.-])(id|ids|uid|zip|zipcode|postcode|code|sku)$/i;
/** Entities that logs usually identify by a number. */
const ENTITY_NAME =
  /^(user|customer|item|product|movie|ad|advertiser|campaign|publisher|site|app|device|session|ip)(id)?$/i;
const CAMEL_ID_NAME = /[a-z](Id|ID|Ids)$/;
const TIME_NAME = /(^|[\s_.-])(ts|time|timestamp|date|datetime|at)$|timestamp/i;

/** Returns the mean and standard deviation, winsorised at 1% so that an outlier cannot move them. */
export function robustScaling(numbers: number[]): Scaling {
  const sorted = Float64Array.from(numbers).sort();
  const cut = sorted.length < 5 ? 0 : Math.ceil(sorted.length * 0.01);
  const low = sorted[cut];
  const high = sorted[sorted.length - 1 - cut];
  const winsorized = sorted.map((value) => Math.max(low, -1e30, Math.min(high, 1e30, value)));
  const center = winsorized.reduce((sum, value) => sum + value, 0) / winsorized.length;
  const deviation = Math.sqrt(winsorized.reduce((sum, value) => sum + (value - center) ** 2, 0) / winsorized.length);
  return { center, scale: deviation > 1e-12 * Math.abs(center) ? deviation : 0 };
}

const shareOf = <Item>(items: Item[], test: (item: Item) => boolean): number =>
  items.filter(test).length / items.length;

/** Returns whether dates such as 01/02/2024 have the day first, or undefined if no date in the sample decides it. */
function dateOrder(values: string[]): boolean | undefined {
  const readable = (dayFirst: boolean): number => shareOf(values, (text) => !Number.isNaN(parseTime(text, dayFirst)));
  const lead = readable(true) - readable(false);
  return lead === 0 ? undefined : lead > 0;
}

function kindOfNumbers(name: string, texts: string[], numbers: number[], multiValued: boolean): ColumnKind {
  const isEpoch = (value: number): boolean =>
    [1, 1e3, 1e6, 1e9].some((unit) => value > 3e8 * unit && value < 4.2e9 * unit);
  if (TIME_NAME.test(name.replace(/([a-z])([A-Z])/g, '$1_$2')) && shareOf(numbers, isEpoch) > 0.9) return 'time';
  if (!numbers.every(Number.isInteger)) return 'number';
  const looksLikeCodes =
    multiValued ||
    ID_NAME.test(name) ||
    ENTITY_NAME.test(name) ||
    CAMEL_ID_NAME.test(name) ||
    shareOf(texts, (text) => /^0\d+$/.test(text)) > 0.02 ||
    shareOf(texts, (text) => /^-?\d{16,}$/.test(text)) > 0.5;
  return looksLikeCodes ? 'category' : 'number';
}

function kindOfText(values: string[]): ColumnKind {
  const isTime = (text: string): boolean =>
    !Number.isNaN(parseTime(text, true)) || !Number.isNaN(parseTime(text, false));
  // A hundred values spread over the sample estimate a share well enough.
  const subsample = values.filter((_, index) => index % Math.ceil(values.length / 100) === 0);
  if (shareOf(subsample, isTime) >= 0.8) return 'time';
  const isProse = shareOf(subsample, (text) => text.split(/\s+/, 4).length >= 4) > 0.5;
  return isProse && new Set(values).size > values.length / 2 ? 'text' : 'category';
}

/** Infers a column's kind from its values in the first records. `present` leaves out missing values. */
export function inferColumn(name: string, present: string[], multiValued: boolean): InferredColumn {
  const values = present.filter((text) => !NON_FINITE.test(text));
  if (values.length === 0) return { name };
  const numbers = values.map(toNumber).filter(Number.isFinite);
  const areIntegers = numbers.every(Number.isInteger);
  // Integers among other text are often codes. Fractions are amounts, even if some values are not numbers.
  const nonNumeric = values.length - numbers.length;
  const minAllowed = values.length < 10 ? 0 : 1;
  const allowedNonNumeric = areIntegers ? Math.max(minAllowed, values.length * 0.02) : values.length * 0.25;
  // A few levels with one in words, such as 0, 1, 2 and "3+", lose nothing as categories.
  const isOrdinal = areIntegers && nonNumeric > 2 && new Set(values).size <= 12;
  const isNumeric = nonNumeric <= allowedNonNumeric && numbers.length > values.length / 2 && !isOrdinal;
  const column: InferredColumn = {
    name,
    kind: isNumeric ? kindOfNumbers(name, values, numbers, multiValued) : kindOfText(values),
  };
  if (column.kind === 'time') column.dayFirst = dateOrder(values);
  // Categories get a scaling too, in case the user later declares the column numeric.
  if (numbers.length >= 20 && numbers.length > values.length / 2) {
    const scaling = robustScaling(numbers);
    const distinct = new Set(values.map((text) => plainSpelling(text) ?? text)).size;
    if (scaling.scale > 0) {
      column.scaling = scaling;
      column.exact = areIntegers && distinct < 0.5 * values.length;
    }
  }
  return column;
}
