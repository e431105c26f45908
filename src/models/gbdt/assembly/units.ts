// Gradients are whole numbers, so that a sum is the same however it was divided among workers. A cell, of one row or of
// one bin, is two 64-bit lanes: the gradient, and the Hessian above the count of rows.

export let gradientUnit: f64 = 1;
export let hessianUnit: f64 = 1;
export let countBits: i64 = 0;

export function setUnits(gradient: f64, hessian: f64, bits: i32): void {
  gradientUnit = gradient;
  hessianUnit = hessian;
  countBits = bits;
}

export function rowsOf(lane: i64): i64 {
  return lane & (((1 as i64) << countBits) - 1);
}

/** Writes gradient, Hessian and rows as three doubles, which hold them exactly. */
export function storeSums(to: usize, gradient: i64, lane: i64): void {
  store<f64>(to, gradient as f64);
  store<f64>(to, (lane >> countBits) as f64, 8);
  store<f64>(to, rowsOf(lane) as f64, 16);
}
