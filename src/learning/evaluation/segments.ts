import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { isBinary } from '../losses.js';
import { ScoreHistogram } from './histogram.js';
import { OTHER_VALUES } from './segment-names.js';
import { type Figures, Tally } from './tally.js';

/** The most values that one column's tally keeps apart, and that one batch names. */
export const MAX_TRACKED_VALUES = 10_000;
/**
 * A segment's histogram grows with its examples, so a tally of many examples keeps fewer values. By then it is clear
 * which are the commonest.
 */
const LARGE_TALLY = { examples: 1_000_000, values: 1000 };

const MAX_BINS = 1024;
const KEYS_PER_UNIT = 1024;
const MAX_MARGIN = 1e6;

/** The value that each row of a batch has in one column. */
export interface SegmentCodes {
  column: string;
  values: string[];
  /** For each row, an index into `values`. */
  codes: Int32Array;
}

/** The examples that share a value. A column may have many, so their bins are sparse, unlike those of a Tally. */
class Segment {
  readonly sums: Tally;
  private readonly histogram: ScoreHistogram | undefined;

  constructor(loss: Loss) {
    this.sums = new Tally(loss, false);
    this.histogram = isBinary(loss) ? new ScoreHistogram(MAX_BINS) : undefined;
  }

  addRow(scores: Float32Array, terms: Float64Array, at: number): void {
    this.sums.addRow(scores, terms, at);
    const margin = Math.abs(scores[at]) < MAX_MARGIN ? scores[at] : Math.sign(scores[at]) * MAX_MARGIN;
    this.histogram?.add(((margin + MAX_MARGIN) * KEYS_PER_UNIT) | 0, scores[at + 1] | 0, scores[at + 2]);
  }

  merge(other: Segment): void {
    this.sums.merge(other.sums);
    if (other.histogram) this.histogram?.merge(other.histogram);
  }

  figures(): Figures {
    return this.sums.figures(
      [],
      this.histogram?.bins((key) => key / KEYS_PER_UNIT - MAX_MARGIN),
    );
  }
}

/** Quality figures by the value of one column. */
export class SegmentTally {
  private readonly segments = new Map<string, Segment>();
  private readonly others: Segment;
  private examples = 0;

  constructor(private readonly loss: Loss) {
    this.others = new Segment(loss);
  }

  /** `terms` are those of the scores, which several columns share. */
  add(scores: Float32Array, terms: Float64Array, { values, codes }: SegmentCodes): void {
    const segments = values.map((value) => this.segmentOf(value));
    for (let row = 0, at = 0; row < codes.length; row++, at += SCORE_WIDTH)
      if (!Number.isNaN(scores[at + 1])) segments[codes[row]].addRow(scores, terms, at);
    this.examples += codes.length;
    this.foldRarest();
  }

  merge(other: SegmentTally): void {
    for (const [value, segment] of other.segments) this.segmentOf(value).merge(segment);
    this.others.merge(other.others);
    this.examples += other.examples;
    this.foldRarest();
  }

  /** Returns the figures of the `limit` commonest values, and those of all other values together. */
  figures(limit: number): Record<string, Figures> {
    const ranked = this.ranked();
    const others = new Segment(this.loss);
    for (const [, segment] of ranked.splice(limit)) others.merge(segment);
    others.merge(this.others);
    const listed = [...ranked, [OTHER_VALUES, others] as const].filter(([, { sums }]) => sums.examples > 0);
    return Object.fromEntries(listed.map(([value, segment]) => [value, segment.figures()]));
  }

  private ranked(): [string, Segment][] {
    return [...this.segments].sort(([, a], [, b]) => b.sums.examples - a.sums.examples);
  }

  private segmentOf(value: string): Segment {
    const known = value === OTHER_VALUES ? this.others : this.segments.get(value);
    if (known) return known;
    const segment = new Segment(this.loss);
    this.segments.set(value, segment);
    return segment;
  }

  /** Makes room for new values, so that one which becomes common late still gets its figures. */
  private foldRarest(): void {
    const limit = this.examples > LARGE_TALLY.examples ? LARGE_TALLY.values : MAX_TRACKED_VALUES;
    if (this.segments.size <= limit) return;
    for (const [value, segment] of this.ranked().slice(limit / 2)) {
      this.others.merge(segment);
      this.segments.delete(value);
    }
  }
}
