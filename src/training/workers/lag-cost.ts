import { sumsOf } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';

/** Scores as pulled may stand in for local scores while their loss is higher by less than this share. */
const NEGLIGIBLE_COST = 0.0025;
/** The estimate covers about this many of the rows that were scored both ways. */
const RECENT_ROWS = 20_000;
/** Once the estimate has its rows, one batch in this many renews it. */
const BATCHES_PER_SAMPLE = 8;

/**
 * A backtest scores each row with weights that have learned the rows before it, as a live service would. The weights
 * as pulled lag behind those. This class estimates what that lag costs, from batches that were scored both ways.
 */
export class LagCost {
  /** The recent sums of each model's losses. */
  private readonly losses: { pulled: number; local: number }[] = [];
  private rows = 0;
  private batches = 0;

  /** The share by which the loss as pulled exceeds the local loss, for the model where it is largest. */
  get share(): number {
    return Math.max(0, ...this.losses.map(({ pulled, local }) => (local > 0 ? pulled / local - 1 : 0)));
  }

  get isNegligible(): boolean {
    return this.share < NEGLIGIBLE_COST;
  }

  /** Call this once for each batch. Returns whether the estimate needs that batch scored both ways. */
  wantsSample(): boolean {
    this.batches++;
    return this.rows < RECENT_ROWS || this.batches % BATCHES_PER_SAMPLE === 0;
  }

  /** Takes one batch's scores, for each model. */
  add(loss: Loss, pulledScores: Float32Array[], localScores: Float32Array[]): void {
    const pulledSums = pulledScores.map((scores) => sumsOf(loss, scores));
    const [{ examples }] = pulledSums;
    const kept = Math.exp(-examples / RECENT_ROWS);
    for (const [model, scores] of localScores.entries()) {
      const { pulled = 0, local = 0 } = this.losses[model] ?? {};
      this.losses[model] = {
        pulled: kept * pulled + pulledSums[model].loss,
        local: kept * local + sumsOf(loss, scores).loss,
      };
    }
    this.rows += examples;
  }
}
