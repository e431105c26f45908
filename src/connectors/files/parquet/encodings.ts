import type { DataReader, Encoding, ParquetType } from 'hyparquet';
import { deltaBinaryUnpack, deltaByteArray, deltaLengthByteArray } from 'hyparquet/src/delta.js';
import { Unsupported } from './problems.js';

/* Rewrites the values of a page from the less common encodings to the plain one, so that one writer handles them all. */

export interface EncodedValues {
  encoding: Encoding;
  bytes: Buffer;
  count: number;
  type: ParquetType | undefined;
  /** The bytes of one plain value, or 0 if each follows its length. */
  width: number;
}

const LENGTH_BYTES = 4;

/** The library may read up to the end of the underlying buffer, so it gets a buffer that ends with the page. */
function readerOf(bytes: Buffer): DataReader {
  return { view: new DataView(new Uint8Array(bytes).buffer), offset: 0 };
}

function fromDeltas({ bytes, count, width }: EncodedValues): Uint8Array {
  const integers = width === 4 ? new Int32Array(count) : new BigInt64Array(count);
  deltaBinaryUnpack(readerOf(bytes), count, integers);
  return new Uint8Array(integers.buffer);
}

function fromByteArrays({ encoding, bytes, count, width }: EncodedValues): Uint8Array {
  const values = new Array<Uint8Array>(count);
  const decode = encoding === 'DELTA_BYTE_ARRAY' ? deltaByteArray : deltaLengthByteArray;
  decode(readerOf(bytes), count, values);
  const prefixBytes = width > 0 ? 0 : LENGTH_BYTES;
  const plain = Buffer.allocUnsafe(values.reduce((sum, { length }) => sum + prefixBytes + length, 0));
  let at = 0;
  for (const value of values) {
    if (prefixBytes > 0) at = plain.writeUInt32LE(value.length, at);
    plain.set(value, at);
    at += value.length;
  }
  return plain;
}

/** This encoding stores the first byte of every value, then the second byte of every value, and so on. */
function fromByteStreams({ bytes, count, width }: EncodedValues): Uint8Array {
  if (bytes.length !== count * width) throw new Error('a page has the wrong number of values');
  const plain = new Uint8Array(bytes.length);
  for (let stream = 0; stream < width; stream++)
    for (let index = 0; index < count; index++) plain[index * width + stream] = bytes[stream * count + index];
  return plain;
}

export function toPlain(values: EncodedValues): Uint8Array {
  const { encoding, type, count, width } = values;
  if (count === 0) return new Uint8Array(0);
  const isInteger = type === 'INT32' || type === 'INT64';
  const isBytes = type === 'BYTE_ARRAY' || type === 'FIXED_LEN_BYTE_ARRAY';
  if (encoding === 'DELTA_BINARY_PACKED' && isInteger) return fromDeltas(values);
  if ((encoding === 'DELTA_BYTE_ARRAY' || encoding === 'DELTA_LENGTH_BYTE_ARRAY') && isBytes)
    return fromByteArrays(values);
  if (encoding === 'BYTE_STREAM_SPLIT' && width > 0) return fromByteStreams(values);
  throw unsupportedEncoding(encoding);
}

export function unsupportedEncoding(encoding: Encoding | undefined): Error {
  const name = encoding ? `the encoding ${encoding}` : 'an unknown encoding';
  return new Unsupported(`uses ${name}, which cannot be read`, 'Write it with the default encodings');
}
