import { cpSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { readModel } from '../../src/learning/model-file.js';
import { fixture, scratch, succeed, train, weightsOf } from '../support/cli.js';
import { inspect, set } from '../training/recovery/support.js';

/* These files were written by format version 1 and encoding version 1. Every later release must read them as they are. */
const sample = (name) => fixture(`formats/v1/${name}`);
const numbers = (text) => text.trimEnd().split('\n').map(Number);
const EXPECTED = numbers(readFileSync(sample('predictions.txt'), 'utf8'));
const expectRecorded = (text) => expect(numbers(text)).toEqual(EXPECTED.map((value) => expect.closeTo(value, 5)));
/** In one batch without a local pass, each row is scored before any is learned. */
const scoringFirst = (folder) => [
  sample('test.csv'),
  '--workers',
  1,
  '--predictions',
  folder('scored'),
  ...set('training.slowStart=false', 'training.localPass=false'),
];

test('a version 1 model file predicts as it did, and seeds a pipeline', async () => {
  const folder = scratch();
  expectRecorded(await succeed(['predict', sample('clicks.model'), sample('test.csv')]));
  const summary = await train([...scoringFirst(folder), ...set(`model.from=${sample('clicks.model')}`)]);
  expect(summary.modelExamples).toBe(300 + EXPECTED.length);
  expectRecorded(readFileSync(folder('scored'), 'utf8'));

  // The default optimiser's lanes start at the seed's weights, which score the first row.
  await train([sample('test.csv'), '--predictions', folder('scored'), ...set(`model.from=${sample('clicks.model')}`)]);
  expect(numbers(readFileSync(folder('scored'), 'utf8'))[0]).toBeCloseTo(EXPECTED[0], 5);
});

test('version 1 checkpoints export, reshard and resume', async () => {
  const folder = scratch();
  cpSync(sample('state'), folder('state'), { recursive: true });
  const { shards } = await inspect(folder('state'));
  expect(shards.map(({ positions }) => Object.values(positions))).toEqual([['end'], ['end']]);
  await succeed(['reshard', folder('state'), '--shards', 3, '--out', folder('three')]);
  await succeed(['export', folder('three'), '--out', folder('model')]);
  expect(await weightsOf(folder('model'))).toEqual(await weightsOf(sample('clicks.model')));
  const summary = await train([
    ...scoringFirst(folder),
    '--state',
    folder('state'),
    ...set('input.text=query', 'input.crosses=[[site,ad]]'),
  ]);
  expect(summary.modelExamples).toBe(300 + EXPECTED.length);
  expectRecorded(readFileSync(folder('scored'), 'utf8'));
});

test.for(['linear', 'trees'])('a %s model of encoding 3 predicts as it did', async (name) => {
  const path = (file) => fixture(`formats/values/${file}`);
  const recorded = numbers(readFileSync(path(`${name}.txt`), 'utf8'));
  const predicted = numbers(await succeed(['predict', path(`${name}.model`), path('test.jsonl')]));
  expect(predicted).toEqual(recorded.map((value) => expect.closeTo(value, 5)));
});

test('a version 5 model file predicts as it did, and its state exports the same model and resumes', async () => {
  const folder = scratch();
  cpSync(fixture('formats/v5'), folder(''), { recursive: true });
  const recorded = numbers(readFileSync(folder('predictions.txt'), 'utf8')).map((value) => expect.closeTo(value, 5));
  await succeed(['export', folder('state'), '--out', folder('exported.model')]);
  for (const model of ['clicks.model', 'exported.model'])
    expect(numbers(await succeed(['predict', folder(model), folder('later.jsonl')]))).toEqual(recorded);
  const resumed = JSON.parse(await succeed(['run', folder('pipeline.yaml'), '--json']));
  expect(resumed).toMatchObject({ examples: 0, modelExamples: 300 });
});

test('a new challenger takes the encoding of the stored model, whose weights it may start from', async () => {
  const folder = scratch();
  cpSync(sample('state'), folder('state'), { recursive: true });
  const settings = [
    'input.text=query',
    'input.crosses=[[site,ad]]',
    'challengers.fast.model.optimizer.learningRate=0.5',
  ];
  await train([sample('test.csv'), '--workers', 1, '--state', folder('state'), ...set(...settings)]);
  await succeed(['export', folder('state'), '--model', 'fast', '--out', folder('model')]);
  expect((await readModel(folder('model'))).spec.encoding).toBe(1);
});
