import avro from 'avsc';
import { createPipeline, loadModel } from 'freshet';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { readModel, writeModel } from '../../src/learning/model-file.js';
import { LaterColumns } from '../../src/records/features/later-columns.js';
import { freshet, metricValue, scratch, succeed, until } from '../support/cli.js';
import { connect, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { grpcCall, grpcurl, PATIENT, PREDICT, serve, withClient } from './support.js';

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** `device` and `hour` come only after the records that the columns are inferred from. */
const click = (n) => ({
  click: n % 2,
  request: `r${n}`,
  site: `site${n % 4}`,
  price: (n % 17) + 0.5,
  user: { os: `os${n % 3}` },
  debug: { host: 'h' },
  ...(n >= 1200 && { device: `device${n % 3}`, hour: n % 24 }),
});
const INPUT = { label: 'click', id: 'request', ignore: ['debug'] };
/** It has no label, so it is rejected, and its field must not become known. */
const JUNK = { foo: 1 };
const CLICKS = [...times(1100, click), JUNK, ...times(1500, click).slice(1100)];

async function learn(folder, records, settings) {
  const pipeline = await createPipeline({ training: { workers: 1 }, ...settings }, { source: records });
  await pipeline.run({ out: folder('model') });
  return folder('model');
}

const unknownIn = async (model, record, context?) => (await model.predict([record], context)).unknownFields;

test.each(['linear', 'fm', 'darlin', 'gbdt'])(
  'a %s model refuses a record with no known field, and lists the unknown among known ones',
  async (type) => {
    const folder = scratch();
    const data = folder('data.json', jsonLines(CLICKS));
    const settings = folder('p.yaml', { source: { files: [data] }, input: INPUT, model: { type } });
    await succeed(['train', data, '--pipeline', settings, '--workers', 1, '--out', folder('model')]);
    const model = await loadModel(folder('model'));

    await expect(model.predict([{ site: 'site1' }, JUNK])).rejects.toMatchObject({
      code: 'invalid',
      instance: 1,
      field: 'foo',
      message: expect.stringMatching(
        /none of its fields: "foo"\. It knows "site", "price", "user.os", "device", "hour"/,
      ),
    });
    await expect(model.explain([{ sit: 'site1' }])).rejects.toThrow(/Did you mean "site"\?/);
    await expect(model.predict([{ request: 'r', features: click(1) }])).rejects.toThrow(
      /"features\.site".*inside "features"/,
    );
    await expect(model.predict([{ click: 1, foo: 1 }])).rejects.toThrow(/"foo"/);

    const good = [
      {},
      click(1400),
      { site: 'never seen' },
      { device: 'never seen' },
      { HOUR: 99 },
      { click: 1, request: 'r', debug: { port: 1 } },
      { user: null, foo: null },
    ];
    for (const record of good) expect(await unknownIn(model, record), JSON.stringify(record)).toEqual([]);
    expect(await unknownIn(model, { price: 2, stie: 'site1', foo: [1, 2] })).toEqual(['stie', 'foo']);
    expect(await unknownIn(model, { request: 'r', foo: 1 })).toEqual(['foo']);
    expect(await unknownIn(model, { site: null, foo: 1 })).toEqual(['foo']);
    expect(await unknownIn(model, { user: { browser: 'b' } })).toEqual(['user.browser']);
    expect(await unknownIn(model, JUNK, { site: 'site1' })).toEqual(['foo']);
    expect(await model.predict([{ site: 'site1', foo: 1 }])).toEqual(await model.predict([{ site: 'site1' }]));
  },
);

test('the namespaces of sparse text are its fields, and one that comes late is known', async () => {
  const line = (n) => `${n % 2} |user u${n % 4}${n >= 1200 ? ` |ad a${n % 2}` : ''}`;
  const model = await loadModel(await learn(scratch(), times(1500, line), {}));
  expect(await unknownIn(model, '|ad never')).toEqual([]);
  const many = await model.predict(times(50, () => '|user u1 |usr u1'));
  expect(many.unknownFields).toEqual(['usr']);
  await expect(model.predict([...times(50, () => '|user u1'), '1 |usr u1'])).rejects.toMatchObject({ instance: 50 });
  await expect(model.predict(['|usr u1'])).rejects.toThrow(/none of its namespaces: "usr"\. Did you mean "user"\?/);
});

test('patterns make no field known, and a map may always bring new keys', async () => {
  const record = (n) => ({ click: n % 2, site: `s${n % 4}`, other: 1, tags: { [`tag${n}`]: 'x' } });
  const input = { label: 'click', categorical: ['s*', 'tags'], ignore: ['*'] };
  const model = await loadModel(await learn(scratch(), times(1500, record), { input }));
  for (const one of [JUNK, { sight: 's1' }]) await expect(model.predict([one])).rejects.toThrow(/none of its fields/);
  expect(await unknownIn(model, { other: 2, tags: { unheard: 'x' } })).toEqual([]);
});

test('the keys of a map leave room for other columns', () => {
  const columns = new LaterColumns(times(10_000, (n) => `tags.${n}`));
  expect([columns.size, columns.add('Device'), columns.has('device')]).toEqual([200, true, true]);
});

test('a ratings model names the fields that it does not know', async () => {
  const folder = scratch();
  const rows = times(200, (n) => `u${n % 20},i${n % 7},${1 + (n % 5)},${n}`);
  const data = folder('ratings.csv', ['user,item,rating,time', ...rows].join('\n'));
  await succeed(['train', data, '--set', 'model.type=nomad', '--out', folder('model')]);
  const model = await loadModel(folder('model'));
  expect(await unknownIn(model, { user: 'u1', item: 'i1', rating: 1, time: 2, foo: 1 })).toEqual(['foo']);
  await expect(model.predict([JUNK])).rejects.toThrow(/none of its fields: "foo"\. Give "user" and "item"/);
});

test('a model that lists no later columns knows one by its weights', async () => {
  const folder = scratch();
  const whole = await readModel(await learn(folder, CLICKS, { input: INPUT }));
  const columns = whole.spec.columns.filter(({ review }) => !review?.isLate);
  expect(columns).toHaveLength(whole.spec.columns.length - 2);
  await writeModel(folder('bare'), { ...whole, spec: { ...whole.spec, columns } });
  const model = await loadModel(folder('bare'));
  expect(await unknownIn(model, { device: 'device1', foo: 1 })).toEqual(['foo']);
});

test('HTTP, gRPC and `predict` refuse and list alike, and later columns outlast a checkpoint', async (context) => {
  needs(context, 'grpcurl');
  const folder = scratch();
  const data = folder('data.json', jsonLines(CLICKS));
  await succeed(['train', data, '--state', folder('state'), '--label', 'click', '--ignore', 'debug']);
  await succeed(['export', folder('state'), '--out', folder('model')]);
  const server = serve(folder('model'), '--grpc', '127.0.0.1:0');

  for (const route of ['predict', 'explain']) {
    expect(await server.post(route, { instances: [JUNK] })).toMatchObject({
      status: 400,
      error: { code: 'invalid', instance: 0, field: 'foo' },
    });
    const answer = await server.post(route, {
      instances: [
        { device: 'new', foo: 1 },
        { site: 's', foo: 1, bar: 1 },
      ],
    });
    expect(answer).toMatchObject({ status: 200, unknownFields: ['foo', 'bar'] });
  }
  const ranked = await server.post('predict', { context: { site: 'site1' }, candidates: [{ ad: 'a' }, {}] });
  expect(ranked).toMatchObject({ status: 200, unknownFields: ['ad'] });
  expect((await server.post('predict', { context: JUNK, candidates: [{ ad: 'a' }] })).error.message).toMatch(
    /^candidates\[0\] with the context: the model knows none of its fields: "foo", "ad"/,
  );
  expect(await server.post('predict', { instances: [{}] })).not.toHaveProperty('unknownFields');

  const address = await server.grpcAddress();
  const refused = await grpcurl(address, PREDICT, { instances: [{ fields: { foo: '1' } }] });
  expect(refused.stderr).toMatch(/InvalidArgument[\s\S]*"foo"/);
  const listed = await grpcCall(address, PREDICT, { instances: [{ fields: { site: 's', foo: '1' } }] });
  expect(listed.unknownFields ?? listed.unknown_fields).toEqual(['foo']);

  const metrics = await server.metrics();
  const unknownBy = (transport) => metricValue(metrics, 'freshet_serving_unknown_fields_total', `"${transport}"`);
  expect([unknownBy('http'), unknownBy('grpc')]).toEqual([7, 1]);
  expect(metrics).not.toContain('foo');
  expect(server.stderr.match(/does not know "foo"/g)).toHaveLength(1);

  const nested = folder('nested.json', jsonLines(times(20, (n) => ({ click: 1, features: click(n) }))));
  const failed = await freshet(['predict', folder('model'), nested]);
  expect(failed).toMatchObject({ code: 1, stdout: 'NaN\n'.repeat(20) });
  expect(failed.stderr).toMatch(/20 of 20 records were rejected.*"features\.site"/);
});

const DECODERS = {
  lines: {
    source: "export function decode(bytes) { const [click, user] = String(bytes).split('~'); return { click, user }; }",
    raw: (n) => `${n % 2}~u${n % 2}`,
  },
  envelopes: {
    source: `export function decode(bytes) {
      const { y, who, page } = JSON.parse(bytes);
      return { click: y, user: who?.toLowerCase(), site: page?.host };
    }`,
    raw: (n) => JSON.stringify({ y: n % 2, who: `U${n % 2}`, page: { host: `h${n % 3}` } }),
  },
  alike: {
    source: "export function decode(bytes) { const r = JSON.parse(bytes); return { ...r, user: 'u' + r.user }; }",
    raw: (n) => JSON.stringify({ click: n % 2, user: String(n % 2) }),
  },
};

async function learnThrough(name) {
  const { source, raw } = DECODERS[name];
  const folder = scratch();
  const input = { label: 'click', module: folder('decode.mjs', source) };
  const model = await learn(folder, times(400, raw), { input });
  const flags = ['--set', `input.module=${input.module}`];
  const lines = await succeed(['predict', model, folder('two', `${raw(0)}\n${raw(1)}\n`), ...flags]);
  const expected = lines.trimEnd().split('\n').map(Number);
  expect(expected[1] - expected[0]).toBeGreaterThan(0.5);
  return { model, input, flags, expected, raws: [raw(0), raw(1)] };
}

test('a raw record is decoded by `serve`, which runs only the module that it was given', async (context) => {
  needs(context, 'grpcurl');
  const { model, flags, expected, raws } = await learnThrough('lines');
  const server = serve(model, ...flags, '--grpc', '127.0.0.1:0');
  const bare = serve(model);
  const encoded = raws.map((raw) => Buffer.from(raw).toString('base64'));
  const bodies = [
    { instances: raws },
    { instances: encoded, form: 'base64' },
    { instances: [{ user: 'u0' }, { user: 'u1' }] },
    { context: { user: 'u0' }, candidates: [{}, raws[1]] },
  ];
  for (const body of bodies) expect((await server.post('predict', body)).predictions).toEqual(expected);
  const request = { instances: [{ text: raws[0] }, { raw: encoded[1] }] };
  expect((await grpcCall(await server.grpcAddress(), PREDICT, request)).predictions).toEqual(expected);

  const refusalOf = async (body, target = server) => (await target.post('predict', body)).error?.message;
  expect(await refusalOf({ instances: ['no tilde'] })).toMatch(/finds no field of the model in "no tilde"/);
  const wrongFile = await freshet(['predict', model, '-', ...flags], { input: 'no tilde\n'.repeat(3) });
  expect(wrongFile).toMatchObject({ code: 1, stderr: expect.stringContaining('finds no field of the model') });
  expect(await refusalOf({ instances: [JUNK] })).toMatch(/none of its fields: "foo"/);
  expect(await refusalOf({ instances: ['1~u1'], form: 'base64' })).toMatch(/not base64/);
  expect(await refusalOf({ instances: raws }, bare)).toMatch(/nothing here decodes one\. Set input\.module/);
  expect((await bare.post('predict', bodies[2])).predictions).toEqual(expected);
});

test('an object’s keys decide whether it is raw or decoded', async () => {
  const { model: path, input, expected, raws } = await learnThrough('envelopes');
  const model = await loadModel(path, { input });
  const objects = raws.map((raw) => JSON.parse(raw));
  const decoded = [0, 1].map((n) => ({ user: `u${n}`, site: `h${n}` }));
  for (const records of [raws, objects, raws.map((raw) => Buffer.from(raw)), decoded])
    expect(await model.predict(records)).toEqual(expected);
  expect(await model.predict([{ who: 'U1' }], { page: { host: 'h1' } })).toEqual([expected[1]]);
  await expect(model.predict([{ y: 1, whom: 'U1' }])).rejects.toThrow(/finds no field of the model/);
  await expect(model.predict([{ who: 7 }])).rejects.toThrow(/instances\[0\]: decode in input.module threw/);
  await expect((await loadModel(path)).predict(objects)).rejects.toThrow(/Set input\.module/);

  const alike = await learnThrough('alike');
  const other = await loadModel(alike.model, { input: alike.input });
  expect(await other.predict([{ user: '0' }, { user: '1' }])).toEqual(alike.expected);
  expect(await other.predict([{ user: 'u0' }, { user: 'u1' }], undefined, { form: 'decoded' })).toEqual(alike.expected);
});

test('a trainer decodes raw Avro, knows a column that came late, and reports unknown fields on a topic', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const optional = (name) => ({ name, type: ['null', 'string'], default: null });
  const fields = [{ name: 'click', type: 'int' }, optional('site'), optional('device')];
  const schema = { type: 'record', name: 'Click', fields };
  const type = avro.Type.forSchema(schema);
  const encoded = (n) => type.toBuffer({ click: n % 2, site: `site${n % 4}`, device: null });
  const topic = await kafka.topicOf(times(200, encoded));
  const input = { label: 'click', schema: folder('click.avsc', schema) };
  const decoding = withClient(service(folder('avro.yaml', kafka.pipeline(topic, { input })), PATIENT));

  const [learned, asked] = await Promise.all([
    kafka.topicOf(CLICKS.map((record) => JSON.stringify(record))),
    kafka.createTopic(),
  ]);
  const to = uniqueName('scores');
  const serving = { kafka: { topic: asked, to, group: uniqueName('scorers') } };
  const trainer = withClient(service(folder('p.yaml', kafka.pipeline(learned, { input: INPUT, serving })), PATIENT));

  await until('all Avro records', async () => (await decoding.model()).examples === 200);
  const raw = await decoding.post('predict', { instances: [encoded(1).toString('base64')], form: 'base64' });
  expect(raw.predictions).toEqual((await decoding.post('predict', { instances: [{ site: 'site1' }] })).predictions);
  expect(raw.predictions[0]).toBeGreaterThan(0.6);

  await until('all JSON records', async () => (await trainer.model()).examples === 1500);
  const requests = [{ device: 'never seen' }, { site: 'site1', foo: 1 }, JUNK];
  await kafka.send(
    asked,
    requests.map((record) => JSON.stringify(record)),
  );
  await until('three answers', async () => (await kafka.ends(to))[0] >= 3);
  const [known, partly, refused] = (await kafka.read(to)).map(({ payload }) => JSON.parse(payload));
  expect(known).toMatchObject({ prediction: expect.any(Number) });
  expect(known).not.toHaveProperty('unknownFields');
  expect(partly).toMatchObject({ prediction: expect.any(Number), unknownFields: ['foo'] });
  expect(refused).toMatchObject({ error: { code: 'invalid', field: 'foo' } });
});
