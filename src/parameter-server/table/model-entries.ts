import { floatsOf } from '../../base/vectors.js';
import { HEAD_WIDTH, type Shape, weightPlaces, widthOf } from '../../learning/key-layout.js';
import { KeyEntry } from '../../learning/model-file.js';
import type { GroupRule } from '../../learning/optimizers/groups.js';
import type { Optimizer } from '../../learning/optimizers/optimizer.js';
import type { TableSegment } from './segment.js';
import { COUNT, SCALE, SEEN, STATE } from './slot.js';

/* Converts between a table's slots, which hold optimiser state, and a model file's entries, which hold weights. */

export interface SlotFormat {
  optimizer: Optimizer;
  groups: GroupRule | undefined;
  shape: Shape | undefined;
  entryWords: number;
}

export function entriesOf(
  { words, floats, width, size }: TableSegment,
  { optimizer, groups, entryWords }: SlotFormat,
): Int32Array {
  const entries = new Int32Array(size * entryWords);
  const numbers = floatsOf(entries);
  for (let at = 0, to = 0; at < words.length; at += width) {
    if (words[at + 1] === 0) continue;
    entries[to + KeyEntry.high] = words[at];
    entries[to + KeyEntry.low] = words[at + 1];
    entries[to + KeyEntry.count] = words[at + COUNT];
    numbers[to + KeyEntry.scale] = floats[at + SCALE];
    numbers[to + KeyEntry.weight] = optimizer.weight(floats, at + STATE);
    numbers[to + KeyEntry.accumulator] = floats[at + STATE + 1];
    groups?.read(floats, at + STATE, numbers, to + KeyEntry.words);
    to += entryWords;
  }
  return entries;
}

/** Returns slots of `width` words, which were last used when the retention clock read `clock`. */
export function slotsOf(
  entries: Int32Array,
  width: number,
  clock: number,
  { optimizer, groups, entryWords }: SlotFormat,
): Int32Array {
  const numbers = floatsOf(entries);
  const slots = new Int32Array((entries.length / entryWords) * width);
  const floats = floatsOf(slots);
  for (let from = 0, at = 0; from < entries.length; from += entryWords, at += width) {
    slots[at] = entries[from + KeyEntry.high];
    slots[at + 1] = entries[from + KeyEntry.low];
    slots[at + COUNT] = entries[from + KeyEntry.count];
    slots[at + SEEN] = clock;
    floats[at + SCALE] = numbers[from + KeyEntry.scale];
    optimizer.seed(floats, at + STATE, numbers[from + KeyEntry.weight], numbers[from + KeyEntry.accumulator]);
    groups?.write(floats, at + STATE, numbers, from + KeyEntry.words);
  }
  return slots;
}

/** Counts the keys with any weight other than 0. */
export function nonzeroIn({ words, floats, width }: TableSegment, { optimizer, groups, shape }: SlotFormat): number {
  const pulled = new Float32Array(widthOf(shape));
  const others = weightPlaces(shape).subarray(1);
  const hasFurtherWeight = (state: number): boolean => {
    groups?.read(floats, state, pulled, HEAD_WIDTH);
    return others.some((place) => pulled[place] !== 0);
  };
  let nonzero = 0;
  // An empty slot has a weight of 0, so the loop needs no branch on whether a slot is in use.
  for (let at = 0; at < words.length; at += width) {
    const isWeighted = +(Math.fround(optimizer.weight(floats, at + STATE)) !== 0);
    nonzero += groups && !isWeighted && words[at + 1] !== 0 ? +hasFurtherWeight(at + STATE) : isWeighted;
  }
  return nonzero;
}
