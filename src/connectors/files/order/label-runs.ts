import { MAX_CLASSES } from '../../../records/features/labels.js';

/** So few rows may well be in order by chance, and no figure of theirs means much. */
const MIN_ROWS = 30;
/** Files that were sorted and then joined, such as a training set and a test set, repeat each label's run. */
const MAX_RUNS_PER_LABEL = 4;
/** Runs count as blocks if they are this many times longer than in a shuffle: the first if they are few, else the second. */
const FEW_RUNS_FACTOR = 20;
const MANY_RUNS_FACTOR = 100;

/** Counts the runs of equal labels, and compares them with those that a shuffle of the same rows would have. */
export class LabelRuns {
  runs = 0;
  private rows = 0;
  private readonly counts = new Map<number, number>();
  private sumOfSquaredCounts = 0;
  private inThisFile = new Set<number>();
  /** The runs whose label has had an earlier run in the same file. */
  private returns = 0;
  private previous = Number.NaN;

  startFile(): void {
    this.inThisFile = new Set();
  }

  add(label: number): void {
    const count = this.counts.get(label) ?? 0;
    this.counts.set(label, count + 1);
    this.sumOfSquaredCounts += 2 * count + 1;
    this.rows++;
    if (label !== this.previous) {
      this.runs++;
      if (this.inThisFile.has(label)) this.returns++;
    }
    this.inThisFile.add(label);
    this.previous = label;
  }

  /** Whether the labels so far rule out blocks. No more may then be added. */
  get isMixed(): boolean {
    if (this.counts.size > MAX_CLASSES) return true;
    return !this.hasFewRuns && this.runs * MANY_RUNS_FACTOR > this.runsIfShuffled;
  }

  /** Whether no label comes back within a file, although in a shuffle many would. */
  get hasOneBlockPerLabel(): boolean {
    const { runs, runsIfShuffled } = this;
    const isTelling = this.rows >= MIN_ROWS && runs <= 0.6 * runsIfShuffled && runs + 8 <= runsIfShuffled;
    return !this.isMixed && this.returns === 0 && isTelling;
  }

  get hasBlocks(): boolean {
    return !this.isMixed && this.runs > 0 && this.runs * FEW_RUNS_FACTOR <= this.runsIfShuffled;
  }

  private get hasFewRuns(): boolean {
    return this.returns <= (MAX_RUNS_PER_LABEL - 1) * this.counts.size;
  }

  /** The expected number, as in the Wald-Wolfowitz test. */
  private get runsIfShuffled(): number {
    return 1 + this.rows - this.sumOfSquaredCounts / this.rows;
  }
}
