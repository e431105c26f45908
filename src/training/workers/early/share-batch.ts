import { HEAD_WIDTH } from '../../../learning/key-layout.js';
import { KeyedBatch } from '../../../learning/keyed-batch.js';
import { sigmoid } from '../../../learning/losses.js';

/** The variance of a feature's effect on the log odds, before any example of it. */
const PRIOR_VARIANCE = 0.5;
/** The variances of a row's features add up to at least this, so the share follows a change within some 5,000 positives. */
const MIN_ROW_VARIANCE = 1e-3;
/** A row whose share is near 0 or 1 still adds this much precision. */
const MIN_CURVATURE = 0.02;

/**
 * A batch of a linear logistic model that learns by assumed-density filtering.
 * A key's accumulator is the precision that its examples have added, so steps fall with the examples and not with their
 * square root. AdaGrad's steps would leave several percent of noise in the share, and so in every prediction.
 */
export class ShareBatch extends KeyedBatch {
  /**
   * Returns each row's share, by the weights just before that row. It learns the labelled rows, and leaves in place of a
   * gradient how far each weight has moved. Its steps are damped as if `concurrency` batches made the same ones.
   */
  run(concurrency: number): Float32Array {
    const { size, values: floats, counts } = this;
    const { count, starts, values, labels } = this.rows;
    this.loadHeads();
    const places = this.placesOfFeatures();
    const pulled = floats.slice(0, HEAD_WIDTH * size);
    const local = Float64Array.from(pulled);
    this.gatherHeads();
    const shares = new Float32Array(count);
    for (let row = 0; row < count; row++) {
      let margin = 0;
      for (let at = starts[row]; at < starts[row + 1]; at++)
        if (places[at] >= 0) margin += values[at] * local[HEAD_WIDTH * places[at]];
      shares[row] = sigmoid(margin);
      if (!Number.isNaN(labels[row])) this.learn(row, shares[row], local, concurrency);
    }
    for (let place = 0, at = 0; place < size; place++, at += HEAD_WIDTH) {
      if (counts[place] === 0) continue;
      floats[at] = (local[at] - pulled[at]) / concurrency;
      floats[at + 1] = (local[at + 1] - pulled[at + 1]) / concurrency;
    }
    return shares;
  }

  private learn(row: number, share: number, local: Float64Array, concurrency: number): void {
    const { starts, values, labels, weights } = this.rows;
    const places = this.placesOfFeatures();
    const [first, end] = [starts[row], starts[row + 1]];
    const varianceOf = (at: number): number =>
      Math.max(MIN_ROW_VARIANCE / (end - first), 1 / (1 / PRIOR_VARIANCE + local[HEAD_WIDTH * places[at] + 1]));
    let rowVariance = 0;
    for (let at = first; at < end; at++) if (places[at] >= 0) rowVariance += values[at] ** 2 * varianceOf(at);
    const weight = concurrency * weights[row];
    const curvature = weight * Math.max(MIN_CURVATURE, share * (1 - share));
    // The less is known of the row's other features, the less it says about any one.
    const damping = 1 + curvature * rowVariance;
    for (let at = first; at < end; at++) {
      if (places[at] < 0) continue;
      const key = HEAD_WIDTH * places[at];
      local[key] += (varianceOf(at) * values[at] * weight * (labels[row] - share)) / damping;
      local[key + 1] += (curvature * values[at] ** 2) / damping;
      this.counts[places[at]]++;
    }
  }
}
