// Draws schemas, and writes their records byte by byte, in the usual way and in the rare ways that the formats allow.
import { valuePools } from './scanner-support.js';
import { seeded } from './support.js';

const POOLS = valuePools(300);
const NUMBERS = POOLS.numbers.map(Number).filter((number) => !Number.isNaN(number));
const RARE_NUMBERS = [-0, Number.NaN, Infinity, 1e21, 1e-7, 5e-324, 2097152.25, 12345675, 2 ** 53, 2 ** -20, -1.5];
const RARE_INTEGERS = [0n, -1n, 2n ** 31n, -(2n ** 31n), 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)];
const RARE_TEXTS = ['\u00a0"a', 'a\u3000b', '\va', 'a\n\u0303', '\u00a0a ', '\ufffd', `${'long '.repeat(9)}é`];
const MAP_KEYS = [
  'c0',
  'c6',
  'c9',
  'c15',
  'new',
  '',
  '7',
  '12',
  '07',
  '4294967295',
  'a"b',
  'é',
  'e\u0301',
  '__proto__',
];

const scaled = { scaling: { center: 10, scale: 20 } };
const KINDS = [
  ...[undefined, 'digits', 'decimals', 'true/false'].map((spelling) => ({ kind: 'category', spelling })),
  { kind: 'text' },
  { kind: 'ignored' },
  { kind: 'number', whole: true, exact: true, spelling: 'digits', ...scaled },
  { kind: 'number', whole: true, ownEffects: true, ...scaled },
  { kind: 'number', ownEffects: true, isQuantity: true, ...scaled },
  { kind: 'number', spelling: 'decimals', ...scaled },
  { kind: 'number', textCodes: true },
  { kind: 'number', decimal: ',' },
  { kind: 'number', positions: Array(2).fill({ center: 0, scale: 1 }) },
  { kind: 'category' },
  { kind: 'time', timeDigits: 'epoch' },
  { kind: 'time' },
];
/** Records and maps are named `in`, so that their members are known columns too. */
export const COLUMNS = ['', 'in.', 'in.in.'].flatMap((path) =>
  KINDS.map((column, index) => ({ name: `${path}c${index}`, ...column })),
);

export function drawing(seed) {
  const random = seeded(seed);
  const chance = (share) => random() < share;
  const below = (count) => Math.floor(random() * count);
  const pick = (items) => items[below(items.length)];
  const some = (most, make) => Array.from({ length: below(most + 1) }, (_, index) => make(index));
  const shuffled = (items) =>
    items
      .map((item) => [random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  const integer = () => (chance(0.03) ? pick(RARE_INTEGERS) : BigInt(Math.round(10 ** (6 * random()) - 5)));
  const number = () => (chance(0.04) ? pick(RARE_NUMBERS) : chance(0.3) ? pick(NUMBERS) : 30 * random());
  const milliseconds = () => Math.round(chance(0.1) ? (random() - 0.5) * 6e14 : 1.7e12 + 1e10 * random());
  function text() {
    if (chance(0.01)) return Buffer.of(97, pick([0x80, 0xc3, 0xe9, 0xf0]));
    if (chance(0.7)) return Buffer.from(pick(['red', 'São Paulo', '', '12', 'say "hi"', ' padded ']));
    return Buffer.from(pick(pick([POOLS.words, POOLS.words, POOLS.numbers, POOLS.times, RARE_TEXTS])));
  }
  /** A few columns, each with a type that mostly suits its kind. */
  const fields = () =>
    shuffled(KINDS.map((column, index) => ({ name: `c${index}`, ...column })))
      .slice(0, 1 + below(4))
      .map(({ name, kind, positions }) => ({
        name,
        kind: chance(0.9) ? kind : 'category',
        isList: Boolean(positions),
      }));
  function damage(bytes) {
    const at = below(bytes.length);
    if (chance(0.03)) return bytes.subarray(0, at);
    if (chance(0.02)) return Buffer.concat([bytes, Buffer.of(below(256))]);
    if (chance(0.1)) bytes[at] = chance(0.5) ? below(256) : bytes[at] ^ (1 << below(8));
    return bytes;
  }
  const key = () => Buffer.from(pick(chance(0.8) ? MAP_KEYS.slice(0, 3) : MAP_KEYS));
  const bytes = (length) => Buffer.from(Array.from({ length }, (_, at) => (at < length - 3 ? 255 : below(256))));
  return { chance, below, pick, some, shuffled, integer, number, milliseconds, text, key, bytes, fields, damage };
}

export function varint(value) {
  const bytes = [];
  let left = BigInt.asUintN(64, BigInt(value));
  for (; left > 127n; left >>= 7n) bytes.push(Number(left & 127n) | 128);
  return Buffer.of(...bytes, Number(left));
}

export const zigzag = (value) => varint((BigInt(value) << 1n) ^ (BigInt(value) >> 63n));
const join = (...parts) => Buffer.concat(parts.flat(3));
const littleEndian = (Type, value) => Buffer.from(Type.of(value).buffer);
const logical = (type, logicalType, more = {}) => ({ type, logicalType, ...more });

const AVRO_TYPES = {
  number: ['int', 'long', 'float', 'double', 'double', logical('bytes', 'decimal', { scale: 2 })],
  time: ['millis', 'micros', 'nanos']
    .map((unit) => logical('long', `timestamp-${unit}`))
    .concat(logical('int', 'date')),
  other: ['string', 'string', 'string', 'boolean', 'bytes', 'long', 'double', 'float', 'null', 'enum', 'fixed'],
};

/** Returns a writer's schema, and a function that writes one record. */
export function drawAvro(draw) {
  const { chance, pick, some, below } = draw;
  const sized = (bytes) => join(zigzag(bytes.length), bytes);
  let names = 0;
  function blocks(item) {
    const block = (items) =>
      chance(0.2) ? [zigzag(-items.length), sized(join(items))] : [zigzag(items.length), join(items)];
    const parts = [some(2, item), chance(0.2) ? some(2, item) : []].filter(({ length }) => length > 0);
    return join(parts.map(block), zigzag(0));
  }
  const writers = {
    null: () => join(),
    boolean: () => Buffer.of(pick([0, 1, 1, 2])),
    int: () => zigzag(draw.integer()),
    long: () => zigzag(draw.integer()),
    float: () => littleEndian(Float32Array, draw.number()),
    double: () => littleEndian(Float64Array, draw.number()),
    string: () => sized(draw.text()),
    bytes: () => sized(draw.bytes(below(6))),
    decimal: () => sized(chance(0.05) ? Buffer.alloc(9, 7) : draw.bytes(below(12))),
    date: () => zigzag(Math.round(draw.milliseconds() / 864e5)),
    'timestamp-millis': () => zigzag(draw.milliseconds()),
    'timestamp-micros': () => zigzag(BigInt(draw.milliseconds()) * 1000n + BigInt(below(1000))),
    'timestamp-nanos': () => zigzag(BigInt.asIntN(64, BigInt(draw.milliseconds()) * 1_000_000n + 999_999n)),
  };
  function scalar(kind) {
    const type = pick(AVRO_TYPES[kind] ?? AVRO_TYPES.other);
    if (type === 'enum') return [{ type, name: `E${names++}`, symbols: ['A', 'NA', 'é'] }, () => zigzag(below(3))];
    if (type === 'fixed') return [{ type, name: `F${names++}`, size: 4 }, () => draw.bytes(4)];
    return [type, writers[type.logicalType ?? type]];
  }
  const optional = ([type, write]) => [['null', type], () => (chance(0.3) ? zigzag(0) : join(zigzag(1), write()))];
  const array = ([items, write]) => [{ type: 'array', items }, () => blocks(write)];
  const map = ([values, write]) => [{ type: 'map', values }, () => blocks(() => join(sized(draw.key()), write()))];
  const maybe = (share, wrap, typed) => (chance(share) ? wrap(typed) : typed);
  function record(depth, first = []) {
    const name = `R${names++}`;
    const fields = draw
      .fields()
      .map((field) => [field.name, maybe(field.isList ? 0.9 : 0.15, array, maybe(0.3, optional, scalar(field.kind)))]);
    fields.unshift(...first);
    const write = () => join(fields.map(([, [, writeField]]) => writeField()));
    if (depth < 2 && chance(0.7)) {
      const inner = chance(0.3) ? map(scalar('number')) : maybe(0.3, array, record(depth + 1));
      fields.splice(below(fields.length + 1), 0, ['in', maybe(0.3, optional, inner)]);
    } else if (depth > 0 && chance(0.3)) fields.push(['in', optional([name, write])]);
    return [{ type: 'record', name, fields: fields.map(([field, [type]]) => ({ name: field, type })) }, write];
  }
  const [schema, write] = record(0, [['label', ['int', () => zigzag(below(2))]]]);
  return { schema, write };
}

const PROMOTED = { int: ['long', 'double', 'float'], long: ['double'], float: ['double'], string: ['bytes'] };
const DEFAULTS = [
  ['string', ' a"b'],
  ['double', 0.25],
  [['null', 'long'], null],
  [{ type: 'array', items: 'int' }, [1, 2]],
  [{ type: 'map', values: 'boolean' }, { c0: true }],
];

/** Returns a reader's schema for a writer's. It drops, adds, reorders and promotes fields, and drops symbols. */
export function evolved(draw, type) {
  const { chance, pick } = draw;
  if (typeof type === 'string') return chance(0.3) ? pick(PROMOTED[type] ?? [type]) : type;
  if (Array.isArray(type)) return type.map((branch) => evolved(draw, branch)).slice(Number(chance(0.1)));
  if (type.type === 'array') return { ...type, items: evolved(draw, type.items) };
  if (type.type === 'enum') return { ...type, symbols: ['A', 'NA'], default: pick(['A', undefined]) };
  if (type.type !== 'record') return type;
  const fields = type.fields
    .filter(({ name }) => name === 'label' || chance(0.7))
    .map((field) => ({ ...field, type: evolved(draw, field.type) }));
  const [added, value] = pick(DEFAULTS);
  if (!type.fields.some(({ name }) => name === 'c13'))
    fields.splice(draw.below(fields.length), 0, { name: 'c13', type: added, default: value });
  return { ...type, fields: chance(0.5) ? draw.shuffled(fields) : fields };
}

const INTEGER_TYPES = ['int', 'uint', 'sint', 'fixed', 'sfixed'].flatMap((type) => [`${type}32`, `${type}64`]);
const PROTOBUF_TYPES = {
  number: [...INTEGER_TYPES, 'double', 'double', 'float', 'float', 'DoubleValue', 'Decimal'],
  time: ['Timestamp'],
  other: ['string', 'string', 'string', 'bool', 'bytes', 'Colour', 'int64', 'double', 'StringValue', 'Value'],
};
const PACKAGES = { Decimal: 'confluent.type.', Colour: '' };

/** Returns the text of a .proto file, and a function that writes one record of its first message. */
export function drawProtobuf(draw) {
  const { chance, pick, some, below } = draw;
  const isProto2 = chance(0.2);
  const definitions = [];
  const sized = (...parts) => join(varint(join(parts).length), parts);
  const tagged = (id, { wire, write }) => join(varint(8 * id + wire), write());
  const mostly = (id, type) => (chance(0.8) ? tagged(id, type) : []);
  const of = (wire, write) => ({ wire, write });
  const whole = (wire, encode) => of(wire, () => encode(draw.integer()));
  const word = whole(5, (value) => littleEndian(Int32Array, Number(BigInt.asIntN(32, value))));
  const doubleWord = whole(1, (value) => littleEndian(BigInt64Array, value));
  const small = of(0, () => varint(pick([0, 1, 1, 2, 5, -1])));
  const types = {
    ...Object.fromEntries(INTEGER_TYPES.map((type) => [type, whole(0, type.startsWith('sint') ? zigzag : varint)])),
    ...{ fixed32: word, sfixed32: word, fixed64: doubleWord, sfixed64: doubleWord, bool: small, Colour: small },
    double: of(1, () => littleEndian(Float64Array, draw.number())),
    float: of(5, () => littleEndian(Float32Array, draw.number())),
    string: of(2, () => sized(draw.text())),
    bytes: of(2, () => sized(draw.bytes(below(6)))),
    DoubleValue: of(2, () => sized(mostly(1, types.double))),
    StringValue: of(2, () => sized(mostly(1, types.string))),
    Value: of(2, () => sized(mostly(3, types.string))),
    Decimal: of(2, () => sized(mostly(1, types.bytes), mostly(2, small), mostly(3, small))),
    seconds: of(0, () => varint(Math.floor(draw.milliseconds() / 1000))),
    nanos: of(0, () => varint(below(1e9))),
    Timestamp: of(2, () => sized(mostly(1, types.seconds), mostly(2, types.nanos))),
  };
  function scalar(kind) {
    const type = pick(PROTOBUF_TYPES[kind] ?? PROTOBUF_TYPES.other);
    return { ...types[type], name: /^[a-z]/.test(type) ? type : `${PACKAGES[type] ?? 'google.protobuf.'}${type}` };
  }
  function single(name, id, type) {
    const rule = isProto2 ? pick(['optional', 'optional', 'required']) : pick(['', 'optional']);
    const write = () => (chance(0.01) ? [tagged(id, type), tagged(id, type)] : [mostly(id, type)]);
    return [`${rule} ${type.name} ${name} = ${id};`, write];
  }
  function repeated(name, id, type) {
    const packed = of(2, () => sized(some(2, type.write)));
    const write = () => some(2, () => tagged(id, type.wire !== 2 && chance(0.5) ? packed : type));
    return [`repeated ${type.name} ${name} = ${id};`, write];
  }
  function map(name, id, type) {
    const keyType = pick(['string', 'string', 'string', 'int32', 'sint64', 'bool']);
    const key = keyType === 'string' ? of(2, () => sized(draw.key())) : small;
    const entry = of(2, () => sized(mostly(1, key), mostly(2, type)));
    const write = () => some(3, () => tagged(id, entry));
    if (chance(0.5)) return [`map<${keyType}, ${type.name}> ${name} = ${id};`, write];
    const members = `${isProto2 || chance(0.2) ? 'optional' : ''} ${keyType} key = 1; optional ${type.name} value = 2;`;
    return [`message Entry { option map_entry = true; ${members} } repeated Entry ${name} = ${id};`, write];
  }
  function message(depth) {
    const name = `M${depth}`;
    const descending = [3000, 100, 16, 15, 4, 2, 1];
    const ids = chance(0.3) ? draw.shuffled(descending) : descending;
    const fields = draw
      .fields()
      .map((field) =>
        (chance(field.isList ? 0.9 : 0.15) ? repeated : single)(field.name, ids.pop(), scalar(field.kind)),
      );
    function write() {
      const parts = fields.flatMap(([, writeField]) => writeField());
      if (chance(0.2)) parts.splice(below(parts.length + 1), 0, tagged(pick([3, 99, 5000]), scalar('other')));
      return join(chance(0.1) ? draw.shuffled(parts) : parts);
    }
    const label = of(0, () => varint(below(2)));
    const labelId = ids.pop();
    if (depth === 0) fields.push([`optional bool label = ${labelId};`, () => [tagged(labelId, label)]]);
    if (depth < 2 && chance(0.3))
      fields.push(map('in', ids.pop(), chance(0.3) ? message(depth + 1) : scalar('number')));
    else if (depth < 2 && chance(0.6)) fields.push(pick([single, repeated])('in', ids.pop(), message(depth + 1)));
    definitions.unshift(`message ${name} { ${fields.map(([text]) => text).join(' ')} }`);
    return { name, wire: 2, write: () => sized(write()), writeBare: write };
  }
  const { writeBare } = message(0);
  const colour = 'enum Colour { NONE = 0; RED = 1; BLUE = 5; }';
  return { schema: `syntax = "proto${isProto2 ? 2 : 3}"; ${definitions.join('\n')} ${colour}`, write: writeBare };
}
