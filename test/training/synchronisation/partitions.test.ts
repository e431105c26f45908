import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { divideRows } from '../../../src/connectors/files/shares.js';
import { scratch, train, weightsOf } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, expectRefusal, set, trueCounts } from '../recovery/support.js';
import { learn, openShards } from './support.js';

const SCHEMES = ['contiguous', 'round-robin', 'random', 'overlap'];
const WORLD = { fields: 3, cardinality: 20 };
const sharesOf = (rows, scheme, workers, seed = 1, epoch = 0) =>
  divideRows(rows, { scheme, workers, seed }, epoch).map((share) => [...share]);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

test('each scheme divides the rows as its name says', () => {
  expect(sharesOf(5, 'contiguous', 3)).toEqual([[0, 1], [2, 3], [4]]);
  expect(sharesOf(5, 'round-robin', 3)).toEqual([[0, 3], [1, 4], [2]]);
  const shuffles = [
    ...sharesOf(50, 'overlap', 2),
    ...sharesOf(50, 'overlap', 2, 2),
    ...sharesOf(50, 'overlap', 2, 1, 1),
  ];
  expect(new Set(shuffles.map(String)).size).toBe(6);
  // Stored positions count in this order.
  expect(sharesOf(8, 'random', 2)).toMatchInlineSnapshot(`
    [
      [
        7,
        2,
        6,
        4,
      ],
      [
        1,
        0,
        3,
        5,
      ],
    ]
  `);
});

test('a shuffle gives every order about equally often', () => {
  const times = {};
  for (let seed = 0; seed < 6000; seed++) {
    const order = String(sharesOf(3, 'random', 1, seed));
    times[order] = (times[order] ?? 0) + 1;
  }
  expect(Object.keys(times)).toHaveLength(6);
  for (const count of Object.values(times)) expect(Math.abs(count - 1000)).toBeLessThan(120);
});

test('shares hold every row once, or once each, and differ in size by one at most', () => {
  const given = [fc.nat(300), fc.constantFrom(...SCHEMES), fc.integer({ min: 1, max: 64 }), fc.nat(), fc.nat(9)];
  const property = fc.property(...given, (rows, scheme, workers, seed, epoch) => {
    const shares = sharesOf(rows, scheme, workers, seed, epoch);
    const sizes = shares.map(({ length }) => length);
    expect(sizes).toHaveLength(workers);
    expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    for (const whole of scheme === 'overlap' ? shares : [shares.flat()])
      expect(String(sorted(whole))).toBe(String([...Array(rows).keys()]));
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

const MODES = [
  ...['async', 'sync', 'bounded'].map((consistency) => ({ consistency })),
  { consistency: 'quorum', backupWorkers: 0 },
  { consistency: 'sync', average: true },
];

test('no row is dropped or learned twice, for any rows, workers and mode, though a shard is replaced midway', async () => {
  const folder = scratch();
  const given = fc.record({
    rows: fc.integer({ min: 1, max: 40 }),
    mode: fc.constantFrom(...MODES),
    restartAt: fc.nat(12),
    training: fc.record({
      workers: fc.integer({ min: 1, max: 5 }),
      batchSize: fc.integer({ min: 1, max: 9 }),
      epochs: fc.integer({ min: 1, max: 2 }),
      push: fc.constantFrom('batch', 2, 3, 'epoch'),
      partition: fc.constantFrom('stream', ...SCHEMES),
      slowStart: fc.boolean(),
    }),
  });
  const property = fc.asyncProperty(given, async ({ rows, mode, restartAt, training }) => {
    // Each row has a key of its own, and the rows are in two files.
    const lines = Array.from({ length: rows }, (_, row) => `${row % 2} ${row + 1}:1\n`);
    const files = [lines.slice(0, 7), lines.slice(7)].map((part, at) => folder(`${at}.svm`, part.join('')));
    const settings = {
      source: { files },
      input: { format: 'libsvm' },
      model: { bias: false },
      training: { ...training, ...mode },
    };
    const stopping = new AbortController();
    let outcomes = 0;
    const [kept, lost] = await openShards(2);
    const onOutcome = () => outcomes++ === restartAt && stopping.abort();
    await learn(settings, { shards: [kept, lost], stop: stopping.signal, onOutcome });
    const [unused, empty] = await openShards(2);
    const { keys } = await learn(settings, { shards: [kept, empty] });
    for (const shard of [kept, lost, unused, empty]) await shard.close();
    const times = training.epochs * (training.partition === 'overlap' ? training.workers : 1);
    expect(keys.map(({ count }) => count)).toEqual(Array(rows).fill(times));
  });
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 500 : 25 });
});

test('shuffled files keep their own columns, name bad rows by file and line, and refuse another division', async () => {
  const folder = scratch();
  const text = clicks(0, 300, WORLD);
  const records = text.trimEnd().split('\n').map(JSON.parse);
  const table = (rows, columns) => [columns, ...rows.map((row) => columns.map((name) => row[name]))].join('\n');
  const columns = Object.keys(records[0]);
  const files = [
    folder('a.csv', table(records.slice(0, 200), columns)),
    folder('b.csv', `${table(records.slice(200), columns.toReversed())}\nshort`),
  ];
  const common = [...files, '--label', 'click', '--categorical', '*', '--state', folder('state'), '--shards', 2];
  const random = set('training.partition=random', `input.deadLetters.file=${folder('dead')}`);
  expect(await train([...common, '--workers', 2, ...random])).toMatchObject({ examples: 300, rejected: 1 });
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(text));
  expect(readFileSync(folder('dead'), 'utf8')).toMatch(/b\.csv".*"line":102/);
  await Promise.all([
    expectRefusal(['train', ...common, '--workers', 1, ...random], 2, /random among 2 workers.* random among 1 /),
    expectRefusal(['train', files[0], '--predictions', folder('p'), ...random], 2, /--predictions keeps the order/),
  ]);
});

test('files that do not fit in memory are refused with the remedy', async () => {
  const files = scratch()('clicks.jsonl', clicks(0, 100, WORLD));
  const training = { workers: 1, partition: 'random', maxPartitionBytes: '2KB' };
  await expect(learn({ source: { files }, training })).rejects.toThrow(/Raise training.maxPartitionBytes/);
});
