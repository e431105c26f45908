import { seededRandom } from '../../support/statistics.js';

const CITIES = ['Oslo', 'Lima', 'Kyiv', 'Rome', 'Pune', 'Lyon', 'Cork', 'Graz'];

/** Returns a function that makes one order after another. `change` returns fields to replace. */
export function orders(seed, change = (_order, _random, _index) => ({})) {
  const random = seededRandom(seed);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  let index = 0;
  return (count) =>
    Array.from({ length: count }, () => {
      const price = Number(Math.exp(3 + normal()).toFixed(2));
      const order = {
        bought: Number(random() < (price < 20 ? 0.4 : 0.2)),
        city: CITIES[Math.floor(CITIES.length * random() ** 2)],
        item: `i${Math.floor(200 * random() ** 3)}`,
        price,
        weight: Number((70 + 10 * normal()).toFixed(1)),
        coupon: random() < 0.3 ? `c${Math.floor(3 * random())}` : undefined,
        trace: `t${seed}-${index}`,
        at: new Date(1.7e12 + 1e9 * seed + 60_000 * index).toISOString(),
      };
      return { ...order, ...change(order, random, index++) };
    });
}

export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');

export const withoutLabel = (rows) => rows.map(({ bought, ...request }) => request);

export async function predict(url, body) {
  const headers = { 'content-type': 'application/json' };
  const reply = await fetch(`${url}/v1/predict`, { method: 'POST', headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}
