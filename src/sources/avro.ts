import avro from 'avsc';
import { failure } from '../errors.js';
import { tooLarge } from '../features/rejection.js';
import { shortFloat, toJsonText } from '../formats/json-text.js';
import { type Chunks, through } from './file-bytes.js';

const MAX_ITEMS = 1 << 20;
const CONTAINER_DEPTH = 256;

/** Longs as BigInts, so that ids beyond 2^53 stay exact. */
const exactLong = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint',
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});

interface Tap {
  pos: number;
  readLong(): number;
  skipLong(): void;
  isValid(): boolean;
}
type Readable = avro.Type & { _read(tap: Tap): unknown; _skip(tap: Tap): void };

/** avsc trusts the item count of an array or a map, so a few damaged bytes could make it loop or allocate without end. */
function guardItems(type: avro.Type, seen = new Set<avro.Type>()): void {
  if (seen.has(type)) return;
  seen.add(type);
  const { fields, types, itemsType, valuesType } = type as unknown as Record<string, never>;
  const item: Readable | undefined = itemsType ?? valuesType;
  const inner = [
    ...((fields ?? []) as { type: avro.Type }[]).map((field) => field.type),
    ...(types ?? []),
    ...(item ? [item] : []),
  ];
  for (const child of inner) guardItems(child, seen);
  if (!item) return;
  const guarded = Object.create(Object.getPrototypeOf(type)) as Readable;
  guarded._skip = (tap) => {
    let items = 0;
    for (let count = tap.readLong(); count; count = tap.readLong()) {
      if (count < 0) tap.skipLong();
      items += Math.abs(count);
      if (items > MAX_ITEMS) throw tooLarge(`an Avro array or map claims more than ${MAX_ITEMS} items`, 'features');
      for (let left = Math.abs(count); left > 0; left--) {
        const before = tap.pos;
        if (valuesType) tap.pos = tap.readLong() + tap.pos;
        item._skip(tap);
        if (!tap.isValid() || tap.pos < before) throw new Error('truncated buffer');
      }
    }
  };
  Object.setPrototypeOf(type, guarded);
}

function parseSchema(text: string, references: string[]): avro.Type {
  const options = (registry: Record<string, avro.Type>): Partial<avro.ForSchemaOptions> => ({
    registry,
    wrapUnions: 'auto',
    typeHook: (schema) => (schema === 'long' || (schema as { type?: unknown }).type === 'long' ? exactLong : undefined),
  });
  const registry: Record<string, avro.Type> = {};
  for (const reference of references) avro.Type.forSchema(JSON.parse(reference), options(registry));
  return avro.Type.forSchema(JSON.parse(text), options(registry));
}

/** Takes off the wrappers in which avsc names the branch of an ambiguous union, and gives floats their short spelling. */
function plain(value: unknown, type: avro.Type): unknown {
  if (value === null) return null;
  if (type instanceof avro.types.WrappedUnionType) {
    const [[name, inner]] = Object.entries(value as object);
    return plain(inner, type.types.find((branch) => branch.branchName === name) as avro.Type);
  }
  if (type instanceof avro.types.UnwrappedUnionType) {
    const branches = type.types.filter((branch) => branch.typeName !== 'null');
    return plain(
      value,
      branches.length === 1 ? branches[0] : (branches.find((branch) => branch.isValid(value)) as avro.Type),
    );
  }
  if (type instanceof avro.types.RecordType) {
    return new Map(
      type.fields.map((field) => [field.name, plain((value as Record<string, unknown>)[field.name], field.type)]),
    );
  }
  if (type instanceof avro.types.ArrayType) return (value as unknown[]).map((item) => plain(item, type.itemsType));
  if (type instanceof avro.types.MapType) {
    return new Map(
      Object.entries(value as object).map(([key, item]) => [key, plain(item, type.valuesType as avro.Type)]),
    );
  }
  return type.typeName === 'float' ? shortFloat(value as number) : value;
}

/** Decodes records written with one schema. With a `reader` schema, Avro's rules of resolution give its view of them. */
export function avroDecoder(text: string, references: string[], reader?: string): (record: Buffer) => unknown {
  const writerType = parseSchema(text, references);
  const readerType = reader ? parseSchema(reader, []) : writerType;
  const resolver = reader ? readerType.createResolver(writerType) : undefined;
  const walker = parseSchema(text, references);
  guardItems(walker);
  // A record of no fields, resolved against the writer's, skips every field: a dry run that builds nothing.
  const nothing = avro.Type.forSchema({ type: 'record', name: walker.name ?? 'Record', fields: [] });
  const skipper = nothing.createResolver(walker);
  return (record) => {
    nothing.fromBuffer(record, skipper);
    return plain(readerType.fromBuffer(record, resolver), readerType);
  };
}

/** The records of an Avro container file as JSON Lines. */
export async function* avroFileAsJson(chunks: Chunks): Chunks {
  let decode: ((record: Buffer) => unknown) | undefined;
  let marker: Buffer = Buffer.alloc(0);
  let tail: Buffer = Buffer.alloc(0);
  const { uncompressSync } = await import('snappy');
  const decoder = new avro.streams.BlockDecoder({
    noDecode: true,
    codecs: {
      ...avro.streams.BlockDecoder.defaultCodecs(),
      snappy: (block, done) => {
        try {
          done(null, uncompressSync(block.subarray(0, -4)) as Buffer);
        } catch (error) {
          done(error);
        }
      },
    },
  }).on('metadata', (_type, _codec, header: { meta: Record<string, Buffer>; sync: Buffer }) => {
    decode = avroDecoder(header.meta['avro.schema'].toString(), []);
    marker = header.sync;
  });
  async function* watched(): Chunks {
    for await (const chunk of chunks) {
      tail = Buffer.concat([tail, chunk.subarray(-16)]).subarray(-16);
      yield chunk;
    }
  }
  let lines = '';
  for await (const record of through<Buffer>(watched(), decoder)) {
    lines += `${toJsonText(decode?.(record), CONTAINER_DEPTH)}\n`;
    if (lines.length < 1 << 18) continue;
    yield Buffer.from(lines);
    lines = '';
  }
  if (!tail.equals(marker)) throw failure('An Avro file ends inside a block, so it is cut off. Copy it again.');
  yield Buffer.from(lines);
}
