import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Parser } from '../../src/records/parser.js';
import { sampleRecords } from '../../src/records/stream/row-splitter.js';
import { fixture, scratch } from '../support/cli.js';
import { IS_SOAK } from '../support/soak.js';
import { configOf, impressions, read, recordsOf, rowsOf, seeded, toCsv, toJsonLines } from './support.js';

const readText = (text, input?, options?) => read(scratch()('data', text), input, options);
const records = impressions(60);
const CONNECT = fixture('reading/orders.connect.jsonl');
const schema = { type: 'struct', optional: false };
const change = (after, op = 'c') => ({ before: null, after, source: { table: 'orders' }, op, ts_ms: 17e11 });
const prefixed = (id, text) => Buffer.concat([Buffer.of(0, 0, 0, id >> 8, id & 255), Buffer.from(text)]);

test('what Kafka Connect’s converter writes gives the rows of the same orders in plain JSON', async () => {
  const plain = `{"click":1,"user_id":9007199254740993,"city":"Zürich","price":125.26,"refund":-0.129,"seen":"2024-02-15T20:30:05Z","slot":"14:30:00","shop":{"opened":"1969-12-30"},"fees":[0.5,12.8],"stock":{"7":300}}
{"click":0,"user_id":9007199254740992,"city":"Oslo","price":98765432109876.5,"seen":"2024-02-17T03:00:00Z","slot":"00:00:00.125","shop":{"opened":"2020-05-04"}}
`;
  const expected = await readText(plain.repeat(2));
  const found = await read(CONNECT);
  expect(found.roles).toMatchObject({ price: 'number', seen: 'time', 'shop.opened': 'time' });
  expect(found).toMatchObject({ rows: expected.rows, roles: expected.roles, rejected: [], filtered: 2 });
});

test('Debezium’s types are read by the schema, and a deletion is no record', async () => {
  const typed = (field, name) => ({ field, name: `io.debezium.${name}` });
  const fields = [
    typed('price', 'data.VariableScaleDecimal'),
    typed('day', 'time.Date'),
    typed('seen', 'time.MicroTimestamp'),
    typed('slot', 'time.NanoTime'),
  ];
  const eventSchema = {
    type: 'struct',
    fields: ['before', 'after'].map((field) => ({ type: 'struct', field, fields })),
  };
  const row = { y: 1, price: { scale: 2, value: 'MO4=' }, day: '19768.0', seen: 1_708_029_005_000_000, slot: 522e11 };
  const events = [change(row), { ...change(null, 'd'), before: row }, { ...change(row, 'u'), before: { y: 0 } }];
  const plain = { y: 1, price: 125.26, day: '2024-02-15', seen: '2024-02-15T20:30:05Z', slot: '14:30:00' };
  const found = await readText(`${toJsonLines(events.map((payload) => ({ schema: eventSchema, payload })))}null\n`);
  expect(found).toMatchObject({ rows: (await readText(toJsonLines([plain, plain]))).rows, rejected: [], filtered: 2 });
});

const lines = (wrap) => toJsonLines(records.map(wrap));
/** The records as a table, which the first case reads for all of them. */
let table: Awaited<ReturnType<typeof read>>;

test.for([
  ['Connect’s envelope', lines((payload) => ({ schema, payload }))],
  ['an envelope with sorted keys and no schema', lines((payload) => ({ payload, schema: null }))],
  [
    'indented envelopes',
    JSON.stringify(
      records.map((payload) => ({ schema, payload })),
      null,
      2,
    ),
  ],
  ['an envelope around a string', lines((one) => ({ schema: { type: 'string' }, payload: JSON.stringify(one) }))],
  ['change events without a schema', lines((one) => change(one))],
  ['strings', lines((one) => JSON.stringify(one))],
  ['strings of indented objects', lines((one) => JSON.stringify(one, null, 2))],
  ['strings in strings', lines((one) => JSON.stringify(JSON.stringify(one)))],
  ['an array of strings', JSON.stringify(records.map((one) => JSON.stringify(one)))],
  ...[7, 10, 13, 200].map((id) => [
    `Confluent’s framing with the schema ${id}`,
    Buffer.concat(records.map((one) => prefixed(id, `${JSON.stringify(one)}\n`))),
  ]),
])('a file of %s gives the rows of the table', async ([, text]) => {
  table ??= await readText(toCsv(records));
  expect(await readText(text)).toMatchObject({ rows: table.rows, rejected: [], filtered: 0 });
  const predicted = await readText(text, {}, { spec: table.spec });
  expect(predicted.rows.map(({ features }) => features)).toEqual(table.rows.map(({ features }) => features));
});

test('a topic’s JSON in Confluent’s framing needs no registry, and other framed records are refused by name', async () => {
  const { input } = configOf();
  const { spec, rows } = await readText(toCsv(records));
  const parser = new Parser(spec, 'learn');
  parser.parse(
    sampleRecords(
      records.map((one, id) => prefixed(id, JSON.stringify(one))),
      input,
      undefined,
      undefined,
    ),
  );
  expect(rowsOf(parser)).toEqual(rows);
  const avro = prefixed(1, '\x02\x08Oslo');
  expect(() => sampleRecords([avro], input, undefined, undefined)).toThrow(/Confluent’s wire format.*input.registry/);
  expect(parser.parse(recordsOf({ format: 'json' }, [avro])).rejected[0].message).toMatch(/set input.registry/);
});

test.for([
  ['payload.click', (payload) => ({ schema, payload }), 'payload.city'],
  ['after.click', (one) => ({ schema, payload: change(one) }), 'after.city'],
  ['click', (one) => ({ schema, payload: {}, ...one }), 'schema.type'],
  ['click', (one) => ({ before: 'a', after: 'b', op: 'c', source: { app: 'd' }, ...one }), 'source.app'],
])('with the label %s, the outer fields are columns', async ([label, wrap, column]) => {
  const { roles, spec, rows, rejected } = await readText(lines(wrap), { label });
  expect({ role: roles[column], count: rows.length, rejected }).toEqual({ role: 'category', count: 60, rejected: [] });
  const { rows: predicted } = await readText(lines(wrap), {}, { spec });
  expect(predicted.map(({ features }) => features)).toEqual(rows.map(({ features }) => features));
});

test('a model of an earlier encoding that learned a column under payload keeps reading it there', async () => {
  const learned = await readText(lines(({ click, city }) => ({ click, payload: { city } })));
  const envelopes = lines(({ city }) => ({ schema: null, payload: { city } }));
  const { rows } = await readText(envelopes, {}, { spec: { ...learned.spec, encoding: 1 }, named: true });
  expect(rows[0].features).toContain(`payload.city=${records[0].city}:1`);
});

test('a module’s filter sees the payload', async () => {
  const module = scratch()('filter.mjs', 'export const filter = ({ city }) => city === "Oslo";');
  const { count } = await readText(
    lines((payload) => ({ schema, payload })),
    { module },
  );
  expect(count).toBe(records.filter(({ city }) => city === 'Oslo').length);
});

test('decimals without their schema stop a new model, and ids in base64 do not', async () => {
  const random = seeded(2);
  const withColumn = (make) => lines(({ click }) => ({ click, code: make().toString('base64') }));
  const decimals = withColumn(() => Buffer.of(1 + random() * 120, random() * 256));
  await expect(readText(decimals)).rejects.toThrow(/"code" holds Kafka Connect's decimals.*decimal.format/);
  expect((await readText(decimals, { categorical: ['code'] })).count).toBe(60);
  const ids = [2, 4, 8, 16].map((length) => () => Buffer.from(Array.from({ length }, () => random() * 256)));
  for (const make of [...ids, () => Buffer.from(`u${Math.floor(random() * 5000)}`)])
    expect((await readText(withColumn(make))).count).toBe(60);
});

test('a damaged envelope is read or rejected, and leaves the next record alone', async () => {
  const { spec, rows } = await read(CONNECT);
  const [line] = readFileSync(CONNECT, 'utf8').split('\n');
  const parser = new Parser(spec, 'learn');
  const damage = fc.constantFrom('', '"', '{', '}', '[', ']', ',', ':', '\\', 'null', '7', '"x"', '{}', '[]');
  const property = fc.property(fc.nat(line.length), fc.nat(30), damage, (at, removed, added) => {
    const damaged = line.slice(0, at) + added + line.slice(at + removed);
    parser.parse(recordsOf({ format: 'json' }, [damaged, line]));
    expect(rowsOf(parser).at(-1)).toEqual(rows[0]);
  });
  fc.assert(property, { seed: 19, numRuns: IS_SOAK ? 1500 : 500 });
});
