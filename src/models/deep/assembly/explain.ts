// Divides the network's part of a score among a row's features. Each product is split equally between its two features.
// Each unit passes on its input's parts in proportion, at the mean slope between the empty row and this one, which is
// the rescale rule of DeepLIFT (Shrikumar et al., 2017). The parts therefore add up exactly.
import { FEATURE, span, VALUE } from '../../../learning/assembly/factor-rows';
import { sumOfLanes } from '../../../learning/assembly/groups';
import { actives, floatAt, intAt, shares, starts } from '../../../records/assembly/memory';
import { SCALARS, UNITS, unitHome } from './dense-keys';
import {
  addBackward,
  BIAS,
  BY_PRODUCTS,
  BY_SUMS,
  forward,
  isStarted,
  listEmbedded,
  OUTPUT_WEIGHT,
  SUMS,
  startBackward,
  UNIT_INPUTS,
} from './network';
import { boundOutput, PULLED_BLEND, shareOf } from './share';

function meanRectifierSlope(from: f32, to: f32): f32 {
  if (from === to) return f32(from > 0);
  return (max<f32>(0, to) - max<f32>(0, from)) / (to - from);
}

/**
 * Writes the part of each feature that has an embedding to `shares`, and returns the part that an empty row has too.
 * Call it after `runNetwork`.
 */
export function explainNetwork(row: usize): f32 {
  const end = listEmbedded(row);
  const output = forward(end, 0);
  const weight = shareOf(PULLED_BLEND) * (output === 0 ? 1 : boundOutput(output) / output);
  let baseline: f32 = 0;
  startBackward();
  for (let unit: usize = 0; unit < UNITS; unit++) {
    if (!isStarted(unit)) continue;
    const bias = floatAt(unitHome(unit, SCALARS), BIAS);
    const outputWeight = floatAt(unitHome(unit, SCALARS), OUTPUT_WEIGHT);
    baseline += outputWeight * max<f32>(0, bias);
    addBackward(unit, 0, outputWeight * meanRectifierSlope(bias, floatAt(UNIT_INPUTS, unit)));
  }
  const first = (intAt(starts, row) as usize) << 2;
  for (let item = actives; item < end; item += 16) {
    let total = f32x4.splat(0);
    for (let at: usize = 0; at < span; at += 16) {
      const term = f32x4.mul(v128.load32_splat(item, VALUE), v128.load(load<usize>(item) + at));
      const halfOfOthers = f32x4.mul(f32x4.splat(0.5), f32x4.sub(v128.load(at, SUMS), term));
      const slope = f32x4.add(v128.load(at, BY_SUMS), f32x4.mul(v128.load(at, BY_PRODUCTS), halfOfOthers));
      total = f32x4.add(total, f32x4.mul(term, slope));
    }
    store<f32>(load<usize>(item, FEATURE) - first, weight * inline.always(sumOfLanes(total)), shares);
  }
  return weight * baseline;
}
