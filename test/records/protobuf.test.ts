import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { create, createFileRegistry, fromBinary, fromJson, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { parseProtobufSchema } from '../../src/records/schemas/protobuf-schema.js';
import { fixture, ROOT, scratch, succeed } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { googleTypes } from '../support/peers.mjs';
import { framed, prefixed, startRegistry } from '../support/registry.js';
import { decoderFor } from './schema-support.js';

const proto3 = (body) => `syntax = "proto3";\n${body}`;

/** Registers a schema, and returns a function that decodes its first message. */
async function registered(schema) {
  const registry = await startRegistry();
  const id = registry.register('clicks-value', schema, { schemaType: 'PROTOBUF' });
  const decode = await decoderFor({ registry: { url: registry.url } });
  return (bytes) => decode(framed(id, [0], bytes));
}

/**
 * Compiles a file with buf. It returns the descriptor in base64, as Confluent's Python client registers it, and an
 * encoder.
 */
function compiled(text) {
  const buf = join(ROOT, 'node_modules/.bin/buf');
  const folder = scratch();
  folder('m.proto', text);
  const set = fromBinary(FileDescriptorSetSchema, execFileSync(buf, ['build', '-o', '-'], { cwd: folder('') }));
  const type = createFileRegistry(set).getMessage('M');
  return {
    base64: Buffer.from(toBinary(FileDescriptorProtoSchema, set.file.at(-1))).toString('base64'),
    encode: (json) => toBinary(type, json ? fromJson(type, json) : create(type)),
  };
}

test('every type of google.type is known, as Google defines it', (context) => {
  needs(context, 'confluent-serializers');
  const folder = googleTypes();
  const theirs = new protobuf.Root();
  theirs.resolvePath = (_, target) => (target.startsWith('google/type/') ? join(folder, '../..', target) : target);
  const files = readdirSync(folder).filter((name) => name.endsWith('.proto'));
  expect(files.length).toBeGreaterThanOrEqual(17);
  theirs
    .loadSync(
      files.map((name) => `google/type/${name}`),
      { keepCase: true },
    )
    .resolveAll();
  const shapeOf = (type) => ({
    values: type.values && { ...type.values },
    fields: type.fieldsArray?.map((field) => [
      field.name,
      field.id,
      field.resolvedType?.fullName ?? field.type,
      field.repeated,
      Boolean(field.hasPresence),
    ]),
    nested: type.nestedArray && Object.fromEntries(type.nestedArray.map((one) => [one.name, shapeOf(one)])),
  });
  const ours = parseProtobufSchema(proto3('message M {}'), []).root;
  expect(shapeOf(ours.lookup('google.type'))).toEqual(shapeOf(theirs.lookup('google.type')));
});

/** In the form in which Confluent's registry prints schemas. */
const WITH_OPTIONS = proto3(`package shop;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/descriptor.proto";
import "google/protobuf/api.proto";
import "google/type/money.proto";
import "validate/validate.proto";

option java_package = "a;b // c";
option (confluent.file_meta) = { tags: [ "a", "b" ], params: [] };

message Order {
  option (confluent.message_meta) = { doc: "}" rules: [ { name: "r", expr: "a[0]" } ] };

  .google.type.Money price = 1 [(personal) = true, (validate.rules).message = { [a.b]: < c: 1 > }];
  confluent.type.Decimal tax = 2 [(confluent.field_meta) = {
    params: [
      { key: "precision", value: "4" },
      { key: "scale", value: "2" }
    ]
  }];
  Kind kind = 3 [json_name = "k"];;
  google.protobuf.Method method = 4;
  string option = 5;

  enum Kind {
    option (confluent.enum_meta) = { params: [ { key: "a", value: "b" } ] };
    NONE = 0 [(confluent.enum_value_meta) = { params: [ { key: "a", value: "b" } ] }];
    SOME = 1;
    ANY = 1;
    option allow_alias = true;
  }
}

extend .google.protobuf.FieldOptions {
  optional bool personal = 50001;
}

service Shop {
  rpc Buy(other.Request) returns (other.Reply) { option (google.api.http) = { get: "/a/{b}" }; }
}`);

test('Google’s and Confluent’s own types need no references, and options are ignored', async () => {
  const price = [10, 7, 10, 3, ...Buffer.from('EUR'), 16, 12];
  const tax = [18, 6, 10, 2, 0xfb, 0x2e, 24, 2];
  const bytes = [...price, ...tax, 24, 1, 34, 3, 18, 1, 120];
  const expected = {
    price: { currency_code: 'EUR', units: 12, nanos: 0 },
    tax: -12.34,
    kind: 'SOME',
    method: expect.objectContaining({ request_type_url: 'x', syntax: 'SYNTAX_PROTO2' }),
    option: '',
  };
  expect(await (await registered(WITH_OPTIONS))(bytes)).toEqual(expected);
  expect(await (await decoderFor({ schema: scratch()('order.proto', WITH_OPTIONS) }))(bytes)).toEqual(expected);
});

test('a missing import is named where a field needs it, and a syntax error keeps its line', async () => {
  const load = (text) => decoderFor({ schema: scratch()('m.proto', proto3(text)) });
  await expect(load('import "user.proto"; message M { User u = 1; }')).rejects.toThrow(/User.*imports.*user\.proto/);
  await expect(load('option (a) = {\nb: 1\n};\n/* \n */ message M { int32 = 1; }')).rejects.toThrow(/line 6/);
});

test('a type is found by protoc’s scopes, and not confused with another of the same name', async () => {
  const text =
    'message M { Date d = 1; message Other { message Date { string no = 1; } } } message Date { int32 yes = 1; }';
  expect(await (await registered(proto3(text)))([10, 2, 8, 7])).toEqual({ d: { yes: 7 } });
});

test('maps of any key and value are read by key, as declared, as entries in text, and compiled', async () => {
  const wide = (min, max) => fc.bigInt(min, max).map(String);
  const keys = {
    string: fc.stringMatching(/^[a-zé]{0,8}$/),
    bool: fc.boolean().map(String),
    int32: wide(-(2n ** 31n), 2n ** 31n - 1n),
    sint32: wide(-(2n ** 31n), 2n ** 31n - 1n),
    sfixed32: wide(-(2n ** 31n), 2n ** 31n - 1n),
    uint32: wide(0n, 2n ** 32n - 1n),
    fixed32: wide(0n, 2n ** 32n - 1n),
    int64: wide(-(2n ** 63n), 2n ** 63n - 1n),
    sint64: wide(-(2n ** 63n), 2n ** 63n - 1n),
    sfixed64: wide(-(2n ** 63n), 2n ** 63n - 1n),
    uint64: wide(0n, 2n ** 64n - 1n),
    fixed64: wide(0n, 2n ** 64n - 1n),
  };
  const mapOf = (key, value) => fc.dictionary(key, value, { maxKeys: 3, noNullPrototype: true });
  const values = [
    ['string', fc.string()],
    ['bool', fc.boolean()],
    ['int64', fc.integer()],
    ['float', fc.constantFrom(0, 0.1, -2.5)],
    ['bytes', fc.constantFrom('', 'AQI=')],
    ['E', fc.constantFrom('P', 'Q')],
    ['Inner', mapOf(keys.string, fc.nat()).map((deep) => ({ deep }))],
  ];
  const maps = Object.keys(keys).map((key, at) => ({ name: `m${at}`, key, value: values[at % values.length] }));
  const asMap = (name, key, value, number) => `map<${key}, ${value}> ${name} = ${number};`;
  const asEntries = (name, key, value, number) => `repeated ${name}Entry ${name} = ${number};
    message ${name}Entry { option map_entry = true; ${key} key = 1; ${value} value = 2; }`;
  const textWith = (declare) =>
    proto3(`message M { ${maps.map(({ name, key, value }, at) => declare(name, key, value[0], at + 1)).join('\n')} }
      message Inner { ${declare('deep', 'string', 'int32', 1)} } enum E { P = 0; Q = 1; }`);
  const { base64, encode } = compiled(textWith(asMap));
  const decoders = await Promise.all([textWith(asMap), textWith(asEntries), base64].map(registered));
  const messages = fc.record(
    Object.fromEntries(maps.map(({ name, key, value }) => [name, mapOf(keys[key], value[1])])),
  );
  const property = fc.asyncProperty(messages, async (message) => {
    for (const decode of decoders) expect(await decode(encode(message))).toEqual(message);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
  // An entry may leave out its key and its value, and the last entry of a key counts.
  for (const decode of decoders)
    expect(await decode([58, 0, 10, 3, 18, 1, 120, 10, 3, 18, 1, 121])).toMatchObject({
      m0: { '': 'y' },
      m6: { 0: {} },
    });
});

test.for([
  [
    'proto2',
    'syntax = "proto2"; message M { required int32 a = 1; optional int32 b = 2 [default = 5]; optional group G = 3 { optional int32 c = 4; } oneof o { int32 d = 5; } }',
    { a: 0, g: { c: 1 } },
    { a: 0, g: { c: 1 } },
  ],
  [
    'proto3',
    proto3(
      'import "google/protobuf/struct.proto"; message M { int32 a = 1; optional int32 b = 2; oneof o { int32 c = 3; int32 d = 4; } google.protobuf.Struct s = 5; }',
    ),
    { d: 0, s: { x: [1, null, { y: 'z' }] } },
    { a: 0, d: 0, s: { x: [1, null, { y: 'z' }] } },
  ],
  ...['2023', '2024'].map((year) => [
    `edition ${year}`,
    `edition = "${year}"; ${year === '2024' ? 'export ' : ''}message M { int32 a = 1 [features.field_presence = IMPLICIT]; int32 b = 2; M m = 3 [features.message_encoding = DELIMITED]; }`,
    { m: { b: 0 } },
    { a: 0, m: { a: 0, b: 0 } },
  ]),
])('%s is read alike as text and compiled', async ([, text, message, expected]) => {
  const { base64, encode } = compiled(text);
  for (const schema of [text, base64]) expect(await (await registered(schema))(encode(message))).toEqual(expected);
});

test('a model that learned a map as a list predicts as it did, and a new one learns it by key', async () => {
  const sample = (name) => fixture(`formats/maps/${name}`);
  const registry = await startRegistry();
  const id = registry.register('clicks-value', readFileSync(sample('click.proto'), 'utf8'), { schemaType: 'PROTOBUF' });
  const type = protobuf.loadSync(sample('click.proto')).lookupType('Click');
  const records = ['red', 'blue'].map((value, at) => {
    const bytes = type.encode({ click: 1 - at, attrs: [{ key: 'color', value }] }).finish();
    return framed(id, [0], bytes);
  });
  const folder = scratch();
  const data = [folder('data', prefixed(records)), '--set', `input.registry.url=${registry.url}`];
  expect(await succeed(['predict', sample('listed.model'), ...data])).toBe(
    readFileSync(sample('predictions.txt'), 'utf8'),
  );

  await succeed(['train', ...data, '--out', folder('model'), '--workers', 1]);
  const asJson = folder('data.jsonl', '{"attrs":{"color":"red"}}\n{"attrs":{"color":"blue"}}\n');
  const predictions = await succeed(['predict', folder('model'), ...data]);
  const [red, blue] = predictions.split('\n').map(Number);
  expect(red).toBeGreaterThan(blue);
  expect(await succeed(['predict', folder('model'), asJson])).toBe(predictions);
});
