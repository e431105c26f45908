import { randomFrom } from '../models/support.js';

function poisson(random, mean) {
  let count = 0;
  const gap = () => -Math.log(1 - random());
  for (let time = gap(); time < mean; time += gap()) count++;
  return count;
}

const normal = (random) => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

/** Each draws a label whose mean is in proportion to `level`. */
export const LABELS = {
  counts: (random, level) => poisson(random, 3 * level),
  rareCounts: (random, level) => poisson(random, 0.01 * level),
  orders: (random, level) => poisson(random, 0.1 * level) * Math.round(3000 * Math.exp(0.5 * normal(random))),
  bids: (random, level) => 50 * level * Math.exp(0.7 * normal(random)),
};

/** Rows with a category, a number and a weight. */
export function regressionRows(labelOf, count, seed) {
  const random = randomFrom(seed << 20);
  return Array.from({ length: count }, () => {
    const shop = Math.floor(8 * random());
    const x = Number(normal(random).toFixed(3));
    const level = Math.exp(0.25 * (((3 * shop) % 8) - 4) + 0.3 * x);
    return { y: labelOf(random, level), shop: `s${shop}`, x, w: random() < 0.5 ? 0.5 : 1.5 };
  });
}
