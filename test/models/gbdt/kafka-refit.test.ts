import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { readModel } from '../../../src/learning/model-file.js';
import { metricValue, scratch, until } from '../../support/cli.js';
import { connect, uniqueName } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { onTopic, runShipped } from '../../support/shipped.js';
import { exactAuc, seededRandom } from '../../support/statistics.js';
import { scoresOf } from './support.js';

const random = seededRandom(5);
const rowsOf = (labelOf) =>
  Array.from({ length: 1000 }, () => ({ a: random(), b: random() })).map((row) => ({
    click: Number(labelOf(row)),
    ...row,
  }));
const aucOf = (forest, rows) =>
  exactAuc(
    rows.map((row) => scoresOf(forest, row)[0]),
    rows.map(({ click }) => click),
  );

test('the shipped pipelines refit trees on a window, judge them on unseen rows, and learn from their leaves', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic();
  const own = () => ({ ...onTopic(topic, uniqueName('group')), 'evaluation.windowExamples': 1000 });
  const send = (rows) =>
    kafka.send(
      topic,
      rows.map((row) => JSON.stringify(row)),
    );
  const noise = rowsOf(() => random() < 0.5);
  const pattern = rowsOf(({ a, b }) => a > 0.4 !== b > 0.6);
  await send(noise);
  const trees = runShipped('trees.yaml', folder, {
    ...own(),
    'refit.every': '300ms',
    'refit.windowExamples': 1000,
    'refit.minExamples': 1000,
    'model.rounds': 15,
    'model.depth': 8,
    'model.minLeafRows': 2,
    'model.learningRate': 0.5,
  });
  // Every read must find a complete file. The trees are deep enough to memorise their window.
  const publishedFor = async (rows) => {
    await until('the first model', () => readModel(folder('trees.model')));
    for (const deadline = Date.now() + 60_000; Date.now() < deadline; await new Promise((go) => setTimeout(go, 50))) {
      const { spec, examples } = await readModel(folder('trees.model'));
      if (aucOf(spec.forest, rows) > 0.97) return examples;
    }
  };
  const rollingAuc = async (running) => metricValue(await running.metrics(), 'freshet_rolling_auc', 'scope="process"');
  expect(await publishedFor(noise), trees.stderr).toBe(1000);
  expect(await rollingAuc(trees)).toBeUndefined();

  await send(pattern);
  expect(await publishedFor(pattern)).toBe(1000);
  expect(await rollingAuc(trees)).toBeLessThan(0.6);
  await send(rowsOf(({ a, b }) => a > 0.4 !== b > 0.6));
  await trees.reaches(({ examples }) => examples === 3000);
  expect(await rollingAuc(trees)).toBeGreaterThan(0.95);
  expect(metricValue(await trees.metrics(), 'freshet_solver_rounds')).toBeGreaterThan(0);
  await trees.finish();

  // Neither feature is informative alone, so the linear model's accuracy must come from the leaves.
  const leaves = runShipped('leaves.yaml', folder, { ...own(), shards: 1 });
  await leaves.reaches(({ examples }) => examples === 3000);
  expect(await rollingAuc(leaves)).toBeGreaterThan(0.9);
  await leaves.finish();
});
