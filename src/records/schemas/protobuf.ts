import protobuf from 'protobufjs';
import { isoTime, shortFloat } from '../formats/json-text.js';
import { tooLarge } from '../rejection.js';
import type { ModelSpec } from '../spec.js';
import { decimalOf } from './avro-values.js';
import type { Plan, SchemaDecoder } from './plan.js';
import { registeredText } from './protobuf-descriptor.js';
import { ProtobufPlanner } from './protobuf-plan.js';
import { messagesIn, parseProtobufSchema, readProtobufSchema } from './protobuf-schema.js';

type DecodedMessage = Record<string, unknown>;

/**
 * Whether a stored model reads a registry's maps as lists of `key` and `value`, and Confluent's decimals as bytes. Its
 * weights belong to those features, so its records must still be decoded that way.
 */
function usesLiteralDecoding(spec: ModelSpec | undefined): boolean {
  if (!spec || spec.decoding !== undefined) return false;
  return [spec.layout, spec.feed].some((layout) => layout?.format === 'avro' || layout?.format === 'protobuf');
}

/** protobufjs keys a map of 64-bit integers by their eight bytes. */
function mapKey({ keyType }: protobuf.MapField, key: string): string {
  if (!keyType.includes('64') || key.length !== 8) return key;
  return String(protobuf.util.longFromHash(key, keyType === 'uint64' || keyType === 'fixed64'));
}

/** protobufjs builds a type's full name anew at each use, which costs more than decoding a small message. */
const fullNames = new WeakMap<protobuf.Type, string>();

function fullNameOf(type: protobuf.Type): string {
  if (!fullNames.has(type)) fullNames.set(type, type.fullName);
  return fullNames.get(type) as string;
}

/** Turns decoded messages into plain data. */
class Converter {
  constructor(private readonly isLiteral: boolean) {}

  /** A proto3 scalar that is absent from the wire has its zero value, such as a label of 0. An optional one is missing. */
  message(type: protobuf.Type, message: DecodedMessage, depthLeft: number): unknown {
    if (depthLeft < 0) throw tooLarge('the record is nested too deep', 'depth');
    const fullName = fullNameOf(type);
    if (fullName === '.google.protobuf.Timestamp')
      return isoTime(Number(String(message.seconds)) * 1000 + (message.nanos as number) / 1e6);
    if (fullName === '.google.protobuf.Struct') return this.entries(type.fields.fields, message.fields, depthLeft);
    if (/^\.google\.protobuf\.\w+Value$/.test(fullName) && type.fields.value)
      return this.value(type.fields.value, message.value, depthLeft);
    if (fullName === '.confluent.type.Decimal' && !this.isLiteral) {
      const unscaled = Buffer.from(message.value as Uint8Array);
      return unscaled.length === 0 ? 0 : (decimalOf(unscaled, message.scale as number) ?? unscaled);
    }
    const values = new Map<string, unknown>();
    for (const field of type.fieldsArray) {
      const { name, resolvedType } = field;
      const isMap = field.map || (field.repeated && !this.isLiteral && resolvedType?.getOption('map_entry'));
      const canBeAbsent = field.hasPresence || resolvedType instanceof protobuf.Type;
      if (isMap) values.set(name, this.entries(field, message[name], depthLeft));
      else if (field.repeated) values.set(name, this.list(field, message[name] as unknown[], depthLeft));
      else if (Object.hasOwn(message, name) || !canBeAbsent)
        values.set(name, this.value(field, message[name], depthLeft));
    }
    if (fullName === '.google.protobuf.Value' && values.has('null_value')) return null;
    const isOneValue = fullName === '.google.protobuf.Value' || fullName === '.google.protobuf.ListValue';
    return isOneValue ? [...values.values()][0] : values;
  }

  private list(field: protobuf.Field, items: unknown[], depthLeft: number): unknown[] {
    return items.map((item) => this.value(field, item, depthLeft));
  }

  /** A map is declared as `map<K, V>`, or as a list of entries, which is how compilers and registries write it. */
  private entries(field: protobuf.Field, decoded: unknown, depthLeft: number): Map<string, unknown> {
    const entries = new Map<string, unknown>();
    if (field instanceof protobuf.MapField) {
      for (const [key, item] of Object.entries(decoded as object))
        entries.set(mapKey(field, key), this.value(field, item, depthLeft));
      return entries;
    }
    const { 1: keyField, 2: valueField } = (field.resolvedType as protobuf.Type).fieldsById;
    for (const entry of decoded as DecodedMessage[])
      entries.set(String(entry[keyField.name]), this.value(valueField, entry[valueField.name], depthLeft));
    return entries;
  }

  value(field: protobuf.FieldBase, value: unknown, depthLeft: number): unknown {
    const { resolvedType } = field;
    if (resolvedType instanceof protobuf.Enum) return resolvedType.valuesById[value as number] ?? value;
    // The value of a map's entry may be left out, and is then an empty message.
    if (resolvedType)
      return this.message(resolvedType, (value ?? resolvedType.create()) as DecodedMessage, depthLeft - 1);
    if (field.type.includes('64')) return BigInt(String(value));
    if (field.type === 'bytes') return Buffer.from(value as Uint8Array);
    return field.type === 'float' ? shortFloat(value as number) : value;
  }
}

/** Uses protobufjs's general reader, because its Buffer reader accepts a truncated string as a shorter one. */
function decodeAs(type: protobuf.Type, bytes: Buffer, maxDepth: number, spec: ModelSpec | undefined): unknown {
  const message = type.decode(new protobuf.Reader(bytes)) as unknown as DecodedMessage;
  return new Converter(usesLiteralDecoding(spec)).message(type, message, maxDepth);
}

/** Returns a function that gives the plan for a message of one schema. A plan is compiled at its first use. */
function plansFor(maxDepth: number): (type: protobuf.Type, prefixBytes: number, spec?: ModelSpec) => Plan | undefined {
  const converter = new Converter(false);
  const planner = new ProtobufPlanner({
    ofMessage: (type) => converter.message(type, type.create() as unknown as DecodedMessage, Infinity),
    ofField: (field, value) => converter.value(field, value, Infinity),
  });
  return (type, prefixBytes, spec) => {
    const root = usesLiteralDecoding(spec) ? undefined : planner.rootOf(type);
    return root && { root, prefixBytes, maxDepth };
  };
}

/** Returns a decoder for one message of a .proto file. */
export function protobufFileDecoder(
  path: string,
  text: string,
  message: string | undefined,
  maxDepth: number,
): SchemaDecoder {
  const { root, messages } = readProtobufSchema(path, text);
  // The file's own messages come first, since Google's have such common names as Type and Date.
  const own = messages.find(({ name }) => message === undefined || name === message);
  if (!own && message === undefined) throw new Error('it defines no message');
  const type = own ?? root.lookupType(message as string);
  const planOf = plansFor(maxDepth);
  return {
    decode: (record, spec) => decodeAs(type, record, maxDepth, spec),
    findPlan: (_bytes, _start, _end, spec) => planOf(type, 0, spec),
  };
}

/** Reads the indexes that start a registered schema's record, as zigzag varints. It returns the message that they name. */
function readMessageType(reader: protobuf.Reader, messages: protobuf.Type[], maxDepth: number): protobuf.Type {
  const count = reader.sint32();
  if (count < 0 || count > maxDepth) throw new Error('its message indexes are invalid');
  // A count of 0 is short for the first message.
  const indexes = count === 0 ? [0] : Array.from({ length: count }, () => reader.sint32());
  let type: protobuf.Type | undefined;
  for (const index of indexes) {
    type = (type ? messagesIn(type) : messages)[index];
    if (!type) throw new Error(`the schema has no message ${index}`);
  }
  return type as protobuf.Type;
}

/** Returns a decoder for a registered schema. */
export function protobufRegistryDecoder(text: string, references: string[], maxDepth: number): SchemaDecoder {
  const { messages } = parseProtobufSchema(registeredText(text), references.map(registeredText));
  const planOf = plansFor(maxDepth);
  return {
    decode(record, spec) {
      const reader = protobuf.Reader.create(record);
      const type = readMessageType(reader, messages, maxDepth);
      return decodeAs(type, record.subarray(reader.pos), maxDepth, spec);
    },
    findPlan(bytes, start, end, spec) {
      const reader = protobuf.Reader.create(bytes);
      reader.pos = start;
      reader.len = end;
      return planOf(readMessageType(reader, messages, maxDepth), reader.pos - start, spec);
    },
  };
}
