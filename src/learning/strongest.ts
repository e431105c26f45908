import { setImmediate as nextTurn } from 'node:timers/promises';
import { floatsOf } from '../base/vectors.js';
import { BIAS_KEY, formatKey, type Key } from '../records/features/hash.js';
import { NameList, piecesOf } from '../records/features/names.js';
import type { ModelSpec } from '../records/spec.js';
import { leadingWeight, PINNED_SCALE } from './key-layout.js';
import type { Model, StrongFeature } from './model.js';
import { entryWords, KeyEntry } from './model-file.js';
import { modelDefinitionOf, shapeOf } from './model-type.js';
import { isShareKey } from './share-keys.js';

export const isBias = (high: number, low: number): boolean => high === BIAS_KEY.high && low === BIAS_KEY.low;

/** Converts a stored weight and scale to the units of the user's labels and values. */
export function inUserUnits(
  { target }: ModelSpec,
  weight: number,
  scale: number,
): Pick<StrongFeature, 'weight' | 'effect'> {
  return { weight: (target.scale * weight) / scale, effect: target.scale * weight };
}

/** Returns the class whose weight `leadingWeight` chose. `from` is the index at which the key's groups start. */
export function classOf(
  { classes }: ModelSpec,
  weight: number,
  floats: Float32Array,
  from: number,
): string | undefined {
  // The first class has the key's first weight. Each other class has a group of one weight and its accumulator.
  return classes?.find((_, index) => index > 0 && floats[from + 2 * (index - 1)] === weight) ?? classes?.[0];
}

export const byStrength = (a: StrongFeature, b: StrongFeature): number =>
  Math.abs(b.effect) - Math.abs(a.effect) || (a.key < b.key ? -1 : 1);

/** Returns a function that looks up a key's name. The bias always has a name. */
export async function namesOf(model: Model): Promise<(high: number, low: number) => string | undefined> {
  const lookup = new NameList((await model.names?.()) ?? new Uint8Array(0)).lookup();
  return (high, low) => (isBias(high, low) ? '(bias)' : lookup(high, low));
}

/** Returns the features with the largest effects, the largest first. The bias is left out. */
export async function strongestOf(model: Model, limit: number): Promise<StrongFeature[]> {
  const { strongest } = modelDefinitionOf(model.spec.type);
  if (strongest) return strongest(model, limit);
  let found: (StrongFeature & Key)[] = [];
  let threshold = Number.MIN_VALUE;
  const words = entryWords(model.spec);
  const shape = shapeOf(model.spec);
  for await (const block of model.blocks) {
    const floats = floatsOf(block);
    for (let entry = 0; entry < block.length; entry += words) {
      const weight = leadingWeight(shape, floats[entry + KeyEntry.weight], floats, entry + KeyEntry.words);
      if (Math.abs(model.spec.target.scale * weight) < threshold || floats[entry + KeyEntry.scale] === PINNED_SCALE)
        continue;
      const high = block[entry + KeyEntry.high];
      const low = block[entry + KeyEntry.low];
      if (isBias(high, low) || isShareKey(high, low)) continue;
      const sizes = inUserUnits(model.spec, weight, floats[entry + KeyEntry.scale]);
      found.push({
        key: formatKey(high, low),
        high,
        low,
        ...sizes,
        class: classOf(model.spec, weight, floats, entry + KeyEntry.words),
        count: block[entry + KeyEntry.count] >>> 0,
      });
    }
    found = found.sort(byStrength).slice(0, limit);
    threshold = Math.abs(found[limit - 1]?.effect ?? threshold);
  }
  const lows = new Set(found.map(({ low }) => low));
  const kept: Uint8Array[] = [];
  for (const piece of piecesOf((await model.names?.()) ?? new Uint8Array(0))) {
    const list = new NameList(piece);
    kept.push(list.filter((index) => lows.has(list.keys[2 * index + 1])));
    // A server may be ranking features, and must be able to answer requests meanwhile.
    await nextTurn();
  }
  const nameOf = new NameList(Buffer.concat(kept)).lookup();
  return found.map(({ high, low, ...feature }) => ({ name: nameOf(high, low), ...feature }));
}
