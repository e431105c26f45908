import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { ROOT, scratch, train } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { clicks } from '../../training/recovery/support.js';

test('FM reaches a test AUC of 0.945 on frappe, with two workers and default rates', async (context) => {
  needs(context, 'data');
  const [data, heldOut] = ['train', 'test'].map((part) => dataFile(`frappe.${part}.libsvm.gz`));
  const { test } = await train([
    data,
    '--test',
    heldOut,
    '--model',
    'fm',
    '--set',
    'model.rank=16',
    '--epochs',
    5,
    '--workers',
    2,
  ]);
  expect(test.auc).toBeGreaterThan(0.945);
});

test('FM, MVM and FFM each beat the linear model on the simulator’s interactions', async () => {
  const data = scratch()('clicks.json', clicks(0, 60_000, { cardinality: 10_000, interactions: 1 }));
  const lossOf = async (type) => (await train([data, '--model', type, '--workers', 2])).progressive.logloss;
  const linear = await lossOf('linear');
  for (const type of ['fm', 'mvm', 'ffm']) expect(await lossOf(type), type).toBeLessThan(linear - 0.003);
});

test('the perceptron beats the linear model on covtype', async (context) => {
  needs(context, 'data');
  const folder = scratch();
  const [header, ...rows] = gunzipSync(readFileSync(dataFile('covtype.csv.gz')))
    .toString()
    .trimEnd()
    .split('\n');
  const part = (name, isTest) =>
    folder(name, [header, ...rows.filter((_, at) => (at % 5 === 4) === isTest)].join('\n'));
  const args = [part('train.csv', false), '--test', part('test.csv', true), '--label', 'Cover_Type', '--ignore', 'Id'];
  // One worker makes both runs reproducible. With two, the order of pushes moves the accuracy by as much as the lead.
  args.push('--loss', 'softmax', '--epochs', 6, '--workers', 1, '--set', 'training.partition=random');
  const linear = await train(args);
  const perceptron = await train([...args, '--pipeline', join(ROOT, 'pipelines/perceptron.yaml')]);
  expect(linear.test.accuracy).toBeGreaterThan(0.68);
  expect(perceptron.test.accuracy).toBeGreaterThan(linear.test.accuracy);
});
