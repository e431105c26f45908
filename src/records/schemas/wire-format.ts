/* Confluent's wire format: a record starts with a zero byte and its schema's id, or with a one and its GUID. */

/** A schema's id, or its GUID as text. */
export type SchemaKey = number | string;

const ID_PREFIX_BYTES = 5;
const GUID_PREFIX_BYTES = 17;

/** Returns the schema id or GUID at the start of a record, or undefined if there is none. */
export function schemaKeyAt(bytes: Buffer, start: number, end: number): SchemaKey | undefined {
  if (bytes[start] === 0 && end - start >= ID_PREFIX_BYTES) return bytes.readUInt32BE(start + 1);
  if (bytes[start] !== 1 || end - start < GUID_PREFIX_BYTES) return undefined;
  const hex = bytes.toString('hex', start + 1, start + GUID_PREFIX_BYTES);
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

export const prefixLength = (key: SchemaKey): number => (typeof key === 'number' ? ID_PREFIX_BYTES : GUID_PREFIX_BYTES);
