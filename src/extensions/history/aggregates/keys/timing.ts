import type { Aggregate } from '../store.js';
import { DAY_MS } from './clock.js';

const CELLS_PER_WINDOW = 10;
/** Entries outlast their window by this share of it, for the sake of events that arrive late. */
const LATENESS_SHARE = 0.2;
const MAX_DIVISIONS = 2 ** 30;

/**
 * Says which of a key's entries may be merged, and how long they are kept. Time is divided into cells of a tenth of the
 * window, and a merged entry never crosses a cell's edge. Near the present the cells are halved again and again, so
 * that none is longer than its distance from the window's near edge.
 */
export class Timing {
  readonly delay: number;
  /** How far the window's far edge lies before an event. It is infinite if there is no window. */
  readonly reach: number;
  /** How long an entry is kept. Without a window, the newest of the older entries is kept too. */
  readonly lifetime: number;
  /** A merged entry counts only if its last event is this far inside the far edge. */
  readonly margin: number;
  /** The most entries of one lifetime that can remain after merging. */
  readonly maxMerged: number;
  private readonly cell: number;
  /** The cell for entries that have yet to pass the near edge. */
  private readonly fineCell: number;

  constructor({ window, delay }: Aggregate) {
    const span = window ?? Math.max(DAY_MS, delay);
    this.delay = delay;
    this.reach = delay + (window ?? Infinity);
    this.lifetime = delay + (1 + LATENESS_SHARE) * span;
    this.cell = span / CELLS_PER_WINDOW;
    this.fineCell = Math.min(this.cell, delay > 0 ? delay / CELLS_PER_WINDOW : 1);
    // Half a cell leaves counts unbiased. After a short delay, the edge also stays within a tenth of t - window.
    this.margin = delay <= this.cell ? Math.max(delay, this.cell / 2) : this.cell / 2;
    const wholeCells = Math.ceil((1 + LATENESS_SHARE) * CELLS_PER_WINDOW);
    const halvedCells = 2 * Math.ceil(Math.log2(this.cell / this.fineCell));
    // The edge of a whole cell may divide a fine one.
    const fineCells = delay > 0 ? Math.ceil(delay / this.fineCell) + CELLS_PER_WINDOW : 0;
    const partlyCoveredCells = 6;
    this.maxMerged = wholeCells + halvedCells + fineCells + partlyCoveredCells;
  }

  /** Whether two neighbouring entries, given by the times of their last events, may become one. */
  canMerge(earlier: number, later: number, present: number): boolean {
    const { cell, fineCell } = this;
    if (later - earlier >= cell) return false;
    const age = present - this.delay - later;
    if (age < fineCell)
      return (
        Math.floor(earlier / fineCell) === Math.floor(later / fineCell) &&
        Math.floor(earlier / cell) === Math.floor(later / cell)
      );
    // This is the least power of two above the ratio, and 1 for a ratio below 1.
    const divisions = 1 << (32 - Math.clz32(Math.min(cell / age, MAX_DIVISIONS - 1)));
    return Math.floor((earlier / cell) * divisions) === Math.floor((later / cell) * divisions);
  }
}
