import { plainAmount } from '../../records/features/amounts.js';
import { MissingValues } from '../../records/features/missing.js';
import { NON_FINITE, toNumber } from '../../records/features/numbers.js';
import { parseTime } from '../../records/features/times.js';
import type { Layout } from '../../records/spec.js';

/* Tells a spreadsheet's row of totals or of units from a record, by comparing it with the table's other rows. */

/** Sums are recognised in any language by their arithmetic. These words are for rows in which that is not enough. */
const TOTAL_WORDS = [
  '(grand |sub-?|gran )?total(s|e|es|t|i)?( (g[eé]n[eé]rale?|geral|complessivo|amount))?',
  'sum(me|ma|men|mary)?|som(a|me|ma)?|suma|(eind)?totaal|(ins)?gesamt(summe|ergebnis)?|i alt|yhteensä|razem|ogółem',
  'celkem|összesen|(genel )?toplam|σύνολο|(общий )?итого?|всего|разом|المجموع|סה"כ|कुल|tổng( cộng)?|jumlah',
  '合计|总计|合計|總計|総計|小计|小計|합계|총계|overall',
  'average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|среднее|平均',
].join('|');
const wordPattern = (words: string): RegExp => new RegExp(`^[\\s*=]*(${words})\\s*(\\(.*\\))?[\\s:.*]*$`, 'iu');
const TOTAL_WORD = wordPattern(TOTAL_WORDS);
/** The further words may well be names or categories, so they count only below a row of totals. */
const SUMMARY_WORD = wordPattern(`${TOTAL_WORDS}|median|min(imum)?|max(imum)?|count|std(ev)?`);
const UNIT_NAMES =
  '[kmcµn]?(g|m|s|l|w|wh|hz|pa|j|v|b)[23]?|[mgt]b|lbs?|oz|in|ft|mi|mph|sq ?(ft|m)|sec|min|h|hrs?|days?|y(ea)?rs?|pcs|qty|units?|ppm|' +
  'usd|eur|gbp|chf|jpy|cny|inr|cad|aud|[sn]ek|nok|dkk|pln|brl|euros?|dollars?|cents?|percent';
const UNIT = new RegExp(`^[([].+[)\\]]$|[%°²³\\p{Sc}]|^(in )?(${UNIT_NAMES})([/ ].*)?$`, 'iu');
const missing = new MissingValues();

/** One matching sum may be chance among fewer values than this. Two matching sums need only `MIN_ADDENDS`. */
const ADDENDS_OF_LONE_SUM = 8;
const MIN_ADDENDS = 3;
/** A spreadsheet shows rounded values, and adds up the exact ones. */
const ROUNDING = 0.001;

/** Some or all of a table's other rows, as cells. */
export interface OtherRows {
  rows: string[][];
  /** The number of rows that they stand for. */
  count: number;
  decimal: Layout['decimal'];
}

const isBlank = (cell = ''): boolean => missing.has(cell) || /^[-–—]+$/.test(cell) || NON_FINITE.test(cell);

export const isSummaryWord = (cell: string): boolean => SUMMARY_WORD.test(cell);

/** Returns an amount without the marks that a spreadsheet may add to a total alone, and other text as it is. */
function digitsOf(cell: string, decimal: Layout['decimal'] = '.'): string {
  const isPlain = decimal === '.' && !Number.isNaN(toNumber(cell));
  return isPlain ? cell : (plainAmount(cell, { decimal }) ?? cell);
}

/** Returns NaN for a cell that is no amount. */
export const amountOf = (cell: string, decimal: Layout['decimal']): number => toNumber(digitsOf(cell, decimal));

function columnOf({ rows, decimal }: OtherRows, index: number): { filled: string[]; amounts: number[] } {
  const filled = rows.map((row) => row[index]).filter((cell) => !isBlank(cell));
  const amounts = filled.map((cell) => amountOf(cell, decimal)).filter(Number.isFinite);
  return { filled, amounts: amounts.length >= 0.8 * filled.length ? amounts : [] };
}

interface AmountFacts {
  /** If the amount is its column's sum, the number of values in that sum which are not zero. Otherwise 0. */
  addends: number;
  isMean: boolean;
  isBeyondColumn: boolean;
  /** Whether another row has the same amount, as it has for a record's label. */
  isKnown: boolean;
}

function compareAmount(cell: string, amounts: number[], { rows, count, decimal }: OtherRows): AmountFacts {
  const value = amountOf(cell, decimal);
  const sum = amounts.reduce((total, amount) => total + amount, 0);
  const mean = sum / amounts.length;
  const largest = Math.max(...amounts.map(Math.abs));
  const addends = amounts.filter((amount) => amount !== 0).length;
  const isBeyondColumn = Math.abs(value) > 2 * largest;
  const isKnown = amounts.includes(value);
  if (rows.length < count) {
    // A sample gives only an estimate, but a sum of so many rows also dwarfs each of them.
    const ratio = value / ((sum * count) / rows.length);
    const isSum = isBeyondColumn && ratio > 0.5 && ratio < 4;
    const isMean = Math.abs(value - mean) < 0.1 * Math.abs(mean);
    return { addends: isSum ? addends : 0, isMean, isBeyondColumn, isKnown };
  }
  const decimals = digitsOf(cell, decimal).split('.')[1]?.length ?? 0;
  // A small whole number is too coarse to pass for a rounded one.
  const shownTo = decimals > 0 || Math.abs(value) >= 10 ? 0.5 / 10 ** decimals : 0;
  const equals = (exact: number): boolean => Math.abs(value - exact) <= Math.max(shownTo, ROUNDING * Math.abs(exact));
  return { addends: !isKnown && equals(sum) ? addends : 0, isMean: equals(mean), isBeyondColumn, isKnown };
}

/** A word such as "Total" is not enough, since it may be a name, and neither is a large number. */
export function isTotals(row: string[], others: OtherRows): boolean {
  const facts: AmountFacts[] = [];
  let hasKnownCategory = false;
  let hasWord = false;
  /** Whether a cell is empty where all other rows have a value, or holds text where they have amounts. */
  let hasOddCell = false;
  for (const [index, cell] of row.entries()) {
    const { filled, amounts } = columnOf(others, index);
    if (isBlank(cell)) hasOddCell ||= filled.length > 0 && filled.length === others.rows.length;
    else if (amounts.length > 0 && Number.isFinite(amountOf(cell, others.decimal)))
      facts.push(compareAmount(cell, amounts, others));
    else if (filled.includes(cell)) hasKnownCategory = true;
    else {
      hasWord ||= TOTAL_WORD.test(cell);
      hasOddCell ||= amounts.length > 0;
    }
  }
  if (hasWord && facts.some(({ addends, isBeyondColumn }) => addends > 0 || isBeyondColumn)) return true;
  if (hasWord && !hasKnownCategory) {
    if (hasOddCell && !facts.some(({ isKnown }) => isKnown)) return true;
    if (facts.length > 0 && facts.every(({ isMean }) => isMean)) return true;
  }
  const sums = facts.filter(({ addends }) => addends >= MIN_ADDENDS);
  const agreeing = sums.length + facts.filter(({ isMean, isKnown }) => isMean && !isKnown).length;
  if (sums.length !== 1) return sums.length > 1 && 2 * agreeing >= facts.length;
  const isExact = others.rows.length === others.count;
  const isMost = isExact ? 2 * agreeing >= facts.length : 2 * agreeing > facts.length;
  return isMost && !hasKnownCategory && (hasOddCell || sums[0].addends >= ADDENDS_OF_LONE_SUM);
}

/** A row of units has text above the amounts and times, and no value of its own. A record with a bad cell has some. */
export function isUnits(row: string[], below: OtherRows): boolean {
  const isTime = (cell: string): boolean => !Number.isNaN(parseTime(cell, true));
  const filledCells = row.filter((cell) => !isBlank(cell));
  if (filledCells.some((cell) => Number.isFinite(amountOf(cell, below.decimal)) || isTime(cell))) return false;
  const units: string[] = [];
  for (const [index, cell] of row.entries()) {
    if (isBlank(cell)) continue;
    const { filled, amounts } = columnOf(below, index);
    if (filled.includes(cell)) return false;
    if (amounts.length > 0 || (filled.length > 0 && filled.every(isTime))) units.push(cell);
  }
  const isAlone = row.length > 1 && units.length > 0 && units.length === filledCells.length;
  return units.some((cell) => UNIT.test(cell)) || new Set(units).size > 1 || (isAlone && row.length > units.length);
}
