import { describe, expect, test } from 'vitest';
import '../../src/app/components.js';
import { sumsOf } from '../../src/learning/evaluation/sums.js';
import { hasLanes } from '../../src/learning/optimizers/optimizer-type.js';
import { startingBlocks } from '../../src/models/module/starting-blocks.js';
import { KeyStore } from '../../src/parameter-server/table/key-store.js';
import { BatchSizeSchedule } from '../../src/training/pipeline/batch-size-schedule.js';
import { Passes } from '../../src/training/workers/passes.js';
import { BatchWorkspace } from '../../src/training/workers/workspace.js';
import { linesFor, modelInProcess, PERCEPTRON, randomFrom, recordsOf } from '../models/support.js';

const BACKTEST = { keepsPulledScores: true };
const FACTORS = { optimizer: { factors: { after: 1 } } };
const CASES = Object.entries({
  auto: { loss: 'logistic', optimizer: { type: 'auto' } },
  'auto with softmax': { loss: 'softmax', optimizer: { type: 'auto' } },
  ftrl: { loss: 'logistic' },
  'ftrl with softmax': { loss: 'softmax' },
  fm: { type: 'fm', loss: 'logistic', ...FACTORS },
  ffm: { type: 'ffm', loss: 'squared', ...FACTORS },
  deep: { type: 'deep', loss: 'logistic', optimizer: { type: 'auto' } },
  'deep with ftrl': { type: 'deep', loss: 'squared' },
  module: { module: PERCEPTRON, loss: 'softmax', options: { hidden: 4, rate: 0.03 } },
});

/** Returns a function that starts a new model, which is a function that learns one batch as a worker does. */
async function modelsLike(settings) {
  const { spec, optimizer } = await modelInProcess(settings, recordsOf(linesFor(settings.loss, 100)));
  const workspace = new BatchWorkspace([spec], {});
  workspace.useLanes([hasLanes(optimizer)]);
  return (backtest) => {
    const store = new KeyStore(optimizer);
    for (const block of spec.module ? startingBlocks(spec) : []) store.load(block);
    const passes = new Passes([{ spec, optimizer, localPass: true }], backtest);
    return (lines, concurrency = 1) => {
      workspace.read(recordsOf(lines), 0, 1, undefined, true);
      const weights = [[store.pullForLearning(workspace.keys[0][0])]];
      const fetched = { weights, blends: [store.blend], concurrency, champion: 0 };
      const { scores, updates, pulledScores } = passes.run(workspace, fetched, { epoch: 0 });
      const [[{ keys, values, counts }]] = updates;
      store.push(keys, values, counts);
      if (store.blend) store.pushBlend(workspace.batches[0].blend);
      const predictions = lines.map((_, row) => workspace.batches[0].prediction(row));
      return { scores: scores[0], pulledScores, predictions, pushed: values.slice(), lagShare: passes.lagShare };
    };
  };
}

const withLabelOf = (line, other) => `${other.split(' ')[0]} ${line.slice(line.indexOf(' ') + 1)}`;

describe.each(CASES)('%s', (_, settings) => {
  const first = linesFor(settings.loss, 100, 1);
  const second = linesFor(settings.loss, 60, 2);

  test('a backtest’s prediction depends on the labels before its row, and on no other', async () => {
    const start = await modelsLike(settings);
    const run = (lines, concurrency, backtest = BACKTEST) => {
      const learn = start(backtest);
      learn(first);
      return learn(lines, concurrency);
    };
    const otherLabel = (line) => first.find((other) => withLabelOf(line, other) !== line);
    const changed = second.map((line, row) => (row < 30 ? line : withLabelOf(line, otherLabel(line))));
    const alone = run(second, 1);
    for (const concurrency of [1, 8]) {
      const { predictions } = run(changed, concurrency);
      // The damping of eight batches in flight must not reach the predictions either.
      expect(predictions.slice(0, 31)).toEqual(alone.predictions.slice(0, 31));
      expect(predictions[31]).not.toEqual(alone.predictions[31]);
    }

    // A stream's rows are scored as pulled, and the second pass changes nothing that is pushed.
    const stream = run(second, 8, null);
    expect(run(changed, 8, null).predictions).toEqual(stream.predictions);
    expect(run(second, 8).pushed).toEqual(stream.pushed);
    expect(run(second, 8).pulledScores).toEqual(alone.pulledScores);
    expect(alone.pulledScores).not.toEqual(alone.scores);
  });
});

describe.each(['auto', 'ftrl'])('%s', (type) => {
  const meanLoss = (results) => {
    const sums = results.map(({ scores }) => sumsOf('logistic', scores));
    return sums.reduce((total, { loss }) => total + loss, 0) / sums.reduce((total, { weight }) => total + weight, 0);
  };
  const inBatches = (lines, size) =>
    Array.from({ length: lines.length / size }, (_, batch) => lines.slice(batch * size, (batch + 1) * size));

  test('random labels cannot be predicted, although each row has a key of its own', async () => {
    const start = await modelsLike({ loss: 'logistic', optimizer: { type } });
    const random = randomFrom(5);
    const lines = Array.from({ length: 6000 }, (_, row) => `${Number(random() < 0.5)} 0:${row}:1 1:${row % 50}:1`);
    for (const concurrency of [1, 8]) {
      const learn = start(BACKTEST);
      expect(meanLoss(inBatches(lines, 500).map((batch) => learn(batch, concurrency)))).toBeGreaterThan(Math.LN2);
    }
  });

  test('on rows that drift, large batches score as batches of one row do, and report the cost of lag', async () => {
    const start = await modelsLike({ loss: 'logistic', optimizer: { type } });
    const random = randomFrom(6);
    const rateAt = (row) => (Math.floor(row / 250) % 2 ? 0.9 : 0.1);
    const lines = Array.from({ length: 8000 }, (_, row) => `${Number(random() < rateAt(row))} 0:${row % 3}:1`);
    const run = (size, backtest) => {
      const learn = start(backtest);
      // As under slow start, large batches come only once the model has learned many times their rows.
      for (const batch of inBatches(lines.slice(0, 7000), 50)) learn(batch);
      return inBatches(lines.slice(7000), size).map((batch) => learn(batch));
    };
    const large = run(500, BACKTEST);
    expect(meanLoss(large)).toBeLessThan(1.01 * meanLoss(run(1, undefined)));
    expect(meanLoss(run(500, undefined))).toBeGreaterThan(1.05 * meanLoss(large));
    expect(large.at(-1).lagShare).toBeGreaterThan(0.02);
  });
});

test('one worker learns alone while lag is costly, unless the settings ask for several', () => {
  const workersUnder = (lagShare, training = {}) => {
    const schedule = new BatchSizeSchedule({ batchSize: 5000, slowStart: true, ...training }, 8, 1e7);
    schedule.observe({ lagShare });
    return schedule.next().maxWorkers;
  };
  expect([0.01, 0.1].map((share) => workersUnder(share))).toEqual([8, 1]);
  for (const training of [{ slowStart: false }, { consistency: 'sync' }, { partition: 'random' }, { push: 4 }])
    expect(workersUnder(0.1, training)).toBe(8);
});
