import {
  type Amount,
  type DecimalMark,
  isAmbiguous,
  mayBeAddress,
  POINT_BEFORE_THREE_DIGITS,
  parseAmount,
  plainAmount,
  pointsMarkThousands,
} from '../../records/features/amounts.js';
import { toNumber } from '../../records/features/numbers.js';
import type { InferredColumn } from '../../records/spec.js';
import { shareOf } from './statistics.js';

export interface Amounts {
  /** The column's values, with each amount as a plain number. */
  values: string[];
  style: Pick<InferredColumn, 'decimal' | 'percent'>;
}

const isPlain = (text: string): boolean => !Number.isNaN(toNumber(text));

function decimalMarkOf(amounts: Amount[]): DecimalMark {
  const commas = amounts.filter(({ withPoint }) => withPoint === undefined).length;
  const points = amounts.filter(({ withComma }) => withComma === undefined).length;
  if (commas + points > 0) return commas > points ? ',' : '.';
  const digits = amounts.map((amount) => amount.digits);
  if (pointsMarkThousands(digits, 1)) return ',';
  // All ambiguous values are then read alike, so a wrong choice only changes the column's unit.
  return amounts.find(isAmbiguous)?.usualMark ?? '.';
}

/**
 * Returns a column's values as plain numbers if they are amounts in some other spelling, and otherwise undefined.
 * `tableMark` is the decimal mark of the table, whose reader has already rewritten the numbers that have no unit.
 */
export function inferAmounts(
  values: string[],
  subsample: string[],
  tableMark: DecimalMark | undefined,
): Amounts | undefined {
  if (shareOf(subsample, (text) => isPlain(text) || parseAmount(text) !== undefined) < 0.5) return undefined;
  const written = values.filter((text) => !isPlain(text));
  if (written.length === 0 && (tableMark || !pointsMarkThousands(values, 3))) return undefined;
  const amounts = values.flatMap((text) => parseAmount(text) ?? []);
  const writtenAmounts = written.filter(parseAmount);
  if (written.length > 0 && writtenAmounts.every(mayBeAddress)) return undefined;
  const decimal = tableMark ?? decimalMarkOf(amounts);
  const rewrite = (text: string): string => {
    const mayHaveThousands = !tableMark && POINT_BEFORE_THREE_DIGITS.test(text);
    return isPlain(text) && !mayHaveThousands ? text : (plainAmount(text, { decimal }) ?? text);
  };
  const percent = amounts.some(({ isPercent }) => isPercent);
  return { values: values.map(rewrite), style: { decimal, ...(percent && { percent }) } };
}
