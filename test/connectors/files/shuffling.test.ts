import { renameSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { seeded } from '../../records/support.js';
import { scratch } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { drawn, learn, repeated, State, tableOf } from './order-support.js';

const random = seeded(3);
const series = (count, make) => Array.from({ length: count }, (_, row) => make(row));
const halves = (count) => [...repeated(0, count / 2), ...repeated(1, count / 2)];
const rowsOf = (text) => text.trim().split('\n').slice(1);
const SOFTMAX = { model: { loss: 'softmax' } };
const SQUARED = { model: { loss: 'squared' } };
const amounts = series(3000, () => Math.round(1e5 * random() ** 3) / 100);

function streaks(count, meanLength) {
  let label = 0;
  return series(count, () => {
    if (random() < 1 / meanLength) label = 1 - label;
    return label;
  });
}

/** A table with a time for each row, given in minutes. */
const timed = (labels, minuteOf = (row) => row) =>
  `label,seen\n${labels.map((label, row) => `${label},${new Date(17e11 + 60_000 * minuteOf(row)).toISOString()}\n`).join('')}`;

test.for([
  ['negatives first', tableOf(halves(600))],
  ['positives first', tableOf(halves(600).reverse())],
  ['a few positives after many negatives', tableOf([...repeated(0, 20_000), ...repeated(1, 12)])],
  ['words', tableOf([...repeated('ham', 1500), ...repeated('spam', 200)]), { input: { positive: ['spam'] } }],
  ['three classes of fifty', tableOf(['b', 'c', 'a'].flatMap((name) => repeated(name, 50))), SOFTMAX],
  ['two hundred classes', tableOf(series(1000, (row) => `c${Math.floor(row / 5)}`)), SOFTMAX],
  ['a rising target', tableOf(amounts.toSorted((a, b) => a - b)), SQUARED],
  ['a falling target', tableOf(amounts.toSorted((a, b) => b - a)), SQUARED],
  ['a target sorted as text', tableOf(amounts.toSorted()), SQUARED],
  ['grades in groups', tableOf([5, 3, 8, 6].flatMap((grade) => repeated(grade, 100))), SQUARED],
  ['two sorted sets joined', tableOf([...halves(800), ...halves(200)])],
  ['alternating blocks', tableOf(series(10_000, (row) => Math.floor(row / 500) % 2))],
  ['a few stray labels', tableOf(drawn(5000, (place) => (place < 0.5 ? 0.01 : 0.99)))],
  ['oversampled rows at the end', tableOf([...drawn(2000, () => 0.25), ...repeated(1, 1000)])],
  ['unlabelled rows first', tableOf([...repeated('', 100), ...halves(2000)])],
  [
    'each class in time order',
    timed([...halves(1000), ...halves(1000)], (row) => (row % 500) + Math.floor(row / 500) / 4),
  ],
  ['one block for each class, even in time order', timed(halves(600))],
  [
    'JSON',
    halves(400)
      .map((label, row) => `{"label":${label},"row":"r${row}"}\n`)
      .join(''),
  ],
  [
    'VW text',
    halves(400)
      .map((label, row) => `${2 * label - 1} |f r${row}\n`)
      .join(''),
  ],
])('%s: the rows are shuffled', async ([, text, settings]) => {
  const { rows, isShuffled } = await learn([scratch()('data', text)], settings);
  const given = text.startsWith('label') ? rowsOf(text) : text.trim().split('\n');
  expect(isShuffled).toBe(true);
  expect(rows.toSorted()).toEqual(given.toSorted());
  const fromSecondHalf = new Set(given.slice(given.length / 2));
  const share = rows.slice(0, 100).filter((row) => fromSecondHalf.has(row)).length / 100;
  expect(Math.abs(share - 0.5)).toBeLessThan(0.2);
});

test.for([
  ['mixed labels', tableOf(drawn(3000, () => 0.3))],
  ['rare positives, none among the first rows', tableOf(drawn(30_000, (place) => (place < 0.1 ? 0 : 0.0005)))],
  ['one class', tableOf(repeated(0, 2000))],
  ['one positive at the end', tableOf([...repeated(0, 2000), 1])],
  ['a dozen rows', tableOf(halves(12))],
  ['a rate that drifts from 0 to 1', tableOf(drawn(5000, (place) => place))],
  ['a rate that jumps', tableOf(drawn(5000, (place) => (place < 0.5 ? 0.05 : 0.9)))],
  ['streaks', tableOf(streaks(10_000, 50))],
  ['a period', tableOf(series(1000, (row) => row % 2))],
  ['long streaks in time order', timed(series(4000, (row) => Math.floor(row / 700) % 2))],
  [
    'long streaks, newest first',
    timed(
      series(4000, (row) => Math.floor(row / 700) % 2),
      (row) => -row,
    ),
  ],
  ['a mixed target', tableOf(amounts), SQUARED],
  ['a trend with noise', tableOf(series(3000, (row) => row + 3 * random())), SQUARED],
  ['a season', tableOf(series(3000, (row) => Math.sin(row / 50))), SQUARED],
  ['a running total in time order', timed(series(500, (row) => row * row)), SQUARED],
  ['sorted rows, if that is intended', tableOf(halves(600)), { training: { shuffle: false } }],
  ['sorted rows for a solver', tableOf(halves(600)), { model: { type: 'gbdt' } }],
])('%s: the order is kept', async ([, text, settings]) => {
  expect(await learn([scratch()('data', text)], settings)).toMatchObject({ isShuffled: false, rows: rowsOf(text) });
});

test.for([
  ['bank.csv.gz', {}],
  ['elec.csv.gz', {}],
  ['talkingdata.csv.gz', { input: { label: 'is_attributed' } }],
  ['covtype.csv.gz', { input: { label: 'Cover_Type' }, ...SOFTMAX }],
  ['wine.csv.gz', { input: { label: 12 }, ...SQUARED }],
  ['movielens.csv.gz', {}],
  ['flights.csv.gz', { input: { label: 'late' } }],
])('%s keeps its order', async ([name, settings], context) => {
  needs(context, 'data');
  expect((await learn([dataFile(name)], settings)).isShuffled).toBe(false);
});

describe('several files', () => {
  test('one for each class are shuffled together, although their columns are in different orders', async () => {
    const folder = scratch();
    const positives = `row,label\n${series(300, (row) => `p${row},1\n`).join('')}`;
    const { rows } = await learn([folder('no.csv', tableOf(repeated(0, 300))), folder('yes.csv', positives)]);
    expect(new Set(rows).size).toBe(600);
    expect(rows.slice(0, 100).filter((row) => row.startsWith('p')).length).toSatisfy(
      (count) => count > 30 && count < 70,
    );
  });

  test('that are each sorted are shuffled together', async () => {
    const folder = scratch();
    const paths = series(20, (day) => folder(`day-${day}.csv`, tableOf(halves(40), 40 * day)));
    expect((await learn(paths)).isShuffled).toBe(true);
  });
});

test('the columns and the target are inferred from all of a sorted file', async () => {
  const rows = series(8000, (row) => `${row},${row < 4000 ? '' : random()}\n`).join('');
  const { spec } = await learn([scratch()('data', `label,late\n${rows}`)], SQUARED);
  expect(Math.abs(spec.target.center - 4000)).toBeLessThan(400);
  expect(spec.columns).toContainEqual(expect.objectContaining({ name: 'late', kind: 'number' }));
});

test('the order depends on the seed and the epoch, and not on compression', async () => {
  const folder = scratch();
  const text = tableOf(halves(600));
  const { rows } = await learn([folder('data', text)], { training: { epochs: 2 } });
  const [first, second] = [rows.slice(0, 600), rows.slice(600)];
  expect(second).not.toEqual(first);
  expect(second.toSorted()).toEqual(first.toSorted());
  expect((await learn([folder('data.gz', gzipSync(text))])).rows).toEqual(first);
  expect((await learn([folder('data')], { seed: 2 })).rows).not.toEqual(first);
});

test('the shuffle never changes, since checkpoints name rows by their index in it', async () => {
  const { rows } = await learn([scratch()('data', tableOf(halves(5000)))]);
  expect(rows.slice(0, 6).join(' ')).toMatchInlineSnapshot(`"1,r3995 0,r1565 1,r3903 0,r1722 0,r979 1,r4087"`);
});

test('rows that do not fit in the buffers come back from disk', async () => {
  const text = `label,text\n${halves(900)
    .map((label, row) => `${label},${`w${row}-`.repeat(4000)}\n`)
    .join('')}`;
  const { rows, isShuffled } = await learn([scratch()('data', text)]);
  expect(isShuffled).toBe(true);
  expect(rows.toSorted().join() === rowsOf(text).toSorted().join()).toBe(true);
});

describe('with a state', () => {
  test('runs that stop anywhere learn what one run would, in the same order', async () => {
    const path = scratch()('data', tableOf(halves(300)));
    const training = { epochs: 2 };
    const whole = await learn([path], { training });
    const property = fc.asyncProperty(fc.array(fc.integer({ min: 1, max: 300 }), { maxLength: 3 }), async (stops) => {
      const state = new State();
      const rows = [];
      for (const maxRows of [...stops, Infinity, Infinity])
        rows.push(...(await state.learn([path], { training, maxRows })).rows);
      expect(rows).toEqual(whole.rows);
    });
    await fc.assert(property, { seed: 19, numRuns: 6 });
  });

  test('a shuffle continues after a move, beside new files and under another seed', async () => {
    const folder = scratch();
    const texts = [
      tableOf(halves(400)),
      tableOf(halves(400), 400),
      tableOf(
        drawn(400, () => 0.5),
        800,
      ),
    ];
    const state = new State();
    const before = await state.learn([folder('1', texts[0])], { maxRows: 150 });
    renameSync(folder('1'), folder('moved'));
    const paths = [folder('moved'), folder('2', texts[1])];
    const after = await state.learn(paths, { seed: 5 });
    expect([...before.rows, ...after.rows].toSorted()).toEqual(texts.slice(0, 2).flatMap(rowsOf).toSorted());
    expect(after.isShuffled).toBe(true);
    expect((await state.learn([...paths, folder('3', texts[2])])).rows).toEqual(rowsOf(texts[2]));
  });

  test('a sorted file that has grown adds only its new rows', async () => {
    const folder = scratch();
    const state = new State();
    await state.learn([folder('data', tableOf(halves(400)))]);
    const grown = tableOf([...halves(400), 0, 1, 0]);
    expect((await state.learn([folder('data', grown)])).rows).toEqual(rowsOf(grown).slice(400));
  });

  test('an unfinished shuffle needs all its files, and a seek starts it again', async () => {
    const folder = scratch();
    const paths = [folder('no', tableOf(repeated(0, 200))), folder('yes', tableOf(repeated(1, 200), 200))];
    const state = new State();
    await state.learn(paths, { maxRows: 100 });
    await expect(state.learn([paths[1]])).rejects.toThrow(/yes has been learned in part.*not all listed/);
    const again = await state.learn(paths, { seekTo: 'start' });
    expect(again.rows).toEqual((await learn(paths)).rows);
    expect((await state.learn(paths, { seekTo: 'end' })).rows).toEqual([]);
  });

  test('a file that was learned in its given order is not learned again', async () => {
    const path = scratch()('data', tableOf(halves(400)));
    const state = new State();
    await state.learn([path], { training: { shuffle: false } });
    expect((await state.learn([path])).rows).toEqual([]);
  });
});

test.for([
  [{ keepsOrderFor: 'history' }, /data is sorted or grouped by its label.*history needs the rows in their given order/],
  [{ keepsOrderFor: 'history', training: { shuffle: true } }, /training.shuffle: history needs/],
  [{ training: { partition: 'contiguous' } }, /the partition contiguous keeps.*Set training.partition to random/],
])('a sorted file is refused under %j', async ([settings, message]) => {
  await expect(learn([scratch()('data', tableOf(halves(600)))], settings)).rejects.toThrow(message);
});

test('a block that shows only late in a long file stops the run, and training.shuffle puts that right', async () => {
  const labels = [...drawn(4000, () => 0.2), ...repeated(1, 2000)];
  const path = scratch()('data', `label,text\n${labels.map((label) => `${label},${'x'.repeat(2000)}\n`).join('')}`);
  await expect(learn([path])).rejects.toThrow(/showed only after learning had begun. Set training.shuffle to true/);
  const { rows } = await learn([path], { training: { shuffle: true } });
  expect(rows.slice(-100).filter((row) => row[0] === '0').length).toBeGreaterThan(30);
});
