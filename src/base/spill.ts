import { randomBytes } from 'node:crypto';
import { type FileHandle, mkdir, open, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { failure, messageOf } from './errors.js';

const MIN_SEGMENT_BYTES = 1 << 20;
const MAX_SEGMENTS = 256;

interface SpillSegment {
  file: FileHandle;
  written: number;
  /** The bytes in the file that have not been freed yet. */
  live: number;
}

export interface SpilledBlock {
  segment: SpillSegment;
  position: number;
  length: number;
}

/** Names the data in the message for a failing disk, and says what to do. */
export interface SpillPurpose {
  subject: string;
  remedy: string;
}

/**
 * Disk space for blocks that are written once and read soon after. Each file is unlinked as soon as it is open, so the
 * operating system frees it however the process ends. Nothing survives a restart.
 */
export class Spill {
  /** The size of all open files. A file is closed only when every block in it has been freed. */
  bytes = 0;
  private current: SpillSegment | undefined;
  private readonly segments = new Set<SpillSegment>();

  constructor(
    private readonly folder: string,
    private readonly maxBytes: number,
    private readonly purpose: SpillPurpose,
  ) {}

  get isFull(): boolean {
    return this.bytes >= this.maxBytes;
  }

  /** Calls must not overlap. */
  async write(data: Uint8Array): Promise<SpilledBlock> {
    try {
      const segmentBytes = Math.max(MIN_SEGMENT_BYTES, this.maxBytes / MAX_SEGMENTS);
      if (!this.current || this.current.written >= segmentBytes) this.current = await this.openSegment();
      const segment = this.current;
      const { length } = data;
      const position = segment.written;
      segment.written += length;
      segment.live += length;
      this.bytes += length;
      for (let done = 0; done < length; )
        done += (await segment.file.write(data, done, length - done, position + done)).bytesWritten;
      return { segment, position, length };
    } catch (error) {
      throw this.diskError('write', error);
    }
  }

  /** Reads a block, and frees its space. */
  async take(spilled: SpilledBlock): Promise<Buffer> {
    const data = await this.read(spilled);
    await this.free(spilled);
    return data;
  }

  async read({ segment, position, length }: SpilledBlock): Promise<Buffer> {
    const data = Buffer.allocUnsafeSlow(length);
    try {
      const { bytesRead } = await segment.file.read(data, 0, length, position);
      if (bytesRead < length) throw new Error('the file is truncated');
    } catch (error) {
      throw this.diskError('read', error);
    }
    return data;
  }

  async free({ segment, length }: SpilledBlock): Promise<void> {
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

  private async openSegment(): Promise<SpillSegment> {
    await mkdir(this.folder, { recursive: true });
    const path = join(this.folder, `.freshet-spill-${randomBytes(8).toString('hex')}`);
    const segment = { file: await open(path, 'wx+', 0o600), written: 0, live: 0 };
    this.segments.add(segment);
    await unlink(path);
    return segment;
  }

  private diskError(verb: string, error: unknown): Error {
    const { subject, remedy } = this.purpose;
    return failure(`Cannot ${verb} ${subject} in ${this.folder}: ${messageOf(error)}. ${remedy}.`, error);
  }
}
