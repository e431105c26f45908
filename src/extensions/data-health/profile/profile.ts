/*
 * A profile counts the values of each column in a sample of records. Each sampled record has a weight, which is the
 * number of records that it stands for, and every count but `sampled` is a sum of weights.
 */

export type Histogram = Map<number, number>;

export interface ColumnCounts {
  sampled: number;
  records: number;
  /** The records that have a value. */
  present: number;
  /** The same two counts, for the records with a positive label. */
  positives: number;
  presentInPositives: number;
  /** The categories and words, including those that `values` has dropped. */
  valueCount: number;
  /** Categories and words, by a short hash. Their text is never kept. */
  values: Histogram;
  /** Numbers, by `binOf`. */
  bins: Histogram;
}

export interface Profile {
  sampled: number;
  records: number;
  /** By `ProfiledColumn.key`. */
  columns: Map<string, ColumnCounts>;
}

export const COUNT_FIELDS = ['sampled', 'records', 'present', 'positives', 'presentInPositives', 'valueCount'] as const;
/** The values that a profile keeps, over all its columns. Each column may keep `MIN_VALUES` regardless. */
export const MAX_VALUES = 8192;
const MIN_VALUES = 16;
const LARGEST_BINNED = 2 ** 64;
/** Dropping this many bits of a float leaves eight bins for each doubling. */
const DROPPED_BITS = 20;

const float = new DataView(new ArrayBuffer(4));

/** Bins are in the order of their numbers, and zero has its own. */
export function binOf(value: number): number {
  if (value === 0) return 0;
  float.setFloat32(0, Math.max(1 / LARGEST_BINNED, Math.min(LARGEST_BINNED, Math.abs(value))));
  return Math.sign(value) * (float.getUint32(0) >>> DROPPED_BITS);
}

/** Returns the edge of a bin that is nearer to zero. */
export function edgeOf(bin: number): number {
  float.setUint32(0, Math.abs(bin) << DROPPED_BITS);
  return Math.sign(bin) * float.getFloat32(0);
}

export const emptyProfile = (): Profile => ({ sampled: 0, records: 0, columns: new Map() });

export const emptyCounts = (): ColumnCounts => ({
  sampled: 0,
  records: 0,
  present: 0,
  positives: 0,
  presentInPositives: 0,
  valueCount: 0,
  values: new Map(),
  bins: new Map(),
});

export function countsIn({ columns }: Profile, key: string): ColumnCounts {
  const counts = columns.get(key) ?? emptyCounts();
  columns.set(key, counts);
  return counts;
}

export function increase(histogram: Histogram, key: number, weight: number): void {
  histogram.set(key, (histogram.get(key) ?? 0) + weight);
}

export function totalOf(histogram: Histogram): number {
  let total = 0;
  for (const weight of histogram.values()) total += weight;
  return total;
}

function addCounts(sum: ColumnCounts, counts: ColumnCounts): void {
  for (const field of COUNT_FIELDS) sum[field] += counts[field];
  for (const [value, weight] of counts.values) increase(sum.values, value, weight);
  for (const [bin, weight] of counts.bins) increase(sum.bins, bin, weight);
}

export function addProfile(sum: Profile, profile: Profile): void {
  sum.sampled += profile.sampled;
  sum.records += profile.records;
  for (const [key, counts] of profile.columns) addCounts(countsIn(sum, key), counts);
}

/** Returns one column's counts over several profiles. */
export function sumOfColumn(profiles: Profile[], key: string): ColumnCounts {
  const sum = emptyCounts();
  for (const counts of profiles.flatMap(({ columns }) => columns.get(key) ?? [])) addCounts(sum, counts);
  return sum;
}

export function scaleWeights(profile: Profile, factor: number): void {
  profile.records *= factor;
  for (const counts of profile.columns.values()) {
    for (const field of COUNT_FIELDS) if (field !== 'sampled') counts[field] *= factor;
    for (const histogram of [counts.values, counts.bins])
      for (const [key, weight] of histogram) histogram.set(key, weight * factor);
  }
}

function valuesKept({ columns }: Profile, perColumn: number): number {
  let total = 0;
  for (const { values } of columns.values()) total += Math.min(values.size, perColumn);
  return total;
}

/** Drops the rarest values of the columns that have the most. It does nothing until there are over `tolerated`. */
export function dropRareValues(profile: Profile, tolerated = MAX_VALUES): void {
  if (valuesKept(profile, Infinity) <= tolerated) return;
  let perColumn = MAX_VALUES;
  while (perColumn > MIN_VALUES && valuesKept(profile, perColumn) > MAX_VALUES) perColumn /= 2;
  for (const counts of profile.columns.values()) {
    if (counts.values.size <= perColumn) continue;
    const commonestFirst = [...counts.values].sort((a, b) => b[1] - a[1]);
    counts.values = new Map(commonestFirst.slice(0, perColumn));
  }
}
