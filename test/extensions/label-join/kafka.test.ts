import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import avro from 'avsc';
import { expect, test } from 'vitest';
import { freshet, metricValue, scratch, startShard, succeed, until, weightsOf } from '../../support/cli.js';
import { connect, expectRefusal, isCaughtUp, service } from '../../support/kafka/topics.js';
import { dataFile, needs } from '../../support/needs.js';
import { onTopic, runShipped, shipped } from '../../support/shipped.js';
import { fixtureRecords, offlineJoin, sum } from './support.js';

const HOUR = 3_600_000;
const byTime = (a, b) => a.ts - b.ts;
const keyed = (record) => ({ key: record.id, value: JSON.stringify(record) });
const labelled = ({ join: { examples } }) => examples.positive + examples.negative;

function talkingData() {
  const lines = gunzipSync(readFileSync(dataFile('talkingdata.csv.gz')))
    .toString()
    .trimEnd()
    .split('\n')
    .slice(1);
  const timeOf = (text) => Date.parse(`${text.replace(' ', 'T')}Z`);
  const rows = lines.map((line, row) => ({ id: String(row), cells: line.split(',') }));
  const clicks = rows.map(({ id, cells }) => ({ id, ts: timeOf(cells[5]), value: [id, ...cells.slice(0, 6)].join() }));
  const installs = rows.flatMap(({ id, cells }) => (cells[6] ? [{ id, ts: timeOf(cells[6]), at: cells[6] }] : []));
  return { clicks: clicks.sort(byTime), installs: installs.sort(byTime) };
}

test('TalkingData gets the labels of an offline join, through a stopped outcome topic and a SIGKILL', {
  timeout: 300_000,
}, async (context) => {
  needs(context, 'data', 'broker', 'kcat');
  const folder = scratch();
  const kafka = await connect();
  const { clicks, installs } = talkingData();
  const labels = offlineJoin(clicks, installs, HOUR);
  // Some installs take longer than the window.
  expect([installs.length, sum(labels) < 200]).toEqual([227, true]);
  const [topic, outcomes, scored] = await Promise.all([3, 2, 1].map((partitions) => kafka.createTopic({ partitions })));
  // librdkafka places keys by CRC-32, and kafkajs by murmur2.
  const keyedBy = ['-P', '-K', '|'];
  await kafka.kcat([...keyedBy, '-t', topic], clicks.map(({ id, value }) => `${id}|${value}\n`).join(''));
  const sendInstalls = (some) =>
    kafka.send(
      outcomes,
      some.map(({ id, at }) => ({ key: id, value: JSON.stringify({ id, attributed_time: at }) })),
    );
  const pipeline = folder(
    'pipeline.yaml',
    kafka.pipeline(topic, {
      input: { columns: 'id,ip,app,device,os,channel,click_time', categorical: 'ip,app,device,os,channel', id: 'id' },
      outcomes: {
        source: { kafka: { topic: outcomes } },
        key: 'id',
        time: 'click_time',
        input: { time: 'attributed_time' },
        wait: '1h',
        idle: '1s',
        maxWaitingBytes: '1MB',
      },
      shards: 2,
      state: { dir: 'state', every: '1h' },
      publish: { predictions: { topic: scored } },
    }),
  );
  const closedBy = ({ ts: last }) => clicks.filter(({ ts }) => ts + HOUR < last).length;

  // The outcomes stop after 40 installs. Only the examples whose windows they close are learned.
  await sendInstalls(installs.slice(0, 40));
  const first = service(pipeline);
  const closed = closedBy(installs[39]);
  const stalled = await first.reaches(
    ({ examples, join }) =>
      examples >= closed &&
      join.waiting.examples + examples === clicks.length &&
      join.stalls.filter(({ silentSeconds }) => silentSeconds > 1.5).length === 3,
    120_000,
  );
  expect([stalled.examples, labelled(stalled)]).toEqual([closed, closed]);
  const metrics = await first.metrics();
  expect(metricValue(metrics, 'freshet_join_waiting_examples')).toBe(clicks.length - closed);
  expect(metricValue(metrics, 'freshet_join_examples_total', 'positive')).toBe(sum(labels.slice(0, closed)));
  expect(metricValue(metrics, 'freshet_join_waiting_bytes', 'disk')).toBeGreaterThan(0);
  expect(metricValue(metrics, 'freshet_join_overdue_seconds', 'partition="0"')).toBeGreaterThan(24 * 3600);
  await first.finish();

  // This trainer is killed before any checkpoint. Only it has a short timeout, since a rebalance would upset the others' counts.
  await sendInstalls(installs.slice(40, 80));
  const second = service(pipeline, ['--set', 'source.kafka.groupTimeout=2s']);
  await second.reaches(({ examples }) => examples > 2000);
  await second.stop('SIGKILL');

  await sendInstalls(installs.slice(80));
  await kafka.send(outcomes, [{ partition: 1, value: '{"attributed_time":"2017-11-10T00:00:00Z"}' }]);
  const third = service(pipeline, ['--set', 'outcomes.maxSpillBytes=0']);
  const { cluster } = await third.reaches((status) => isCaughtUp(status) && status.examples > 0, 120_000);
  expect(await third.finish()).toMatchObject({
    modelExamples: clicks.length,
    examples: clicks.length - closed,
    rejected: 0,
  });

  // Predictions are published at least once, so a click with two different labels would show.
  const payloads = await kafka.kcat(['-C', '-t', scored, '-e', '-q', '-X', 'fetch.wait.max.ms=50']);
  const given = new Set(
    payloads
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line))
      .map(({ id, label }) => `${id}:${label}`),
  );
  expect(clicks.filter(({ id }, at) => !given.has(`${id}:${labels[at]}`))).toEqual([]);
  expect(given.size).toBe(clicks.length);
  // Shard 0 has tallied each positive once: this ratio is the entropy of its rate.
  const rate = sum(labels) / clicks.length;
  const { logloss, normalizedEntropy } = cluster.cumulative;
  expect(logloss / normalizedEntropy).toBeCloseTo(-rate * Math.log(rate) - (1 - rate) * Math.log(1 - rate), 6);
});

test('a replay after a rebalance keeps its labels, though outcomes have come since', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const [topic, outcomes] = await Promise.all([2, 3].map((partitions) => kafka.createTopic({ partitions })));
  const states = [folder('shard-0'), folder('shard-1')];
  const shards = await Promise.all(states.map((state, index) => startShard(index, 2, ['--state', state])));
  const pipeline = folder(
    'pipeline.yaml',
    kafka.pipeline(topic, {
      kafka: { groupTimeout: '5s' },
      model: { bias: false },
      outcomes: { source: { kafka: { topic: outcomes } }, key: 'id', wait: '1m', idle: '1s' },
      shards: shards.map(({ address }) => address),
      state: { every: '1h' },
    }),
  );
  // Each example has a feature of its own, whose weight shows the label that its shard has learned. Times are Kafka's.
  const start = Date.now() - HOUR;
  const ids = Array.from({ length: 100 }, (_, n) => n);
  const stamped = (record, time) => ({ ...keyed(record), timestamp: String(start + time) });
  const clicksOn = (some) => some.map((n) => stamped({ id: `i${n}` }, 30_000 + n));
  await kafka.send(
    topic,
    ids.map((n) => stamped({ id: `i${n}`, ad: `ad${n}` }, n)),
  );
  await kafka.send(outcomes, clicksOn(ids.slice(0, 30)));
  const trainers = [service(pipeline), service(pipeline)];
  const partitions = async (trainer) => (await trainer.status()).join.stalls.length;
  await until('a partition for each', async () => (await Promise.all(trainers.map(partitions))).join() === '1,1');
  // The other partitions are idle, so one heartbeat is enough.
  await kafka.send(outcomes, [{ partition: 0, value: '{}', timestamp: String(start + 120_000) }]);
  await Promise.all(trainers.map((trainer) => trainer.reaches(isCaughtUp)));

  await kafka.send(outcomes, clicksOn(ids.slice(20, 70)));
  const counted = async (result) =>
    sum(await Promise.all(trainers.map(async (trainer) => (await trainer.status()).join.outcomes[result])));
  await until('late outcomes', async () => (await counted('late')) >= 40 && (await counted('duplicate')) >= 10);
  await Promise.all([trainers[0].stop('SIGKILL'), shards[1].stop('SIGKILL')]);
  shards[1] = await startShard(1, 2, ['--state', states[1], '--listen', shards[1].address]);
  await trainers[1].reaches(
    (status) =>
      status.replayed > 0 && status.shards[1].examples === 100 && status.lag.length === 2 && isCaughtUp(status),
  );
  await trainers[1].finish();
  const weights = [...(await weightsOf(...states)).values()];
  expect(weights.map(({ count }) => count)).toEqual(ids.map(() => 1));
  expect(weights.filter(({ weight }) => weight > 0)).toHaveLength(30);
});

test('the shipped pipeline is checked, joins, answers for examples as they are on the topic, and rolls back', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const examples = fixtureRecords('shown');
  const clicks = fixtureRecords('clicked');
  const bad = [
    { id: 'wild', ts: Date.now() + HOUR, ad: 'ad0' },
    { ad: 'ad0', ts: 5 },
  ];
  const topic = await kafka.topicOf([...bad, ...examples].map(keyed), { partitions: 2 });
  const outcomes = await kafka.createTopic({ partitions: 2 });
  const changes = {
    ...onTopic(topic),
    'outcomes.source.kafka.topic': outcomes,
    'outcomes.idle': '1s',
    'state.alignEvery': '1s',
    'state.history.latest': 200,
  };
  const running = runShipped('outcomes.yaml', folder, changes);
  await running.reaches(({ shards }) => shards[0]?.checkpointTime);
  const url = await running.url();
  const kept = async () => JSON.parse(await succeed(['rollback', url, '--list', '--json'])).checkpoints[0];
  const { time } = await until('a checkpoint from before any outcome', kept);
  await kafka.send(outcomes, [...bad, ...clicks].map(keyed));
  expect(await succeed(['check', ...shipped('outcomes.yaml', folder, changes)])).toMatch(
    /outcomes: of \d+ records, \d+ have a key and a time/,
  );
  await running.reaches((status) => status.examples === 600 && isCaughtUp(status));
  const body = JSON.stringify({ instances: ['ad0', 'ad5'].map((ad) => ({ ...examples[0], ad })) });
  const { predictions } = await (await fetch(`${url}/v1/predict`, { method: 'POST', body })).json();
  expect(predictions[0]).toBeGreaterThan(3 * predictions[1]);
  const positives = sum(offlineJoin(examples, clicks, 600_000));
  expect(await running.status()).toMatchObject({
    examples: 600,
    rejected: { label: 4 },
    join: { outcomes: { matched: positives, heartbeat: 1, rejected: 2 } },
  });
  await succeed(['rollback', url, '--to', time, '--replay']);
  await running.reaches((status) => status.examples === 1200 && isCaughtUp(status));
  expect(await running.finish()).toMatchObject({
    modelExamples: 600,
    positives: 2 * positives,
    join: { outcomes: { matched: 2 * positives } },
  });
  expect(running.stderr).toMatch(/its time is far in the future/);
});

test('produce keys rows as Java does, and the keys of records join them to Avro outcomes that hold only a time', async (context) => {
  needs(context, 'broker', 'kcat');
  const folder = scratch();
  const kafka = await connect();
  const [topic, outcomes] = await Promise.all([3, 3].map((partitions) => kafka.createTopic({ partitions })));
  const ids = Array.from({ length: 60 }, (_, n) => `i${n}`);
  const file = folder('shown.csv', `ad,id,ts\n${ids.map((id) => `a,${id},1700000000\n`).join('')}`);
  const produce = (key) => ['produce', file, '--brokers', kafka.address, '--topic', topic, '--key', key];
  expectRefusal(await freshet(produce('idd')), 2, /has a value for "idd". Correct --key/);
  await succeed(produce('id'));
  const schema = { type: 'record', name: 'Click', fields: [{ name: 'ts', type: 'long' }] };
  const valueAt = (ts) => avro.Type.forSchema(schema).toBuffer({ ts });
  await kafka.send(outcomes, [
    ...ids.slice(0, 25).map((key) => ({ key, value: valueAt(1_700_000_001_000) })),
    ...[0, 1, 2].map((partition) => ({ partition, key: 'heartbeat', value: valueAt(1_700_000_100_000) })),
  ]);
  const input = { key: 'id', format: 'avro', schema: folder('click.avsc', JSON.stringify(schema)) };
  const settings = kafka.pipeline(topic, {
    input: { columns: 'ad,unused,ts' },
    outcomes: { source: { kafka: { topic: outcomes } }, key: '_key', time: 'ts', wait: '1m', input },
  });
  const running = service(folder('pipeline.yaml', settings));
  await running.reaches(({ examples }) => examples === 60);
  expect(await running.finish()).toMatchObject({ positives: 25, join: { outcomes: { matched: 25, heartbeat: 3 } } });
});
