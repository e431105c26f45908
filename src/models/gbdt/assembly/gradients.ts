import { countBits, gradientUnit, hessianUnit, storeSums } from './units';

const SQUARED = 0;
const LOGISTIC = 1;

/** The logarithm of each row's sum of odds. `scores` has one class after another. */
export function setNormalizers(normalizers: usize, scores: usize, rows: usize, stride: usize, classes: usize): void {
  for (let row: usize = 0; row < rows; row++) {
    let largest = load<f64>(scores + (row << 3));
    for (let at: usize = 1; at < classes; at++) largest = max(largest, load<f64>(scores + ((at * stride + row) << 3)));
    let odds: f64 = 0;
    for (let at: usize = 0; at < classes; at++)
      odds += Math.exp(load<f64>(scores + ((at * stride + row) << 3)) - largest);
    store<f64>(normalizers + (row << 3), largest + Math.log(odds));
  }
}

/** Fills each row's cell. `chosen` is the label that counts as positive, and `reach` bounds a residual. */
export function setGradients(
  cells: usize,
  rows: usize,
  loss: i32,
  scores: usize,
  labels: usize,
  weights: usize,
  normalizers: usize,
  chosen: f64,
  curvature: f64,
  reach: f64,
): void {
  const perGradient = 1 / gradientUnit;
  const perHessian = curvature / hessianUnit;
  for (let row: usize = 0; row < rows; row++) {
    const score = load<f64>(scores + (row << 3));
    const label = load<f64>(labels + (row << 3));
    const weight = load<f32>(weights + (row << 2)) as f64;
    let gradient: f64;
    let hessian: f64 = 1;
    if (loss === SQUARED) gradient = max(-reach, min(reach, score - label));
    else {
      const chance =
        loss === LOGISTIC
          ? 1 / (1 + inline.always(Math.exp(-score)))
          : Math.exp(score - load<f64>(normalizers + (row << 3)));
      gradient = chance - ((label === chosen) as i32 as f64);
      hessian = chance * (1 - chance);
    }
    store<i64>(cells + (row << 4), nearest(weight * gradient * perGradient) as i64);
    store<i64>(cells + (row << 4), ((ceil(weight * hessian * perHessian) as i64) << countBits) | 1, 8);
  }
}

export function sumGradients(sums: usize, cells: usize, order: usize, count: usize): void {
  let total = i64x2.splat(0);
  for (let at: usize = 0; at < count; at++)
    total = i64x2.add(total, v128.load(cells + (load<usize>(order + (at << 2)) << 4)));
  storeSums(sums, i64x2.extract_lane(total, 0), i64x2.extract_lane(total, 1));
}
