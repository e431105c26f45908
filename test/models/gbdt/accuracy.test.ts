import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { scratch, train } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { set } from './support.js';

/* The defaults are the settings at which LightGBM was measured: 100 rounds, rate 0.1, depth 6, 255 bins, L2 1, 20 rows. */
const TREES = ['--model', 'gbdt', '--workers', 1];
const higgs = () => [dataFile('higgs.train.tsv.gz'), '--test', dataFile('higgs.test.tsv.gz')];

/** Holds out every fifth row as the test set. */
function divided(name, hasHeader) {
  const folder = scratch();
  const rows = gunzipSync(readFileSync(dataFile(name)))
    .toString()
    .trimEnd()
    .split('\n');
  const header = rows.splice(0, Number(hasHeader));
  const write = (isTest) =>
    folder(`${isTest}.csv`, [...header, ...rows.filter((_, at) => (at % 5 === 4) === isTest)].join('\n'));
  return [write(false), '--test', write(true)];
}

test('higgs: an AUC of 0.82', async (context) => {
  needs(context, 'data');
  expect((await train([...higgs(), ...TREES])).test.auc).toBeGreaterThanOrEqual(0.82);
});

test('bank, with native categories: an AUC of 0.796', async (context) => {
  needs(context, 'data');
  const summary = await train([...divided('bank.csv.gz', true), ...TREES, '--ignore', 'duration']);
  expect(summary.test.auc).toBeGreaterThanOrEqual(0.796);
});

test('covtype, seven classes: an accuracy of 0.83', async (context) => {
  needs(context, 'data');
  const flags = ['--loss', 'softmax', '--label', 'Cover_Type', '--ignore', 'Id'];
  expect((await train([...divided('covtype.csv.gz', true), ...TREES, ...flags])).test.accuracy).toBeGreaterThanOrEqual(
    0.83,
  );
});

test('wine: an RMSE of 0.686', async (context) => {
  needs(context, 'data');
  const summary = await train([...divided('wine.csv.gz', false), ...TREES, '--loss', 'squared', '--label', 12]);
  expect(summary.test.rmse).toBeLessThanOrEqual(0.686);
});

test('higgs: leaves take the linear model to an AUC of 0.79, well past what it reaches alone', async (context) => {
  needs(context, 'data');
  const trees = scratch()('trees.model');
  await train([
    dataFile('higgs.train.tsv.gz'),
    ...TREES,
    '--out',
    trees,
    ...set({ 'model.rounds': 50, 'model.depth': 4 }),
  ]);
  const aucWith = async (...flags) => (await train([...higgs(), '--workers', 1, ...flags])).test.auc;
  const withLeaves = await aucWith(...set({ 'model.leaves': trees }));
  expect(withLeaves).toBeGreaterThanOrEqual(0.79);
  expect(withLeaves).toBeGreaterThan((await aucWith()) + 0.02);
});
