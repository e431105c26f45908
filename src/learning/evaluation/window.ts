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

/** The latest examples as a ring of slices, so between 95% and all of `size` once it is full; and the sum of the rest. */
export class RollingWindow {
  private retired: Tally;
  /** Oldest first. */
  private slices: Tally[];
  /** Kept until the next example, since summing the slices is most of what an idle service would do. */
  private known: Quality | undefined;

  constructor(
    readonly loss: Loss,
    public size: number,
    saved?: SavedWindow,
  ) {
    this.retired = Tally.restore(loss, saved?.retired ?? []);
    this.slices = (saved?.slices ?? [[]]).map((slice) => Tally.restore(loss, slice));
  }

  add(scores: Float32Array): void {
    const sliceCount = Math.min(SLICES, this.size);
    const sliceSize = Math.floor(this.size / sliceCount);
    const rows = scores.length / SCORE_WIDTH;
    if (rows > 0) this.known = undefined;
    for (let row = 0; row < rows; ) {
      let newest = this.slices[this.slices.length - 1];
      if (newest.examples >= sliceSize) newest = this.turn(sliceCount);
      const end = Math.min(rows, row + sliceSize - newest.examples);
      newest.add(scores, row, end);
      row = end;
    }
  }

  private turn(sliceCount: number): Tally {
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

  quality(): Quality {
    this.known ??= this.measure();
    return { rolling: { ...this.known.rolling }, cumulative: { ...this.known.cumulative } };
  }

  private measure(): Quality {
    const sum = this.latest();
    const rolling = sum.figures();
    sum.merge(this.retired);
    return { rolling, cumulative: sum.figures() };
  }

  save(): SavedWindow {
    return { retired: this.retired.save(), slices: this.slices.map((slice) => slice.save()) };
  }
}
