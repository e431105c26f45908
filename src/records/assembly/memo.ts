// Remembers what the host made of a column's value: a label, a boolean, a token for "no value", a price with its
// currency. Such values have many spellings but repeat often, so the kernel needs no rules for them.
import { padded } from './bytes';
import { UNUSUAL } from './categories';
import { crossedEnd, markForCrosses } from './crosses';
import { addKeyed } from './hash';
import { fields, floatAt, intAt, keys, MEMO_ENTRIES, memoEntries, memoSlots, values } from './memory';
import { Node } from './nodes';

/** A code, a magnitude, a step and a standard score. */
export const MAX_FEATURES_OF_VALUE: usize = 4;
const MAX_TEXT_BYTES: usize = 32;
const ENTRY_BYTES: usize = 128;
/** The table of slots is at most half full. A slot holds the number of an entry, from 1, in two bytes. */
const SLOT_MASK: usize = 4 * MEMO_ENTRIES - 2;

/** The features follow these fields. */
@unmanaged
class Entry {
  textStart: v128;
  textRest: v128;
  node: Node;
  length: usize;
  featureCount: usize;
  /** How many of the first features take part in crosses. */
  crossedCount: usize;
  label: f64;
}

@unmanaged
class Feature {
  key: u64;
  field: u32;
  value: f32;
}

let entryCount: usize = 0;
/** The label of the latest entry that was recalled, or NaN. */
export let recalledLabel: f64 = 0;

function entryAt(number: usize): Entry {
  return changetype<Entry>(memoEntries + (number - 1) * ENTRY_BYTES);
}

function featureOf(entry: Entry, index: usize): Feature {
  return changetype<Feature>(changetype<usize>(entry) + offsetof<Entry>() + index * offsetof<Feature>());
}

function textStartOf(start: usize, length: usize): v128 {
  return inline.always(padded(start, min<usize>(length, 16)));
}

function textRestOf(start: usize, length: usize): v128 {
  return inline.always(padded(start + 16, max<usize>(length, 16) - 16));
}

/** Returns the address of the slot that has a value's entry, or of the empty one where it belongs. */
function slotOf(node: Node, start: usize, length: usize): usize {
  const textStart = inline.always(textStartOf(start, length));
  const textRest = inline.always(textRestOf(start, length));
  const folded = v128.xor(textStart, i64x2.shl(textRest, 3));
  let hash = (i64x2.extract_lane(folded, 0) + (changetype<usize>(node) as u64) * 0x9e3779b1) * 0x2545f4914f6cdd1d;
  hash = (rotl<u64>(hash, 23) ^ i64x2.extract_lane(folded, 1)) * 0x2545f4914f6cdd1d;
  let slot = ((hash >>> 48) as usize) & SLOT_MASK;
  for (; load<u16>(slot, memoSlots); slot = (slot + 2) & SLOT_MASK) {
    const entry = inline.always(entryAt(load<u16>(slot, memoSlots)));
    if (v128.any_true(v128.or(v128.xor(entry.textStart, textStart), v128.xor(entry.textRest, textRest)))) continue;
    if (entry.node === node && entry.length === length) break;
  }
  return memoSlots + slot;
}

export function clearMemo(): void {
  if (entryCount) memory.fill(memoSlots, 0, 4 * MEMO_ENTRIES);
  entryCount = 0;
}

/** Adds the features that a value had before. categories.ts explains the arguments and the result. */
export function recall(size: usize, node: Node, start: usize, length: usize): usize {
  if (length > MAX_TEXT_BYTES) return UNUSUAL;
  const number = load<u16>(inline.always(slotOf(node, start, length))) as usize;
  if (!number) return UNUSUAL;
  const entry = inline.always(entryAt(number));
  for (let index: usize = 0; index < entry.featureCount; index++) {
    const feature = inline.always(featureOf(entry, index));
    store<u64>((size + index) << 3, feature.key, keys);
    addKeyed(size + index, feature.field, feature.value);
  }
  const crossedCount = entry.crossedCount;
  inline.always(markForCrosses(node, size, size + crossedCount));
  recalledLabel = entry.label;
  return size + entry.featureCount;
}

/** Stores that a value gave a label, and the features from `first` up to `end`. A full table starts again. */
export function remember(node: Node, start: usize, length: usize, first: usize, end: usize, label: f64): void {
  if (length > MAX_TEXT_BYTES || end - first > MAX_FEATURES_OF_VALUE) return;
  if (entryCount === MEMO_ENTRIES) clearMemo();
  const slot = slotOf(node, start, length);
  entryCount++;
  store<u16>(slot, entryCount);
  const entry = entryAt(entryCount);
  entry.textStart = textStartOf(start, length);
  entry.textRest = textRestOf(start, length);
  entry.node = node;
  entry.length = length;
  entry.featureCount = end - first;
  entry.crossedCount = max(crossedEnd, first) - first;
  entry.label = label;
  for (let index: usize = 0; index < end - first; index++) {
    const feature = featureOf(entry, index);
    feature.key = load<u64>((first + index) << 3, keys);
    feature.field = intAt(fields, first + index);
    feature.value = floatAt(values, first + index);
  }
}
