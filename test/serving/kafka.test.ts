import { readFileSync } from 'node:fs';
import avro from 'avsc';
import { loadModel } from 'freshet';
import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { freshet, metricValue, scratch, until } from '../support/cli.js';
import { connect, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { INPUT, impressions, LONG_IDS, PATIENT, serve, withClient } from './support.js';

test('a topic is scored under its keys, by a trainer and then by a server, and progressive predictions are published', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const [learned, asked] = await Promise.all([kafka.topicOf(impressions(200)), kafka.createTopic({ partitions: 2 })]);
  const [to, progressive, group] = ['scores', 'progressive', 'scorers'].map(uniqueName);
  const settings = kafka.pipeline(learned, {
    training: { workers: 1, slowStart: false },
    input: INPUT,
    serving: { kafka: { topic: asked, to, group } },
    publish: { file: 'model', predictions: { topic: progressive } },
  });
  const pipeline = folder('p.yaml', settings);
  const [checked, misspelt] = [[], ['--set', 'serving.kafka.topic=absent']].map((flags) =>
    freshet(['check', pipeline, ...flags]),
  );
  const trainer = withClient(service(pipeline, ['--predictions', folder('lines'), ...PATIENT]));
  await trainer.reaches(({ examples }) => examples === 200);

  const records = impressions(10, { labelled: false });
  const keyed = records.map((value, n) => ({ key: `request ${n}`, value }));
  await kafka.send(asked, keyed.slice(0, 5));
  await kafka.send(asked, keyed.slice(5), { compression: kafkajs.CompressionTypes.GZIP });
  await kafka.send(asked, [
    { key: 'bad', value: '{"price":"cheap"}' },
    { key: 'two', value: `[${records.slice(0, 2)}]` },
    records[3],
  ]);
  const answers = async (count) => {
    await until(`${count} answers`, async () => (await kafka.ends(to))[0] >= count);
    return (await kafka.read(to)).map(({ key, payload }) => ({ key, ...JSON.parse(payload) }));
  };
  const scored = await answers(14);
  const under = (key, all = scored) => all.filter((one) => one.key === key);
  const { predictions } = await trainer.predict(records);
  expect(keyed.flatMap(({ key }) => under(key).map(({ prediction }) => prediction))).toEqual(predictions);
  expect(under('bad')).toMatchObject([
    { error: { field: 'price', message: expect.stringMatching(/^column "price"/) }, topic: asked },
  ]);
  expect(under('two')).toMatchObject([0, 1].map((row) => ({ row, prediction: predictions[row], model: 'default' })));
  expect(under(null)).toMatchObject([{ prediction: predictions[3] }]);
  await until('no lag', async () => metricValue(await trainer.metrics(), 'freshet_serving_lag_records') === 0);
  await trainer.finish();
  expect(await kafka.committed(group, asked)).toEqual(await kafka.ends(asked));
  expect(await (await loadModel(folder('model'))).predict(records)).toEqual(predictions);

  expect((await checked).stdout).toContain(`Scores 2 partitions of ${asked} into ${to}`);
  expect(await misspelt).toMatchObject({ code: 1, stderr: expect.stringMatching(/absent .*serving\.kafka\.topic/) });

  const before = (await kafka.read(progressive)).map(({ key, payload }) => ({ key, ...JSON.parse(payload) }));
  const lines = readFileSync(folder('lines'), 'utf8').trimEnd().split('\n');
  expect(before).toEqual(
    lines.map((line, offset) => ({
      key: `${learned}/0/${offset}`,
      prediction: Number(line),
      label: 1 - (offset % 2),
      topic: learned,
      partition: 0,
      offset,
      row: 0,
    })),
  );
  expect(before).toHaveLength(200);

  // The server resumes from the group's offsets, with no shard, and decodes as a trainer would.
  const schema = { type: 'record', name: 'Request', fields: [{ name: 'user', type: 'string' }] };
  await kafka.send(asked, [{ key: 'avro', value: avro.Type.forSchema(schema).toBuffer({ user: LONG_IDS[0] }) }]);
  const server = serve(pipeline, '--set', `input.schema=${folder('request.avsc', schema)}`);
  const all = await answers(15);
  expect(under('avro', all)).toMatchObject([
    { prediction: (await server.predict([`{"user":${LONG_IDS[0]}}`])).predictions[0] },
  ]);
  expect((await server.stop()).code).toBe(0);
  expect(await kafka.ends(to)).toEqual([15]);
});
