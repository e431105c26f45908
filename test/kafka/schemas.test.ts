import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import avro from 'avsc';
import protobuf from 'protobufjs';
import { expect, onTestFinished, test } from 'vitest';
import { startApicurio } from '../support/apicurio.mjs';
import { fixture, freshet, metricValue, ROOT, scratch, succeed, until, weightsOf } from '../support/cli.js';
import { clicks, connect, isCaughtUp, learnAll, pipeTo, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { googleTypes, PYTHON } from '../support/peers.mjs';
import { framed, startRegistry } from '../support/registry.js';

const field = (name, type = 'string') => ({ name, type });
const FIRST = { type: 'record', name: 'Impression', fields: [field('click', 'int'), field('ad')] };
const SECOND = { ...FIRST, fields: [field('site'), ...FIRST.fields] };

test('Avro is read through a registry, whose outage pauses consumption and rejects nothing', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const registry = await startRegistry();
  const encoded = (schema) => {
    const id = registry.register('impressions-value', schema);
    const type = avro.Type.forSchema(schema);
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
  expect(paused.health).toMatchObject({ ready: false, problems: [{ code: 'registry_unavailable' }] });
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
  const kafka = await connect();
  const folder = scratch();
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

const encode = (schema, rows) => rows.map((row) => avro.Type.forSchema(schema).toBuffer(JSON.parse(row)));

test('records of an unusable schema wait, across a restart too, and are all learned once it is fixed', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const registry = await startRegistry({ authorization: 'Bearer s3cret-token' });
  const good = registry.register('impressions-value', FIRST);
  const references = [{ name: 'Impression', subject: 'shared', version: 1 }];
  const broken = registry.register('impressions-value', '"Impression"', { references });
  const under = (id, count) => encode(FIRST, clicks(count)).map((bytes) => framed(id, bytes));
  const topic = await kafka.topicOf(under(good, 100));
  const input = { registry: { url: registry.url, token: 's3cret-token' } };
  const settings = kafka.pipeline(topic, { input, state: { dir: folder('state') }, training: { workers: 2 } });
  const pipeline = folder('pipeline.yaml', settings);
  const isHeld = ({ health }) => health.problems.some(({ code }) => code === 'registry_unavailable');
  const first = service(pipeline);
  await first.reaches(isCaughtUp);
  // Good records follow, so nothing but the schema itself says that these are not junk.
  await kafka.send(topic, [...under(broken, 300), ...under(good, 700)]);
  const held = await first.reaches(isHeld);
  expect(held.health.problems[0].cause).toMatch(/schema 2.*version 1 of shared/);
  const metrics = await first.metrics();
  expect(metricValue(metrics, 'freshet_problem', 'registry_unavailable')).toBe(1);
  expect((await fetch(`${await first.url()}/readyz`)).status).toBe(503);
  const checked = await freshet(['check', pipeline]);
  expect(checked).toMatchObject({ code: 1, stderr: expect.stringMatching(/version 1 of shared.*Restore/) });
  expect(await first.finish()).toMatchObject({ rejected: 0 });
  expect(await kafka.committed(settings.source.kafka.group, topic), first.stderr).toEqual([100]);

  const second = service(pipeline);
  await second.reaches(isHeld);
  registry.register('shared', FIRST);
  await second.reaches((status) => status.ready && isCaughtUp(status));
  expect(await second.finish()).toMatchObject({ modelExamples: 1100, rejected: 0 });
  expect(JSON.stringify([held, metrics, first.stderr, second.stderr, checked.stderr])).not.toMatch(/s3cret/);
  expect((await freshet(['-r', 's3cret', folder('state')], { program: 'grep' })).code).toBe(1);
});

test('records of an id that the registry lacks wait among good ones, until an operator skips them', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const registry = await startRegistry();
  const id = registry.register('impressions-value', FIRST);
  const records = encode(FIRST, clicks(200)).map((bytes, at) => framed(at % 10 === 3 ? id + 1 : id, bytes));
  const topic = await kafka.topicOf(records);
  const trainer = service(
    folder('pipeline.yaml', kafka.pipeline(topic, { input: { registry: { url: registry.url } } })),
  );
  await trainer.logged(/does not know schema 2\. Reading waits.*freshet skip/);
  expect(await trainer.status()).toMatchObject({ ready: false, examples: 0 });
  expect(await succeed(['skip', await trainer.url()])).toMatch(/schema 2 are rejected/);
  await trainer.reaches((status) => status.ready && status.examples === 180 && isCaughtUp(status));
  expect(await trainer.finish()).toMatchObject({ examples: 180, rejected: 20 });
});

test('ids in headers are read beside ids in values, for examples, outcomes and scoring', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const registry = await startRegistry();
  const text = 'syntax = "proto3"; message Unused {} message Seen { string id = 1; string ad = 2; }';
  const id = registry.register('seen-value', text, { schemaType: 'PROTOBUF' });
  const type = protobuf.parse(text).root.lookupType('Seen');
  const indexes = Buffer.from([2, 2]);
  const names = [framed(id, indexes), Buffer.concat([registry.guidOf(id), indexes])];
  const ways = [
    (value) => ({ value: Buffer.concat([names[0], value]) }),
    (value) => ({ value: Buffer.concat([names[0], value]), headers: { trace: 'a', __value_schema_id: 'junk' } }),
    (value) => ({ value, headers: { __key_schema_id: framed(7), __value_schema_id: names[0] } }),
    (value) => ({ value, headers: { __value_schema_id: [framed(7), names[1]], trace: 'a' } }),
  ];
  const seen = Array.from({ length: 40 }, (_, at) =>
    ways[at % 4](Buffer.from(type.encode({ id: `i${at}`, ad: `ad${at % 5}` }).finish())),
  );
  const at = (timestamp) => (message) => ({ ...message, timestamp: String(timestamp) });
  const began = Date.now() - 60_000;
  const topic = await kafka.topicOf(seen.map(at(began)));
  const clicked = await kafka.topicOf([...seen.slice(0, 12).map(at(began + 100)), at(began + 30_000)(seen[0])]);
  const asked = await kafka.createTopic();
  const answers = await kafka.createTopic();
  const input = { registry: { url: registry.url } };
  const outcomes = { source: { kafka: { topic: clicked } }, input, key: 'id', wait: '1s' };
  const serving = { kafka: { topic: asked, to: answers, from: 'earliest' } };
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic, { input, outcomes, serving })));
  await trainer.reaches(({ examples }) => examples === 40);
  await kafka.send(asked, seen.slice(0, 4));
  await until('the answers', async () => (await kafka.ends(answers))[0] === 4);
  for (const { payload } of await kafka.read(answers)) expect(JSON.parse(payload)).toHaveProperty('prediction');
  expect(await trainer.finish()).toMatchObject({ examples: 40, positives: 12, rejected: 0 });
  const subjects = new Set(registry.requests.map(({ subject }) => subject).filter(Boolean));
  expect(subjects).toEqual(new Set([topic, clicked, asked].map((name) => `${name}-value`)));
});

const ORDERS = Array.from({ length: 60 }, (_, n) => ({
  click: n % 2,
  user: { city: ['Zürich', 'Oslo', 'Lima'][n % 3], saw: { [2n ** 60n + BigInt(n % 4)]: true } },
  attrs: { color: ['red', 'blue'][n % 2], ...(n % 5 === 0 && { size: 'XL' }) },
  price: { currency_code: 'EUR', units: 7 * n, nanos: 250_000_000 * (n % 4) },
  day: ['MONDAY', 'FRIDAY'][Number(n % 3 === 0)],
  tax: (37 * n - 500) / 100,
  seen: new Date(Date.UTC(2024, 2, 1, 5 * n)).toISOString(),
  ...(n % 4 === 0 && { coupon: 'spring' }),
  ...(n % 3 === 0 ? { card: 'debit' } : { wallet: 'phone' }),
}));

/** Compiles fixtures/registry with the files that it imports. */
function compileOrders(folder) {
  cpSync(fixture('registry'), folder('proto'), { recursive: true });
  cpSync(googleTypes(), folder('proto/google/type'), { recursive: true });
  mkdirSync(folder('proto/confluent/type'), { recursive: true });
  const decimal = 'message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }';
  folder('proto/confluent/type/decimal.proto', `syntax = "proto3"; package confluent.type; ${decimal}`);
  execFileSync(join(ROOT, 'node_modules/.bin/buf'), ['build', folder('proto'), '-o', folder('orders.binpb')]);
  return folder('orders.binpb');
}

async function apicurio() {
  const registry = await startApicurio();
  onTestFinished(registry.stop);
  return registry;
}

// This version of Apicurio has no GUIDs, which the serializers put in headers.
test.for([
  ['in values, with Apicurio', 'prefix', apicurio],
  ['in headers', 'header', startRegistry],
])(
  'Confluent’s serializers, with ids %s, give the features of the same records in JSON',
  async ([, place, open], context) => {
    needs(context, 'broker', 'own broker', 'confluent-serializers');
    const kafka = await connect();
    const folder = scratch();
    const { url } = await open();
    const lines = ORDERS.map((order) => `${JSON.stringify(order)}\n`).join('');
    const topics = {
      avro: await kafka.createTopic(),
      protobuf: await kafka.createTopic(),
      json: await kafka.createTopic(),
    };
    const targets = Object.entries(topics).map((target) => target.join('='));
    const script = join(ROOT, 'test/support/kafka/serialize.py');
    await pipeTo(PYTHON, [script, kafka.address, url, compileOrders(folder), place, ...targets], lines);

    const input = { registry: { url } };
    const checked = await succeed(['check', folder('one.yaml', kafka.pipeline(topics.protobuf, { input }))]);
    expect(checked).toMatch(/Format: protobuf by the schema registry/);
    expect(checked).toMatch(/attrs\.color=red/);
    const summary = await learnAll(folder('all.yaml', kafka.pipeline(Object.values(topics), { input })), [
      '--out',
      folder('model'),
    ]);
    expect(summary).toMatchObject({ examples: 180, positives: 90, rejected: 0 });
    expect(summary.log).toMatch(/as avro and json and protobuf by the schema registry/);
    await succeed(['train', folder('orders.jsonl', lines.repeat(3)), '--out', folder('plain'), '--workers', 1]);
    const countsOf = async (model) => new Map([...(await weightsOf(model))].map(([key, { count }]) => [key, count]));
    const counts = await countsOf(folder('plain'));
    expect(counts.size).toBeGreaterThan(30);
    expect(await countsOf(folder('model'))).toEqual(counts);
  },
);
