import avro from 'avsc';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toJsonText } from '../../src/records/formats/json-text.js';
import { Rejection } from '../../src/records/rejection.js';
import { AvroDecoder } from '../../src/records/schemas/avro.js';
import { parseAvroSchema } from '../../src/records/schemas/avro-schema.js';
import { scratch } from '../support/cli.js';
import { framed, startRegistry } from '../support/registry.js';
import { IS_SOAK } from '../support/soak.js';
import { decoderFor } from './schema-support.js';

const record = (name, fields, more = {}) => ({ type: 'record', name, fields, ...more });
const field = (name, type, more = {}) => ({ name, type, ...more });
const one = (type, more?) => record('Click', [field('x', type, more)]);
const enumOf = (symbols, more = {}) => ({ type: 'enum', name: 'E', symbols, ...more });
/** The string "a". */
const A = [2, 97];

async function decode(writer, bytes, reader?) {
  const registry = await startRegistry();
  const id = registry.register('clicks-value', writer);
  const schema = reader && scratch()('reader.avsc', reader);
  return (await decoderFor({ registry: { url: registry.url }, schema }))(framed(id, bytes));
}

test.for([
  ['a default of a later branch', one(['null', 'string'], { default: 'none' }), [2, ...A], { x: 'a' }],
  ['a default of null before null', one(['string', 'null'], { default: null }), [2], { x: null }],
  ['a default of no branch', one('int', { default: 'many' }), [4], { x: 2 }],
  ['a default of a fraction for a long', one('long', { default: 0.5 }), [4], { x: 2 }],
  ['a hyphen in a namespace', { ...one('int'), namespace: 'ad-tech.2024' }, [4], { x: 2 }],
  ['a namespace of null', { ...one('int'), namespace: null }, [4], { x: 2 }],
  [
    'any names',
    record('click-event', [field('größe', 'int'), field('1st ad', 'int'), field('__proto__', 'int')]),
    [2, 4, 6],
    JSON.parse('{"größe":1,"1st ad":2,"__proto__":3}'),
  ],
  ['any symbols', one(enumOf(['in-app', '3G'], { default: 'other' })), [2], { x: '3G' }],
  ['any aliases and order', { ...one('int', { order: 'ASCENDING' }), aliases: ['a-b'] }, [4], { x: 2 }],
  ['a logical type that does not suit', one({ type: 'string', logicalType: 'date' }), A, { x: 'a' }],
  ['a negative scale', one({ type: 'bytes', logicalType: 'decimal', scale: -2 }), [2, 7], { x: 700 }],
  ['an empty enum in a branch', one(['null', enumOf([])]), [0], { x: null }],
  [
    'a name as an object, before its definition, and from another namespace',
    record('a.Click', [field('x', { type: 'E' }), field('y', enumOf(['P', 'Q'], { namespace: '' }))]),
    [0, 2],
    { x: 'P', y: 'Q' },
  ],
  [
    'a type defined twice',
    record('C', [field('x', enumOf(['P'])), field('y', enumOf(['P']))]),
    [0, 0],
    { x: 'P', y: 'P' },
  ],
  ['comments', `/* "one" */ ${JSON.stringify(one('int', { doc: 'http://a/*b' }))} // two`, [4], { x: 2 }],
  ['a union of events', [record('A', [field('a', 'int')]), record('B', [field('b', 'int')])], [2, 4], { b: 2 }],
])('a schema with %s is read', async ([, schema, bytes, expected]) => {
  expect(await decode(schema, bytes)).toEqual(expected);
});

test.for([
  ['another namespace', { ...one('int'), namespace: 'v-2' }, [4], one('long'), { x: 2 }],
  ['another name', record('Tap', [field('x', 'int')]), [4], one('int'), { x: 2 }],
  [
    'a nested record of another name',
    one(record('P', [field('y', 'int')])),
    [4],
    one(record('Q', [field('y', 'int')])),
    { x: { y: 2 } },
  ],
  ['a null that is not used', one(['null', 'string']), [2, ...A], one('string'), { x: 'a' }],
  ['a symbol that is not used', one(enumOf(['P', 'Q'])), [0], one(enumOf(['P'])), { x: 'P' }],
  [
    'a symbol that takes the default',
    one(enumOf(['P', 'Q'])),
    [2],
    one(enumOf(['R', 'P'], { default: 'R' })),
    { x: 'R' },
  ],
  ['bytes for a string', one('bytes'), A, one(['null', 'string']), { x: 'a' }],
  [
    'other fields',
    record('Click', [field('dropped', { type: 'array', items: 'string' })]),
    [2, ...A, 0],
    record('Click', [
      field('later', ['null', 'string'], { default: 'none' }),
      field('unfit', 'int', { default: 'many' }),
      field('day', { type: 'int', logicalType: 'date' }, { default: 1 }),
      field('inner', record('I', [field('a', 'int', { default: 3 }), field('b', { type: 'map', values: 'int' })]), {
        default: { b: { k: 4 } },
      }),
    ]),
    { later: 'none', unfit: null, day: '1970-01-02T00:00:00.000Z', inner: { a: 3, b: { k: 4 } } },
  ],
])('a reader schema reads a writer with %s', async ([, writer, bytes, reader, expected]) => {
  expect(await decode(writer, bytes, reader)).toEqual(expected);
});

test.for([
  ['a null', one(['null', 'string']), [0], one('string')],
  ['a symbol', one(enumOf(['P', 'Q'])), [2], one(enumOf(['P']))],
  ['another kind of event', record('Login', [field('y', 'int')]), [4], one('int', { default: 0 })],
])('%s that the reader schema has no place for is a bad record', async ([, writer, bytes, reader]) => {
  await expect(decode(writer, bytes, reader)).rejects.toThrow(Rejection);
});

test.for([
  [one('string'), one('int'), /in the field x, string cannot be read as int/],
  [one(['null', 'string']), one(['null', 'int']), /string cannot be read as null or int/],
  [record('Click', []), one('int'), /x is not written, and has no default/],
])('an incompatible reader schema fails the run, and rejects no record', async ([writer, reader, message]) => {
  await expect(decode(writer, [0], reader)).rejects.toMatchObject({
    code: 'failed',
    message: expect.stringMatching(message),
  });
});

test('a block that gives its size, and the longest longs, are read exactly', () => {
  const type = parseAvroSchema('{"type":"array","items":"long"}');
  const highest = [254, ...Array(8).fill(255), 1];
  const lowest = [...Array(9).fill(255), 1];
  const decoded = new AvroDecoder(type, 8).decode(Buffer.from([3, 40, ...highest, ...lowest, 0]));
  expect(decoded).toEqual([2n ** 63n - 1n, -(2n ** 63n)]);
});

test('whatever avsc writes under any schema is read back', () => {
  let names = 0;
  const scalar = (schema, values) => fc.constant({ schema, values });
  const { any } = fc.letrec((tie) => ({
    any: fc.oneof({ maxDepth: 4 }, tie('scalar'), tie('record'), tie('array'), tie('map'), tie('union')),
    scalar: fc.oneof(
      scalar('boolean', fc.boolean()),
      scalar('int', fc.integer()),
      scalar('long', fc.integer({ min: -(2 ** 51), max: 2 ** 51 })),
      scalar('double', fc.double({ noNaN: true, noDefaultInfinity: true })),
      scalar('string', fc.string({ unit: 'grapheme' })),
    ),
    array: tie('any').map(({ schema, values }) => ({
      schema: { type: 'array', items: schema },
      values: fc.array(values, { maxLength: 3 }),
    })),
    map: tie('any').map(({ schema, values }) => ({
      schema: { type: 'map', values: schema },
      values: fc.dictionary(fc.stringMatching(/^[a-c0-2é]{0,3}$/), values, { maxKeys: 3, noNullPrototype: true }),
    })),
    record: fc.array(tie('any'), { maxLength: 4 }).map((parts) => ({
      schema: record(
        `R${names++}`,
        parts.map(({ schema }, at) => field(`f${at}`, schema)),
      ),
      values: fc.record(Object.fromEntries(parts.map(({ values }, at) => [`f${at}`, values])), {
        noNullPrototype: true,
      }),
    })),
    union: fc
      .oneof(tie('scalar'), tie('record'))
      .map(({ schema, values }) => ({ schema: ['null', schema], values: fc.option(values) })),
  }));
  const cases = any.chain(({ schema, values }) => values.map((value) => ({ schema, value })));
  const property = fc.property(cases, ({ schema, value }) => {
    const bytes = avro.Type.forSchema(schema).toBuffer(value);
    const decoded = new AvroDecoder(parseAvroSchema(JSON.stringify(schema)), 32).decode(bytes);
    expect(JSON.parse(toJsonText(decoded, 32))).toEqual(JSON.parse(JSON.stringify(value)));
  });
  fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 500 : 150 });
});
