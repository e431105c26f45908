import { mkdirSync, readFileSync } from 'node:fs';
import avro from 'avsc';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadDecoders } from '../../src/records/decoders.js';
import { Framer } from '../../src/records/formats/framing.js';
import { Rejection } from '../../src/records/rejection.js';
import { fixture, scratch, succeed } from '../support/cli.js';
import { framed, prefixed, startRegistry } from '../support/registry.js';
import { decoderFor } from './schema-support.js';
import { configOf, memoryLog, read } from './support.js';

/* The fixtures come from fastavro and Google's protobuf: see fixtures/reading/generate.py. */
const file = (name) => fixture(`reading/${name}`);
const JSON_LINES = file('impressions.jsonl');
const SCHEMAS = { avro: file('impression.avsc'), protobuf: file('impression.proto') };
const textOf = (path) => readFileSync(path, 'utf8');

function messagesOf(format) {
  const framer = new Framer({ kind: 'prefixed' }, 1000);
  framer.push(readFileSync(file(`impressions.${format}.bin`)), true);
  const { starts, ends, count } = framer.spans;
  return Array.from({ length: count }, (_, at) => framer.bytes.data.subarray(starts[at], ends[at]));
}

async function expectRowsOfJson(path, input?) {
  const result = await read(path, input);
  const json = await read(JSON_LINES);
  expect(result.rejected).toEqual([]);
  expect(result.roles).toEqual(json.roles);
  expect(result.rows).toHaveLength(40);
  expect(result.rows).toEqual(json.rows);
}

describe.for(['avro', 'protobuf'])('%s', (format) => {
  const schema = SCHEMAS[format];

  test('a schema file gives the rows of the same records in JSON', () =>
    expectRowsOfJson(file(`impressions.${format}.bin`), { schema }));

  test('a registry gives the same rows as JSON, and is asked once', async () => {
    const registry = await startRegistry();
    const id = registry.register('ads-value', textOf(schema), format === 'avro' ? {} : { schemaType: 'PROTOBUF' });
    const records = messagesOf(format).map((message) => framed(id, format === 'avro' ? [] : [0], message));
    await expectRowsOfJson(scratch()('data', prefixed(records)), { registry: { url: registry.url } });
    expect(registry.requests).toMatchObject([{ path: `/schemas/ids/${id}` }]);
  });

  test('a model learned from it predicts the same from JSON', async () => {
    const model = scratch()('model');
    const data = [file(`impressions.${format}.bin`), '--set', `input.schema=${schema}`];
    await succeed(['train', ...data, '--out', model, '--workers', 1]);
    const predictions = await succeed(['predict', model, ...data]);
    expect(new Set(predictions.split('\n')).size).toBeGreaterThan(30);
    expect(await succeed(['predict', model, JSON_LINES])).toBe(predictions);
  });

  test('a file that ends inside a record is an error', async () => {
    const cut = scratch()('data', readFileSync(file(`impressions.${format}.bin`)).subarray(0, -3));
    await expect(read(cut, { schema })).rejects.toThrow(/ends inside a record/);
  });

  test('damaged bytes are decoded or rejected, and nothing else', async () => {
    const { decode } = await loadDecoders(configOf({ schema }).input, memoryLog());
    const damage = fc.array(fc.tuple(fc.nat(90), fc.oneof(fc.constant(255), fc.nat(255))), { maxLength: 8 });
    const property = fc.property(fc.constantFrom(...messagesOf(format)), damage, fc.nat(200), (message, edits, end) => {
      const record = Buffer.from(message.subarray(0, end));
      for (const [at, byte] of edits) record[at] = byte;
      try {
        expect(decode(record)).toMatch(/^\{/);
      } catch (error) {
        expect(error).toBeInstanceOf(Rejection);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });
});

describe('Avro', () => {
  const record = (fields, name = 'Click') => ({
    type: 'record',
    name,
    fields: Object.entries(fields).map(([name, type]) => (type.field ? { name, ...type.field } : { name, type })),
  });
  const encode = (schema, value) => avro.Type.forSchema(schema).toBuffer(value);
  const array = (items) => ({ type: 'array', items });

  test.for(['null', 'deflate', 'snappy', 'zstandard'])('a container with the codec %s needs no settings', (codec) =>
    expectRowsOfJson(file(`impressions.${codec}.avro`)),
  );

  test('a container that is cut off, damaged or too large is an error', async () => {
    const whole = readFileSync(file('impressions.snappy.avro'));
    const folder = scratch();
    for (const end of [5, 300, whole.length - 30, whole.length - 1])
      await expect(read(folder('cut', whole.subarray(0, end)))).rejects.toThrow(/cut off/);
    await expect(read(folder('bad', whole.with(-18, whole.at(-18) ^ 1)))).rejects.toThrow(/checksum/);
    const header = whole.subarray(0, whole.indexOf('0123456789abcdef') + 16);
    const huge = Buffer.concat([header, encode('long', 1), encode('long', 2 ** 40)]);
    await expect(read(folder('huge', huge))).rejects.toThrow(/input\.limits\.batchBytes/);
    await expect(read(file('impressions.null.avro'), { schema: SCHEMAS.avro })).rejects.toThrow(/holds its own schema/);
  });

  const MILLION = [...encode('long', 1_000_000)];
  test.for([
    ['an endless array', array('null'), [...encode('long', 2 ** 50), 0]],
    [
      'long arrays in an array',
      array(array('null')),
      [
        100,
        ...Array(50)
          .fill([...MILLION, 0])
          .flat(),
        0,
      ],
    ],
    ['a map whose key leads backwards', { type: 'map', values: 'null' }, [...MILLION, 1, 0]],
    ['a record that holds itself', ['null', 'Click'], [...Array(100_000).fill(2), 0]],
    ['bytes left over', 'int', [2, 2]],
  ])('%s is rejected', async ([, type, bytes]) => {
    const decode = await decoderFor({ schema: scratch()('s.avsc', record({ x: type })) });
    await expect(decode(bytes)).rejects.toThrow(Rejection);
  });

  test('each record is read by its own version, or through a reader schema', async () => {
    const registry = await startRegistry();
    const first = record({ click: 'int', town: 'string', visits: 'int', spent: 'long' });
    const second = record({ visits: 'long', click: 'int', town: 'string', spent: 'long', os: 'string' });
    const records = [
      framed(registry.register('clicks', first), encode(first, { click: 1, town: 'Oslo', visits: 3, spent: 5 })),
      framed(
        registry.register('clicks', second),
        encode(second, { click: 0, town: 'Bern', visits: 4, spent: 6, os: 'bsd' }),
      ),
    ];
    const direct = await decoderFor({ registry: { url: registry.url } });
    expect(await direct(records[0])).toEqual({ click: 1, town: 'Oslo', visits: 3, spent: 5 });
    expect(await direct(records[1])).toEqual({ click: 0, town: 'Bern', visits: 4, spent: 6, os: 'bsd' });
    const reader = record({
      click: 'int',
      city: { field: { type: ['null', 'string'], aliases: ['town'] } },
      visits: 'long',
      spent: 'double',
      age: { field: { type: 'long', default: 7 } },
    });
    const resolved = await decoderFor({ registry: { url: registry.url }, schema: scratch()('s.avsc', reader) });
    expect(await resolved(records[0])).toEqual({ click: 1, city: 'Oslo', visits: 3, spent: 5, age: 7 });
    expect(await resolved(records[1])).toEqual({ click: 0, city: 'Bern', visits: 4, spent: 6, age: 7 });
  });

  test('references are followed, also through one another', async () => {
    const registry = await startRegistry();
    const refer = (subject) => ({ references: [{ name: subject, subject, version: 1 }] });
    registry.register('geo/Place', record({ since: { type: 'int', logicalType: 'date' } }, 'geo.Place'));
    registry.register('User', record({ home: 'geo.Place' }, 'User'), refer('geo/Place'));
    const id = registry.register('clicks', record({ user: 'User', click: 'int' }), refer('User'));
    const decode = await decoderFor({ registry: { url: registry.url } });
    expect(await decode(framed(id, [2, 2]))).toEqual({
      user: { home: { since: '1970-01-02T00:00:00.000Z' } },
      click: 1,
    });
  });
});

describe('Protobuf', () => {
  const proto = (body) => `syntax = "proto3"; ${body}`;

  test('message indices choose the message, and references are followed', async () => {
    const registry = await startRegistry();
    registry.register('user.proto', proto('package common; message User { string name = 1; }'), {
      schemaType: 'PROTOBUF',
    });
    const id = registry.register(
      'clicks',
      proto(`import "user.proto"; enum E { A = 0; } message First { int32 a = 1; }
        message Second { int32 b = 1; message Unused {} message Inner { common.User user = 1; } }`),
      { schemaType: 'PROTOBUF', references: [{ name: 'user.proto', subject: 'user.proto', version: 1 }] },
    );
    const decode = await decoderFor({ registry: { url: registry.url } });
    expect(await decode(framed(id, [0], [8, 5]))).toEqual({ a: 5 });
    expect(await decode(framed(id, [2, 2], [8, 5]))).toEqual({ b: 5 });
    expect(await decode(framed(id, [4, 2, 2], [10, 3, 10, 1, 120]))).toEqual({ user: { name: 'x' } });
    await expect(decode(framed(id, [2, 8]))).rejects.toThrow(/no message 4/);
  });

  test('a zero that is not on the wire is a zero, unless the field can be absent', async () => {
    const text =
      'message M { int32 click = 1; optional int32 age = 2; oneof o { int32 p = 3; int32 q = 4; } string s = 5; }';
    const decode = await decoderFor({ schema: scratch()('m.proto', proto(text)) });
    expect(await decode([])).toEqual({ click: 0, s: '' });
    expect(await decode([16, 0, 32, 0, 72, 1])).toEqual({ click: 0, age: 0, q: 0, s: '' });
    await expect(decode([42, 5, 120])).rejects.toThrow(Rejection);
  });

  test('input.message names the message, imports start above its folder, and a Struct is an object', async () => {
    const folder = scratch();
    mkdirSync(folder('ads'));
    folder('ads/user.proto', proto('package ads; message User { map<uint64, bool> saw = 1; }'));
    const text = `package ads; import "ads/user.proto"; import "google/protobuf/struct.proto";
      message Other {} message Click { User user = 1; google.protobuf.Struct extra = 2; }`;
    const decode = await decoderFor({ schema: folder('ads/click.proto', proto(text)), message: 'Click' });
    const record = [10, 6, 10, 4, 8, 7, 16, 1, 18, 10, 10, 8, 10, 1, 107, 18, 3, 26, 1, 118];
    expect(await decode(record)).toEqual({ user: { saw: { 7: true } }, extra: { k: 'v' } });
  });
});

describe('a module', () => {
  const withModule = (code, data) => {
    const folder = scratch();
    return read(folder('data', data), { module: folder('module.mjs', code) }, { named: true });
  };

  test('decodes, drops and rejects records', async () => {
    const code = `export function decode(bytes) {
      const [click, user] = bytes.toString().split('~');
      if (!user) throw new Error('no tilde');
      return user === 'bot' ? null : { click, user_id: BigInt(user) };
    }`;
    const { rows, filtered, rejected } = await withModule(code, '1~9007199254740993\n0~bot\nbroken\n');
    expect(rows).toMatchObject([{ label: 1, features: ['(bias):1', 'user_id=9007199254740993:1'] }]);
    expect(filtered).toBe(1);
    expect(rejected).toMatchObject([{ record: 2, message: expect.stringMatching(/module\.mjs:3:\d+: no tilde/) }]);
  });

  test.for([
    ['record.os !== "bot"', 'click,os\n1,mac\n0,bot\n'],
    ['!record.agent.bot', '{"click":1,"agent":{"bot":false}}\n{"click":0,"agent":{"bot":true}}\n'],
    ['!record.namespaces.u.bot', '1 |u mac\n0 |u bot\n'],
  ])('filters by %s', async ([condition, data]) => {
    const result = await withModule(`export const filter = (record) => ${condition};`, data);
    expect(result).toMatchObject({ rows: [{ label: 1 }], filtered: 1, rejected: [] });
  });

  test.for([
    ['export const other = 1;', /neither decode nor filter/],
    ['export async function filter() {}', /is async/],
    ['export const', /does not load/],
  ])('%s is refused', async ([code, message]) => {
    await expect(withModule(code, '1,a\n')).rejects.toThrow(message);
  });

  test('runs in training and prediction, where a dropped record keeps its line', async () => {
    const folder = scratch();
    const code =
      'export const decode = (bytes) => bytes[0] === 35 ? null : { click: bytes[0] - 48, os: String(bytes.subarray(1)) };';
    const args = [folder('data', '1mac\n#\n0bsd\n'), '--set', `input.module=${folder('m.mjs', code)}`];
    expect(JSON.parse(await succeed(['train', ...args, '--out', folder('model'), '--json']))).toMatchObject({
      examples: 2,
      filtered: 1,
    });
    const [mac, dropped, bsd] = (await succeed(['predict', folder('model'), ...args])).split('\n').map(Number);
    expect(dropped).toBeNaN();
    expect(mac).toBeGreaterThan(bsd);
  });
});
