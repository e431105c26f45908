// `check` and `produce`, and what each command says of a broker or a topic that is not there.
import { expect, test } from 'vitest';
import { freshet, scratch, succeed } from '../../support/cli.js';
import { freePort } from '../../support/kafka/broker.mjs';
import { clicks, connect, expectRefusal, learnAll, uniqueName } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';

test('check shows the first records, and neither joins the group nor commits', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const full = await kafka.topicOf(clicks(50));
  const empty = await kafka.createTopic();
  const settings = kafka.pipeline(full);
  const pipelines = [folder('full.yaml', settings), folder('empty.yaml', kafka.pipeline(empty))];
  const [shown, nothing] = await Promise.all(pipelines.map((pipeline) => succeed(['check', pipeline])));
  expect(shown).toMatch(/Record 1: label 1.*\n.*ad0.*site0/);
  expect(shown).toContain('0 of the first 50 records are bad');
  expect(nothing).toContain('no records yet');
  expect((await kafka.admin.listGroups()).groups.map(({ groupId }) => groupId)).not.toContain(
    settings.source.kafka.group,
  );
});

test('produce creates the topic, and sends a file’s rows without its header', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topic = uniqueName('topic');
  const rows = Array.from({ length: 5000 }, (_, n) => `${n % 2},"ad, ${n % 10}",user${n}`);
  const file = folder('rows.csv', `click,ad,user\n${rows.join('\n')}\n`);
  const { code, stdout, stderr } = await freshet([
    'produce',
    file,
    '--brokers',
    kafka.address,
    '--topic',
    topic,
    '--partitions',
    3,
  ]);
  expect([code, stdout], stderr).toEqual([0, 'Produced 5,000 examples\n']);
  expect(stderr).toContain('input.columns: [click, ad, user]');
  expect(stderr).not.toMatch(/unreachable/);
  expect((await kafka.read(topic)).map(({ payload }) => payload).sort()).toEqual(rows.sort());
  expect((await kafka.ends(topic)).map((end) => end > 1000)).toEqual([true, true, true]);
});

test('produce sends simulated clicks to a pipeline’s topic, compressed, at the rate asked for', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic({ settings: { 'message.timestamp.type': 'LogAppendTime' } });
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic));
  await succeed([
    'produce',
    '--simulate',
    '--pipeline',
    pipeline,
    '--examples',
    3005,
    '--rate',
    1000,
    '--per-record',
    10,
    '--gzip',
  ]);
  const records = await kafka.read(topic);
  expect(records).toHaveLength(301);
  // Three seconds, less the one that it may make up after waiting for its connection.
  expect(records.at(-1).ts - records[0].ts).toBeGreaterThan(1800);
  expect(await learnAll(pipeline)).toMatchObject({ examples: 3005, rejected: 0 });
});

test('a missing topic is named, and is not created', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const missing = uniqueName('missing');
  const pipeline = folder('pipeline.yaml', kafka.pipeline([await kafka.createTopic(), missing]));
  for (const result of await Promise.all(['run', 'check'].map((command) => freshet([command, pipeline]))))
    expectRefusal(result, 1, new RegExp(`The topic ${missing} does not exist on .*Create it`));
  expect(await kafka.admin.listTopics()).not.toContain(missing);
});

test('an unreachable broker is named, with the setting to check', async () => {
  const brokers = `127.0.0.1:${await freePort()}`;
  const settings = { source: { kafka: { brokers, topic: 'clicks', timeout: '1s' } }, http: { listen: '127.0.0.1:0' } };
  const pipeline = scratch()('pipeline.yaml', settings);
  const commands = [
    ['run', pipeline],
    ['check', pipeline],
    ['produce', '--simulate', '--examples', 1, '--pipeline', pipeline],
  ];
  for (const result of await Promise.all(commands.map((command) => freshet(command))))
    expectRefusal(result, 1, new RegExp(`Kafka at ${brokers} is unreachable .*ECONNREFUSED.*Check .*brokers`));
});

test('produce does not retry what the topic will never accept', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const produce = async (settings) =>
    freshet([
      'produce',
      '--simulate',
      '--examples',
      50,
      '--brokers',
      kafka.address,
      '--topic',
      await kafka.createTopic({ settings }),
    ]);
  const [compacted, small] = await Promise.all([
    produce({ 'cleanup.policy': 'compact' }),
    produce({ 'max.message.bytes': 100 }),
  ]);
  expectRefusal(compacted, 1, /refused a write .* not compacted/);
  expectRefusal(small, 1, /too large. Raise its max.message.bytes/);
});
