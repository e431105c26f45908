import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { Bytes } from '../../src/base/bytes.js';
import { FreshetError } from '../../src/base/errors.js';
import { inferSpec } from '../../src/learning/inference/infer.js';
import { Crosses } from '../../src/records/features/crosses.js';
import { parseNumber, plainSpelling, toNumber } from '../../src/records/features/numbers.js';
import { RawRecord } from '../../src/records/features/raw-record.js';
import { Rows } from '../../src/records/features/rows.js';
import { epochToMilliseconds, hourOf, parseTime, weekdayOf } from '../../src/records/features/times.js';
import { Cells } from '../../src/records/formats/delimited.js';
import { detect } from '../../src/records/formats/detect.js';
import { Framer } from '../../src/records/formats/framing.js';
import { JsonReader } from '../../src/records/formats/json.js';
import { Parser } from '../../src/records/parser.js';
import { IS_SOAK } from '../support/soak.js';
import { configOf, recordsOf, rowsOf } from './support.js';

const holds = (numRuns, ...parts) =>
  fc.assert(fc.property(...parts), { seed: 1, numRuns: IS_SOAK ? numRuns : Math.ceil(numRuns / 3) });
const joined = (...tokens) =>
  fc.array(fc.constantFrom(...tokens), { maxLength: 60, size: 'max' }).map((parts) => parts.join(''));
const cuts = fc.array(fc.nat(300), { maxLength: 40, size: 'max' });

/** The records of a stream that arrives in chunks, with their positions. */
function frame(framing, bytes, cutsAt = [], maxBytes = 1 << 20) {
  const framer = new Framer(framing, maxBytes);
  const edges = [0, ...cutsAt.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const records = [];
  for (let chunk = 1; chunk <= edges.length; chunk++) {
    framer.push(bytes.subarray(edges[chunk - 1], edges[chunk]), chunk === edges.length);
    const { starts, ends, offsets, places, count } = framer.spans;
    for (let at = 0; at < count; at++)
      records.push({
        text: framer.bytes.data.toString('latin1', starts[at], ends[at]),
        offset: offsets[at],
        line: places[at],
      });
  }
  return { records, isUnfinished: framer.isUnfinished };
}

const TABLE = joined(
  '\n1,a,2',
  '\r\n0,"b\nc",3',
  '\n1,"x""y",',
  ',',
  '"',
  '""',
  '\n',
  '\r',
  ' ',
  'é',
  '7',
  '1e19',
  'NaN',
  '?',
);
const SPARSE = joined(
  '\n1 ',
  '\n-1 ',
  ' 3:1',
  ' 07:0.5',
  ' 1:2:1',
  ' |u ',
  '|',
  ':',
  ' ',
  'a',
  "'",
  '#',
  ' qid:1',
  '\r',
  'é',
  '1e999',
);
const JSON_TEXT = joined(
  '\n{"y":1,"a":"b"}',
  '{"y":0,"a":',
  '[',
  ']',
  '{',
  '}',
  '"',
  '\\',
  '\\u00e9',
  ',',
  ':',
  '\n',
  '"n":',
  '2',
  'null',
  ' ',
);
const text = (arbitrary) => arbitrary.map((one) => Buffer.from(one));
const tabs = TABLE.map((one) => one.replaceAll(',', '\t'));

const STREAMS = [
  ['comma-separated text', { kind: 'lines', delimiter: ',' }, text(TABLE)],
  ['tab-separated text', { kind: 'lines', delimiter: '\t' }, text(tabs)],
  ['text with CR line ends', { kind: 'lines', delimiter: ',', lineEnd: 13 }, text(TABLE)],
  ['VW, LIBSVM and JSON Lines', { kind: 'lines' }, text(fc.oneof(SPARSE, JSON_TEXT))],
  ['JSON that spans lines', { kind: 'json' }, text(JSON_TEXT)],
  [
    'prefixed records',
    { kind: 'prefixed' },
    fc
      .array(fc.oneof({ weight: 9, arbitrary: fc.nat(20) }, { weight: 1, arbitrary: fc.nat(255) }), {
        size: 'max',
        maxLength: 200,
      })
      .map((bytes) => Buffer.from(bytes)),
  ],
];

test.for(STREAMS)('%s: the records are the same wherever the chunks end', ([, framing, stream]) => {
  holds(1500, stream, cuts, fc.constantFrom(8, 25, 1000), (bytes, cutsAt, maxBytes) => {
    expect(frame(framing, bytes, cutsAt, maxBytes)).toEqual(frame(framing, bytes, [], maxBytes));
  });
});

test('quoted cells come back as they were written', () => {
  const cell = fc.string({ unit: fc.constantFrom('a', ' ', ',', ';', '"', '\n', '|') });
  holds(
    500,
    fc.array(fc.array(cell, { minLength: 2 })),
    fc.constantFrom(',', ';', '|', '\t', '::'),
    cuts,
    (table, delimiter, cutsAt) => {
      const written = table
        .map((row) => `${row.map((one) => `"${one.replaceAll('"', '""')}"`).join(delimiter)}\r\n`)
        .join('');
      const { records } = frame({ kind: 'lines', delimiter }, Buffer.from(written), cutsAt);
      const cells = records.map(({ text }) => new Cells(delimiter).texts(new Bytes(Buffer.from(text)), 0, text.length));
      expect(cells).toEqual(table.map((row) => row.map((one) => one.trim())));
    },
  );
});

test.for([
  [{ format: 'csv', delimiter: ',', columns: ['y', 'a', 'n'] }, '1,a,2', TABLE],
  [{ format: 'csv', delimiter: '\t', columns: ['y', 'a', 'n'] }, '1\ta\t2', tabs],
  [{ format: 'json' }, '{"y":1,"a":"b","n":2}', JSON_TEXT],
  [{ format: 'vw' }, '1 |u a', SPARSE],
  [{ format: 'libsvm' }, '1 3:1', SPARSE],
  [{ format: 'libffm' }, '1 1:2:1', SPARSE],
])('%j: any record is read or rejected, whatever lies beside it', ([layout, good, stream]) => {
  const { spec } = inferSpec(recordsOf(layout, [good]), configOf(), {}, false);
  const parser = new Parser(spec, 'learn');
  const parse = (values) => {
    const { rejected, next } = parser.parse(recordsOf(layout, values));
    expect(next).toBe(values.length);
    return { rows: rowsOf(parser), reasons: rejected.map(({ reason }) => reason) };
  };
  let rowsSeen = 0;
  holds(
    400,
    fc.oneof(
      stream.map((one) => one.split('\n')),
      fc.array(fc.uint8Array()),
    ),
    (values) => {
      const together = parse(values);
      const alone = values.map((value) => parse([value]));
      expect(together).toEqual({
        rows: alone.flatMap(({ rows }) => rows),
        reasons: alone.flatMap(({ reasons }) => reasons),
      });
      expect(together.rows.flatMap(({ features }) => features).join()).not.toMatch(/NaN|Infinity/);
      rowsSeen += together.rows.length;
    },
  );
  expect(rowsSeen).toBeGreaterThan(20);
});

test('arbitrary bytes are detected and inferred, or refused with a message', () => {
  const config = configOf();
  let run = 0;
  holds(
    3000,
    fc.oneof(...STREAMS.map(([, , stream]) => stream), fc.uint8Array({ maxLength: 200, size: 'max' })),
    (array) => {
      const bytes = Buffer.from(array);
      try {
        const { layout, framing, skip } = detect(bytes, { input: config.input, place: 'data' });
        const values = frame(framing, bytes)
          .records.slice(skip)
          .map(({ text }) => Buffer.from(text, 'latin1'));
        // Inference starts a WebAssembly instance, so only some runs go that far.
        if (run++ % 15 === 0) inferSpec(recordsOf(layout, values), config, {}, false);
      } catch (error) {
        if (!(error instanceof FreshetError)) throw error;
      }
    },
  );
});

test('parseNumber equals Number() on decimals, and is NaN on all else', () => {
  const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
  const spelled = fc.oneof(
    fc.double().map(String),
    fc
      .tuple(fc.double({ min: -1e6, max: 1e6, noNaN: true }), fc.nat(20))
      .map(([value, digits]) => value.toFixed(digits)),
    fc.stringMatching(/^[+-]?\d{0,20}\.?\d{0,20}([eE][+-]?\d{1,3})?$/, { size: 'max' }),
    fc.string({ unit: fc.constantFrom(...'019.eE+-x ') }),
  );
  holds(10_000, spelled, (number) => {
    const value = parseNumber(new Bytes(Buffer.from(`1${number}1`)), 1, number.length + 1);
    return Object.is(value, DECIMAL.test(number) ? Number(number) : Number.NaN);
  });
});

test('every spelling of a number is one category', () => {
  holds(2000, fc.integer({ min: -1e9, max: 1e9 }), fc.nat(5), (digits, places) => {
    const value = toNumber(`${digits}e-${places}`);
    for (const spelling of [value.toFixed(places + 2), value.toExponential(), `${digits}E-${places}`])
      expect(plainSpelling(spelling)).toBe(String(value));
  });
});

test('times agree with Date', () => {
  holds(1000, fc.integer({ min: 2e8, max: 4e9 }), (seconds) => {
    const date = new Date(seconds * 1000);
    const iso = date.toISOString();
    const written = [
      iso,
      new Date(+date - 12_600_000).toISOString().replace('Z', '-03:30'),
      date.toUTCString().slice(5),
    ];
    const counts = [seconds, seconds * 1e3, seconds * 1e6, Number(iso.replace(/\D/g, '').slice(0, 14))];
    for (const time of [...written.map((one) => parseTime(one, undefined)), ...counts.map(epochToMilliseconds)])
      expect([time, hourOf(time), weekdayOf(time)]).toEqual([+date, date.getUTCHours(), date.getUTCDay()]);
  });
  expect([parseTime('01/02/2024', undefined), parseTime('2023-02-29', true), epochToMilliseconds(14102100)]).toEqual([
    NaN,
    NaN,
    NaN,
  ]);
});

test('the JSON reader sees what JSON.parse sees', () => {
  const raw = new RawRecord();
  const reader = new JsonReader(raw, 32);
  const leaves = (value, name) => {
    if (value === null) return [];
    if (Array.isArray(value)) return value.flatMap((item) => leaves(item ?? '', name));
    if (typeof value !== 'object')
      return [JSON.stringify([name.normalize(), String(value).normalize().trim().toWellFormed()])];
    return Object.entries(value).flatMap(([key, item]) => leaves(item, name === undefined ? key : `${name}.${key}`));
  };
  const object = fc.dictionary(
    fc.string({ maxLength: 2 }),
    fc.jsonValue({ maxDepth: 3, stringUnit: fc.constantFrom(...'ab "\\/\n{]:,é😀') }),
  );
  holds(1500, object, fc.constantFrom(0, 2, '\t'), fc.boolean(), (value, indent, escapes) => {
    let json = JSON.stringify(value, null, indent);
    if (escapes) json = json.replace(/[^\s -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
    const bytes = Buffer.from(json);
    raw.begin();
    reader.read(new Bytes(bytes), 0, bytes.length);
    const seen = [...raw.cells].flatMap(([name, texts]) => texts.map((one) => JSON.stringify([name, one])));
    expect(seen.sort()).toEqual(leaves(JSON.parse(json), undefined).sort());
    expect(frame({ kind: 'json' }, Buffer.from(`[${json},${json}]`)).records.map(({ text }) => text)).toEqual(
      Array(2).fill(bytes.toString('latin1')),
    );
    expect(() => reader.read(new Bytes(bytes), 0, bytes.length - 1)).toThrow(/invalid JSON/);
  });
});

test('a cross gives each set of different features that fits it, once', () => {
  const members = fc.subarray([0, 1, 2, 3, 4, 5]);
  const rows = new Rows();
  rows.limit = 1000;
  holds(1500, fc.array(members, { minLength: 2, maxLength: 3 }), (terms) => {
    const crosses = new Crosses(rows, [terms.map(String)]);
    crosses.clear();
    rows.size = 6;
    for (const [term, features] of terms.entries()) for (const feature of features) crosses.addFeature([term], feature);
    const names = ['0', '1', '2', '3', '4', '5'];
    expect(crosses.addToRow(names)).toBe(true);
    const listed = names.slice(6).map((name) => name.split(' × ').sort().join());
    const tuples = terms.reduce(
      (heads, features) => heads.flatMap((head) => features.map((one) => [...head, one])),
      [[]],
    );
    const sets = tuples.filter((tuple) => new Set(tuple).size === terms.length).map((tuple) => tuple.sort().join());
    expect(listed.sort()).toEqual([...new Set(sets)].sort());
  });
});
