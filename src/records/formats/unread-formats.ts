import { usageError } from '../../base/errors.js';
import type { InputConfig } from '../settings.js';

/* Recognises the formats that are not read. Most would otherwise pass for a table, and train a meaningless model. */

const HEAD_BYTES = 16 << 10;
/** Text has next to no control characters, and random bytes have about one in ten. */
const MAX_CONTROL_SHARE = 0.05;
const MIN_CONTROL_BYTES = 8;
/** A log that was truncated while it was open starts with zeros, and goes on as text. */
const HOLE = /^\0{64,}/;

const CONVERT = 'Save the table as CSV, JSON Lines or Parquet';
const UNPACK = 'Unpack it first';

interface UnreadFormat {
  kind: string;
  remedy: string;
  /** `head` has one character for each byte. */
  matches(head: string): boolean;
}

function bySignature(kind: string, remedy: string, signatures: string[], offset = 0): UnreadFormat {
  return { kind, remedy, matches: (head) => signatures.some((signature) => head.startsWith(signature, offset)) };
}

function byPattern(kind: string, remedy: string, ...patterns: RegExp[]): UnreadFormat {
  return { kind, remedy, matches: (head) => patterns.every((pattern) => pattern.test(head)) };
}

function isBinary(head: string): boolean {
  let controls = 0;
  for (let at = 0; at < head.length; at++) {
    const byte = head.charCodeAt(at);
    // Hive separates cells, items and keys by the bytes 1 to 3, and 9 to 13 are white space.
    if (byte === 0 || (byte > 3 && byte < 9) || (byte > 13 && byte < 27)) controls++;
  }
  return controls >= MIN_CONTROL_BYTES && controls > MAX_CONTROL_SHARE * head.length;
}

/** ORC's signature is three plain letters, with which the first name of a header may start too. */
const isOrc = (head: string): boolean => head.startsWith('ORC') && head.slice(0, 200).includes('\0');

function isArff(head: string): boolean {
  const lines = head.split(/[\r\n]+/).filter((line) => /\S/.test(line));
  const first = lines.find((line) => !/^\s*%/.test(line));
  // The comments may fill the whole head.
  return first === undefined
    ? head.length === HEAD_BYTES && lines.length > 1
    : /^\s*@(relation|attribute)\s/i.test(first);
}

/** A rule of dashes and bars lies under the header. Single dashes would be a row of missing values. */
function isMarkdown(head: string): boolean {
  const lines = head.split(/\r?\n/, 30);
  const header = lines.findIndex((line) => line.includes('|'));
  const rule = lines[header + 1] ?? '';
  return header >= 0 && /^[-:| ]+$/.test(rule) && rule.includes('|') && /--|:-|-:/.test(rule);
}

const pipeThrough = (program: string): string => `Pipe it in: ${program} -dc FILE | freshet train -`;

/** No schema or module can read these, and their first eight bytes identify them. */
const FILE_FORMATS: UnreadFormat[] = [
  bySignature('a zip archive or a spreadsheet', 'Unpack it, or save it as CSV', ['PK\x03\x04']),
  bySignature('compressed with zstd', pipeThrough('zstd'), ['\x28\xb5\x2f\xfd']),
  bySignature('compressed with xz', pipeThrough('xz'), ['\xfd7zXZ']),
  byPattern('compressed with bzip2', pipeThrough('bzip2'), /^BZh\d1AY/),
  bySignature('a model file or a checkpoint', 'Give the data after the model', ['FRESHET']),
];

const BINARY_FORMATS: UnreadFormat[] = [
  bySignature('an Arrow or Feather file', CONVERT, ['ARROW1\0', 'FEA1\0']),
  bySignature('an Arrow stream', CONVERT, ['\xff\xff\xff\xff']),
  { kind: 'an ORC file', remedy: CONVERT, matches: isOrc },
  bySignature('a Python pickle', CONVERT, ['\x80\x02', '\x80\x03', '\x80\x04', '\x80\x05']),
  bySignature('a NumPy .npy file', CONVERT, ['\x93NUMPY']),
  bySignature('an HDF5 file', CONVERT, ['\x89HDF\r\n']),
  bySignature('a MATLAB file', CONVERT, ['MATLAB 5.0 MAT', 'MATLAB 7.3 MAT']),
  bySignature('an R data file', CONVERT, ['RDX2\n', 'RDX3\n', 'X\n\0\0\0']),
  bySignature('a Stata file', CONVERT, ['<stata_dta>']),
  bySignature('an SPSS file', CONVERT, ['$FL2@(#)', '$FL3@(#)']),
  bySignature('a SAS file', CONVERT, ['HEADER RECORD*******', `${'\0'.repeat(12)}\xc2\xea\x81\x60`]),
  bySignature('an SQLite database', CONVERT, ['SQLite format 3\0']),
  { kind: 'a DuckDB database', remedy: CONVERT, matches: (head) => head.startsWith('DUCK', 8) && isBinary(head) },
  bySignature('an Excel .xls workbook', 'Save it as CSV', ['\xd0\xcf\x11\xe0']),
  bySignature('a PDF document', CONVERT, ['%PDF-']),
  bySignature('a tar archive', UNPACK, ['ustar\0', 'ustar  \0'], 257),
  bySignature('a 7z archive', UNPACK, ['7z\xbc\xaf']),
  bySignature('a RAR archive', UNPACK, ['Rar!\x1a']),
  bySignature('compressed with lz4', UNPACK, ['\x04\x22\x4d\x18']),
  bySignature('compressed with snappy', UNPACK, ['\xff\x06\0\0sNaPpY']),
  {
    kind: 'binary data that starts like Confluent’s wire format',
    remedy: 'For Avro or Protobuf records, set input.registry.url',
    matches: (head) => head.length > 5 && head.startsWith('\0\0'),
  },
  {
    kind: 'binary data',
    remedy: 'For Avro or Protobuf records, set input.schema or input.registry. Save other data as CSV or JSON Lines',
    matches: isBinary,
  },
];

const TEXT_FORMATS: UnreadFormat[] = [
  bySignature('a Git LFS pointer', 'Fetch the data with "git lfs pull"', ['version https://git-lfs.']),
  bySignature('a Matrix Market file', 'Save the matrix as LIBSVM text', ['%%MatrixMarket']),
  { kind: 'an ARFF file', remedy: 'Save it as CSV', matches: isArff },
  byPattern(
    'HTML',
    'If a download gave this page, fetch the data again. Save a table in it as CSV',
    /^\s*(<!--[^>]*>\s*)?<(!doctype html|html|head|body|table)[\s>]/i,
  ),
  byPattern(
    'XML',
    CONVERT,
    /^\s*(<\?xml\s|<!--|<([a-z][\w:.-]*)(\s[^<>]*)?>\s*<[a-z!]|<[a-z][\w:.-]*\s+[\w:.-]+=["'])/i,
  ),
  { kind: 'a Markdown table', remedy: 'Save it as CSV', matches: isMarkdown },
  byPattern('a table drawn by a database client', 'Export the result as CSV', /^(.*\r?\n){0,3}?\+(-+\+)+\r?\n\|/),
  byPattern(
    'an SQL dump',
    'Load it into a database, and export the table as CSV',
    /^\s*(--|\/\*|(begin|create|drop|insert|pragma|set|start|use)\b)/i,
    /^(create table\s.*\(|insert into\s.*\bvalues\b|copy\s.*\sfrom stdin;|-- \w+ (database )?dump\b)/im,
  ),
  byPattern('YAML', 'Save the records as JSON Lines', /^(---\s*\n)?- [\w"']+: .*\r?\n {2}[\w"']+:\s/),
];

function refusalOf({ kind, remedy }: UnreadFormat, place: string): Error {
  return usageError(`${place} is ${kind}, which cannot be read as data. ${remedy}.`);
}

/** Throws if a file cannot be read under any settings. */
export function refuseUnreadFile(head: Buffer, name: string): void {
  const start = head.toString('latin1', 0, 8);
  const format = FILE_FORMATS.find(({ matches }) => matches(start));
  if (format) throw refusalOf(format, name);
}

/** This many of a topic's values are examined. */
const MAX_EXAMINED = 50;

/** Throws if a file, or most values of a topic, are in a format that is not read. */
export function refuseUnreadFormat(values: Buffer[], { columns, delimiter }: InputConfig, place: string): void {
  // A table's first cell may hold markup or SQL, and these settings say that the text is a table.
  const formats = columns || delimiter ? BINARY_FORMATS : [...BINARY_FORMATS, ...TEXT_FORMATS];
  const stride = Math.ceil(values.length / MAX_EXAMINED);
  const heads = values
    .filter((_, index) => index % stride === 0)
    .map((value) => value.toString('latin1', 0, HEAD_BYTES).replace(HOLE, ''));
  const found = heads.map((head) => formats.find(({ matches }) => matches(head)));
  const format = found.find((one) => one && found.filter((other) => other === one).length > heads.length / 2);
  if (format) throw refusalOf(format, place);
}
