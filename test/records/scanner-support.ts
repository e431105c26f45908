import fc from 'fast-check';
import { expect } from 'vitest';
import { declare } from '../../src/learning/inference/declarations.js';
import { Parser } from '../../src/records/parser.js';
import { configOf, recordsOf } from './support.js';

export function specOf(layout, { input = {}, ...fields } = {}) {
  const config = configOf({ label: 'label', ...input }).input;
  const spec = { encoding: 3, type: 'linear', loss: 'logistic', bias: true, layout, columns: [] };
  return { ...spec, declared: declare(config, layout), limits: config.limits, ...fields };
}

/** Everything that a parse gives, with a line for each row. Values are compared by their bits. */
export function parsed(parser, records) {
  const result = parser.parse(records);
  const { rows } = parser.encoder;
  const bits = new Int32Array(rows.values.buffer, rows.values.byteOffset, rows.size);
  const lines = Array.from(rows.records.subarray(0, rows.count), (record, row) => {
    const [start, end] = rows.starts.subarray(row, row + 2);
    const features = [
      rows.keys.subarray(2 * start, 2 * end),
      bits.subarray(start, end),
      rows.fields.subarray(start, end),
    ];
    return [record, rows.labels[row], rows.weights[row], rows.offsets[row], rows.ids.get(row), ...features].join(' ');
  });
  return { ...result, lines };
}

/**
 * Compares a parser with the reference. A parser that names its features has no scanner, and uses only the TypeScript
 * readers and encoder. `counts` says how much the kernel left to those.
 */
export function twoParsers(spec, purpose = 'learn') {
  const fast = new Parser(spec, purpose);
  const { scanner, rows } = fast.encoder;
  const counts = { records: 0, leftRecords: 0, leftValues: 0 };
  const read = scanner.read.bind(scanner);
  scanner.read = (...args) => {
    const wasRead = read(...args);
    counts.leftRecords += Number(!wasRead);
    return wasRead;
  };
  const leaveValueTo = scanner.leaveValueTo.bind(scanner);
  scanner.leaveValueTo = (reader) => {
    counts.leftValues++;
    leaveValueTo(reader);
  };
  const reference = new Parser(spec, purpose, {}, []);
  /** The records have no gaps between them, so a scanner that reads past one's end gives a wrong result. */
  function compare(lines) {
    const records = recordsOf(spec.layout, lines);
    counts.records += lines.length;
    const result = parsed(fast, records);
    const expected = parsed(reference, records);
    const differing = expected.lines.find((line, row) => line !== result.lines[row]);
    expect(result, JSON.stringify(String(lines[Number.parseInt(differing, 10)]))).toEqual(expected);
    return result;
  }
  return { compare, counts, rows };
}

const pattern = (expression) => fc.stringMatching(expression, { size: 'max' });
/** Generating from a pattern is slow, so each kind of value is drawn once, into a pool. */
const pool = (arbitrary, count) => fc.sample(arbitrary, { seed: 7, numRuns: count });

export function valuePools(count) {
  const numbers = fc.oneof(
    fc.integer({ min: -5, max: 12 }).map(String),
    fc.integer({ min: 990, max: 1012 }).map(String),
    fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
    fc.tuple(fc.nat(), fc.integer({ min: -8, max: 12 })).map(([n, power]) => String(Math.sqrt(n) * 10 ** power)),
    pattern(/^-?[0-9]{1,4}\.[0-9]{0,5}$/),
    pattern(/^[+-]?0{0,3}[0-9]{0,2}(\.[019]{0,3}0{0,2})?$/),
    pattern(/^[0-9]{1,21}(\.[0-9]{1,21})?$/),
    pattern(/^[+-]?[0-9]{0,6}(\.[0-9]{0,2})?[eE][+-]?[0-9]{0,3}$/),
    pattern(/^[0-9eE.,+ -]{1,6}$/),
    pattern(/^[$€]?[0-9]{1,3}([., ][0-9]{3})?([.,][0-9]{1,2})?%?$/),
  );
  const times = fc.oneof(
    fc.date({ min: new Date('0990-01-01'), max: new Date('2400-01-01'), noInvalidDate: true }).map((at) => at.toJSON()),
    pattern(/^(19|20)[0-9]{2}-(0[0-9]|1[0-3])-[0-3][0-9]$/),
    pattern(/^(1900|2000|2023|2024)-02-(28|29|30)[T ][0-2][0-9]:[0-6][0-9](:[0-6][01]([.,][0-9]{0,9})?)?(Z|z| PM)?$/),
    pattern(/^2024-12-31T[0-2][03]:[0-5]9(:00)?[+-][01][0-9]?(:?[0-4][05]?)?$/),
    pattern(/^(1[0-9]|20|99)(0|1|24)[01][0-2][0-2][0-9]{0,14}(\.[0-9])?$/),
    fc.constantFrom('31.01.2024', '1/31/24 8:00 PM', '20240131', '45000', '0000-00-00', '-1700000000'),
  );
  const words = fc.oneof(
    pattern(/^[0-9a-f]{1,40}$/),
    pattern(/^[0-9e]{8}$/),
    pattern(/^0{1,70}[0-9]{0,3}(\.0|x)?$/),
    pattern(/^[a-cA-C19 _.:|#'",;\\/@[{-]{1,14}$/),
    fc.constantFrom(
      '',
      'NA',
      'null',
      'NaN',
      'nan',
      'inf',
      '?',
      '-',
      '—',
      'TRUE',
      'false',
      'tree',
      't',
      'N',
      'Yes',
      '4.10',
    ),
    fc.constantFrom('é', 'e\u0301', '東京', 'Ω\u2126', 'हिन्दी', '\u1100\u1161', '😀', '\u00a0a', 'a\u3000', '\ufeffa'),
    fc.constantFrom(' a', 'a ', ' ', 'a\tb', '\ta', 'a\nb', 'a\r\nb', '\0', 'a\bb', '\ud800', '10.0.0.1', '[1, 2]'),
  );
  return { numbers: pool(numbers, count), times: pool(times, count), words: pool(words, count) };
}
