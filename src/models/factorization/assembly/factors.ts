// One batch of a factor model: the linear model's pass, with interactions added to the score.

import { finite, setScore } from '../../../learning/assembly/groups';
import { dot, errorOf, learnWeights } from '../../../learning/assembly/linear';
import { actives, intAt, labels, partials, presentFields, shares, starts } from '../../../records/assembly/memory';
import {
  FEATURE,
  FIELD,
  groupBytes,
  learnGroup,
  listActives,
  listFields,
  slopeAlong,
  span,
  VALUE,
} from './factor-rows';
import { fieldAware, multiView, pairwise } from './interactions';

const FM: u32 = 0;
const MVM: u32 = 1;

function interactions(kind: u32, end: usize, copy: usize, fieldCount: usize): f64 {
  if (kind === FM) return pairwise(end, copy) as f64;
  return (kind === MVM ? multiView(end, copy, fieldCount) : fieldAware(end, copy, fieldCount)) as f64;
}

function learnFactors(kind: u32, end: usize, fieldCount: usize, error: f32, step: f32, beta: f32, among: f32): void {
  for (let item = actives; item < end; item += 16) {
    const home = load<usize>(item);
    const value = load<f32>(item, VALUE);
    const by = error * value;
    if (kind === FM) {
      inline.always(learnGroup(home, partials, by, by * value, step, beta, among));
      continue;
    }
    const own = load<usize>(item, FIELD);
    if (kind === MVM) {
      inline.always(learnGroup(home, partials + own * span, by, 0, step, beta, among));
      continue;
    }
    for (let other: usize = 0; other < fieldCount; other++) {
      const group = home + load<usize>(other << 2, presentFields) * groupBytes;
      const source = partials + (other * fieldCount + own) * span;
      inline.always(learnGroup(group, source, by, other === own ? by * value : 0, step, beta, among));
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
  factorRate: f32,
  factorBeta: f32,
): void {
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    const listed = inline.always(listActives(first, end));
    const fieldCount: usize = kind === FM ? 0 : listFields(listed);
    const both = inline.always(dot(first, end, isBinary));
    let added = interactions(kind, listed, 0, fieldCount);
    inline.always(setScore(row, center + scale * (f64x2.extract_lane(both, 0) + added)));
    if (rate === 0 || isNaN(load<f64>(row << 3, labels))) continue;

    if (concurrency > 0) added = interactions(kind, listed, span, fieldCount);
    const local = inline.always(finite(f64x2.extract_lane(both, 1) + added));
    const error = inline.always(errorOf(row, local, loss, isNormalized, center, scale));
    inline.always(learnWeights(first, end, error, isBinary, isNormalized, concurrency * rate, beta, concurrency));
    learnFactors(kind, listed, fieldCount, error, concurrency * factorRate, factorBeta, concurrency);
  }
}

/**
 * With all of a row's values multiplied by `reach`, it puts in `shares` each feature's value times the interactions'
 * derivative by that value. Features without factors are left as they are.
 */
export function findShares(kind: u32, row: usize, reach: f32): void {
  const first = (intAt(starts, row) as usize) << 2;
  const end = listActives(first, (intAt(starts, row + 1) as usize) << 2);
  for (let item = actives; item < end; item += 16) store<f32>(item, reach * load<f32>(item, VALUE), VALUE);
  const fieldCount: usize = kind === FM ? 0 : listFields(end);
  interactions(kind, end, 0, fieldCount);
  for (let item = actives; item < end; item += 16) {
    const home = load<usize>(item);
    const value = load<f32>(item, VALUE);
    const own = load<usize>(item, FIELD);
    let share: f32 = 0;
    if (kind === FM) share = slopeAlong(home, partials, value, value * value);
    else if (kind === MVM) share = slopeAlong(home, partials + own * span, value, 0);
    else {
      for (let other: usize = 0; other < fieldCount; other++) {
        const group = home + load<usize>(other << 2, presentFields) * groupBytes;
        share += slopeAlong(
          group,
          partials + (other * fieldCount + own) * span,
          value,
          other === own ? value * value : 0,
        );
      }
    }
    store<f32>(load<usize>(item, FEATURE) - first, finite(share as f64) as f32, shares);
  }
}
