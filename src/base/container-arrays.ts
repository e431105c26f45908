import { type Frame, Frames } from './container.js';
import { bytesOf } from './vectors.js';

const TYPES = { Uint8Array, Int32Array, Float32Array, Float64Array };
const FRAME_BYTES = 8 << 20;

type TypedArray = Uint8Array | Int32Array | Float32Array | Float64Array;
/** Replaces a typed array in a header's JSON. The array's bytes follow in later frames. */
type Placeholder = { $array: keyof typeof TYPES; length: number };

/** Encodes a header that contains typed arrays: one frame of JSON, and then each array's bytes in order. */
export function* framesWithArrays(header: object): Iterable<Frame> {
  const arrays: TypedArray[] = [];
  const text = JSON.stringify(header, function (this: Record<string, unknown>, key, value: unknown) {
    const found = Object.entries(TYPES).find(([, Type]) => this[key] instanceof Type);
    if (!found) return value;
    const array = this[key] as TypedArray;
    arrays.push(array);
    return { $array: found[0], length: array.length };
  });
  yield { kind: Frames.header, payload: Buffer.from(text) };
  for (const bytes of arrays.map(bytesOf))
    for (let at = 0; at < bytes.length; at += FRAME_BYTES)
      yield { kind: Frames.array, payload: bytes.subarray(at, at + FRAME_BYTES) };
}

/** Decodes a header that `framesWithArrays` wrote, and fills its arrays from the frames that follow. */
export async function withArrays<Header>(first: Frame, rest: AsyncIterable<Frame>): Promise<Header> {
  const unfilled: Uint8Array[] = [];
  const header = JSON.parse(new TextDecoder().decode(first.payload), (_, value: Partial<Placeholder> | null) => {
    if (!value?.$array) return value;
    const array = new TYPES[value.$array](value.length ?? 0);
    if (array.length > 0) unfilled.push(bytesOf(array));
    return array;
  });
  for await (const { kind, payload } of rest) {
    if (kind !== Frames.array) continue;
    unfilled[0].set(payload);
    unfilled[0] = unfilled[0].subarray(payload.length);
    if (unfilled[0].length === 0) unfilled.shift();
  }
  return header;
}
