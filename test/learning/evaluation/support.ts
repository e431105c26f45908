import { EvaluationTally } from '../../../src/learning/evaluation/evaluation.js';
import { seededRandom } from '../../support/statistics.js';

export const sigmoid = (margin) => 1 / (1 + Math.exp(-margin));

/** Examples whose label follows `margin`. `rival` is a noisier margin, and `value` is one of five of unequal size. */
export function examplesOf(count, center, seed = 1) {
  const random = seededRandom(seed);
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return Array.from({ length: count }, (_, at) => {
    const margin = Math.fround(center + 1.5 * normal());
    const value = `v${Math.floor(5 * random() ** 2)}`;
    return { margin, rival: margin + normal(), label: Number(random() < sigmoid(margin)), weight: 1 + (at % 3), value };
  });
}

/** Returns the scores and annotations of rows, in batches. Their `value` is in a column of that name. */
export function* batchesOf(rows, size = 1000) {
  for (let first = 0; first < rows.length; first += size) {
    const batch = rows.slice(first, first + size);
    const values = [...new Set(batch.map(({ value }) => value))];
    const codes = Int32Array.from(batch, ({ value }) => values.indexOf(value));
    const baselines = Float64Array.from(batch, ({ baseline }) => baseline ?? Number.NaN);
    const scores = Float32Array.from(batch.flatMap(({ margin, label, weight }) => [margin, label, weight]));
    yield [scores, { baselines, segments: [{ column: 'value', values, codes }] }];
  }
}

export const PLAN = { baseline: 'old', by: ['value'], maxValues: 20, top: [] };

export function evaluate(rows, plan = {}, loss = 'logistic') {
  const tally = new EvaluationTally(loss, { ...PLAN, ...plan });
  for (const batch of batchesOf(rows)) tally.add(...batch);
  const { breakdown, ...rest } = tally.evaluation();
  return { ...rest, ...breakdown };
}
