import { addSums, labelVariance, meanLoss, noSums, type Sums } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';

const BLOCK_EXAMPLES = 500;
/** The usual level and spread are those of about this many blocks, and are not trusted before the first few. */
const LEVEL_BLOCKS = 50;
const SPREAD_BLOCKS = 200;
const WARM_BLOCKS = 20;
/** In standard deviations of a block: the rise that is let pass, and the most that one block can count for. */
const TOLERANCE = 0.6;
const CLIP = 3;

export interface Drift {
  /** How far the mean loss is above its usual level, each less the loss of the best constant. */
  rise: number;
  /** How many examples ago that began. */
  examples: number;
}

/** The loss of the best prediction that knows nothing of the features. Scores do not tell it for softmax. */
function constantLoss(loss: Loss, sums: Sums): number {
  const rate = sums.observed / sums.weight;
  if (loss === 'logistic') return rate > 0 && rate < 1 ? -rate * Math.log(rate) - (1 - rate) * Math.log1p(-rate) : 0;
  if (loss === 'hinge') return 2 * Math.min(rate, 1 - rate);
  if (loss === 'squaredHinge') return 2 * rate * (1 - rate);
  return loss === 'squared' ? labelVariance(sums) : 0;
}

/**
 * Finds a lasting rise of the loss by the Page-Hinkley test (E. S. Page, "Continuous inspection schemes", 1954). It runs
 * on the means of blocks, in units of their own spread, so one threshold serves any loss and any rate of positives. Each
 * is taken less a constant's loss, since a drift that also lowers the rate can lower the loss itself.
 */
export class DriftDetector {
  private block = noSums();
  private blocks = 0;
  private level = 0;
  private variance = 0;
  private previous = 0;
  /** The cumulative sum above its lowest point; and the level at that point, and what has come since. */
  private excess = 0;
  private since = { level: 0, sum: 0, blocks: 0, examples: 0 };

  constructor(
    private readonly loss: Loss,
    private readonly threshold: number,
  ) {}

  /** Give it a few rows at a time. After a drift it learns the usual level anew. */
  add(sums: Sums): Drift | undefined {
    const block = addSums(this.block, sums);
    if (block.examples < BLOCK_EXAMPLES) return undefined;
    this.block = noSums();
    const value = meanLoss(block) - constantLoss(this.loss, block);
    if (!Number.isFinite(value)) return undefined;
    const drift = this.blocks >= WARM_BLOCKS ? this.test(value, block.examples) : undefined;
    if (drift) this.blocks = this.excess = 0;
    else this.learn(value);
    return drift;
  }

  private test(value: number, examples: number): Drift | undefined {
    if (this.excess === 0) this.since = { level: this.level, sum: 0, blocks: 0, examples: 0 };
    const { since } = this;
    since.sum += value;
    since.blocks++;
    since.examples += examples;
    const spread = Math.max(Math.sqrt(this.variance), 1e-3 * Math.abs(this.level), Number.MIN_VALUE);
    this.excess = Math.max(0, this.excess + Math.min(CLIP, (value - since.level) / spread) - TOLERANCE);
    if (this.excess <= this.threshold) return undefined;
    return { rise: since.sum / since.blocks - since.level, examples: since.examples };
  }

  /** Differences of neighbours give the spread, since neither a trend nor a step inflates them. */
  private learn(value: number): void {
    if (this.blocks > 0)
      this.variance += ((value - this.previous) ** 2 / 2 - this.variance) / Math.min(this.blocks, SPREAD_BLOCKS);
    this.level += (value - this.level) / Math.min(++this.blocks, LEVEL_BLOCKS);
    this.previous = value;
  }
}
