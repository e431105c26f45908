import { quote, usageError } from '../../base/errors.js';
import { mayBeAddress, POINT_BEFORE_THREE_DIGITS, parseAmount, pointsMarkThousands } from '../features/amounts.js';
import { foldName } from '../features/column-names.js';
import { readsValuesByColumn } from '../features/hash.js';
import { BOOLEAN_WORDS } from '../features/labels.js';
import { isPlaceholder, MissingValues } from '../features/missing.js';
import { NON_FINITE, toNumber } from '../features/numbers.js';
import { parseWrittenTime } from '../features/time-spellings.js';
import type { InputConfig } from '../settings.js';
import type { Layout, ModelSpec } from '../spec.js';
import { Cells, plainNumber } from './delimited.js';
import { Framer } from './framing.js';

/* Detects the dialect of delimited text from a sample: its delimiter, header, title rows and decimal mark. */

const DELIMITERS = ['\t', ';', '|', ',', '::'];
const SAMPLE_ROWS = 1000;
/** This many rows are enough to compare delimiters. Only the chosen delimiter splits the whole sample. */
const PROBE_ROWS = 100;
const MAX_TITLE_ROWS = 30;
const MARKED_NUMBER = /^[+-]?\d+[,.\s]/;
const missing = new MissingValues();

/** The first rows of delimited text, split into cells. */
export interface SampleTable {
  delimiter: string;
  rows: string[][];
  /** The commonest number of cells. */
  width: number;
}

function splitRows(text: Buffer, delimiter: string, lineEnd: number, maxRows: number): SampleTable {
  const framer = new Framer({ kind: 'lines', delimiter, lineEnd }, text.length);
  framer.push(text, true);
  const cells = new Cells(delimiter);
  const { starts, ends, count } = framer.spans;
  const rows = Array.from({ length: Math.min(count, maxRows) }, (_, row) => {
    try {
      return cells.texts(framer.bytes, starts[row], ends[row]);
    } catch {
      return [framer.bytes.text(starts[row], ends[row])];
    }
  });
  const tally = new Map<number, number>();
  for (const row of rows) tally.set(row.length, (tally.get(row.length) ?? 0) + 1);
  // Counts are weighted by width, so that a few short title rows cannot outvote a small table.
  const [[width] = [1]] = [...tally].sort((a, b) => b[1] * Math.min(b[0], 4) - a[1] * Math.min(a[0], 4) || b[0] - a[0]);
  return { delimiter, rows, width };
}

const isNumber = (text: string): boolean =>
  !Number.isNaN(toNumber(text)) ||
  NON_FINITE.test(text) ||
  (plainNumber(text, ',') ?? plainNumber(text, '.')) !== undefined;

/** Splits with the delimiter that gives the most rows of equal width and leaves the fewest other delimiters in cells. */
export function splitTable(text: Buffer, lineEnd: number, declared: InputConfig['delimiter']): SampleTable {
  if (declared) return splitRows(text, declared === 'tab' ? '\t' : declared, lineEnd, SAMPLE_ROWS);
  const score = ({ rows, width }: SampleTable): number => {
    if (width < 2) return 0;
    const cells = rows.flat();
    const clean = cells.filter((cell) => !/[\t;|,"]|::/.test(cell) || isNumber(cell)).length / cells.length;
    return rows.filter((row) => row.length === width).length / rows.length + 0.3 * clean;
  };
  const probe = text.subarray(0, 256 * 1024);
  const scores = DELIMITERS.map((delimiter) =>
    probe.includes(delimiter) ? score(splitRows(probe, delimiter, lineEnd, PROBE_ROWS)) : 0,
  );
  const best = Math.max(...scores);
  if (best > 0) return splitRows(text, DELIMITERS[scores.indexOf(best)], lineEnd, SAMPLE_ROWS);
  // Spaces also separate words, so a space is the delimiter only if every row then has the same width.
  const spaced = splitRows(text, ' ', lineEnd, SAMPLE_ROWS);
  const isEven = spaced.rows.every((row) => row.length === spaced.width && !row.slice(0, -1).includes(''));
  return isEven && spaced.width > 2 ? spaced : splitRows(text, ',', lineEnd, SAMPLE_ROWS);
}

/** Whether more than 80% of the cells pass the test. It returns as soon as too many have failed. */
function isMostly(cells: string[], test: (cell: string) => boolean): boolean {
  let possible = cells.length;
  for (const cell of cells) {
    if (!test(cell)) possible--;
    if (possible <= 0.8 * cells.length) return false;
  }
  return cells.length > 0;
}

/**
 * Returns a vote for each cell: positive if it looks like a name for the cells below it, negative if it looks like
 * data.
 */
function headerVotes(row: string[], body: string[][]): number[] {
  // pandas numbers the columns that have no names.
  if (row.length > 2 && row.every((cell, index) => cell === String(index))) {
    const isOrdinary = body.some((other) => other[0] === '0' && other[1] === '1' && other[2] === '2');
    if (!isOrdinary && (row.length > 4 || body.some((other) => other.some((cell) => !/^\d*$/.test(cell))))) return [1];
  }
  const isData = (cell: string): boolean =>
    isNumber(cell) ||
    BOOLEAN_WORDS.has(cell.toLowerCase()) ||
    parseAmount(cell) !== undefined ||
    !Number.isNaN(parseWrittenTime(cell, true));
  return row.map((cell, index) => {
    if (isPlaceholder(cell)) return 0;
    const below = body.map((other) => other[index] ?? '').filter((other) => !isPlaceholder(other));
    if (isNumber(cell) || below.includes(cell)) return -1;
    if (isMostly(below, isData)) return isData(cell) && below.some((other) => !isNumber(other)) ? -1 : 1;
    // Column names are short, so a long phrase is data.
    if (cell.split(' ', 9).length > 8) return -0.5;
    return new Set(below).size < below.length / 2 ? 0.5 : 0;
  });
}

/**
 * Returns the index of the header row, or -1. `columns` holds the names that the user or a stored model expects, and
 * `labels` holds the possible names of the label.
 */
export function findHeader(
  { rows, width }: SampleTable,
  declared: boolean | undefined,
  columns: string[],
  labels: string[],
): number {
  if (declared === false) return -1;
  const names = new Set([...columns, ...labels].filter((name) => !isNumber(name)).map(foldName));
  const filled = (row: string[]): number => row.filter(Boolean).length;
  let best = { index: -1, score: 0 };
  let firstFull = -1;
  for (const [index, row] of rows.slice(0, MAX_TITLE_ROWS).entries()) {
    if (Math.abs(row.length - width) > 1 || filled(row) < Math.min(2, width)) continue;
    if (firstFull < 0 && filled(row) > width / 2) firstFull = index;
    const body = rows.slice(index + 1, index + 1 + PROBE_ROWS);
    const isHit = row.map((cell) => names.has(foldName(cell)) && !body.some((other) => other.includes(cell)));
    const hits = isHit.filter(Boolean).length;
    const cellVotes = headerVotes(row, body);
    const votes = cellVotes.reduce((sum, vote) => sum + vote, 0);
    // An expected name above numbers or repeating values proves a header, even if other names are years or indices.
    const isCertain = isHit.some(
      (hit, column) => hit && cellVotes[column] > 0 && (row[column].length > 1 || cellVotes[column] === 1),
    );
    if (votes <= 0 && !isCertain && (hits === 0 || votes < -hits)) {
      // A full row of data ends the search: nothing below it can be the header.
      if (row.length === width && filled(row) > width / 2) break;
      continue;
    }
    // A blank first name stands above row numbers, and must not lose to the first row of data.
    const score = hits + (new Set(row.filter(Boolean)).size + Number(row[0] === '' || row.length < width)) / width;
    if (score > best.score) best = { index, score };
  }
  return best.index < 0 && declared ? Math.max(0, firstFull) : best.index;
}

/** Counts the title rows above a table without a header. A title is a lone text cell above a column of numbers. */
export function countTitles({ rows, width }: SampleTable): number {
  const isTitle = ([first, ...rest]: string[]): boolean =>
    !isNumber(first) && !missing.has(first) && !rest.some(Boolean);
  const titles = rows.slice(0, MAX_TITLE_ROWS).findIndex((row) => row.some(Boolean) && !isTitle(row));
  const below = rows.slice(titles, titles + PROBE_ROWS);
  return width > 2 && titles > 0 && below.every(([first]) => isNumber(first)) ? titles : 0;
}

/** Returns the column names in a header. A blank name becomes its position, and a repeated name has its position added. */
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

/** Names an unnamed first column, in which pandas and R write row numbers. That column gives no features. */
export const ROW_NAMES = '(row)';

/** What the numbers of a table show about its decimal mark. */
interface MarkEvidence {
  /** The counts of the cells that only one mark can explain. */
  comma: number;
  point: number;
  /** The count of the cells that have thousands marks, if the decimal mark is a point. */
  grouped: number;
  /** A cell such as 2,400, and one such as 2.400. */
  unclearComma?: string;
  unclearPoint?: string;
}

/** Returns the cells of each column of numbers that has a mark in some cell. */
function markedColumns(rows: string[][], isMissing: (cell: string) => boolean): string[][] {
  const width = Math.max(0, ...rows.map((row) => row.length));
  return Array.from({ length: width }, (_, index) => index)
    .filter((index) => rows.some((row) => MARKED_NUMBER.test(row[index] ?? '')))
    .map((index) => rows.map((row) => row[index] ?? '').filter((cell) => !isMissing(cell)))
    .filter((cells) => cells.filter(isNumber).length >= 0.75 * cells.length);
}

function evidenceIn(columns: string[][]): MarkEvidence {
  const evidence: MarkEvidence = { comma: 0, point: 0, grouped: 0 };
  for (const cell of columns.flat().filter((one) => MARKED_NUMBER.test(one))) {
    const isPlain = !Number.isNaN(toNumber(cell));
    const withComma = plainNumber(cell, ',') !== undefined;
    const withPoint = isPlain || plainNumber(cell, '.') !== undefined;
    if (withComma !== withPoint) evidence[withComma ? 'comma' : 'point']++;
    if (withPoint && !isPlain) evidence.grouped++;
    if (withComma && withPoint && cell.includes(',')) evidence.unclearComma = cell;
    if (POINT_BEFORE_THREE_DIGITS.test(cell)) evidence.unclearPoint = cell;
  }
  return evidence;
}

/** Whether a model learned fractions with a decimal point from a table with this delimiter. */
const knowsDecimalPoints = (spec: ModelSpec | undefined, delimiter: string): boolean =>
  spec?.layout.delimiter === delimiter && spec.columns.some(({ kind, whole }) => kind === 'number' && !whole);

/** Returns the decimal mark if numbers are localised. If the rows are ambiguous, the model's own mark is used. */
export function findDecimal(
  rows: string[][],
  delimiter: string,
  spec: ModelSpec | undefined,
  place: string,
): Layout['decimal'] {
  const isCurrentEncoding = !spec || readsValuesByColumn(spec);
  const columns = isCurrentEncoding
    ? markedColumns(rows, isPlaceholder).filter((cells) => !cells.every(mayBeAddress))
    : markedColumns(rows, (cell) => missing.has(cell));
  const { comma, point, grouped, unclearComma, unclearPoint } = evidenceIn(columns);
  const pointIfGrouped = grouped > 0 ? '.' : undefined;
  if (comma > point) return ',';
  if (point > 0) return pointIfGrouped;
  if (spec?.layout.delimiter === delimiter && spec.layout.decimal) return spec.layout.decimal;
  // Spreadsheets separate cells by semicolons where the decimal mark is a comma.
  const hasSemicolons = delimiter === ';';
  const unclear = (cell: string, mark: string): Error =>
    usageError(
      `${place}: ${quote(cell)} could hold a decimal ${mark} or a mark for thousands. Set input.decimal to "," or ".".`,
    );
  if (unclearComma && hasSemicolons) return ',';
  if (unclearComma) throw unclear(unclearComma, 'comma');
  if (!unclearPoint || !isCurrentEncoding) return pointIfGrouped;
  if (columns.some((cells) => pointsMarkThousands(cells, hasSemicolons ? 1 : 3))) return ',';
  if (hasSemicolons && !knowsDecimalPoints(spec, delimiter)) throw unclear(unclearPoint, 'point');
  return pointIfGrouped;
}
