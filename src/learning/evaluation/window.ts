import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import type { Curves } from './curves.js';
import { type Figures, type SavedTally, Tally } from './tally.js';

const SLICES = 20;

export interface Quality {
  rolling: Figures;
  cumulative: Figures;
}

export interface SavedWindow {
  retired: SavedTally;
  slices: SavedTally[];
}

/**
 * Tallies the latest examples in a queue of slices, and all earlier examples in `retired`. A full window holds between
 * 95% and 100% of `size` examples.
 */
export class RollingWindow {
  private retired!: Tally;
  /** Oldest first. */
  private slices!: Tally[];
  /** Cached until the next example, since summing the slices would be most of an idle service's work. */
  private cachedQuality: Quality | undefined;
  private shares: number[] = [];

  constructor(
    readonly loss: Loss,
    public size: number,
    saved?: SavedWindow,
  ) {
    this.restore(saved);
  }

  restore(saved: SavedWindow | undefined): void {
    this.retired = Tally.restore(this.loss, saved?.retired ?? []);
    this.slices = (saved?.slices ?? [[]]).map((slice) => Tally.restore(this.loss, slice));
    this.cachedQuality = undefined;
  }

  /** Sets the shares of `evaluation.top` that the figures cover. */
  reportTop(shares: number[]): void {
    this.shares = shares;
    this.cachedQuality = undefined;
  }

  add(scores: Float32Array): void {
    const sliceCount = Math.min(SLICES, this.size);
    const sliceSize = Math.floor(this.size / sliceCount);
    const rows = scores.length / SCORE_WIDTH;
    if (rows > 0) this.cachedQuality = undefined;
    for (let row = 0; row < rows; ) {
      let newest = this.slices[this.slices.length - 1];
      if (newest.examples >= sliceSize) newest = this.startSlice(sliceCount);
      const end = Math.min(rows, row + sliceSize - newest.examples);
      newest.add(scores, row, end);
      row = end;
    }
  }

  private startSlice(sliceCount: number): Tally {
    let spare: Tally | undefined;
    while (this.slices.length >= sliceCount) {
      spare = this.slices.shift() as Tally;
      this.retired.merge(spare);
      spare.clear();
    }
    spare ??= new Tally(this.loss);
    this.slices.push(spare);
    return spare;
  }

  private latest(): Tally {
    const sum = new Tally(this.loss);
    for (const slice of this.slices) sum.merge(slice);
    return sum;
  }

  curves(): Curves {
    return this.latest().curves();
  }

  cumulativeCurves(): Curves {
    const sum = this.latest();
    sum.merge(this.retired);
    return sum.curves();
  }

  quality(): Quality {
    this.cachedQuality ??= this.measure();
    return { rolling: { ...this.cachedQuality.rolling }, cumulative: { ...this.cachedQuality.cumulative } };
  }

  private measure(): Quality {
    const sum = this.latest();
    const rolling = sum.figures(this.shares);
    sum.merge(this.retired);
    return { rolling, cumulative: sum.figures(this.shares) };
  }

  save(): SavedWindow {
    return { retired: this.retired.save(), slices: this.slices.map((slice) => slice.save()) };
  }
}
