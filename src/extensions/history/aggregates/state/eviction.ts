import type { KeyTables } from '../keys/key-tables.js';
import { Header } from '../keys/record-table.js';
import type { SegmentRange } from './segments.js';

const SAMPLED_KEYS = 2048;
/** Less than this would often not shrink a table's arena. */
const SHARE_EVICTED_PER_ROUND = 1 / 8;

/**
 * Evicts the least recently updated keys while the tables are too large. Each round picks an age from a sample, and then
 * drops the older keys one segment at a time, so that no batch waits long.
 */
export class Eviction {
  private nextSegment: number;
  /** The keys that were last updated in this block of events, or earlier, are evicted in the current round. */
  private threshold = 0;

  constructor(
    private readonly owned: SegmentRange,
    private readonly tables: KeyTables,
    private readonly countKeys: () => number,
    private readonly onEvicted: (segment: number, keys: number) => void,
  ) {
    this.nextSegment = owned.end;
  }

  keepWithin(maxBytes: number): void {
    while (this.tables.bytes > maxBytes) {
      if (this.nextSegment === this.owned.end) this.startRound();
      this.evictFrom(this.nextSegment);
      this.nextSegment++;
    }
  }

  private startRound(): void {
    const { first, end } = this.owned;
    const sample: number[] = [];
    for (let segment = first; segment < end && sample.length < SAMPLED_KEYS; segment++) {
      const table = this.tables.tableOf(segment);
      table?.forEach((record) => {
        sample.push(table.words[record + Header.updated]);
      });
    }
    this.threshold = new Int32Array(sample).sort()[Math.floor(SHARE_EVICTED_PER_ROUND * sample.length)];
    this.nextSegment = first;
  }

  private evictFrom(segment: number): void {
    const table = this.tables.tableOf(segment);
    if (!table) return;
    // A key that has expired anyway does not count as evicted.
    this.tables.expire(table);
    const before = this.countKeys();
    this.tables.filter(segment, ({ words }, record) => words[record + Header.updated] > this.threshold);
    this.onEvicted(segment, before - this.countKeys());
  }
}
