// Gradients and Hessians are quantised to integers, so that a sum does not depend on how it was divided among workers.
// A cell holds the sums of one row or one bin in two 64-bit lanes. The first is the gradient. The second is packed: the
// Hessian in its high bits, and the row count in its low `countBits`.

export let gradientUnit: f64 = 1;
export let hessianUnit: f64 = 1;
export let countBits: i64 = 0;

export function setUnits(gradient: f64, hessian: f64, bits: i32): void {
  gradientUnit = gradient;
  hessianUnit = hessian;
  countBits = bits;
}

export function rowsOf(packed: i64): i64 {
  return packed & (((1 as i64) << countBits) - 1);
}

/** Writes the gradient, Hessian and row count as three doubles, which represent them exactly. */
export function storeSums(to: usize, gradient: i64, packed: i64): void {
  store<f64>(to, gradient as f64);
  store<f64>(to, (packed >> countBits) as f64, 8);
  store<f64>(to, rowsOf(packed) as f64, 16);
}
