import { isPlaceholder, type MissingValues } from '../../records/features/missing.js';
import { toNumber } from '../../records/features/numbers.js';
import { itemsInCell, MAX_BINNED_POSITIONS } from '../../records/features/vectors.js';
import type { InferredColumn, Scaling } from '../../records/spec.js';
import { MIN_VALUES_FOR_SCALING, robustScaling, shareOf } from './statistics.js';

/* Tells vectors, in which a number's position matters, from sets of ids and other lists, in which it does not. */

/** A spec is sent to every shard and worker, so further positions have no scaling. */
const MAX_SCALED_POSITIONS = 4096;
const POOLED_POSITIONS = 64;
/** Counts, ratings and flags have up to this many levels, and pixels have up to the second number. */
const FEW_LEVELS = 16;
const BYTE_LEVELS = 256;

export interface Vectors {
  column: Pick<InferredColumn, 'positions' | 'whole'>;
  /** False if the lists may be sets of ids. They are then vectors only if the user declares them numeric. */
  areQuantities: boolean;
}

/** Whether a list has a number twice, apart from the padding at its end. */
function hasRepeat(list: number[]): boolean {
  const unpadded = list.slice(0, list.findLastIndex((item) => item !== list.at(-1)) + 2);
  return new Set(unpadded).size < unpadded.length;
}

/** Whether two neighbouring positions hold numbers of quite different sizes, for another reason than sorted ids. */
function positionsDiffer(lists: number[][], positions: Scaling[]): boolean {
  const isSorted = (list: number[]): boolean => list.every((item, at) => at === 0 || item >= list[at - 1]);
  const minDistance = lists.every(isSorted) ? 1.5 : 0.5;
  return positions.slice(1).some(({ center, scale }, before) => {
    const { center: otherCenter, scale: otherScale } = positions[before];
    return scale > 0 && otherScale > 0 && Math.abs(center - otherCenter) > minDistance * (scale + otherScale);
  });
}

function areQuantities(lists: number[][], levels: number[], positions: Scaling[]): boolean {
  if (!levels.every(Number.isInteger)) return true;
  // One negative value may be padding, and many large ones may be hashes.
  const negatives = levels.filter((level) => level < 0);
  if (negatives.length > 1 && negatives.every((level) => level > -(2 ** 20))) return true;
  const repeats = shareOf(lists, hasRepeat);
  if (levels.length <= FEW_LEVELS ? repeats > 0.05 : levels.length <= BYTE_LEVELS && repeats > 0.5) return true;
  return positionsDiffer(lists, positions);
}

function scalingAt(lists: number[][], position: number): Scaling {
  // An embedding's positions are alike, so a few records can scale them all together.
  const isPooled = lists.length < MIN_VALUES_FOR_SCALING && lists[0].length > MAX_BINNED_POSITIONS;
  const numbers = (
    isPooled ? lists.flatMap((list) => list.slice(0, POOLED_POSITIONS)) : lists.map((list) => list[position])
  ).filter(Number.isFinite);
  if (numbers.length < MIN_VALUES_FOR_SCALING) return { center: 0, scale: 0 };
  return robustScaling(numbers);
}

/** Takes a column's values in each record. It returns undefined unless they are lists of numbers, nearly all of one length. */
export function inferVectors(records: string[][], missing: MissingValues): Vectors | undefined {
  if (!records.some((values) => values.length > 1 || /^[[{]/.test(values[0]))) return undefined;
  const isMissing = (text: string): boolean => missing.has(text) || isPlaceholder(text);
  const texts = records
    .map((values) => (values.length === 1 && itemsInCell(values[0])) || values)
    .filter((list) => !list.every(isMissing));
  const length = texts.map((list) => list.length).sort((a, b) => a - b)[texts.length >> 1];
  if (!(length > 1) || shareOf(texts, (list) => list.length === length) < 0.9) return undefined;
  const isNumeric = (list: string[]): boolean => list.every((text) => !Number.isNaN(toNumber(text)) || isMissing(text));
  if (shareOf(texts, isNumeric) < 0.9) return undefined;
  const lists = texts.map((list) => list.map((text) => (missing.has(text) ? Number.NaN : toNumber(text))));
  const positions = Array.from({ length: Math.min(length, MAX_SCALED_POSITIONS) }, (_, at) => scalingAt(lists, at));
  const levels = [...new Set(lists.flat())].filter(Number.isFinite);
  // Pixels and counts are no codes, but a long list may hold one id for each field.
  const mayBeCodes = length <= MAX_BINNED_POSITIONS || levels.length > BYTE_LEVELS;
  const whole = mayBeCodes && levels.every(Number.isInteger);
  return { column: { positions, ...(whole && { whole }) }, areQuantities: areQuantities(lists, levels, positions) };
}
