import { Spill, type SpilledBlock, type SpillPurpose } from './spill.js';

const BLOCK_BYTES = 32 << 10;
/** Full blocks go to disk once there are this many, so that a little data needs no file. */
const MAX_UNWRITTEN_BLOCKS = 256;

interface Bucket {
  /** Every block but the last is full. */
  blocks: (Buffer | SpilledBlock)[];
  length: number;
}

/**
 * Numbered lists of bytes that together may exceed the memory. Data is dealt into them in one order, and read back one
 * bucket at a time in another. Each bucket keeps only its last block in memory.
 */
export class Buckets {
  private readonly buckets: Bucket[] = [];
  private readonly spill: Spill;
  private unwritten: { bucket: Bucket; block: number }[] = [];

  constructor(folder: string, purpose: SpillPurpose) {
    this.spill = new Spill(folder, Infinity, purpose);
  }

  /** Call `flush` between runs of appends. */
  append(index: number, bytes: Buffer, start = 0, end = bytes.length): void {
    this.buckets[index] ??= { blocks: [], length: 0 };
    const bucket = this.buckets[index];
    for (let at = start; at < end; ) {
      const used = bucket.length % BLOCK_BYTES;
      if (used === 0) bucket.blocks.push(Buffer.allocUnsafeSlow(BLOCK_BYTES));
      const block = bucket.blocks.length - 1;
      const copied = bytes.copy(bucket.blocks[block] as Buffer, used, at, end);
      at += copied;
      bucket.length += copied;
      if (used + copied === BLOCK_BYTES) this.unwritten.push({ bucket, block });
    }
  }

  async flush(): Promise<void> {
    if (this.unwritten.length < MAX_UNWRITTEN_BLOCKS) return;
    for (const { bucket, block } of this.unwritten)
      bucket.blocks[block] = await this.spill.write(bucket.blocks[block] as Buffer);
    this.unwritten = [];
  }

  /** Returns a bucket's bytes from `start` up to `end`. */
  async read(index: number, start = 0, end = this.buckets[index]?.length ?? 0): Promise<Buffer> {
    const first = Math.floor(start / BLOCK_BYTES);
    const blocks = this.buckets[index]?.blocks.slice(first, Math.ceil(end / BLOCK_BYTES)) ?? [];
    const parts = await Promise.all(blocks.map((block) => (Buffer.isBuffer(block) ? block : this.spill.read(block))));
    const skipped = first * BLOCK_BYTES;
    return Buffer.concat(parts, end - skipped).subarray(start - skipped);
  }

  close(): Promise<void> {
    return this.spill.close();
  }
}
