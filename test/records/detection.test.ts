import { describe, expect, test } from 'vitest';
import { scratch } from '../support/cli.js';
import { dataFile, needs } from '../support/needs.js';
import { impressions, read, seeded, toCsv, toJsonLines } from './support.js';

const random = seeded(7);
const pick = (...items) => items[Math.floor(random() * items.length)];
const integer = (below) => Math.floor(random() * below);
const hex = () =>
  integer(2 ** 32)
    .toString(16)
    .padStart(8, '0');
const sentence = () =>
  Array.from({ length: 5 + integer(12) }, () => pick('call', 'me,', 'free', 'later;', 'ok', 'win', 'a', 'now!')).join(
    ' ',
  );
const lines = (count, make) => Array.from({ length: count }, (_, index) => `${make(index)}\n`).join('');
const readText = (text, input?, options?) => read(scratch()('data', text), input, options);

const census = lines(
  200,
  () => `${17 + integer(60)}, ${pick('Private', 'State-gov', '?')}, ${integer(4e5)}, ${pick('<=50K', '>50K')}`,
);
const messages = lines(200, () => `${pick('ham', 'spam')}\t${sentence()}`);

/** Each case has a title, a text and settings, and then the expected format, row count and roles of some columns. */
const SHAPES = [
  [
    'padded cells, ? and the label last',
    census,
    { label: 4, positive: '>50K' },
    'csv',
    200,
    { 1: 'number', 2: 'category', 4: 'label' },
  ],
  ['the label known only by its positive value', census, { positive: '>50K' }, 'csv', 200, { 1: 'number', 4: 'label' }],
  [
    'letters only',
    lines(200, () => `${pick('p', 'e')},${pick('x', 'b', 'y')},${pick('n', 'y', 't')}`),
    { positive: 'p' },
    'csv',
    200,
    { 1: 'label', 3: 'category' },
  ],
  [
    'a first row of rare values',
    `1,rare,odd,3.5\n${lines(99, () => `${integer(2)},${pick('a', 'b')},${pick('c', 'd')},${random()}`)}`,
    {},
    'csv',
    100,
    { 4: 'number' },
  ],
  ['a first row that is mostly empty', `1,,,,x\n${lines(50, () => `${integer(2)},1,2,a,b`)}`, {}, 'csv', 51, {}],
  ['a first row that counts from 0', `0,1,2\n${lines(9, () => `${integer(2)},${integer(9)},7`)}`, {}, 'csv', 10, {}],
  [
    'columns numbered by pandas',
    `0,1,2\n${lines(9, () => `${integer(2)},${random()},a`)}`,
    { label: '0' },
    'csv',
    9,
    {},
  ],
  [
    'row numbers from pandas',
    `,text,label\n${lines(30, (row) => `${row},w${integer(3)},${integer(2)}`)}`,
    {},
    'csv',
    30,
    { '(row)': 'ignored' },
  ],
  [
    'row names from pandas above a rare first row',
    `,kind,answer\nfirst,rare,maybe\n${lines(30, (row) => `n${row},${pick('a', 'b')},${pick('good', 'bad')}`)}`,
    { label: 3, positive: 'good' },
    'csv',
    31,
    { kind: 'category' },
  ],
  [
    'row names from R',
    `"x","label"\n${lines(30, (row) => `"${row}",${random()},${integer(2)}`)}`,
    {},
    'csv',
    30,
    { x: 'number' },
  ],
  [
    'years as names',
    `class,2019,2020,2021,2022\n${lines(30, () => `${integer(2)},${random()},${random()},1,2`)}`,
    {},
    'csv',
    30,
    { 2020: 'number' },
  ],
  ['titles above the header', `Report, spring\n\nRows: 2\ny,a,b,c\n1,2,3,x\n0,4,5,z\n`, {}, 'csv', 2, { y: 'label' }],
  [
    'a header of words above words',
    'outcome,colour\nyes,red\nno,blue\n',
    { label: 1 },
    'csv',
    2,
    { colour: 'category' },
  ],
  [
    'a header above dates and words',
    `day,mood\n${lines(3, (row) => `2024-01-0${row + 1},m${row}`)}`,
    { label: 2, positive: 'm1' },
    'csv',
    3,
    { day: 'time' },
  ],
  ['two rows', '1,a\n0,b\n', {}, 'csv', 2, { 2: 'category' }],
  ['one row below a header, with no line end', 'x,label\n0.5,1', {}, 'csv', 1, { x: 'number' }],
  ['three rows with a code in words', 'y,size\n1,38\n0,40\n1,XL\n', {}, 'csv', 3, { size: 'category' }],
  [
    'a scale whose top is in words',
    `y,children\n${lines(400, (row) => `${integer(2)},${row % 100 ? integer(3) : '3+'}`)}`,
    {},
    'csv',
    400,
    { children: 'category' },
  ],
  [
    'ad logs with long ids and hex codes',
    `id,click,hour,C1,site_id,site_domain,C20\n${lines(300, () => `1${String(integer(1e9)).padStart(9, '0')}${1e9 + integer(1e9)},${integer(2)},14102100,${pick(1005, 1002)},${hex()},${pick('12345678', '543e5391', hex())},${pick(-1, 100084)}`)}`,
    { id: 'id' },
    'csv',
    300,
    { site_id: 'category', site_domain: 'category', C20: 'number' },
  ],
  [
    'things known by number',
    `click,user,itemid,paid\n${lines(50, () => `${integer(2)},${integer(1e6)},${integer(1e6)},${integer(1e6)}`)}`,
    {},
    'csv',
    50,
    { user: 'number', itemid: 'number', paid: 'number' },
  ],
  ['messages', messages, { positive: 'spam' }, 'csv', 200, { 2: 'text' }],
  [
    'messages after one of a rare class',
    `spam\t${'win '.repeat(12)}\n${lines(120, () => `ham\t${sentence()}`)}`,
    { positive: 'spam' },
    'csv',
    121,
    {},
  ],
  [
    'messages with stray quotes',
    `${messages}ham\t"Well then\nspam\twin now\nham\tshe said no"\nham\t"Hi" he said\n`,
    { positive: 'spam' },
    'csv',
    204,
    {},
  ],
  ['tabs around a quoted line end', 'label\ttext\n1\t"two\nlines"\n0\tone\n', {}, 'csv', 2, {}],
  [
    'quoted messages with spare commas',
    `v1,v2,,,\n${lines(99, () => `${pick('ham', 'spam')},"${sentence()}\n""ok""",,,`)}`,
    { label: 'v1', positive: 'spam' },
    'csv',
    99,
    { v2: 'text' },
  ],
  [
    'bars around words',
    `click|city|visits\n${lines(9, () => `${integer(2)}|New York|${integer(99)}`)}`,
    {},
    'csv',
    9,
    { city: 'category' },
  ],
  ['a bar before prose', lines(30, () => `${integer(2)}|${sentence()}`), {}, 'csv', 30, { 2: 'text' }],
  ['padded bars', 'y | a | b\n1 | x | 2\n0 | z | 3\n', {}, 'csv', 2, { b: 'number' }],
  [
    'single spaces',
    lines(30, () => `A1${integer(4)} ${integer(48)} ${pick(1, 2)}`),
    { label: 3, positive: 2 },
    'csv',
    30,
    { 1: 'category', 2: 'number' },
  ],
  ['clock times', lines(5, () => `${integer(2)}\t12:30:00\tx`), {}, 'csv', 5, {}],
  [
    'ratings with tabs and times',
    lines(99, () => `${integer(900)}\t${integer(1600)}\t${1 + integer(5)}\t${88e7 + integer(1e7)}`),
    {},
    'ratings',
    99,
    { user: 'category', rating: 'label' },
  ],
  [
    'ratings with ::',
    lines(3, () => `1::${integer(1600)}::${1 + integer(5)}::978300760`),
    {},
    'ratings',
    3,
    { item: 'category' },
  ],
  [
    'ratings with spaces',
    lines(99, (row) => `${1 + (row >> 3)} ${integer(1600)} ${integer(9) / 2}`),
    {},
    'ratings',
    99,
    {},
  ],
  ['ratings under other names', 'movie;user;plays\na;b;3\nc;d;4\n', { format: 'ratings' }, 'ratings', 2, {}],
  [
    'three small numbers with the label first',
    lines(99, () => `${integer(2)},${integer(99)},${integer(5)}`),
    {},
    'csv',
    99,
    { 1: 'label' },
  ],
  ['VW without a namespace', '1 | a b\n-1 | c\n', {}, 'vw', 2, {}],
  ['VW with two unnamed namespaces', '1 | a:1 b:2 | c\n-1 | a:2 | d\n', {}, 'vw', 2, {}],
  ['VW with tags that touch the bar', "1 2 first|u a, b|i c\n-1 'x|u d|i e\n", {}, 'vw', 2, {}],
  [
    'wide LIBSVM',
    lines(3, () => `${pick('+1', '-1')} ${lines(20_000, (at) => `${at + 1}:${random()}`).replaceAll('\n', ' ')}`),
    {},
    'libsvm',
    3,
    {},
  ],
  ['LIBSVM with comments, qid and bare rows', '# made by hand\n1 qid:3 7:1e-3 0:2 # note\n0\n1\n', {}, 'libsvm', 3, {}],
  ['libffm', '1\t0:12:1 1:7:0.5\r\n0\t0:3:1\r\n', {}, 'libffm', 2, {}],
  ['a JSON array on one line', JSON.stringify(impressions(40)), {}, 'json', 40, { seen: 'time' }],
  [
    'indented JSON objects',
    impressions(40)
      .map((one) => JSON.stringify(one, null, 2))
      .join('\n'),
    {},
    'json',
    40,
    {},
  ],
];

test.for(SHAPES)('%s', async ([, text, input, format, count, roles]) => {
  const result = await readText(text, input);
  expect(result.rejected).toEqual([]);
  expect(result).toMatchObject({ layout: { format }, count, roles });
});

describe('the same table, saved another way, gives the same rows', () => {
  const records = impressions(120);
  const csv = toCsv(records);
  const rewritten = (change, delimiter = ',') =>
    toCsv(
      records.map((one) => ({ ...one, ...change(one) })),
      { delimiter },
    );
  const local = (locale) => (one) => ({
    price: one.price.toLocaleString(locale),
    visits: one.visits.toLocaleString(locale),
  });
  test.for([
    ['CRLF and a byte-order mark', `\ufeff${csv.replaceAll('\n', '\r\n')}`],
    ['CR', csv.replaceAll('\n', '\r')],
    ['UTF-16', Buffer.from(`\ufeff${csv.replaceAll(',', '\t')}`, 'utf16le')],
    ['UTF-16, big-endian without a mark', Buffer.from(csv, 'utf16le').swap16()],
    ['Windows-1252', Buffer.from(csv, 'latin1')],
    ['decomposed accents', csv.normalize('NFD')],
    ['quotes and padding', csv.replace(/[^,\n]+/g, ' "$&" ')],
    ['titles and blank rows', `sep=,\nClicks in March\n\n${csv.replace('\nr1005', '\n,,,,,,,\n \nr1005')}`],
    ['names in capitals', csv.replace(/.*/, (header) => header.toUpperCase())],
    ['decimal commas', rewritten(local('de'), ';')],
    ['spaces between thousands', rewritten(local('fr'), ';')],
    ['commas between thousands', rewritten(local('en'), '\t')],
    ['dates with the day first', rewritten(({ seen }) => ({ seen: seen.replace(/(\d+)-(\d+)-(\d+)T/, '$3/$2/$1 ') }))],
    [
      'dates with a month’s name',
      rewritten(({ seen }) => ({ seen: seen.replace(/(\d+)-03-(\d+)T/, 'March $2, $1 ') }), ';'),
    ],
    ['JSON Lines', toJsonLines(records)],
  ])('%s', async ([, text]) => {
    expect((await readText(text)).rows).toEqual((await readText(csv)).rows);
  });
});

test('a few rows to predict are read as the model’s data was', async () => {
  const german = await readText('y;price\n1;1.234,5\n0;2,25\n1;1.500\n');
  expect((await readText('price\n1500\n', {}, { spec: german.spec })).rows[0].features).toEqual(
    german.rows[2].features,
  );
  expect((await readText('y;price\n;1.500\n', {}, { spec: german.spec })).rows[0].features).toEqual(
    german.rows[2].features,
  );
  const vw = await readText('1 |u a |i b\n-1 |u c |i d\n');
  const tagged = await readText('mine|u a|i b\n', {}, { spec: vw.spec });
  expect(tagged.rows).toMatchObject([{ id: 'mine', features: vw.rows[0].features }]);
  const table = await readText('a,1,x\nb,0,z\n', { label: 2 });
  expect((await readText('b,z\n', {}, { spec: table.spec })).rows).toMatchObject([
    { features: table.rows[1].features },
  ]);
});

test.for([
  ['an unclear decimal mark', 'y\tx\n1\t1,234\n0\t2,500\n', {}, /"2,500" could hold a decimal comma.*input\.decimal/],
  ['columns aligned by runs of spaces', ' 0.06  18.0   2\n 0.02   0.0  17\n', {}, /format is not clear.*--format/],
  ['no label', 'a,b\n1,2\n', {}, /No label column.*--label/],
  ['a positive value that no column holds', census, { positive: '>50k.' }, /No label column.*--label/],
  ['a misspelt column', 'click,city\n1,x\n', { ignore: 'citty' }, /no column "citty".*city/],
  ['a header alone', 'click,city\n', {}, /has no rows/],
  ['a cut-off JSON array', '[{"y":1},{"y":0},', {}, /ends inside its JSON array/],
  ['a spreadsheet', 'PK\x03\x04....', {}, /spreadsheet.*save it as CSV/],
])('%s is refused with the remedy', async ([, text, input, message]) => {
  await expect(readText(text, input)).rejects.toThrow(message);
});

test.for([
  [
    'amounts with a unit',
    `y,price\n${lines(50, (row) => `${integer(2)},${row % 40}.50 kg`)}`,
    {},
    /"price" holds amounts with a unit/,
  ],
  [
    'one value in two spellings',
    `y,os\n${lines(50, () => `${integer(2)},${pick('Linux', 'linux')}`)}`,
    {},
    /"os" holds both/,
  ],
  ['a positive value that never comes', census, { label: 4, positive: 'rich' }, /none of the first 200 labels.*">50K"/],
])('%s gets a warning', async ([, text, input, message]) => {
  expect((await readText(text, input)).warnings).toEqual([expect.stringMatching(message)]);
});

const visits = lines(50, (row) => JSON.stringify({ y: row % 2, dwell_ms: row, f1: 'a', user: { os: 'mac' } }));

test.for([
  ['a misspelt positive value', census, { label: 4, positive: '>50' }, /is ">50". Did you mean ">50K"/],
  ['three classes', `y,x\n${'1,a\n0,b\n-1,c\n'.repeat(2)}`, {}, /both 0 and -1.*input.positive/],
  ['a misspelt column to ignore', visits, { ignore: ['dwel_ms'] }, /no column "dwel_ms". Did you mean "dwell_ms"/],
  ['a nested column without its path', visits, { ignore: ['os'] }, /Did you mean "user.os"/],
  ['a weight that no record has', visits, { weight: 'importance' }, /input.weight: the data has no column/],
  ['a cross of a column that no record has', visits, { crosses: [['f1', 'site']] }, /write "site\*"/],
  ['a misspelt namespace', '1 |user a |advert b\n', { crosses: [['user', 'advrt']] }, /Did you mean "advert"/],
])('%s is refused', async ([, text, input, message]) => {
  await expect(readText(text, input)).rejects.toThrow(message);
});

test('a column that may come later can be ignored, or declared with a wildcard', async () => {
  const { count } = await readText(visits, { ignore: ['f2', 'secret', 'dwel_ms*'], numeric: ['price*'] });
  expect(count).toBe(50);
});

test('a last row of totals is no record, wherever the chunks end, but a category of that name is', async () => {
  const table = (count) =>
    `shop,y,price\n${lines(count, (row) => `s${row % 10},${row % 2},${100 + (row % 900)}`)}`.trimEnd();
  const countOf = async (text) => (await readText(text, {})).count;
  expect(await countOf(`${table(30)}\nTotal,1,999999\n`)).toBe(30);
  expect(await countOf(`${table(30)}\n"Grand total",1,999999`)).toBe(30);
  expect(await countOf(`${table(30)}\nTotal,1,150\ns1,0,120\nTotal,1,130\n`)).toBe(33);
  // The first megabyte ends in the row after this one.
  const start = `${table(116_505)}\nTotal,1,100\n`;
  expect(2 ** 20 - start.length).toSatisfy((left) => left >= 0 && left < 9);
  expect(await countOf(`${start}s1,0,120\n`)).toBe(116_507);
});

test.for([
  ['criteo.tsv.gz', 'criteo', 19_584],
  ['a9a.train.libsvm.gz', 'libsvm', 32_560],
  ['a9a.test.libsvm.gz', 'libsvm', 16_281],
  ['frappe.train.libsvm.gz', 'libsvm', 57_722],
  ['frappe.test.libsvm.gz', 'libsvm', 28_860],
  ['clicks.train.ffm', 'libffm', 200],
  ['clicks.test.ffm', 'libffm', 200],
  ['rcv1.vw.gz', 'vw', 1000],
  ['prices.vw.gz', 'vw', 1000, {}, 'squared'],
  ['bank.csv.gz', 'csv', 45_211],
  ['elec.csv.gz', 'csv', 45_312],
  ['talkingdata.csv.gz', 'csv', 100_000, { label: 'is_attributed' }],
  ['higgs.train.tsv.gz', 'csv', 7000],
  ['higgs.test.tsv.gz', 'csv', 500],
  ['covtype.csv.gz', 'csv', 15_120, { label: 'Cover_Type' }, 'squared'],
  ['wine.csv.gz', 'csv', 4898, { label: 12 }, 'squared'],
  ['movielens.csv.gz', 'ratings', 100_836],
  ['movietweetings.dat.gz', 'ratings', 100_000],
])('every row of %s is read, as %s', async ([name, format, count, input, loss], context) => {
  needs(context, 'data');
  const result = await read(dataFile(name), input, { model: { loss }, keep: false });
  expect(result.rejected).toEqual([]);
  expect(result).toMatchObject({ layout: { format }, count });
});
