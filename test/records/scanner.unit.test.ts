import fc from 'fast-check';
import { expect, test } from 'vitest';
import { finishKey } from '../../src/records/features/hash.js';
import { Parser } from '../../src/records/parser.js';
import { IS_SOAK } from '../support/soak.js';
import { parsed, specOf, twoParsers, valuePools } from './scanner-support.js';
import { recordsOf, seeded } from './support.js';

// The kernel must not change any result, for any feature encoding.

const BATCHES = IS_SOAK ? 200 : 15;
const POOLS = valuePools(IS_SOAK ? 10_000 : 1000);
const ANY_VALUE = Object.values(POOLS).flat();
const LABELS = [...Array(10).fill(['1', '0']).flat(), '-1', 'yes', '1.0', '', '2', 'NA', '0.25', '1#'];

const COLUMNS = [
  ...[undefined, 'digits', 'decimals', 'signs', 'true/false', 't/f'].map((spelling) => ({
    kind: 'category',
    spelling,
  })),
  ...[
    { whole: true, exact: true, spelling: 'digits', scaling: { center: 10, scale: 20 } },
    { whole: true, scaling: { center: 1001, scale: 4 } },
    { whole: true, ownEffects: true, scaling: { center: 5e4, scale: 3e4 } },
    { ownEffects: true, isQuantity: true, scaling: { center: 0, scale: 1e-3 } },
    { spelling: 'decimals', scaling: { center: 0.5, scale: 0.3 } },
    { whole: true, spelling: '1/0', exact: true, scaling: { center: 0.5, scale: 0.5 } },
    { decimal: ',' },
    { whole: true, positions: Array(2).fill({ center: 0, scale: 1 }) },
    { textCodes: true },
  ].map((column) => ({ kind: 'number', ...column })),
  ...[undefined, 'epoch', 'compact'].map((timeDigits) => ({ kind: 'time', timeDigits })),
  { kind: 'text' },
  { kind: 'ignored' },
  {},
].map((column, at) => ({ name: at === 2 ? 'a-name-of-more-than-thirty-two-bytes' : `c${at}`, ...column }));
const NAMES = ['label', 'weight', 'id', ...COLUMNS.map(({ name }) => name)];
const NESTED_COLUMNS = [...COLUMNS, ...COLUMNS.map((column) => ({ ...column, name: `in.${column.name}` }))];

/** Draws the parts of records. A bad value rejects its whole record, so each record has only a few values. */
function drawing(seed) {
  const random = seeded(seed);
  const chance = (share) => random() < share;
  const pick = (items) => items[Math.floor(random() * items.length)];
  const valueFor = ({ kind }) =>
    pick((chance(0.85) && { number: POOLS.numbers, time: POOLS.times }[kind]) || ANY_VALUE);
  const members = () => [
    ['label', pick(LABELS)],
    ['weight', chance(0.1) ? pick(POOLS.numbers) : undefined],
    ['id', chance(0.05) ? pick(ANY_VALUE) : undefined],
    ...COLUMNS.map((column) => [column.name, chance(0.15) ? valueFor(column) : undefined]),
  ];
  function damage(line) {
    const bytes = Buffer.from(line);
    const at = Math.floor(random() * bytes.length);
    if (chance(0.03)) return bytes.subarray(0, at);
    if (chance(0.07)) bytes[at] = pick([...Buffer.from(' \t\0",:|#{}[]\\0e'), 0x80, 0xc0, 0xe9, 0xf0]);
    return bytes;
  }
  return { chance, pick, members, damage };
}

const escapeBeyondAscii = (json) =>
  json.replace(/[\u0080-\uffff/]/g, (one) =>
    one === '/' ? '\\/' : `\\u${one.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

function writeJson({ chance, pick, members }) {
  const gap = () => (chance(0.1) ? pick([' ', '\t', '\n ']) : '');
  function scalar(text) {
    if (chance(0.03)) return pick(['null', 'NaN', 'true', 'false', '[]', '{}', 'Infinity']);
    if (/^[\d.+-][\d.eE+-]*$/.test(text) && chance(0.6)) return text;
    return chance(0.4) ? escapeBeyondAscii(JSON.stringify(text)) : JSON.stringify(text);
  }
  const value = (text) =>
    chance(0.1) ? `[${gap()}${scalar(text)},${gap()}${pick([scalar(text), 'null'])}]` : scalar(text);
  const member = ([name, text]) => `${gap()}"${name}"${chance(0.02) ? ' ' : ''}:${gap()}${value(text)}${gap()}`;
  const present = (all) => all.filter(([, text]) => text !== undefined).map(member);
  const written = present(members());
  if (chance(0.2))
    written.push(`"in":${pick(['{%}', '[{%},{}]', '[[{%}]]']).replace('%', () => present(members().slice(3)))}`);
  while (chance(0.2))
    written.push(`"c13":[${Array.from({ length: pick([0, 1, 2, 2, 3]) }, () => scalar(pick(POOLS.numbers)))}]`);
  if (chance(0.2)) written.reverse();
  return `{${written}}${chance(0.05) ? pick([',', ' ', '}']) : ''}`;
}

function writeCells({ chance, pick, members }, { delimiter }) {
  function cell([, text = '']) {
    const needsQuotes = text.includes(delimiter) ? chance(0.95) : chance(0.3);
    const written = needsQuotes ? `"${text.replaceAll('"', '""')}"` : text;
    return chance(0.03) ? pick([` ${written}`, `${written} `]) : written;
  }
  return members().map(cell).join(delimiter) + (chance(0.05) ? delimiter : '');
}

function writeVw({ chance, pick }) {
  const name = () => pick(chance(0.8) ? ANY_VALUE : ['007', '00', 'a']).replace(chance(0.9) ? /[\s|:\0]/g : '', '');
  const feature = () => (chance(0.2) ? `${name()}:${pick(chance(0.8) ? POOLS.numbers : POOLS.words)}` : name());
  const features = () => (chance(0.8) ? feature() : `${feature()}${pick([' ', '  ', '\t'])}${feature()}`);
  const namespaces = NAMES.slice(3, 8).filter(() => chance(0.9));
  const head = chance(0.7) ? ' ' : pick([' 2 ', " 'tag ", ' 0.5 tag', ' 1 0.5 ', '', " 'a:b", '\t1 ', " 'x y "]);
  const weight = () => (chance(0.05) ? `:${pick(['2', '0', '-0.5', 'x', '1e40'])}` : '');
  return (
    pick(LABELS) + head + namespaces.map((one) => `|${chance(0.05) ? '' : one}${weight()} ${features()}`).join(' ')
  );
}

function writeLibsvm({ chance, pick }, { format }) {
  const index = () => (chance(0.9) ? pick(['1', '0', '007', '31192']) : pick(ANY_VALUE));
  const feature = () => `${format === 'libffm' ? `${pick(['1', '2', '01'])}:` : ''}${index()}:${pick(POOLS.numbers)}`;
  const words = [pick(LABELS), chance(0.1) ? 'qid:3' : feature(), feature(), ...(chance(0.1) ? ['# a:1'] : [])];
  return words.join(pick([' ', ' ', '\t', '  '])) + pick(['', '', ' ', '#']);
}

const SPARSE_COLUMNS = ['', '1', '2', ...NAMES.slice(3, 8)].map((name) => ({ name }));
const tableOf = (layout) => ({
  layout: { format: 'csv', columns: NAMES, ...layout },
  write: writeCells,
  columns: COLUMNS,
});
const FORMATS = {
  json: { layout: { format: 'json' }, write: writeJson, columns: NESTED_COLUMNS },
  csv: tableOf({ delimiter: ',' }),
  tsv: tableOf({ delimiter: '\t', decimal: '.' }),
  'csv with decimal commas': tableOf({ delimiter: ';', decimal: ',' }),
  vw: { layout: { format: 'vw' }, write: writeVw, columns: SPARSE_COLUMNS },
  libsvm: { layout: { format: 'libsvm' }, write: writeLibsvm, columns: SPARSE_COLUMNS },
  libffm: { layout: { format: 'libffm' }, write: writeLibsvm, columns: SPARSE_COLUMNS },
};
const COPIES = Object.fromEntries(COLUMNS.map(({ name }, at) => [`copy${at}`, `column("${name}")`]));
const MODELS = {
  'encoding 1': { encoding: 1 },
  'encoding 2 with raw numbers': { encoding: 2, type: 'gbdt', loss: 'poisson' },
  'encoding 3': {},
  'crosses and its own missing values': {
    loss: 'squared',
    input: {
      crosses: [
        ['c1*', '*'],
        ['c0', 'c*', '*'],
      ],
      missing: ['1000', 'tree'],
      ignore: ['c3'],
    },
  },
  'a computed copy of each column': { input: { derive: COPIES, crosses: [['copy1', 'c6']] }, copies: COLUMNS },
  'computed copies and its own missing values': {
    type: 'gbdt',
    input: { derive: COPIES, missing: ['1000', '0.5'] },
    copies: COLUMNS.toReversed(),
  },
  'raw numbers, when predicting': { type: 'gbdt', purpose: 'predict' },
  'tight limits': { loss: 'softmax', input: { limits: { features: 7, depth: 3, recordBytes: 150 } } },
};

/** Sparse text has no columns for expressions to read. */
const modelsFor = (format) =>
  Object.keys(MODELS).filter((model) => !MODELS[model].copies || FORMATS[format].columns !== SPARSE_COLUMNS);

test.each(Object.keys(FORMATS).flatMap((format) => modelsFor(format).map((model) => [format, model])))(
  'the kernel gives the rows and rejections of the reader alone, for %s and %s',
  (format, model) => {
    const { layout, write, columns } = FORMATS[format];
    const { input, purpose, copies = [], ...fields } = MODELS[model];
    const computed = copies.map((column, at) => ({ ...column, name: `copy${at}` }));
    const named = format.endsWith('m') || format === 'vw' ? {} : { weight: 'weight', id: 'id' };
    const { compare, counts } = twoParsers(
      specOf(layout, { columns: [...columns, ...computed], input: { ...named, ...input }, ...fields }),
      purpose,
    );
    const draw = drawing(format.length + 100 * model.length);
    for (let batch = 0; batch < BATCHES; batch++)
      compare(Array.from({ length: 40 }, () => draw.damage(write(draw, layout))));
    expect(counts.leftRecords).toBeLessThan(0.8 * counts.records);
  },
);

test('expressions see the same values, lists and objects', () => {
  const { layout, write, columns } = FORMATS.json;
  const derive = { twice: 'c6 * 2', hasInner: 'has(c1)', listed: 'c0', inner: 'column("in.c4")' };
  const { compare, counts } = twoParsers(specOf(layout, { columns, input: { derive, filter: '!has(c7)' } }));
  const draw = drawing(5);
  for (let batch = 0; batch < BATCHES; batch++) compare(Array.from({ length: 40 }, () => draw.damage(write(draw))));
  expect(counts.leftRecords).toBeLessThan(0.8 * counts.records);
});

test('the kernel takes the usual values that expressions read and compute', () => {
  const columns = [COLUMNS[0], COLUMNS[6], { ...COLUMNS[10], name: 'half' }, { kind: 'category', name: 'isBig' }];
  const input = { derive: { half: 'c6 / 2.0', isBig: 'c6 > 50 && c0 != "x"' } };
  const { compare, counts } = twoParsers(specOf({ format: 'json' }, { columns, input }));
  compare(Array.from({ length: 100 }, (_, row) => JSON.stringify({ label: row % 2, c0: `v${row}`, c6: row })));
  // The first record introduces the keys. Each label and each boolean is left to the reader once.
  expect(counts).toEqual({ records: 100, leftRecords: 1, leftValues: 4 });
});

test('a numeric label is the double that JavaScript reads', () => {
  const layout = { format: 'csv', delimiter: ',', columns: ['label'] };
  const random = seeded(3);
  const digits = (count) => Array.from({ length: count }, () => Math.floor(10 * random())).join('');
  const texts = Array.from({ length: IS_SOAK ? 100_000 : 10_000 }, (_, at) => {
    if (at % 2) return String((random() - 0.5) * 10 ** Math.floor(16 * random() - 2));
    const count = 1 + Math.floor(19 * random());
    const whole = Math.floor(count * random());
    return `${digits(whole)}.${digits(count - whole)}`;
  });
  // These lie halfway between two doubles, or beside a power of two.
  texts.push(
    '9007199254740993',
    '9007199254740993.0',
    '4503599627370497.5',
    '0.9999999999999999999',
    '1.9999999999999999',
  );
  const { compare, counts, rows } = twoParsers(specOf(layout, { loss: 'squared' }));
  compare(texts);
  expect(rows.labels.subarray(0, rows.count).join()).toBe(texts.map(Number).join());
  expect(counts.leftValues).toBeLessThan(0.03 * texts.length);
});

test.each([
  [
    'json',
    (n) => `{"label":${n % 2},"c0":"東京 ${n}","c10":${Math.sqrt(n)},"c15":"2024-03-01T10:00:${10 + (n % 50)}Z"}`,
  ],
  [
    'json',
    (n) => (n % 3 ? `{"c0":"caf\\u00e9 \\"${n}\\"", "label": true}` : `{"label":0,"in":[{"c6":${n}}],"c10":NaN}`),
  ],
  [
    'json',
    (n) => `{"label":1,"c0":"10.0.${n}.1","c1":"00${n}.0","c4":${n % 2 === 0},"c16":${17e11 + n},"c18":"A b${n}"}`,
  ],
  ['csv', (n) => ['yes', n, '', `"a, ""${n}"""`, ' NA', `${n}e2`, '', '', '', -n, ...Array(14).fill('')].join()],
  ['csv with decimal commas', (n) => [1, ...Array(12).fill(''), `${n},5`, ...Array(10).fill('')].join(';')],
  ['vw', (n) => `-1 ${n} |c0:0.5 a:${n / 7} é b:text | ${n}`],
  ['json', (n) => `{"label":1,"c13":[${n % 5 ? n / 7 : null}, ${-n}]}`],
  ['libsvm', (n) => `1 qid:${n} 3:${n / 7} ${n}:1 # note`],
])('ordinary %s records stay in the kernel (%#)', (format, write) => {
  const { layout, columns } = FORMATS[format];
  const input = layout.columns && { weight: 'weight', id: 'id' };
  const { compare, counts } = twoParsers(specOf(layout, { columns, input }));
  const lines = (first) => Array.from({ length: 100 }, (_, at) => write(first + at));
  compare(lines(1));
  const before = { ...counts };
  expect(compare(lines(101)).rejected).toEqual([]);
  expect(counts).toEqual({ ...before, records: 200 });
});

test('an envelope is opened even if a plain record has had the same keys', () => {
  const plain = '{"label":1,"schema":null,"payload":{"a":"y"}}';
  const wrapped = '{"schema":null,"payload":{"a":"y"}}';
  const predicting = twoParsers(
    specOf({ format: 'json' }, { input: { categorical: ['a', 'schema', 'payload.a'] } }),
    'predict',
  );
  const { lines } = predicting.compare([plain, plain, ...Array(5).fill(wrapped), '{"a":"y"}']);
  expect(lines[6].slice(1)).toBe(lines[7].slice(1));
});

test('a cross has one feature for each set of features that matches its terms in any order', () => {
  const layout = { format: 'vw' };
  const namespaces = ['aa', 'ab', 'bb'];
  const terms = fc.array(fc.constantFrom('aa', 'a*', '*b', 'bb', '*'), { minLength: 2, maxLength: 3 });
  const owners = fc.array(fc.constantFrom(...namespaces), { maxLength: 5 });
  const columns = ['', ...namespaces].map((name) => ({ name }));
  const fitsTerm = (name, term) => new RegExp(`^${term.replace('*', '.*')}$`).test(name);
  fc.assert(
    fc.property(terms, fc.array(owners, { minLength: 5 }), (cross, records) => {
      const parser = new Parser(specOf(layout, { columns, bias: false, input: { crosses: [cross] } }), 'learn');
      for (const names of records) {
        parser.parse(recordsOf(layout, [`1 | ${names.map((name, at) => `|${name} f${at}:${at + 2}`).join(' ')}`]));
        const { keys, values, size } = parser.encoder.rows;
        const choose = (sets, term) =>
          sets.flatMap((set) =>
            names.flatMap((name, at) => (fitsTerm(name, term) && !set.includes(at) ? [[...set, at]] : [])),
          );
        const expected = cross.reduce(choose, [[]]).map((set) => {
          const key = new Int32Array(2);
          const sum = (half) => set.reduce((total, at) => (total + keys[2 * at + half]) | 0, 0);
          finishKey(key, 0, sum(0), sum(1));
          return `${key} ${set.reduce((product, at) => product * (at + 2), 1)}`;
        });
        const found = Array.from(
          values.subarray(0, size),
          (value, at) => `${keys.subarray(2 * at, 2 * at + 2)} ${value}`,
        );
        expect(found.slice(names.length).sort()).toEqual([...new Set(expected)].sort());
      }
    }),
    { seed: 1, numRuns: 25 },
  );
});

test('more values than the kernel remembers, and more keys than it has nodes for, change nothing', () => {
  const { compare, counts } = twoParsers(specOf({ format: 'json' }, { columns: COLUMNS, input: { ignore: ['map'] } }));
  const line = (n) => `{"label":1,"c10":"$${n % 4500}","map":{"${String(n).padEnd(950, 'k')}":1}}`;
  compare(Array.from({ length: 8500 }, (_, n) => line(n)));
  counts.leftRecords = 0;
  compare(Array.from({ length: 8500 }, (_, n) => line(n)));
  expect(counts.leftRecords).toBeGreaterThan(0);
  expect(counts.leftRecords).toBeLessThan(1000);
});

test('a record reads the same wherever it lies in a long batch, and in whatever order the spans come', () => {
  const layout = { format: 'csv', delimiter: ',', columns: ['label', 'c0', 'c1'] };
  const parser = new Parser(specOf(layout, { columns: COLUMNS }), 'learn');
  const keysOf = (records) => {
    expect(parsed(parser, records)).toMatchObject({ next: records.count, rejected: [] });
    const { keys, starts } = parser.encoder.rows;
    return Array.from(records.starts, (_, row) => keys.slice(2 * starts[row], 2 * starts[row + 1]).join());
  };
  // Some need normalising, one is longer than all that is copied at a time, and one is too long for the kernel.
  const lengths = { 300: 200_000, 400: 2 << 20 };
  const lines = Array.from({ length: 600 }, (_, row) => {
    const first = row % 250 === 249 ? 'e\u0301' : 'x'.repeat(lengths[row] ?? 1 + ((row * 37) % 2000));
    return `1,${first},b${row}`;
  });
  const alone = lines.flatMap((line) => keysOf(recordsOf(layout, [line])));
  const records = recordsOf(layout, lines);
  expect(keysOf(records)).toEqual(alone);
  expect(keysOf({ ...records, starts: records.starts.toReversed(), ends: records.ends.toReversed() })).toEqual(
    alone.toReversed(),
  );
});
