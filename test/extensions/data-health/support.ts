import { until } from '../../support/cli.js';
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

export const asLines = (rows) => rows.map((row) => JSON.stringify(row));
export const requestLines = (count, change?) => asLines(withoutLabel(orders(2, change)(count)));
export const findingsIn = ({ dataHealth }) =>
  Object.fromEntries(dataHealth.columns.flatMap(({ name, differs }) => (differs ? [[name, differs]] : [])));

/** Waits until a process has a status that passes a check. */
export function statusWhere(running, check) {
  let status: object;
  return until(
    () => `${check} in ${JSON.stringify(status)}\n${running.stderr}`,
    async () => {
      status = await running.status();
      return check(status) && status;
    },
  );
}
