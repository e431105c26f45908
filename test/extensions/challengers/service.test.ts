import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import '../../../src/app/components.js';
import { readModel } from '../../../src/learning/model-file.js';
import { asTexts, grpcCall, PATIENT, PREDICT, printed, serve, withClient } from '../../serving/support.js';
import { launchBrowser } from '../../support/browser.js';
import {
  fixture,
  metricValue,
  scratch,
  start,
  startShard,
  succeed,
  train,
  until,
  weightsOf,
} from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { needs } from '../../support/needs.js';
import { runShipped } from '../../support/shipped.js';
import { IS_SOAK } from '../../support/soak.js';
import {
  clicks,
  countsOf,
  expectRefusal,
  inspect,
  set,
  trueCounts,
  WORLD,
  watch,
} from '../../training/recovery/support.js';

const RECORDS = clicks(1_000_000, 3).trimEnd().split('\n');
const QUICK = set('training.workers=1', 'training.slowStart=false', 'http.listen=127.0.0.1:0');
const run = (pipeline, ...flags) =>
  withClient(watch(start(['run', pipeline, '--json', ...QUICK, ...PATIENT, ...flags])));
const ask = (server, model?) => server.post('predict', { model, instances: RECORDS });

test('the shipped pipeline promotes a better model by itself, shows the comparison, and remembers it after SIGKILL', async (context) => {
  needs(context, 'chromium', 'promtool', 'grpcurl');
  const folder = scratch();
  const changes = {
    'state.dir': folder('state'),
    'state.every': '1h',
    'publish.file': folder('model'),
    'source.simulate.rate': 3000,
    'training.slowStart': false,
    'promotion.minExamples': 3000,
    'grpc.listen': '127.0.0.1:0',
    'serving.timeout': '60s',
  };
  const launch = () => withClient(watch(runShipped('challengers.yaml', folder, changes)));
  const trainer = launch();
  await trainer.logged(/Promoted a new champion model=crossed lossDifference="-0\.\d+ \(-0\.\d+ to -/);
  await trainer.exceeds('loss_difference_low', 0, 'model="slow"');
  await succeed(['pause', await trainer.url()]);

  const [champion, named, other] = await Promise.all(
    [undefined, 'crossed', 'factors'].map((name) => ask(trainer, name)),
  );
  expect([champion.model, other.model]).toEqual(['crossed', 'factors']);
  expect(named.predictions).toEqual(champion.predictions);
  expect(other.predictions).not.toEqual(champion.predictions);
  const request = { model: 'factors', instances: asTexts(RECORDS) };
  expect(await grpcCall(await trainer.grpcAddress(), PREDICT, request)).toMatchObject({
    model: 'factors',
    predictions: other.predictions,
  });
  expect(await ask(trainer, 'factor')).toMatchObject({
    status: 400,
    error: { field: 'model', message: expect.stringContaining('Did you mean "factors"') },
  });
  await until('the champion’s file', async () => (await readModel(folder('model'))).name === 'crossed');

  const metrics = await trainer.metrics();
  expect(metricValue(metrics, 'freshet_model_champion', 'model="crossed"')).toBe(1);
  const lossOf = (labels) => metricValue(metrics, 'freshet_cumulative_logloss', `${labels},scope="cluster"`);
  expect(lossOf('model="slow",role="challenger"')).toBeGreaterThan(lossOf('model="crossed",role="champion"'));
  const names = [...metrics.matchAll(/^# TYPE (freshet_(?:model|loss|compared|unpaired|promotions)\S+)/gm)];
  expect(names.filter(([, name]) => !readPage('metrics.md').includes(`\`${name}\``))).toEqual([]);
  expect(spawnSync('promtool', ['check', 'metrics'], { input: metrics }).status).toBe(0);

  // The guard's test of the page has a challenger too, and spares a second browser.
  if (IS_SOAK) {
    const browser = await launchBrowser();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(await trainer.url());
    await expect
      .poll(() => page.innerText('#models'), { timeout: 30_000 })
      .toMatch(/crossed\s+champion.*slow\s+worse/s);
    expect(await page.getAttribute('#gaps canvas', 'aria-label')).toMatch(
      /crossed ends at -0\.\d+.*slow ends at 0\.\d+/,
    );
  }

  await trainer.stop('SIGKILL');
  const restarted = launch();
  await restarted.ready();
  expect((await ask(restarted)).model).toBe('crossed');
});

test('over gRPC each model counts every example once through a killed shard, and in the soak servers follow a promotion', async () => {
  const folder = scratch();
  const shardAt = (index, ...flags) => startShard(index, 2, ['--state', folder(`shard-${index}`), ...flags]);
  const shards = await Promise.all([0, 1].map((index) => shardAt(index)));
  const pipeline = folder('pipeline.yaml', {
    source: { simulate: { ...WORLD, rate: 1000 } },
    challengers: { factors: { model: { type: 'fm', rank: 2 } }, crossed: { input: { crosses: [['f1', 'f2']] } } },
    shards: { addresses: shards.map(({ address }) => address), filters: { compress: true } },
    state: { every: '1h' },
    publish: IS_SOAK ? { file: 'live.model', every: '1h', everyModel: true } : {},
  });
  const trainer = run(pipeline);
  const server = IS_SOAK && serve(pipeline);
  await trainer.learned(0);
  expect(await succeed(['promote', 'crossed', await trainer.url()])).toBe(
    'crossed is the champion, in place of default.\n',
  );
  expect((await ask(trainer)).model).toBe('crossed');
  const { examples } = await trainer.status();
  await trainer.learned(examples);
  await shards[0].stop('SIGKILL');
  shards[0] = await shardAt(0, '--listen', shards[0].address);
  await trainer.exceeds('replayed_examples_total', 0);
  await trainer.learned((await trainer.status()).shards[1].examples);
  // Each name must reach that model's own weights on the live shards.
  await succeed(['pause', await trainer.url()]);
  const addresses = shards.map(({ address }) => address).join();
  await succeed(['export', addresses, '--model', 'factors', '--out', folder('factors.model')]);
  const exported = await succeed(['predict', folder('factors.model'), folder('asked.jsonl', RECORDS.join('\n'))]);
  expect((await ask(trainer, 'factors')).predictions).toEqual(exported.trimEnd().split('\n').map(Number));
  const summary = await trainer.finish();
  expect(summary.champion).toBe('crossed');

  const learned = clicks(0, summary.modelExamples);
  const countsIn = async (name) => countsOf(await weightsOf(folder('shard-0'), folder('shard-1'), '--model', name));
  if (IS_SOAK) expect(await countsIn('default')).toEqual(trueCounts(learned));
  expect(await countsIn('factors')).toEqual(trueCounts(learned));
  expect(await countsIn('crossed')).toEqual(
    trueCounts(learned.replace(/"f1":"(\w+)","f2":"(\w+)"/g, '$&,"cross":"$1 $2"')),
  );

  // The guard's test of a separate server asks published files by name too.
  if (!IS_SOAK) return;
  await until('the promotion', async () => (await ask(server)).model === 'crossed');
  const fromFiles = serve(pipeline, ...set('shards=null'));
  await until(
    'the files',
    async () => (await ask(fromFiles)).predictions && (await ask(fromFiles, 'factors')).predictions,
  );
  for (const name of [undefined, 'factors']) {
    const { model, predictions } = await ask(server, name);
    expect(await ask(fromFiles, name)).toMatchObject({
      model,
      predictions: predictions.map((one) => expect.closeTo(one, 6)),
    });
  }
});

test('on files one pass compares settings, and the winner is written', async () => {
  const folder = scratch();
  const data = folder('train.jsonl', clicks(0, 3000));
  const heldOut = folder('test.jsonl', clicks(3000, 500));
  const flags = [
    ...[data, '--test', heldOut, '--workers', 1],
    ...set('training.slowStart=false', 'training.batchSize=200', 'model.optimizer.learningRate=0.001'),
    ...set('challengers.usual.model.optimizer.learningRate=0.3', 'promotion={automatic: true, minExamples: 1000}'),
  ];
  const [summary, text] = await Promise.all([
    train([...flags, '--out', folder('model')]),
    succeed(['train', ...flags]),
  ]);
  const [own, usual] = summary.models;
  expect(summary).toMatchObject({ champion: 'usual', progressive: own.progressive, test: usual.test });
  expect(usual.difference.high).toBeLessThan(0);
  const lines = clicks(3000, 500).trimEnd().split('\n');
  const losses = (await printed(folder('model'), lines)).map(
    (rate, row) => -Math.log(JSON.parse(lines[row]).click ? rate : 1 - rate),
  );
  expect(losses.reduce((sum, loss) => sum + loss) / 500).toBeCloseTo(usual.test.logloss, 5);
  expect(own.test.logloss).toBeGreaterThan(usual.test.logloss);
  expect(text).toMatch(
    new RegExp(`^usual +linear +3,000 .* ${usual.test.logloss.toFixed(4)} .* better, and now champion$`, 'm'),
  );
});

test('a state of format 4 reshards, and gives each of its models', async () => {
  const folder = scratch();
  cpSync(fixture('formats/challengers/state'), folder('state'), { recursive: true });
  await succeed(['reshard', folder('state'), '--shards', 3, '--out', folder('three')]);
  expect(await inspect(folder('three'))).toMatchObject({
    name: 'default',
    models: [{ champion: true }, { name: 'factors', type: 'fm', difference: { examples: 300 } }],
  });
  await succeed(['export', folder('three'), '--model', 'factors', '--out', folder('model')]);
  const numbers = (text) => text.trimEnd().split('\n').map(Number);
  expect(numbers(await succeed(['predict', folder('model'), fixture('formats/v1/test.csv')]))).toEqual(
    numbers(readFileSync(fixture('formats/challengers/factors.txt'), 'utf8')).map((one) => expect.closeTo(one, 5)),
  );
  await expectRefusal(
    ['inspect', folder('three'), '--model', 'factor'],
    2,
    /no model "factor". Did you mean "factors"/,
  );
});
