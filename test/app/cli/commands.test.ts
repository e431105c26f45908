import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import {
  fixture,
  freshet,
  metricValue,
  ROOT,
  scratch,
  startShard,
  succeed,
  train,
  until,
  weightsOf,
} from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { runShipped } from '../../support/shipped.js';
import { exactAuc } from '../../support/statistics.js';

const CLICKS = fixture('clicks.csv');
const [header, ...rows] = readFileSync(CLICKS, 'utf8').trim().split('\n');
const labels = rows.map((row) => Number(row[0]));
const numbersIn = (text) => text.trim().split('\n').map(Number);
const logLoss = (predictions) =>
  predictions.reduce((sum, p, row) => sum - Math.log(labels[row] ? p : 1 - p), 0) / predictions.length;

test('train, predict and inspect agree with each other and with figures computed from the predictions', async () => {
  const folder = scratch();
  const summary = await train([
    CLICKS,
    '--workers',
    2,
    '--shards',
    2,
    '--test',
    CLICKS,
    '--out',
    folder('m'),
    '--predictions',
    folder('p'),
  ]);
  const tokens = new Set(
    rows.flatMap((row) => row.split(',').map((value, column) => (column ? `${column}=${value}` : 'bias'))),
  );
  expect(summary).toMatchObject({
    examples: rows.length,
    positives: labels.filter(Boolean).length,
    rejected: 0,
    keys: tokens.size,
  });
  const progressive = numbersIn(readFileSync(folder('p'), 'utf8'));
  expect(progressive).toHaveLength(rows.length);
  expect(progressive[0]).toBe(0.5);
  expect(summary.progressive.logloss).toBeCloseTo(logLoss(progressive), 6);
  expect(summary.progressive.auc).toBeCloseTo(exactAuc(progressive, labels), 3);
  expect(summary.progressive.auc).toBeGreaterThan(0.6);
  expect(summary.test.logloss).toBeCloseTo(logLoss(numbersIn(await succeed(['predict', folder('m'), CLICKS]))), 6);
  expect(JSON.parse(await succeed(['inspect', folder('m'), '--json']))).toMatchObject({
    examples: rows.length,
    keys: tokens.size,
    nonzero: summary.nonzero,
  });
});

test('with one worker the weights are the same embedded, over gRPC, and for any number of shards', async () => {
  const folder = scratch();
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const models = [];
  for (const layout of [1, 3, shards.map(({ address }) => address).join()]) {
    await train([CLICKS, '--workers', 1, '--shards', layout, '--out', folder('m')]);
    models.push(await succeed(['inspect', folder('m'), '--weights']));
  }
  expect(models[0].length).toBeGreaterThan(1000);
  expect(new Set(models).size).toBe(1);
});

test('globs, gzip, standard input and epochs all count each row as often as it is given', async () => {
  const folder = scratch();
  folder('day-1.csv.gz', gzipSync([header, ...rows.slice(0, 700)].join('\n')));
  folder('day-2.csv', [header, ...rows.slice(700)].join('\n'));
  const twice = await train([folder('day-*'), '--epochs', 2, '--out', folder('twice')]);
  await train(['-', '--out', folder('once')], { input: readFileSync(CLICKS) });
  expect(twice).toMatchObject({ examples: 2 * rows.length, progressive: { examples: rows.length } });
  const doubled = [...(await weightsOf(folder('once')))].map(([key, { count }]) => [key, 2 * count]);
  expect([...(await weightsOf(folder('twice')))].map(([key, { count }]) => [key, count])).toEqual(doubled);
});

test('the quickstart learns, serves its metrics, and stops cleanly', async (context) => {
  const service = runShipped('quickstart.yaml', scratch(), { 'training.workers': 2 });
  const text = await until('a good AUC', async () => {
    const metrics = await service.metrics();
    return metricValue(metrics, 'freshet_rolling_auc', 'scope="cluster"') > 0.72 && metrics;
  });
  expect((await fetch(`${await service.url()}/readyz`)).status).toBe(200);
  await service.logged(/rolling AUC 0\.\d+/);
  const { code, stdout } = await service.stop();
  expect(code).toBe(0);
  expect(JSON.parse(stdout).examples).toBeGreaterThanOrEqual(metricValue(text, 'freshet_examples_total'));
  needs(context, 'promtool');
  expect(spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' })).toMatchObject({
    status: 0,
    stderr: '',
  });
});

test('a terminal gets a progress bar', async (context) => {
  needs(context, 'script');
  const pipeline = scratch()('p.yaml', {
    source: { simulate: { rate: 20_000, examples: 30_000 } },
    http: { listen: '127.0.0.1:0' },
  });
  const command = `stty cols 120; "${process.execPath}" "${join(ROOT, 'dist/freshet.js')}" run "${pipeline}"`;
  expect(spawnSync('script', ['-qec', command, '/dev/null'], { encoding: 'utf8' }).stdout).toMatch(
    /█+░+ \d+% [\d,]+ examples/,
  );
});

test.each([
  [['train'], 2, /There is no data to learn from/],
  [['train', 'no-such-file.csv'], 2, /No file matches .*no-such-file\.csv/],
  [['train', CLICKS, '--label', 'clik'], 2, /no column "clik"\. Did you mean "click"\?/],
  [['train', CLICKS, '--set', 'training.worker=2'], 2, /training\.worker: unknown setting\. Did you mean "workers"\?/],
  [['train', CLICKS, '--set', 'state.every=30'], 2, /state\.every: expected a duration with its unit/],
  [['train', CLICKS, '--out', CLICKS], 2, /would overwrite the input/],
  [['train', '-', '--epochs', 2], 2, /only files can be read more than once/],
  [['train', CLICKS, '--label', 'f1'], 1, /records were rejected.*line 2: the label/],
  [['predict', CLICKS, CLICKS], 1, /does not start as a Freshet model file does/],
])('%j exits %i with a cause and no stack', async (args, code, message) => {
  const result = await freshet(args);
  expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(message) });
  expect(result.stderr).not.toMatch(/^\s+at /m);
});

test('a pipeline file reads the environment, takes paths from its own folder, and is overridden by --set', async () => {
  const folder = scratch();
  folder('data.csv', readFileSync(CLICKS));
  const variable = (text) => `$\{${text}}`;
  const pipeline = folder(
    'p.yaml',
    `source: { files: [data.csv] }\ntraining:\n  epochs: ${variable('EPOCHS')}\nhttp:\n  listen: ${variable('LISTEN:-127.0.0.1:0')}\n`,
  );
  const examplesWith = async (...flags) =>
    JSON.parse(await succeed(['run', pipeline, '--json', ...flags], { env: { EPOCHS: '2' } })).examples;
  expect(await examplesWith()).toBe(2 * rows.length);
  expect(await examplesWith('--set', 'training.epochs=3')).toBe(3 * rows.length);
  expect(await freshet(['run', pipeline])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('EPOCHS is not set'),
  });
});

test('the simulator repeats itself for a seed, and its interactions are there to be learned', async () => {
  const folder = scratch();
  const simulate = (...flags) =>
    succeed(['produce', '--simulate', '--format', 'csv', '--fields', 4, '--out', '-', ...flags]);
  expect(await simulate('--examples', rows.length, '--set', 'source.simulate.cardinality=200')).toBe(
    readFileSync(CLICKS, 'utf8'),
  );
  const data = folder(
    'data.csv',
    await simulate('--examples', 40_000, '--seed', 2, '--set', 'source.simulate.interactions=1'),
  );
  const lossWith = async (...flags) => (await train([data, ...flags])).progressive.logloss;
  expect(await lossWith('--set', 'input.crosses=[[f1, f2]]')).toBeLessThan(0.99 * (await lossWith()));
});

test('the committed JSON Schema is current', async () => {
  const schema = await succeed(['schema']);
  expect(readFileSync(join(ROOT, 'pipelines/pipeline.schema.json'), 'utf8')).toBe(schema);
});

test('a padded title above a table without a header does not shift the predictions', async () => {
  const folder = scratch();
  const plain = folder('plain.csv', rows.join('\n'));
  await train([plain, '--out', folder('m')]);
  const titled = await freshet([
    'predict',
    folder('m'),
    folder('titled.csv', ['Clicks in May,,,,', ',,,,', ...rows].join('\n')),
  ]);
  expect(titled).toMatchObject({
    stdout: await succeed(['predict', folder('m'), plain]),
    stderr: expect.stringContaining('read as a title'),
  });
});

test('the error that ends a command is JSON where the log is', async () => {
  const { code, stderr } = await freshet(['train', scratch()('absent.csv')], { env: { FRESHET_LOG_FORMAT: 'json' } });
  expect(code).toBe(2);
  expect(JSON.parse(stderr)).toMatchObject({ level: 'error', msg: expect.stringMatching(/No file matches/) });
});
