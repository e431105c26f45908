import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { freshet, scratch, startShard } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { seededRandom } from '../../support/statistics.js';
import { asLibsvm, darlin, evaluate, namedWeights, sets, sparseRows } from './support.js';

/** From LIBLINEAR at a tolerance of 1e-6. */
const PROBLEMS = [
  { data: 'a9a', l1: 1, optimum: 10558.713, auc: 0.9023 },
  { data: 'a9a', l1: 10, optimum: 10826.145, auc: 0.9023 },
  { data: 'frappe', l1: 1, optimum: 17326.118, auc: 0.9303 },
];
const WAYS = [0, 4].flatMap((delay) =>
  [false, true].flatMap((isRemote) => [1, 2].map((workers) => ({ delay, isRemote, workers }))),
);
/** Each problem and each choice comes up in the short form, and a soak run takes every combination. */
const SHORT = [[5], [3], [0]];

test.for(
  PROBLEMS.flatMap((problem, at) =>
    (IS_SOAK ? WAYS : SHORT[at].map((way) => WAYS[way])).map((way) => ({ ...problem, ...way })),
  ),
)(
  '$data at l1 $l1 is within 0.1% of LIBLINEAR: $workers workers, delay $delay, over gRPC $isRemote',
  async ({ data, l1, optimum, auc, workers, delay, isRemote }, context) => {
    needs(context, 'data');
    const shards = isRemote ? (await startShard(0, 1)).address : workers;
    const summary = await darlin(
      dataFile(`${data}.train.libsvm.gz`),
      { 'model.l1': l1, 'model.bias': false, 'model.maxDelay': delay },
      ...['--workers', workers, '--shards', shards, '--test', dataFile(`${data}.test.libsvm.gz`)],
    );
    expect(summary.objective / optimum).toBeGreaterThan(1 - 1e-6);
    expect(summary.objective / optimum).toBeLessThan(1.001);
    expect(summary.test.auc).toBeCloseTo(auc, 2);
  },
);

test('raw values of any size, and copies of a feature, give the objective of a LIBLINEAR that is run here', async (context) => {
  needs(context, 'liblinear-train');
  const draw = (index, random) => Number(((random() - 0.3) * 10 ** ((index % 7) - 2)).toPrecision(4));
  // With one block for all, the twelve copies of a feature move at once.
  const rows = sparseRows(3000, { draw }).map((row) => {
    const copies = row.features.some(([index]) => index === 2)
      ? Array.from({ length: 12 }, (_, at) => [1000 + at, 1])
      : [];
    return { ...row, features: [...row.features, ...copies] };
  });
  const folder = scratch();
  const data = folder('rows.libsvm', asLibsvm(rows));
  const log = execFileSync('liblinear-train', ['-s', '6', '-c', '0.5', '-e', '1e-9', data, folder('theirs')], {
    encoding: 'utf8',
  });
  const optimum = 2 * Number(/Objective value = (\S+)/.exec(log)[1]);
  for (const blockRatio of [2, 0.1]) {
    const settings = { 'model.l1': 2, 'model.bias': false, 'model.blockRatio': blockRatio };
    const summary = await darlin(data, settings, '--workers', 1, '--out', folder('model'));
    const weights = await namedWeights(folder('model'));
    expect(weights.size).toBe(summary.nonzero);
    expect(evaluate(rows, weights, 2).objective / summary.objective).toBeCloseTo(1, 6);
    expect(Math.abs(summary.objective / optimum - 1)).toBeLessThan(0.001);
  }
});

test('with a bias, weights and offsets, every feature meets the optimality conditions, and a second run is the same', async () => {
  const random = seededRandom(5);
  const rows = sparseRows(1500).map((row) => ({
    ...row,
    weight: Math.floor(4 * random()),
    offset: Math.floor(3 * random()) - 1,
  }));
  // Far beyond where exp(margin) overflows.
  Object.assign(rows[0], { label: 1, weight: 1, offset: -2000 });
  const lines = rows.map(
    ({ label, weight, offset, features }) =>
      `${label} ${weight} ${offset} | ${features.map(([index]) => index).join(' ')}\n`,
  );
  const folder = scratch();
  const data = folder('rows.vw', `${lines.join('')}| 1 2 3\n`);
  const settings = { 'model.l1': 3, 'model.tolerance': 1e-11, 'training.batchSize': 100 };
  const [summary] = await Promise.all(
    ['a', 'b'].map((name) => darlin(data, settings, '--workers', 2, '--out', folder(name))),
  );
  expect(summary).toMatchObject({ examples: 1500, unlabelled: 1 });
  expect(readFileSync(folder('a')).equals(readFileSync(folder('b')))).toBe(true);

  const weights = await namedWeights(folder('a'));
  const { objective, gradients } = evaluate(rows, weights, 3);
  expect(summary.objective / objective).toBeCloseTo(1, 6);
  expect(weights.size).toBeLessThan(gradients.size / 2);
  expect(weights.get('(bias)').count).toBe(1500);
  for (const [name, gradient] of gradients) {
    const weight = weights.get(name)?.weight ?? 0;
    const violation =
      weight === 0 ? Math.abs(gradient) - 3 : Math.abs(gradient + (name === '(bias)' ? 0 : 3 * Math.sign(weight)));
    expect(violation, name).toBeLessThan(0.01);
  }
});

test('an optimum at zero ends after one pass, and a run that is cut short warns', async () => {
  const data = scratch()('rows.libsvm', asLibsvm(sparseRows(200)));
  const [zero, short] = await Promise.all([
    darlin(data, { 'model.l1': 1000, 'model.bias': false }, '--workers', 1),
    freshet(['train', data, '--model', 'darlin', '--workers', 1, ...sets({ 'model.maxPasses': 2 })]),
  ]);
  expect(zero).toMatchObject({ passes: 1, nonzero: 0, objective: expect.closeTo(200 * Math.LN2, 3) });
  expect(short.stderr).toMatch(/Pass 2, objective [\d.]+, non-zeros \d+, active \d+.*not reached.* passes=2\b/s);
  expect(short.code).toBe(0);
});
