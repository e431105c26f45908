// Puts a decimal point among digits that have been written.
import { POINT, writeByte, ZERO } from './text';

/** Moves text to a higher address. */
export function shiftRight(start: usize, length: usize, distance: usize): void {
  for (let left = (length + 15) & ~15; left > 0; left -= 16)
    v128.store(start + distance + left - 16, v128.load(start + left - 16));
}

/** Returns where digits end without their trailing zeros. It keeps the first digit. */
export function withoutTrailingZeros(start: usize, end: usize): usize {
  let stop = end;
  while (stop > start + 1 && load<u8>(stop - 1) === ZERO) stop--;
  return stop;
}

function fillWithZeros(start: usize, end: usize): void {
  for (let at = start; at < end; at++) store<u8>(at, ZERO);
}

/** Rewrites some digits as the number that has `wholeDigits` of them before its point, and returns its end. */
export function placePoint(start: usize, end: usize, wholeDigits: i32): usize {
  const stop = withoutTrailingZeros(start, end);
  if (wholeDigits <= 0 && load<u8>(start) !== ZERO) {
    const distance = (2 - wholeDigits) as usize;
    shiftRight(start, stop - start, distance);
    fillWithZeros(start, start + distance);
    store<u8>(start + 1, POINT);
    return stop + distance;
  }
  const point = start + max(wholeDigits, 1);
  if (point >= stop) {
    fillWithZeros(stop, point);
    return writeByte(writeByte(point, POINT), ZERO);
  }
  shiftRight(point, stop - point, 1);
  store<u8>(point, POINT);
  return stop + 1;
}
