import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { messageOf, usageError } from '../../base/errors.js';
import type { Chunks } from './file-bytes.js';

/* Ways to tell what a file holds, from the cheapest to the one that reads all of it. */

const SAMPLE_BYTES = 1 << 16;
const FINGERPRINT = /^(\d+) bytes with fingerprint [\da-f]{16}/;

const sampleStarts = (size: number): number[] => [0, Math.floor(size / 2), Math.max(0, size - SAMPLE_BYTES)];

/** Checkpoints hold this text, so it must never change. */
function fingerprintOfSamples(size: number, samples: Buffer[]): string {
  const hash = createHash('sha256').update(Buffer.concat(samples));
  return `${size} bytes with fingerprint ${hash.digest('hex').slice(0, 16)}`;
}

/** Reads up to `length` bytes at each start. */
async function readAt(path: string, starts: number[], length: (start: number) => number): Promise<Buffer[]> {
  const file = await open(path, 'r').catch((error) =>
    Promise.reject(usageError(`Cannot open ${path}: ${messageOf(error)}.`, error)),
  );
  try {
    const reads = await Promise.all(starts.map((start) => file.read(Buffer.alloc(length(start)), { position: start })));
    return reads.map(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead));
  } finally {
    await file.close();
  }
}

/** Of the first `size` bytes as they are on disk, from three samples. */
export async function fingerprintOf(path: string, size: number): Promise<string> {
  const samples = await readAt(path, sampleStarts(size), (start) => Math.min(SAMPLE_BYTES, size - start));
  return fingerprintOfSamples(size, samples);
}

/** The fingerprint that the first `size` bytes of a stream would have as a file. */
export async function fingerprintOfStream(chunks: Chunks, size: number): Promise<string> {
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

/** The fingerprint at the start of a partition's identity, if that is a file's. */
export function fingerprintIn(identity: string): { fingerprint: string; size: number } | undefined {
  const match = FINGERPRINT.exec(identity);
  return match ? { fingerprint: match[0], size: Number(match[1]) } : undefined;
}

/** The unpacked size that a gzip file states at its end, modulo 2³². It is undefined for any other file. */
export async function gzipSizeOf(path: string, size: number): Promise<number | undefined> {
  if (size < 8) return undefined;
  const [start, end] = await readAt(path, [0, size - 4], () => 4);
  return start[0] === 0x1f && start[1] === 0x8b && end.length === 4 ? end.readUInt32LE() : undefined;
}

/** The length and the CRC-32 of the bytes that it has been given. */
export class Digest {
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

export async function digestOfAll(chunks: Chunks): Promise<string> {
  const digest = new Digest();
  for await (const chunk of chunks) digest.add(chunk);
  return digest.text;
}

/** The digests of a stream's first bytes, shortest first, for each length that it has. It reads no further than that. */
export async function digestsOfStarts(
  chunks: Chunks,
  lengths: number[],
): Promise<{ digests: string[]; hasMore: boolean }> {
  const wanted = [...new Set(lengths)].sort((a, b) => a - b);
  const digest = new Digest();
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
 * The digests of the first 1, 2, 4... bytes, up to 64 kB. A file is filed under its last, which any file that begins
 * with all of it has among its own.
 */
export async function headsOf(chunks: Chunks): Promise<string[]> {
  return (await digestsOfStarts(chunks, HEAD_LENGTHS)).digests;
}
