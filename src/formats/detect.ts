import type { Format, InputConfig } from '../config/schema.js';
import { usageError } from '../errors.js';
import { foldName } from '../features/columns.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from '../features/spec.js';
import { findDecimal, findHeader, namesFromHeader, splitTable, type Table } from './dialect.js';
import { type Framing, jsonFraming } from './framing.js';
import { decodeText } from './text-encoding.js';

export const LABEL_NAMES = ['label', 'click', 'clicked', 'is_click', 'target', 'class', 'y'];

const series = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => prefix + (index + 1));
const CRITEO_COLUMNS = ['label', ...series('I', 13), ...series('C', 26)];
const RATING_COLUMNS = ['user', 'item', 'rating', 'time'];
const RATING_NAMES = [/^(user|customer)/i, /^(item|movie|product|book|song|isbn)/i, /^(rating|score|stars)/i];

export interface Detection {
  layout: Layout;
  framing: Framing;
  /** Records at the start that are not data: titles and the header. */
  skip: number;
}

export interface Expectations {
  input: InputConfig;
  /** The model that the data must fit, if there is one already. */
  spec?: ModelSpec;
  /** Names the data in errors. */
  place: string;
}

const SPARSE_SHAPES: [Format, RegExp][] = [
  ['libffm', /^\s*([^\s:,;]+\s+)?(qid:\S+\s+)?([^\s:,;|]+:[^\s:,;|]+:[^\s:,;|]+(\s+|$))+$/],
  ['libsvm', /^\s*([^\s:,;]+\s+)?(qid:\S+\s+)?(\d+:[^\s:,;|]+(\s+|$))+$/],
];

/** A label part, a bar, and then words; bar-separated tables have no space after a name, or spaces on both sides. */
function isVw(lines: string[]): boolean {
  const shaped = lines.filter((line) => /^\s*([-+.\deE]+\s+){0,3}[^\s|,;]*\s*\|[^|]*[ \t][^|\s]/.test(line));
  if (shaped.length <= lines.length / 2) return false;
  const bars = (line: string): number => line.split('|').length - 1;
  const isEven = lines.every((line) => bars(line) === bars(lines[0]));
  const isTight = lines.every((line) => !/(^|\s)\|/.test(line) && !/^\S+\s+\S*\|/.test(line));
  const isPadded =
    lines.every((line) => !/[^\s|]\||\|[^\s|]/.test(line)) && (bars(lines[0]) > 1 || /^\s*[a-z]/i.test(lines[0]));
  return !(isEven && (isPadded || (isTight && (bars(lines[0]) > 1 || /^[a-z]/i.test(lines[0])))));
}

function guessFormat(text: string): Format | undefined {
  const lines = text
    .split(/[\r\n]+/, 100)
    .map((line) => line.slice(0, 2000))
    .filter((line) => /\S/.test(line) && !/^\s*(#|\/\/|```)/.test(line));
  if (lines.length === 0) return 'libsvm';
  const most = (test: (line: string) => boolean): boolean => lines.filter(test).length >= lines.length / 2;
  if (/^\s*(\[\s*)*(\{\s*["}]|\]\s*$)/.test(lines.slice(0, 3).join('')) || most((line) => /^\s*\{/.test(line)))
    return 'json';
  if (isVw(lines)) return 'vw';
  const featured = lines
    .map((line) => line.replace(/#.*/, '').replace(line.length < 2000 ? '' : /\s\S*$/, ''))
    .filter((line) => /\S\s+\S|:/.test(line));
  // A clock time has the shape of field:index:value, but in a table it comes beside cells of other shapes.
  return SPARSE_SHAPES.find(
    ([, shape]) => featured.filter((line) => shape.test(line)).length > featured.length / 2,
  )?.[0];
}

function isCriteo({ delimiter, rows, width }: Table): boolean {
  const fits = (row: string[]): boolean =>
    row.slice(-26).every((cell) => /^([\da-f]{8})?$/.test(cell)) &&
    row.slice(0, -26).every((cell) => /^(-?\d+)?$/.test(cell));
  return (
    delimiter === '\t' &&
    (width === 40 || width === 39) &&
    rows.slice(0, 50).filter(fits).length > Math.min(50, rows.length) / 2
  );
}

function ratingColumns(header: string[] | undefined, width: number, place: string): string[] {
  if (width < 2) throw usageError(`${place}: ratings need a user, an item and a rating on each line. Check --format.`);
  const found = RATING_NAMES.map((pattern) => header?.findIndex((name) => pattern.test(name)) ?? -1);
  const positions = found[0] >= 0 && found[1] >= 0 ? found : [0, 1, 2];
  return Array.from({ length: width }, (_, index) =>
    positions.includes(index) ? RATING_COLUMNS[positions.indexOf(index)] : index === 3 ? 'time' : String(index + 1),
  );
}

/** Without a header, cells take the names that are expected, with or without the label; or else their positions. */
function headerlessColumns(
  width: number,
  expected: string[] | undefined,
  label: string | undefined,
  place: string,
): string[] {
  if (!expected) return series('', width);
  const unlabelled = expected.filter((name) => foldName(name) !== foldName(label ?? ''));
  if (width === expected.length) return expected;
  if (width === unlabelled.length) return unlabelled;
  if (expected.every((name, index) => name === String(index + 1)) && width > expected.length) return series('', width);
  throw usageError(
    `${place}: its rows have ${width} cells and no header, but ${expected.length} columns are expected. Add a header, or correct input.columns.`,
  );
}

function detectTable(text: string, lineEnd: number, { input, spec, place }: Expectations): Detection {
  const table = splitTable(Buffer.from(text), lineEnd, input.format === 'criteo' ? 'tab' : input.delimiter);
  const { delimiter, rows, width } = table;
  const label = spec?.declared.label ?? input.label;
  const expected = input.columns ?? spec?.layout.columns ?? spec?.columns.map(({ name }) => name);
  const known = [
    ...(expected ?? []),
    ...(label ? [label] : LABEL_NAMES),
    ...input.ignore,
    ...input.categorical,
    ...input.numeric,
  ];
  const headerAt = findHeader(table, input.header, known);
  const body = rows.slice(headerAt + 1);
  const header = headerAt < 0 ? undefined : namesFromHeader(rows[headerAt], body, width);
  let format = input.format === 'auto' ? 'csv' : input.format;
  if (input.format === 'auto' && !input.columns) {
    const namesRatings =
      header &&
      header.length <= 4 &&
      !input.label &&
      RATING_NAMES.every((pattern, at) => pattern.test(header[at] ?? ''));
    if (spec ? spec.layout.format === 'ratings' : delimiter === '::' || namesRatings) format = 'ratings';
    else if (!header && isCriteo(table) && (!spec || spec.layout.format === 'criteo')) format = 'criteo';
  }
  const hasSpareCell =
    !header && width > 2 && body.every((row) => !row[width - 1]) && (!expected || expected.length === width - 1);
  let columns: string[];
  if (format === 'ratings') columns = ratingColumns(header, header?.length ?? width, place);
  else if (format === 'criteo') columns = width === 39 ? CRITEO_COLUMNS.slice(1) : CRITEO_COLUMNS;
  else if (header)
    columns =
      input.columns?.length === header.length && !header.some((name) => input.columns?.includes(name))
        ? input.columns
        : header;
  else columns = headerlessColumns(hasSpareCell ? width - 1 : width, expected, label, place);
  const layout: Layout = { format, delimiter, columns, decimal: input.decimal ?? findDecimal(body, delimiter, place) };
  return { layout, framing: { kind: 'lines', delimiter, lineEnd }, skip: headerAt + 1 };
}

/** Works out how text is laid out from its first bytes, within what the user has declared. */
export function detect(head: Buffer, expectations: Expectations): Detection {
  const { input } = expectations;
  const text = decodeText(head);
  const lineEnd =
    text.split('\r', 50).length > 2 * text.split('\n', 50).length || (!text.includes('\n') && text.includes('\r'))
      ? 13
      : 10;
  const format =
    input.format === 'auto' ? (input.columns || input.delimiter ? undefined : guessFormat(text)) : input.format;
  if (format === 'json') return { layout: { format }, framing: jsonFraming(text, lineEnd), skip: 0 };
  if (format && isSparseFormat(format)) return { layout: { format }, framing: { kind: 'lines', lineEnd }, skip: 0 };
  return detectTable(text, lineEnd, expectations);
}

export function describeLayout({ format, delimiter, columns, decimal }: Layout): string {
  if (!isDelimitedFormat(format)) return format;
  return `${format} (${columns?.length} columns, delimiter ${JSON.stringify(delimiter)}${decimal === ',' ? ', decimal commas' : ''})`;
}
