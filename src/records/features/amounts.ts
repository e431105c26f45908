/* Reads numbers as people and spreadsheets write them: with thousands marks, a currency, a percent sign or brackets. */

export type DecimalMark = '.' | ',';

/** A written amount. Its digits may fit either decimal mark, as those of "1,234" do. */
export interface Amount {
  /** The digits and their marks, as written. */
  digits: string;
  /** The plain number if the decimal mark is a point, and if it is a comma. At least one is set. */
  withPoint: string | undefined;
  withComma: string | undefined;
  /** The decimal mark that is customary for an amount of this form, if there is one. */
  usualMark: DecimalMark | undefined;
  isPercent: boolean;
}

const MAX_LENGTH = 48;
/** Rules out most ids quickly. */
const LETTERS_AMONG_DIGITS = /\d[a-z]+\d/i;
/** The point of "Rs.500" belongs to the currency, and that of "$.50" to the number. */
const PARTS = /^(\D*?)((?:(?<!\p{L})[.,])?\d(?:[\d.,'’\s]*\d)?)(\D*)$/u;
const UNIT = /%|[A-Z]{0,3}\p{Sc}|kr\.?|Fr\.|Rs\.?|zł|Kč|Ft|lei|руб\.?|[元円]/u;
const CURRENCY_CODE = /[A-Z]{3}/;
const SPACED_CURRENCY_CODE = /[A-Z]{3}(?=\s)|(?<=\s)[A-Z]{3}/;
const WITH_POINT = /^(\d*|[1-9]\d{0,2}([,'’\s]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?$/;
const WITH_COMMA = /^(\d*|[1-9]\d{0,2}([.'’\s]\d{3})+)(,\d+)?$/;
/** The sign for each way of writing it, where "0" stands for the digits. */
const SIGNS = new Map([
  ['0', ''],
  ['+0', ''],
  ['-0', '-'],
  ['0-', '-'],
  ['(0)', '-'],
]);
/** A spreadsheet's accounting format writes zero as a dash beside the currency. */
const ACCOUNTING_ZERO = /^\p{Sc}\s*-$|^-\s*\p{Sc}$/u;

let currencyCodes: Set<string> | undefined;

function findUnit(text: string, digits: string): string | undefined {
  const symbol = UNIT.exec(text)?.[0];
  // Beside bare digits, a currency code needs a space, because "AMD64" is a name.
  const code = (/\D/.test(digits) ? CURRENCY_CODE : SPACED_CURRENCY_CODE).exec(text)?.[0];
  if (symbol || !code) return symbol;
  currencyCodes ??= new Set(Intl.supportedValuesOf('currency'));
  return currencyCodes.has(code) ? code : undefined;
}

/** Prices seldom have three decimals, so "$1,234" and "1.234 €" are thousands. Without a currency, a point is decimal. */
function usualMarkOf(digits: string, currencyPlace: 'before' | 'after' | undefined): DecimalMark | undefined {
  if (digits.includes(',')) return currencyPlace === 'before' ? '.' : undefined;
  if (currencyPlace === undefined) return '.';
  return currencyPlace === 'after' ? ',' : undefined;
}

/** Returns undefined for text that is no amount. */
export function parseAmount(written: string): Amount | undefined {
  if (written.length > MAX_LENGTH || LETTERS_AMONG_DIGITS.test(written)) return undefined;
  // NFKC turns full-width digits and the various spaces into ASCII. In "12.-", the dash stands for no cents.
  const text = written
    .normalize('NFKC')
    .replace(/[−–]/g, '-')
    .replace(/(?<=\d)[.,]-/, '');
  const match = PARTS.exec(ACCOUNTING_ZERO.test(text) ? '0' : text);
  if (!match) return undefined;
  const [, before, digits, after] = match;
  const frame = `${before}0${after}`;
  const unit = findUnit(frame, digits);
  const sign = SIGNS.get(frame.replace(unit ?? '', '').replace(/\s/g, ''));
  if (sign === undefined) return undefined;
  const withPoint = WITH_POINT.test(digits) ? sign + digits.replace(/[^\d.]/g, '') : undefined;
  const withComma = WITH_COMMA.test(digits) ? sign + digits.replace(/[^\d,]/g, '').replace(',', '.') : undefined;
  if (withPoint === undefined && withComma === undefined) return undefined;
  const isPercent = unit === '%';
  const unitPlace = unit && before.includes(unit) ? 'before' : 'after';
  const usualMark = usualMarkOf(digits, unit && !isPercent ? unitPlace : undefined);
  return { digits, withPoint, withComma, usualMark, isPercent };
}

export const isAmbiguous = ({ withPoint, withComma }: Amount): boolean =>
  withPoint !== undefined && withComma !== undefined && withPoint !== withComma;

/** How a column's amounts are read. */
export interface AmountStyle {
  /** It decides only between two possible readings, so "12,5" is 12.5 under either mark. */
  decimal?: DecimalMark;
  /** Whether "12%" is 0.12, and not 12. */
  hasFractions?: boolean;
}

/** Rewrites an amount as a plain number. It returns undefined for other text, and if the decimal mark is unclear. */
export function plainAmount(text: string, { decimal, hasFractions }: AmountStyle): string | undefined {
  const amount = parseAmount(text);
  if (!amount) return undefined;
  const mark = decimal ?? amount.usualMark;
  if (mark === undefined && isAmbiguous(amount)) return undefined;
  const plain = mark === ',' ? (amount.withComma ?? amount.withPoint) : (amount.withPoint ?? amount.withComma);
  return amount.isPercent && hasFractions ? `${plain}e-2` : plain;
}

const IP_ADDRESS = /^([12]?\d?\d\.){3}[12]?\d?\d$/;
const PHONE_NUMBER = /^\+\d{1,3}( \d{3}){3}$/;

/** Whether digits in groups of three may be an IP address or a phone number. A column of only those holds no amounts. */
export const mayBeAddress = (text: string): boolean => IP_ADDRESS.test(text) || PHONE_NUMBER.test(text);

/** A number whose point may be a decimal mark or a thousands mark. */
export const POINT_BEFORE_THREE_DIGITS = /^[+-]?[1-9]\d{0,2}\.\d{3}$/;
/** If a program drops trailing zeros, this many numbers all have three decimals only once in 200 columns. */
const TELLING_COUNT = 50;

/**
 * Whether the points in a column such as 950, 2.400 and 12.000 must mark thousands. A program that writes three decimals
 * would write 950.000, and one that drops trailing zeros would write 2.4. A few numbers without a point may be codes for
 * "unknown", so at least `minUnmarked` different ones must occur.
 */
export function pointsMarkThousands(numbers: string[], minUnmarked: number): boolean {
  const marked = numbers.filter((text) => text.includes('.'));
  if (marked.length === 0 || !marked.every((text) => POINT_BEFORE_THREE_DIGITS.test(text))) return false;
  if (numbers.some((text) => /^[+-]?\d{4,}$/.test(text))) return false;
  const unmarked = new Set(numbers.filter((text) => /^[1-9]\d{0,2}$/.test(text)));
  const keepsTrailingZeros = marked.length >= TELLING_COUNT || marked.some((text) => text.endsWith('0'));
  return unmarked.size >= minUnmarked && keepsTrailingZeros;
}
