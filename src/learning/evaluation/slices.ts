import type { Loss } from '../../records/spec.js';
import { type Figures, type SavedTally, Tally } from './tally.js';

export const MISSING_VALUE = '(missing)';
export const OTHER_VALUES = '(other)';
/** The most distinct values that are tracked. Further values are counted under `OTHER_VALUES`. */
const MAX_TRACKED_VALUES = 1000;

export type SavedSlices = [value: string, sums: SavedTally][];

/** Quality figures broken down by the value of one column. */
export class Slices {
  private readonly tallies = new Map<string, Tally>();

  constructor(private readonly loss: Loss) {}

  add(slices: SavedSlices): void {
    for (const [value, sums] of slices) this.tallyOf(value).addSaved(sums);
  }

  merge(other: Slices): void {
    for (const [value, tally] of other.tallies) this.tallyOf(value).merge(tally);
  }

  /** Returns the figures of the `limit` commonest values, followed by those of all other values together. */
  figures(limit: number): (Figures & { value: string })[] {
    const ranked = [...this.tallies]
      .filter(([value]) => value !== OTHER_VALUES)
      .sort(([, a], [, b]) => b.examples - a.examples);
    const others = new Tally(this.loss, false);
    for (const [, tally] of ranked.splice(limit)) others.merge(tally);
    others.merge(this.tallyOf(OTHER_VALUES));
    return [...ranked, [OTHER_VALUES, others] as const]
      .filter(([, tally]) => tally.examples > 0)
      .map(([value, tally]) => ({ ...tally.figures(), value }));
  }

  private tallyOf(value: string): Tally {
    const known = this.tallies.get(value);
    if (known) return known;
    if (this.tallies.size >= MAX_TRACKED_VALUES && value !== OTHER_VALUES) return this.tallyOf(OTHER_VALUES);
    const tally = new Tally(this.loss, false);
    this.tallies.set(value, tally);
    return tally;
  }
}
