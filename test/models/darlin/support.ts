import { succeed, train } from '../../support/cli.js';
import { seededRandom } from '../../support/statistics.js';

export const sets = (settings) => Object.entries(settings).flatMap(([path, value]) => ['--set', `${path}=${value}`]);

export const darlin = (data, settings = {}, ...flags) =>
  train([data, '--model', 'darlin', ...sets(settings), ...flags]);

/** Rows of { label, weight, features: [index, value][] }. Indices follow Zipf's law, and each has an effect. */
export function sparseRows(count, { seed = 1, width = 8, indices = 300, draw = () => 1 } = {}) {
  const random = seededRandom(seed);
  return Array.from({ length: count }, () => {
    const chosen = new Set(Array.from({ length: width }, () => Math.floor(Math.exp(random() * Math.log(indices)))));
    const features = [...chosen].sort((a, b) => a - b).map((index) => [index, draw(index, random)]);
    const margin = features.reduce((sum, [index, value]) => sum + Math.sin(3 * index) * Math.tanh(value), -0.7);
    return { label: random() < 1 / (1 + Math.exp(-margin)) ? 1 : -1, weight: 1, features };
  });
}

export const asLibsvm = (rows) =>
  rows.map(({ label, features }) => `${label} ${features.map((pair) => pair.join(':')).join(' ')}\n`).join('');

/** A model file's weights and counts, by name. */
export async function namedWeights(model) {
  const lines = (await succeed(['inspect', model, '--weights'])).split('\n').slice(0, -1);
  return new Map(
    lines
      .map((line) => line.split('\t'))
      .map(([, weight, count, name]) => [name, { weight: Number(weight), count: Number(count) }]),
  );
}

/** The objective, and the gradient of its loss by name, worked out in doubles. */
export function evaluate(rows, weights, l1) {
  const weightOf = (name) => weights.get(String(name))?.weight ?? 0;
  const gradients = new Map();
  let objective = [...weights].reduce(
    (sum, [name, { weight }]) => sum + (name === '(bias)' ? 0 : l1 * Math.abs(weight)),
    0,
  );
  for (const { label, weight, features, offset = 0 } of rows) {
    const all = [...features, ['(bias)', 1]];
    const margin = label * all.reduce((sum, [name, value]) => sum + weightOf(name) * value, offset);
    objective += weight * (Math.max(0, -margin) + Math.log1p(Math.exp(-Math.abs(margin))));
    for (const [name, value] of all)
      gradients.set(
        String(name),
        (gradients.get(String(name)) ?? 0) - (weight * label * value) / (1 + Math.exp(margin)),
      );
  }
  return { objective, gradients };
}
