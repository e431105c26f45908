import { Bytes } from '../../base/bytes.js';
import { SOUND, type Stamps } from '../../records/stamps/stamps.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';
import type { Spill, Spilled } from './spill.js';

/** Places in the header that goes before each row's bytes. The time of a row with a fault is NaN, and LOW holds the fault. */
export const Field = { offset: 0, time: 8, high: 16, low: 20, place: 24, length: 28, bytes: 32 } as const;

const BLOCK_BYTES = 1 << 19;
/** The blocks that are looked at for the earliest time. */
const BLOCKS_AHEAD = 64;
const EMPTY = new Bytes(new Uint8Array(0));

/** Consecutive whole Kafka records. */
export interface Block {
  /** Empty while it is on disk. */
  bytes: Bytes;
  spilled?: Spilled;
  /** Its rows that still wait lie between these places. */
  first: number;
  used: number;
  /** The offset after it. */
  end: number;
  earliest: number;
}

/** The memory and the disk that all partitions share. */
export class WaitingRoom {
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

  /** Gives a block other bytes, and keeps the account. */
  put(block: Block, bytes: Bytes): void {
    this.memoryBytes += bytes.data.length - block.bytes.data.length;
    block.bytes = bytes;
  }
}

/** One partition's examples, in their order, until their windows end. One caller appends, and one takes. */
export class WaitingQueue {
  rows = 0;
  private readonly blocks: Block[] = [];
  private open: Block | undefined;

  constructor(private readonly room: WaitingRoom) {}

  /** The oldest block, if it is in memory. */
  get head(): Block | undefined {
    const [block] = this.blocks;
    return block?.spilled ? undefined : block;
  }

  /** The earliest time among the next examples. */
  earliest(): number {
    return Math.min(...this.blocks.slice(0, BLOCKS_AHEAD).map(({ earliest }) => earliest));
  }

  /** A piece is cut into blocks between its records: the oldest block never spills, so it must not be a whole fetch. */
  async append(piece: Piece, stamps: Stamps): Promise<void> {
    const { count, starts, ends, offsets } = piece.spans;
    let first = 0;
    do {
      const space = this.room.blockBytes - (this.open?.used ?? 0);
      let next = first;
      let needed = 0;
      for (; next < count && (needed < space || offsets[next] === offsets[next - 1]); next++)
        needed += Field.bytes + ends[next] - starts[next];
      const block = this.reserve(needed);
      this.copyRows(block, piece, stamps, first, next);
      if (block.used >= this.room.blockBytes) await this.seal(block);
      first = next;
    } while (first < count);
  }

  /** Brings the oldest block into memory. */
  async load(): Promise<void> {
    const [block] = this.blocks;
    if (!block?.spilled) return;
    this.room.put(block, new Bytes(await this.room.spill.take(block.spilled)));
    block.spilled = undefined;
  }

  /** Every block, oldest first, with a copy of its bytes if it is on disk. Nothing may be taken meanwhile. */
  async *all(): AsyncIterable<Block> {
    for (const block of this.blocks.slice())
      yield block.spilled ? { ...block, bytes: new Bytes(await this.room.spill.read(block.spilled)) } : block;
  }

  /** Moves past some rows of the head, and past the head itself if that was all of it. */
  advance(first: number, rows: number, offset: number): void {
    const [block] = this.blocks;
    block.first = first;
    this.rows -= rows;
    if (offset < block.end) return;
    this.blocks.shift();
    this.room.put(block, EMPTY);
    if (this.open === block) this.open = undefined;
  }

  private copyRows(block: Block, piece: Piece, { keys, times, faults }: Stamps, first: number, next: number): void {
    const { count, starts, ends, offsets, places } = piece.spans;
    const { data, view } = block.bytes;
    let at = block.used;
    for (let row = first; row < next; row++) {
      const isSound = faults[row] === SOUND;
      view.setFloat64(at + Field.offset, offsets[row], true);
      view.setFloat64(at + Field.time, isSound ? times[row] : Number.NaN, true);
      view.setInt32(at + Field.high, keys[2 * row], true);
      view.setInt32(at + Field.low, isSound ? keys[2 * row + 1] : faults[row], true);
      view.setInt32(at + Field.place, places[row], true);
      view.setInt32(at + Field.length, ends[row] - starts[row], true);
      data.set(piece.bytes.subarray(starts[row], ends[row]), at + Field.bytes);
      at += Field.bytes + ends[row] - starts[row];
      if (isSound && times[row] < block.earliest) block.earliest = times[row];
    }
    block.used = at;
    block.end = next < count ? offsets[next] : offsetOf(piece.end);
    this.rows += next - first;
  }

  private reserve(needed: number): Block {
    if (!this.open) {
      this.open = { bytes: EMPTY, first: 0, used: 0, end: 0, earliest: Infinity };
      this.blocks.push(this.open);
    }
    const block = this.open;
    const size = block.used + needed;
    if (size <= block.bytes.data.length) return block;
    const larger = Buffer.allocUnsafeSlow(Math.max(size, Math.min(2 * size, this.room.blockBytes)));
    block.bytes.data.copy(larger, 0, 0, block.used);
    this.room.put(block, new Bytes(larger));
    return block;
  }

  /** The newest block is the one that will be wanted last, so it is the one to spill. */
  private async seal(block: Block): Promise<void> {
    const { room } = this;
    this.open = undefined;
    if (!room.isMemoryFull || room.spill.isFull || this.blocks[0] === block) return;
    const spilled = await room.spill.write(block.bytes.data.subarray(0, block.used));
    // Its turn may have come meanwhile.
    if (this.blocks.lastIndexOf(block) <= 0) return room.spill.free(spilled);
    block.spilled = spilled;
    room.put(block, EMPTY);
  }
}
