/* Measures of how closely a column and the label go together. */

/** Examples that share a score. */
export interface ScoreGroup {
  score: number;
  positives: number;
  negatives: number;
}

/** Returns the exact AUC of these scores, with half a point for a tie. It is NaN if either class is absent. */
export function aucOf(groups: ScoreGroup[]): number {
  const byScore = new Map<number, ScoreGroup>();
  for (const { score, positives, negatives } of groups) {
    const tied = byScore.get(score) ?? { score, positives: 0, negatives: 0 };
    byScore.set(score, { score, positives: tied.positives + positives, negatives: tied.negatives + negatives });
  }
  let wins = 0;
  let allPositives = 0;
  let lowerNegatives = 0;
  for (const { positives, negatives } of [...byScore.values()].sort((a, b) => a.score - b.score)) {
    wins += positives * (lowerNegatives + negatives / 2);
    allPositives += positives;
    lowerNegatives += negatives;
  }
  return wins / (allPositives * lowerNegatives);
}

const meanOf = (numbers: number[]): number => numbers.reduce((sum, value) => sum + value, 0) / numbers.length;

/** Returns each number's rank minus the mean rank. Equal numbers share the mean of their ranks. */
export function centredRanks(numbers: number[]): number[] {
  const sorted = Float64Array.from(numbers).sort();
  const spans = new Map<number, { first: number; last: number }>();
  for (const [rank, value] of sorted.entries())
    spans.set(value, { first: spans.get(value)?.first ?? rank, last: rank });
  return numbers.map((value) => {
    const { first = 0, last = 0 } = spans.get(value) ?? {};
    return (first + last - (numbers.length - 1)) / 2;
  });
}

/** Replaces each number by the mean of those with the same key. */
export function groupMeans(numbers: number[], keys: unknown[]): number[] {
  const groups = new Map<unknown, number[]>(keys.map((key) => [key, []]));
  for (const [index, key] of keys.entries()) groups.get(key)?.push(numbers[index]);
  const means = new Map([...groups].map(([key, members]) => [key, meanOf(members)]));
  return keys.map((key) => means.get(key) as number);
}

/** Returns the squared correlation of two lists whose means are 0. It is 0 if either is constant. */
export function squaredCorrelation(a: number[], b: number[]): number {
  const dot = (x: number[], y: number[]): number => x.reduce((sum, value, index) => sum + value * y[index], 0);
  return dot(a, b) ** 2 / (dot(a, a) * dot(b, b)) || 0;
}
