// The linear member under an optimiser without lanes, and wherever rows are only scored.
import { finite, keepLinearScores } from '../../../learning/assembly/groups';
import { dot, learnWeights } from '../../../learning/assembly/linear';
import { errorOf } from '../../../learning/assembly/loss';
import { intAt, labels, starts } from '../../../records/assembly/memory';

/** Like the linear model's `run`, but it keeps each row's scores for the network's pass. */
export function runLinearMember(
  rowCount: usize,
  isBinary: bool,
  loss: u32,
  isNormalized: bool,
  center: f64,
  scale: f64,
  rate: f32,
  beta: f32,
  concurrency: f32,
  _scoresLocally: bool,
): void {
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    const both = dot(first, end, isBinary);
    const local = f64x2.extract_lane(both, 1);
    keepLinearScores(row, finite(f64x2.extract_lane(both, 0)) as f32, finite(local) as f32);
    if (rate === 0 || isNaN(load<f64>(row << 3, labels))) continue;

    const error = errorOf(row, local, loss, isNormalized, center, scale);
    learnWeights(first, end, error, isBinary, isNormalized, concurrency * rate, beta, concurrency);
  }
}
