import { mix } from '../../../../src/records/features/hash.js';
import { seededRandom } from '../../../support/statistics.js';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const YEAR = 365 * DAY;
export const START = Date.UTC(2013, 0, 1);
export const OPERATIONS = ['count', 'sum', 'mean', 'min', 'max', 'distinct', 'last', 'sinceLast', 'labelRate'];

/** `by` names the field of a row that holds its key. `lastText` is `last` of the amount written as a text. */
export const aggregate = (op, window?, delay = 0, by = 'key') => ({
  id: `${op} ${window} ${delay} ${by}`,
  op: op === 'lastText' ? 'last' : op,
  window,
  delay,
  by,
  isText: op === 'lastText',
});

const textOf = (amount) => `${amount}${'é'.repeat(amount % 25)}`;

/** A row is { time, key, amount }, and with a reader also { partition, offset, row }. A key is a number, or absent. */
export function eventsOf(rows, aggregates, reader?, identity = 'one') {
  const keyArrays = new Map();
  for (const { by } of aggregates) {
    if (keyArrays.has(by)) continue;
    const keys = new Int32Array(2 * rows.length);
    for (let event = 0; event < rows.length; event++) {
      const key = rows[event][by];
      if (key === undefined) continue;
      keys[2 * event] = mix(key + 1);
      keys[2 * event + 1] = mix(~key);
    }
    keyArrays.set(by, keys);
  }
  const column = (read) => new Float64Array(rows.map(read));
  const amounts = column(({ amount = 1 }) => amount);
  const inputs = aggregates.map(({ by, isText, ...aggregate }) => ({
    aggregate,
    keys: keyArrays.get(by),
    amounts,
    texts: isText ? [...amounts].map((amount) => (Number.isNaN(amount) ? undefined : textOf(amount))) : undefined,
  }));
  const origin = reader && {
    reader,
    partitions: ['p0', 'p1', 'p2'].map((name) => ({ name, identity })),
    partitionOf: new Int32Array(rows.map(({ partition = 0 }) => partition)),
    offsets: column(({ offset }) => offset),
    rows: column(({ row = 0 }) => row),
  };
  return { count: rows.length, times: column(({ time }) => time), inputs, origin };
}

/** Returns a list of numbers for each aggregate. A text becomes the amount that it was made from. */
export function plain(values) {
  const amountOf = (text) => (text === textOf(Number.parseInt(text, 10)) ? Number.parseInt(text, 10) : -1);
  return values.map(({ numbers, texts }) => texts?.map((text) => (text ? amountOf(text) : NaN)) ?? [...numbers]);
}

export const observe = (history, rows, ...rest) => plain(history.observeNow(eventsOf(rows, ...rest)));
export const read = (history, rows, aggregates) => plain(history.readNow(eventsOf(rows, aggregates)));

export const range = (length, make) => Array.from({ length }, (_, index) => make(index));

/** Rows in order of time, with ties, bursts, gaps, a few busy keys, missing keys and rows that add nothing. */
export function randomRows(seed, count, { keys = 6, step = SECOND, amounts = 40 } = {}) {
  const random = seededRandom(seed);
  const offsets = [0, 0, 0];
  let time = START;
  return range(count, () => {
    time += Math.floor(step * (random() < 0.005 ? 300 * random() : 4 * random() ** 3));
    const partition = Math.floor(3 * random());
    const position = offsets[partition]++;
    return {
      time,
      key: random() < 0.03 ? undefined : Math.floor(keys * random() ** 3),
      other: 1e6 + Math.floor(keys * random()),
      amount: random() < 0.1 ? NaN : Math.floor(amounts * random()),
      partition,
      offset: position >> 1,
      row: position & 1,
    };
  });
}

/** Computes an operation from its definition. The rows are in order of time, and then of arrival. */
export function bruteForce(op, rows, time) {
  const amounts = rows.map(({ amount }) => amount);
  const sum = amounts.reduce((total, amount) => total + amount, 0);
  if (op === 'count') return rows.length;
  if (op === 'sum') return sum;
  if (op === 'distinct') return new Set(amounts).size;
  if (rows.length === 0) return NaN;
  if (op === 'min') return Math.min(...amounts);
  if (op === 'max') return Math.max(...amounts);
  if (op === 'last') return amounts.at(-1);
  return op === 'sinceLast' ? (time - rows.at(-1).time) / 1000 : sum / rows.length;
}

/** Whether the value is that of some window whose edges are within these ranges of times. */
export function fitsSomeWindow(value, op, earlier, time, far, near) {
  const rows = earlier.filter((row) => row.time > far[0] && row.time <= near[1]).sort((a, b) => a.time - b.time);
  const countUpTo = (edge) => rows.filter((row) => row.time <= edge).length;
  for (let end = rows.length; end >= countUpTo(near[0]); end--)
    for (let first = countUpTo(far[1]); first >= 0; first--)
      if (Object.is(value, bruteForce(op, rows.slice(first, end), time))) return true;
  return false;
}

/** Whether the value lies between those of the narrowest and the widest window. No amount may be negative. */
export function liesBetweenWindows(value, op, earlier, time, far, near) {
  const over = (from, to) => {
    const rows = earlier.filter((row) => row.time > from && row.time <= to);
    return bruteForce(op, rows, time);
  };
  // A missing minimum or maximum is what any amount would replace.
  const ordered = (one) => (Number.isNaN(one) ? -Infinity : op === 'min' ? -one : one);
  return ordered(over(far[1], near[0])) <= ordered(value) && ordered(value) <= ordered(over(far[0], near[1]));
}
