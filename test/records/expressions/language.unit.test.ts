import { evaluate as evaluateCel } from '@marcbachmann/cel-js';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FUNCTION_NAMES } from '../../../src/records/expressions/calls.js';
import { checkExpression, columnsOf } from '../../../src/records/expressions/check.js';
import { compileExpression } from '../../../src/records/expressions/compile.js';
import { rawColumnsRead } from '../../../src/records/expressions/definitions.js';
import { beginEvaluation } from '../../../src/records/expressions/evaluation.js';
import { Pattern } from '../../../src/records/expressions/patterns.js';
import { columnExpression } from '../../../src/records/expressions/syntax.js';
import { Duration, keyText, Time, timeOf } from '../../../src/records/expressions/value.js';
import { zoneNamed } from '../../../src/records/expressions/zones.js';
import { readPage } from '../../support/docs.js';
import { configOf } from '../support.js';
import { asJson, asTable, evaluate } from './support.js';

const SEEDED = { seed: 20, numRuns: 300 };

function expectValues(cases, records, input?) {
  const [values] = evaluate(
    cases.map(([expression]) => expression),
    records,
    input,
  );
  expect(typeof values === 'string' ? values : cases.map(([expression], at) => [expression, values[at]])).toEqual(
    cases,
  );
}

const FLAT = {
  n: 7,
  price: 2.5,
  zip: '02134',
  month: '03',
  user: 12,
  item: 34,
  id: 9007199254740993n,
  bot: false,
  flag: 1,
  vip: 'Yes',
  city: 'São Paulo',
  none: 'NA',
  'Unit Price': 4,
  package: 'x',
  'geo.lat': 59.9139,
  ts: 1710054000,
  seen: '2024-03-10T06:59:00Z',
  url: 'https://Shop.example:8080/a/b?q=red+hat&n=2',
};

test.each([
  ['a table', asTable],
  ['JSON', asJson],
])('expressions give the same values in %s', (_, format) => {
  const near = (value, digits = 9) => expect.closeTo(value, digits);
  expectValues(
    [
      ['7 / 2', 3.5],
      ['n * price - 1', 16.5],
      ['-n % 4', -3],
      ['n == 7.0 && n in [1, 7]', true],
      ['N + column("unit price") + geo.lat', near(70.9139)],
      ['column("package")', 'x'],
      ['[zip == "02134", zip == "2134", month == 3, zip.startsWith("0")]', [true, false, true, true]],
      ['[user + item, zip + month, user + ":" + item, city + "-" + n]', [46, '0213403', '12:34', 'São Paulo-7']],
      ['[id == 9007199254740993, id == 9007199254740992, id > 9007199254740992]', [true, false, true]],
      ['[id % 10, id - 9007199254740990, 9007199254740991 + 2]', [3, 3, 9007199254740993n]],
      ['[!bot, !flag, vip ? 1 : 2, bot == 0, flag == true, bot + 1]', [true, false, 1, true, true, 1]],
      ['[none + 1, absent > 1, !none, none ? 1 : 2, log(none), "a" + none]', Array(6).fill(null)],
      ['[n / 0, n % 0, log(0), sqrt(-n), pow(10, 400), [1][n]]', Array(6).fill(null)],
      ['[none && false, none || true, none && true, city > 1 || true]', [false, true, null, true]],
      ['[coalesce(none, absent, n), has(none), has(bot), none == null, n != null]', [7, false, true, true, true]],
      ['[round(price), round(-price), round(1.256, 2), round(1250, -2), floor(-price)]', [3, -3, 1.26, 1300, -3]],
      ['[log(exp(2)), log10(1000), log1p(0), math.ceil(price), math.greatest(1, n)]', [near(2), 3, 0, 3, 7]],
      ['[min(n, price), clamp(n, 0, 5), bucket(n, [1, 7, 9]), abs(-n)]', [2.5, 5, 2, 7]],
      ['[int(price), double("1.5"), double(city), bool(vip), string(n)]', [2, 1.5, null, true, '7']],
      // A degree of a great circle is the Earth's mean radius times π / 180.
      ['[distance(0, 179.5, 0, -179.5), distance(0, 0, 90, 77)]', [near(111.195, 3), near(10007.56, 2)]],
      [
        '[size(city), city.upper(), city.substring(-5), city.indexOf("P"), size("😀")]',
        [9, 'SÃO PAULO', 'Paulo', 4, 1],
      ],
      ['[city.split(" ")[0], city.replace("o", "$&"), city.split(" ").join("_")]', ['São', 'Sã$& Paul$&', 'São_Paulo']],
      ['[city.matches("(?i)^SÃO"), url.extract(r":(\\d+)"), url.extract("z+")]', [true, '8080', null]],
      [
        '[urlHost(url), urlPath(url), urlParam(url, "q"), urlParam(url, "z")]',
        ['shop.example', '/a/b', 'red hat', null],
      ],
      ['[urlHost("a.example:81/x"), urlHost("/x?y=1"), urlParam("/x?y=1", "y")]', ['a.example', null, '1']],
      ['{"São Paulo": 1, 7: 2}[city] + {"São Paulo": 1, 7: 2}[n]', 3],
      // New York's clocks went from 02:00 to 03:00 between these two times.
      ['[seen.getHours("America/New_York"), ts.getHours("America/New_York"), ts.getHours()]', [1, 3, 7]],
      ['[ts.getMinutes("+05:30"), ts.getDayOfWeek(), ts.getDayOfWeek("Pacific/Honolulu")]', [30, 0, 6]],
      ['[ts.getFullYear(), ts.getMonth(), ts.getDate(), ts.getDayOfMonth(), ts.getDayOfYear()]', [2024, 2, 10, 9, 69]],
      ['[ts - seen, (ts - seen) / 60, (ts - seen).getSeconds()]', [new Duration(60_000), 1, 60]],
      ['[seen + duration("1m") == timestamp(ts), seen > "2024-03-09", ts < "2024-03-09"]', [true, true, false]],
      ['[timestamp(n, "ms"), timestamp(city)]', [new Time(7), null]],
    ],
    format([FLAT]),
  );
});

test('lists and objects keep their structure, whatever their length', () => {
  const record =
    '{"User": {"OS": "mac", "ids": [9007199254740993]}, "one": ["a"], "empty": [], "gaps": [null, 2], "key": "b",' +
    ' "rates": {"a": 1, "b": 2}, "items": [{"price": 2, "count": 3, "tags": ["x"]}, {"Price": 5, "note": "a\\"]"},]}';
  expectValues(
    [
      ['[user.os, user["os"], has(user), has(user.age), user.ids[0]]', ['mac', 'mac', true, false, 9007199254740993n]],
      ['[size(one), size(empty), size(absent), gaps[0], gaps[1], gaps.mean()]', [1, 0, null, null, 2, 2]],
      [
        '["a" in one, "a" in empty, "b" in key, key in rates, rates[key], size(rates)]',
        [true, false, true, true, 2, 2],
      ],
      ['[items.price, items.tags, items[-1].note, items.price.max()]', [[2, 5], ['x'], 'a"]', 5]],
      ['items.map(i, i.price * i.count)', [6, null]],
      ['items.map(i, i.price > 2, i.price)', [5]],
      ['[items.exists(i, i.count > 2), items.all(i, i.count > 2), empty.all(x, false)]', [true, false, true]],
      ['[items.exists_one(key, key.price > 1), size(items.filter(i, i.price > 1)), key]', [false, 2, 'b']],
      ['one + ["b"] == ["a", "b"]', true],
    ],
    asJson([record]),
  );
});

test('a declared kind decides how a cell is read, even in an ignored column', () => {
  const records = asTable([{ a: '007', b: '1.50', c: '12.0', day: '01/02/2024' }]);
  const cases = [
    ['a', 7],
    ['b', '1.50'],
    ['"u" + c', 'u12'],
    ['day.getMonth()', 1],
  ];
  expectValues(cases, records, { numeric: ['a'], categorical: ['b', 'c'], ignore: ['a', 'b'], dayFirst: true });
});

test('a value of the wrong type rejects only its record, and the message names the expression', () => {
  const records = asJson([{ x: 'abc' }, { x: [1, 2] }, { x: 4 }]);
  expect(evaluate(['half'], records, { derive: { base: 'x / 2', half: 'base' } })).toEqual([
    expect.stringMatching(/^malformed: input.derive.base: "abc" is not a number/),
    expect.stringMatching(/^malformed: input.derive.base: a list is not a number/),
    [2],
  ]);
});

test('arithmetic and logic agree with the CEL library on fractional numbers', () => {
  const { condition } = fc.letrec((tie) => {
    const binary = (operand, ...operators) =>
      fc.tuple(tie(operand), fc.constantFrom(...operators), tie(operand)).map((parts) => parts.join(' '));
    const choice = fc.tuple(tie('condition'), tie('number'), tie('number')).map(([a, b, c]) => `(${a} ? ${b} : ${c})`);
    const bounded = { maxDepth: 3, depthIdentifier: 'expression' };
    return {
      number: fc.oneof(
        bounded,
        fc.constantFrom('a', 'b', '-a', '2.5', 'b / 4.0'),
        binary('number', '+', '-', '*'),
        choice,
      ),
      condition: fc.oneof(
        bounded,
        fc.constantFrom('a < b', 'true', '!(a == b)'),
        binary('number', '<', '<=', '==', '!=', '>=', '>'),
        binary('condition', '&&', '||'),
      ),
    };
  });
  const value = fc.integer({ min: -20, max: 20 }).map((whole) => whole / 4);
  const property = fc.property(condition, value, value, (expression, a, b) => {
    const scope = { column: (name) => ({ run: () => ({ a, b })[name], type: 'any' }) };
    expect(compileExpression(expression, 'test', scope).run()).toBe(evaluateCel(expression, { a, b }));
  });
  fc.assert(property, SEEDED);
});

test('whole numbers of any size agree with BigInt', () => {
  const whole = fc.oneof(
    fc.bigInt({ min: -(2n ** 64n), max: 2n ** 64n }),
    fc.bigInt({ min: -(2n ** 53n), max: 2n ** 53n }),
  );
  const pairs = fc.sample(fc.tuple(whole, whole), SEEDED).filter(([, b]) => b !== 0n);
  const values = evaluate(['a + b', 'a - b', 'a * b', 'a % b', 'a < b'], asTable(pairs.map(([a, b]) => ({ a, b }))), {
    numeric: ['a', 'b'],
  });
  expect(values.map((row) => row.map(String))).toEqual(
    pairs.map(([a, b]) => [a + b, a - b, a * b, a % b, a < b].map(String)),
  );
});

test('cached offsets agree with Intl on every half hour around a change of the clocks', () => {
  for (const [timeZone, change] of [
    ['Europe/Oslo', '2024-10-27'],
    ['Australia/Lord_Howe', '2024-04-06'],
  ]) {
    const format = new Intl.DateTimeFormat('en-GB', { timeZone, timeStyle: 'short' });
    for (let step = -60; step < 100; step++) {
      const time = Date.parse(change) + step * 1_800_000;
      expect(new Date(time + zoneNamed(timeZone).offsetAt(time)).toISOString().slice(11, 16)).toBe(format.format(time));
    }
  }
});

test('rewritten patterns match as JavaScript’s own do', () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'A', 'b', 'C', '1', '{'), maxLength: 40, size: 'max' });
  for (const source of [
    '[a-c1]{17,20}',
    '^\\w{18}',
    '[^a]{2,}?b',
    '(?<x>ab){1,2}c',
    'a|\\d\\{',
    '.{0,33}$',
    '\\x61+',
  ]) {
    for (const flag of ['', 'i']) {
      if (flag && source.includes('\\x')) continue;
      const pattern = new Pattern((flag && '(?i)') + source);
      const property = fc.property(text, (value) => {
        beginEvaluation(undefined);
        expect(pattern.find(value)?.[0], source).toBe(new RegExp(source, flag).exec(value)?.[0]);
      });
      fc.assert(property, { seed: 20, numRuns: 60 });
    }
  }
});

test('the cost of a record is bounded', () => {
  const tooLarge = [expect.stringMatching(/^too_large: .*more than 1000000 steps/), expect.any(Array)];
  const records = asJson([
    { list: Array(2000).fill(1), text: `${'a'.repeat(20_000)}b` },
    { list: [], text: '' },
  ]);
  expect(evaluate(['text.matches("(a+)+$")'], records)).toEqual([[false], [null]]);
  for (const costly of ['list.all(a, list.all(b, a == b))', 'text.replace("a", text)', 'list.map(a, list)'])
    expect(evaluate([costly], records), costly).toEqual(tooLarge);
  for (const doubled of ['X + X', '[X, X]']) {
    const steps = Array.from({ length: 40 }, (_, at) => [`c${at + 1}`, doubled.replaceAll('X', `c${at}`)]);
    const derive = { c0: 'text', ...Object.fromEntries(steps) };
    expect(evaluate(['has(c40)'], records, { derive, ignore: ['*'] })[0], doubled).toEqual(tooLarge[0]);
  }
});

test.each([
  ['1 + lg(x)', 'at character 5 of `1 + ▸lg(x)`, there is no function "lg". Did you mean "log"?'],
  ['a = 1', 'character 3 of `a ▸= 1`, = is not expected. Compare with ==.'],
  ['a > 1 and b', 'Combine conditions with &&'],
  ['(a + 1', 'character 7 of `(a + 1▸`, the expression ends too early'],
  ['Unit Price * 2', 'column("NAME")'],
  ['package == 1', 'package is a reserved word'],
  ['log(a, 2)', 'log takes 1 argument, and has 2'],
  ['a * "two"', 'character 5 of `a * ▸"two"`, "two" is not a number'],
  ['ts.getHours("Mars/Base")', 'character 13 of `ts.getHours(▸"Mars/Base")`, "Mars/Base" is not a time zone'],
  ['ts > timestamp("soon")', 'this is not a time'],
  ['a.matches("(")', 'is invalid'],
  ['a.matches(r"(a)\\1")', 'cannot run in linear time'],
  ['a.matches(r"\\p{L}")', 'is not supported'],
  ['a.matches(b)', 'a pattern must be quoted text'],
  ['ts > now()', 'no clock'],
  ['a.constructor("b")', 'there is no function "constructor"'],
  [`${'-'.repeat(300)}a`, 'nested too deeply'],
  ['a+'.repeat(20_000), 'too long'],
])('a fault is found at the start: %#', (expression, message) => {
  expect(checkExpression(expression, 'the.setting')).toEqual([true, expect.stringContaining(message)]);
});

test('the settings refuse a faulty filter, and names that cannot be told apart', () => {
  expect(() => configOf({ filter: 'a + 1 + "x" == ', derive: { 2: 'a', b: 'a', B: 'a' } })).toThrow(
    /input.filter: at character 16.*\n.*"2" cannot name a column.*\n.*derive.B: an earlier column/,
  );
  expect(() => configOf({ filter: '"abc"' })).toThrow('"abc" is not true or false');
});

test('the columns of an expression are found without a record', () => {
  expect(columnsOf('a.b > 1 && items.exists(i, i.price > A.B + c["d"])')).toEqual(['a.b', 'items', 'c.d']);
  expect(columnsOf(columnExpression('say "hi"\n\\'))).toEqual(['say "hi"\n\\']);
  const declared = { filter: 'b > c', derive: Object.entries({ a: 'a + x', b: 'a' }) };
  expect(rawColumnsRead({ declared }).sort()).toEqual(['a', 'c', 'x']);
});

test('keys and times agree between their spellings', () => {
  expect([5, '5', '5.0', 5n, '05', 'TRUE', true, 1e21, null].map(keyText)).toEqual([
    '5',
    '5',
    '5',
    '5',
    '05',
    'true',
    'true',
    `1${'0'.repeat(21)}`,
    '',
  ]);
  const times = [1710054000.25, '1710054000250', 1710054000250000000n, '2024-03-10T08:00:00.25+01:00', 'soon', null];
  expect(times.map((value) => timeOf(value))).toEqual([...Array(4).fill(1710054000250), Number.NaN, Number.NaN]);
});

test('the manual lists every function', () => {
  const page = readPage('expressions.md');
  expect(FUNCTION_NAMES.filter((name) => !new RegExp(`[\`.]${name}[\`(]`).test(page))).toEqual([]);
});
