import avro from 'avsc';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { scratch } from '../support/cli.js';
import { clicks, connect, isCaughtUp, learnAll, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { framed, startRegistry } from '../support/registry.js';

const field = (name, type = 'string') => ({ name, type });
const FIRST = { type: 'record', name: 'Impression', fields: [field('click', 'int'), field('ad')] };
const SECOND = { ...FIRST, fields: [field('site'), ...FIRST.fields] };

test('Avro is read through a registry, whose outage pauses consumption and rejects nothing', async (context) => {
  needs(context, 'broker');
  const [kafka, folder, registry] = [await connect(), scratch(), await startRegistry()];
  const encoded = (schema) => {
    const [id, type] = [registry.register('impressions-value', schema), avro.Type.forSchema(schema)];
    return clicks(140).map((row) => framed(id, type.toBuffer(JSON.parse(row))));
  };
  const topic = await kafka.topicOf(encoded(FIRST));
  const input = { format: 'avro', registry: { url: registry.url } };
  const settings = kafka.pipeline(topic, { input, kafka: { groupTimeout: '2s' } });
  const { group } = settings.source.kafka;
  const trainer = service(folder('pipeline.yaml', settings));
  await trainer.reaches(isCaughtUp);

  await registry.goDown();
  await kafka.send(topic, encoded(SECOND));
  await trainer.logged(/schema registry .* is unavailable/);
  const paused = await trainer.reaches(({ lag }) => lag[0].records === 140);
  expect(paused).toMatchObject({ examples: 140, rejected: { malformed: 0 } });
  expect((await kafka.committed(group, topic))[0]).toBeLessThanOrEqual(140);

  await registry.comeBack();
  await kafka.send(topic, [framed(99, [0, 0])]);
  await trainer.reaches((status) => status.rejected.malformed === 1 && isCaughtUp(status));
  // Ten ads, the second schema's seven sites, and the bias.
  expect(await trainer.finish()).toMatchObject({ examples: 280, rejected: 1, keys: 18 });
  expect(trainer.stderr).toMatch(/offset 280 .*does not know schema 99/);
  expect(await kafka.committed(group, topic)).toEqual([281]);
});

test('Protobuf is read by a schema file, with its zero labels and line-end bytes', async (context) => {
  needs(context, 'broker');
  const [kafka, folder] = [await connect(), scratch()];
  // The first field's tag is the byte of a line end, and a zero is not written at all.
  const schema = 'syntax = "proto3"; message Impression { string ad = 1; int32 click = 2; string site = 3; }';
  const type = protobuf.parse(schema).root.lookupType('Impression');
  const objects = clicks(140).map((row) => JSON.parse(row));
  const topic = await kafka.topicOf(
    objects.map(({ click, ...rest }) => type.encode(click ? { click, ...rest } : rest).finish()),
  );
  const input = { format: 'protobuf', schema: folder('impression.proto', schema) };
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topic, { input })));
  expect(summary).toMatchObject({ examples: 140, positives: 70, rejected: 0, keys: 18 });
});
