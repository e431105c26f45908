import { expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../../../src/parameter-server/client/cluster.js';
import { modelOnShards } from '../../../src/parameter-server/client/model-transfer.js';
import { ShardClient } from '../../../src/parameter-server/client/shard-client.js';
import { Predictors } from '../../../src/serving/predictors.js';
import { scratch } from '../../support/cli.js';
import { keysOf, learn, linkTo, openShards } from '../synchronisation/support.js';
import { columnIn, dwell, impressions, jsonLines } from './support.js';

/** Shards that last for the test. `run` learns more data into them, and `model` reads one of their models. */
async function pipeline(shardCount = 1) {
  const folder = scratch();
  const shards = await openShards(shardCount);
  onTestFinished(() => Promise.all(shards.map((shard) => shard.close())));
  let files = 0;
  return {
    run(data, { training, ...settings } = {}) {
      const file = folder(`data-${files++}`, typeof data === 'string' ? data : jsonLines(data));
      const usual = { workers: 1, slowStart: false, batchSize: 200 };
      return learn({ source: { files: [file] }, training: { ...usual, ...training }, ...settings }, { shards });
    },
    async model(name?) {
      const cluster = new Cluster(shards.map((shard, index) => new ShardClient(linkTo(shard), String(index))));
      await cluster.connect();
      const model = modelOnShards(cluster, name);
      const predictor = await new Predictors().load(model);
      const predict = async (record) => {
        const bytes = Buffer.from(JSON.stringify(record));
        const spans = { count: 1, starts: Int32Array.of(0), ends: Int32Array.of(bytes.length) };
        return (await predictor.predict({ layout: { format: 'json' }, bytes, ...spans })).results[0];
      };
      return { spec: model.spec, counts: (await keysOf(cluster, name)).map(({ count }) => count), predict };
    },
  };
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const MORNING = { site: 'site1', seen: '2031-05-06T08:00:00Z' };
const EVENING = { site: 'site1', seen: '2031-05-06T20:00:00Z' };
const withTime = ({ seen }) => ({ seen });
const withTimeAndDwell = (row) => ({ seen: row.seen, dwell_ms: dwell(row) });

test.each([
  {},
  { workers: 2, consistency: 'sync' },
  { workers: 2, push: 3 },
  { workers: 2, partition: 'round-robin' },
  { epochs: 2 },
])('a late time is learned from its first value, and a leak never, with %j', async (training) => {
  const { run, model } = await pipeline(2);
  await run(impressions(2500, 1300, withTimeAndDwell), { training });
  const { spec, counts, predict } = await model();
  expect(columnIn(spec, 'seen').kind).toBe('time');
  expect(columnIn(spec, 'dwell_ms').review.leak).toMatch(/AUC 1\.000/);
  // The bias and the site are in every row, and an hour and a weekday in the last 1,200.
  expect(sum(counts)).toBe((training.epochs ?? 1) * (2 * 2500 + 2 * 1200));
  expect(await predict(EVENING)).toBeGreaterThan((await predict(MORNING)) + 0.15);
  expect(await predict({ ...MORNING, dwell_ms: 5000 })).toBe(await predict(MORNING));
});

test('a column of a table that is empty at first gets the reading that it would have had from the start', async () => {
  const rows = impressions(2200, 0, ({ normal }) => ({ price: (50 + 5 * normal()).toFixed(2) }));
  const table = (some, from) =>
    `click,site,price\n${some.map((row, n) => `${row.click},${row.site},${n < from ? '' : row.price}\n`).join('')}`;
  const [late, early] = [await pipeline(), await pipeline()];
  await late.run(table(rows, 1100));
  await early.run(table(rows.slice(1100), 0));
  const { review, ...reading } = columnIn((await late.model()).spec, 'price');
  expect(reading.scaling.center).toBeCloseTo(50, 0);
  expect(reading).toEqual(columnIn((await early.model()).spec, 'price'));
});

test('a leak that begins within the first records is withheld, and one from the first record is learned', async () => {
  const [late, early] = [await pipeline(), await pipeline()];
  await late.run(impressions(900, 300, withTimeAndDwell));
  await early.run(impressions(900, 0, withTimeAndDwell));
  const probe = { ...MORNING, dwell_ms: 5000 };
  expect(await (await late.model()).predict(probe)).toBeLessThan(0.5);
  expect(await (await early.model()).predict(probe)).toBeGreaterThan(0.8);
});

test.each([
  [{ numeric: ['dwell_ms'] }, true],
  [{ only: ['site', 'dwell_ms'] }, true],
  [{ numeric: ['dwell_ms*'] }, true],
  [{ categorical: ['*'] }, false],
  [{ numeric: ['d*'] }, false],
])('a leak is learned once its own name is declared: %j', async (input, isLearned) => {
  const { run, model } = await pipeline();
  await run(impressions(1600, 1100, withTimeAndDwell));
  await run(impressions(600, 0, withTimeAndDwell, { seed: 2 }), { input });
  const { predict } = await model();
  expect((await predict({ ...MORNING, dwell_ms: 0 })) !== (await predict(MORNING))).toBe(isLearned);
});

test('a challenger gets the same decisions, even about a column that only it reads', async () => {
  const { run, model } = await pipeline();
  const challengers = { all: { input: { only: [] } }, daring: { input: { only: ['site', 'dwell_ms*'] } } };
  await run(impressions(2000, 1100, withTimeAndDwell), { input: { only: ['site'] }, challengers });
  const [own, all, daring] = [await model(), await model('all'), await model('daring')];
  expect([sum(own.counts), sum(all.counts)]).toEqual([2 * 2000, 2 * 2000 + 2 * 900]);
  expect(await all.predict(EVENING)).toBeGreaterThan((await all.predict(MORNING)) + 0.15);
  expect(await daring.predict({ ...MORNING, dwell_ms: 5000 })).toBeGreaterThan(0.7);
});

test('the keys of a map are all learned, however rare each is', async () => {
  const { run, model } = await pipeline();
  await run(impressions(2000, 1100, ({ n }) => ({ words: { [`w${n % 700}`]: 'x' } })));
  expect(sum((await model()).counts)).toBe(2 * 2000 + 900);
});

test('text in a late column of numbers is a category, and costs no record', async () => {
  const { run, model } = await pipeline();
  const { outcomes } = await run(impressions(1500, 1100, ({ n, normal }) => ({ x: n % 50 ? normal() : 'oops' })));
  expect(columnIn((await model()).spec, 'x').kind).toBe('number');
  expect(sum(outcomes.map(({ examples }) => examples))).toBe(1500);
});

test('a namespace of VW text that leaks is withheld, and an honest one is learned', async () => {
  const { run, model } = await pipeline();
  const rows = impressions(900, 300, (row) => ({ more: ` |geo c${row.n % 5} |after dwell:${dwell(row)}` }));
  await run(rows.map(({ click, site, more = '' }) => `${click} |page ${site}${more}\n`).join(''));
  expect(sum((await model()).counts)).toBe(2 * 900 + 600);
});

test('input.only takes patterns, changes on a stored model, and refuses a misspelt name', async () => {
  const { run, model } = await pipeline();
  const rows = (seed) => impressions(100, 0, ({ n }) => ({ user: { os: `os${n % 2}`, plan: `p${n % 3}` } }), { seed });
  await run(rows(1), { input: { only: ['user.*'], ignore: ['user.plan'] } });
  expect((await model()).counts.length).toBe(1 + 2);
  await run(rows(2), { input: { only: ['site'] } });
  const { counts, predict } = await model();
  expect(counts.length).toBe(1 + 2 + 7);
  expect(await predict({ site: 'site1', user: { os: 'os1' } })).toBe(await predict({ site: 'site1' }));
  const refusalOf = (only) => run(rows(3), { input: { only } }).then(String, ({ message }) => message);
  expect(await refusalOf(['user', 'sites'])).toMatch(/input\.only: .*"sites".*mean "site"/);
  expect(await refusalOf(['page'])).toMatch(/input\.only: the data has no column "page"/);
});

test('a later file with a new column gives the same weights each time', async () => {
  const weights = async () => {
    const { run } = await pipeline();
    await run(impressions(300, 300, withTime));
    return (await run(impressions(1500, 0, withTime, { seed: 2 }), { training: { slowStart: true } })).keys;
  };
  const first = await weights();
  expect(first.length).toBe(1 + 7 + 24 + 7);
  expect(await weights()).toEqual(first);
});
