import { setImmediate as nextTurn } from 'node:timers/promises';
import { floatsOf } from '../base/vectors.js';
import { BIAS_KEY, formatKey, type Key } from '../records/features/hash.js';
import { NameList, piecesOf } from '../records/features/names.js';
import type { ModelSpec } from '../records/spec.js';
import { leadingWeight, PINNED_SCALE } from './key-layout.js';
import type { Model, StrongFeature } from './model.js';
import { Entry, entryWords } from './model-file.js';
import { modelDefinitionOf, shapeOf } from './model-type.js';

export const isBias = (high: number, low: number): boolean => high === BIAS_KEY.high && low === BIAS_KEY.low;

/** A stored weight and scale, in the units of the user's labels and values. */
export function inUserUnits(
  { target }: ModelSpec,
  weight: number,
  scale: number,
): Pick<StrongFeature, 'weight' | 'effect'> {
  return { weight: (target.scale * weight) / scale, effect: target.scale * weight };
}

/** The class whose weight `leadingWeight` has given. `from` is where a key's groups start. */
export function classOf(
  { classes }: ModelSpec,
  weight: number,
  floats: Float32Array,
  from: number,
): string | undefined {
  // The first class has the key's own weight, and each other one a group of a weight and its accumulator.
  return classes?.find((_, index) => index > 0 && floats[from + 2 * (index - 1)] === weight) ?? classes?.[0];
}

export const byStrength = (a: StrongFeature, b: StrongFeature): number =>
  Math.abs(b.effect) - Math.abs(a.effect) || (a.key < b.key ? -1 : 1);

/** A model's names by key. The bias has one whatever the dictionary holds. */
export async function namesOf(model: Model): Promise<(high: number, low: number) => string | undefined> {
  const lookup = new NameList((await model.names?.()) ?? new Uint8Array(0)).lookup();
  return (high, low) => (isBias(high, low) ? '(bias)' : lookup(high, low));
}

/** The features with the largest effects, the largest first. The bias is no feature. */
export async function strongestOf(model: Model, most: number): Promise<StrongFeature[]> {
  const { strongest } = modelDefinitionOf(model.spec.type);
  if (strongest) return strongest(model, most);
  let found: (StrongFeature & Key)[] = [];
  let least = Number.MIN_VALUE;
  const words = entryWords(model.spec);
  const shape = shapeOf(model.spec);
  for await (const block of model.blocks) {
    const numbers = floatsOf(block);
    for (let at = 0; at < block.length; at += words) {
      const weight = leadingWeight(shape, numbers[at + Entry.weight], numbers, at + Entry.words);
      if (Math.abs(model.spec.target.scale * weight) < least || numbers[at + Entry.scale] === PINNED_SCALE) continue;
      const high = block[at + Entry.high];
      const low = block[at + Entry.low];
      if (isBias(high, low)) continue;
      const sizes = inUserUnits(model.spec, weight, numbers[at + Entry.scale]);
      found.push({
        key: formatKey(high, low),
        high,
        low,
        ...sizes,
        class: classOf(model.spec, weight, numbers, at + Entry.words),
        count: block[at + Entry.count] >>> 0,
      });
    }
    found = found.sort(byStrength).slice(0, most);
    least = Math.abs(found[most - 1]?.effect ?? least);
  }
  const lows = new Set(found.map(({ low }) => low));
  const kept: Uint8Array[] = [];
  for (const piece of piecesOf((await model.names?.()) ?? new Uint8Array(0))) {
    const list = new NameList(piece);
    kept.push(list.filter((at) => lows.has(list.keys[2 * at + 1])));
    // A server does this for its status page, between requests.
    await nextTurn();
  }
  const nameOf = new NameList(Buffer.concat(kept)).lookup();
  return found.map(({ high, low, ...feature }) => ({ name: nameOf(high, low), ...feature }));
}
