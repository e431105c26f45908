import { createRequire } from 'node:module';
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import type { CompressionCodec } from 'hyparquet';
import { decompress } from '../../../records/formats/decompress.js';
import { Unsupported } from './problems.js';

const KAFKA_SNAPPY = 2;
const KAFKA_ZSTD = 4;
const HADOOP_HEADER_BYTES = 8;
const MIN_ZLIB_CHUNK_BYTES = 64;

type Codec = (compressed: Buffer, length: number) => Buffer;

/** The library expects a block to follow its decompressed length. */
function decompressLz4Block(compressed: Buffer, length: number): Buffer {
  const { uncompressSync } = createRequire(import.meta.url)('lz4-napi') as typeof import('lz4-napi');
  const prefixed = Buffer.allocUnsafe(4 + compressed.length);
  prefixed.writeUInt32LE(length);
  prefixed.set(compressed, 4);
  return uncompressSync(prefixed);
}

/** Hadoop puts both lengths before each block. Other writers have used the same codec for one bare block. */
function decompressLegacyLz4(compressed: Buffer, length: number): Buffer {
  const blocks: [block: Buffer, length: number][] = [];
  let at = 0;
  let total = 0;
  while (at + HADOOP_HEADER_BYTES <= compressed.length) {
    const blockLength = compressed.readUInt32BE(at);
    const start = at + HADOOP_HEADER_BYTES;
    at = start + compressed.readUInt32BE(at + 4);
    blocks.push([compressed.subarray(start, at), blockLength]);
    total += blockLength;
  }
  if (at !== compressed.length || total !== length) return decompressLz4Block(compressed, length);
  return Buffer.concat(blocks.map((block) => decompressLz4Block(...block)));
}

/** A chunk that holds the whole output saves joining many small ones. */
const zlibOptions = (length: number) => ({ maxOutputLength: length, chunkSize: length + MIN_ZLIB_CHUNK_BYTES });

const CODECS: Partial<Record<CompressionCodec, Codec>> = {
  UNCOMPRESSED: (page) => page,
  SNAPPY: (page, length) => decompress(KAFKA_SNAPPY, page, length),
  ZSTD: (page, length) => decompress(KAFKA_ZSTD, page, length),
  GZIP: (page, length) => gunzipSync(page, zlibOptions(length)),
  BROTLI: (page, length) => brotliDecompressSync(page, zlibOptions(length)),
  LZ4: decompressLegacyLz4,
  LZ4_RAW: decompressLz4Block,
};

/** `length` is the size that the page's header gives for the result. */
export function decompressPage(codec: CompressionCodec, compressed: Buffer, length: number): Buffer {
  const decode = CODECS[codec];
  if (!decode)
    throw new Unsupported(
      `is compressed with ${codec ?? 'an unknown codec'}, which cannot be read`,
      'Write it with snappy, zstd, gzip, brotli or lz4',
    );
  // Writers differ in what they store for a page without values.
  if (length === 0) return Buffer.alloc(0);
  let page: Buffer;
  try {
    page = decode(compressed, length);
  } catch (error) {
    throw new Error(`a page is not valid ${codec.toLowerCase()}`, { cause: error });
  }
  if (page.length !== length) throw new Error('a page does not have the size that its header gives');
  return page;
}
