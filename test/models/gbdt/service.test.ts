import { cpSync, readFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadModel } from '../../../src/app/index.js';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { readModel } from '../../../src/learning/model-file.js';
import { fixture, scratch, start, succeed, train, until } from '../../support/cli.js';
import { jsonLines, leafOf, mixedRows, run, scoresOf, set, sigmoid, sum } from './support.js';

const ROWS = mixedRows(1200);
const ASKED = [...mixedRows(20, 2).map(({ y: _, ...row }) => row), { colour: 'unheard of', tags: [] }];
const INPUT = { label: 'y', ignore: ['w', 'twin'] };
const numbers = (text) => text.trimEnd().split('\n').map(Number);
const near = (values, digits = 6) => values.map((value) => expect.closeTo(value, digits));

async function serve(path) {
  const server = start(['serve', path, '--listen', '127.0.0.1:0']);
  const url = (await server.logged(/(http:\/\/127\.0\.0\.1:\d+)/))[1];
  return async (route, instances?) =>
    (await fetch(`${url}${route}`, instances && { method: 'POST', body: JSON.stringify({ instances }) })).json();
}

test('predict, serve, explain, inspect and the library all answer from a tree model’s file', async () => {
  const folder = scratch();
  const { out, forest } = await run([folder('rows.jsonl', jsonLines(ROWS))], { input: INPUT, model: { rounds: 10 } });
  const margins = ASKED.map((row) => scoresOf(forest, row)[0]);
  const expected = near(margins.map(sigmoid));
  expect(numbers(await succeed(['predict', out, folder('asked.jsonl', jsonLines(ASKED))]))).toEqual(expected);
  expect(await (await loadModel(out)).predict(ASKED)).toEqual(expected);

  const ask = await serve(out);
  expect((await ask('/v1/predict', ASKED)).predictions).toEqual(expected);
  const { explanations } = await ask('/v1/explain', ASKED);
  expect(explanations.map((one) => one.baseline + sum(one.contributions, (part) => part.contribution))).toEqual(
    near(margins),
  );

  const splits = forest.trees.flat().filter(({ feature }) => forest.features[feature]?.name === 'colour');
  const { importance, trees } = JSON.parse(await succeed(['inspect', out, '--json']));
  expect(trees).toBe(10);
  expect(importance.find(({ name }) => name === 'colour')).toMatchObject({
    splits: splits.length,
    gain: expect.closeTo(sum(splits, ({ gain }) => gain)),
  });
  expect(
    importance
      .slice(0, 4)
      .map(({ name }) => name)
      .sort(),
  ).toEqual(['a', 'b', 'colour', 'tags=t7']);
  expect(await succeed(['inspect', out])).toMatch(/10 trees.*Most important features:.*\d%.* colour\n/s);
  const strongest = await until('the page’s features', async () => (await ask('/page/report')).strongest[0]);
  expect(strongest).toMatchObject({ name: importance[0].name, effect: importance[0].share });
});

test('several classes have probabilities, and the likeliest is explained', async () => {
  const rows = ROWS.map((row) => ({ ...row, y: row.y ? 'bought' : row.a > 80 ? 'left' : 'stayed' }));
  const file = scratch()('rows.jsonl', jsonLines(rows));
  const {
    out,
    forest,
    test: figures,
  } = await run([file], { input: INPUT, model: { rounds: 5, loss: 'softmax' } }, { test: [file] });
  const classes = ['bought', 'left', 'stayed'];
  const probabilitiesOf = (row) => scoresOf(forest, row).map((score, _, all) => Math.exp(score) / sum(all, Math.exp));
  expect(figures.logloss).toBeCloseTo(
    sum(rows, (row) => -Math.log(probabilitiesOf(row)[classes.indexOf(row.y)])) / rows.length,
    5,
  );
  for (const [at, { prediction, baseline, contributions, ...rest }] of (
    await (await loadModel(out)).explain(ASKED)
  ).entries()) {
    const scores = scoresOf(forest, ASKED[at]);
    expect(classes.map((name) => prediction[name])).toEqual(near(probabilitiesOf(ASKED[at])));
    expect(rest.class).toBe(classes[scores.indexOf(Math.max(...scores))]);
    expect(baseline + sum(contributions, (part) => part.contribution)).toBeCloseTo(Math.max(...scores), 9);
  }
});

test('the trees travel with a linear model: through its state, into its file, and to a server', async () => {
  const folder = scratch();
  const [rows, more] = [ROWS, mixedRows(300, 3)].map((some, at) => folder(`${at}.jsonl`, jsonLines(some)));
  const { out, forest } = await run([rows], { input: INPUT, model: { rounds: 8, depth: 3 } });
  // The linear model sees the columns only through the trees.
  const flags = [
    '--label',
    'y',
    '--ignore',
    '*',
    '--workers',
    1,
    '--state',
    folder('state'),
    ...set({ 'model.leaves': out }),
  ];
  await train([rows, ...flags]);
  rmSync(out);
  const resumed = await start(['train', more, ...flags, '--out', folder('linear')]).exited;
  expect(resumed.stderr).toContain('The model keeps the trees that it started with');

  const dirty = folder('dirty.jsonl', jsonLines([{ a: 'n.a.', b: 3 }, { b: 3 }]));
  const [asMissing, asAbsent] = numbers(
    await succeed(['predict', folder('linear'), dirty, ...set({ 'input.missing': '[n.a.]' })]),
  );
  expect(asMissing).toBeCloseTo(asAbsent, 9);

  const leavesOf = (row) => forest.trees.map((tree, at) => `${at} ${leafOf(forest, tree, row)}`);
  const counts = new Map();
  for (const leaf of [...ROWS, ...mixedRows(300, 3)].flatMap(leavesOf)) counts.set(leaf, (counts.get(leaf) ?? 0) + 1);
  const lines = (await succeed(['inspect', folder('linear'), '--weights'])).trimEnd().split('\n');
  const countOf = new Map(lines.map((line) => line.split('\t')).map(([, , count, name]) => [name, Number(count)]));
  expect(lines).toHaveLength(counts.size + 1);

  const { explanations } = await (await serve(folder('linear')))('/v1/explain', ASKED);
  for (const [at, { contributions }] of explanations.entries()) {
    const names = contributions
      .map(({ feature }) => feature)
      .filter((name) => name.startsWith('tree '))
      .sort();
    expect(names.map((name) => countOf.get(name))).toEqual(leavesOf(ASKED[at]).map((leaf) => counts.get(leaf)));
  }
});

test('files with trees say that they need encoding 2, and the samples of it still predict and resume', async () => {
  const folder = scratch();
  const sample = (name) => fixture(`formats/trees/${name}`);
  const rows = fixture('formats/v1/test.csv');
  const recorded = (name) => near(numbers(readFileSync(sample(`${name}.txt`), 'utf8')));
  for (const name of ['trees', 'leaves']) {
    expect(numbers(await succeed(['predict', sample(`${name}.model`), rows]))).toEqual(recorded(name));
    expect((await readModel(sample(`${name}.model`))).spec.encoding).toBe(2);
  }
  cpSync(sample('state'), folder('state'), { recursive: true });
  const flags = ['--workers', 1, '--state', folder('state'), '--predictions', folder('scored')];
  await train([rows, ...flags, ...set({ 'training.slowStart': false, 'training.localPass': false })]);
  expect(numbers(readFileSync(folder('scored'), 'utf8'))).toEqual(recorded('leaves'));
});

test('bad records are counted, and data that cannot be fitted is refused or warned of', async () => {
  const folder = scratch();
  const file = folder('rows.jsonl', jsonLines([...ROWS, { y: 1, a: 'much' }, { y: 'perhaps' }]));
  const fit = (settings) => run([file], { input: INPUT, model: { rounds: 2 }, ...settings });
  expect(await fit({ model: { rounds: 2, minLeafRows: 5000 } })).toMatchObject({
    examples: ROWS.length,
    rejectedBy: { malformed: 1, label: 1 },
    log: expect.stringContaining('No tree found a split'),
  });
  await expect(fit({ memory: { max: '1MB' } })).rejects.toThrow(/A worker needs \d+ MB.*Raise memory\.max/);
  await expect(fit({ model: { type: 'linear', leaves: fixture('formats/v1/clicks.model') } })).rejects.toThrow(
    /holds no trees/,
  );
});

test.for([
  [{ model: { depth: 3 } }, 'model.depth: is for model.type gbdt'],
  [{ model: { type: 'gbdt', leaves: 'trees.model' } }, 'model.leaves: is for online models'],
  [{ model: { type: 'gbdt', loss: 'hinge' } }, 'model.loss: trees take'],
  [{ model: { type: 'gbdt', optimizer: { l2: 1 } } }, 'model.optimizer: trees have'],
  [{ model: { type: 'gbdt' }, training: { epochs: 2 } }, 'set model.rounds'],
  [{ model: { type: 'gbdt', bins: 256 } }, 'model.bins'],
])('%j is refused', ([settings, message]) => {
  expect(() => parsePipeline({ source: { files: ['a.csv'] }, ...settings }, 'a test')).toThrow(message);
});

test('a fit reports its join and its history, and its state folder is exported and inspected', async () => {
  const folder = scratch();
  const settings = {
    source: { files: fixture('outcomes/shown.jsonl') },
    outcomes: { source: { files: fixture('outcomes/clicked.jsonl') }, key: 'id', time: 'ts', wait: '10m' },
    history: { time: 'ts', features: { seen: { by: 'site', op: 'count', window: '1h' } } },
    model: { type: 'gbdt', rounds: 2 },
    training: { workers: 1 },
  };
  const outputs = ['--state', folder('state'), '--out', folder('model')];
  const { join, history, examples, positives } = await train(['--pipeline', folder('p.yaml', settings), ...outputs]);
  expect([join.examples.positive, history.added]).toEqual([positives, examples]);
  await succeed(['export', folder('state'), '--out', folder('exported')]);
  const [exported, written] = await Promise.all(['exported', 'model'].map((name) => readModel(folder(name))));
  expect([exported.spec, Object.keys(exported.sections)]).toEqual([written.spec, Object.keys(written.sections)]);
  expect(JSON.parse(await succeed(['inspect', folder('state'), '--json'])).trees).toBe(2);
});
