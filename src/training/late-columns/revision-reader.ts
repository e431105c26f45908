import { decisionsIn } from '../../parameter-server/column-revisions.js';
import type { ColumnRevision, Range } from '../../parameter-server/rpc/generated/shard.js';
import type { InferredColumn } from '../../records/spec.js';
import { type Batch, rangesOf } from '../../records/stream/batch.js';
import { endOf, type Position } from '../../records/stream/ranges.js';
import { positionOf } from '../../records/stream/source.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';

/** A worker has read these rows of a batch under the latest revision that it knows, and found values under review. */
export interface ColumnQuestion {
  serial: number;
  revision: number;
  ranges: Range[];
}

/** Resolves with the revisions if there is a later one, under which the rows must be read again. */
export type AskAboutColumns = (question: ColumnQuestion) => Promise<ColumnRevision[] | undefined>;

/** Parses the first `count` records of a batch with these decisions. The same revision always has the same array. */
type Parse<Parsed> = (count: number, decisions: InferredColumn[]) => Parsed;

/** Makes a worker read each row under the column revision that belongs to the row's position. */
export class RevisionReader {
  private latest = -1;
  /** For each partition, where each earlier revision ends in it, oldest first. */
  private ends = new Map<string, { revision: number; end: Position }[]>();
  private revisions: ColumnRevision[] = [];
  private current = { revision: -1, decisions: [] as InferredColumn[] };
  private lastRead: Promise<unknown> = Promise.resolve();

  constructor(
    revisions: ColumnRevision[],
    private readonly ask: AskAboutColumns,
  ) {
    this.adopt(revisions);
  }

  /** Reads records from `first` on. Batches take turns, so that what each is told does not depend on timing. */
  read<Parsed extends { next: number; isUnderReview: boolean }>(
    batch: DispatchedBatch,
    first: number,
    parse: Parse<Parsed>,
  ): Promise<Parsed> {
    const parsed = this.lastRead.then(async () => {
      for (;;) {
        const { revision, end } = this.revisionAt(batch, first);
        const rows = parse(end, this.decisionsUpTo(revision));
        if (!rows.isUnderReview || revision < this.latest) return rows;
        const ranges = rangesOf(batch, first, rows.next);
        const later = await this.ask({ serial: batch.serial as number, revision, ranges });
        if (!later) return rows;
        this.adopt(later);
      }
    });
    this.lastRead = parsed.catch(() => {});
    return parsed;
  }

  private adopt(revisions: ColumnRevision[]): void {
    this.revisions = revisions;
    this.latest = revisions.length - 1;
    this.ends = new Map();
    for (const [revision, { read }] of revisions.slice(0, -1).entries()) {
      for (const range of read) {
        const ends = this.ends.get(range.partition) ?? [];
        ends.push({ revision, end: endOf(range) });
        this.ends.set(range.partition, ends);
      }
    }
  }

  private decisionsUpTo(revision: number): InferredColumn[] {
    if (this.current.revision !== revision)
      this.current = { revision, decisions: decisionsIn(this.revisions.slice(0, revision + 1)) };
    return this.current.decisions;
  }

  private revisionOf(partition: string, at: Position): number {
    return this.ends.get(partition)?.find(({ end }) => at < end)?.revision ?? this.latest;
  }

  /** Returns the revision of the record at `first`, and the index of the next record that has another. */
  private revisionAt({ ranges, offsets, places, count }: Batch, first: number): { revision: number; end: number } {
    const isAllLatest = ranges.every(({ partition, start }) => this.revisionOf(partition, start) === this.latest);
    if (isAllLatest) return { revision: this.latest, end: count };
    let revision: number | undefined;
    for (const [index, { partition, provenance, firstRecord }] of ranges.entries()) {
      const end = ranges[index + 1]?.firstRecord ?? count;
      for (let record = Math.max(first, firstRecord); record < end; record++) {
        const own = this.revisionOf(partition, positionOf(provenance, offsets[record], places[record]));
        revision ??= own;
        if (own !== revision) return { revision, end: record };
      }
    }
    return { revision: revision ?? this.latest, end: count };
  }
}
