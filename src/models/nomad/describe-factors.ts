import type { StrongFeature } from '../../learning/model.js';
import { formatKey, hashText } from '../../records/features/hash.js';
import { shortFloat } from '../../records/formats/json-text.js';
import type { ModelSpec } from '../../records/spec.js';
import { type FactorMatrix, type Factors, topIndices } from './factors.js';
import { idText } from './id-table.js';

/** Describes a user or an item as a feature, named like a category (`user=42`), whose weight is its bias. */
export function featureOf(
  column: string,
  matrix: FactorMatrix,
  index: number,
  rank: number,
): Required<Omit<StrongFeature, 'class'>> {
  const name = `${column}=${idText(matrix, index)}`;
  const { high, low } = hashText(name);
  const weight = shortFloat(matrix.rows[index * (rank + 1)]);
  return { key: formatKey(high, low), name, weight, effect: weight, count: matrix.counts[index] };
}

export const matricesOf = (
  { declared }: ModelSpec,
  { users, items }: Factors,
): [column: string, matrix: FactorMatrix][] => [
  [declared.categorical[0], users],
  [declared.categorical[1], items],
];

/** Lists the users and items with the largest absolute biases. */
export function largestBiases(spec: ModelSpec, factors: Factors, limit: number): StrongFeature[] {
  const { rank } = factors;
  return matricesOf(spec, factors)
    .flatMap(([column, matrix]) => {
      const sizes = Float32Array.from(
        matrix.ends,
        (_, index) => Math.abs(matrix.rows[index * (rank + 1)]) || Number.NaN,
      );
      return topIndices(sizes, limit).map((index) => featureOf(column, matrix, index, rank));
    })
    .sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect))
    .slice(0, limit);
}
