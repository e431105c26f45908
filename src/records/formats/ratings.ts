import { usageError } from '../../base/errors.js';
import { toNumber } from '../features/numbers.js';

const COLUMNS = ['user', 'item', 'rating'];
export const USUAL_NAMES = {
  user: /^(user|customer)[ _.-]?(id)?$/i,
  item: /^((item|movie|product|book|song)[ _.-]?(id)?|isbn)$/i,
  rating: /^(rating|score|stars|book-rating)$/i,
};
export const LOOSE_NAMES = [
  /^(user|customer)/i,
  /^(item|movie|product|book|song|isbn)/i,
  /^(rating|score|stars|book-rating)/i,
];
/** Half stars from 0 to 10. */
const MAX_LEVELS = 21;

/** Without a header: two columns of ids, one with the few levels of a scale, and perhaps an epoch time. */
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

/** Whether a table holds rating triples. `label` is the user's choice, which may say otherwise. */
export function looksLikeRatings(
  header: string[] | undefined,
  body: string[][],
  delimiter: string,
  label: string | undefined,
): boolean {
  if (delimiter === '::') return true;
  if (!header) return (label === undefined || (label === '3' && body[0]?.length === 4)) && hasRatingCells(body);
  return header.length <= 4 && !label && LOOSE_NAMES.every((pattern, at) => pattern.test(header[at] ?? ''));
}

/** Names the cells user, item and rating: by the header where it tells, and otherwise in that order. */
export function ratingColumns(header: string[] | undefined, width: number, place: string): string[] {
  if (width < 2) throw usageError(`${place}: ratings need a user, an item and a rating on each line. Check --format.`);
  const [user, item, rating] = LOOSE_NAMES.map((pattern) => header?.findIndex((name) => pattern.test(name)) ?? -1);
  const firstOther = header?.findIndex((name, at) => at !== user && at !== item && !/time|date/i.test(name)) ?? -1;
  const positions = user >= 0 && item >= 0 ? [user, item, rating >= 0 ? rating : firstOther] : [0, 1, 2];
  return Array.from(
    { length: width },
    (_, index) => COLUMNS[positions.indexOf(index)] ?? (index === 3 ? 'time' : String(index + 1)),
  );
}
