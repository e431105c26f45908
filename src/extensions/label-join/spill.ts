import { randomBytes } from 'node:crypto';
import { type FileHandle, mkdir, open, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { failure, messageOf } from '../../base/errors.js';

const LEAST_SEGMENT_BYTES = 1 << 20;
const MAX_SEGMENTS = 256;

interface Segment {
  file: FileHandle;
  written: number;
  /** The bytes in it that are still to be read. */
  live: number;
}

export interface Spilled {
  segment: Segment;
  at: number;
  length: number;
}

/**
 * Room on disk for blocks that are written once and soon read. The files have no name once they are open, so the system
 * frees them however the process ends. Nothing here outlives a reading: the topic has it all.
 */
export class Spill {
  /** Of its files, of which each goes only when all of it has been read. */
  bytes = 0;
  private current: Segment | undefined;
  private readonly segments = new Set<Segment>();

  constructor(
    private readonly folder: string,
    private readonly maxBytes: number,
  ) {}

  get isFull(): boolean {
    return this.bytes >= this.maxBytes;
  }

  /** One write at a time. */
  async write(data: Uint8Array): Promise<Spilled> {
    try {
      const segmentBytes = Math.max(LEAST_SEGMENT_BYTES, this.maxBytes / MAX_SEGMENTS);
      if (!this.current || this.current.written >= segmentBytes) this.current = await this.openSegment();
      const segment = this.current;
      const { length } = data;
      const at = segment.written;
      segment.written += length;
      segment.live += length;
      this.bytes += length;
      for (let done = 0; done < length; )
        done += (await segment.file.write(data, done, length - done, at + done)).bytesWritten;
      return { segment, at, length };
    } catch (error) {
      throw this.trouble('write', error);
    }
  }

  /** Reads a block, and gives up its room. */
  async take(spilled: Spilled): Promise<Buffer> {
    const data = await this.read(spilled);
    await this.free(spilled);
    return data;
  }

  async read({ segment, at, length }: Spilled): Promise<Buffer> {
    const data = Buffer.allocUnsafeSlow(length);
    try {
      const { bytesRead } = await segment.file.read(data, 0, length, at);
      if (bytesRead < length) throw new Error('the file has been cut short');
    } catch (error) {
      throw this.trouble('read', error);
    }
    return data;
  }

  async free({ segment, length }: Spilled): Promise<void> {
    segment.live -= length;
    if (segment.live > 0) return;
    if (this.current === segment) this.current = undefined;
    this.segments.delete(segment);
    this.bytes -= segment.written;
    await segment.file.close();
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.segments].map(({ file }) => file.close()));
    this.segments.clear();
    this.current = undefined;
    this.bytes = 0;
  }

  private async openSegment(): Promise<Segment> {
    await mkdir(this.folder, { recursive: true });
    const path = join(this.folder, `.freshet-waiting-${randomBytes(8).toString('hex')}`);
    const segment = { file: await open(path, 'wx+', 0o600), written: 0, live: 0 };
    this.segments.add(segment);
    await unlink(path);
    return segment;
  }

  private trouble(verb: string, error: unknown): Error {
    return failure(
      `Cannot ${verb} waiting examples in ${this.folder}: ${messageOf(error)}. Check its free space, set outcomes.spillDir, or lower outcomes.maxSpillBytes.`,
      error,
    );
  }
}
