import { grown } from '../../base/bytes.js';
import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { isBinary } from '../losses.js';
import { ScoreHistogram } from './histogram.js';
import { OTHER_VALUES } from './segment-names.js';
import { type Figures, Tally } from './tally.js';

/** The most values that one column's tally keeps apart, and that one batch names. */
export const MAX_TRACKED_VALUES = 1000;

const MAX_BINS = 1024;
const KEYS_PER_UNIT = 512;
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

  add(scores: Float32Array, first: number, end: number): void {
    const { histogram } = this;
    this.sums.add(scores, first, end);
    if (!histogram) return;
    for (let at = SCORE_WIDTH * first; at < SCORE_WIDTH * end; at += SCORE_WIDTH) {
      const label = scores[at + 1];
      if (Number.isNaN(label)) continue;
      const margin = Math.max(-MAX_MARGIN, Math.min(MAX_MARGIN, scores[at]));
      histogram.add(Math.floor(margin * KEYS_PER_UNIT), label | 0, scores[at + 2]);
    }
  }

  merge(other: Segment): void {
    this.sums.merge(other.sums);
    if (other.histogram) this.histogram?.merge(other.histogram);
  }

  figures(): Figures {
    return this.sums.figures(
      [],
      this.histogram?.bins((key) => key / KEYS_PER_UNIT),
    );
  }
}

let sorted = new Float32Array(0);

/** Sorts the scores by code into `sorted`, since a tally adds consecutive rows much faster. Returns each code's end. */
function sortByCode(scores: Float32Array, { values, codes }: SegmentCodes): Int32Array {
  if (sorted.length < scores.length) sorted = grown(sorted, scores.length);
  const next = new Int32Array(values.length + 1);
  for (let row = 0; row < codes.length; row++) next[codes[row] + 1]++;
  for (let code = 1; code < values.length; code++) next[code] += next[code - 1];
  const target = sorted;
  for (let row = 0; row < codes.length; row++) {
    const from = SCORE_WIDTH * row;
    const to = SCORE_WIDTH * next[codes[row]]++;
    target[to] = scores[from];
    target[to + 1] = scores[from + 1];
    target[to + 2] = scores[from + 2];
  }
  return next;
}

/** Quality figures by the value of one column. */
export class SegmentTally {
  private readonly segments = new Map<string, Segment>();
  private readonly others: Segment;

  constructor(private readonly loss: Loss) {
    this.others = new Segment(loss);
  }

  add(scores: Float32Array, batch: SegmentCodes): void {
    const ends = sortByCode(scores, batch);
    for (const [code, value] of batch.values.entries())
      this.segmentOf(value).add(sorted, code === 0 ? 0 : ends[code - 1], ends[code]);
  }

  merge(other: SegmentTally): void {
    for (const [value, segment] of other.segments) this.segmentOf(value).merge(segment);
    this.others.merge(other.others);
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
    if (this.segments.size >= MAX_TRACKED_VALUES) this.foldRarest();
    const segment = new Segment(this.loss);
    this.segments.set(value, segment);
    return segment;
  }

  /** Makes room for new values, so that one which becomes common late still gets its figures. */
  private foldRarest(): void {
    for (const [value, segment] of this.ranked().slice(MAX_TRACKED_VALUES / 2)) {
      this.others.merge(segment);
      this.segments.delete(value);
    }
  }
}
