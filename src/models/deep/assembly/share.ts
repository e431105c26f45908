// The deep model is a blend of two members: the linear model, and the linear model plus the network. Its score is
// therefore the linear score plus the second member's share of the network's output.
import { BLEND_BYTES, learnBlend, MAX_MEMBERS } from '../../../learning/assembly/blend';
import { matchLocalPass, span } from '../../../learning/assembly/factor-rows';
import { clamp } from '../../../learning/assembly/loss';
import { floatAt, setFloat } from '../../../records/assembly/memory';
import { shareHome } from './dense-keys';
import { NETWORK_END } from './network';

const MEMBERS: usize = 2;

/** This blend is served, and learns from the scores as pulled. */
export const PULLED_BLEND: usize = NETWORK_END;
/** This blend learns from a backtest's local scores. It starts each batch as a copy of the other. */
export const LOCAL_BLEND: usize = PULLED_BLEND + BLEND_BYTES;
const SLOPES: usize = LOCAL_BLEND + BLEND_BYTES;

// The first two factors of the share's key hold the share, and the square root of the blend's accumulator.
const SHARE: usize = 0;
const ROOT: usize = 1;
/** This is well within the bound that a shard puts on factors. */
const MAX_ROOT: f32 = 1000;

/** The network's output grows with the square of a row's length, so one unusual row could otherwise get any score. */
const MAX_OUTPUT: f32 = 8;

export function boundOutput(output: f32): f32 {
  return clamp<f32>(output, MAX_OUTPUT);
}

export function shareOf(blend: usize): f32 {
  return floatAt(blend, 1);
}

/** The share is 0 until it has been learned. Concurrent pushes may leave it a little out of range. */
export function loadBlends(): void {
  const home = shareHome();
  // A shard starts the key with random factors, and with an accumulator that each later push raises by 1.
  const isLearned = home !== 0 && floatAt(home + 3 * span, 0) > 1e-20;
  const share: f32 = isLearned ? max<f32>(0, min<f32>(1, floatAt(home, SHARE))) : 0;
  const root: f32 = isLearned ? floatAt(home, ROOT) : 0;
  setFloat(PULLED_BLEND, 0, 1 - share);
  setFloat(PULLED_BLEND, 1, share);
  setFloat(PULLED_BLEND, MAX_MEMBERS, root * root);
  memory.copy(LOCAL_BLEND, PULLED_BLEND, BLEND_BYTES);
}

/** `error` is that of the blend's score. Only the difference between the members' slopes matters. */
export function learnShare(blend: usize, error: f32, output: f32, rate: f64): void {
  setFloat(SLOPES, 0, 0);
  setFloat(SLOPES, 1, error * output);
  learnBlend(blend, SLOPES, MEMBERS, rate);
}

/**
 * Gives the share's key the gradient that moves it to the learned blend. The blend has a step rule of its own, so the
 * key needs this even where the other keys push plain gradients.
 */
export function pushPulledBlend(examples: f32, rate: f32, beta: f32, concurrency: f32): void {
  const home = shareHome();
  if (!home) return;
  setFloat(home + span, SHARE, shareOf(PULLED_BLEND));
  setFloat(home + span, ROOT, min<f32>(MAX_ROOT, sqrt(floatAt(PULLED_BLEND, MAX_MEMBERS))));
  // A shard skips a group whose squared gradients are 0.
  setFloat(home + 3 * span, 1, 1);
  matchLocalPass(home, examples, rate, beta, concurrency);
}
