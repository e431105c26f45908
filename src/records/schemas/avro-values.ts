import { isoTime, JsonText, shortFloat } from '../formats/json-text.js';
import type { AvroType, Primitive, ScalarType } from './avro-schema.js';

/* Avro's scalars: their binary encoding, their logical types, and their defaults. */

const MAX_ITEMS = 1 << 20;
const MAX_DECIMAL_BYTES = 64;
/** A varint of up to seven bytes has 49 bits, and so is exact as a number. */
const EXACT_VARINT_BYTES = 7;
const MAX_VARINT_BYTES = 10;
const UNITS_PER_MILLISECOND: Record<string, number> = { millis: 1, micros: 1e3, nanos: 1e6 };

/** Reads through one record. It checks every length and count, since damaged bytes can hold any value. */
export class AvroCursor {
  private items = 0;

  constructor(
    readonly bytes: Buffer,
    public at: number,
  ) {}

  /** Moves past this many bytes, and returns where they start. */
  advance(length: number): number {
    const start = this.at;
    if (length < 0 || start + length > this.bytes.length) throw new Error('it is cut off');
    this.at += length;
    return start;
  }

  /** Returns a BigInt if a number might not be exact, so that long ids stay distinct. */
  long(): number | bigint {
    const start = this.at;
    let zigzag = 0;
    for (let scale = 1; this.at < start + EXACT_VARINT_BYTES; scale *= 128) {
      const byte = this.bytes[this.advance(1)];
      zigzag += (byte & 127) * scale;
      if (byte < 128) return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    }
    let wide = BigInt(zigzag);
    for (let shift = BigInt(7 * EXACT_VARINT_BYTES); this.at < start + MAX_VARINT_BYTES; shift += 7n) {
      const byte = this.bytes[this.advance(1)];
      wide |= BigInt(byte & 127) << shift;
      if (byte < 128) return (wide >> 1n) ^ -(wide & 1n);
    }
    throw new Error('a number has more than 64 bits');
  }

  int(): number {
    return Number(this.long());
  }

  slice(length: number): Buffer {
    return this.bytes.subarray(this.advance(length), this.at);
  }

  string(): string {
    return this.bytes.toString('utf8', this.advance(this.int()), this.at);
  }

  /** Returns the number of items in the next block of an array or a map, or 0 at its end. */
  blockLength(): number {
    const count = this.int();
    // A negative count is followed by the block's size in bytes.
    if (count < 0) this.long();
    this.countItems(Math.abs(count));
    return Math.abs(count);
  }

  /** An item may take no bytes, so the length of a record does not bound their number. */
  countItems(count: number): void {
    this.items += count;
    if (this.items > MAX_ITEMS) throw new Error(`its arrays and maps claim more than ${MAX_ITEMS} items`);
  }
}

export const PRIMITIVE_READERS: Record<Primitive, (cursor: AvroCursor) => unknown> = {
  null: () => null,
  boolean: (cursor) => cursor.bytes[cursor.advance(1)] !== 0,
  int: (cursor) => cursor.int(),
  long: (cursor) => cursor.long(),
  float: (cursor) => cursor.bytes.readFloatLE(cursor.advance(4)),
  double: (cursor) => cursor.bytes.readDoubleLE(cursor.advance(8)),
  bytes: (cursor) => cursor.slice(cursor.int()),
  string: (cursor) => cursor.string(),
};

/** Reads a decimal's unscaled value in big-endian two's complement. It returns undefined if that is empty or too long. */
export function decimalOf(unscaled: Buffer, scale: number): JsonText | undefined {
  if (unscaled.length === 0 || unscaled.length > MAX_DECIMAL_BYTES) return undefined;
  const digits = BigInt.asIntN(8 * unscaled.length, BigInt(`0x${unscaled.toString('hex')}`));
  return new JsonText(scale < 0 ? `${digits}e${-scale}` : `${digits}e-${scale}`);
}

/**
 * Returns the function that converts this type's values to their JSON form, if they need one. As the specification
 * requires, a logical type is ignored if it is unknown or does not suit its underlying type.
 */
export function conversionTo({
  kind,
  logicalType = '',
  scale = 0,
}: ScalarType): ((value: unknown) => unknown) | undefined {
  if (kind === 'float') return (value) => shortFloat(Number(value));
  if (logicalType === 'decimal' && (kind === 'bytes' || kind === 'fixed'))
    return (value) => decimalOf(value as Buffer, scale) ?? value;
  if (kind !== 'int' && kind !== 'long') return undefined;
  if (logicalType === 'date') return (value) => isoTime(Number(value) * 86_400_000);
  const units = unitsPerMillisecondOf(logicalType);
  return units ? (value) => isoTime(Number(value) / units) : undefined;
}

/** Returns undefined unless the logical type is a timestamp. */
export function unitsPerMillisecondOf(logicalType = ''): number | undefined {
  const [, unit] = /timestamp-(millis|micros|nanos)$/.exec(logicalType) ?? [];
  return UNITS_PER_MILLISECOND[unit];
}

const isObject = (json: unknown): json is Record<string, unknown> =>
  typeof json === 'object' && json !== null && !Array.isArray(json);

function scalarDefault({ kind }: ScalarType, json: unknown): unknown {
  if (kind === 'null') return json === null ? null : undefined;
  if (kind === 'boolean' || kind === 'string') return typeof json === kind ? json : undefined;
  if (kind === 'bytes' || kind === 'fixed') return typeof json === 'string' ? Buffer.from(json, 'latin1') : undefined;
  if (kind === 'int' || kind === 'long') return Number.isInteger(json) ? json : undefined;
  return typeof json === 'number' ? json : undefined;
}

/** Decodes a field's default, or returns undefined if it does not fit the type. In a union, it may fit any branch. */
export function defaultOf(type: AvroType, json: unknown): unknown {
  if (json === undefined) return undefined;
  switch (type.kind) {
    case 'union':
      return type.branches.map((branch) => defaultOf(branch, json)).find((value) => value !== undefined);
    case 'enum':
      return type.symbols.find((symbol) => symbol === json);
    case 'array': {
      const items = Array.isArray(json) ? json.map((item) => defaultOf(type.items, item)) : undefined;
      return items?.includes(undefined) ? undefined : items;
    }
    case 'map':
    case 'record': {
      if (!isObject(json)) return undefined;
      const entries: [string, unknown][] =
        type.kind === 'record'
          ? type.fields.map((field) => [
              field.name,
              defaultOf(field.type, Object.hasOwn(json, field.name) ? json[field.name] : field.default),
            ])
          : Object.entries(json).map(([key, item]) => [key, defaultOf(type.items, item)]);
      return entries.some(([, value]) => value === undefined) ? undefined : new Map(entries);
    }
    default: {
      const value = scalarDefault(type, json);
      const convert = conversionTo(type);
      return convert && value !== undefined ? convert(value) : value;
    }
  }
}
