import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { declare } from '../../src/learning/inference/declarations.js';
import { Parser } from '../../src/records/parser.js';

// The WebAssembly scanners must not change any result. A parser that names its features skips them, so it is the
// reference.

const token = fc.oneof(
  fc.stringMatching(/^[0-9a-f]{1,40}$/),
  fc.stringMatching(/^[0-9eE.+-]{1,6}$/),
  fc.stringMatching(/^[1-9]{1,5}[eE][0-9a+-]{0,4}$/),
  fc.stringMatching(/^[0-9]{14,20}(\.0|e1|x)?$/),
  fc.constantFrom(
    '',
    'NA',
    'null',
    '?',
    'TRUE',
    'False',
    'true',
    'tree',
    '-0',
    '007',
    '0',
    ' a',
    'a ',
    'a b',
    'a:2',
    ':3',
    'é',
    '"',
    '\\n',
    '\t',
  ),
);
const NAMES = ['a', 'b', 'ignored', 'amount', 'c', 'a-name-of-more-than-sixteen-bytes', 'n'.repeat(60)];
const name = fc.constantFrom(...NAMES);
/** Mostly the usual order, as real producers keep it. */
const members = fc
  .tuple(
    fc.array(token, { minLength: NAMES.length, maxLength: NAMES.length }),
    fc.array(fc.tuple(fc.nat(6), name), { maxLength: 1 }),
  )
  .map(([tokens, swaps]) =>
    tokens.map((value, at) => [swaps.find(([place]) => place === at)?.[1] ?? NAMES[at], value]),
  );

const WRITERS = {
  vw: (pairs, gap) =>
    `1 ${pairs.map(([key, value], at) => `|${key}${at === 4 && gap ? ':2' : ''} ${value} ${gap}${pairs[0][1]}`).join(' ')}`,
  csv: (pairs, gap) => ['1', ...pairs.map(([key, value]) => (key === 'amount' ? '5' : value))].join(`,${gap}`),
  json: (pairs, gap) => {
    const written = ([key, value]) =>
      `"${key}":${gap}${key === 'amount' ? 5 : /^\d+$/.test(value) ? value : JSON.stringify(value)}`;
    return `{"label":1,${pairs.map(written).join(`,${gap}`)}}`;
  },
};

/** Places records with no gap between them, so that a scanner which reads past a record's end gives a wrong result. */
function adjacentRecords(layout, lines) {
  const ends = Int32Array.from(lines, (_, at) => Buffer.concat(lines.slice(0, at + 1)).length);
  const starts = ends.map((end, at) => end - lines[at].length);
  return { layout, bytes: Buffer.concat(lines), count: lines.length, starts, ends };
}

function rowsOf(parser, records) {
  const { rejected } = parser.parse(records);
  const { rows } = parser.encoder;
  const { count, size } = rows;
  const arrays = [
    rows.starts.slice(0, count + 1),
    rows.keys.slice(0, 2 * size),
    rows.values.slice(0, size),
    rows.fields.slice(0, size),
    ...[rows.labels, rows.weights, rows.offsets, rows.records].map((array) => array.slice(0, count)),
  ];
  return { rejected, arrays: arrays.map((array) => array.join()) };
}

test.each(Object.keys(WRITERS))('the %s scanner gives exactly the rows that the reader gives alone', (format) => {
  const layout = format === 'csv' ? { format, delimiter: ',', columns: ['label', ...NAMES] } : { format };
  const input = {
    label: 'label',
    ignore: ['ignored'],
    numeric: ['amount'],
    categorical: ['*'],
    limits: { features: 13 },
  };
  const config = parsePipeline({ source: { files: ['-'] }, input }, 'the test');
  const spec = {
    type: 'linear',
    loss: 'logistic',
    bias: true,
    columns: [],
    declared: declare(config.input, layout),
    limits: config.input.limits,
  };
  const fast = new Parser(spec, 'learn');
  const plain = new Parser(spec, 'learn', {}, []);
  let scanned = 0;
  const { scanner, rows } = fast.encoder;
  const method = format === 'csv' ? 'cells' : format;
  const scan = scanner[method].bind(scanner);
  scanner[method] = (...args) => {
    const before = rows.size;
    const position = scan(...args);
    scanned += rows.size - before;
    return position;
  };
  const line = fc
    .tuple(members, fc.constantFrom('', '', ' '), fc.option(fc.nat(), { freq: 2 }), fc.nat(3))
    .map(([pairs, gap, cut, keep]) => {
      const text = WRITERS[format](pairs, gap);
      return Buffer.from(cut === null || keep > 0 ? text : text.slice(0, cut % text.length));
    });
  fc.assert(
    fc.property(fc.array(line, { maxLength: 8 }), (lines) => {
      const records = adjacentRecords(layout, lines);
      expect(rowsOf(fast, records)).toEqual(rowsOf(plain, records));
    }),
    { seed: 1, numRuns: 1000 },
  );
  expect(scanned).toBeGreaterThan(2000);
});

const LABELS = ['1', '0', '-1', 'yes', 'No', '1', '0', '', '2', 'NA', '"1"', '1 2', "'tag", '0.000000'];
const PLAIN_WRITERS = {
  vw: (label, [a, b, other]) => `${label} |a ${a} |b ${b} ${other}`,
  csv: (label, [a, b, other]) => [a, label, other, b].join(),
  json: (label, [a, b, other]) =>
    `{"a":"${a}",${label && `"label":${/^\d/.test(label) ? label : `"${label}"`},`}"ignored":"${other}","b":"${b}"}`,
};

test.each(Object.keys(PLAIN_WRITERS).flatMap((format) => ['learn', 'predict'].map((purpose) => [format, purpose])))(
  'whole %s records that the kernel reads by itself to %s give the rows that the reader gives',
  (format, purpose) => {
    const layout = format === 'csv' ? { format, delimiter: ',', columns: ['a', 'label', 'ignored', 'b'] } : { format };
    const input = { label: 'label', ignore: ['ignored'], categorical: ['*'], limits: { recordBytes: 110 } };
    const { input: config } = parsePipeline({ source: { files: ['-'] }, input }, 'the test');
    const spec = {
      type: 'linear',
      loss: 'logistic',
      bias: true,
      columns: [{ name: 'a' }, { name: 'b' }],
      declared: declare(config, layout),
      limits: config.limits,
    };
    const fast = new Parser(spec, purpose);
    const plain = new Parser(spec, purpose, {}, []);
    const { scanner } = fast.encoder;
    const scanRecords = scanner.records.bind(scanner);
    let whole = 0;
    scanner.records = (shape, first) => {
      const next = scanRecords(shape, first);
      whole += next - first;
      return next;
    };
    const ascii = token.filter((text) => text !== 'é');
    const value = fc.oneof({ arbitrary: fc.stringMatching(/^[1-9a-f]{1,20}$/), weight: 6 }, ascii);
    const line = fc
      .tuple(fc.constantFrom(...LABELS), fc.tuple(value, value, value), fc.option(fc.nat(), { freq: 2 }), fc.nat(5))
      .map(([label, values, cut, keep]) => {
        const text = PLAIN_WRITERS[format](label, values);
        return Buffer.from(cut === null || keep > 0 ? text : text.slice(0, cut % text.length));
      });
    fc.assert(
      fc.property(fc.array(line, { minLength: 10, maxLength: 20 }), (lines) => {
        const records = adjacentRecords(layout, lines);
        expect(rowsOf(fast, records)).toEqual(rowsOf(plain, records));
      }),
      { seed: 1, numRuns: 200 },
    );
    expect(whole).toBeGreaterThan(100);
  },
);

function parsersFor(layout, limits = {}) {
  const input = { label: 'label', ignore: ['ignored'], categorical: ['*'], missing: ['unknown0'], limits };
  const { input: config } = parsePipeline({ source: { files: ['-'] }, input }, 'the test');
  const spec = {
    type: 'linear',
    loss: 'logistic',
    bias: true,
    columns: [],
    declared: declare(config, layout),
    limits: config.limits,
  };
  return [new Parser(spec, 'learn'), new Parser(spec, 'learn', {}, [])];
}

const ID_COLUMNS = ['a', 'b', 'ignored', 'c', 'd', 'e'];
const ID_LAYOUTS = { vw: { format: 'vw' }, csv: { format: 'csv', delimiter: ',', columns: ['label', ...ID_COLUMNS] } };
const ID_WRITERS = {
  vw: (ids) => `1 ${ids.map((id, at) => `|${ID_COLUMNS[at]} ${id}`).join(' ')}`,
  csv: (ids) => ['1', ...ids].join(),
};

test.each([
  ['vw', 100],
  ['vw', 3],
  ['csv', 100],
  ['csv', 3],
])(
  '%s values of one length, which have a loop of their own, give the reader’s rows at a limit of %i',
  (format, features) => {
    const [fast, plain] = parsersFor(ID_LAYOUTS[format], { features });
    const id = fc.oneof(
      { arbitrary: fc.stringMatching(/^[0-9a-f]{8}$/), weight: 12 },
      fc.stringMatching(/^[0-9e]{8}$/),
      fc.stringMatching(/^[0-9a :|,".+-]{8}$/),
      fc.constantFrom('unknown0', '00000007', '123456e1', '12345.00', 'abcdefg ', 'abcdef:2'),
    );
    const line = fc
      .tuple(fc.array(id, { minLength: 6, maxLength: 6 }), fc.nat(600))
      .map(([ids, cut]) => Buffer.from(ID_WRITERS[format](ids).slice(0, cut)));
    fc.assert(
      fc.property(fc.array(line, { minLength: 10, maxLength: 20 }), (lines) => {
        const records = adjacentRecords(ID_LAYOUTS[format], lines);
        expect(rowsOf(fast, records)).toEqual(rowsOf(plain, records));
      }),
      { seed: 1, numRuns: 200 },
    );
  },
);

test('a record reads the same wherever it lies in a long batch, and in whatever order the spans come', () => {
  const layout = ID_LAYOUTS.csv;
  const [parser] = parsersFor(layout);
  const keysOf = (records) => {
    expect(parser.parse(records)).toMatchObject({ next: records.count, rejected: [] });
    const { keys, starts } = parser.encoder.rows;
    return Array.from(records.starts, (_, row) => keys.slice(2 * starts[row], 2 * starts[row + 1]).join());
  };
  // Some are not ASCII, and one is longer than all that is copied at a time.
  const lines = Array.from({ length: 600 }, (_, row) => {
    const first = row % 250 === 249 ? 'e\u0301' : 'x'.repeat(row === 300 ? 200_000 : 1 + ((row * 37) % 2000));
    return Buffer.from(`1,${first},b${row},,c,d,e`);
  });
  const alone = lines.flatMap((line) => keysOf(adjacentRecords(layout, [line])));
  const records = adjacentRecords(layout, lines);
  expect(keysOf(records)).toEqual(alone);
  expect(keysOf({ ...records, starts: records.starts.toReversed(), ends: records.ends.toReversed() })).toEqual(
    alone.toReversed(),
  );
});

const SPELLINGS = [undefined, 'digits', 'decimals', 'signs', 'true/false', 'yes/no', 't/f', 'y/n', '1/0'];

test.each(['csv', 'json'])('in %s, one value gets each column’s own spelling from the scanner too', (format) => {
  const columns = SPELLINGS.map((spelling, at) => ({ name: `c${at}`, kind: 'category', spelling }));
  const names = columns.map((column) => column.name);
  const layout = format === 'csv' ? { format, delimiter: ',', columns: ['label', ...names] } : { format };
  const { input } = parsePipeline({ source: { files: ['-'] }, input: { label: 'label' } }, 'the test');
  const declared = declare(input, layout);
  const spec = { encoding: 3, type: 'linear', loss: 'logistic', bias: true, columns, declared, limits: input.limits };
  const fast = new Parser(spec, 'learn');
  const plain = new Parser(spec, 'learn', {}, []);
  const { scanner } = fast.encoder;
  const scanRecords = scanner.records.bind(scanner);
  let whole = 0;
  scanner.records = (shape, first) => {
    const next = scanRecords(shape, first);
    whole += next - first;
    return next;
  };
  const usual = fc.constantFrom('t', 'N', 'Yes', '1', '0', '00', '007', '07a', '4.10', '05.0', '-', '--', 'NaN');
  const padded = fc.stringMatching(/^0{1,18}[0-9]{0,3}(\.0|x)?$/, { size: 'max' });
  const value = fc.oneof(
    { arbitrary: usual, weight: 30 },
    { arbitrary: padded, weight: 2 },
    token.filter((text) => text !== 'é'),
  );
  const line = fc.array(value, { minLength: names.length, maxLength: names.length }).map((values) => {
    const members = values.map((one, at) => `"${names[at]}":${/^\d+$/.test(one) ? one : JSON.stringify(one)}`);
    return Buffer.from(format === 'csv' ? ['1', ...values].join() : `{"label":1,${members.join()}}`);
  });
  fc.assert(
    fc.property(fc.array(line, { minLength: 10, maxLength: 20 }), (lines) => {
      const records = adjacentRecords(layout, lines);
      expect(rowsOf(fast, records)).toEqual(rowsOf(plain, records));
    }),
    { seed: 1, numRuns: 200 },
  );
  expect(whole).toBeGreaterThan(50);
});

test.each([
  ['csv', 100],
  ['csv', 15],
  ['json', 100],
])('in %s, whole numbers get the reader’s features from the scanner, at a limit of %i', (format, features) => {
  const columns = [
    { scaling: { center: 10, scale: 20 } },
    { scaling: { center: 1001, scale: 4 } },
    { scaling: { center: 5e4, scale: 3e4 }, ownEffects: true },
    { kind: 'category' },
    { spelling: 'digits' },
  ].map((column, at) => ({ name: `c${at}`, kind: 'number', whole: true, ...column }));
  const names = columns.map((column) => column.name);
  const layout = format === 'csv' ? { format, delimiter: ',', columns: ['label', ...names] } : { format };
  const settings = { label: 'label', missing: ['999'], limits: { features } };
  const { input } = parsePipeline({ source: { files: ['-'] }, input: settings }, 'the test');
  const declared = declare(input, layout);
  const spec = { encoding: 3, type: 'linear', loss: 'logistic', bias: true, columns, declared, limits: input.limits };
  const fast = new Parser(spec, 'learn');
  const plain = new Parser(spec, 'learn', {}, []);
  const { scanner } = fast.encoder;
  const scanRecords = scanner.records.bind(scanner);
  let whole = 0;
  scanner.records = (shape, first) => {
    const next = scanRecords(shape, first);
    whole += next - first;
    return next;
  };
  const value = fc.oneof(
    { arbitrary: fc.nat(12), weight: 12 },
    { arbitrary: fc.integer({ min: 990, max: 1012 }), weight: 12 },
    { arbitrary: fc.stringMatching(/^[1-9][0-9]{0,16}$/, { size: 'max' }), weight: 12 },
    token.filter((text) => text !== 'é'),
  );
  const line = fc.array(value, { minLength: names.length, maxLength: names.length }).map((values) => {
    const members = values.map((one, at) => `"${names[at]}":${JSON.stringify(one)}`);
    return Buffer.from(format === 'csv' ? ['1', ...values].join() : `{"label":1,${members.join()}}`);
  });
  fc.assert(
    fc.property(fc.array(line, { minLength: 10, maxLength: 20 }), (lines) => {
      const records = adjacentRecords(layout, lines);
      expect(rowsOf(fast, records)).toEqual(rowsOf(plain, records));
    }),
    { seed: 1, numRuns: 200 },
  );
  expect(whole).toBeGreaterThan(50);
});
