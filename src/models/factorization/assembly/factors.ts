// One batch of a factor model: the linear model's pass, with interactions added to the score.

import {
  FEATURE,
  FIELD,
  groupBytes,
  learnGroup,
  listActives,
  slopeAlong,
  span,
  VALUE,
} from '../../../learning/assembly/factor-rows';
import { finite, setScore } from '../../../learning/assembly/groups';
import { dot, learnWeights } from '../../../learning/assembly/linear';
import { errorOf } from '../../../learning/assembly/loss';
import { actives, intAt, labels, partials, presentFields, shares, starts } from '../../../records/assembly/memory';
import { listFields } from './fields';
import { fieldAware, multiView, pairwise } from './interactions';

const FM: u32 = 0;
const MVM: u32 = 1;

function interactions(kind: u32, end: usize, copy: usize, fieldCount: usize): f64 {
  if (kind === FM) return pairwise(end, copy) as f64;
  return (kind === MVM ? multiView(end, copy, fieldCount) : fieldAware(end, copy, fieldCount)) as f64;
}

function learnFactors(
  kind: u32,
  end: usize,
  fieldCount: usize,
  error: f32,
  step: f32,
  beta: f32,
  concurrency: f32,
): void {
  for (let item = actives; item < end; item += 16) {
    const home = load<usize>(item);
    const value = load<f32>(item, VALUE);
    const gradientScale = error * value;
    if (kind === FM) {
      inline.always(learnGroup(home, partials, gradientScale, gradientScale * value, step, beta, concurrency));
      continue;
    }
    const ownField = load<usize>(item, FIELD);
    if (kind === MVM) {
      inline.always(learnGroup(home, partials + ownField * span, gradientScale, 0, step, beta, concurrency));
      continue;
    }
    for (let otherField: usize = 0; otherField < fieldCount; otherField++) {
      const group = home + load<usize>(otherField << 2, presentFields) * groupBytes;
      const source = partials + (otherField * fieldCount + ownField) * span;
      inline.always(
        learnGroup(
          group,
          source,
          gradientScale,
          otherField === ownField ? gradientScale * value : 0,
          step,
          beta,
          concurrency,
        ),
      );
    }
  }
}

/** Like the linear model's `run`, with a rate and a beta for the factors. */
export function runFactors(
  kind: u32,
  rowCount: usize,
  isBinary: bool,
  loss: u32,
  isNormalized: bool,
  center: f64,
  scale: f64,
  rate: f32,
  beta: f32,
  concurrency: f32,
  scoresLocally: bool,
  factorRate: f32,
  factorBeta: f32,
): void {
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    const activesEnd = inline.always(listActives(first, end));
    const fieldCount: usize = kind === FM ? 0 : listFields(activesEnd);
    const both = inline.always(dot(first, end, isBinary));
    let added = interactions(kind, activesEnd, scoresLocally ? span : 0, fieldCount);
    const linear = scoresLocally ? f64x2.extract_lane(both, 1) : f64x2.extract_lane(both, 0);
    inline.always(setScore(row, center + scale * (linear + added)));
    if (rate === 0 || isNaN(load<f64>(row << 3, labels))) continue;

    if (concurrency > 0 && !scoresLocally) added = interactions(kind, activesEnd, span, fieldCount);
    const local = inline.always(finite(f64x2.extract_lane(both, 1) + added));
    const error = inline.always(errorOf(row, local, loss, isNormalized, center, scale));
    inline.always(learnWeights(first, end, error, isBinary, isNormalized, concurrency * rate, beta, concurrency));
    learnFactors(kind, activesEnd, fieldCount, error, concurrency * factorRate, factorBeta, concurrency);
  }
}

/**
 * Multiplies all of a row's values by `fraction`. Then writes to `shares` each feature's value times the derivative of
 * the interactions with respect to that value. The shares of features without factors are left unchanged.
 */
export function findShares(kind: u32, row: usize, fraction: f32): void {
  const first = (intAt(starts, row) as usize) << 2;
  const end = listActives(first, (intAt(starts, row + 1) as usize) << 2);
  for (let item = actives; item < end; item += 16) store<f32>(item, fraction * load<f32>(item, VALUE), VALUE);
  const fieldCount: usize = kind === FM ? 0 : listFields(end);
  interactions(kind, end, 0, fieldCount);
  for (let item = actives; item < end; item += 16) {
    const home = load<usize>(item);
    const value = load<f32>(item, VALUE);
    const ownField = load<usize>(item, FIELD);
    let share: f32 = 0;
    if (kind === FM) share = slopeAlong(home, partials, value, value * value);
    else if (kind === MVM) share = slopeAlong(home, partials + ownField * span, value, 0);
    else {
      for (let otherField: usize = 0; otherField < fieldCount; otherField++) {
        const group = home + load<usize>(otherField << 2, presentFields) * groupBytes;
        share += slopeAlong(
          group,
          partials + (otherField * fieldCount + ownField) * span,
          value,
          otherField === ownField ? value * value : 0,
        );
      }
    }
    store<f32>(load<usize>(item, FEATURE) - first, finite(share as f64) as f32, shares);
  }
}
