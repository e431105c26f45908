import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LocalHistory } from '../../../../src/extensions/history/aggregates/local.js';
import { IS_SOAK } from '../../../support/soak.js';
import { seededRandom } from '../../../support/statistics.js';
import {
  aggregate,
  DAY,
  eventsOf,
  fitsSomeWindow,
  HOUR,
  liesBetweenWindows,
  MINUTE,
  OPERATIONS,
  observe,
  randomRows,
  range,
  read,
  SECOND,
  START,
} from './support.js';

const at = (minutes, amount = 1, key = 1) => ({ time: START + minutes * MINUTE, key, amount });

test('each operation gives the values worked out by hand', () => {
  const rows = [at(0, 4), at(1, 6), at(1, 4), at(2, 9, 2), at(3, NaN), { time: START + 4 * MINUTE }, at(10, 1), at(21)];
  const ops = [...OPERATIONS, 'lastText'];
  const aggregates = ops.map((op) => aggregate(op, 10 * MINUTE));
  const values = observe(new LocalHistory(), rows, aggregates);
  expect(Object.fromEntries(ops.map((op, index) => [op, values[index]]))).toEqual({
    count: [0, 1, 2, 0, 3, NaN, 2, 0],
    sum: [0, 4, 10, 0, 14, NaN, 10, 0],
    mean: [NaN, 4, 5, NaN, 14 / 3, NaN, 5, NaN],
    min: [NaN, 4, 4, NaN, 4, NaN, 4, NaN],
    max: [NaN, 4, 6, NaN, 6, NaN, 6, NaN],
    distinct: [0, 1, 2, 0, 2, NaN, 2, 0],
    last: [NaN, 4, 6, NaN, 4, NaN, 4, NaN],
    sinceLast: [NaN, 60, 0, NaN, 120, NaN, 540, NaN],
    labelRate: [NaN, 4, 5, NaN, 14 / 3, NaN, 5, NaN],
    lastText: [NaN, 4, 6, NaN, 4, NaN, 4, NaN],
  });
});

test('a delay moves both edges back, and the near edge belongs to the window', () => {
  const history = new LocalHistory();
  const aggregates = [aggregate('count', HOUR, 15 * MINUTE), aggregate('sinceLast', undefined, 15 * MINUTE)];
  observe(history, [at(0)], aggregates);
  expect(read(history, [at(14.5), at(15), at(74.5), at(75), at(1e6)], aggregates)).toEqual([
    [0, 1, 1, 0, 0],
    [NaN, 900, 4470, 4500, 6e7],
  ]);
});

test('equal aggregates in one call add an event once, and `retain` drops the others', async () => {
  const history = new LocalHistory();
  const [count, sum] = [aggregate('count', HOUR), aggregate('sum', HOUR)];
  observe(history, [at(0, 5)], [count, count, sum]);
  expect(read(history, [at(1)], [count, sum])).toEqual([[1], [5]]);
  await history.retain([sum.id]);
  expect(read(history, [at(1)], [count, sum])).toEqual([[0], [5]]);
  await history.retain([]);
  expect(await history.statistics()).toMatchObject({ keys: 0, bytes: 0 });
});

test('times and amounts that are not finite add nothing, and a long text is cut between characters', () => {
  const history = new LocalHistory();
  const rows = [at(NaN), at(Infinity), at(0, Infinity), at(1, 2), at(2)];
  expect(observe(history, rows, [aggregate('sum', HOUR)])).toEqual([[NaN, NaN, 0, 0, 2]]);
  const events = eventsOf([at(0), at(1), at(2)], [aggregate('lastText')]);
  events.inputs[0].texts = ['', '€'.repeat(30), undefined];
  expect(history.observeNow(events)[0].texts).toEqual([undefined, '', '€'.repeat(21)]);
});

test.each([
  [aggregate('count'), /has no window/],
  [aggregate('count', 0), /invalid window/],
  [aggregate('last', HOUR, -1), /invalid delay/],
  [aggregate('sum', MINUTE, 201 * MINUTE), /delay of more than 200 windows/],
  [aggregate('median', HOUR), /unknown operation/],
])('an aggregate that cannot be kept is refused: %#', (one, message) => {
  expect(() => observe(new LocalHistory(), [at(0)], [one])).toThrow(message);
});

test('a huge amount leaves no trace in a sum once it has left the window', () => {
  const rows = range(600, (index) => at(index, index === 0 ? 1e20 : 0.25));
  const [sums, counts] = observe(new LocalHistory(), rows, [aggregate('sum', HOUR), aggregate('count', HOUR)]);
  expect(sums.slice(70)).toEqual(counts.slice(70).map((count) => count / 4));
});

describe('against a brute-force computation', () => {
  const scenario = fc.record({
    seed: fc.integer({ min: 1, max: 1e9 }),
    op: fc.constantFrom(...OPERATIONS, 'lastText'),
    window: fc.constantFrom(7001, 30 * SECOND, 2 * MINUTE, 10 * MINUTE),
    delayInWindows: fc.constantFrom(0, 0, 0.003, 0.08, 0.1, 0.25, 1, 3.3),
    hasWindow: fc.boolean(),
  });

  function check({ seed, op, window, delayInWindows, hasWindow }, jitterInWindows) {
    const delay = Math.floor(window * delayInWindows);
    const one = aggregate(op, hasWindow || !/last/i.test(op) ? window : undefined, delay);
    const random = seededRandom(seed + 1);
    const rows = randomRows(seed, 400).map((row) => ({
      ...row,
      time: row.time - Math.floor(jitterInWindows * window * random()),
    }));
    const [values] = observe(new LocalHistory(), rows, [one]);
    // A late event may count while the merged entry around it does not, so the events need not be one range.
    const fits = jitterInWindows > 0 && !/last/i.test(op) ? liesBetweenWindows : fitsSomeWindow;
    if (fits === liesBetweenWindows && ['mean', 'labelRate'].includes(op)) {
      const parts = ['sum', 'count'].map((part) => aggregate(part, window, delay));
      const [sums, counts] = observe(new LocalHistory(), rows, parts);
      expect(values).toEqual(sums.map((sum, index) => sum / counts[index]));
      return;
    }
    const span = one.window ?? Infinity;
    for (const [index, { time, key }] of rows.entries()) {
      if (key === undefined) continue;
      const earlier = rows.slice(0, index).filter((row) => row.key === key && !Number.isNaN(row.amount));
      const lateness = Math.max(0, ...earlier.map((row) => row.time - time));
      const fineLag = Math.min(delay, span) / 10;
      const lag = op === 'distinct' ? 0 : Math.min(span / 10, lateness > 0 ? 2 * fineLag + 2 * lateness + 1 : fineLag);
      const slack = one.window && !/last|distinct/i.test(op) ? window / 10 : 0;
      // A short delay keeps the far edge within a tenth of both t - delay - window and t - window.
      const far = [time - span - slack - (delay <= slack ? 0 : delay), time - delay - span + slack];
      if (!fits(values[index], one.op, earlier, time, far, [time - delay - lag, time - delay]))
        throw new Error(`Row ${index} has the value ${values[index]}`);
    }
  }

  const numRuns = IS_SOAK ? 2000 : 50;

  test('events in order see their window, within the tolerances', () => {
    fc.assert(
      fc.property(scenario, (one) => check(one, 0)),
      { seed: 1, numRuns, endOnFailure: true },
    );
  });

  test('events out of order see nothing later, and miss little', () => {
    fc.assert(fc.property(scenario, fc.constantFrom(0.01, 0.15, 2), check), { seed: 2, numRuns, endOnFailure: true });
  });

  test('a replay adds nothing, and sees only what is strictly earlier', async () => {
    const aggregates = OPERATIONS.map((op) => aggregate(op, 2 * MINUTE));
    const rows = randomRows(3, 300);
    const history = new LocalHistory();
    observe(history, rows, aggregates, 'examples');
    const before = read(history, rows, aggregates);
    const values = observe(history, rows, aggregates, 'examples');
    expect(read(history, rows, aggregates)).toEqual(before);
    const keyed = rows.filter(({ key }) => key !== undefined).length;
    expect(await history.statistics()).toMatchObject({ added: keyed, replayed: keyed });
    for (const [index, { time, key }] of rows.entries()) {
      if (key === undefined) continue;
      const earlier = rows.filter((row) => row.key === key && !Number.isNaN(row.amount));
      const far = [time - 132 * SECOND, time - 108 * SECOND];
      for (const [input, { op }] of aggregates.entries())
        expect(fitsSomeWindow(values[input][index], op, earlier, time, far, [time - 12 * SECOND, time - 1])).toBe(true);
    }
  });
});

describe('distinct', () => {
  test('is exact for 255 values, however often they recur', () => {
    const rows = range(2000, (index) => at(index / 100, index % 255));
    const [values] = observe(new LocalHistory(), rows, [aggregate('distinct', HOUR)]);
    expect(values).toEqual(range(2000, (index) => Math.min(index, 255)));
  });

  test.each([300, 3000, 12_000])('has a standard error of a few percent for %i values', (size) => {
    const keys = 12;
    const history = new LocalHistory();
    const aggregates = [aggregate('distinct', DAY)];
    const rows = range(keys * size, (index) => at(index / size, index, index % keys));
    observe(history, rows, aggregates);
    const probes = range(keys, (key) => at(20, NaN, key));
    const errors = read(history, probes, aggregates)[0].map((count) => count / size - 1);
    expect(Math.sqrt(errors.reduce((sum, error) => sum + error ** 2, 0) / keys)).toBeLessThan(0.05);
  });

  test.each([0, 15 * MINUTE, 3 * HOUR])('slides with a delay of %i, and is exact again after a burst', (delay) => {
    const random = seededRandom(4);
    // For five hours, half of the events have one of 50 values and the rest have new ones. Then there are only 50.
    const rows = range(12_000, (index) =>
      at(index / 20, index < 6000 && random() < 0.5 ? 50 + index : Math.floor(50 * random())),
    );
    const [values] = observe(new LocalHistory(), rows, [aggregate('distinct', HOUR, delay)]);
    const truth = (index, fromAgo, toAgo) => {
      const end = rows[index].time - delay;
      const inWindow = rows.slice(0, index).filter(({ time }) => time > end - fromAgo && time <= end - toAgo);
      return new Set(inWindow.map(({ amount }) => amount)).size;
    };
    for (let index = 0; index < rows.length; index += 97) {
      expect(values[index]).toBeGreaterThanOrEqual(0.9 * truth(index, 0.9 * HOUR, Math.min(delay, HOUR) / 10));
      expect(values[index]).toBeLessThanOrEqual(1.1 * truth(index, 1.1 * HOUR, 0));
    }
    expect(values.at(-1)).toBe(50);
  });
});

test('for events in order, values depend on neither batches, other keys, sweeps nor restarts', async () => {
  const aggregates = [
    aggregate('mean', 10 * MINUTE),
    aggregate('count', 10 * MINUTE, 3 * MINUTE),
    aggregate('distinct', 30 * MINUTE, MINUTE),
    aggregate('lastText', undefined, MINUTE),
  ];
  const rows = randomRows(5, 45_000, { keys: 20_000, step: 100, amounts: 1000 });
  const whole = observe(new LocalHistory(), rows, aggregates);

  let history = new LocalHistory();
  const inParts = aggregates.map(() => []);
  for (let start = 0; start < rows.length; start += 999) {
    for (const [input, values] of observe(history, rows.slice(start, start + 999), aggregates).entries())
      inParts[input].push(...values);
    if (start % 20 === 0) history = await LocalHistory.from(history.snapshot());
  }
  expect(inParts.map(String)).toEqual(whole.map(String));

  const isChosen = (_, index) => rows[index].key % 50 === 0;
  const alone = observe(new LocalHistory(), rows.filter(isChosen), aggregates);
  expect(alone).toEqual(whole.map((values) => values.filter(isChosen)));
});

test('features that share a key have the values that each has alone, while others come and go', async () => {
  const kept = [
    aggregate('distinct', 10 * MINUTE),
    aggregate('lastText', MINUTE),
    aggregate('mean', 30 * SECOND, 10 * SECOND),
    aggregate('count', HOUR),
  ];
  const passing = [aggregate('max', MINUTE), aggregate('distinct', HOUR)];
  // Busy keys need sketches, the lists of quiet ones expire, and some amounts are missing, so lists differ in order.
  const rows = randomRows(7, 24_000, { keys: 3000, step: 100, amounts: 5000 });
  const history = new LocalHistory();
  const together = kept.map(() => []);
  for (let part = 0; part < 12; part++) {
    const others = part % 4 < 2 ? passing : [];
    await history.retain([...others, ...kept].map(({ id }) => id));
    const values = observe(history, rows.slice(2000 * part, 2000 * part + 2000), [...others, ...kept]);
    for (const [index, list] of together.entries()) list.push(...values[others.length + index]);
  }
  expect(together.map(String)).toEqual(kept.map((one) => String(observe(new LocalHistory(), rows, [one]))));
});

test('a read changes nothing, and a snapshot is not changed by later events', async () => {
  const aggregates = [aggregate('distinct', HOUR), aggregate('mean', HOUR)];
  const rows = randomRows(6, 3000, { amounts: 1e6 });
  const history = new LocalHistory();
  observe(history, rows, aggregates);
  const snapshot = history.snapshot();
  const statistics = await history.statistics();
  const values = read(history, rows, aggregates);
  read(history, rows, [aggregate('sum', DAY)]);
  // Only the first frame holds the time of the snapshot.
  const contents = (frames) => Buffer.concat([...frames].slice(1));
  expect(contents(history.snapshot()).equals(contents(snapshot))).toBe(true);
  expect(await history.statistics()).toEqual(statistics);

  observe(history, rows, aggregates);
  const copy = await LocalHistory.from(snapshot);
  expect(read(copy, rows, aggregates)).toEqual(values);
  const { time } = rows.findLast(({ key }) => key !== undefined);
  expect([snapshot.clock, copy.clock, copy.takenAt]).toEqual([time, time, snapshot.takenAt]);
  expect(Date.now() - snapshot.takenAt).toBeLessThan(MINUTE);
});

test('live frames let events in between them, and a replay then completes the copy exactly', async () => {
  const aggregates = [aggregate('count', DAY)];
  const rows = range(2560, (index) => ({ time: START + index, key: index % 500, offset: index }));
  const history = new LocalHistory();
  const frames = [];
  for await (const frame of history.liveFrames()) {
    observe(history, rows.slice(10 * frames.length, 10 * frames.length + 10), aggregates, 'learning');
    frames.push(frame);
  }
  const copy = await LocalHistory.from(frames);
  const { added } = await copy.statistics();
  expect(added).toBeGreaterThan(0);
  expect(added).toBeLessThan(rows.length);
  observe(copy, rows, aggregates, 'learning');
  const requests = range(500, (key) => ({ time: START + HOUR, key }));
  expect(read(copy, requests, aggregates)).toEqual([range(500, (key) => (key < 60 ? 6 : 5))]);
});
