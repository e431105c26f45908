import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { FreshetError, messageOf, usageError } from '../../base/errors.js';
import { openForReading } from '../../base/storage/files.js';
import type { FileInfo } from '../../base/storage/storage.js';
import type { ByteChunks } from './file-bytes.js';

/* Ways to identify a file's content. A fingerprint hashes three samples, and a digest covers every byte. */

const SAMPLE_BYTES = 1 << 16;
const FINGERPRINT = /^(\d+) bytes with fingerprint [\da-f]{16}/;

const sampleStarts = (size: number): number[] => [0, Math.floor(size / 2), Math.max(0, size - SAMPLE_BYTES)];

/** Checkpoints hold this text, so it must never change. */
function fingerprintOfSamples(size: number, samples: Buffer[]): string {
  const hash = createHash('sha256').update(Buffer.concat(samples));
  return `${size} bytes with fingerprint ${hash.digest('hex').slice(0, 16)}`;
}

/** Reads `length` bytes at each start, but none from `end` on. */
async function readAt(
  path: string,
  starts: number[],
  length: number,
  end: number,
  listed?: FileInfo,
): Promise<Buffer[]> {
  const file = await openForReading(path, listed).catch((error: unknown) => {
    throw error instanceof FreshetError ? error : usageError(`Cannot open ${path}: ${messageOf(error)}.`, error);
  });
  try {
    // Each read is a request on S3, so a small file is read whole.
    if (end <= starts.length * SAMPLE_BYTES) {
      const whole = await file.read(0, end);
      return starts.map((start) => whole.subarray(start, start + length));
    }
    return await Promise.all(starts.map((start) => file.read(start, Math.min(length, end - start))));
  } finally {
    await file.close();
  }
}

/** Returns the fingerprint of a file's first `size` bytes, as they are stored. */
export async function fingerprintOf(path: string, size: number, listed?: FileInfo): Promise<string> {
  return fingerprintOfSamples(size, await readAt(path, sampleStarts(size), SAMPLE_BYTES, size, listed));
}

/** Returns the fingerprint that a file with the stream's first `size` bytes would have. */
export async function fingerprintOfStream(chunks: ByteChunks, size: number): Promise<string> {
  const samples = sampleStarts(size).map((start) => ({ start, parts: [] as Buffer[] }));
  let offset = 0;
  for await (const chunk of chunks) {
    for (const { start, parts } of samples) {
      const end = Math.min(size, start + SAMPLE_BYTES);
      if (offset < end && offset + chunk.length > start)
        parts.push(Buffer.from(chunk.subarray(Math.max(0, start - offset), end - offset)));
    }
    offset += chunk.length;
    if (offset >= size) break;
  }
  return fingerprintOfSamples(
    size,
    samples.flatMap(({ parts }) => parts),
  );
}

/** Returns the fingerprint at the start of a partition's identity, if the partition is a file. */
export function fingerprintIn(identity: string): { fingerprint: string; size: number } | undefined {
  const match = FINGERPRINT.exec(identity);
  return match ? { fingerprint: match[0], size: Number(match[1]) } : undefined;
}

/** Returns the uncompressed size in a gzip file's trailer, modulo 2³², or undefined for any other file. */
export async function gzipSizeOf(path: string, size: number): Promise<number | undefined> {
  if (size < 8) return undefined;
  const [start, end] = await readAt(path, [0, size - 4], 4, size);
  return start[0] === 0x1f && start[1] === 0x8b && end.length === 4 ? end.readUInt32LE() : undefined;
}

/** Accumulates the length and the CRC-32 of a stream. */
export class ContentDigest {
  length = 0;
  private checksum = 0;

  add(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.length += bytes.length;
    this.checksum = crc32(bytes, this.checksum);
  }

  get text(): string {
    return `${this.length}:${this.checksum.toString(16)}`;
  }
}

export const lengthIn = (digest: string): number => Number.parseInt(digest, 10);

export async function digestOfAll(chunks: ByteChunks): Promise<string> {
  const digest = new ContentDigest();
  for await (const chunk of chunks) digest.add(chunk);
  return digest.text;
}

/** Returns the digest of each prefix length that the stream reaches, shortest first. It reads no further than needed. */
export async function prefixDigests(
  chunks: ByteChunks,
  lengths: number[],
): Promise<{ digests: string[]; hasMore: boolean }> {
  const wanted = [...new Set(lengths)].sort((a, b) => a - b);
  const digest = new ContentDigest();
  const digests: string[] = [];
  let hasMore = false;
  for await (let chunk of chunks) {
    while (chunk.length > 0) {
      hasMore = true;
      if (digests.length === wanted.length) return { digests, hasMore };
      const part = chunk.subarray(0, wanted[digests.length] - digest.length);
      digest.add(part);
      chunk = chunk.subarray(part.length);
      if (digest.length < wanted[digests.length]) continue;
      digests.push(digest.text);
      hasMore = false;
    }
  }
  return { digests, hasMore };
}

const HEAD_LENGTHS = Array.from({ length: Math.log2(SAMPLE_BYTES) + 1 }, (_, power) => 2 ** power);

/**
 * Returns the digests of the first 1, 2, 4... bytes, up to 64 kB. A file is indexed by its last such digest, its
 * "head". Any file that begins with that whole file has the same digest in its own list.
 */
export async function headsOf(chunks: ByteChunks): Promise<string[]> {
  return (await prefixDigests(chunks, HEAD_LENGTHS)).digests;
}
