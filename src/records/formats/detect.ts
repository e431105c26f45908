import { quote, usageError } from '../../base/errors.js';
import { ENTRY_OPENING } from '../envelopes/decision-entry.js';
import { rawColumnsOf, rawColumnsRead } from '../expressions/definitions.js';
import { withoutLabel } from '../expressions/label-inputs.js';
import type { Format, InputConfig } from '../settings.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from '../spec.js';
import { countTitles, findDecimal, findHeader, namesFromHeader, type SampleTable, splitTable } from './dialect.js';
import { type Framing, jsonFraming } from './framing.js';
import { looksLikeRatings, ratingColumns } from './ratings.js';
import { decodeText } from './text-encoding.js';
import { refuseUnreadFormat } from './unread-formats.js';
import { VW_WITHOUT_FEATURES } from './vw.js';

const LF = 10;
const CR = 13;

export const LABEL_NAMES = ['label', 'click', 'clicked', 'is_click', 'target', 'class', 'y'];

const series = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => prefix + (index + 1));
const CRITEO_COLUMNS = ['label', ...series('I', 13), ...series('C', 26)];

export interface Detection {
  layout: Layout;
  framing: Framing;
  /** The number of leading records that are not data: title rows and the header. */
  skip: number;
  /** The number of title rows, if no header follows them. */
  titles?: number;
}

export interface DetectionContext {
  input: InputConfig;
  /** The model that the data must fit, if there is one already. */
  spec?: ModelSpec;
  /** Names the data in errors. */
  place: string;
}

/** A line that is one JSON string, with an object inside. A long line may have been cut short. */
export const JSON_IN_STRING =
  /^\s*\[?\s*"(\s|\\+[nrt"])*\{(\s|\\+[nrt])*\\+"([^"\\]|\\.)*\\?("\s*(\]|,\s*("[\s\\nrt]*\{.*)?)?\s*)?$/;
/** The prefix of Confluent's wire format before a line of JSON, as kcat prints a topic. */
const PREFIX_OF_JSON = /(?<=^|\n)\0\0[\s\S]{3}(?=\{)/g;

const SPARSE_SHAPES: [Format, RegExp][] = [
  ['libffm', /^\s*([^\s:,;]+\s+)?(qid:\S+\s+)?([^\s:,;|]+:[^\s:,;|]+:[^\s:,;|]+(\s+|$))+$/],
  ['libsvm', /^\s*([^\s:,;]+\s+)?(qid:\S+\s+)?(\d+:[^\s:,;|]+(\s+|$))+$/],
];

/**
 * VW text has a label, a bar and then words. A bar-separated table has spaces on both sides of its bars, or none
 * before.
 */
function isVw(written: string[]): boolean {
  // An id and a tab may precede the label.
  const lines = written.map((line) => line.replace(/^[^\t|]*\t(?=([-+.\deE]+ +){1,3}[^\s|]* *\|)/, ''));
  const mostLines = (pattern: RegExp): boolean => lines.filter((line) => pattern.test(line)).length > lines.length / 2;
  // A lone word that touches the first bar would be a tag, leaving no label. It is accepted only if it starts with '.
  if (!mostLines(/^\s*([-+.\deE]+\s+){0,3}([^\s|,;]+\s*)?\|[^|]*[ \t][^|\s]/) || mostLines(/^(?!'[^\s|']+\|)[^\s|]+\|/))
    return false;
  const bars = (line: string): number => line.split('|').length - 1;
  const isPaddedTable =
    lines.every((line) => bars(line) === bars(lines[0]) && !/[^\s|]\||\|[^\s|]/.test(line)) &&
    (bars(lines[0]) > 1 || /^\s*[a-z]/i.test(lines[0]));
  return !isPaddedTable || mostLines(/\s[a-z]\w*:-?[\d.]+(\s|$)/i);
}

function guessFormat(text: string, modelFormat: Layout['format'] | undefined): Format | undefined {
  const lines = text
    .split(/[\r\n]+/, 100)
    .map((line) => line.slice(0, 2000))
    .filter((line) => /\S/.test(line) && !/^\s*(#|\/\/|```)/.test(line));
  if (lines.length === 0) return 'libsvm';
  const mostLines = (test: (line: string) => boolean): boolean => lines.filter(test).length >= lines.length / 2;
  if (/^\s*(\[\s*)*(\{\s*["}]|\]\s*$)/.test(lines.slice(0, 3).join('')) || mostLines((line) => /^\s*\{/.test(line)))
    return 'json';
  if (mostLines((line) => JSON_IN_STRING.test(line))) return 'json';
  const withFeatures = lines.filter((line) => !VW_WITHOUT_FEATURES.test(line));
  const hasBars = withFeatures.filter((line) => line.includes('|')).length >= withFeatures.length / 2;
  if (modelFormat === 'vw' ? hasBars : isVw(withFeatures)) return 'vw';
  const featureLines = lines
    .map((line) => line.replace(/#.*/, '').replace(line.length < 2000 ? '' : /\s\S*$/, ''))
    .filter((line) => /\S\s+\S|:/.test(line));
  if (
    featureLines.length === 0 &&
    (modelFormat === 'libsvm' || modelFormat === 'libffm') &&
    mostLines((line) => !/[,;|]/.test(line))
  )
    return modelFormat;
  // A clock time looks like field:index:value, but in a table it is accompanied by cells of other shapes.
  return SPARSE_SHAPES.find(
    ([, shape]) => featureLines.filter((line) => shape.test(line)).length > featureLines.length / 2,
  )?.[0];
}

function isCriteo({ delimiter, rows, width }: SampleTable): boolean {
  const fits = (row: string[]): boolean =>
    row.slice(-26).every((cell) => /^([\da-f]{8})?$/.test(cell)) &&
    row.slice(0, -26).every((cell) => /^(-?\d+)?$/.test(cell));
  return (
    delimiter === '\t' &&
    (width === 40 || width === 39) &&
    rows.slice(0, 50).filter(fits).length > Math.min(50, rows.length) / 2
  );
}

/** Names the columns of a table without a header: by the expected names, with or without the label, or else by position. */
function headerlessColumns(
  width: number,
  expected: string[] | undefined,
  labelled: Pick<ModelSpec, 'declared'>,
  place: string,
): string[] {
  if (!expected) return series('', width);
  const unlabelled = withoutLabel(labelled, expected);
  if (width === expected.length) return expected;
  if (width === unlabelled.length) return unlabelled;
  if (expected.every((name, index) => name === String(index + 1)) && width > expected.length) return series('', width);
  throw usageError(
    `${place}: its rows have ${width} cells and no header, but ${expected.length} columns are expected. Add a header, or correct input.columns.`,
  );
}

function detectTable(text: string, lineEnd: number, { input, spec, place }: DetectionContext): Detection {
  const table = splitTable(Buffer.from(text), lineEnd, input.format === 'criteo' ? 'tab' : input.delimiter);
  const { delimiter, rows, width } = table;
  if (width === 1 && !spec && !input.columns && rows.some(([cell]) => /\S\s+\S/.test(cell))) {
    throw usageError(
      `${place}: its format is not clear from lines such as ${quote(rows[0][0])}. Give --format, or separate the cells by commas, semicolons, tabs, bars or single spaces.`,
    );
  }
  const label = spec?.declared.label ?? input.label;
  const expected = input.columns ?? spec?.layout.columns ?? (spec && rawColumnsOf(spec).map(({ name }) => name));
  const known = [...(expected ?? []), ...input.ignore, ...input.categorical, ...input.numeric];
  known.push(...rawColumnsRead({ declared: input }));
  const headerAt = findHeader(table, input.header, known, label ? [label] : LABEL_NAMES);
  const titles = headerAt < 0 && input.header !== false ? countTitles(table) : 0;
  const body = rows.slice(titles + headerAt + 1);
  const header = headerAt < 0 ? undefined : namesFromHeader(rows[headerAt], body, width);
  let format = input.format === 'auto' ? 'csv' : input.format;
  if (input.format === 'auto' && !input.columns) {
    const isRatings = spec ? spec.layout.format === 'ratings' : looksLikeRatings(header, body, delimiter, input.label);
    if (isRatings) format = 'ratings';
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
  else columns = headerlessColumns(hasSpareCell ? width - 1 : width, expected, spec ?? { declared: input }, place);
  const decimal = input.decimal ?? findDecimal(body, delimiter, spec, place);
  return {
    layout: { format, delimiter, columns, decimal },
    framing: { kind: 'lines', delimiter, lineEnd },
    skip: titles + headerAt + 1,
    titles,
  };
}

/** Returns undefined unless the text is a decision log. Its records are objects, or strings of sparse text. */
function detectDecisionLog(text: string, lineEnd: number): Detection | undefined {
  // A tool may have indented the entries, or put them in an array.
  const entry = [text.replace(/^\s*\[/, ''), ...text.split(/[\r\n]+/, 100)].find((part) => ENTRY_OPENING.test(part));
  if (entry === undefined) return undefined;
  const line = /"record":\s*(?:\{|"((?:[^"\\]|\\.)*))/.exec(entry)?.[1] ?? '{';
  const guess = line.includes('|') ? 'vw' : guessFormat(line, undefined);
  const format = guess && isSparseFormat(guess) ? guess : 'json';
  return { layout: { format, isDecisionLog: true }, framing: jsonFraming(text, lineEnd), skip: 0 };
}

function withoutPrefixes(head: Buffer): Buffer {
  return head[0] === 0 ? Buffer.from(head.toString('latin1').replace(PREFIX_OF_JSON, ''), 'latin1') : head;
}

/** Detects the layout of a file from its first bytes, and refuses a format that is not read. */
export function detect(head: Buffer, expectations: DetectionContext): Detection {
  const text = withoutPrefixes(head);
  refuseUnreadFormat([text], expectations.input, expectations.place);
  return detectText(text, expectations);
}

/** Detects the layout of text from its first bytes. The user's settings take precedence. */
export function detectText(head: Buffer, expectations: DetectionContext): Detection {
  const { input, spec } = expectations;
  const text = decodeText(head);
  const endsLinesWithCr =
    text.split('\r', 50).length > 2 * text.split('\n', 50).length || (!text.includes('\n') && text.includes('\r'));
  const lineEnd = endsLinesWithCr ? CR : LF;
  const decisionLog = detectDecisionLog(text, lineEnd);
  if (decisionLog) return decisionLog;
  let format = input.format === 'auto' ? undefined : input.format;
  if (!input.columns && !input.delimiter) format ??= guessFormat(text, spec?.layout.format);
  if (format === 'json') return { layout: { format }, framing: jsonFraming(text, lineEnd), skip: 0 };
  if (format && isSparseFormat(format)) return { layout: { format }, framing: { kind: 'lines', lineEnd }, skip: 0 };
  return detectTable(text, lineEnd, expectations);
}

export function describeLayout({ format, delimiter, columns, decimal, registered }: Layout): string {
  if (registered) return `${registered.join(' and ') || 'records'} by the schema registry`;
  if (!isDelimitedFormat(format)) return format;
  const decimalNote = decimal === ',' ? ', decimal commas' : '';
  return `${format} (${columns?.length} columns, delimiter ${JSON.stringify(delimiter)}${decimalNote})`;
}
