import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodingWith } from '../../src/records/decoders.js';
import { shortFloat, toJsonText } from '../../src/records/formats/json-text.js';
import { Parser } from '../../src/records/parser.js';
import { AvroDecoder } from '../../src/records/schemas/avro.js';
import { avroFileAsJson } from '../../src/records/schemas/avro-file.js';
import { parseAvroSchema } from '../../src/records/schemas/avro-schema.js';
import { sharedPlannedReader } from '../../src/records/schemas/planned-reader.js';
import { protobufFileDecoder } from '../../src/records/schemas/protobuf.js';
import { framed, startRegistry } from '../support/registry.js';
import { IS_SOAK } from '../support/soak.js';
import { COLUMNS, drawAvro, drawing, drawProtobuf, evolved, varint, zigzag } from './plan-support.js';
import { parsed, specOf } from './scanner-support.js';
import { readerOf } from './schema-support.js';
import { configOf, recordsOf } from './support.js';

// Reading Avro and Protobuf in the kernel must not change any text, row or message.

const SCHEMAS = IS_SOAK ? 400 : 30;
const RECORDS = 60;
const DEPTH = 32;

const typeOf = (schema) => parseAvroSchema(JSON.stringify(schema));
const avroDecoder = (writer, reader?, depth = DEPTH) =>
  new AvroDecoder(typeOf(writer), depth, reader && typeOf(reader));
const protobufDecoder = (text, depth = DEPTH) => protobufFileDecoder('/event.proto', text, undefined, depth);
const recordOf = (fields) => ({
  type: 'record',
  name: 'R',
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});
const kernelText = (decoder, record) => {
  const plan = decoder.findPlan(record, 0, record.length);
  return plan && sharedPlannedReader().textOf(plan, record);
};

/** Each draws a schema, and returns its decoder and a function that writes a record. */
const FORMATS = {
  avro(draw, depth) {
    const { schema, write } = drawAvro(draw);
    return { schema, write, decoder: avroDecoder(schema, undefined, depth) };
  },
  'avro with a reader’s schema'(draw, depth) {
    const { schema, write } = drawAvro(draw);
    const reader = evolved(draw, schema);
    try {
      return { schema: [schema, reader], write, decoder: avroDecoder(schema, reader, depth) };
    } catch {
      return FORMATS.avro(draw, depth);
    }
  },
  protobuf(draw, depth) {
    const { schema, write } = drawProtobuf(draw);
    return { schema, write, decoder: protobufDecoder(schema, depth) };
  },
};

/** Counts the records that a parser's kernel does not turn into rows by itself. */
function countLeftRecords({ reader }) {
  const counts = { left: 0 };
  const read = reader.read.bind(reader);
  reader.read = (index) => {
    counts.left++;
    return read(index);
  };
  return counts;
}

test.for(Object.keys(FORMATS))('the kernel writes the JSON that the decoder writes: %s', (format) => {
  let written = 0;
  for (let seed = 0; seed < SCHEMAS; seed++) {
    const draw = drawing(seed);
    const depth = draw.chance(0.2) ? 1 + draw.below(3) : DEPTH;
    const { schema, write, decoder } = FORMATS[format](draw, depth);
    for (let count = 0; count < RECORDS; count++) {
      const record = draw.damage(write());
      const text = kernelText(decoder, record);
      if (text === undefined) continue;
      written++;
      const expected = toJsonText(decoder.decode(record), depth);
      if (text !== expected) expect(text, JSON.stringify([schema, record.toString('hex')])).toBe(expected);
    }
  }
  expect(written / (SCHEMAS * RECORDS)).toBeGreaterThan(0.4);
});

const MODELS = [
  { encoding: 1 },
  { encoding: 2 },
  { encoding: 3 },
  { encoding: 3, type: 'gbdt' },
  {
    encoding: 3,
    input: {
      missing: ['-1.5', '12', 'red'],
      crosses: [
        ['c0', 'c8', 'in.c9'],
        ['c15', 'c7'],
      ],
    },
  },
];

/** Parsers are costly to make, so these take whatever `decoders` and `slowDecoders` hold at the time. */
function parsersFor(fields, layout, decoders, slowDecoders) {
  const spec = specOf(layout, { ...fields, columns: COLUMNS, decoding: 2 });
  const fast = new Parser(spec, 'learn', decoders);
  // Rare records are frequent here, and would keep the scanner from trying the next ones.
  Object.defineProperty(fast.encoder.scanner, 'recordsUntilRetry', { get: () => 0, set() {} });
  return { fast, counts: countLeftRecords(fast), reference: new Parser(spec, 'learn', slowDecoders, []) };
}

test.for(Object.keys(FORMATS))('the kernel gives the rows and rejections that the decoder gives: %s', (format) => {
  const layout = { format: format.split(' ')[0] };
  const decoders = {};
  const slowDecoders = {};
  const parsers = MODELS.map((fields) => parsersFor(fields, layout, decoders, slowDecoders));
  for (let seed = 0; seed < SCHEMAS; seed++) {
    const draw = drawing(seed + 10_000);
    const { schema, write, decoder } = FORMATS[format](draw, DEPTH);
    Object.assign(decoders, decodingWith(decoder, DEPTH));
    Object.assign(slowDecoders, decodingWith({ decode: decoder.decode }, DEPTH));
    const written = Array.from({ length: RECORDS }, () => draw.damage(write()));
    const records = recordsOf(layout, written);
    for (const { fast, reference } of parsers)
      expect(parsed(fast, records), JSON.stringify(schema)).toEqual(parsed(reference, records));
  }
  for (const { counts } of parsers) expect(counts.left / (SCHEMAS * RECORDS)).toBeLessThan(0.7);
});

test('floats and doubles get the digits that JavaScript gives them', () => {
  const decoder = avroDecoder(recordOf({ d: 'double', f: 'float' }));
  const sized = fc
    .tuple(fc.integer(), fc.integer({ min: -22, max: 17 }))
    .map(([digits, power]) => digits * 10 ** power);
  const ties = fc.tuple(fc.nat(2 ** 24), fc.nat(30)).map(([digits, power]) => digits / 2 ** power);
  const doubles = fc.oneof(fc.double({ noDefaultInfinity: true }), sized, ties);
  let written = 0;
  const samples = fc.sample(fc.tuple(doubles, fc.oneof(sized, ties)), { seed: 1, numRuns: 100 * SCHEMAS });
  for (const [double, float] of samples) {
    const record = Buffer.alloc(12);
    record.writeFloatLE(float, record.writeDoubleLE(double));
    const text = kernelText(decoder, record);
    if (text === undefined) continue;
    written++;
    expect(text).toBe(`{"d":${double},"f":${shortFloat(Math.fround(float))}}`);
  }
  expect(written / samples.length).toBeGreaterThan(0.8);
});

test('records of several registered schemas and messages share a batch, and nearly all stay in the kernel', async () => {
  const registry = await startRegistry();
  const first = registry.register('a-value', recordOf({ label: 'int', c0: 'string' }));
  const second = registry.register('b-value', recordOf({ c8: 'int', label: 'int' }));
  const proto = 'syntax = "proto3"; message A { int32 label = 1; } message B { int32 label = 1; sint32 c7 = 2; }';
  const third = registry.register('c-value', proto, { schemaType: 'PROTOBUF' });
  const kinds = [
    [framed(first, [2, 2, 97]), '{"label":1,"c0":"a"}'],
    [framed(second, [10, 0]), '{"c8":5,"label":0}'],
    [framed(third, [0, 8, 1]), '{"label":1}'],
    [framed(third, [2, 2, 16, 9]), '{"label":0,"c7":-5}'],
  ];
  const all = Array.from({ length: 400 }, (_, index) => kinds[index % kinds.length]);
  const { decoders } = await readerOf({ registry: { url: registry.url } });
  const spec = specOf({ format: 'avro' }, { columns: COLUMNS, decoding: 2 });
  const [binary, json] = [0, 1].map((form) => all.map((forms) => forms[form]));
  const records = recordsOf(spec.layout, binary);
  await decoders.prepare(records);
  const parser = new Parser(spec, 'learn', decoders);
  const counts = countLeftRecords(parser);
  const expected = parsed(new Parser(spec, 'learn', {}, []), recordsOf({ format: 'json' }, json));
  expect(parsed(parser, records)).toEqual(expected);
  expect(counts.left).toBeLessThan(20);
  // The same parser must take the next batch for text.
  expect(parsed(parser, recordsOf({ format: 'json', isDecoded: true }, json))).toEqual(expected);
});

test('a container file gives the lines that the decoder gives, across windows and around rare records', async () => {
  const draw = drawing(5);
  const schema = recordOf({ text: 'string', number: 'float' });
  const sized = (bytes) => Buffer.concat([zigzag(bytes.length), bytes]);
  function textAt(index) {
    if (index % 1000 === 500) return Buffer.alloc(index * 100, 1);
    // Some of the first texts are not valid UTF-8.
    return index < 500 ? draw.text() : Buffer.from(draw.text().toString());
  }
  const records = Array.from({ length: 3000 }, (_, index) =>
    Buffer.concat([sized(textAt(index)), Buffer.from(Float32Array.of(draw.number()).buffer)]),
  );
  const metadata = ['avro.schema', JSON.stringify(schema)].map((text) => sized(Buffer.from(text)));
  const sync = Buffer.alloc(16, 7);
  async function* chunks() {
    yield Buffer.concat([Buffer.from('Obj\x01'), zigzag(1), ...metadata, zigzag(0), sync]);
    yield Buffer.concat([zigzag(records.length), sized(Buffer.concat(records)), sync]);
  }
  const lines = [];
  for await (const chunk of avroFileAsJson(chunks(), configOf().input.limits)) lines.push(chunk);
  const { decode } = avroDecoder(schema);
  const expected = records.map((record) => `${toJsonText(decode(record), DEPTH)}\n`).join('');
  expect(Buffer.concat(lines).equals(Buffer.from(expected))).toBe(true);
});

test('the kernel gives up at records and schemas that would take much work or memory', () => {
  const arrayOf = (items) => ({ type: 'array', items });
  let doubling = { type: 'record', name: 'D0', fields: [] };
  for (let level = 1; level < 30; level++)
    doubling = { ...recordOf({ a: doubling, b: doubling.name }), name: `D${level}` };
  const longName = { ...recordOf({ ['n'.repeat(100_000)]: 'null' }), name: 'Long' };
  const wide = recordOf(Object.fromEntries(Array.from({ length: 30 }, (_, at) => [`${at}`.padEnd(80_000), 'null'])));
  const keys = Array.from({ length: 20_000 }, (_, at) => [zigzag(6), Buffer.from(`k${10_000 + at}`)]).flat();
  let nested = Buffer.alloc(0);
  for (let level = 0; level < 500; level++) nested = Buffer.concat([Buffer.of(10), varint(nested.length), nested]);
  const cases = [
    [avroDecoder(recordOf({ x: arrayOf('null') })), zigzag(2n ** 62n)],
    [avroDecoder(recordOf({ x: arrayOf('null') }), recordOf({})), zigzag(-(2n ** 63n)), zigzag(0)],
    [avroDecoder(recordOf({ x: arrayOf(longName) })), zigzag(100), zigzag(0)],
    [avroDecoder(recordOf({ x: 'string' })), zigzag(2n ** 32n)],
    [avroDecoder(recordOf({ x: 'string' })), zigzag(-1)],
    [avroDecoder(recordOf({ x: { type: 'map', values: 'null' } })), zigzag(20_000), ...keys, zigzag(0)],
    [avroDecoder(recordOf({ x: 'R' }), undefined, 1000)],
    [avroDecoder(doubling)],
    [avroDecoder(wide)],
    [protobufDecoder('syntax = "proto3"; message M { M m = 1; }', 1000), nested],
  ];
  for (const [decoder, ...parts] of cases) expect(kernelText(decoder, Buffer.concat(parts))).toBeUndefined();
});

test('plans that fill the kernel’s memory replace the earlier ones', () => {
  const names = Array.from({ length: 20 }, (_, index) => `${index}`.padEnd(500_000));
  const decoders = names.map((name) => avroDecoder(recordOf({ [name]: 'int' })));
  for (const index of [...names.keys(), 0])
    expect(kernelText(decoders[index], Buffer.of(2)) === `{"${names[index]}":1}`).toBe(true);
});
