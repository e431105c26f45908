import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { adaptSpec } from '../../../src/learning/inference/adapt.js';
import { describeColumns } from '../../../src/learning/inference/infer.js';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { Spans } from '../../../src/records/formats/framing.js';
import { DROPPED, KeyTimeReader, VALID } from '../../../src/records/key-time/reader.js';
import { InstanceReader } from '../../../src/serving/instances.js';
import { Predictors } from '../../../src/serving/predictors.js';
import { withNewExpressions } from '../../../src/training/negotiation/expressions.js';
import { configOf, impressions, memoryLog, recordsOf } from '../support.js';
import { asJson, asTable, inferFrom, parse } from './support.js';

const EVENTS = impressions(300);
const rolesOf = (spec) => Object.fromEntries(describeColumns(spec));

test.each([
  ['a table', asTable, 'linear'],
  ['JSON', asJson, 'linear'],
  ['a table for trees', asTable, 'gbdt'],
])('from %s, expressions give the rows that precomputed columns give', (_, format, type) => {
  const common = { label: 'bought', weight: 'heft', id: 'tag', crosses: type === 'gbdt' ? [] : [['place', 'device']] };
  const derive = {
    price: 'log(price)',
    rate: 'price / visits',
    place: 'city.upper()',
    tag: '"t-" + id',
    bought: 'click == 1',
    heft: 'bought ? 3 : 0.5',
  };
  const input = { ...common, filter: 'device != "tablet"', derive };
  const precomputed = EVENTS.filter(({ device }) => device !== 'tablet').map(({ click, ...event }) => ({
    ...event,
    price: Math.log(event.price),
    rate: event.visits > 0 ? Math.log(event.price) / event.visits : null,
    place: event.city.toUpperCase(),
    tag: `t-${event.id}`,
    heft: click ? 3 : 0.5,
    bought: click,
  }));
  const [actual, expected] = [
    [format(EVENTS), input],
    [format(precomputed), common],
  ].map(([records, settings]) => parse(inferFrom(records, settings, { type }).spec, records));
  expect(actual.rejected).toEqual([]);
  expect(actual.rows).toHaveLength(precomputed.length);
  expect(actual.rows).toEqual(expected.rows);
});

test('a record that lacks the inputs still gets its derived columns, after the scanner has learned its shape', () => {
  const records = asJson(
    Array.from({ length: 50 }, (_, n) => ({ click: n % 2, ad: 'a', ...(n === 0 && { code: 'x' }) })),
  );
  const { spec } = inferFrom(records, { derive: { coded: 'has(code)' } });
  expect(parse(spec, records).rows.map(({ features }) => features.length)).toEqual([4, ...Array(49).fill(3)]);
});

test('the filter drops other kinds of event without a trace, and never drops a request', () => {
  const other = { event: 'view', size: 'huge', kind: 'page', path: '/' };
  const wanted = (n) => ({ event: 'sale', size: n + 0.5, kind: ['a', 'b'][n % 2] });
  const records = asJson([other, { size: 1, kind: 'a' }, ...Array.from({ length: 30 }, (_, n) => wanted(n))]);
  const input = { label: 'kind', filter: 'event == "sale" && half > 0', derive: { half: 'size / 2' } };
  const { spec, warnings } = inferFrom(records, input, { loss: 'softmax' });
  expect(spec.classes).toEqual(['a', 'b']);
  expect(rolesOf(spec)).toEqual({ category: ['event'], number: ['size', 'half'], label: ['kind'] });
  expect(warnings[0]).toMatch(/input.filter lacks a value in 1 of the first 32 records/);
  const learned = parse(spec, records);
  expect(learned).toMatchObject({ filtered: [0, 1], rejected: [] });
  expect(learned.encoder.catalog.takeNewColumns()).toEqual([]);
  const requests = asJson([{ event: 'view', size: 1 }, { size: 1 }]);
  expect(parse(spec, requests, { purpose: 'predict' }).rows).toHaveLength(2);
  expect(parse(spec, requests, { purpose: 'predict', decoders: { filtersPredictions: true } }).filtered).toEqual([0]);
  expect(parse(spec, asJson([{ ...wanted(1), kind: 'c' }])).rejected).toMatchObject([{ reason: 'label' }]);
});

test('if the filter drops all of the first records, the columns are inferred from those', () => {
  const input = { label: 'price', filter: 'seen > "2025-01-01"', derive: { many: 'visits * 2.5' } };
  const { spec, warnings } = inferFrom(asTable(EVENTS), input, { loss: 'squared' });
  expect(warnings).toContain('input.filter drops all of the first 300 records.');
  expect(spec.columns.at(-1)).toMatchObject({ name: 'many', kind: 'number', scaling: expect.any(Object) });
});

test('text stays a category, a list gives a feature for each item, and a caller cannot set a derived column', () => {
  const derive = { code: 'string(visits)', words: 'city.split(" ")', at: 'seen + duration("1h")' };
  const { spec } = inferFrom(asJson(EVENTS), { derive, ignore: ['city', 'visits', 'seen'] });
  const request = asJson([{ visits: 7, city: 'New York', seen: '2024-03-01T23:30:00Z', CODE: 'forged' }]);
  expect(parse(spec, request, { purpose: 'predict', named: true }).rows[0].features).toEqual(
    ['(bias)', 'at:hour=0', 'at:weekday=Saturday', 'code=7', 'words=New', 'words=York'].map((name) => `${name}:1`),
  );
});

test('nothing is learned from what a derived label is made of, unless it is known beforehand', () => {
  const derive = { each: 'price / (visits + 1)', dear: 'each > 5', busy: 'visits > 10', logPrice: 'log(price)' };
  const input = { derive, label: 'dear', numeric: ['price'] };
  const { spec, warnings, refusal } = inferFrom(asTable(EVENTS), input);
  expect(refusal).toBeUndefined();
  expect(rolesOf(spec).ignored).toEqual(['visits', 'price', 'each', 'busy', 'logPrice']);
  expect(warnings.join()).toMatch(/nothing is learned from "price", "visits", "each", "busy", "logPrice"/);
  const known = inferFrom(asTable(EVENTS), { ...input, knownBefore: ['visits'] }).spec;
  expect(rolesOf(known).ignored).toEqual(['price', 'each', 'logPrice']);
  const [{ layout }] = new InstanceReader(known).read({
    noun: 'instances',
    records: [Buffer.from('r1,Oslo,phone,3,,true,0')],
  });
  expect(layout.columns).toEqual(['id', 'city', 'device', 'visits', 'seen', 'member', 'click']);
});

test('a feature that reads the label is refused', () => {
  const derive = { twice: 'click * 2', more: 'twice + visits' };
  expect(inferFrom(asTable(EVENTS), { derive, ignore: ['twice'] }).refusal).toMatch(
    /^input.derive.more: reads the label "click"/,
  );
  expect(() => configOf({ label: 'y', derive: { y: 'a > 1', z: '!y' } })).toThrow(
    'input.derive.z: reads the label "y"',
  );
  expect(inferFrom(asTable(EVENTS), { derive, ignore: ['twice'], weight: 'more' }).refusal).toBeUndefined();
});

test('a filter whose text lacks its quotes is told so', () => {
  const { warnings } = inferFrom(asJson(EVENTS), { filter: 'device == smartphone' });
  expect(warnings[0]).toMatch(/drops all .* no column "smartphone". If that is text, put it in quotes/);
});

test('an unknown input is refused in a table, and in JSON if it resembles a column', () => {
  const refusalOf = (format, input) => inferFrom(format(EVENTS), input).refusal;
  expect(refusalOf(asJson, { filter: 'coalesce(prize, 0) > 1' })).toMatch(
    /^input.filter: .* "prize". Did you mean "price"/,
  );
  expect(refusalOf(asTable, { derive: { a: 'coupon' } })).toMatch(/^input.derive.a: the data has no column "coupon"/);
  expect(refusalOf(asTable, { derive: { a: 'b', b: 'price' } })).toMatch(
    /That column is computed later.*Move the expression/,
  );
  expect(refusalOf(asJson, { derive: { a: 'coupon' } })).toBeUndefined();
  expect(refusalOf(asJson, { derive: { a: 'prize' }, numeric: ['prize*'] })).toBeUndefined();
  expect(() => inferFrom(recordsOf({ format: 'vw' }, ['1 |a b']), { filter: 'true' })).toThrow('vw text has none');
});

test('a request is checked against the inputs of the derived columns', async () => {
  const input = {
    derive: { cheap: 'coalesce(price, 0) < coalesce(budget, 5)' },
    ignore: ['*'],
    categorical: ['cheap'],
  };
  const { spec } = inferFrom(asJson(EVENTS), input);
  const predictor = await new Predictors().load({ name: 'test', examples: 0, spec, blocks: [] });
  const { results, rejected, unknownFields } = await predictor.predict(
    asJson([{ price: 1 }, { budget: 2 }, { prize: 1 }]),
  );
  expect(results).toEqual([0.5, 0.5, undefined]);
  expect([...unknownFields]).toEqual([[2, ['prize']]]);
  expect(rejected[0].message).toMatch(/Did you mean "price"\? It knows "price", "budget"$/);
});

test('a change of the expressions infers only the columns that it touches', async () => {
  const records = asTable(EVENTS);
  async function change(stored, input, sample = records, model = {}) {
    const config = configOf(input, model);
    const { spec, changes } = adaptSpec(stored, config, 'the stored model', false);
    const source = { samples: () => [{ read: () => sample, isLast: true }], isFinite: true };
    const context = { config, source, decoders: { layoutOf: ({ layout }) => layout }, log: memoryLog() };
    const changed = await withNewExpressions(context, stored, spec, new AbortController().signal);
    return { spec: changed, changes, named: (name) => changed.columns.find((column) => column.name === name) };
  }
  const plain = inferFrom(records, {}).spec;
  const derive = { price: 'log(price)', twice: 'price * 2', half: 'visits / 2' };
  const added = await change(plain, { derive, crosses: [['half', 'city']] });
  expect(added.spec.columns).toEqual(inferFrom(records, { derive }).spec.columns);
  expect(added.changes[0]).toBe('column "price" is now computed; all weights are kept');
  const edited = await change(added.spec, { derive: { ...derive, price: 'price' } }, asTable(EVENTS.slice(0, 100)));
  expect(edited.named('half')).toEqual(added.named('half'));
  expect(edited.named('twice').scaling.center).toBeGreaterThan(20 * added.named('twice').scaling.center);
  expect((await change(edited.spec, {})).spec.columns).toEqual(expect.arrayContaining(plain.columns));
  expect((await change(added.spec, {}, undefined, { from: 'seed' })).spec.columns).toEqual(added.spec.columns);
  await expect(change(plain, { filter: 'vists > 1' })).rejects.toThrow('Did you mean "visits"?');
  await expect(change(plain, { derive: { y: 'price > 5' }, label: 'y' })).rejects.toThrow('input.label is "y", but');
});

test('a join reads derived keys and times, and a filter lets heartbeats through', async () => {
  const { input } = configOf({
    filter: 'event == "buy"',
    derive: { pair: 'user + ":" + item', at: 'timestamp(t, "s")' },
  });
  const reader = new KeyTimeReader({ ...input, key: 'pair', time: 'at' }, {});
  const { layout, bytes, starts, ends } = asJson([
    '{"event": "buy", "user": 5.0, "item": "007", "t": 100}',
    { event: 'view', user: 5, item: 1, t: 101 },
    { t: 102 },
    { event: 'heartbeat', t: 103 },
    { event: 'buy', user: [1], item: 1, t: 104 },
  ]);
  const spans = new Spans();
  for (const [row, start] of starts.entries()) spans.add(start, ends[row], row, 0);
  await reader.read({ layout, bytes, spans }, 1);
  const { heartbeat, noKey } = ExternalLabel;
  expect([...reader.statuses.subarray(0, 5)]).toEqual([VALID, DROPPED, heartbeat, heartbeat, noKey]);
  expect([reader.keyTexts[0], reader.times[0], reader.times[2]]).toEqual(['5:007', 100_000, 102_000]);
  expect(reader.rejectionOf(4).message).toMatch(/^input.derive.pair: a list is not a single value/);
});

test('settings that would mislead are refused', () => {
  const parseWith = (settings) => () => parsePipeline({ source: { files: ['a'] }, ...settings }, 'the test');
  const outcomes = { source: { files: ['b'] }, key: 'pair', time: 'ts', wait: '1h' };
  expect(parseWith({ outcomes, input: { derive: { pair: 'user + item' } } })).toThrow(
    '+ would add the parts of this key',
  );
  expect(parseWith({ outcomes: { ...outcomes, input: { filter: 'a =' } } })).toThrow(
    'outcomes.input.filter: at character 3',
  );
  const challengers = { some: { input: { filter: 'a > 1' } } };
  expect(parseWith({ challengers, promotion: { automatic: true } })).toThrow('challengers.some.input.filter: a lead');
});
