import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import protobuf from 'protobufjs';
import { tooLarge } from '../features/rejection.js';
import { isoTime, shortFloat } from '../formats/json-text.js';

export type MessageDecoder = (record: Buffer) => unknown;

const WELL_KNOWN = ['any', 'duration', 'empty', 'field_mask', 'struct', 'timestamp', 'wrappers'];

const messagesIn = (scope: protobuf.Namespace): protobuf.Type[] =>
  scope.nestedArray.filter((item) => item instanceof protobuf.Type);

function scalar(field: protobuf.Field, value: unknown, depthLeft: number): unknown {
  const { resolvedType } = field;
  if (resolvedType instanceof protobuf.Enum) return resolvedType.valuesById[value as number] ?? value;
  if (resolvedType) return plain(resolvedType, value as Record<string, unknown>, depthLeft - 1);
  if (field.type.includes('64')) return BigInt(String(value));
  if (field.type === 'bytes') return Buffer.from(value as Uint8Array);
  return field.type === 'float' ? shortFloat(value as number) : value;
}

/** A message as data. A proto3 scalar that is not on the wire is its zero, as a label of 0 is; an optional one is missing. */
function plain(type: protobuf.Type, message: Record<string, unknown>, depthLeft: number): unknown {
  if (depthLeft < 0) throw tooLarge('the record is nested too deep', 'depth');
  if (type.fullName === '.google.protobuf.Timestamp')
    return isoTime(Number(String(message.seconds)) * 1000 + (message.nanos as number) / 1e6);
  if (/^\.google\.protobuf\.\w+Value$/.test(type.fullName) && type.fields.value)
    return scalar(type.fields.value, message.value, depthLeft);
  const values = new Map<string, unknown>();
  for (const field of type.fieldsArray) {
    const value = message[field.name];
    const isAbsent =
      !Object.hasOwn(message, field.name) && (field.hasPresence || field.resolvedType instanceof protobuf.Type);
    if (field.map)
      values.set(
        field.name,
        new Map(
          Object.entries(value as object).map(([key, item]) => [mapKey(field, key), scalar(field, item, depthLeft)]),
        ),
      );
    else if (field.repeated)
      values.set(
        field.name,
        (value as unknown[]).map((item) => scalar(field, item, depthLeft)),
      );
    else if (!isAbsent) values.set(field.name, scalar(field, value, depthLeft));
  }
  if (type.fullName === '.google.protobuf.Value') return values.has('nullValue') ? null : [...values.values()][0];
  return /^\.google\.protobuf\.(Struct|ListValue)$/.test(type.fullName) ? [...values.values()][0] : values;
}

/** protobufjs keys a map of 64-bit integers by their eight bytes. */
function mapKey(field: protobuf.Field, key: string): string {
  const { keyType } = field as unknown as protobuf.MapField;
  return keyType.includes('64') && key.length === 8 ? String(protobuf.util.longFromHash(key, keyType[0] === 'u')) : key;
}

/** The reader that protobufjs picks for a Buffer takes a cut-off string as a shorter one; its general reader does not. */
const decoderOf =
  (type: protobuf.Type, maxDepth: number): MessageDecoder =>
  (record) =>
    plain(type, type.decode(new protobuf.Reader(record)) as never, maxDepth);

/** Imports are written from the root of a tree of .proto files, which is the file's folder or one above it. */
function findImport(origin: string, target: string): string {
  for (let folder = dirname(resolve(origin)); folder !== dirname(folder); folder = dirname(folder))
    if (existsSync(resolve(folder, target))) return resolve(folder, target);
  return target;
}

/** One message of a .proto file. */
export function protobufFileDecoder(
  path: string,
  text: string,
  message: string | undefined,
  maxDepth: number,
): MessageDecoder {
  const root = Object.assign(new protobuf.Root(), { resolvePath: findImport });
  root.loadSync(resolve(path), { keepCase: true }).resolveAll();
  const own = protobuf.parse(text, { keepCase: true });
  const [first] = messagesIn(own.package ? (own.root.lookup(own.package) as protobuf.Namespace) : own.root);
  return decoderOf(root.lookupType(message ?? first?.fullName ?? 'any message'), maxDepth);
}

/** A registered schema. Each record starts with the indices of its message in the schema, as zigzag varints. */
export function protobufRegistryDecoder(text: string, references: string[], maxDepth: number): MessageDecoder {
  const root = new protobuf.Root();
  for (const reference of references) protobuf.parse(reference, root, { keepCase: true });
  protobuf.parse(text, root, { keepCase: true });
  const google = root.define('google.protobuf');
  // A registry does not list Google's own types among the references.
  for (const name of WELL_KNOWN) {
    const types = Object.entries(wellKnownTypes(name)).filter(([type]) => !google.get(type));
    google.addJSON(Object.fromEntries(types));
  }
  root.resolveAll();
  const own = protobuf.parse(text, { keepCase: true });
  const top = own.package ? (own.root.lookup(own.package) as protobuf.Namespace) : own.root;
  return (record) => {
    const reader = protobuf.Reader.create(record);
    const count = reader.sint32();
    if (count < 0 || count > maxDepth) throw new Error('invalid message indices');
    let scope = top;
    for (const index of count === 0 ? [0] : Array.from({ length: count }, () => reader.sint32())) {
      scope = messagesIn(scope)[index];
      if (!scope) throw new Error(`the schema has no message ${index}`);
    }
    return decoderOf(root.lookupType(scope.fullName), maxDepth)(record.subarray(reader.pos));
  };
}

function wellKnownTypes(file: string): Record<string, protobuf.AnyNestedObject> {
  const child = (scope: protobuf.INamespace | null | undefined, name: string): protobuf.INamespace | undefined =>
    scope?.nested?.[name] as protobuf.INamespace;
  return child(child(protobuf.common.get(`google/protobuf/${file}.proto`), 'google'), 'protobuf')?.nested ?? {};
}
