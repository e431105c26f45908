import { isUtf8 } from 'node:buffer';
import type { ParquetType, SchemaElement, TimeUnit } from 'hyparquet';
import type { ColumnKind } from '../../../records/spec.js';
import type { ColumnField } from './fields.js';

/* Decides how each type of value is written as JSON. */

/** The forms of text that assembly/values.ts writes. It knows each by its index. */
export const KERNEL_FORMS = [
  'string',
  'signed',
  'unsigned',
  'decimal',
  'longDecimal',
  'date',
  'timeOfDay',
  'timestamp',
  'int96',
  'uuid',
  'float',
] as const;

export interface ValueType {
  /** The bytes of one plainly encoded value, or 0 if each value follows its length. */
  width: number;
  /** The rarer types are written by a function, which returns JSON. Booleans are never written, only looked up. */
  form: (typeof KERNEL_FORMS)[number] | 'boolean' | ((value: Buffer) => string);
  /** A decimal's scale, or the nanoseconds in a unit of time. */
  detail?: number;
  /** Whether to write the spelling that is quickest to parse, which assembly/values.ts describes. */
  isQuick?: boolean;
}

const QUICK_FORMS: Partial<Record<ColumnKind, ValueType['form'][]>> = {
  number: ['signed', 'unsigned', 'float', 'decimal', 'longDecimal'],
  time: ['date', 'timestamp', 'int96'],
};
const WIDTHS: Partial<Record<ParquetType, number>> = { INT32: 4, INT64: 8, INT96: 12, FLOAT: 4, DOUBLE: 8 };
const NANOS_PER_UNIT: Record<TimeUnit, number> = { MILLIS: 1e6, MICROS: 1e3, NANOS: 1 };
/** This is the precision of a 256-bit decimal. */
const MAX_SCALE = 76;

const isControl = (byte: number): boolean => byte < 9 || (byte > 13 && byte < 32);

/** Older writers do not mark their strings as such. Any other bytes become base64, as they do from Avro and Protobuf. */
function binaryAsJson(value: Buffer): string {
  const isText = isUtf8(value) && !value.some(isControl);
  return JSON.stringify(value.toString(isText ? 'utf8' : 'base64'));
}

/** Valid JSON is kept as it is written, so that long numbers stay exact. Anything else would break its record. */
function embeddedJson(value: Buffer): string {
  const text = value.toString();
  try {
    JSON.parse(text);
    return text.replace(/[\r\n]/g, ' ').trim();
  } catch {
    return JSON.stringify(text);
  }
}

function intervalAsJson(value: Buffer): string {
  const [months, days, milliseconds] = [0, 4, 8].map((at) => value.readUInt32LE(at));
  return JSON.stringify({ months, days, milliseconds });
}

/** Returns the logical type, or for an older file what its converted type amounts to. */
function annotationOf(element: SchemaElement): { type: string; unit?: TimeUnit; scale?: number; isSigned?: boolean } {
  const { logical_type: logical, converted_type: converted = '', scale } = element;
  if (logical?.type) return logical;
  if (converted.startsWith('UINT_')) return { type: 'INTEGER', isSigned: false };
  const [type, unit] = converted.split('_');
  return { type, unit: unit as TimeUnit, scale };
}

function scaleOf(element: SchemaElement): number {
  const { scale = 0 } = annotationOf(element);
  if (scale < 0 || scale > MAX_SCALE) throw new Error(`a decimal has the scale ${scale}`);
  return scale;
}

function integerType(element: SchemaElement, width: number): ValueType {
  const { type, unit = 'MILLIS', isSigned } = annotationOf(element);
  if (type === 'DECIMAL') return { width, form: 'decimal', detail: scaleOf(element) };
  if (type === 'DATE' && width === 4) return { width, form: 'date' };
  if (type === 'TIME') return { width, form: 'timeOfDay', detail: NANOS_PER_UNIT[unit] };
  if (type === 'TIMESTAMP' && width === 8) return { width, form: 'timestamp', detail: NANOS_PER_UNIT[unit] };
  return { width, form: isSigned === false ? 'unsigned' : 'signed' };
}

function bytesType(element: SchemaElement, width: number): ValueType {
  const { type } = annotationOf(element);
  if (type === 'STRING' || type === 'UTF8' || type === 'ENUM') return { width, form: 'string' };
  if (type === 'DECIMAL') return { width, form: 'longDecimal', detail: scaleOf(element) };
  if (type === 'JSON') return { width, form: embeddedJson };
  if (type === 'UUID' && width === 16) return { width, form: 'uuid' };
  if (type === 'FLOAT16' && width === 2) return { width, form: 'float' };
  if (type === 'INTERVAL' && width === 12) return { width, form: intervalAsJson };
  return { width, form: binaryAsJson };
}

export const holdsJson = (element: SchemaElement): boolean => annotationOf(element).type === 'JSON';

function storedTypeOf(element: SchemaElement): ValueType {
  const { type = 'BYTE_ARRAY', type_length: fixedLength = 0 } = element;
  const width = WIDTHS[type] ?? 0;
  switch (type) {
    case 'BOOLEAN':
      return { width, form: 'boolean' };
    case 'INT32':
    case 'INT64':
      return integerType(element, width);
    case 'INT96':
      return { width, form: 'int96' };
    case 'FLOAT':
    case 'DOUBLE':
      return { width, form: 'float' };
    case 'BYTE_ARRAY':
      return bytesType(element, 0);
    case 'FIXED_LEN_BYTE_ARRAY':
      if (fixedLength <= 0) throw new Error('a column of fixed length has no length');
      return bytesType(element, fixedLength);
  }
}

export function valueTypeOf({ element, kindOfFeatures }: ColumnField): ValueType {
  const type = storedTypeOf(element);
  return { ...type, isQuick: kindOfFeatures && QUICK_FORMS[kindOfFeatures]?.includes(type.form) };
}
