import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { metricValue, scratch, succeed } from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { connect, isCaughtUp } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { onTopic, runShipped } from '../../support/shipped.js';
import { namedWeights } from './support.js';

/** Ad `liked` is always clicked, and the other never. */
const era = (count, liked) =>
  Array.from({ length: count }, (_, n) =>
    JSON.stringify({ click: Number(n % 2 === liked), ad: `ad${n % 2}`, site: `s${n % 7}` }),
  );

async function predict(running, ad) {
  const body = JSON.stringify({ instances: [{ ad, site: 's1' }] });
  return (await (await fetch(`${await running.url()}/v1/predict`, { method: 'POST', body })).json()).predictions?.[0];
}

test('a topic’s window is refitted and published, survives a kill, and is scored before it is fitted', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf([...era(600, 0), 'not JSON'], { partitions: 1 });
  const changes = {
    ...onTopic(topic),
    'source.kafka.groupTimeout': '2s',
    'input.deadLetters.file': folder('dead'),
    'model.l1': 1,
    refit: { every: '300ms', windowExamples: 400, minExamples: 400 },
  };
  const published = folder('state/clicks-refit.model');
  const first = runShipped('refit.yaml', folder, changes);
  const status = await first.reaches((now) => now.refit?.fits > 0 && isCaughtUp(now));
  expect(status).toMatchObject({ examples: 600, rejected: { malformed: 1 }, refit: { windowExamples: 400 } });
  expect(await predict(first, 'ad0')).toBeGreaterThan(0.95);
  await expect.poll(() => kafka.committed(topic, topic), { timeout: 30_000 }).toEqual([601]);
  await first.stop('SIGKILL');

  // Too few to turn the model round, so it gets every one of them wrong.
  await kafka.send(topic, era(100, 1));
  const second = runShipped('refit.yaml', folder, changes);
  const { process: quality, refit } = await second.reaches((now) => now.examples >= 100);
  expect(quality.cumulative).toMatchObject({ examples: 100, auc: 0 });
  expect(refit.windowExamples).toBe(400);

  await kafka.send(topic, era(400, 1));
  await second.reaches(({ examples }) => examples === 500);
  await expect.poll(() => predict(second, 'ad1'), { timeout: 30_000 }).toBeGreaterThan(0.95);
  const metrics = await second.metrics();
  expect(metricValue(metrics, 'freshet_refit_window_examples')).toBe(400);
  expect(metricValue(metrics, 'freshet_rolling_auc', 'process')).toBeLessThan(0.9);
  const names = [...metrics.matchAll(/^# TYPE (freshet_(?:solver|refit)\S+)/gm)].map(([, name]) => name);
  expect(names.filter((name) => !readPage('metrics.md').includes(`\`${name}`))).toEqual([]);
  const served = await predict(second, 'ad1');
  expect(await second.finish()).toMatchObject({ examples: 500, rejected: 0, modelExamples: 400 });
  const sample = folder('sample.jsonl', '{"ad":"ad1","site":"s1"}\n');
  expect(Number(await succeed(['predict', published, sample]))).toBeCloseTo(served, 2);
  expect([...(await namedWeights(published)).keys()].join()).toContain('ad=ad');
  needs(context, 'promtool');
  expect(spawnSync('promtool', ['check', 'metrics'], { input: metrics }).status).toBe(0);
});
