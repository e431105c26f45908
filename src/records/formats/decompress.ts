import { createRequire } from 'node:module';
import zlib from 'node:zlib';
import { Decompress } from 'fzstd';
import { type Rejection, tooLarge } from '../rejection.js';

/** Native codecs load at first use, so that a platform without their binaries can still read other topics. */
const load = createRequire(import.meta.url);

const overLimit = (limit: number): Rejection =>
  tooLarge(`a record batch unpacks to more than ${limit} bytes`, 'batchBytes');

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');

/**
 * Java writes Snappy in Xerial's chunks, and librdkafka as one raw block. Each block starts with its decompressed
 * length.
 */
function decompressSnappy(compressed: Buffer, limit: number): Buffer {
  const blocks: Buffer[] = [];
  if (!compressed.subarray(0, 8).equals(XERIAL_MAGIC)) blocks.push(compressed);
  else
    for (let at = 16; at < compressed.length; at += 4 + compressed.readUInt32BE(at))
      blocks.push(compressed.subarray(at + 4, at + 4 + compressed.readUInt32BE(at)));
  let total = 0;
  for (const block of blocks) {
    for (let at = 0; at < 5; at++) {
      total += (block[at] & 127) * 128 ** at;
      if (block[at] < 128) break;
    }
  }
  if (total > limit) throw overLimit(limit);
  const { uncompressSync } = load('snappy') as typeof import('snappy');
  const parts = blocks.map((block) => uncompressSync(block, { asBuffer: true, copyOutputData: true }) as Buffer);
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}

const LZ4_MAGIC = 0x184d2204;

/** The library has no size limit, so the blocks are counted first. None can exceed the frame's block size. */
function decompressLz4(compressed: Buffer, limit: number): Buffer {
  if (compressed.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const flags = compressed[4];
  const blockBytes = 1 << (8 + 2 * ((compressed[5] >> 4) & 7));
  const contentSizeBytes = flags & 8 ? 8 : 0;
  const dictionaryIdBytes = flags & 1 ? 4 : 0;
  const checksumBytes = flags & 16 ? 4 : 0;
  let maxBytes = 0;
  let at = 7 + contentSizeBytes + dictionaryIdBytes;
  let size: number;
  do {
    size = compressed.readUInt32LE(at) & 0x7fffffff;
    maxBytes += Math.min(blockBytes, 255 * size);
    at += 4 + size + checksumBytes;
  } while (size > 0);
  if (maxBytes > limit + blockBytes) throw overLimit(limit);
  return (load('lz4-napi') as typeof import('lz4-napi')).decompressFrameSync(compressed);
}

const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_BLOCK_BYTES = 1 << 17;
/** The largest window that zstd's own decoder accepts by default. */
const MAX_ZSTD_WINDOW = 1 << 27;

/**
 * fzstd allocates, and shifts after every block, whatever window a frame's header asks for. Producers ask for megabytes
 * even for one record, so each frame is copied with a window no larger than its blocks can fill.
 */
function* zstdFrames(compressed: Buffer, limit: number): Iterable<Buffer> {
  for (let start = 0, at = 0; start < compressed.length; start = at) {
    if (compressed.readUInt32LE(start) !== ZSTD_MAGIC) throw new Error('it is not a zstd frame');
    const descriptor = compressed[start + 4];
    // A single segment names no window: its content size is the window.
    const isSingle = (descriptor & 32) !== 0;
    const sizeAt = start + (isSingle ? 5 : 6) + [0, 1, 2, 4][descriptor & 3];
    const sizeBytes = [Number(isSingle), 2, 4, 8][descriptor >> 6];
    let maxBytes = ZSTD_BLOCK_BYTES;
    at = sizeAt + sizeBytes;
    for (let header = 0; (header & 1) === 0; maxBytes += ZSTD_BLOCK_BYTES) {
      header = compressed.readUIntLE(at, 3);
      const isRun = (header & 6) === 2;
      at += 3 + (isRun ? 1 : header >> 3);
    }
    at += descriptor & 4; // The checksum.
    const frame = Buffer.from(compressed.subarray(start, at));
    if (!isSingle) frame[5] = Math.min(frame[5], (Math.ceil(Math.log2(maxBytes)) - 10) << 3);
    const window = isSingle ? compressed.readUIntLE(sizeAt, Math.min(6, sizeBytes)) : 2 ** (10 + (frame[5] >> 3));
    if (window > (isSingle ? limit : MAX_ZSTD_WINDOW)) throw overLimit(limit);
    yield frame;
  }
}

function decompressZstd(compressed: Buffer, limit: number): Buffer {
  // Node has a native decoder from version 22.15.
  const native = (zlib as unknown as { zstdDecompressSync?: typeof zlib.gunzipSync }).zstdDecompressSync;
  if (native) return native(compressed, { maxOutputLength: limit });
  const parts: Uint8Array[] = [];
  let total = 0;
  const take = (part: Uint8Array): void => {
    total += part.length;
    if (total > limit) throw overLimit(limit);
    parts.push(part);
  };
  for (const frame of zstdFrames(compressed, limit)) new Decompress(take).push(frame, true);
  return Buffer.concat(parts);
}

const CODECS = [
  undefined,
  (compressed: Buffer, limit: number): Buffer => zlib.gunzipSync(compressed, { maxOutputLength: limit }),
  decompressSnappy,
  decompressLz4,
  decompressZstd,
];

/** Decompresses a Kafka record batch. `codec` is the number in the batch's attributes. */
export function decompress(codec: number, compressed: Buffer, limit: number): Buffer {
  const decode = CODECS[codec];
  if (!decode) throw new Error(`unknown codec ${codec}`);
  try {
    const decompressed = decode(compressed, limit);
    if (decompressed.length > limit) throw overLimit(limit);
    return decompressed;
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? overLimit(limit) : error;
  }
}
