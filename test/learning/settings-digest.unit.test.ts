import { expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { digestOf } from '../../src/training/solvers/saved-progress.js';

/*
 * A solver resumes only from progress that was saved under the same digest of its settings, and the digest depends on
 * the order of the keys. If one of these values changes, users lose their saved progress when they upgrade.
 */

const INPUT = {
  format: 'csv',
  label: 'y',
  id: 'row',
  ignore: ['a'],
  categorical: ['b'],
  numeric: ['c'],
  text: ['d'],
  time: ['e'],
  columns: ['y', 'row', 'a', 'b', 'c', 'd', 'e'],
  header: false,
  delimiter: ';',
  decimal: ',',
  dayFirst: true,
  missing: ['-'],
  module: '/decode.mjs',
  deadLetters: { file: '/dead.jsonl' },
  maxRejectedShare: 0.2,
  limits: { recordBytes: '1MB', features: 1000, depth: 4, batchBytes: '2MB' },
};
const LABELS = { positive: ['yes'], negative: ['no'], weight: 'w' };
const COMMON = { bias: true, normalize: false, names: 10 };

/** Each pipeline sets every key of the model section that its type accepts. */
const PIPELINES = {
  darlin: {
    input: { ...INPUT, ...LABELS, crosses: [['b', 'c']] },
    model: {
      ...COMMON,
      type: 'darlin',
      loss: 'logistic',
      from: '/seed.model',
      l1: 2,
      maxDelay: 1,
      tolerance: 0.01,
      maxPasses: 5,
      tailThreshold: 1,
      blockRatio: 3,
      priority: ['b'],
      activeSet: false,
      optimizer: { type: 'sgd', learningRate: 0.1, beta: 2, l2: 1, halfLife: 10 },
    },
  },
  gbdt: {
    input: { ...INPUT, weight: 'w' },
    model: {
      ...COMMON,
      type: 'gbdt',
      loss: 'softmax',
      classes: ['x', 'z'],
      l1: 1,
      l2: 2,
      learningRate: 0.3,
      rounds: 5,
      growth: 'leaf',
      depth: 4,
      maxLeaves: 8,
      bins: 16,
      minGain: 0.1,
      minLeafRows: 2,
      minLeafHessian: 0.2,
      maxLeafValue: 3,
      rowSample: 0.5,
      featureSample: 0.6,
      categorySmoothing: 4,
      parallel: 'data',
      histogramBytes: '1MB',
      optimizer: { type: 'sgd', beta: 2 },
    },
  },
  nomad: {
    input: INPUT,
    model: {
      ...COMMON,
      type: 'nomad',
      loss: 'squared',
      from: '/seed.model',
      l2: 0.1,
      learningRate: 0.02,
      rank: 4,
      optimizer: { beta: 2 },
    },
  },
};

const EXPECTED = {
  darlin: {
    digest: '8d9afb87a778de7dd11908f3',
    keys: 'type l1 maxDelay tolerance maxPasses tailThreshold blockRatio priority activeSet loss bias normalize from names optimizer',
  },
  gbdt: {
    digest: 'd82defbfa3c418b2fc2e9745',
    keys: 'type l1 l2 learningRate rounds growth depth maxLeaves bins minGain minLeafRows minLeafHessian maxLeafValue rowSample featureSample categorySmoothing parallel histogramBytes loss classes bias normalize names optimizer',
  },
  nomad: {
    digest: 'c8067c524907f0ee02c1093d',
    keys: 'type l2 learningRate loss rank bias normalize from names optimizer',
  },
};

test.each(Object.keys(PIPELINES))('the settings of a %s pipeline keep their key order and their digest', (type) => {
  const { input, model } = parsePipeline({ source: { files: ['/data.csv'] }, ...PIPELINES[type] }, 'the test');
  expect(Object.keys(model).join(' ')).toBe(EXPECTED[type].keys);
  expect(digestOf(input, model)).toBe(EXPECTED[type].digest);
});
