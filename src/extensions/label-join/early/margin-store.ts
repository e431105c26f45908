import { bytesOf, floatsOf } from '../../../base/vectors.js';
import type { RecalledScores, RowPositions } from '../../../training/interfaces/early-scores.js';
import type { MarginPage } from '../generated/early.js';

const PAGE_OFFSETS = 256;
/** A page's margins, and its object and map entry. */
const PAGE_BYTES = 4 * PAGE_OFFSETS + 256;
/** Every checkpoint writes the store, so it stays small. This is enough for 6 million examples of one model. */
const MAX_BYTES = 64 << 20;
/** Rows further into one record than this get no margin. */
const MAX_ROWS = 1 << 16;

interface Page {
  firstOffset: number;
  row: number;
  /** When its first margin was computed. */
  scoredAt: number;
  margins: Float32Array;
}

/** The pages of one partition and model, roughly in the order of their offsets. */
type Pages = Map<number, Page>;

const keyOf = (offset: number, row: number): number => Math.floor(offset / PAGE_OFFSETS) * MAX_ROWS + row;

/**
 * Holds the margins of the examples that were learned early and have not been reported yet. When it is full it takes no
 * new page, so the figures then come from a sample of the examples, which their labels did not choose.
 */
export class MarginStore {
  bytes = 0;
  private readonly partitions = new Map<string, Map<number, Pages>>();

  constructor(private readonly maxBytes = MAX_BYTES) {}

  /** A row's first margin stays, since any later one may come from weights that have learned the row. */
  hold(positions: RowPositions[], modelId: number, margins: Float32Array, scoredAt: number): void {
    let index = 0;
    for (const { partition, offsets, rows } of positions) {
      const pages = this.pagesOf(partition, modelId);
      for (let at = 0; at < offsets.length; at++, index++) {
        if (rows[at] >= MAX_ROWS) continue;
        const page = pages.get(keyOf(offsets[at], rows[at])) ?? this.addPage(pages, offsets[at], rows[at], scoredAt);
        const slot = offsets[at] % PAGE_OFFSETS;
        if (page && Number.isNaN(page.margins[slot])) page.margins[slot] = margins[index];
      }
    }
  }

  recall(positions: RowPositions[], modelIds: number[]): RecalledScores {
    const count = positions.reduce((sum, { offsets }) => sum + offsets.length, 0);
    let scoredAt = Infinity;
    const margins = modelIds.map((modelId) => {
      const found = new Float32Array(count).fill(Number.NaN);
      let index = 0;
      for (const { partition, offsets, rows } of positions) {
        const pages = this.partitions.get(partition)?.get(modelId);
        for (let at = 0; at < offsets.length; at++, index++) {
          const page = rows[at] < MAX_ROWS ? pages?.get(keyOf(offsets[at], rows[at])) : undefined;
          if (!page) continue;
          found[index] = page.margins[offsets[at] % PAGE_OFFSETS];
          scoredAt = Math.min(scoredAt, page.scoredAt);
        }
      }
      return found;
    });
    return { margins, scoredAt: scoredAt === Infinity ? 0 : scoredAt };
  }

  /** Frees the oldest pages, up to the first one that reaches the offset. */
  dropBefore(partition: string, offset: number): void {
    for (const pages of this.partitions.get(partition)?.values() ?? []) {
      for (const [key, { firstOffset }] of pages) {
        if (firstOffset + PAGE_OFFSETS > offset) break;
        pages.delete(key);
        this.bytes -= PAGE_BYTES;
      }
    }
  }

  /** Forgets margins whose offsets will be read again, or may now belong to other records. */
  dropFrom(partition: string, offset: number): void {
    for (const pages of this.partitions.get(partition)?.values() ?? []) {
      for (const [key, { firstOffset, margins }] of pages) {
        margins.fill(Number.NaN, Math.max(0, offset - firstOffset));
        if (firstOffset < offset) continue;
        pages.delete(key);
        this.bytes -= PAGE_BYTES;
      }
    }
  }

  *save(): Iterable<MarginPage> {
    for (const [partition, models] of this.partitions)
      for (const [modelId, pages] of models)
        for (const page of [...pages.values()]) yield { ...page, partition, modelId, margins: bytesOf(page.margins) };
  }

  restore({ partition, modelId, firstOffset, row, scoredAt, margins }: MarginPage): void {
    this.addPage(this.pagesOf(partition, modelId), firstOffset, row, scoredAt)?.margins.set(floatsOf(margins));
  }

  private pagesOf(partition: string, modelId: number): Pages {
    const models = this.partitions.get(partition) ?? new Map<number, Pages>();
    const pages = models.get(modelId) ?? new Map();
    this.partitions.set(partition, models.set(modelId, pages));
    return pages;
  }

  private addPage(pages: Pages, offset: number, row: number, scoredAt: number): Page | undefined {
    if (this.bytes + PAGE_BYTES > this.maxBytes) return undefined;
    const margins = new Float32Array(PAGE_OFFSETS).fill(Number.NaN);
    const page = { firstOffset: offset - (offset % PAGE_OFFSETS), row, scoredAt, margins };
    pages.set(keyOf(offset, row), page);
    this.bytes += PAGE_BYTES;
    return page;
  }
}
