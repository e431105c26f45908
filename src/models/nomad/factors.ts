import { type Frame, Frames } from '../../base/container.js';
import { bytesOf } from '../../base/vectors.js';
import type { IdList } from './id-table.js';

/** The users, or the items, of a ratings model. */
export interface Side extends IdList {
  /** The ratings that each had when the model was made. */
  counts: Int32Array;
  /** Each one's bias, and then its factors. */
  rows: Float32Array;
}

export interface FactorFacts {
  rank: number;
  mean: number;
  lowest: number;
  highest: number;
  /** The deviation by which ratings were divided while they were learned, and the share of it that was noise. */
  scale: number;
  noise: number;
}

/** A ratings model. A prediction is mean + both biases + the factors' dot product, kept between lowest and highest. */
export interface Factors extends FactorFacts {
  users: Side;
  items: Side;
  /** The items that each user has rated, end to end, and where each user's end. */
  rated: { items: Int32Array; ends: Int32Array };
}

const TYPES = { Uint8Array, Int32Array, Float32Array, Float64Array };
const FRAME_BYTES = 8 << 20;

type TypedArray = Uint8Array | Int32Array | Float32Array | Float64Array;
/** In a header, it stands for an array whose bytes follow in frames. */
type Placeholder = { $array: keyof typeof TYPES; length: number };

/** A header with typed arrays anywhere in it: JSON first, and then the arrays' bytes in their order there. */
export function* framesWithArrays(header: object, version: number): Iterable<Frame> {
  const arrays: TypedArray[] = [];
  const text = JSON.stringify(header, function (this: Record<string, unknown>, key, value: unknown) {
    const found = Object.entries(TYPES).find(([, Type]) => this[key] instanceof Type);
    if (!found) return value;
    const array = this[key] as TypedArray;
    arrays.push(array);
    return { $array: found[0], length: array.length };
  });
  yield { kind: Frames.header, payload: Buffer.from(text), version };
  for (const bytes of arrays.map(bytesOf))
    for (let at = 0; at < bytes.length; at += FRAME_BYTES)
      yield { kind: Frames.array, payload: bytes.subarray(at, at + FRAME_BYTES) };
}

/** Puts the arrays back into a header, from the frames that follow it. */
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

/** The `most` indices with the highest scores, the highest first. Those that score NaN are left out. */
export function highest(scores: ArrayLike<number>, most: number): number[] {
  const byScore = (a: number, b: number): number => scores[b] - scores[a] || a - b;
  let best: number[] = [];
  let least = -Infinity;
  for (let index = 0; index < scores.length; index++) {
    if (!(scores[index] > least) || best.push(index) < 2 * most + 64) continue;
    best = best.sort(byScore).slice(0, most);
    least = scores[best[most - 1]];
  }
  return best.sort(byScore).slice(0, most);
}
