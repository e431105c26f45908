import type { Batch } from '../../../records/stream/batch.js';
import type { EarlyScores, RowPositions } from '../../interfaces/early-scores.js';

/** The early labels are stored as if they were the margins of one more model. */
const EARLY_LABELS_ID = 2 ** 32 - 1;

/** What a follow-up needs from its early release. The lists follow the order of the records that were asked for. */
export interface Recalled {
  /** For each model. */
  margins: Float32Array[];
  scoredAt: number;
}

/** `records` is in ascending order. */
function positionsOf({ ranges, offsets, places }: Batch, records: number[]): RowPositions[] {
  let next = 0;
  return ranges.flatMap(({ partition }, index) => {
    const end = ranges[index + 1]?.firstRecord ?? Infinity;
    const first = next;
    while (next < records.length && records[next] < end) next++;
    if (next === first) return [];
    const own = records.slice(first, next);
    return {
      partition,
      offsets: Float64Array.from(own, (record) => offsets[record]),
      rows: Float64Array.from(own, (record) => places[record]),
    };
  });
}

/** Carries an example's margins and early label from its early release to its follow-up. */
export class HeldScores {
  private readonly ids: number[];

  constructor(
    private readonly store: EarlyScores,
    modelIds: number[],
  ) {
    this.ids = [EARLY_LABELS_ID, ...modelIds];
  }

  /** `margins` has a list for each model. A replay's margins may come from weights that have learned the rows. */
  async hold(batch: Batch, records: number[], margins: Float32Array[]): Promise<void> {
    const { early, isReplay } = batch;
    if (!early || records.length === 0 || isReplay) return;
    const labels = Float32Array.from(records, (record) => early.labels[record]);
    await this.store.hold(positionsOf(batch, records), this.ids, [labels, ...margins]);
  }

  /**
   * Also gives the batch the early labels that were really learned. The source derives them from the outcomes' times, so
   * it would count an outcome that happened early but arrived late.
   */
  async recall(batch: Batch, records: number[]): Promise<Recalled | undefined> {
    const { early } = batch;
    if (!early || records.length === 0) return undefined;
    const recalled = await this.store.recall(positionsOf(batch, records), this.ids);
    const [labels, ...margins] = recalled.margins;
    for (const [index, label] of labels.entries()) if (!Number.isNaN(label)) early.labels[records[index]] = label;
    return { margins, scoredAt: recalled.scoredAt };
  }
}
