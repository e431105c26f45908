import { succeed } from '../../support/cli.js';
import { seededRandom } from '../../support/statistics.js';

export const START = Date.UTC(2024, 2, 1);
export const MINUTE = 60_000;

/** Payments in time order, a few seconds apart. A few cards are busy and most are not. Repeated use means fraud. */
export function payments(count, seed = 1) {
  const random = seededRandom(seed);
  const lastUse = new Map();
  let ts = START;
  return Array.from({ length: count }, () => {
    ts += 1 + Math.floor(10_000 * random());
    const card = `c${Math.floor(400 * random() ** 3)}`;
    const isRepeat = ts - lastUse.get(card) < 2 * MINUTE;
    lastUse.set(card, ts);
    const fraud = Number(random() < (isRepeat ? 0.7 : 0.1));
    return { ts, card, shop: `s${Math.floor(30 * random())}`, amount: Math.round(10_000 * random()) / 100, fraud };
  });
}

export const asLines = (records) => records.map((record) => JSON.stringify(record));
export const asJsonLines = (records) => `${asLines(records).join('\n')}\n`;
export const asCsv = (records) =>
  `${[Object.keys(records[0]), ...records.map(Object.values)].map((cells) => cells.join(',')).join('\n')}\n`;

export const featuresOf = async (...args) =>
  (await succeed(['features', ...args]))
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

/** The history values that a server gives these records. */
export async function servedHistory(url, instances) {
  const response = await fetch(`${url}/v1/explain`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ instances }),
  });
  const body = await response.json();
  if (!response.ok) throw new Error(JSON.stringify(body));
  return body.explanations.map(({ history }) => history);
}

/** For each named feature of a model, how many examples had it. The counts do not depend on the order of learning. */
export async function countsByName(model, pattern) {
  const lines = (await succeed(['inspect', model, '--weights'])).trimEnd().split('\n');
  const cells = lines.map((line) => line.split('\t')).filter((row) => pattern.test(row[3] ?? ''));
  return Object.fromEntries(cells.map(([, , count, name]) => [name, Number(count)]));
}
