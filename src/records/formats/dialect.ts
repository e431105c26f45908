import { quote, usageError } from '../../base/errors.js';
import { foldName } from '../features/columns.js';
import { BOOLEAN_WORDS } from '../features/labels.js';
import { MissingValues } from '../features/missing.js';
import { NON_FINITE, toNumber } from '../features/numbers.js';
import { parseTime } from '../features/times.js';
import type { InputConfig } from '../settings.js';
import type { Layout } from '../spec.js';
import { Cells, plainNumber } from './delimited.js';
import { Framer } from './framing.js';

const DELIMITERS = ['\t', ';', '|', ',', '::'];
const SAMPLE_ROWS = 1000;
/** Enough to choose a delimiter by; only the chosen one reads the whole sample. */
const TRIAL_ROWS = 100;
const MAX_TITLE_ROWS = 30;
const MARKED_NUMBER = /^[+-]?\d+[,.\s]/;
const missing = new MissingValues();

/** The first rows of delimited text, split into cells. */
export interface Table {
  delimiter: string;
  rows: string[][];
  /** The commonest number of cells. */
  width: number;
}

function splitRows(text: Buffer, delimiter: string, lineEnd: number, most: number): Table {
  const framer = new Framer({ kind: 'lines', delimiter, lineEnd }, text.length);
  framer.push(text, true);
  const cells = new Cells(delimiter);
  const { starts, ends, count } = framer.spans;
  const rows = Array.from({ length: Math.min(count, most) }, (_, row) => {
    try {
      return cells.texts(framer.bytes, starts[row], ends[row]);
    } catch {
      return [framer.bytes.text(starts[row], ends[row])];
    }
  });
  const tally = new Map<number, number>();
  for (const row of rows) tally.set(row.length, (tally.get(row.length) ?? 0) + 1);
  // Weighted by width, so that a few short title rows cannot outvote a small table.
  const [[width] = [1]] = [...tally].sort((a, b) => b[1] * Math.min(b[0], 4) - a[1] * Math.min(a[0], 4) || b[0] - a[0]);
  return { delimiter, rows, width };
}

const isNumber = (text: string): boolean =>
  !Number.isNaN(toNumber(text)) ||
  NON_FINITE.test(text) ||
  (plainNumber(text, ',') ?? plainNumber(text, '.')) !== undefined;

/** Splits with the delimiter that gives the most rows of one width; then, the one that leaves the cleanest cells. */
export function splitTable(text: Buffer, lineEnd: number, declared: InputConfig['delimiter']): Table {
  if (declared) return splitRows(text, declared === 'tab' ? '\t' : declared, lineEnd, SAMPLE_ROWS);
  const merit = ({ rows, width }: Table): number => {
    if (width < 2) return 0;
    const cells = rows.flat();
    const clean = cells.filter((cell) => !/[\t;|,"]|::/.test(cell) || isNumber(cell)).length / cells.length;
    return rows.filter((row) => row.length === width).length / rows.length + 0.3 * clean;
  };
  const trial = text.subarray(0, 256 * 1024);
  const merits = DELIMITERS.map((delimiter) =>
    trial.includes(delimiter) ? merit(splitRows(trial, delimiter, lineEnd, TRIAL_ROWS)) : 0,
  );
  const best = Math.max(...merits);
  if (best > 0) return splitRows(text, DELIMITERS[merits.indexOf(best)], lineEnd, SAMPLE_ROWS);
  // Spaces also part words, so they count only where every row agrees.
  const spaced = splitRows(text, ' ', lineEnd, SAMPLE_ROWS);
  const isEven = spaced.rows.every((row) => row.length === spaced.width && !row.slice(0, -1).includes(''));
  return isEven && spaced.width > 2 ? spaced : splitRows(text, ',', lineEnd, SAMPLE_ROWS);
}

/** Whether more than four in five pass. It stops once too many have failed. */
function isMostly(cells: string[], test: (cell: string) => boolean): boolean {
  let left = cells.length;
  return left > 0 && cells.every((cell) => test(cell) || --left > 0.8 * cells.length);
}

/** For each cell: above 0 where it reads as a name for the cells below it, and below 0 where it reads as one of them. */
function headerVotes(row: string[], body: string[][]): number[] {
  // pandas numbers the columns that have no names.
  if (row.length > 2 && row.every((cell, index) => cell === String(index))) {
    const isOrdinary = body.some((other) => other[0] === '0' && other[1] === '1' && other[2] === '2');
    if (!isOrdinary && (row.length > 4 || body.some((other) => other.some((cell) => !/^\d*$/.test(cell))))) return [1];
  }
  const isData = (cell: string): boolean =>
    isNumber(cell) || BOOLEAN_WORDS.has(cell.toLowerCase()) || !Number.isNaN(parseTime(cell, true));
  return row.map((cell, index) => {
    if (missing.has(cell)) return 0;
    const below = body.map((other) => other[index] ?? '').filter((other) => !missing.has(other));
    if (isNumber(cell) || below.includes(cell)) return -1;
    if (isMostly(below, isData)) return isData(cell) && below.some((other) => !isNumber(other)) ? -1 : 1;
    // Names are short, and prose in the first row is a record like the others.
    if (cell.split(' ', 9).length > 8) return -0.5;
    return new Set(below).size < below.length / 2 ? 0.5 : 0;
  });
}

/**
 * The index of the header among the rows, or -1. `columns` holds names that the user or a stored model expects, and
 * `labels` those that the label may have.
 */
export function findHeader(
  { rows, width }: Table,
  declared: boolean | undefined,
  columns: string[],
  labels: string[],
): number {
  if (declared === false) return -1;
  const names = new Set([...columns, ...labels].filter((name) => !isNumber(name)).map(foldName));
  const filled = (row: string[]): number => row.filter(Boolean).length;
  let best = { index: -1, merit: 0 };
  let firstFull = -1;
  for (const [index, row] of rows.slice(0, MAX_TITLE_ROWS).entries()) {
    if (Math.abs(row.length - width) > 1 || filled(row) < Math.min(2, width)) continue;
    if (firstFull < 0 && filled(row) > width / 2) firstFull = index;
    const body = rows.slice(index + 1, index + 1 + TRIAL_ROWS);
    const isHit = row.map((cell) => names.has(foldName(cell)) && !body.some((other) => other.includes(cell)));
    const hits = isHit.filter(Boolean).length;
    const cellVotes = headerVotes(row, body);
    const votes = cellVotes.reduce((sum, vote) => sum + vote, 0);
    // An expected name above numbers or repeating values settles it, though the other names may be years or indices.
    const isSettled = isHit.some((hit, at) => hit && cellVotes[at] > 0 && (row[at].length > 1 || cellVotes[at] === 1));
    if (votes <= 0 && !isSettled && (hits === 0 || votes < -hits)) {
      // A full row of data ends the search: nothing below it can be the header.
      if (row.length === width && filled(row) > width / 2) break;
      continue;
    }
    // A blank first name stands above row numbers, and must not lose to the first row of data.
    const merit = hits + (new Set(row.filter(Boolean)).size + Number(row[0] === '' || row.length < width)) / width;
    if (merit > best.merit) best = { index, merit };
  }
  return best.index < 0 && declared ? Math.max(0, firstFull) : best.index;
}

/** The title rows above a table without a header: one text each, over a column of numbers. */
export function countTitles({ rows, width }: Table): number {
  const isTitle = ([first, ...rest]: string[]): boolean =>
    !isNumber(first) && !missing.has(first) && !rest.some(Boolean);
  const titles = rows.slice(0, MAX_TITLE_ROWS).findIndex((row) => row.some(Boolean) && !isTitle(row));
  const below = rows.slice(titles, titles + TRIAL_ROWS);
  return width > 2 && titles > 0 && below.every(([first]) => isNumber(first)) ? titles : 0;
}

/** Names for the cells of the rows below a header. Blank ones go by position, and repeated ones are told apart. */
export function namesFromHeader(header: string[], body: string[][], width: number): string[] {
  const names = [...header];
  while (names.length > 1 && names.at(-1) === '' && body.every((row) => !row[names.length - 1])) names.pop();
  // R writes no name above its row names.
  const lacksFirstName =
    header.length === width - 1 && body.every((row) => row.length !== width || row[width - 1] !== '');
  if (lacksFirstName) names.unshift('');
  const seen = new Set<string>();
  return names.map((written, index) => {
    let name = written.replace(/^#\s*(?=\S)/, index === 0 ? '' : '$&') || (index === 0 ? ROW_NAMES : String(index + 1));
    if (seen.has(foldName(name))) name = `${name} (${index + 1})`;
    seen.add(foldName(name));
    return name;
  });
}

/** The name of a first column without one, where pandas and R write their row numbers. It is not learned from. */
export const ROW_NAMES = '(row)';

/** Finds the decimal mark, where numbers are not plain. Where the rows leave it open, it is the one `learned` with. */
export function findDecimal(
  rows: string[][],
  delimiter: string,
  learned: Layout['decimal'],
  place: string,
): Layout['decimal'] {
  const width = Math.max(0, ...rows.map((row) => row.length));
  const evidence = { comma: 0, point: 0, grouped: 0, unclear: '' };
  for (let index = 0; index < width; index++) {
    if (!rows.some((row) => MARKED_NUMBER.test(row[index] ?? ''))) continue;
    const cells = rows.map((row) => row[index] ?? '').filter((cell) => !missing.has(cell));
    if (cells.filter(isNumber).length < 0.75 * cells.length) continue;
    const marked = cells.filter((cell) => MARKED_NUMBER.test(cell));
    for (const cell of marked) {
      const isPlain = !Number.isNaN(toNumber(cell));
      const withComma = plainNumber(cell, ',') !== undefined;
      const withPoint = isPlain || plainNumber(cell, '.') !== undefined;
      if (withComma !== withPoint) evidence[withComma ? 'comma' : 'point']++;
      if (withPoint && !isPlain) evidence.grouped++;
      if (withComma && withPoint && cell.includes(',')) evidence.unclear = cell;
    }
  }
  if (evidence.comma > evidence.point) return ',';
  if (evidence.point === 0 && learned) return learned;
  if (evidence.point > 0 || !evidence.unclear) return evidence.grouped > 0 ? '.' : undefined;
  if (delimiter === ';') return ',';
  throw usageError(
    `${place}: ${quote(evidence.unclear)} could hold a decimal comma or a mark for thousands. Set input.decimal to "," or ".".`,
  );
}
