import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { metricValue, scratch, startShard, succeed, until } from '../../support/cli.js';
import { freePort } from '../../support/kafka/broker.mjs';
import { clicks, connect, isCaughtUp, pipeTo, service } from '../../support/kafka/topics.js';
import { dataFile, needs } from '../../support/needs.js';
import { startPrometheus } from '../../support/prometheus.js';
import { IS_SOAK } from '../../support/soak.js';

/** Starts Prometheus on a target, and returns a function that evaluates a query. */
async function scrape(folder, target) {
  const address = `127.0.0.1:${await freePort()}`;
  const settings = folder('prometheus.yml', {
    global: { scrape_interval: '1s' },
    scrape_configs: [{ job_name: 'freshet', static_configs: [{ targets: [new URL(target).host] }] }],
  });
  const args = [`--config.file=${settings}`, `--storage.tsdb.path=${folder('tsdb')}`];
  const query = startPrometheus([...args, `--web.listen-address=${address}`]);
  return async (text) => (await query(text))[0]?.value;
}

const METRICS = [
  ...['rolling', 'cumulative'].flatMap((span) =>
    ['auc', 'logloss', 'normalized_entropy', 'calibration_ratio'].map((figure) => `${span}_${figure}`),
  ),
  ...['examples_total', 'examples_per_second', 'rejected_records_total', 'consumer_lag_records', 'rows_in_flight'],
  ...['staleness_pushes_count', 'pull_duration_seconds_count', 'push_duration_seconds_count'],
  ...['shard_keys', 'shard_bytes', 'worker_utilization_ratio', 'worker_busy_seconds_total'],
];

async function learnThroughEveryPart(lines, rows, input) {
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic({ partitions: 4 });
  await kafka.kcat(['-P', '-t', topic, '-X', 'sticky.partitioning.linger.ms=0'], lines);
  const ends = await kafka.ends(topic);
  expect(ends.reduce((a, b) => a + b)).toBe(rows);
  expect(Math.min(...ends)).toBeGreaterThan(0);

  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const addresses = shards.map(({ address }) => address);
  const settings = kafka.pipeline(topic, { name: 'clicks', input, training: { workers: 2 }, shards: addresses });
  const trainer = service(folder('pipeline.yaml', settings));
  const query = await scrape(folder, await trainer.url());
  const status = await trainer.reaches(isCaughtUp);
  expect(status.shards.map(({ examples }) => examples)).toEqual([rows, rows]);
  await expect.poll(() => kafka.committed(settings.source.kafka.group, topic), { timeout: 30_000 }).toEqual(ends);

  await until('a scrape of the last row', async () => (await query('freshet_examples_total')) === rows);
  await until('a scrape without lag', async () => (await query('sum(freshet_consumer_lag_records)')) === 0);
  expect(await query('count(freshet_consumer_lag_records)')).toBe(4);
  const auc = await query('freshet_rolling_auc{pipeline="clicks",scope="cluster"}');
  expect(auc).toBeGreaterThan(0.7);
  expect(await query('freshet_rolling_auc{scope="process"}')).toBeCloseTo(auc, 3);

  const text = await trainer.metrics();
  await pipeTo('promtool', ['check', 'metrics'], text);
  expect(METRICS.filter((name) => metricValue(text, `freshet_${name}`, 'pipeline="clicks"') === undefined)).toEqual([]);
  expect(text).not.toMatch(/^freshet_(checkpoint_timestamp_seconds\b|.* (nan|.?inf)$)/im);
  expect(metricValue(text, 'freshet_rows_in_flight')).toBe(0);
  for (const shard of [0, 1]) expect(metricValue(text, 'freshet_shard_keys', `shard="${shard}"`)).toBeGreaterThan(1000);
  expect(await trainer.finish()).toMatchObject({ examples: rows, modelExamples: rows, rejected: 0 });
}

const PARTS = ['broker', 'kcat', 'prometheus', 'promtool'];

const INPUTS = {
  async Criteo(context) {
    needs(context, 'data');
    await learnThroughEveryPart(gunzipSync(readFileSync(dataFile('criteo.tsv.gz'))), 19_584, {});
  },
  async 'simulated JSON'() {
    const lines = await succeed(['produce', '--simulate', '--examples', 20_000, '--out', '-']);
    await learnThroughEveryPart(lines, 20_000, { label: 'click' });
  },
};

test.for(IS_SOAK ? Object.keys(INPUTS) : ['Criteo'])(
  '%s goes from kcat through two workers and two shard processes into Prometheus',
  async (name, context) => {
    needs(context, ...PARTS);
    await INPUTS[name](context);
  },
);

test('a metric is absent until it is defined', async (context) => {
  needs(context, 'broker', 'promtool');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic();
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic)));
  await trainer.logged(/Waiting for the first records/);
  const empty = await trainer.metrics();
  await pipeTo('promtool', ['check', 'metrics'], empty);
  expect(empty).not.toMatch(/^freshet_(rolling_auc|rolling_logloss|concurrent_batches)\b/m);

  const positives = clicks(40).filter((record) => JSON.parse(record).click === 1);
  await kafka.send(topic, positives);
  await trainer.reaches(({ examples }) => examples === 20);
  const oneClass = await trainer.metrics();
  expect(metricValue(oneClass, 'freshet_rolling_logloss', 'scope="process"')).toBeGreaterThan(0);
  expect(oneClass).not.toMatch(/^freshet_(rolling_(auc|normalized_entropy)\b|.* (nan|.?inf)$)/im);

  await kafka.send(topic, clicks(200));
  await trainer.reaches(({ examples }) => examples === 220);
  expect(metricValue(await trainer.metrics(), 'freshet_rolling_auc', 'scope="process"')).toBeGreaterThan(0.5);
});

test('regression has an RMSE and no AUC', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(Array.from({ length: 300 }, (_, n) => `${10 * (n % 3)} |f size${n % 3}`));
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic, { model: { loss: 'squared' } })));
  await trainer.reaches(isCaughtUp);
  const text = await trainer.metrics();
  // Always predicting the mean would give 8.2.
  expect(metricValue(text, 'freshet_rolling_rmse', 'scope="process"')).toBeLessThan(5);
  expect(text).not.toMatch(/^freshet_rolling_(auc|logloss)\b/m);
});
