interface ArrayType<View> {
  new (buffer: SharedArrayBuffer): View;
  BYTES_PER_ELEMENT: number;
}

/** A zeroed array that passes between threads without a copy. */
export const sharedArray = <View>(Type: ArrayType<View>, length: number): View =>
  new Type(new SharedArrayBuffer(Type.BYTES_PER_ELEMENT * length));

/** Where each of some runs starts when they lie end to end, and then where the last one ends. */
export function startsOf(count: number, lengthOf: (index: number) => number): Int32Array {
  const starts = sharedArray(Int32Array, count + 1);
  for (let index = 0; index < count; index++) starts[index + 1] = starts[index] + lengthOf(index);
  return starts;
}

export interface Span {
  from: number;
  to: number;
}

/** One of some nearly equal parts, which together hold every item. */
export const partOf = (count: number, index: number, parts: number): Span => ({
  from: Math.floor((count * index) / parts),
  to: Math.floor((count * (index + 1)) / parts),
});
