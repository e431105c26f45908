// Where reading starts, and where it resumes.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { freshet, metricValue, scratch, startShard, succeed, train, until, weightsOf } from '../support/cli.js';
import { clicks, connect, expectRefusal, isCaughtUp, learnAll, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const sum = (numbers) => numbers.reduce((a, b) => a + b);
const biasCount = async (path) => (await weightsOf(path)).get('0000000000000001').count;

test('SIGTERM drains and commits, and a restart relearns nothing, with the default state', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(20_000), { partitions: 3 });
  // Small batches keep it busy until the signal comes.
  const settings = kafka.pipeline(topic, { training: { workers: 2, batchSize: 1 } });
  const pipeline = folder('pipeline.yaml', settings);
  const { group } = settings.source.kafka;
  const trainer = service(pipeline);
  await trainer.reaches(({ examples }) => examples > 200);
  const first = await trainer.finish();
  expect(first.examples).toBeLessThan(20_000);
  expect(sum(await kafka.committed(group, topic))).toBe(first.examples);
  expect((await kafka.admin.describeGroups([group])).groups[0].members).toEqual([]);

  const second = await learnAll(pipeline, ['--set', 'training.batchSize=2000']);
  expect(second.examples).toBe(20_000 - first.examples);
  expect(await kafka.committed(group, topic)).toEqual(await kafka.ends(topic));
  const [, state] = /State is kept in (\S+)/.exec(second.log);
  expect(state).toContain(folder('freshet-state/default-'));
  expect(await biasCount(state)).toBe(20_000);
});

test('from: latest starts at the end, and then loses nothing that came while it was down', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(500), { partitions: 2 });
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { kafka: { from: 'latest' } }));
  expect((await learnAll(pipeline)).examples).toBe(0);
  await kafka.send(topic, clicks(30));
  expect((await learnAll(pipeline)).examples).toBe(30);
});

test('offsets that retention has removed stop learning, unless onGap says skip', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' } }));
  await learnAll(pipeline);
  await kafka.send(topic, clicks(100));
  await kafka.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '140' }] });
  expectRefusal(await freshet(['run', pipeline]), 1, /partition 0: retention has removed offsets 100 to 139.*onGap/);

  const trainer = service(pipeline, ['--set', 'source.kafka.onGap=skip']);
  await trainer.reaches(isCaughtUp);
  expect(metricValue(await trainer.metrics(), 'freshet_skipped_offsets_total')).toBe(40);
  expect(await trainer.finish()).toMatchObject({ examples: 60, modelExamples: 160 });
  expect(trainer.stderr).toMatch(/offsets 100 to 139.*skipped/);
});

test('a recreated topic is refused, and seek continues with the same weights', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' } }));
  await learnAll(pipeline);
  const weights = await weightsOf(folder('state'));

  await kafka.admin.deleteTopics({ topics: [topic] });
  await kafka.createTopic({ name: topic });
  const NOON = Date.now() - 3_600_000;
  await kafka.send(
    topic,
    clicks(150).map((value, n) => ({ value, timestamp: String(NOON + 1000 * n) })),
  );
  for (const command of ['run', 'check'])
    expectRefusal(await freshet([command, pipeline]), 2, /is not the data that was learned from.*freshet seek/);

  const seek = (to) => succeed(['seek', pipeline, '--to', to]);
  expect(await seek('end')).toContain('offset 150');
  expect(await weightsOf(folder('state'))).toEqual(weights);
  expect(await seek(new Date(NOON + 1_000_000).toISOString())).toContain('offset 150');
  expect(await seek(new Date(NOON + 119_500).toISOString())).toContain('offset 120');
  expect(await learnAll(pipeline)).toMatchObject({ examples: 30, modelExamples: 130 });
  expect(await seek('start')).toContain('offset 0');
  expect(await learnAll(pipeline)).toMatchObject({ examples: 150, modelExamples: 280 });
  expect(await biasCount(folder('state'))).toBe(280);
});

test('a topic that is recreated under a running trainer is not mistaken for the old one', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic)));
  await trainer.reaches(isCaughtUp);
  // Frozen, it sees neither the missing topic nor the empty one, and the old position is valid in the new log.
  trainer.child.kill('SIGSTOP');
  await sleep(1000); // Longer than the broker holds the fetch that is under way.
  await kafka.admin.deleteTopics({ topics: [topic] });
  await kafka.topicOf(clicks(300), { name: topic });
  trainer.child.kill('SIGCONT');
  expectRefusal(await trainer.exited, 2, /is not the data that was learned from/);
  expect(trainer.stderr).toContain(`the topic ${topic} was recreated`);
});

test('partitions that are added are read from their start, even with from: latest', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic, { kafka: { from: 'latest' } })));
  await trainer.reaches(isCaughtUp);
  await kafka.admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] });
  await until('the partition', async () => (await kafka.ends(topic)).length === 2);
  await kafka.kcat(['-P', '-t', topic, '-p', 1], clicks(40).join('\n'));
  await trainer.reaches(({ examples, lag }) => examples === 40 && lag.length === 2);
});

test('a model from files seeds a pipeline, once, and follows a topic in another format', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const history = ['click,ad,site', ...clicks(2000).map((row) => Object.values(JSON.parse(row)).join())].join('\n');
  await train([folder('history.csv', history), '--out', folder('history.model')]);
  const topic = await kafka.topicOf(clicks(10));
  const settings = kafka.pipeline(topic, { model: { from: 'history.model' }, state: { dir: 'state' } });
  const summary = await learnAll(folder('pipeline.yaml', settings));
  expect(summary).toMatchObject({ examples: 10, modelExamples: 2010, keys: 18 });
  // An empty model would score about 0.69.
  expect(summary.progressive.logloss).toBeLessThan(0.2);
  await kafka.send(topic, clicks(5));
  expect(await learnAll(folder('pipeline.yaml'))).toMatchObject({ examples: 5, modelExamples: 2015 });
});

test('a stalled shard slows consumption, while the trainer keeps its partitions and reports the lag', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shard = await startShard(0, 1);
  const topic = await kafka.topicOf(clicks(1000));
  const training = { workers: 1, maxBytesInFlight: '64KB' };
  const settings = kafka.pipeline(topic, { training, shards: [shard.address], kafka: { groupTimeout: '2s' } });
  const trainer = service(folder('pipeline.yaml', settings));
  await trainer.reaches(isCaughtUp);
  const members = async () =>
    (await kafka.admin.describeGroups([settings.source.kafka.group])).groups[0].members.map(({ memberId }) => memberId);
  const before = await members();

  shard.child.kill('SIGSTOP');
  await kafka.send(topic, clicks(50_000));
  await trainer.reaches(({ lag }) => lag[0].records === 50_000);
  expect(metricValue(await trainer.metrics(), 'freshet_in_flight_bytes')).toBeLessThanOrEqual(64 * 1024);
  expect(await members()).toEqual(before);
  shard.child.kill('SIGCONT');
  expect((await trainer.reaches(isCaughtUp)).shards[0].examples).toBe(51_000);
});

test('a running trainer follows a seek on its shard process', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shard = await startShard(0, 1);
  const pipeline = folder(
    'pipeline.yaml',
    kafka.pipeline(await kafka.topicOf(clicks(100)), { shards: [shard.address] }),
  );
  const trainer = service(pipeline);
  await trainer.reaches(isCaughtUp);
  await succeed(['seek', pipeline, '--to', 'start']);
  await trainer.reaches((status) => status.examples > 100 && isCaughtUp(status));
  expect(await trainer.finish()).toMatchObject({ examples: 200, modelExamples: 200 });
});
