import { cpSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { asTexts, grpcCall, PREDICT, serve } from '../serving/support.js';
import { fixture, freshet, scratch, startShard, succeed, train } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { clicks, set } from '../training/recovery/support.js';
import { linesFor, PERCEPTRON } from './support.js';

const textOf = (lines) => `${lines.join('\n')}\n`;
const linesIn = (text) => text.trimEnd().split('\n');
const IN_ORDER = ['--workers', 1, ...set('training.batchSize=50', 'training.slowStart=false')];

test.for([
  ['ffm', 'logistic', ['--model', 'ffm']],
  ['deep', 'logistic', ['--model', 'deep']],
  ['the perceptron', 'softmax', ['--module', PERCEPTRON, ...set('model.options={hidden: 8}')]],
])('%s is the same model after a stop and a reshard, and is served as it predicts', async ([, loss, flags]) => {
  const folder = scratch();
  const files = [1, 2].map((seed) => folder(`${seed}.ffm`, textOf(linesFor(loss, 300, seed))));
  const learn = (...args) => train([...args, '--loss', loss, ...flags, ...IN_ORDER]);
  await Promise.all([
    learn(...files, '--out', folder('unbroken')),
    learn(files[0], '--shards', 2, '--state', folder('two')),
  ]);
  await succeed(['reshard', folder('two'), '--shards', 3, '--out', folder('three')]);
  await learn(...files, '--state', folder('three'), '--out', folder('resumed'));
  const code = flags[0] === '--module' ? flags.slice(0, 2) : [];
  const lines = linesFor(loss, 5, 3);
  const server = serve(folder('resumed'), ...code);
  const [unbroken, resumed, printed] = await Promise.all([
    succeed(['inspect', folder('unbroken'), '--vectors']),
    succeed(['inspect', folder('three'), '--vectors']),
    succeed(['predict', folder('unbroken'), folder('3.ffm', textOf(lines)), ...code]),
  ]);
  expect(resumed).toBe(unbroken);
  expect(resumed).toMatch(/\t0=1\t\S+( \S+){7}/);
  const { predictions } = await server.post('predict', { instances: lines });
  expect(predictions).toEqual(linesIn(printed).map((line) => JSON.parse(line.split('\t').at(-1))));
});

test('softmax finds every class of a sorted file, and names them in each answer', async (context) => {
  needs(context, 'grpcurl');
  const folder = scratch();
  const rows = ['cat', 'dog', '__proto__'].flatMap((kind, at) => new Array(1100).fill(`${kind},s${at}`));
  const data = folder('pets.csv', textOf(['label,sound', ...rows]));
  const summary = await train([data, '--loss', 'softmax', '--test', data, '--out', folder('model')]);
  expect(summary).toMatchObject({ examples: 3300, rejected: 0, test: { accuracy: 1 } });
  const server = serve(folder('model'), '--grpc', '127.0.0.1:0');
  const [likeliest, all] = (await succeed(['predict', folder('model'), folder('one.csv', 'sound\ns1\n')])).split('\t');
  const probabilities = JSON.parse(all);
  expect([likeliest, ...Object.keys(probabilities)]).toEqual(['dog', '__proto__', 'cat', 'dog']);
  expect(Object.values(probabilities).reduce((a, b) => a + b)).toBeCloseTo(1, 6);
  const instances = [{ sound: 's1' }];
  expect((await server.post('explain', { instances })).explanations[0]).toMatchObject({ class: 'dog' });
  expect((await server.post('predict', { candidates: instances })).status).toBe(400);
  const { classes } = await grpcCall(await server.grpcAddress(), PREDICT, { instances: asTexts(['{"sound":"s1"}']) });
  expect(classes[0].probabilities.dog).toBe(probabilities.dog);
});

test('down-sampling draws the same rows however they are batched, and keeps the rate true', async () => {
  const folder = scratch();
  const data = folder('clicks.json', clicks(0, 20_000));
  const common = [data, '--test', data, ...set('model.keepNegatives=0.2')];
  const [plain, scored] = await Promise.all([
    train([...common, '--workers', 2]),
    train([...common, '--predictions', folder('scored'), ...set('training.batchSize=77')]),
  ]);
  const { examples, positives, filtered, progressive, test } = plain;
  expect(scored).toMatchObject({ examples, positives, filtered });
  expect(examples + filtered).toBe(20_000);
  expect((examples - positives) / (20_000 - positives)).toBeCloseTo(0.2, 1);
  expect(linesIn(readFileSync(folder('scored'), 'utf8')).filter((line) => line > 0)).toHaveLength(20_000);
  expect(test).toMatchObject({ examples: 20_000, positives });
  for (const { calibration } of [progressive, test]) expect(Math.abs(calibration - 1)).toBeLessThan(0.15);
});

test('a shard process runs only the rule that it was started with', async () => {
  const folder = scratch();
  const data = folder('rows.ffm', textOf(linesFor('logistic', 200)));
  const [bare, ready] = await Promise.all([startShard(0, 1), startShard(0, 1, ['--module', PERCEPTRON])]);
  const args = ({ address }) => [data, '--module', PERCEPTRON, '--shards', address, '--test', data, '--workers', 2];
  const [refused, summary] = await Promise.all([
    freshet(['train', ...args(bare)]),
    train([...args(ready), '--out', folder('model'), ...set('training.consistency=sync', 'training.push=2')]),
  ]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/lacks the update rule.*--module/) });
  expect(summary.test.custom.activeUnits).toBeGreaterThan(0.1);
  const blind = await freshet(['predict', folder('model'), data]);
  expect(blind).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('needs the code of the module "perceptron"'),
  });
});

test('an error in a module is reported with its file and line, and no stack', async () => {
  const folder = scratch();
  const source = `export { name, tensors, predict } from ${JSON.stringify(PERCEPTRON)};
export function gradient(model) {
  model.nothing.here = 1;
}`;
  const data = folder('rows.ffm', textOf(linesFor('logistic', 20)));
  const { code, stderr } = await freshet(['train', data, '--module', folder('mine.mjs', source), '--workers', 1]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/gradient threw at \S+mine\.mjs:3:\d+: Cannot set/);
  expect(stderr).not.toMatch(/^\s+at /m);
});

/* These files were written by format version 2. Every later release must read them as they are. */
test('version 2 files predict as they did, and their checkpoints export', async () => {
  const folder = scratch();
  const sample = (name) => fixture(`formats/v2/${name}`);
  const numbersIn = (text) => text.match(/\d[\d.e-]*/g).map(Number);
  cpSync(sample('state'), folder('state'), { recursive: true });
  await succeed(['export', folder('state'), '--out', folder('exported')]);
  const files = { ffm: folder('exported'), mvm: sample('mvm.model'), softmax: sample('softmax.model') };
  for (const [name, path] of Object.entries(files)) {
    const recorded = numbersIn(readFileSync(sample(`${name}.txt`), 'utf8'));
    const predicted = numbersIn(await succeed(['predict', path, sample('test.ffm')]));
    expect(predicted).toEqual(recorded.map((value) => expect.closeTo(value, 5)));
  }
});
