import '../../../src/app/components.js';
import { Chance } from '../recovery/simulated/chance.js';

/** Seeded draws. */
export function drawsOf(seed) {
  const chance = new Chance(seed);
  const uniform = () => chance.next();
  return {
    uniform,
    flip: (probability) => Number(uniform() < probability),
    normal: () => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform()),
  };
}

export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** Clicks that are likelier in the evening. From record `from` on, they also have the columns that `late` returns. */
export function impressions(count, from, late, { seed = 1, rate = 0.3 } = {}) {
  const draws = drawsOf(seed);
  return Array.from({ length: count }, (_, n) => {
    const hour = Math.floor(24 * draws.uniform());
    const click = draws.flip(rate * (hour >= 18 ? 2 : 0.66));
    const seen = new Date(Date.UTC(2024, 1, 1 + (n % 28), hour, n % 60)).toISOString();
    return { click, site: `site${n % 7}`, ...(n >= from && late({ ...draws, n, click, seen })) };
  });
}

export const dwell = ({ click, uniform }) => (click ? 500 + Math.floor(9000 * uniform()) : 0);

export const columnIn = ({ columns }, name) => columns.find((column) => column.name === name);
