// Callers of a running pipeline get calibrated predictions before, during and after a change of its features.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { scratch, start, startShard, succeed, until } from '../../support/cli.js';
import { connect, isCaughtUp, learnAll, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { set } from '../../training/recovery/support.js';
import { examplesIn, healthy, problemOf } from '../../training/safety/support.js';
import { linesOf, probe } from './support.js';

const DROP = set('input.ignore=coupon', 'input.crosses=[]');

/** Probes a server until the returned function is called, which returns every answer. */
function keepProbing(url) {
  const answers = [];
  let isStopped = false;
  const probing = (async () => {
    while (!isStopped) {
      answers.push(await probe(url));
      await sleep(40);
    }
  })();
  const stop = async () => {
    isStopped = true;
    await probing;
    return answers;
  };
  onTestFinished(() => stop().catch(() => {}));
  return stop;
}

test('a server of live shards stays calibrated while two trainers drop a column and a cross', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(linesOf(60_000, 1), { partitions: 2 });
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const settings = kafka.pipeline(topic, {
    input: { crosses: [['site', 'ad']] },
    shards: { addresses: shards.map(({ address }) => address) },
    publish: { file: 'published.model', every: '200ms' },
    serving: { timeout: '20s' },
    // Large batches from two trainers make calibration swing by a tenth, even long after the change.
    training: { workers: 1, batchSize: 100 },
  });
  const pipeline = folder('pipeline.yaml', settings);
  await learnAll(pipeline);
  const server = start(['serve', pipeline]);
  const url = await server.url();
  await until('an answer', async () => (await probe(url)).status === 200);
  const stopProbing = keepProbing(url);

  const trainers = [service(pipeline, DROP), service(pipeline, DROP)];
  await kafka.send(topic, linesOf(200, 2));
  const { settling, health } = await trainers[0].reaches((status) => status.ready && status.settling?.examples === 200);
  expect(settling).toMatchObject({ servedExamples: 60_000, maxExamples: 60_000, awaiting: 'examples' });
  expect(settling.changes).toEqual(['column "coupon" was removed', 'cross ad × site was removed']);
  expect(settling.calibration).toBeLessThan(0.7);
  expect(health.serving).toBe('snapshot');
  const problem = await problemOf(server, 'settling', ({ cause }) => cause.includes('200 of at most 60000'));
  expect(problem.health.ready).toBe(true);
  await succeed(['export', '--pipeline', pipeline, '--out', folder('exported')]);
  expect(await examplesIn(folder('exported'))).toBe(60_000);
  expect(await examplesIn(folder('published.model'))).toBe(60_000);

  await kafka.send(topic, linesOf(50_000, 3));
  await until('the changed model', async () => (await probe(url)).examples === 110_200);
  await healthy(server);
  await until('its file', async () => (await examplesIn(folder('published.model'))) === 110_200);
  expect(trainers.map(({ stderr }) => stderr).join()).toContain('reason="it has settled"');
  const answers = await stopProbing();
  expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
  const calibrations = answers.map(({ calibration }) => calibration);
  expect(Math.min(...calibrations)).toBeGreaterThan(0.85);
  expect(Math.max(...calibrations)).toBeLessThan(1.15);
});

test('beside a guard and a challenger, a wait can be undone, outlasts a crash, and can be released', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(linesOf(40_000, 1));
  const settings = kafka.pipeline(topic, {
    state: { dir: 'state', every: '200ms' },
    challengers: { steady: { input: { ignore: [] } } },
    promotion: { automatic: true, minExamples: 100, minGain: 0.01 },
    guard: { maxCalibration: 1.2, windowExamples: 2000 },
    training: { workers: 1, batchSize: 200 },
  });
  settings.source.kafka.groupTimeout = '6s';
  const pipeline = folder('pipeline.yaml', settings);
  await learnAll(pipeline);

  const mistaken = service(pipeline, DROP);
  await mistaken.reaches(({ settling }) => settling);
  await mistaken.finish();
  const undone = service(pipeline);
  await undone.reaches((status) => isCaughtUp(status) && !status.settling);
  const before = await probe(await undone.url());
  await undone.finish();

  // At this rate the changed model stays wrong for long enough to break the guard's bound.
  const slowly = [...DROP, ...set('model.optimizer.learningRate=0.0001')];
  const first = service(pipeline, slowly);
  await first.reaches(({ settling }) => settling);
  await kafka.send(topic, linesOf(3000, 2));
  const breached = await first.reaches(({ settling, guard }) => settling.examples === 3000 && guard.breach);
  expect(breached.guard.state).toBe('armed');
  await until('a checkpoint', async () => (await kafka.committed(settings.source.kafka.group, topic))[0] === 43_000);
  await first.stop('SIGKILL');

  const second = service(pipeline, slowly);
  const url = await second.url();
  expect(await second.reaches(({ settling }) => settling?.examples === 3000)).toMatchObject({ champion: 'default' });
  const served = await probe(url);
  expect(served.examples).toBe(40_000);
  expect(served.calibration).toBeCloseTo(before.calibration, 4);
  expect((await probe(url, 'steady')).examples).toBe(43_000);

  expect(await succeed(['release', url])).toMatch(/released/);
  const released = await probe(url, 'default');
  expect(released.examples).toBe(43_000);
  expect(released.calibration).toBeLessThan(0.8);
});
