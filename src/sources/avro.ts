import avro from 'avsc';
import { tooLarge } from '../features/rejection.js';
import { isoTime, JsonText, shortFloat } from '../formats/json-text.js';

const MAX_ITEMS = 1 << 20;

/** Longs as BigInts, so that ids beyond 2^53 stay exact. */
const exactLong = (): avro.Type =>
  avro.types.LongType.__with({
    fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
    toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value: unknown) => typeof value === 'bigint',
    compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
  });

interface Annotation {
  type?: unknown;
  logicalType?: string;
  scale?: number;
}
/** The logical types of the types that have one. */
const annotations = new WeakMap<avro.Type, Annotation>();

function parseSchema(text: string, references: string[]): avro.Type {
  const hooked = new Set<unknown>();
  const options: Partial<avro.ForSchemaOptions> = {
    registry: {},
    wrapUnions: true,
    typeHook: (schema) => {
      const annotation = schema as Annotation;
      const isLong = schema === 'long' || annotation.type === 'long';
      if (!annotation.logicalType || hooked.has(schema)) return isLong ? exactLong() : undefined;
      hooked.add(schema);
      const type = avro.Type.forSchema(schema, options);
      annotations.set(type, annotation);
      return type;
    },
  };
  for (const reference of references) avro.Type.forSchema(JSON.parse(reference), options);
  return avro.Type.forSchema(JSON.parse(text), options);
}

interface Tap {
  pos: number;
  readLong(): number;
  skipLong(): void;
  isValid(): boolean;
}
type Skippable = avro.Type & { _skip(tap: Tap): void };

/**
 * avsc trusts the item count of an array or a map, so a few damaged bytes could make it loop or allocate without end.
 * This walks a record first, building nothing, and throws where it does not hold what it claims.
 */
function boundsCheck(root: avro.Type): (bytes: Buffer, at: number) => void {
  const { RecordType, WrappedUnionType, ArrayType, MapType } = avro.types;
  let items = 0;
  const walk = (type: avro.Type, tap: Tap): void => {
    const before = tap.pos;
    if (type instanceof RecordType) for (const field of type.fields) walk(field.type, tap);
    else if (type instanceof WrappedUnionType) {
      const branch = type.types[tap.readLong()];
      if (!branch) throw new Error('invalid union index');
      walk(branch, tap);
    } else if (type instanceof ArrayType || type instanceof MapType) {
      for (let count = tap.readLong(); count; count = tap.readLong()) {
        if (count < 0) tap.skipLong();
        items += Math.abs(count);
        if (items > MAX_ITEMS) throw new Error(`its arrays and maps claim more than ${MAX_ITEMS} items`);
        for (let left = Math.abs(count); left > 0; left--) {
          if (type instanceof MapType) walk(MAP_KEY, tap);
          walk(type instanceof MapType ? (type.valuesType as avro.Type) : type.itemsType, tap);
        }
      }
    } else (type as Skippable)._skip(tap);
    if (!tap.isValid() || tap.pos < before) throw new Error('truncated buffer');
  };
  // avsc keeps its cursor to itself, and hands it only to a type that reads.
  const walker = Object.assign(Object.create(avro.Type.prototype), { _read: (tap: Tap) => walk(root, tap) });
  return (bytes, at) => {
    items = 0;
    walker.decode(bytes, at);
  };
}
const MAP_KEY = avro.Type.forSchema('string');

function logicalValue(value: unknown, { logicalType = '', scale = 0 }: Annotation): unknown {
  if (logicalType === 'decimal' && Buffer.isBuffer(value) && value.length > 0 && value.length <= 64)
    return new JsonText(`${BigInt.asIntN(8 * value.length, BigInt(`0x${value.toString('hex')}`))}e-${Number(scale)}`);
  if (logicalType === 'date') return isoTime(Number(value) * 86_400_000);
  const [, unit] = /timestamp-(millis|micros|nanos)$/.exec(logicalType) ?? [];
  return unit ? isoTime(Number(value) / 1000 ** ['millis', 'micros', 'nanos'].indexOf(unit)) : value;
}

/** A value as JSON would have it: unions without their wrappers, times and decimals written out, and floats short. */
function plain(value: unknown, type: avro.Type, depthLeft: number): unknown {
  if (value === null) return null;
  if (depthLeft < 0) throw tooLarge('the record is nested too deep', 'depth');
  if (type instanceof avro.types.WrappedUnionType) {
    const [[name, inner]] = Object.entries(value as object);
    return plain(inner, type.types.find((branch) => branch.branchName === name) as avro.Type, depthLeft);
  }
  const inside = (item: unknown, itemType: unknown): unknown => plain(item, itemType as avro.Type, depthLeft - 1);
  if (type instanceof avro.types.RecordType)
    return new Map(type.fields.map(({ name, type }) => [name, inside((value as Record<string, unknown>)[name], type)]));
  if (type instanceof avro.types.ArrayType) return (value as unknown[]).map((item) => inside(item, type.itemsType));
  if (type instanceof avro.types.MapType)
    return new Map(Object.entries(value as object).map(([key, item]) => [key, inside(item, type.valuesType)]));
  const annotation = annotations.get(type);
  if (annotation) return logicalValue(value, annotation);
  return type.typeName === 'float' ? shortFloat(value as number) : value;
}

/** Decodes records written with one schema. With a `reader` schema, Avro's rules of resolution give its view of them. */
export class AvroDecoder {
  private readonly type: avro.Type;
  private readonly resolver: avro.Resolver | undefined;
  private readonly check: (bytes: Buffer, at: number) => void;

  constructor(
    text: string,
    references: string[],
    private readonly maxDepth: number,
    reader?: string,
  ) {
    const writerType = parseSchema(text, references);
    this.type = reader ? parseSchema(reader, []) : writerType;
    this.resolver = reader ? this.type.createResolver(writerType) : undefined;
    this.check = boundsCheck(writerType);
  }

  /** The record that starts at `at`, and where it ends. */
  next(bytes: Buffer, at: number): { value: unknown; offset: number } {
    this.check(bytes, at);
    const { value, offset } = this.type.decode(bytes, at, this.resolver);
    return { value: plain(value, this.type, this.maxDepth), offset };
  }

  readonly decode = (record: Buffer): unknown => {
    const { value, offset } = this.next(record, 0);
    if (offset !== record.length) throw new Error('bytes are left over');
    return value;
  };
}
