import { Bytes } from '../../base/bytes.js';
import type { Spill, SpilledBlock, SpillPurpose } from '../../base/spill.js';
import { type KeyTimeReader, VALID } from '../../records/key-time/reader.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';

export const WAITING_EXAMPLES: SpillPurpose = {
  subject: 'waiting examples',
  remedy: 'Check its free space, set outcomes.spillDir, or lower outcomes.maxSpillBytes',
};

/**
 * Byte positions in the header before each buffered row. A row with a fault has the time NaN, and its fault in `low`.
 */
export const RowHeader = { offset: 0, time: 8, high: 16, low: 20, place: 24, length: 28, bytes: 32 } as const;

const BLOCK_BYTES = 1 << 19;
/** The number of blocks that `earliest` examines. */
const BLOCKS_AHEAD = 64;
const EMPTY = new Bytes(new Uint8Array(0));

/** Consecutive whole Kafka records. */
export interface ExampleBlock {
  /** Empty while the block is spilled to disk. */
  bytes: Bytes;
  spilled?: SpilledBlock;
  /** The rows that are still waiting lie between these byte positions. */
  first: number;
  used: number;
  /** The Kafka offset after the block. */
  end: number;
  earliest: number;
}

/** The memory and the disk that all partitions share. */
export class BufferPool {
  memoryBytes = 0;
  readonly blockBytes: number;

  constructor(
    private readonly maxMemoryBytes: number,
    readonly spill: Spill,
  ) {
    this.blockBytes = Math.min(BLOCK_BYTES, maxMemoryBytes / 8);
  }

  get isMemoryFull(): boolean {
    return this.memoryBytes >= this.maxMemoryBytes;
  }

  /** Replaces a block's bytes, and updates `memoryBytes`. */
  put(block: ExampleBlock, bytes: Bytes): void {
    this.memoryBytes += bytes.data.length - block.bytes.data.length;
    block.bytes = bytes;
  }
}

/** Buffers one partition's examples in order until their windows close. It has one writer and one reader. */
export class ExampleBuffer {
  rows = 0;
  private readonly blocks: ExampleBlock[] = [];
  private open: ExampleBlock | undefined;

  constructor(private readonly pool: BufferPool) {}

  /** The oldest block, if it is in memory. */
  get head(): ExampleBlock | undefined {
    const [block] = this.blocks;
    return block?.spilled ? undefined : block;
  }

  /** Returns the earliest event time among the next examples. */
  earliest(): number {
    return Math.min(...this.blocks.slice(0, BLOCKS_AHEAD).map(({ earliest }) => earliest));
  }

  /**
   * Splits a piece into blocks at record boundaries. The oldest block never spills, so it must not be a whole fetch.
   */
  async append(piece: Piece, keyReader: KeyTimeReader): Promise<void> {
    const { count, starts, ends, offsets } = piece.spans;
    let first = 0;
    do {
      const space = this.pool.blockBytes - (this.open?.used ?? 0);
      let next = first;
      let needed = 0;
      for (; next < count && (needed < space || offsets[next] === offsets[next - 1]); next++)
        needed += RowHeader.bytes + ends[next] - starts[next];
      const block = this.reserve(needed);
      this.copyRows(block, piece, keyReader, first, next);
      if (block.used >= this.pool.blockBytes) await this.seal(block);
      first = next;
    } while (first < count);
  }

  /** Brings the oldest block into memory. */
  async load(): Promise<void> {
    const [block] = this.blocks;
    if (!block?.spilled) return;
    this.pool.put(block, new Bytes(await this.pool.spill.take(block.spilled)));
    block.spilled = undefined;
  }

  /** Yields every block, oldest first, reading spilled ones into a copy. `advance` must not be called meanwhile. */
  async *all(): AsyncIterable<ExampleBlock> {
    for (const block of this.blocks.slice())
      yield block.spilled ? { ...block, bytes: new Bytes(await this.pool.spill.read(block.spilled)) } : block;
  }

  /** Consumes rows of the oldest block, and drops the block once it is empty. */
  advance(first: number, rows: number, offset: number): void {
    const [block] = this.blocks;
    block.first = first;
    this.rows -= rows;
    if (offset < block.end) return;
    this.blocks.shift();
    this.pool.put(block, EMPTY);
    if (this.open === block) this.open = undefined;
  }

  private copyRows(
    block: ExampleBlock,
    piece: Piece,
    { keys, times, statuses }: KeyTimeReader,
    first: number,
    next: number,
  ): void {
    const { count, starts, ends, offsets, places } = piece.spans;
    const { data, view } = block.bytes;
    let at = block.used;
    for (let row = first; row < next; row++) {
      const isSound = statuses[row] === VALID;
      view.setFloat64(at + RowHeader.offset, offsets[row], true);
      view.setFloat64(at + RowHeader.time, isSound ? times[row] : Number.NaN, true);
      view.setInt32(at + RowHeader.high, keys[2 * row], true);
      view.setInt32(at + RowHeader.low, isSound ? keys[2 * row + 1] : statuses[row], true);
      view.setInt32(at + RowHeader.place, places[row], true);
      view.setInt32(at + RowHeader.length, ends[row] - starts[row], true);
      data.set(piece.bytes.subarray(starts[row], ends[row]), at + RowHeader.bytes);
      at += RowHeader.bytes + ends[row] - starts[row];
      if (isSound && times[row] < block.earliest) block.earliest = times[row];
    }
    block.used = at;
    block.end = next < count ? offsets[next] : offsetOf(piece.end);
    this.rows += next - first;
  }

  private reserve(needed: number): ExampleBlock {
    if (!this.open) {
      this.open = { bytes: EMPTY, first: 0, used: 0, end: 0, earliest: Infinity };
      this.blocks.push(this.open);
    }
    const block = this.open;
    const size = block.used + needed;
    if (size <= block.bytes.data.length) return block;
    const larger = Buffer.allocUnsafeSlow(Math.max(size, Math.min(2 * size, this.pool.blockBytes)));
    block.bytes.data.copy(larger, 0, 0, block.used);
    this.pool.put(block, new Bytes(larger));
    return block;
  }

  /** Closes a full block, and spills it if memory is full. The newest block is spilled because it is needed last. */
  private async seal(block: ExampleBlock): Promise<void> {
    const { pool } = this;
    this.open = undefined;
    if (!pool.isMemoryFull || pool.spill.isFull || this.blocks[0] === block) return;
    const spilled = await pool.spill.write(block.bytes.data.subarray(0, block.used));
    // The block may have become the oldest during the write.
    if (this.blocks.lastIndexOf(block) <= 0) {
      await pool.spill.free(spilled);
      return;
    }
    block.spilled = spilled;
    pool.put(block, EMPTY);
  }
}
