import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { needs } from '../../support/needs.js';
import { PYTHON } from '../../support/peers.mjs';
import { evaluate, examplesOf, sigmoid } from './support.js';

const SHARES = [0.001, 0.01];
const SCALES = {
  probabilities: ({ rival }) => sigmoid(rival),
  'rounded probabilities': ({ rival }) => Number(sigmoid(rival).toFixed(2)),
  'probabilities near 1': ({ rival }) => sigmoid(rival + 18),
  logits: ({ rival }) => rival,
  points: ({ rival }) => Math.round(1000 * sigmoid(rival)),
  'a narrow range': ({ rival }) => 700 + rival / 20,
};

test('the figures of the model, the baseline and the segments are scikit-learn’s', (context) => {
  needs(context, 'scikit-learn');
  const cases = [];
  const compare = (name, figures, rows, scoreOf, more = {}) => {
    const labels = rows.map(({ label }) => label);
    const weights = rows.map(({ weight }) => weight);
    cases.push({ name, figures, peer: { labels, weights, scores: rows.map(scoreOf), ...more } });
  };
  const predicted = ({ margin }) => sigmoid(margin);

  // One example in a thousand is positive, and the model's scores are ten thousand times too small as well.
  const rare = examplesOf(100_000, -8).map((row) => ({
    ...row,
    margin: row.margin - 9,
    baseline: sigmoid(row.rival - 9),
  }));
  const ofRare = evaluate(rare, { top: SHARES });
  compare('a rare label', ofRare.figures, rare, predicted, { shares: SHARES });
  compare('its baseline', ofRare.baseline, rare, ({ baseline }) => baseline, { shares: SHARES });
  compare(
    'its segment',
    ofRare.segments.value.v0,
    rare.filter(({ value }) => value === 'v0'),
    predicted,
  );

  const common = examplesOf(12_000, -2);
  for (const [name, scoreOf] of Object.entries(SCALES)) {
    const rows = common.map((row, at) => ({ ...row, baseline: at % 7 === 0 ? undefined : scoreOf(row) }));
    const scored = rows.filter(({ baseline }) => baseline !== undefined);
    const { baseline } = evaluate(rows);
    expect([baseline.examples, baseline.missing], name).toEqual([scored.length, rows.length - scored.length]);
    compare(name, baseline, scored, scoreOf);
    if (name === 'logits') compare('the model beside them', baseline.model, scored, predicted);
  }
  const segments = evaluate(common, { maxValues: 3 }).segments.value;
  expect(Object.keys(segments)).toEqual(['v0', 'v1', 'v2', '(other)']);
  for (const [name, figures] of Object.entries(segments))
    compare(
      name,
      figures,
      common.filter(({ value }) => (value > 'v2' ? '(other)' : value) === name),
      predicted,
    );

  const counts = common.map((row, at) => ({ ...row, label: row.label * (at % 4), baseline: Math.exp(row.rival) }));
  for (const loss of ['squared', 'poisson'])
    compare(loss, evaluate(counts, {}, loss).baseline, counts, ({ baseline }) => baseline, { loss });

  const options = {
    input: JSON.stringify(cases.map(({ peer }) => peer)),
    env: { ...process.env, OMP_NUM_THREADS: '1' },
  };
  const verdicts = JSON.parse(execFileSync(PYTHON, [join(import.meta.dirname, 'figures.py')], options));
  for (const [index, { name, figures, peer }] of cases.entries()) {
    const { auc, averagePrecision, logloss, calibration, rmse, deviance, top = [] } = verdicts[index];
    const loss = logloss ?? rmse ?? deviance;
    const ours = figures.logloss ?? figures.deviance ?? figures.rmse;
    if (loss === undefined)
      expect([ours, figures.calibration, figures.difference], name).toEqual([undefined, undefined, undefined]);
    else {
      expect(ours / loss, name).toBeCloseTo(1, 5);
      expect(figures.calibration / calibration, name).toBeCloseTo(1, 5);
    }
    if (peer.loss) continue;
    expect(Math.abs(figures.auc - auc), name).toBeLessThan(2e-4);
    expect(Math.abs(figures.averagePrecision / averagePrecision - 1), name).toBeLessThan(0.01);
    for (const [at, expected] of top.entries())
      for (const figure of ['precision', 'recall', 'threshold'])
        expect(Math.abs(figures.top[at][figure] / expected[figure] - 1), `${name}: ${figure}`).toBeLessThan(0.03);
  }
});
