import { type ColumnCounts, edgeOf, type Histogram, totalOf } from '../profile/profile.js';

/** In a distance between categories, the values that are rarer than this on both sides count as one value. */
const COMMON_SHARE = 0.01;

export const presentShare = ({ present, records }: ColumnCounts): number => present / records;

/** A namespace has a name for each of its numbers, so it is not numeric. */
export const isNumeric = ({ bins, valueCount }: ColumnCounts): boolean => totalOf(bins) > valueCount;

/** Estimates how many of the sampled records had a value. */
export const sampledValues = (counts: ColumnCounts): number =>
  counts.records > 0 ? counts.sampled * presentShare(counts) : 0;

/** Whether the records had categories or words that the counts lack, because they were not sampled or were dropped. */
export function mayLackValues({ sampled, records, values, valueCount }: ColumnCounts): boolean {
  return valueCount > 0 && (records > sampled || totalOf(values) < valueCount);
}

/** Returns the weight of the categories and words that `known` does not have. */
export function unknownWeight({ values, valueCount }: ColumnCounts, known: ColumnCounts): number {
  let weight = valueCount;
  for (const [value, count] of values) if (known.values.has(value)) weight -= count;
  return Math.max(0, weight);
}

/** Returns the share of the values that `known` does not have. For numbers, those are the ones outside its range. */
export function unseenShare(counts: ColumnCounts, known: ColumnCounts): number {
  const unknown = unknownWeight(counts, known);
  if (!isNumeric(known) && !isNumeric(counts)) return unknown / counts.valueCount;
  const least = Math.min(...known.bins.keys());
  const most = Math.max(...known.bins.keys());
  let outside = 0;
  for (const [bin, weight] of counts.bins) if (bin < least || bin > most) outside += weight;
  return (unknown + outside) / (counts.valueCount + totalOf(counts.bins));
}

export function kolmogorovSmirnov(a: Histogram, b: Histogram): number {
  const totalA = totalOf(a);
  const totalB = totalOf(b);
  let gap = 0;
  let largest = 0;
  for (const bin of Float64Array.from(new Set([...a.keys(), ...b.keys()])).sort()) {
    gap += (a.get(bin) ?? 0) / totalA - (b.get(bin) ?? 0) / totalB;
    largest = Math.max(largest, Math.abs(gap));
  }
  return largest;
}

/** A sample cannot tell the distance if every value is rare, as ids are. */
function totalVariation(a: ColumnCounts, b: ColumnCounts): number | undefined {
  const common = new Set<number>();
  for (const { values, valueCount } of [a, b])
    for (const [value, weight] of values) if (weight >= COMMON_SHARE * valueCount) common.add(value);
  if (common.size === 0) return undefined;
  let sum = 0;
  let gapOfRareValues = 0;
  for (const value of common) {
    const gap = (a.values.get(value) ?? 0) / a.valueCount - (b.values.get(value) ?? 0) / b.valueCount;
    sum += Math.abs(gap);
    gapOfRareValues -= gap;
  }
  return (sum + Math.abs(gapOfRareValues)) / 2;
}

/** Returns how far apart the values are, from 0 for the same distribution to 1 for nothing in common. */
export function distance(a: ColumnCounts, b: ColumnCounts): number | undefined {
  if (isNumeric(a) !== isNumeric(b)) return 1;
  return isNumeric(a) ? kolmogorovSmirnov(a.bins, b.bins) : totalVariation(a, b);
}

/** Numbers and their weights, in ascending order. */
export type WeightedNumbers = [value: number, weight: number][];

export function numbersIn({ bins }: ColumnCounts, origin: number): WeightedNumbers {
  return [...bins].sort((a, b) => a[0] - b[0]).map(([bin, weight]) => [origin + edgeOf(bin), weight]);
}

export const weightOf = (numbers: WeightedNumbers): number => numbers.reduce((sum, [, weight]) => sum + weight, 0);

/** Returns NaN if there are no numbers. */
export function quantile(numbers: WeightedNumbers, share: number): number {
  let left = share * weightOf(numbers);
  for (const [value, weight] of numbers) {
    left -= weight;
    if (left <= 0) return value;
  }
  return Number.NaN;
}

/** Returns the absolute values of the numbers other than zero. */
export function magnitudesOf(numbers: WeightedNumbers): WeightedNumbers {
  return numbers
    .filter(([value]) => value !== 0)
    .map(([value, weight]): WeightedNumbers[number] => [Math.abs(value), weight])
    .sort((a, b) => a[0] - b[0]);
}
