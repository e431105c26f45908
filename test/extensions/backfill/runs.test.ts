import { rmSync } from 'node:fs';
import avro from 'avsc';
import { expect, test } from 'vitest';
import { freshet, metricValue, scratch, startShard, succeed, train, until } from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { connect, expectRefusal, isCaughtUp, learnAll, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { framed, startRegistry } from '../../support/registry.js';
import { readiness } from '../../training/safety/support.js';
import { open } from '../status-page/page-support.js';
import {
  csvOf,
  disordered,
  expectEachOnce,
  GATE_MODULE,
  isoOf,
  messagesOf,
  pipelineOf,
  range,
  topicOf,
} from './support.js';

const hasLearned = (examples) => (status) => status.shards[0]?.examples >= examples;

const isInCheckpoint = ({ shards, health }) =>
  shards.every(({ checkpointTime }) => Date.parse(checkpointTime) >= Date.parse(health.lastExampleAt));

/** The files hold the events up to 5,000, and the topic those from 2,000 to 8,000. They hand over at 4,000. */
async function overlapping(more) {
  const kafka = await connect();
  const folder = scratch();
  folder('gate.mjs', GATE_MODULE);
  folder('gate', '');
  folder('1.csv', csvOf(range(0, 1500)));
  folder('2.csv', csvOf(disordered(range(1500, 5000))));
  const topic = await topicOf(kafka, messagesOf(disordered(range(2000, 8000)), 3), 3);
  const settings = pipelineOf(kafka, topic, '*.csv', 4000, { input: { module: 'gate.mjs' }, ...more });
  return { kafka, folder, topic, settings, pipeline: folder('pipeline.yaml', settings) };
}

test('each event is learned once through a kill in each phase, and the files may then be gone', async (context) => {
  needs(context, 'broker');
  const state = { dir: 'state', every: '100ms' };
  const { kafka, folder, topic, pipeline } = await overlapping({ state, shards: 2 });
  expect(await succeed(['check', pipeline])).toMatch(/last event before that time is of 2024-03-01T01:06:39Z/);

  folder('gate', 'e3000');
  const first = service(pipeline);
  const { backfill } = await first.reaches(hasLearned(2000));
  expect(backfill).toMatchObject({ phase: 'files', saved: false, until: '2024-03-01T01:06:40Z' });
  expect(await readiness(first)).toMatchObject({ status: 200, text: expect.stringContaining('Backfilling') });
  const metrics = await first.metrics();
  expect(metricValue(metrics, 'freshet_backfill_phase', 'phase="files"')).toBe(1);
  expect(metricValue(metrics, 'freshet_backfill_progress_ratio')).toBeGreaterThan(0);
  const names = [...metrics.matchAll(/^# TYPE (freshet_backfill\w+)/gm)].map(([, name]) => name);
  expect(names.filter((name) => !readPage('backfill.md').includes(`\`${name}`))).toEqual([]);
  await first.reaches(isInCheckpoint);
  await first.stop('SIGKILL');

  folder('gate', 'e7000');
  const second = service(pipeline);
  await second.reaches((status) => status.backfill.saved && hasLearned(4100)(status));
  await second.stop('SIGKILL');

  folder('gate', '');
  for (const name of ['1.csv', '2.csv']) rmSync(folder(name));
  await kafka.send(topic, messagesOf([3999, 8000]));
  expect((await learnAll(pipeline)).modelExamples).toBe(8001);
  await expectEachOnce(8001, folder('state'));
});

test('one trainer learns the files while another waits, and takes over when the first is killed', async (context) => {
  needs(context, 'broker');
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const { folder, pipeline } = await overlapping({ shards: shards.map(({ address }) => address) });
  /** Waits until one of two trainers learns the files and the other waits, and returns them in that order. */
  const byRole = (pair) =>
    until('a reader and a waiting trainer', async () => {
      const phases = await Promise.all(pair.map(async (trainer) => (await trainer.status()).backfill.phase));
      return String(phases.toSorted()) === 'files,waiting' && (phases[0] === 'files' ? pair : pair.toReversed());
    });

  folder('gate', 'slow');
  const [reader, other] = await byRole([service(pipeline), service(pipeline)]);
  await reader.reaches(({ examples }) => examples > 0);
  await reader.stop('SIGKILL');
  await other.reaches(({ backfill }) => backfill.phase === 'files');
  const survivors = await byRole([other, service(pipeline)]);
  folder('gate', '');
  for (const trainer of survivors) await trainer.reaches((status) => isCaughtUp(status) && hasLearned(8000)(status));
  await succeed(['export', '--pipeline', pipeline, '--out', folder('model')]);
  await expectEachOnce(8000, folder('model'));
});

test('CSV files are learned while a topic of Avro is still empty, and a lost shard is rebuilt from both', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const fields = [
    { name: 'click', type: 'int' },
    { name: 'event', type: 'string' },
    { name: 'ts', type: { type: 'long', logicalType: 'timestamp-millis' } },
  ];
  const schema = { type: 'record', name: 'Event', fields };
  const topic = await topicOf(kafka, []);
  const registry = await startRegistry();
  const id = registry.register(`${topic}-value`, schema);
  const input = { registry: { url: registry.url } };
  const settings = pipelineOf(kafka, topic, folder('a.csv', csvOf(range(0, 1200))), 1000, {
    input,
    shards: 2,
    state: { dir: 'state' },
  });
  const pipeline = folder('pipeline.yaml', settings);
  const first = service(pipeline);
  await first.reaches((status) => status.backfill?.phase === 'topic' && hasLearned(1000)(status));
  const type = avro.Type.forSchema(schema);
  await kafka.send(
    topic,
    messagesOf(range(700, 1500), 1, (event) => framed(id, type.toBuffer(event))),
  );
  await first.reaches(hasLearned(1500));
  expect(await first.finish()).toMatchObject({ examples: 1500, filtered: 500, rejected: 0 });

  rmSync(folder('state/shard-1'), { recursive: true });
  expect((await learnAll(pipeline)).log).toMatch(/is rebuilding.*learning the files.*rebuild is over/s);
  await expectEachOnce(1500, folder('state'));
});

test('a solver’s window holds the events of both, and a restart needs no files', async (context) => {
  needs(context, 'broker');
  const { folder, pipeline } = await overlapping({
    input: {},
    model: { type: 'gbdt', rounds: 2 },
    training: { workers: 1 },
    state: { dir: 'state' },
  });
  expect(await learnAll(pipeline)).toMatchObject({ examples: 8000, filtered: 3000 });
  for (const name of ['1.csv', '2.csv']) rmSync(folder(name));
  const again = await learnAll(pipeline);
  expect(again.examples).toBe(0);
  expect(again.log).toMatch(/Restored a window of 8000 examples/);
});

test('a seed that has learned the topic’s first records is refused, and any other seed draws a warning', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const flags = ['--label', 'click', '--categorical', 'event', '--ignore', 'ts'];
  await train([folder('a.csv', csvOf(range(0, 3000))), ...flags, '--out', folder('seed')]);
  const seeded = async (numbers) =>
    folder('pipeline.yaml', kafka.pipeline(await topicOf(kafka, messagesOf(numbers)), { model: { from: 'seed' } }));
  expectRefusal(await freshet(['run', await seeded(range(500, 4000))]), 2, /already learned.*source.backfill/);
  const { modelExamples, log } = await learnAll(await seeded(range(3000, 6000)));
  expect(modelExamples).toBe(6000);
  expect(log).toMatch(/WARN.*no position in the topic/);
});

test('a rollback into the first phase reads the files again, and a seek does not', async (context) => {
  needs(context, 'broker');
  const state = { dir: 'state', every: '100ms', alignEvery: '1s', history: {} };
  const { folder, pipeline } = await overlapping({ state });
  folder('gate', 'e3000');
  const trainer = service(pipeline);
  await trainer.reaches(hasLearned(2000));
  const url = await trainer.url();
  await until('a kept checkpoint', async () => /\d{4} examples/.test(await succeed(['rollback', url, '--list'])));
  const time = new Date().toISOString();
  folder('gate', '');
  await trainer.reaches(isCaughtUp);
  await succeed(['rollback', url, '--to', time, '--replay']);
  await trainer.logged(/files are learned.*learning the files.*files are learned/s);
  await trainer.reaches((status) => isCaughtUp(status) && hasLearned(8000)(status));
  await trainer.finish();
  await expectEachOnce(8000, folder('state'));

  await succeed(['seek', pipeline, '--to', 'start']);
  expect(await learnAll(pipeline)).toMatchObject({ examples: 4000, filtered: 2000 });
});

test('the status page shows the phase', async (context) => {
  needs(context, 'broker', 'chromium');
  const { folder, pipeline } = await overlapping();
  folder('gate', 'e3000');
  const page = await open(`${await service(pipeline).url()}/`);
  await page.tile('Backfill').toMatch(/\d%\s+of the files/);
  await page.agreesOn('backfilling');
  folder('gate', '');
  await page.tile('Backfill').toMatch(/Done/);
  await page.fitsEveryScreen();
});

test('a solver that follows a stream takes each rating once', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const ratingOf = (n) => ({ user: n % 50, item: Math.floor(n / 50), rating: 1 + (n % 5), timestamp: isoOf(n) });
  const rows = range(0, 1500).map((n) => Object.values(ratingOf(n)).join());
  const topic = await topicOf(
    kafka,
    range(500, 2000).map((n) => JSON.stringify(ratingOf(n))),
  );
  const settings = kafka.pipeline(topic, { model: { type: 'nomad', rank: 2 } });
  const files = folder('ratings.csv', ['user,item,rating,timestamp', ...rows].join('\n'));
  settings.source.backfill = { files, time: 'timestamp', until: isoOf(1000) };
  expect(await learnAll(folder('pipeline.yaml', settings))).toMatchObject({ examples: 2000, filtered: 1000 });
});
