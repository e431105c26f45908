// What a topic may hold.
import { expect, test } from 'vitest';
import { metricValue, scratch, until, weightsOf } from '../support/cli.js';
import { clicks, connect, isCaughtUp, learnAll, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { onTopic, runShipped } from '../support/shipped.js';

test('JSON gives the same counts as one object per record, as lines, as an array and pretty-printed', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const rows = clicks(70);
  const objects = rows.map((row) => JSON.parse(row));
  const shapes = [
    objects.map((object) => JSON.stringify(object, null, 2)),
    rows,
    [rows.join('\n')],
    [`${rows.join('\r\n')}\r\n`],
    [JSON.stringify(objects)],
    [JSON.stringify(objects, null, 2)],
    [objects.map((object) => JSON.stringify(object, null, 2)).join('\n')],
  ];
  const topic = await kafka.topicOf(shapes.flat());
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topic)), ['--out', folder('model')]);
  expect(summary).toMatchObject({ examples: 70 * shapes.length, rejected: 0 });
  const counts = [...(await weightsOf(folder('model'))).values()].map(({ count }) => count / shapes.length);
  // Ten ads, seven sites and the bias.
  expect(counts.sort((a, b) => a - b)).toEqual([...Array(10).fill(7), ...Array(7).fill(10), 70]);
});

test('CSV takes its names from input.columns, and a quoted cell may hold a line end', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const rows = Array.from({ length: 200 }, (_, n) => `"ad;\n${n % 4}";${n % 4 ? 'no' : 'yes'};user${n}`);
  const topic = await kafka.topicOf([...rows.slice(0, 100), rows.slice(100).join('\n')]);
  const input = { columns: ['ad', 'bought', 'user'], label: 'bought', ignore: ['user'], categorical: ['ad'] };
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topic, { input })));
  expect(summary).toMatchObject({ examples: 200, positives: 50, rejected: 0, keys: 5 });
});

test('a compacted topic is read across its gaps, and tombstones are skipped', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const settings = { 'cleanup.policy': 'compact', 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0 };
  const topic = await kafka.createTopic({ settings });
  const keyed = (count) => clicks(count).map((value, n) => ({ key: `key${n}`, value }));
  await kafka.send(topic, keyed(100), { compression: 1 });
  await kafka.send(topic, keyed(60));
  await kafka.send(topic, keyed(60));
  await kafka.send(topic, [...keyed(10).map(({ key }) => ({ key, value: null })), { key: 'empty', value: '' }]);
  // Only a closed segment is compacted, and a later record closes one.
  await until('compaction', async () => {
    await kafka.send(topic, [{ key: 'roll', value: null }]);
    return (await kafka.read(topic)).filter(({ payload }) => payload).length === 90;
  });
  const pipeline = kafka.pipeline(topic);
  expect(await learnAll(folder('pipeline.yaml', pipeline))).toMatchObject({ examples: 90, rejected: 0 });
  expect(await kafka.committed(pipeline.source.kafka.group, topic)).toEqual(await kafka.ends(topic));
});

test('aborted transactions are never learned, and an open one waits for its commit', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic();
  const [one, other] = [0, 1].map(() =>
    kafka.producerWith({ transactionalId: uniqueName('producer'), retry: { retries: 12, maxRetryTime: 1000 } }),
  );
  const begin = async (producer, count) => {
    await producer.connect();
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: clicks(count).map((value) => ({ value })) });
    return transaction;
  };
  // The counts are powers of two, so their sum tells which were learned.
  await (await begin(one, 1)).abort();
  await (await begin(one, 2)).commit();
  const aborted = await begin(one, 4);
  const committed = await begin(other, 8);
  await kafka.send(topic, clicks(16));
  await aborted.abort();
  await committed.commit();
  const open = await begin(one, 32);
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic)));
  await trainer.reaches(({ examples, lag }) => examples === 2 + 8 + 16 && lag[0].records === 32);
  await open.commit();
  await (await begin(other, 64)).abort();
  await kafka.send(topic, clicks(128));
  await trainer.reaches((status) => status.examples >= 128 && isCaughtUp(status));
  expect(await trainer.finish()).toMatchObject({ examples: 2 + 8 + 16 + 32 + 128, rejected: 0 });
});

test('bad records go whole to the dead-letter topic, with their position and reason', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const cut = '{"click":1,"ad":"é';
  const wrong = '{"click":"maybe","ad":"ad1"}';
  const huge = JSON.stringify({ click: 1, ad: 'x'.repeat(2_000_000) });
  const topic = await kafka.createTopic({ settings: { 'max.message.bytes': 4_000_000 } });
  await kafka.send(topic, [...clicks(100), cut, [...clicks(2), wrong, ...clicks(2)].join('\n'), huge, ...clicks(10)]);
  const dead = uniqueName('dead');
  const changes = { ...onTopic(topic), 'input.limits.recordBytes': '1MB', 'input.deadLetters.topic': dead };
  const trainer = runShipped('kafka.yaml', folder, changes);
  await trainer.reaches(isCaughtUp);
  expect(metricValue(await trainer.metrics(), 'freshet_rejected_records_total', 'reason="label"')).toBe(1);
  expect(await trainer.finish()).toMatchObject({ examples: 114, rejectedBy: { malformed: 1, label: 1, too_large: 1 } });
  expect(trainer.stderr).toContain(`topic ${topic}, partition 0, offset 101, row 3 (label)`);

  const deadLetters = await kafka.read(dead);
  const from = (offset) => deadLetters.filter(({ key }) => key === `${topic}/0/${offset}`);
  const header = ({ headers }, name) => headers[headers.indexOf(`freshet.${name}`) + 1];
  expect(deadLetters).toHaveLength(5);
  expect([from(100)[0].payload, header(from(100)[0], 'reason')]).toEqual([cut, 'malformed']);
  expect(from(101)[0].payload).toBe(wrong);
  const fields = ['reason', 'topic', 'partition', 'offset', 'row'].map((name) => header(from(101)[0], name));
  expect(fields).toEqual(['label', topic, '0', '101', '2']);
  expect(header(from(101)[0], 'message')).toContain('maybe');
  expect(from(102).map((letter) => header(letter, 'part'))).toEqual(['1/3', '2/3', '3/3']);
  expect(
    from(102)
      .map(({ payload }) => payload)
      .join('') === huge,
  ).toBe(true);
});

test('bad records at the start of a topic do not affect format detection', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(['hello', 'test, test', '{"click":', Buffer.of(0xff, 0xfe, 0, 1)]);
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic)));
  await trainer.logged(/Waiting for more records/);
  await kafka.send(topic, clicks(200));
  await trainer.reaches(isCaughtUp);
  expect(await trainer.finish()).toMatchObject({ examples: 200, rejected: 4, keys: 18 });
});
