import type { StrongFeature } from '../../learning/model.js';
import { formatKey, hashText } from '../../records/features/hash.js';
import { shortFloat } from '../../records/formats/json-text.js';
import type { ModelSpec } from '../../records/spec.js';
import { type Factors, highest, type Side } from './factors.js';
import { idText } from './id-table.js';

/** A user or an item as a feature, named like a category: `user=42`. Its weight is its bias. */
export function featureOf(
  column: string,
  side: Side,
  index: number,
  rank: number,
): Required<Omit<StrongFeature, 'class'>> {
  const name = `${column}=${idText(side, index)}`;
  const { high, low } = hashText(name);
  const weight = shortFloat(side.rows[index * (rank + 1)]);
  return { key: formatKey(high, low), name, weight, effect: weight, count: side.counts[index] };
}

export const sidesOf = ({ declared }: ModelSpec, { users, items }: Factors): [column: string, side: Side][] => [
  [declared.categorical[0], users],
  [declared.categorical[1], items],
];

/** The users and items with the largest biases. */
export function largestBiases(spec: ModelSpec, factors: Factors, most: number): StrongFeature[] {
  const { rank } = factors;
  return sidesOf(spec, factors)
    .flatMap(([column, side]) => {
      const sizes = Float32Array.from(side.ends, (_, index) => Math.abs(side.rows[index * (rank + 1)]) || Number.NaN);
      return highest(sizes, most).map((index) => featureOf(column, side, index, rank));
    })
    .sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect))
    .slice(0, most);
}
