import { createReadStream } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { FreshetError, failure, messageOf, usageError } from '../../base/errors.js';
import { openSequential } from '../../base/storage/files.js';
import type { FileInfo } from '../../base/storage/storage.js';
import { within } from '../../base/waiting.js';
import { roomForChunk } from '../../records/formats/framing.js';
import { utf16Decoder } from '../../records/formats/text-encoding.js';
import { refuseUnreadFile } from '../../records/formats/unread-formats.js';
import type { Limits } from '../../records/settings.js';
import { startsLikeParquet, streamedParquet } from './parquet/signature.js';

const CHUNK_BYTES = 1 << 20;
/** A slow but steady stream never pauses, so its head also ends after the duration of this many pauses. */
const MAX_PAUSES = 2;

/** A chunk is valid only until the next one is requested. */
export type ByteChunks = AsyncIterable<Uint8Array>;

/** The first chunk is short, because `peek` keeps a copy of it. */
const FIRST_CHUNK_BYTES = 1 << 16;

/**
 * The buffers of a file that was read to its end, for the next file to use. They have reached V8's old generation, so
 * those of many files would pile up before a full collection.
 */
let spareBuffers: Buffer[] | undefined;

function takeBuffers(): Buffer[] {
  const buffers = spareBuffers ?? [roomForChunk(CHUNK_BYTES), roomForChunk(CHUNK_BYTES)];
  spareBuffers = undefined;
  return buffers;
}

/** Reads ahead into a second buffer while the first is in use. */
async function* readRegularFile(path: string, { maxBytes = Infinity, listed }: ByteOptions): ByteChunks {
  const file = await openSequential(path, listed);
  let remaining = maxBytes;
  const buffers = takeBuffers();
  let pending = file.fill(buffers[0].subarray(0, Math.min(FIRST_CHUNK_BYTES, remaining)));
  try {
    for (let turn = 0; ; turn ^= 1) {
      const length = await pending;
      if (length === 0) {
        spareBuffers = buffers;
        return;
      }
      remaining -= length;
      pending = file.fill(buffers[turn ^ 1].subarray(0, Math.min(CHUNK_BYTES, remaining)));
      pending.catch(() => {});
      yield buffers[turn].subarray(0, length);
    }
  } finally {
    await file.close();
  }
}

export interface PeekedStream {
  head: Buffer;
  /** Whether the head is the whole stream. */
  isWhole: boolean;
  /** Whether a live stream paused, or was too slow, before the head was complete. */
  isPartial: boolean;
  /** The whole stream, the head included. */
  chunks: ByteChunks;
  /** Closes the stream without reading the rest. */
  close(): Promise<void>;
}

/** Reads the start of a stream without consuming it. With `pauseMs`, two lines followed by such a pause are enough. */
export async function peek(
  chunks: ByteChunks,
  isEnough: (head: Buffer) => boolean,
  pauseMs?: number,
): Promise<PeekedStream> {
  const iterator = chunks[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  let pending: Promise<IteratorResult<Uint8Array>> | undefined;
  let isWhole = false;
  let deadline: number | undefined;
  while (!isEnough(head)) {
    pending = iterator.next();
    if (pauseMs && head.indexOf(10) < head.lastIndexOf(10)) deadline ??= performance.now() + MAX_PAUSES * pauseMs;
    const wait = pauseMs && deadline && Math.max(0, Math.min(pauseMs, deadline - performance.now()));
    const result = await (wait === undefined ? pending : within(wait, pending));
    if (!result) break;
    pending = undefined;
    isWhole = result.done === true;
    if (isWhole) break;
    head = Buffer.concat([head, result.value]);
  }
  let isWaiting = false;
  const next = async (): Promise<IteratorResult<Uint8Array>> => {
    isWaiting = true;
    try {
      return await iterator.next();
    } finally {
      isWaiting = false;
    }
  };
  const close = async (): Promise<void> => {
    const closing = iterator.return?.();
    // A stream closes only after its current read, and a stop must not wait for one that S3 has stalled.
    if (isWaiting) closing?.catch(() => {});
    else await closing;
  };
  async function* rest(): ByteChunks {
    try {
      if (head.length > 0) yield head;
      if (isWhole) return;
      for (let result = await (pending ?? next()); !result.done; result = await next()) yield result.value;
    } finally {
      await close();
    }
  }
  return { head, isWhole, isPartial: pending !== undefined, chunks: rest(), close };
}

/** Copies each chunk, because a Node stream may keep a chunk after its buffer has been reused. */
function pipeThrough<Item>(chunks: ByteChunks, transform: NodeJS.ReadWriteStream): AsyncIterable<Item> {
  async function* copies(): ByteChunks {
    for await (const chunk of chunks) yield Buffer.from(chunk);
  }
  return pipeline(Readable.from(copies(), { objectMode: false }), transform, () => {}) as AsyncIterable<Item>;
}

export interface ByteOptions {
  /** Whether a schema decodes the records, so that they are not text. */
  isBinary: boolean;
  limits: Limits;
  /** A regular file is read no further than this. */
  maxBytes?: number;
  /** The file as it was listed. An object on S3 that has been replaced since then is refused. */
  listed?: FileInfo;
  /** Receives the number of bytes in each read from the disk or from S3. */
  onRead?(bytes: number): void;
}

async function* decoded(raw: ByteChunks, name: string, { isBinary, limits }: ByteOptions): ByteChunks {
  const hasSignature = (head: Buffer): boolean => head.length >= 8 || head.includes(10);
  let peeked = await peek(raw, hasSignature);
  if (peeked.head[0] === 0x1f && peeked.head[1] === 0x8b)
    peeked = await peek(pipeThrough(peeked.chunks, createGunzip({ chunkSize: CHUNK_BYTES / 4 })), hasSignature);
  const { head, chunks } = peeked;
  const start = head.toString('latin1', 0, 8);
  try {
    if (startsLikeParquet(head)) throw streamedParquet(name);
    refuseUnreadFile(head, name);
    const utf16 = isBinary ? undefined : utf16Decoder(head);
    if (start.startsWith('Obj\x01')) {
      if (isBinary)
        throw usageError(
          `${name} is an Avro container, which holds its own schema. Leave out input.schema and input.registry.`,
        );
      yield* (await import('../../records/schemas/avro-file.js')).avroFileAsJson(chunks, limits);
    } else if (utf16) {
      for await (const chunk of chunks) yield Buffer.from(utf16.write(Buffer.from(chunk)));
      yield Buffer.from(utf16.end() ?? '');
    } else {
      let skip = !isBinary && start.startsWith('\xef\xbb\xbf') ? 3 : 0;
      for await (const chunk of chunks) {
        yield chunk.subarray(skip);
        skip = 0;
      }
    }
  } finally {
    await peeked.close();
  }
}

const openPipe = (path: string): ByteChunks => (path === '-' ? process.stdin : createReadStream(path));

/** Yields a file's bytes, decompressed, with UTF-16 converted to UTF-8. */
export async function* readBytes(path: string, name: string, isRegular: boolean, options: ByteOptions): ByteChunks {
  async function* raw(): ByteChunks {
    for await (const chunk of isRegular ? readRegularFile(path, options) : openPipe(path)) {
      options.onRead?.(chunk.length);
      yield chunk;
    }
  }
  try {
    yield* decoded(raw(), name, options);
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    const isGzip = (error as NodeJS.ErrnoException).code?.startsWith('Z_');
    const problem = isGzip ? 'is a gzip file that is cut off or damaged' : 'cannot be read';
    throw failure(`${name} ${problem}: ${messageOf(error)}. Check the file, or copy it again.`, error);
  }
}
