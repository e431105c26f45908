// The network's pass over a batch. It follows the linear member's pass, and learns what that member gets wrong.
import { span } from '../../../learning/assembly/factor-rows';
import { setScore } from '../../../learning/assembly/groups';
import { errorOf } from '../../../learning/assembly/loss';
import { floatAt, labels, logits } from '../../../records/assembly/memory';
import { findDenseKeys } from './dense-keys';
import { forward, learnNetwork, listEmbedded } from './network';
import { boundOutput, LOCAL_BLEND, learnShare, loadBlends, PULLED_BLEND, pushPulledBlend, shareOf } from './share';

/**
 * The share should follow the network's lasting worth, and a share that jumps adds the network's noise to the score. So
 * these rates are low.
 */
const LOCAL_SHARE_RATE: f64 = 0.05;
const SERVED_SHARE_RATE: f64 = 0.04;

/** Scores every row, and with a `rate` learns it. Returns the number of rows that were learned. */
export function runNetwork(
  rowCount: usize,
  size: usize,
  loss: u32,
  isNormalized: bool,
  center: f64,
  scale: f64,
  rate: f32,
  beta: f32,
  concurrency: f32,
  localPass: bool,
  scoresLocally: bool,
  learnsPulledBlend: bool,
  learnsLocalBlend: bool,
): usize {
  findDenseKeys(size);
  loadBlends();
  const servedShare = shareOf(PULLED_BLEND);
  const damping: f32 = localPass ? concurrency : 0;
  // A push carries only its part of the share's move and of the accumulator's growth. This makes up for both.
  const blendRate = SERVED_SHARE_RATE * sqrt(concurrency as f64);
  let examples: usize = 0;
  for (let row: usize = 0; row < rowCount; row++) {
    const end = listEmbedded(row);
    const learns = rate > 0 && !isNaN(load<f64>(row << 3, labels));
    const pulledLinear = floatAt(logits, 2 * row) as f64;
    const localLinear = floatAt(logits, 2 * row + 1) as f64;
    const pulled: f32 = !scoresLocally || learnsPulledBlend ? boundOutput(forward(end, 0)) : 0;
    const local: f32 = scoresLocally || learns ? forward(end, span) : 0;
    const localScore = localLinear + ((shareOf(LOCAL_BLEND) * boundOutput(local)) as f64);
    const score = scoresLocally ? localScore : pulledLinear + ((servedShare * pulled) as f64);
    setScore(row, center + scale * score);
    if (!learns) continue;

    examples++;
    // The network learns as if its share were 1, so that it can earn a share back.
    const error = errorOf(row, localLinear + (local as f64), loss, isNormalized, center, scale);
    learnNetwork(end, error, damping * rate, beta, damping);
    if (learnsLocalBlend) {
      const localError = errorOf(row, localScore, loss, isNormalized, center, scale);
      learnShare(LOCAL_BLEND, localError, boundOutput(local), LOCAL_SHARE_RATE);
    }
    if (learnsPulledBlend) {
      const blended = pulledLinear + ((shareOf(PULLED_BLEND) * pulled) as f64);
      learnShare(PULLED_BLEND, errorOf(row, blended, loss, isNormalized, center, scale), pulled, blendRate);
    }
  }
  if (rate > 0) pushPulledBlend(examples as f32, rate, beta, concurrency);
  return examples;
}
