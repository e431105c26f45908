// Labels that are sums of the outcomes' values, and examples that share their files with outcomes.
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { reservedColumns } from '../../../src/learning/inference/external-labels.js';
import { externalLabelOf } from '../../../src/records/external-labels.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { scratch, succeed, train } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { seededRandom } from '../../support/statistics.js';
import { jsonLines, offlineSums, silent, sum } from './support.js';

const START = Date.UTC(2024, 2, 1);

const settingsFor = (examples, outcomes, more = {}, rest = {}) => ({
  source: { files: [examples] },
  outcomes: { source: { files: [outcomes] }, key: 'id', time: 'ts', wait: '10s', value: 'amount', ...more },
  ...rest,
});

async function joined(settings) {
  const config = parsePipeline(settings, 'a test');
  const source = await openSource(config, undefined, silent);
  const labels = [];
  const rejected = [];
  const reading = {
    resume: async (partitions) => partitions.map(() => 0n),
    reject: async (bad) => void rejected.push(bad),
    signal: new AbortController().signal,
  };
  for await (const piece of source.read(reading))
    for (const row of piece.labels.keys()) labels.push(externalLabelOf(piece, row, config.model.loss));
  return { labels, rejected, ...source.joinFigures() };
}

test('repeats, refunds, written amounts, and missing and bad values each have their effect', async () => {
  const folder = scratch();
  const cases = {
    unsold: [[], 0],
    two: [[{ amount: 5 }, { amount: 5 }], 10],
    repeated: [
      [
        { amount: 5, order: 1 },
        { amount: 5, order: '1.0' },
        { amount: 2, order: 2 },
      ],
      7,
    ],
    refunded: [
      [
        { amount: 9, order: 1 },
        { amount: -4, order: 1 },
        { amount: -4, order: 1 },
      ],
      5,
    ],
    completed: [[{ order: 1 }, { amount: 3, order: 1, ts: START + 2000 }], 3],
    overdrawn: [[{ amount: -3 }], -3],
    written: [[{ amount: '$1,200.50' }, { amount: '0,5' }, { amount: [1, 2] }], 1204],
    missing: [[{ amount: null }, { amount: 'NA' }, { amount: 4 }], 4],
    bad: [[{ amount: 'lots' }, { amount: 1e31 }, { amount: 6 }], 6],
    late: [[{ amount: 1 }, { amount: 8, ts: START + 10_001 }], 1],
  };
  const examples = folder('a.jsonl', jsonLines(Object.keys(cases).map((id) => ({ id, ts: START }))));
  const rows = Object.entries(cases).flatMap(([id, [some]]) => some.map((one) => ({ id, ts: START + 1000, ...one })));
  const outcomes = folder('b.jsonl', jsonLines(rows));
  const expected = Object.values(cases).map(([, label]) => label);
  const withLoss = (loss) =>
    joined(settingsFor(examples, outcomes, { id: 'order' }, { model: { loss }, input: { maxRejectedShare: 0.5 } }));
  const result = await withLoss('squared');
  expect(result.labels).toEqual(expected);
  expect(result.outcomes).toMatchObject({ matched: 16, duplicate: 3, late: 1, rejected: 2 });
  expect(result.rejected[0].message).toMatch(/outcomes.value is not a clear number/);
  expect((await withLoss(undefined)).labels).toEqual(expected.map((label) => Math.max(0, label)));
});

test('a value may be derived, the key may be the id, and a misnamed column fails the join', async () => {
  const folder = scratch();
  const examples = folder('a.csv', `id,ts\na,${START}\nb,${START}\n`);
  const outcomes = folder('b.csv', `id,ts,price,count\na,${START},2.5,3\na,${START + 1},2.5,3\n`);
  const input = { derive: { amount: 'price * count' } };
  expect((await joined(settingsFor(examples, outcomes, { input }))).labels).toEqual([15, 0]);
  expect((await joined(settingsFor(examples, outcomes, { input, id: 'id' }))).labels).toEqual([7.5, 0]);
  await expect(joined(settingsFor(examples, outcomes))).rejects.toThrow(/no value in "amount".*Correct outcomes.value/);
});

test('a row that holds its own outcome does not give its label away', async () => {
  const rows = `id,ts,ad,bought_at,amount\na,${START},x,${START + 5},7\nb,${START},y,,\n`;
  const file = scratch()('rows.csv', rows);
  const settings = settingsFor(file, file, { input: { time: 'bought_at', filter: 'bought_at != null' } });
  expect((await joined(settings)).labels).toEqual([7, 0]);
  expect(reservedColumns(parsePipeline(settings, 'a test'), { format: 'csv' })).toEqual(['id', 'amount', 'bought_at']);
});

/** Views and purchases in one file. Purchases are rare, and their amounts are far from 1. */
function shop(folder, count) {
  const random = seededRandom(3);
  const views = Array.from({ length: count }, (_, n) => ({ id: `v${n}`, ts: START + 100 * n, ad: `ad${n % 2}` }));
  const purchases = views
    .filter(({ ad }) => random() < (ad === 'ad0' ? 0.02 : 0.08))
    .map(({ id, ts }) => ({ id, ts: ts + Math.round(12_000 * random()), amount: Math.round(10_000 * random()) }));
  const events = [
    ...views.map((one) => ({ ...one, event: 'view' })),
    ...purchases.map((one) => ({ ...one, event: 'buy' })),
  ];
  const file = folder('events.jsonl', jsonLines(events.sort((a, b) => a.ts - b.ts)));
  const settings = (rest) =>
    settingsFor(
      file,
      file,
      { input: { filter: 'event == "buy"' } },
      { input: { filter: 'event == "view"', ignore: ['ts'] }, ...rest },
    );
  return { file, views, settings, sums: offlineSums(views, purchases, 10_000) };
}

test.for([
  ['the default loss', {}],
  ...(IS_SOAK
    ? [
        ['squared loss', { loss: 'squared' }],
        ['trees', { type: 'gbdt' }],
      ]
    : []),
])('sums from a shared file are learned with %s', async ([, model]) => {
  const folder = scratch();
  const { file, settings, sums } = shop(folder, 30_000);
  const pipeline = folder('p.yaml', settings({ model, training: { workers: 1 } }));
  expect(await train([file, '--pipeline', pipeline, '--out', folder('model')])).toMatchObject({ examples: 30_000 });
  const input = jsonLines([0, 1].map((ad) => ({ event: 'view', ad: `ad${ad}` })));
  const predictions = (await succeed(['predict', folder('model'), '-'], { input })).trim().split('\n');
  for (const [ad, prediction] of predictions.entries()) {
    const mean = sum(sums.filter((_, n) => n % 2 === ad)) / 15_000;
    expect(Math.abs(Number(prediction) / mean - 1), `${prediction} for ${mean}`).toBeLessThan(0.3);
  }
});

test('labelRate is the mean of the sums whose windows have closed', async () => {
  const folder = scratch();
  const { views, settings, sums } = shop(folder, 1000);
  const history = { features: { usual: { by: 'ad', op: 'labelRate', window: '90s' } } };
  const lines = (await succeed(['features', folder('p.yaml', settings({ history }))])).trim().split('\n');
  const rows = lines.map((line) => JSON.parse(line));
  expect(rows.map(({ label }) => label)).toEqual(sums);
  // The near edge may lag by a tenth of the window.
  const meanUpTo = (end) => sum(sums.filter((_, n) => n % 2 === 1 && n <= end)) / Math.ceil(end / 2);
  const candidates = [...views.keys()].filter((n) => n >= 800 && n < 900).map(meanUpTo);
  expect(candidates.some((mean) => Math.abs(mean / rows.at(-1).usual - 1) < 1e-4)).toBe(true);
});

test('a challenger without a bias is scaled to the sums too', async () => {
  const folder = scratch();
  const views = Array.from({ length: 600 }, (_, n) => ({ id: `v${n}`, ts: START + 100 * n, ad: `ad${n % 2}` }));
  const orders = views.map(({ id, ts }, n) => ({ id, ts: ts + 1000, amount: 50_000 * (1 + (n % 2)) }));
  const files = [folder('a.jsonl', jsonLines(views)), folder('b.jsonl', jsonLines(orders))];
  const rest = {
    input: { ignore: ['ts'] },
    model: { loss: 'squared' },
    challengers: { plain: { model: { bias: false } } },
  };
  const pipeline = folder('pipeline.yaml', settingsFor(...files, {}, rest));
  const { models } = JSON.parse(await succeed(['run', pipeline, '--json']));
  expect(models.find(({ name }) => name === 'plain').progressive.calibration).toBeCloseTo(1, 1);
});
