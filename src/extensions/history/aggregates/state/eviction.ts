import type { TableContext } from '../keys/key-tables.js';
import { Header } from '../keys/record-table.js';
import type { Aggregator } from '../operations/aggregator.js';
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
    private readonly context: TableContext,
    private readonly onEvicted: (segment: number, keys: number) => void,
  ) {
    this.nextSegment = owned.end;
  }

  keepWithin(maxBytes: number, aggregators: () => Aggregator[]): void {
    while (this.context.account.bytes > maxBytes) {
      if (this.nextSegment === this.owned.end) this.startRound(aggregators());
      this.evictFrom(this.nextSegment, aggregators());
      this.nextSegment++;
    }
  }

  private startRound(aggregators: Aggregator[]): void {
    const { first, end } = this.owned;
    const sample: number[] = [];
    for (let segment = first; segment < end && sample.length < SAMPLED_KEYS; segment++) {
      for (const tables of aggregators.flatMap((aggregator) => aggregator.tables)) {
        const table = tables.tableOf(segment);
        table?.forEach((record) => {
          sample.push(table.words[record + Header.updated]);
        });
      }
    }
    this.threshold = new Int32Array(sample).sort()[Math.floor(SHARE_EVICTED_PER_ROUND * sample.length)];
    this.nextSegment = first;
  }

  /** A key that has expired anyway does not count as evicted. */
  private evictFrom(segment: number, aggregators: Aggregator[]): void {
    let evicted = 0;
    for (const aggregator of aggregators) {
      for (const [index, tables] of aggregator.tables.entries()) {
        const isLive = tables.liveFilter();
        tables.filter(segment, (table, record) => {
          if (!isLive(table, record)) return false;
          const isRecent = table.words[record + Header.updated] > this.threshold;
          if (!isRecent && index === 0) evicted++;
          return isRecent;
        });
      }
    }
    this.onEvicted(segment, evicted);
  }
}
