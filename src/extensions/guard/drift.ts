import { addSums, emptySums, labelVariance, meanLoss, type ScoreSums } from '../../learning/evaluation/sums.js';
import { traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';

const BLOCK_EXAMPLES = 500;
/** The baseline level and spread are averaged over about this many blocks, and are used only after a warm-up. */
const LEVEL_BLOCKS = 50;
const SPREAD_BLOCKS = 200;
const WARM_UP_BLOCKS = 20;
/** In standard deviations of a block: the rise that is ignored, and the most that one block can contribute. */
const TOLERANCE = 0.6;
const CLIP = 3;

export interface Drift {
  /** The rise of the mean loss over its baseline, both measured relative to the best constant prediction. */
  rise: number;
  /** The number of examples since the rise began. */
  examples: number;
}

/** Returns the loss of the best constant prediction. It is taken as 0 if the sums do not determine it. */
function constantLoss(loss: Loss, sums: ScoreSums): number {
  return traitsOf(loss).ofConstant?.(sums.observed / sums.weight, labelVariance(sums)) ?? 0;
}

/**
 * Detects a lasting rise in loss with the Page-Hinkley test (E. S. Page, "Continuous inspection schemes", 1954). The
 * test runs on standardised block means, so one threshold suits any loss and any positive rate. The loss of a constant
 * prediction is subtracted first, since a drift that lowers the positive rate can lower the raw loss.
 */
export class DriftDetector {
  private block = emptySums();
  private blocks = 0;
  private level = 0;
  private variance = 0;
  private previous = 0;
  /** The test statistic, and the baseline and totals since the statistic was last zero. */
  private statistic = 0;
  private since = { level: 0, sum: 0, blocks: 0, examples: 0 };

  constructor(
    private readonly loss: Loss,
    private readonly threshold: number,
  ) {}

  /** Takes a few rows at a time. After a drift, the baseline is estimated from scratch. */
  add(sums: ScoreSums): Drift | undefined {
    const block = addSums(this.block, sums);
    if (block.examples < BLOCK_EXAMPLES) return undefined;
    this.block = emptySums();
    const value = meanLoss(block) - constantLoss(this.loss, block);
    if (!Number.isFinite(value)) return undefined;
    const drift = this.blocks >= WARM_UP_BLOCKS ? this.test(value, block.examples) : undefined;
    if (drift) {
      this.blocks = 0;
      this.statistic = 0;
    } else this.updateBaseline(value);
    return drift;
  }

  private test(value: number, examples: number): Drift | undefined {
    if (this.statistic === 0) this.since = { level: this.level, sum: 0, blocks: 0, examples: 0 };
    const { since } = this;
    since.sum += value;
    since.blocks++;
    since.examples += examples;
    const spread = Math.max(Math.sqrt(this.variance), 1e-3 * Math.abs(this.level), Number.MIN_VALUE);
    this.statistic = Math.max(0, this.statistic + Math.min(CLIP, (value - since.level) / spread) - TOLERANCE);
    if (this.statistic <= this.threshold) return undefined;
    return { rise: since.sum / since.blocks - since.level, examples: since.examples };
  }

  /** The spread is estimated from successive differences, which neither a trend nor a step inflates. */
  private updateBaseline(value: number): void {
    if (this.blocks > 0)
      this.variance += ((value - this.previous) ** 2 / 2 - this.variance) / Math.min(this.blocks, SPREAD_BLOCKS);
    this.blocks++;
    this.level += (value - this.level) / Math.min(this.blocks, LEVEL_BLOCKS);
    this.previous = value;
  }
}
