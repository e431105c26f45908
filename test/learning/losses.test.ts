import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freshet, scratch, succeed, train } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { PYTHON } from '../support/peers.mjs';
import { LABELS, regressionRows } from './regression-data.js';

const csvOf = (rows) => ['y,shop,x,w', ...rows.map((row) => Object.values(row).join(','))].join('\n');
const COLUMNS = ['--label', 'y', '--set', 'input.weight=w'];

test('the figures are scikit-learn’s, and the held-out loss is near that of its regressors', async (context) => {
  needs(context, 'scikit-learn');
  const folder = scratch();
  const cases = [];
  for (const [loss, parameter, labels, settings] of [
    ['poisson', 1, LABELS.counts, []],
    ['tweedie', 1.3, LABELS.orders, ['--set', 'model.tweediePower=1.3']],
    ['quantile', 0.9, LABELS.bids, ['--set', 'model.quantile=0.9']],
  ]) {
    const training = regressionRows(labels, 10_000, 1);
    const heldOut = regressionRows(labels, 4000, 2);
    // Only Freshet has to cope with a wild label.
    const trainingFile = folder('train.csv', csvOf(training.with(200, { ...training[200], y: 1e12 })));
    const testFile = folder('test.csv', csvOf(heldOut));
    const one = { loss, parameter, training, test: heldOut, figures: [], predictions: [] };
    for (const type of ['linear', 'gbdt']) {
      const model = ['--model', type, '--loss', loss, ...settings, '--workers', 1, '--out', folder(type)];
      one.figures.push((await train([trainingFile, ...COLUMNS, ...model, '--test', testFile])).test);
      one.predictions.push((await succeed(['predict', folder(type), testFile])).trim().split('\n').map(Number));
    }
    cases.push(one);
  }
  const options = { input: JSON.stringify(cases), env: { ...process.env, OMP_NUM_THREADS: '1' } };
  const verdicts = JSON.parse(execFileSync(PYTHON, [join(import.meta.dirname, 'losses.py')], options));
  for (const [index, { loss, figures }] of cases.entries()) {
    const { peer, ours } = verdicts[index];
    for (const [model, { deviance, pinball, calibration, coverage }] of figures.entries()) {
      expect((deviance ?? pinball) / ours[model], loss).toBeCloseTo(1, 5);
      expect(ours[model] / peer, loss).toBeLessThan(1.06);
      if (loss === 'quantile') expect(Math.abs(coverage - 0.9)).toBeLessThan(0.03);
      else expect(Math.abs(calibration - 1), loss).toBeLessThan(0.2);
    }
  }
});

test('quantile trees are the same however the workers divide the data', async () => {
  const folder = scratch();
  const data = folder('bids.csv', csvOf(regressionRows(LABELS.bids, 2000, 1)));
  const model = ['--model', 'gbdt', '--loss', 'quantile', '--set', 'model.quantile=0.99', '--set', 'model.rounds=10'];
  const figures = [];
  for (const parallel of ['feature', 'data']) {
    const workers = ['--workers', 3, '--set', `model.parallel=${parallel}`];
    figures.push((await train([data, ...COLUMNS, ...model, ...workers, '--test', data])).test);
  }
  expect(figures[0].pinball).toBeGreaterThan(0);
  expect(figures[1]).toEqual(figures[0]);
});

test('a model keeps its quantile, and refuses another', async () => {
  const folder = scratch();
  const data = folder('bids.csv', csvOf(regressionRows(LABELS.bids, 500, 1)));
  const args = [data, ...COLUMNS, '--loss', 'quantile', '--state', folder('state'), '--workers', 1];
  await train([...args, '--set', 'model.quantile=0.8', '--out', folder('model')]);
  const facts = JSON.parse(await succeed(['inspect', folder('model'), '--json']));
  expect(facts).toMatchObject({ loss: 'quantile', quantile: 0.8 });
  const { code, stderr } = await freshet(['train', ...args, '--set', 'model.quantile=0.6']);
  expect(code).not.toBe(0);
  expect(stderr).toMatch(/quantile\(0\.8\)/);
});
