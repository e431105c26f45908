import { createRequire } from 'node:module';
import zlib from 'node:zlib';
import { Decompress } from 'fzstd';
import { type Rejection, tooLarge } from '../rejection.js';

/** Native codecs load at first use, so that a platform without their binaries can still read other topics. */
const load = createRequire(import.meta.url);

const overLimit = (limit: number): Rejection =>
  tooLarge(`a record batch unpacks to more than ${limit} bytes`, 'batchBytes');

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');

/** Java writes Snappy in Xerial's chunks, and librdkafka as one raw block. Each block starts with its unpacked length. */
function unsnappy(packed: Buffer, limit: number): Buffer {
  const blocks: Buffer[] = [];
  if (!packed.subarray(0, 8).equals(XERIAL_MAGIC)) blocks.push(packed);
  else
    for (let at = 16; at < packed.length; at += 4 + packed.readUInt32BE(at))
      blocks.push(packed.subarray(at + 4, at + 4 + packed.readUInt32BE(at)));
  let total = 0;
  for (const block of blocks) {
    for (let at = 0, more = true; more && at < 5; more = block[at++] >= 128) total += (block[at] & 127) * 128 ** at;
  }
  if (total > limit) throw overLimit(limit);
  const { uncompressSync } = load('snappy') as typeof import('snappy');
  const parts = blocks.map((block) => uncompressSync(block, { asBuffer: true, copyOutputData: true }) as Buffer);
  return parts.length === 1 ? parts[0] : Buffer.concat(parts);
}

const LZ4_MAGIC = 0x184d2204;

/** The library takes no limit, so the frame's blocks are counted first: each unpacks to the frame's block size at most. */
function unlz4(packed: Buffer, limit: number): Buffer {
  if (packed.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const flags = packed[4];
  const blockBytes = 1 << (8 + 2 * ((packed[5] >> 4) & 7));
  let most = 0;
  for (
    let at = 7 + (flags & 8 ? 8 : 0) + (flags & 1 ? 4 : 0), size = 1;
    size > 0;
    at += 4 + size + (flags & 16 ? 4 : 0)
  ) {
    size = packed.readUInt32LE(at) & 0x7fffffff;
    most += Math.min(blockBytes, 255 * size);
  }
  if (most > limit + blockBytes) throw overLimit(limit);
  return (load('lz4-napi') as typeof import('lz4-napi')).decompressFrameSync(packed);
}

const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_BLOCK_BYTES = 1 << 17;
/** The largest window that zstd's own decoder accepts by default. */
const MAX_ZSTD_WINDOW = 1 << 27;

/**
 * fzstd allocates, and shifts after every block, whatever window a frame's header asks for. Producers ask for megabytes
 * even for one record, so each frame is copied with a window no larger than its blocks can fill.
 */
function* zstdFrames(packed: Buffer, limit: number): Iterable<Buffer> {
  for (let start = 0, at = 0; start < packed.length; start = at) {
    if (packed.readUInt32LE(start) !== ZSTD_MAGIC) throw new Error('it is not a zstd frame');
    const descriptor = packed[start + 4];
    // A single segment names no window: its content size is the window.
    const isSingle = (descriptor & 32) !== 0;
    const sizeAt = start + (isSingle ? 5 : 6) + [0, 1, 2, 4][descriptor & 3];
    const sizeBytes = [Number(isSingle), 2, 4, 8][descriptor >> 6];
    let most = ZSTD_BLOCK_BYTES;
    at = sizeAt + sizeBytes;
    for (let header = 0; (header & 1) === 0; most += ZSTD_BLOCK_BYTES) {
      header = packed.readUIntLE(at, 3);
      const isRun = (header & 6) === 2;
      at += 3 + (isRun ? 1 : header >> 3);
    }
    at += descriptor & 4; // The checksum.
    const frame = Buffer.from(packed.subarray(start, at));
    if (!isSingle) frame[5] = Math.min(frame[5], (Math.ceil(Math.log2(most)) - 10) << 3);
    const window = isSingle ? packed.readUIntLE(sizeAt, Math.min(6, sizeBytes)) : 2 ** (10 + (frame[5] >> 3));
    if (window > (isSingle ? limit : MAX_ZSTD_WINDOW)) throw overLimit(limit);
    yield frame;
  }
}

function unzstd(packed: Buffer, limit: number): Buffer {
  // Node has its own from 22.15.
  const native = (zlib as unknown as { zstdDecompressSync?: typeof zlib.gunzipSync }).zstdDecompressSync;
  if (native) return native(packed, { maxOutputLength: limit });
  const parts: Uint8Array[] = [];
  let total = 0;
  const take = (part: Uint8Array): void => {
    total += part.length;
    if (total > limit) throw overLimit(limit);
    parts.push(part);
  };
  for (const frame of zstdFrames(packed, limit)) new Decompress(take).push(frame, true);
  return Buffer.concat(parts);
}

const CODECS = [
  undefined,
  (packed: Buffer, limit: number): Buffer => zlib.gunzipSync(packed, { maxOutputLength: limit }),
  unsnappy,
  unlz4,
  unzstd,
];

/** Unpacks the records of a batch by the codec number in its attributes. */
export function decompress(codec: number, packed: Buffer, limit: number): Buffer {
  const unpack = CODECS[codec];
  if (!unpack) throw new Error(`unknown codec ${codec}`);
  try {
    const unpacked = unpack(packed, limit);
    if (unpacked.length > limit) throw overLimit(limit);
    return unpacked;
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? overLimit(limit) : error;
  }
}
