import { describe, expect, test } from 'vitest';
import { LocalHistory } from '../../../../src/extensions/history/aggregates/local.js';
import { MAX_WATERMARKS } from '../../../../src/extensions/history/aggregates/state/watermarks.js';
import { seededRandom } from '../../../support/statistics.js';
import {
  aggregate,
  DAY,
  eventsOf,
  HOUR,
  MINUTE,
  observe,
  randomRows,
  range,
  read,
  SECOND,
  START,
  YEAR,
} from './support.js';

const count = [aggregate('count', MINUTE)];
/** Each row has a new key, and comes a tenth of a second after the one before. */
const newKeys = (first, length, shift = 0) =>
  range(length, (index) => ({ time: START + shift + 100 * (first + index), key: first + index }));
const keysIn = async (history) => (await history.statistics()).keys;

describe('a wrong clock', () => {
  const aggregates = [
    aggregate('mean', 10 * MINUTE),
    aggregate('count', 10 * MINUTE, MINUTE),
    aggregate('distinct', 10 * MINUTE),
    aggregate('last', undefined, MINUTE),
  ];
  const rows = randomRows(1, 21_000, { keys: 300, step: 100 });
  const [before, after] = [rows.slice(0, 20_000), rows.slice(20_000)];
  const clean = new LocalHistory();
  observe(clean, before, aggregates);
  const snapshot = clean.snapshot();
  const expected = observe(clean, after, aggregates);

  test.each([
    ['one event years ahead', 1, () => START + 5 * YEAR],
    ['a burst years ahead', 5000, (index) => START + 5 * YEAR + index],
    ['a burst scattered over the future', 2000, (index) => START + YEAR + ((index * 7919) % 2000) * DAY],
    ['a long burst beyond today', 20_000, (index) => Date.now() + 50 * YEAR + index],
    ['a burst scattered over 1970', 2000, (index) => ((index * 7919) % 2000) * HOUR],
  ])('%s changes neither the clock nor later values', async (_, length, timeOf) => {
    const history = await LocalHistory.from(snapshot);
    const wrong = range(length, (index) => ({ time: timeOf(index), key: index % 3, amount: index }));
    observe(history, wrong, aggregates);
    expect(history.clock).toBe(snapshot.clock);
    expect(observe(history, after, aggregates)).toEqual(expected);
  });

  test('does not block a key whose first event it is, and a very late event is counted', async () => {
    const history = new LocalHistory();
    const rows = range(10, (index) => ({ time: index === 0 ? START + 80 * YEAR : START + index, key: 1 }));
    expect(observe(history, rows, count)).toEqual([[0, 0, 1, 2, 3, 4, 5, 6, 7, 8]]);
    expect(observe(history, [{ time: 0, key: 1 }], count)).toEqual([[0]]);
    expect(await history.statistics()).toMatchObject({ clock: START + 9, added: 11, tooLate: 1 });
  });

  test('that misleads the clock for long is recovered from', async () => {
    const history = new LocalHistory();
    observe(history, newKeys(0, 20_000, 5 * YEAR), count);
    const rows = range(40_000, (index) => ({ time: START + 100 * index, key: 1e6 + (index >> 1) }));
    expect(observe(history, rows, count)[0].every((value, index) => value === index % 2)).toBe(true);
    expect(history.clock).toBe(rows.at(-1).time);
  });
});

describe('keys past their window', () => {
  test('go, even if some events are dated in 1970 or in the future', async () => {
    const history = new LocalHistory();
    const wrongTimes = [0, Date.now() + 50 * YEAR];
    const rows = newKeys(0, 150_000).map((row, index) => ({ ...row, time: wrongTimes[index % 5] ?? row.time }));
    observe(history, rows, count);
    expect(await keysIn(history)).toBeLessThan(30_000);
    expect((await history.statistics()).evicted).toBe(0);
  });

  test('go after a true gap in time, and their memory with them', async () => {
    const history = new LocalHistory();
    const aggregates = [aggregate('count', DAY), aggregate('sinceLast')];
    observe(history, newKeys(0, 10_000), aggregates);
    const later = range(45_000, (index) => ({ time: START + YEAR + index, key: index % 10 }));
    observe(history, later, aggregates);
    expect(history.clock).toBe(later.at(-1).time);
    // Without a window, a key stays.
    expect(await keysIn(history)).toBe(10 + 10_000);
    await history.retain([aggregates[0].id]);
    expect((await history.statistics()).bytes).toBeLessThan(20_000);
  });

  test('stay while their own events are in order, as in a file that is sorted by key', () => {
    const rows = range(60_000, (index) => ({
      time: START + (index % 3000) * 20 * SECOND,
      key: Math.floor(index / 3000),
    }));
    const [values] = observe(new LocalHistory(), rows, count);
    expect(values.every((value, index) => value === Math.min(index % 3000, 2))).toBe(true);
  });
});

test('in a large store, a removed feature reads as empty at once, and its memory goes as events arrive', async () => {
  const history = new LocalHistory();
  const [kept, removed] = [aggregate('sinceLast'), aggregate('sum', YEAR)];
  const rows = newKeys(0, 70_000);
  observe(history, rows, [removed, kept]);
  await history.retain([kept.id]);
  const before = await history.statistics();
  expect(before.keys).toBe(70_000);
  expect(new Set(read(history, rows, [removed])[0])).toEqual(new Set([0]));
  expect((await (await LocalHistory.from(history.snapshot())).statistics()).keys).toBe(70_000);
  observe(
    history,
    range(50_000, (index) => ({ time: START + DAY + index, key: 1 })),
    [kept],
  );
  expect((await history.statistics()).bytes).toBeLessThan(0.95 * before.bytes);
});

test('at the memory limit, the least recently updated keys are evicted and counted', async () => {
  const maxBytes = 1 << 20;
  const history = new LocalHistory(maxBytes);
  const aggregates = [aggregate('count', YEAR), aggregate('sinceLast')];
  const regulars = range(100, (index) => ({ time: START + DAY, key: 1e6 + index }));
  for (let first = 0; first < 40_000; first += 2000) {
    observe(history, [...newKeys(first, 2000), ...regulars], aggregates);
    expect((await history.statistics()).bytes).toBeLessThanOrEqual(maxBytes);
  }
  const { keys, evicted, bytes } = await history.statistics();
  expect(keys + evicted).toBe(2 * 40_100);
  expect(bytes).toBeGreaterThan(0.8 * maxBytes);
  const countsOf = (rows) => new Set(read(history, rows, aggregates)[0]);
  expect(countsOf(regulars)).toEqual(new Set([20]));
  expect(countsOf(newKeys(38_000, 2000))).toEqual(new Set([1]));
  expect(countsOf(newKeys(0, 30_000))).toEqual(new Set([0]));
});

test('a key with a few events takes less than 200 bytes for each feature', async () => {
  const history = new LocalHistory();
  const aggregates = ['count', 'sum', 'mean', 'distinct', 'sinceLast', 'labelRate'].map((op) => aggregate(op, DAY));
  const rows = range(120_000, (index) => ({ time: START + 500 * index, key: index % 20_000, amount: index }));
  observe(history, rows, aggregates);
  const { keys, bytes } = await history.statistics();
  expect(keys).toBe(120_000);
  expect(bytes / keys).toBeLessThan(200);
});

test.each([
  ['in order', (index) => index * 50],
  ['in reverse', (index) => -index * 50],
  ['with jitter', (index, random) => index * 50 + MINUTE * random()],
  ['at random', (_, random) => YEAR * random()],
])('a busy key stays small when its events come %s', async (_, timeOf) => {
  const random = seededRandom(1);
  const rows = range(20_000, (index) => ({ time: START + timeOf(index, random), key: 1, amount: index }));
  const limits = [
    [aggregate('mean', 10 * MINUTE), 8000],
    [aggregate('mean', 10 * MINUTE, MINUTE), 8000],
    [aggregate('sinceLast'), 4000],
    [aggregate('distinct', 10 * MINUTE), 500_000],
  ];
  for (const [one, limit] of limits) {
    const history = new LocalHistory();
    observe(history, rows, [one]);
    expect((await history.statistics()).bytes, one.id).toBeLessThan(limit);
  }
});

test('the table of watermarks forgets the partition that was read longest ago', async () => {
  const history = new LocalHistory();
  const events = eventsOf([{ time: START, key: 1, offset: 0 }], count, 'examples');
  const send = (name) =>
    history.observeNow({ ...events, origin: { ...events.origin, partitions: [{ name, identity: '' }] } });
  for (let file = 0; file <= MAX_WATERMARKS; file++) send(`file ${file}`);
  send('file 1');
  send('file 0');
  expect(await history.statistics()).toMatchObject({ added: MAX_WATERMARKS + 2, replayed: 1 });
});
