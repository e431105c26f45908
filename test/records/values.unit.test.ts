import { describe, expect, test } from 'vitest';
import '../../src/app/components.js';
import { inferSpec } from '../../src/learning/inference/infer.js';
import { Parser } from '../../src/records/parser.js';
import { scratch } from '../support/cli.js';
import { configOf, read, recordsOf, rowsOf, seeded } from './support.js';

/* Each spelling is compared with the plain one that means the same, through inference and the parser. */

const JSON_LAYOUT = { format: 'json' };
const random = seeded(19);
const integer = (below) => Math.floor(random() * below);
const times = (count, make) => Array.from({ length: count }, (_, row) => make(row));
const quoted = (texts) => texts.map((text) => JSON.stringify(text));

/** Infers a model from JSON values of one column. `features` then reads further values of it, by name. */
function learn(values, { name = 'x', input = {}, model = {}, labelOf = (row) => row % 2 } = {}) {
  const lines = (some) => some.map((value, row) => `{"y":${labelOf(row)},"${name}":${value}}`);
  const { spec, refusal } = inferSpec(recordsOf(JSON_LAYOUT, lines(values)), configOf(input, model), {}, {});
  const featuresUnder = (chosen, some) => {
    const parser = new Parser({ ...chosen, bias: false }, 'learn', {}, []);
    const { rejected } = parser.parse(recordsOf(JSON_LAYOUT, lines(some)));
    const rows = rowsOf(parser).map(({ features }) => features);
    for (const { record, reason } of rejected) rows.splice(record, 0, reason);
    return rows;
  };
  return {
    refusal,
    column: spec.columns[1],
    features: (...some) => featuresUnder(spec, some),
    earlierFeatures: (...some) => featuresUnder({ ...spec, encoding: 2 }, some),
  };
}

const readText = (text, input?, options?) => read(scratch()('data', text), input, options);
const table = (cells, delimiter = ';') =>
  `y${delimiter}x\n${cells.map((cell, row) => `${row % 2}${delimiter}${cell}\n`).join('')}`;

describe('vectors', () => {
  const pairs = times(100, () => [integer(900) / 100 - 4, integer(900) / 100]);
  const vectors = pairs.map((pair) => JSON.stringify(pair));

  test('give the features of one column for each position', () => {
    const twin = learn(pairs.map(([a, b]) => JSON.stringify({ a, b })));
    const renamed = (names) => names.map((name) => name.replace('x.a', 'x[0]').replace('x.b', 'x[1]'));
    expect(learn(vectors).features('[2.5,-2.5]', '[null,3.5]', '[NaN,3.5]', '[1.5]')).toEqual(
      twin.features('{"a":2.5,"b":-2.5}', '{"b":3.5}', '{"b":3.5}', '{"a":1.5}').map(renamed),
    );
  });

  test('reach trees as raw numbers', () => {
    expect(learn(vectors, { model: { type: 'gbdt' } }).features('[2,-2]')).toEqual([['x[0]:2', 'x[1]:-2']]);
  });

  test.for([
    ['Python', (pair) => `[${pair.join(', ')}]`],
    ['NumPy', (pair) => `[ ${pair.join('  ')}]`],
    ['PostgreSQL', (pair) => `{${pair.join()}}`],
  ])('may be in one cell, as %s writes them', async ([, write]) => {
    const { rows } = await readText(table(pairs.map(write)), {}, { named: true });
    const expected = learn(vectors).features(...vectors);
    expect(rows.map(({ features }) => features.slice(1))).toEqual(expected);
  });

  test('an embedding gives one feature for each position, all in one field', () => {
    const lines = times(5, (row) => JSON.stringify({ y: row % 2, v: times(200, random), site: 'a' }));
    const records = recordsOf(JSON_LAYOUT, lines);
    const { spec } = inferSpec(records, configOf({}, { type: 'ffm' }), {}, {});
    const parser = new Parser(spec, 'learn');
    parser.parse(records);
    expect(rowsOf(parser)[0].features).toHaveLength(202);
    expect(spec.fields).toHaveLength(2);
  });

  test.for([
    ['one-hot flags', true, (row) => times(4, (at) => Number(at === row % 4))],
    ['counts', true, () => times(5, () => integer(6))],
    ['quantised numbers', true, () => times(3, () => integer(255) - 127)],
    ['an age and an income', true, () => [20 + integer(50), 20_000 + integer(80_000)]],
    ['ids', false, () => times(1 + integer(5), () => integer(50))],
    ['the last three ids', false, () => times(3, () => integer(50))],
    ['sorted ids', false, () => times(3, () => integer(5000)).sort((a, b) => a - b)],
    ['padded ids', false, () => [...times(1 + integer(3), () => 1 + integer(200)), 0, 0, 0, 0].slice(0, 5)],
    ['the prices in a basket', false, () => times(1 + integer(5), random)],
  ])('in lists of %s, order matters: %s', ([, matters, make]) => {
    const [one, other] = learn(times(300, (row) => JSON.stringify(make(row)))).features('[1,0,9]', '[9,0,1]');
    const names = (features) => features.filter((name) => /[=≈]/.test(name)).join();
    expect(names(one) !== names(other)).toBe(matters);
  });

  test('a declaration decides what the values cannot', () => {
    const colours = times(100, () => JSON.stringify(times(3, () => integer(256))));
    expect(learn(colours, { input: { numeric: 'x' } }).features('[7,8,9]')[0]).toContain('x[2]=9:1');
    expect(learn(vectors, { input: { categorical: 'x' } }).features('[7,8]')).toEqual([['x=7:1', 'x=8:1']]);
  });
});

describe('whole numbers', () => {
  const codes = times(1000, () => 1000 + 7 * integer(150));
  const byCode = (row) => Number(random() < (Math.sin(codes[row] ** 2) > 0 ? 0.85 : 0.15));
  const bySize = (row) => Number(random() < (codes[row] - 1000) / 1050);

  test('give the same features under any name', () => {
    const under = (name) => learn(codes, { name }).features(1007)[0].join().replaceAll(name, 'x');
    expect(under('price')).toMatch(/x=1007:1,x≈/);
    for (const name of ['user_id', 'ip', 'zip']) expect(under(name)).toBe(under('price'));
  });

  test('are codes even if none of the first repeats, unless they are declared numeric', () => {
    const rare = times(1000, (row) => 10_000 * row + integer(10_000));
    expect(learn(rare).features(4711)[0]).toContain('x=4711:1');
    expect(learn(rare, { input: { numeric: 'x' } }).features(4711)[0]).not.toContain('x=4711:1');
  });

  test('lose their bins if the labels show that neighbours are unrelated', () => {
    expect(learn(codes, { labelOf: byCode }).features(2)[0]).toEqual(['x:-4', 'x=2:1']);
    expect(learn(codes, { labelOf: bySize }).features(1007)[0].join()).toContain('x≈');
  });

  test('are categories for trees only if the labels show that', () => {
    const model = { type: 'gbdt' };
    expect(learn(codes, { model, labelOf: byCode }).features(1007)).toEqual([['x:1007', 'x=1007:1']]);
    expect(learn(codes, { model, labelOf: bySize }).features(1007)).toEqual([['x:1007']]);
  });

  test('allow text in a column of ids only', () => {
    expect(learn(codes, { name: 'user_id' }).features('"guest"')).toEqual([['user_id=guest:1']]);
    expect(learn(codes, { name: 'age' }).features('"guest"')).toEqual(['malformed']);
  });
});

describe('categories', () => {
  const input = { categorical: 'x' };
  test.for([
    [['"02134"', '"07030"'], '"02134"', ['2134', '2134.0', '"002134"'], ['21340']],
    [['2134', '7030'], '2134', ['"02134"'], []],
    [['"01"', '"001"'], '"01"', [], ['"001"', '1']],
    [['"t"', '"f"'], '"t"', ['true', '"T"', '1', '"Yes"'], ['"f"', '"y"']],
    [['"f"'], '"t"', ['true'], ['false']],
    [['true', 'false'], 'false', ['0', '0.0', '"f"', '"N"'], ['1']],
    [['true', 'false', '1', '0'], 'true', ['1'], ['0']],
    [['1', '0'], '1', ['true'], ['false']],
    [['"y"', '"n"', '"t"'], '"t"', [], ['"y"', 'true']],
    [['"4.1"', '"4.2"'], '"4.1"', ['4.1'], ['"4.10"']],
    [['"4.1"', '"5"'], '5', ['"5.0"', '5.00'], []],
    [['"0.50"', '"1.05"', '"2.00"'], '"0.50"', ['0.5'], []],
    [['"+"', '"-"'], '"-"', [], ['null']],
    [['"a"', '"b"'], 'null', ['"-"', '"—"', 'NaN', '"nan"'], []],
  ])('after %j, %s is the same as %j and not %j', ([values, value, same, others]) => {
    const { features } = learn(values, { input });
    const [expected] = features(value);
    expect(features(...same)).toEqual(same.map(() => expected));
    for (const other of features(...others)) expect(other).not.toEqual(expected);
  });

  test('a padded code meets the plain one in a column of numbers too', () => {
    const [padded, plain] = learn(times(100, () => 2130 + integer(9))).features('"02134"', 2134);
    expect(padded).toEqual(plain);
  });

  test.for([
    ['category', ['4.1', '4.10', '4.11', '5']],
    ['category', ['4.1', '4.2', '4.3', '4.4', '4.4.1']],
    ['number', ['4.1', '4.10', '4.05', '3.99']],
    ['category', ['192.168.100.200', '192.168.100.201']],
  ])('a %s is inferred for %j', ([kind, values]) => {
    expect(learn(quoted(times(60, (row) => values[row % values.length]))).column.kind).toBe(kind);
  });
});

describe('amounts', () => {
  const amounts = times(120, (row) => ((row % 5 ? 1 : -1) * (1 + integer(10 ** (3 + (row % 6))))) / 100);
  const format = (locale, options?) => new Intl.NumberFormat(locale, options).format;
  const currency = (locale, code, more?) => format(locale, { style: 'currency', currency: code, ...more });
  const plain = learn(amounts).features(...amounts);

  test.for([
    ['English', format('en')],
    ['German', format('de')],
    ['Swiss', format('de-CH')],
    ['Indian', format('en-IN')],
    ['Swedish', format('sv')],
    ['dollars', currency('en', 'USD')],
    ['euros', currency('de', 'EUR')],
    ['reais', currency('pt-BR', 'BRL')],
    ['kronor', currency('sv', 'SEK')],
    ['francs', currency('de-CH', 'CHF')],
    ['currency codes', currency('en', 'USD', { currencyDisplay: 'code' })],
    ['brackets', currency('en', 'USD', { currencySign: 'accounting' })],
    ['a trailing minus', (amount) => Math.abs(amount) + (amount < 0 ? '-' : '')],
    ['percentages', (amount) => `${amount} %`],
  ])('%s: JSON strings and cells are the plain numbers', async ([, write]) => {
    const written = amounts.map((amount) => write(amount));
    expect(learn(quoted(written)).features(...quoted(written))).toEqual(plain);
    const { rows } = await readText(table(written), {}, { named: true });
    expect(rows.map(({ features }) => features.slice(1))).toEqual(plain);
  });

  test.for([
    ['192.168.100.1', 'category'],
    ['+34 612 345 6', 'text'],
  ])('%sNN is no amount, and shows no decimal mark', async ([start, kind]) => {
    const lines = times(50, (row) => `${row % 2},${start}${10 + row},45.${500 + row}\n`);
    const { roles, layout } = await readText(`y,origin,latitude\n${lines.join('')}`);
    expect(roles.origin).toBe(kind);
    expect(layout.decimal).toBeUndefined();
  });

  test('a request may spell a number in any clear way', () => {
    const { features } = learn(amounts);
    expect(features('"$1,234"', '"1.234 €"', '"12,5"', '"$ -"', '"Fr. 12.–"', '"１２"')).toEqual(
      features(1234, 1234, 12.5, 0, 12, 12),
    );
    expect(features('"1,234"', '"€1.234"', '"AMD64"', '"12 kg"', '"(5"')).toEqual(Array(5).fill('malformed'));
  });

  test('a percentage is a fraction where the model learned fractions', () => {
    const [percent, fraction] = learn(times(50, random)).features('"12.5%"', 0.125);
    expect(percent).toEqual(fraction);
  });

  test('a label or a weight may be an amount', async () => {
    const { rows } = await readText(
      "y;w;x\n$1,200.50;1'000;a\n($3.25);2;b\n",
      { weight: 'w' },
      { model: { loss: 'squared' } },
    );
    expect(rows).toMatchObject([
      { label: 1200.5, weight: 1000 },
      { label: -3.25, weight: 2 },
    ]);
  });

  test('points mark thousands where the column proves it, and otherwise a semicolon file must say', async () => {
    const whole = [950, 12, 7, 2400, 12_000, 1594];
    const dotted = whole.map((amount) => format('de')(amount));
    const expected = (await readText(table(whole))).rows;
    for (const delimiter of [';', '\t']) expect((await readText(table(dotted, delimiter))).rows).toEqual(expected);
    expect(learn(quoted(dotted)).features('"2.400"', 2.125)).toEqual(learn(whole).features(2400, 2.125));
    const unclear = table(['2.400', '1.594']);
    await expect(readText(unclear)).rejects.toThrow(/"1.594" could hold a decimal point.*input.decimal/);
    const decimals = (await readText(table([2.4, 1.594]))).rows;
    expect((await readText(unclear, { decimal: '.' })).rows).toEqual(decimals);
    expect((await readText(unclear.replaceAll(';', ','))).rows).toEqual(decimals);
  });
});

describe('missing values', () => {
  const prices = times(60, (row) => (row % 2 ? integer(9000) / 100 : ''));

  test.for(['-', '–', '.', 'NaN', '-nan', '#DIV/0!', 'NA'])(
    '%s is an empty cell, whatever input.missing lists',
    async (token) => {
      const written = prices.map((price) => String(price).replace('.', ',') || token);
      expect((await readText(table(written), { missing: ['unknown'] })).rows).toEqual(
        (await readText(table(prices))).rows,
      );
    },
  );

  test('NaN in JSON is missing, for a filter too, but is no label, and infinity is no value', async () => {
    const module = scratch()('filter.mjs', 'export const filter = (record) => record.note === "a NaN";');
    const text = ['"y":1,"x":NaN', '"y":NaN,"x":1', '"y":0,"x":Infinity']
      .map((one) => `{${one},"note":"a NaN"}\n`)
      .join('');
    for (const input of [{}, { module }]) {
      const { rows, rejected } = await readText(text, input, { named: true });
      expect(rows).toMatchObject([{ features: ['(bias):1', 'note=a NaN:1'] }]);
      expect(rejected.map(({ record }) => record)).toEqual([1, 2]);
    }
  });

  test('a dash can be a label', async () => {
    const { rows } = await readText('y,x\n+,a\n-,b\n', { positive: '+' });
    expect(rows.map(({ label }) => label)).toEqual([1, 0]);
  });
});

describe('times', () => {
  const dates = times(40, (row) => new Date(Date.UTC(2024, 1, 13 + 5 * row, integer(24))));
  const expected = (name) => learn(quoted(dates), { name }).features(...quoted(dates));
  const digits = (from, to) => (date) => date.toISOString().replace(/\D/g, '').slice(from, to);
  const local = (locale, options) => {
    const { format } = new Intl.DateTimeFormat(locale, { timeZone: 'UTC', ...options });
    return (date) => JSON.stringify(format(date));
  };
  const parts = (write) => (date) => JSON.stringify(write(...date.toUTCString().split(/,? /), date));

  test.for(
    [
      ['x', digits(0, 10)],
      ['x', digits(0, 12)],
      ['x', digits(0, 14)],
      ['x', digits(0, 17)],
      ['ts', (date) => `${digits(0, 10)(date)}.0`],
      ['hour', digits(2, 10)],
      ['x', (date) => JSON.stringify(date.toISOString().replace(/[-:]|\.000/g, ''))],
      ['x', (date) => JSON.stringify(date.toISOString().slice(0, 13).replace('T', ' '))],
      ['ts_ms', Number],
      ['eventTimeUs', (date) => date * 1000],
      ['created', (date) => date / 1000],
      ['unix_secs', (date) => date / 1000],
      ['x', Number],
      ['x', (date) => date / 1000],
      ['order_date', (date) => (date / 86_400_000 + 25_569).toFixed(5)],
      ['x', local('en-US', { dateStyle: 'short', timeStyle: 'short' })],
      ['x', local('en-US', { dateStyle: 'full', timeStyle: 'long' })],
      ['x', local('en-CA', { dateStyle: 'short', timeStyle: 'medium' })],
      ['x', local('de', { dateStyle: 'short', timeStyle: 'short' })],
      ['x', parts((_, day, month, year, clock) => `${day}-${month}-${year} ${clock.replaceAll(':', '.')}.000000`)],
      ['x', local('ja', { dateStyle: 'long', timeStyle: 'short' })],
      ['x', (date) => JSON.stringify(date.toUTCString())],
      ['x', (date) => JSON.stringify(date.toString())],
      ['x', parts((_, day, month, year, clock) => `${day}-${month}-${year.slice(2)} ${clock}`)],
      ['x', parts((_, day, month, year, clock) => `${day}/${month}/${year}:${clock} +0000`)],
      ['x', parts((_, day, month, year, clock) => `${day}${month.toUpperCase()}${year}:${clock}`)],
      ['x', parts((weekday, day, month, year, clock) => `${weekday} ${month} ${day} ${clock} UTC ${year}`)],
    ].map(([name, write]) => [name, dates.map((date) => write(date))]),
  )('%#: a column %s gives the hour and weekday of ISO 8601', ([name, values]) => {
    expect(learn(values, { name }).features(...values)).toEqual(expected(name));
  });

  test('a column’s first values decide between ten digits and an epoch time', () => {
    const under = (write) =>
      learn(
        dates.map((date) => write(date)),
        { name: 'ts' },
      );
    expect(under(digits(0, 10)).features(2024021520, 2024023020, '"NaT"')).toEqual([
      ['ts:hour=20:1', 'ts:weekday=Thursday:1'],
      'malformed',
      [],
    ]);
    expect(under((date) => date / 1000).features(2024021520)).toEqual([['ts:hour=4:1', 'ts:weekday=Monday:1']]);
  });

  test.for([
    ['lap_time', () => 40_000 + integer(9000)],
    ['salary', () => 40_000.5 + integer(9000)],
    ['latency_ms', () => integer(5000)],
    ['bytes', () => 1.4e9 + integer(4e8)],
    ['order_id', (row) => 1.7e9 + row],
    ['invoice', (row) => 20_240_101 + row],
  ])('%s is no time', ([name, make]) => {
    expect(learn(times(200, make), { name }).column.kind).toBe('number');
  });
});

describe('labels', () => {
  const labelled = (...runs) => `y,x\n${runs.map(([label, count]) => `${label},a\n`.repeat(count)).join('')}`;

  test('t and f are yes and no', async () => {
    expect((await readText(labelled(['t', 1], ['F', 1]))).rows.map(({ label }) => label)).toEqual([1, 0]);
  });

  test.for([
    ['a rare 2', labelled([1, 300], [2, 1]), {}, /"1" \(300\), "2" \(1\).*input.positive/],
    ['a 2 beside 0', labelled([0, 300], [2, 9]), {}, /"0" \(300\), "2" \(9\).*input.positive/],
    ['M beside F', labelled(['F', 300], ['M', 9]), {}, /"F" \(300\), "M" \(9\)/],
    ['a rare 2 in LIBSVM', `${'1 3:1\n'.repeat(300)}2 4:1\n`, {}, /"1" \(300\), "2" \(1\)/],
    ['a final stop', labelled(['>50K', 9], ['<=50K.', 9], ['>50K.', 2]), { positive: '>50K' }, /">50K\.".*of ">50K"/],
    ['another joiner', labelled(['Charged Off', 9], ['charged_off', 2]), { positive: 'Charged Off' }, /"charged_off"/],
    ['another yes', labelled(['yes', 9], ['no', 9], ['Y', 2]), { positive: 'yes' }, /"Y".*of "yes"/],
  ])('%s stops the run', async ([, text, input, message]) => {
    await expect(readText(text, input)).rejects.toThrow(message);
  });

  test.for([
    ['a stray label among negatives', labelled([0, 300], ['oops', 2]), {}, 2],
    ['a late second spelling', labelled(['spam', 500], ['ham', 600], ['spam.', 3]), { positive: 'spam' }, 3],
    ['labels that only look alike', labelled(['A', 9], ['A+', 9], ['A-', 9]), { positive: 'A' }, 0],
    ['a listed negative', labelled(['spam', 9], ['spam.', 9]), { positive: 'spam', negative: 'spam.' }, 0],
  ])('%s does not', async ([, text, input, count]) => {
    expect((await readText(text, input)).rejected).toHaveLength(count);
  });
});

test('a model of an earlier encoding keeps its readings', () => {
  const categories = learn(['"02134"', '"07030"'], { input: { categorical: 'x' } });
  expect(categories.earlierFeatures('"02134"', '"4.10"', '"-"', 'NaN')).toEqual([
    ['x=02134:1'],
    ['x=4.1:1'],
    ['x=-:1'],
    'non_finite',
  ]);
  expect(learn([1.5, 2.5]).earlierFeatures('"$5"', '"-"', '"t"')).toEqual(Array(3).fill('malformed'));
  expect(learn(['[1.5,2.5]']).earlierFeatures('[1,2]')).toEqual([['x≈1:1', 'x≈2:1']]);
  expect(learn([2024021520], { name: 'ts' }).earlierFeatures(2024021520)).toEqual([
    ['ts:hour=4:1', 'ts:weekday=Monday:1'],
  ]);
});
