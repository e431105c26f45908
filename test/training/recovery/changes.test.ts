import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { CheckpointFolder } from '../../../src/parameter-server/checkpoints/folder.js';
import { headersIn } from '../../../src/parameter-server/checkpoints/saved.js';
import { ShardState } from '../../../src/parameter-server/shard/state.js';
import { freshet, scratch, startShard, succeed, train, weightsOf } from '../../support/cli.js';
import { checkpointsIn, clicks, countsOf, expectRefusal, set, trueCounts } from './support.js';

/** A pipeline over `day-*.jsonl` that has learned its first day. */
async function learnedPipeline(settings = {}) {
  const folder = scratch();
  folder('day-1.jsonl', clicks(0, 3000));
  const pipeline = folder('p.yaml', {
    source: { files: ['day-*.jsonl'] },
    state: { dir: 'state' },
    training: { workers: 1, slowStart: false, batchSize: 200 },
    http: { listen: '127.0.0.1:0' },
    ...settings,
  });
  const run = async (...args) => JSON.parse(await succeed(['run', pipeline, '--json', ...args]));
  await run();
  return { folder, pipeline, run, weights: await weightsOf(folder('state')) };
}

const predictions = async (model, data) => (await succeed(['predict', model, data])).trimEnd().split('\n').map(Number);
const largestGap = (a, b) => Math.max(...a.map((value, at) => Math.abs(value - b[at])));

test('columns and crosses come and go, and the other weights stay', async () => {
  const { folder, pipeline, run, weights } = await learnedPipeline({
    input: { crosses: [['f1', 'f2']] },
    // Under the default optimiser, every row moves the blend, and so all weights a little.
    model: { optimizer: { type: 'ftrl' } },
  });
  const changes = set('input.crosses=[[f1,f3]]', 'input.ignore=f4');
  const preview = await succeed(['check', pipeline, ...changes]);
  expect(preview).toMatch(/"f4" was category and is now ignored/);
  expect(preview).toMatch(/cross f1 × f3 is new/);
  expect(preview).toMatch(/cross f1 × f2 is no longer used/);

  const row = { ...JSON.parse(clicks(0, 1)), device: 'phone' };
  folder('day-2.jsonl', `${JSON.stringify(row)}\n`);
  await run(...changes);
  const after = await weightsOf(folder('state'));
  const touched = [...weights].filter(
    ([key, { weight, count }]) => after.get(key).weight !== weight || after.get(key).count !== count,
  );
  // The bias, f1, f2 and f3 continue from their weights. The new column and the new cross start from zero.
  expect(touched.map(([key, { count }]) => after.get(key).count - count)).toEqual([1, 1, 1, 1]);
  expect([...after].filter(([key]) => !weights.has(key)).map(([, { count }]) => count)).toEqual([1, 1]);
});

test('rates, penalties and the optimiser change without moving a weight', async () => {
  const { folder, pipeline, run, weights } = await learnedPipeline();
  const changes = set('model.optimizer.learningRate=0.01', 'model.optimizer.l1=0.5', 'model.optimizer.l2=3');
  expect(await succeed(['check', pipeline, ...changes])).toMatch(/l1 was 0 and is now 0.5; all weights are kept/);
  const listOf = (map) => [...map.values()].map(({ weight }) => weight);
  for (const settings of [changes, set('model.optimizer.type=adagrad')]) {
    await run(...settings);
    expect(largestGap(listOf(await weightsOf(folder('state'))), listOf(weights))).toBeLessThan(1e-5);
  }
  // The new rate is the one in force: at this one, learning moves nothing.
  folder('day-2.jsonl', clicks(0, 1000));
  await run(...set('model.optimizer.type=sgd', 'model.optimizer.learningRate=1e-9'));
  const after = await weightsOf(folder('state'));
  expect(largestGap(listOf(after), listOf(weights))).toBeLessThan(1e-5);
  expect(countsOf(after).at(-1)).toBe(4000);
});

test('a change that cannot fit the state is refused with the remedy, and harms nothing', async () => {
  const { folder, pipeline, run, weights } = await learnedPipeline({ shards: 2 });
  for (const [setting, message] of [
    ['model.loss=squared', /model.loss is "squared", but .* "logistic"\. Set it back, or start a new model/],
    ['input.label=f1', /input.label is "f1", but .* "click".*model.from/],
    ['name=other', /pipeline "default", and this one is "other"/],
    ['shards=1', /freshet reshard/],
    ['shards=3', /freshet reshard/],
  ]) {
    await expectRefusal(['run', pipeline, ...set(setting)], 2, message);
  }
  await expectRefusal(['check', pipeline, ...set('model.loss=squared')], 2, /model.loss is "squared"/);
  expect(await run()).toMatchObject({ examples: 0, modelExamples: 3000 });
  expect(await weightsOf(folder('state'))).toEqual(weights);
});

test('a model file seeds a pipeline once', async () => {
  const folder = scratch();
  const history = clicks(0, 3000);
  const live = clicks(3000, 500);
  const later = clicks(3500, 500);
  await train([
    folder('history.jsonl', history),
    '--workers',
    1,
    '--out',
    folder('seed'),
    ...set('input.crosses=[[f1,f2]]'),
  ]);
  const expected = await predictions(folder('seed'), folder('live.jsonl', live));
  const args = ['--state', folder('state'), '--shards', 3, '--workers', 1];
  args.push(...set(`model.from=${folder('seed')}`, 'training.slowStart=false', 'training.localPass=false'));
  // One batch without a local pass, so that every row is scored before any is learned.
  await train([folder('live.jsonl'), ...args, '--predictions', folder('scored')]);
  const scored = readFileSync(folder('scored'), 'utf8').trimEnd().split('\n').map(Number);
  expect(scored).toHaveLength(500);
  expect(largestGap(scored, expected)).toBeLessThan(1e-5);

  rmSync(folder('seed'));
  expect(await train([folder('later.jsonl', later), ...args])).toMatchObject({ examples: 500, modelExamples: 4000 });
  const crossed = (history + live + later).replace(/"f1":"(\w+)","f2":"(\w+)"/g, '$&,"cross":"$1 $2"');
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(crossed));
});

test('a seed replaces columns that were only inferred, and stays out of a state that began otherwise', async () => {
  const { folder, run, weights } = await learnedPipeline({ shards: 2 });
  const rows = Array.from({ length: 300 }, (_, row) => `{"click":${Number(row > 99)},"f1":${row + 0.5}}\n`).join('');
  const data = folder('numbers.jsonl', rows);
  await train([data, '--workers', 1, '--out', folder('seed')]);
  const seeding = set(`model.from=${folder('seed')}`);
  rmSync(folder('state/shard-1'), { recursive: true });
  await run(...seeding);
  expect(countsOf(await weightsOf(folder('state')))).toEqual(countsOf(weights));

  // As left by a trainer that saw the old records of a topic, and was stopped before a new one came.
  const [{ header }] = await headersIn(new CheckpointFolder(folder('state/shard-0')));
  const unlearned = new ShardState(0, 1, 0, header.settings);
  mkdirSync(folder('unlearned'));
  await new CheckpointFolder(folder('unlearned')).write(unlearned.snapshot().frames(), false, 2);
  const scoring = [
    '--workers',
    1,
    '--predictions',
    folder('scored'),
    ...set('training.slowStart=false', 'training.localPass=false'),
  ];
  await train([data, '--state', folder('unlearned'), ...scoring, ...seeding]);
  const scored = readFileSync(folder('scored'), 'utf8').trimEnd().split('\n').map(Number);
  expect(largestGap(await predictions(folder('seed'), data), scored)).toBeLessThan(1e-5);
});

test('resharding keeps every prediction and every position', async () => {
  const { folder, run, weights } = await learnedPipeline({ shards: 2 });
  const heldOut = folder('test.jsonl', clicks(9000, 500));
  const predictionsOf = async (state) => {
    await succeed(['export', state, '--out', folder('model')]);
    return predictions(folder('model'), heldOut);
  };
  await succeed(['reshard', folder('state'), '--shards', 5, '--out', folder('five')]);
  await succeed(['reshard', folder('five'), '--shards', 3, '--out', folder('three')]);
  expect(await weightsOf(folder('five'))).toEqual(weights);
  expect(await predictionsOf(folder('three'))).toEqual(await predictionsOf(folder('state')));

  folder('day-2.jsonl', clicks(3000, 1000));
  const shards = await Promise.all([0, 1, 2].map((index) => startShard(index, 3, ['--state', folder('three')])));
  await expectRefusal(['reshard', folder('three'), '--shards', 1, '--out', folder('one')], 1, /is in use/);
  expect(await run('--shards', shards.map(({ address }) => address).join())).toMatchObject({ examples: 1000 });
  await run();
  // The optimiser's state came through too, or the two would have learned differently.
  expect(await weightsOf(folder('three'))).toEqual(await weightsOf(folder('state')));
});

test('resharding goes back to checkpoints that agree in rows and optimiser', async () => {
  const { folder, run, weights } = await learnedPipeline({ shards: 2 });
  await run(...set('model.optimizer.type=sgd'));
  rmSync(checkpointsIn(folder('state/shard-1'))[0]);
  const { stderr } = await freshet(['reshard', folder('state'), '--shards', 1, '--out', folder('one')]);
  expect(stderr).toMatch(/not aligned, so older ones are used/);
  expect(await weightsOf(folder('one'))).toEqual(weights);
  for (const older of checkpointsIn(folder('state/shard-0')).slice(1)) rmSync(older);
  await expectRefusal(
    ['reshard', folder('state'), '--shards', 1, '--out', folder('none')],
    1,
    /No checkpoints .* same rows/,
  );
});
