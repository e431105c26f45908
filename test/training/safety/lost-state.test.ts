// A model that has lost its state never answers, and is never published, in place of the better one.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { fixture, freshet, ROOT, scratch, start, startShard, succeed, train, until } from '../../support/cli.js';
import { clicks, connect, isCaughtUp, learnAll, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { freeAddresses } from '../../support/ports.js';
import { ask, examplesIn, healthy, keepAsking, problemOf, readiness } from './support.js';

/** Small batches make a rebuild last long enough for many requests. */
const SLOWLY = ['--set', 'training.batchSize=20'];
const remove = (path) => rmSync(path, { recursive: true });

test('the README’s pipeline comes through a restart without its state, with no answer from a worse model', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const settings = parse(/^```yaml\n(name: clicks.*?)^```$/ms.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'))[1]);
  const topic = await kafka.createTopic({ partitions: 2 });
  Object.assign(settings.source.kafka, { brokers: kafka.address, topic, group: `group-${topic}` });
  const pipeline = folder('clicks.yaml', { ...settings, http: { listen: '127.0.0.1:0' } });
  const { examples: seeded } = await train([
    fixture('clicks.csv'),
    '--label',
    'click',
    '--out',
    folder('clicks.model'),
  ]);
  const produce = (count) =>
    succeed(['produce', '--simulate', '--fields', 4, '--examples', count, '--pipeline', pipeline]);
  await produce(20_000);
  expect((await learnAll(pipeline)).modelExamples).toBe(seeded + 20_000);

  remove(folder('state'));
  await produce(10);
  const trainer = service(pipeline, [...SLOWLY, '--set', 'publish.every=20ms']);
  const asking = keepAsking(trainer, { f1: '41a847cc', f2: '1015bec2', f3: '70f17855', f4: 'f7ef6c74' });
  const published = new Set();
  await until('the rebuilt model to be published', async () => {
    published.add(await examplesIn(folder('models/clicks.model')));
    return published.has(seeded + 20_010);
  });
  await healthy(trainer);
  const answers = await asking.stop();
  expect(trainer.stderr).toContain(`earlierExamples=${seeded + 20_000}`);
  expect(Math.min(...answers.map(({ examples }) => examples))).toBe(seeded + 20_000);
  expect(Math.min(...published)).toBe(seeded + 20_000);
  expect((await trainer.finish()).modelExamples).toBe(seeded + 20_010);
});

test('with only the group to remember it, a lost model gives no answer until it has caught up', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const pipeline = folder('pipeline.yaml', kafka.pipeline(await kafka.topicOf(clicks(10_000))));
  await learnAll(pipeline);
  remove(folder('freshet-state'));
  const trainer = service(pipeline, SLOWLY);
  const asking = keepAsking(trainer);
  await until('an answer', () => asking.answers.length > 0);
  expect(new Set((await asking.stop()).map(({ examples }) => examples))).toEqual(new Set([10_000]));
  expect(trainer.stderr).toMatch(/earlierExamples=10000/);
});

test('a rebuild that the topic cannot complete outlasts a restart, until an operator accepts it', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(5000));
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { publish: { file: 'model', every: '50ms' } }));
  await learnAll(pipeline);
  remove(folder('freshet-state'));
  await kafka.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '5000' }] });
  await kafka.send(topic, clicks(10));

  const first = service(pipeline, ['--out', folder('out')]);
  const problem = await problemOf(first, 'rebuilding', ({ cause }) => /10 of the 5000 .*callers get/.test(cause));
  expect(problem).toMatchObject({ severity: 'warning', health: { ready: true, serving: 'file' } });
  expect(await ask(first)).toMatchObject({ status: 200, examples: 5000 });
  await first.finish();
  expect([await examplesIn(folder('model')), await examplesIn(folder('out'))]).toEqual([5000, 5000]);
  const state = join(folder('freshet-state'), readdirSync(folder('freshet-state'))[0]);
  expect((await freshet(['export', state, '--out', folder('exported')])).stderr).toMatch(/is rebuilding.*--live/);

  const second = service(pipeline, ['--set', 'publish.file=null']);
  expect((await problemOf(second, 'rebuilding')).severity).toBe('error');
  expect(await readiness(second)).toMatchObject({
    status: 503,
    text: expect.stringMatching(/10 of the 5000.*release/),
  });
  expect((await ask(second)).status).toBe(503);
  await second.finish();

  const third = service(pipeline);
  await third.reaches(isCaughtUp);
  expect(await succeed(['release', await third.url()])).toMatch(/released/);
  expect(await ask(third)).toMatchObject({ status: 200, examples: 10 });
  await until('the accepted model', async () => (await examplesIn(folder('model'))) === 10);
  await third.finish();
  expect((await learnAll(pipeline)).log).not.toMatch(/rebuilding/);
});

test('a server of a shard that is emptied under its trainer answers only once that has caught up', async () => {
  const folder = scratch();
  const [address] = await freeAddresses(1);
  const shard = await startShard(0, 1, ['--listen', address]);
  const pipeline = folder('pipeline.yaml', {
    source: { simulate: { fields: 3, cardinality: 20 } },
    shards: [address],
    training: { workers: 1, batchSize: 100 },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = service(pipeline);
  const server = start(['serve', pipeline]);
  await server.url();
  const { examples: learned } = await trainer.reaches(({ examples }) => examples > 20_000);
  await shard.stop('SIGKILL');
  await problemOf(server, 'shard_unavailable');
  const asking = keepAsking(server, { f1: 'a' });
  await startShard(0, 1, ['--listen', address]);
  await until('an answer', () => asking.answers.length > 0);
  expect(Math.min(...(await asking.stop()).map(({ examples }) => examples))).toBeGreaterThanOrEqual(learned);
});

test.for([
  ['gbdt', { model: { type: 'gbdt', rounds: 3 }, refit: { minExamples: 50 }, input: { label: 'click' } }],
  ['nomad', { model: { type: 'nomad' }, ratings: { user: 'ad', item: 'site' }, input: { label: 'click' } }],
])(
  'a %s model that has lost its state leaves the published one alone until it has caught up',
  async ([, more], context) => {
    needs(context, 'broker');
    const kafka = await connect();
    const folder = scratch();
    const topic = await kafka.topicOf(clicks(2000));
    const pipeline = folder(
      'pipeline.yaml',
      kafka.pipeline(topic, { ...more, publish: { file: 'model', every: '50ms' } }),
    );
    const first = service(pipeline, ['--set', 'refit.every=100ms'].slice(0, more.refit ? 2 : 0));
    await until('a whole model', async () => (await examplesIn(folder('model'))) === 2000);
    await first.finish();
    // A damaged window's message says to remove just that.
    const state = join(folder('freshet-state'), readdirSync(folder('freshet-state'))[0]);
    remove(more.refit ? join(state, 'window') : state);
    await kafka.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '1900' }] });

    const second = service(pipeline);
    await problemOf(
      second,
      'rebuilding',
      ({ cause, severity }) => /has read 100 /.test(cause) && severity === 'warning',
    );
    expect(await ask(second)).toMatchObject({ status: 200, examples: 2000 });
    expect(await examplesIn(folder('model'))).toBe(2000);
    await kafka.send(topic, clicks(2000));
    await until('a new model', async () => (await examplesIn(folder('model'))) !== 2000);
    expect(await examplesIn(folder('model'))).toBeGreaterThan(2000);
  },
);

test('a state folder that is deleted under a running trainer is made again, locked, with the whole model', async () => {
  const folder = scratch();
  const pipeline = folder('pipeline.yaml', {
    source: { simulate: { rate: 1000, fields: 3 } },
    state: { dir: 'state', every: '100ms' },
    training: { workers: 1 },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = service(pipeline);
  await trainer.reaches(({ shards }) => shards[0]?.examples > 100 && shards[0].checkpointTime);
  await succeed(['pause', await trainer.url()]);
  await until('the folder to go', () => remove(folder('state')) ?? true);
  await until('the pause to be saved again', () => existsSync(folder('state/shard-0/paused')));
  expect((await freshet(['run', pipeline])).stderr).toMatch(/in use by another/);
  const { modelExamples } = await trainer.finish();
  expect(JSON.parse(await succeed(['inspect', folder('state'), '--json'])).examples).toBe(modelExamples);
});

test('a seed answers as soon as the trainer is ready, though the topic is empty', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  await train([folder('history.jsonl', clicks(2000).join('\n')), '--out', folder('seed')]);
  const challengers = { slow: { model: { optimizer: { learningRate: 0.01 } } } };
  const topic = await kafka.createTopic();
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic, { model: { from: 'seed' }, challengers })));
  await until('readiness', async () => (await readiness(trainer)).status === 200);
  expect(await ask(trainer)).toMatchObject({ status: 200, examples: 2000 });
  await kafka.send(topic, clicks(10));
  await trainer.reaches(({ models }) => String(models?.map(({ examples }) => examples)) === '2010,10');
});

test('from: latest keeps its start through a crash before the first interval of checkpoints', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { kafka: { from: 'latest', groupTimeout: '2s' } }));
  const first = service(pipeline);
  await first.reaches((status) => isCaughtUp(status) && status.shards[0].checkpointTime, 20_000);
  await first.stop('SIGKILL');
  await kafka.send(topic, clicks(30));
  expect((await learnAll(pipeline)).modelExamples).toBe(30);
});

test('neither a seed, a seek nor a file that is learned ends a rebuild early, and a shard that stays short is accepted', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  await train([folder('history.jsonl', clicks(300).join('\n')), '--out', folder('seed')]);
  const topic = await kafka.topicOf(clicks(3000));
  const more = { model: { from: 'seed' }, state: { dir: 'state' }, shards: 2, evaluation: { windowExamples: 200 } };
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, more));
  await learnAll(pipeline);
  await succeed(['seek', pipeline, '--to', 'end']);
  remove(folder('state/shard-1'));

  const first = service(pipeline);
  await first.reaches(isCaughtUp);
  await problemOf(first, 'rebuilding', ({ cause }) => cause.includes('300 of the 3300'));
  await first.finish();
  await train([folder('few.jsonl', clicks(10, 7).join('\n')), '--pipeline', pipeline, '--into-pipeline']);

  const second = service(pipeline);
  await problemOf(second, 'rebuilding', ({ cause }) => cause.includes('310 of the 3310'));
  await kafka.send(topic, clicks(200));
  await healthy(second);
  expect((await ask(second)).status).toBe(200);
  await second.finish();
  expect((await learnAll(pipeline)).log).not.toMatch(/rebuilding/);
});
