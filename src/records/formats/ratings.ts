import { usageError } from '../../base/errors.js';
import { toNumber } from '../features/numbers.js';

const COLUMNS = ['user', 'item', 'rating'];
export const RATING_COLUMN_NAMES = {
  user: /^(user|customer)[ _.-]?(id)?$/i,
  item: /^((item|movie|product|book|song)[ _.-]?(id)?|isbn)$/i,
  rating: /^(rating|score|stars|book-rating)$/i,
};
export const RATING_COLUMN_PREFIXES = [
  /^(user|customer)/i,
  /^(item|movie|product|book|song|isbn)/i,
  /^(rating|score|stars|book-rating)/i,
];
/** A scale of half stars from 0 to 10 has this many levels. */
const MAX_LEVELS = 21;

/** Whether rows without a header hold two ids, a rating on a small scale, and optionally an epoch time. */
function hasRatingCells(rows: string[][]): boolean {
  const width = rows[0]?.length;
  if ((width !== 3 && width !== 4) || rows.some((row) => row.length !== width)) return false;
  const column = (index: number): string[] => rows.map((row) => row[index]);
  const isBinary = (cells: string[]): boolean => cells.every((cell) => /^([+-]?[01](\.0*)?|[a-z]+)$/i.test(cell));
  const areIds = (cells: string[]): boolean => cells.every((cell) => /^[\w-]+$/.test(cell));
  const levels = [...new Set(column(2))];
  const isScale =
    levels.length <= MAX_LEVELS &&
    !isBinary(levels) &&
    levels.map(toNumber).every((level) => level >= 0 && level <= 10 && Number.isInteger(2 * level));
  if (!isScale || !areIds(column(0)) || !areIds(column(1))) return false;
  if (width === 4) return column(3).every((cell) => /^\d{9,13}$/.test(cell));
  return !isBinary(column(0)) && new Set(column(1)).size > levels.length;
}

/** Whether a table holds (user, item, rating) triples. A `label` that the user chose can rule that out. */
export function looksLikeRatings(
  header: string[] | undefined,
  body: string[][],
  delimiter: string,
  label: string | undefined,
): boolean {
  if (delimiter === '::') return true;
  if (!header) return (label === undefined || (label === '3' && body[0]?.length === 4)) && hasRatingCells(body);
  return (
    header.length <= 4 && !label && RATING_COLUMN_PREFIXES.every((pattern, index) => pattern.test(header[index] ?? ''))
  );
}

/**
 * Names the columns user, item and rating. It follows the header if that identifies them, and otherwise uses that
 * order.
 */
export function ratingColumns(header: string[] | undefined, width: number, place: string): string[] {
  if (width < 2) throw usageError(`${place}: ratings need a user, an item and a rating on each line. Check --format.`);
  const [user, item, rating] = RATING_COLUMN_PREFIXES.map(
    (pattern) => header?.findIndex((name) => pattern.test(name)) ?? -1,
  );
  const firstOther =
    header?.findIndex((name, index) => index !== user && index !== item && !/time|date/i.test(name)) ?? -1;
  const ratingPosition = rating >= 0 ? rating : firstOther;
  const positions = user >= 0 && item >= 0 ? [user, item, ratingPosition] : [0, 1, 2];
  return Array.from(
    { length: width },
    (_, index) => COLUMNS[positions.indexOf(index)] ?? (index === 3 ? 'time' : String(index + 1)),
  );
}
