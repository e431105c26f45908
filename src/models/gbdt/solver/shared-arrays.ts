interface ArrayType<View> {
  new (buffer: SharedArrayBuffer): View;
  BYTES_PER_ELEMENT: number;
}

/** A zeroed array that passes between threads without a copy. */
export const sharedArray = <View>(Type: ArrayType<View>, length: number): View =>
  new Type(new SharedArrayBuffer(Type.BYTES_PER_ELEMENT * length));

/** Returns the start of each of `count` consecutive runs, followed by the end of the last run. */
export function startsOf(count: number, lengthOf: (index: number) => number): Int32Array {
  const starts = sharedArray(Int32Array, count + 1);
  for (let index = 0; index < count; index++) starts[index + 1] = starts[index] + lengthOf(index);
  return starts;
}

/** From `from` up to, but excluding, `to`. */
export interface IndexRange {
  from: number;
  to: number;
}

/** Divides `count` items into nearly equal ranges, and returns the range at `index`. */
export const partOf = (count: number, index: number, parts: number): IndexRange => ({
  from: Math.floor((count * index) / parts),
  to: Math.floor((count * (index + 1)) / parts),
});
