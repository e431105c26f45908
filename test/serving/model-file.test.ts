import { once } from 'node:events';
import { copyFileSync, mkdtempSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Ajv from 'ajv/dist/2020.js';
import { createPipeline, loadModel } from 'freshet';
import { beforeAll, expect, test } from 'vitest';
import { makeCertificates } from '../support/certificates.js';
import { fixture, freshet, metricValue, scratch, until } from '../support/cli.js';
import { needs } from '../support/needs.js';
import {
  asTexts,
  grpcCall,
  grpcurl,
  HEALTH,
  INPUT,
  impressions,
  LONG_IDS,
  PREDICT,
  printed,
  serve,
} from './support.js';

const OLD_MODEL = fixture('formats/v1/clicks.model');
const records = impressions(20, { labelled: false });
let model: string;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-test-'));
  model = join(folder, 'model');
  const settings = { name: 'ads', input: INPUT, training: { workers: 1 } };
  await (await createPipeline(settings, { source: impressions(300) })).run({ out: model });
  return () => rmSync(folder, { recursive: true });
});

test('HTTP, gRPC, the library and predict give one number for one record, as the OpenAPI document says', async (context) => {
  const server = serve(model, '--grpc', '127.0.0.1:0');
  const expected = await printed(model, records);
  const answer = await server.predict(records);
  expect(answer).toEqual({ status: 200, predictions: expected, model: 'ads', version: expect.stringMatching(/^300-/) });
  expect(await server.predict(records, { 'content-type': 'json' })).toEqual(answer);
  expect((await server.predict(records, { 'content-encoding': 'gzip' })).error.field).toBe('content-encoding');
  const alone = await Promise.all(records.map((record) => server.predict([record])));
  expect(alone.map(({ predictions }) => predictions[0])).toEqual(expected);
  expect((await server.post('predict', { instances: impressions(20) })).predictions).toEqual(expected);
  const own = await loadModel(model);
  const objects = records.map((text, n) => ({ ...JSON.parse(text), user: BigInt(LONG_IDS[n % 2]) }));
  expect([await own.predict(objects), own.version]).toEqual([expected, answer.version]);

  const [clicked, other] = (await server.predict(LONG_IDS.map((id) => `{"user":${id}}`))).predictions;
  expect(clicked - other).toBeGreaterThan(0.5);

  const shared = { site: 'site1', price: 3 };
  const candidates = [{ user: LONG_IDS[1] }, { user: LONG_IDS[0], site: 'site2' }, {}];
  const merged = await own.predict(candidates.map((candidate) => ({ ...shared, ...candidate })));
  const auction = await server.post('predict', { context: shared, candidates });
  expect(auction).toMatchObject({ predictions: merged, ranking: [1, 2, 0] });

  const explained = await server.post('explain', `{"instances":[${records[0]}]}`);
  const [{ prediction, margin, baseline, contributions }] = explained.explanations;
  const sum = contributions.reduce((total, { value, weight }) => total + value * weight, baseline);
  expect([prediction, margin]).toEqual([expected[0], expect.closeTo(sum, 5)]);
  expect(1 / (1 + Math.exp(-sum))).toBeCloseTo(expected[0], 6);
  expect(contributions[0].feature).toBe(`user=${LONG_IDS[0]}`);
  expect(contributions.map(({ feature }) => feature)).toEqual(
    expect.arrayContaining(['(bias)', 'price', 'site=site0 × ad.size=s0']),
  );

  const document = await (await fetch(`${await server.address()}/openapi.json`)).json();
  const ajv = new Ajv({ strict: false }).addSchema(document, 'api');
  const fits = (name, value) => ajv.validate({ $ref: `api#/components/schemas/${name}` }, value);
  expect(fits('Request', { context: shared, candidates }) && fits('Request', { instances: records })).toBe(true);
  expect(fits('Predictions', auction) && fits('Explanations', explained) && fits('Model', await server.model())).toBe(
    true,
  );
  expect(fits('Error', await server.post('predict', { instances: [1] }))).toBe(true);
  expect(fits('Predictions', explained) || fits('Request', { instances: [1] })).toBe(false);

  needs(context, 'grpcurl');
  const address = await server.grpcAddress();
  expect((await grpcurl(address, 'list')).stdout).toContain('freshet.v1.Predictor\n');
  expect(await grpcCall(address, HEALTH)).toEqual({ status: 'SERVING' });
  const { status: _, ...body } = answer;
  expect(await grpcCall(address, PREDICT, { instances: asTexts(records) })).toEqual(body);
  const request = {
    context: { fields: { site: 'site1', price: '3' } },
    candidates: candidates.map((fields) => ({ fields })),
  };
  expect(await grpcCall(address, PREDICT, request)).toMatchObject({ predictions: merged, ranking: [1, 2, 0] });
  const overGrpc = await grpcCall(address, 'freshet.v1.Predictor/Explain', { instances: asTexts([records[0]]) });
  expect(overGrpc.explanations[0].contributions).toEqual(contributions);
  const refused = await grpcurl(address, PREDICT, { instances: asTexts(['{}', '{"price":"cheap"}']) }, [
    '-plaintext',
    '-v',
  ]);
  expect(refused.stderr).toMatch(/InvalidArgument.*instances\[1\]: column "price" holds "cheap"/s);
  expect(refused.stdout).toMatch(/freshet-field: price\nfreshet-instance: 1/);
  expect(metricValue(await server.metrics(), 'freshet_serving_predictions_total', 'grpc')).toBe(24);
  expect((await server.stop()).code).toBe(0);
});

test('bad requests name the instance and the field, and do not affect other requests; overload gets a 503', async (context) => {
  const limits = ['maxInstances=50', 'maxBodyBytes=2KB', 'maxConcurrent=20'].flatMap((one) => [
    '--set',
    `serving.${one}`,
  ]);
  const server = serve(model, '--grpc', '127.0.0.1:0', ...limits);
  const many = (count) => Array(count).fill({});
  const cases = [
    ['{"instances":[{},{"price":"cheap"}]}', 400, /^instances\[1\]: column "price" holds "cheap"/, 1, 'price'],
    ['{"instances":[{"price":Infinity}]}', 400, /"price" is Infinity/, 0, 'price'],
    ['{"instances":[{},{},{"a" 1}]}', 400, /^instances\[2\]: invalid JSON/, 2],
    ['{"instances":[{},7]}', 400, /^instances\[1\]: expected an object or a string/, 1],
    [{ context: { price: 1 }, candidates: [{}, { price: 'x' }] }, 400, /^candidates\[1\]/, 1, 'price'],
    [{ context: 'text', candidates: [{}] }, 400, /^context: expected an object/, undefined, 'context'],
    [{ instances: {} }, 400, /^instances: expected a list/],
    [{ site: 'a' }, 400, /"site" is not expected here/, undefined, 'site'],
    ['{"instances":[{}', 400, /expected a closing bracket/],
    ['', 400, /expected an object/],
    [{ instances: many(51) }, 413, /more than 50.*serving\.maxInstances/, undefined, 'instances'],
    [{ instances: [{ site: 'x'.repeat(3000) }] }, 413, /more than 2048 bytes.*serving\.maxBodyBytes/],
    [{ context: { site: 'x'.repeat(1000) }, candidates: many(50) }, 413, /with the context in each/],
  ];
  const [good, ...answers] = await Promise.all([
    server.predict(records.slice(0, 2)),
    ...cases.map(([body]) => server.post('predict', body)),
  ]);
  expect(good.predictions).toHaveLength(2);
  for (const [at, [, status, message, instance, field]] of cases.entries()) {
    const code = status === 400 ? 'invalid' : 'too_large';
    expect(answers[at]).toEqual({ status, error: { code, message: expect.stringMatching(message), instance, field } });
  }
  expect(await server.predict([], { 'freshet-timeout-ms': 'soon' })).toMatchObject({ status: 400 });
  expect(await server.predict([])).toMatchObject({ status: 200, predictions: [] });
  expect((await fetch(`${await server.address()}/v1/predict`)).status).toBe(405);

  const { port } = new URL(await server.address());
  const inFlight = async () => metricValue(await server.metrics(), 'freshet_serving_requests_in_flight');
  const head = (length) => `POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: ${length}\r\n\r\n`;
  // A caller sends several requests at once, and hangs up.
  const impatient = connect(port, '127.0.0.1');
  impatient.write(`${head(18)}{"instances":[{}]}`.repeat(5) + head(9), () => impatient.destroy());
  await once(impatient, 'close');
  await server.predict([]);
  await until('its slots to be released', async () => (await inFlight()) === 0, 20_000);

  // Callers that have yet to send their bodies take every slot.
  const slow = Array.from({ length: 20 }, () => connect(port, '127.0.0.1'));
  for (const socket of slow) socket.write(head(9));
  await until('every slot to be taken', async () => (await inFlight()) === 20);
  expect(await server.predict(['{}'])).toMatchObject({ status: 503, error: { code: 'overloaded' } });
  needs(context, 'grpcurl');
  const address = await server.grpcAddress();
  expect((await grpcurl(address, PREDICT, {})).stderr).toMatch(/Unavailable.*20 requests are under way/s);
  for (const socket of slow) socket.destroy();
  await until('the slots to be released', async () => (await inFlight()) === 0);
  expect((await grpcurl(address, PREDICT, { instances: asTexts(['x'.repeat(3000)]) })).stderr).toMatch(
    /ResourceExhausted/,
  );
  expect(await server.predict(['{}'])).toMatchObject({ status: 200 });
  expect(metricValue(await server.metrics(), 'freshet_serving_requests_total', 'overloaded')).toBe(2);
  expect(await inFlight()).toBe(0);
});

test('a model file is awaited, replaced atomically under load, and kept when its replacement is damaged', async () => {
  const folder = scratch();
  const path = folder('served');
  const server = serve(
    folder('p.yaml', { source: { simulate: {} }, serving: { model: 'served', reloadEvery: '10ms' } }),
  );
  const readiness = async () => (await fetch(`${await server.url()}/readyz`)).status;
  expect([await readiness(), (await server.predict(['{}'])).status]).toEqual([503, 503]);

  const versions = new Map();
  for (const file of [model, OLD_MODEL]) {
    const own = await loadModel(file);
    versions.set(own.version, await own.predict(records));
  }
  const put = (file) => {
    copyFileSync(file, folder('next'));
    utimesSync(folder('next'), new Date(), new Date(Date.now() - 3_600_000));
    renameSync(folder('next'), path);
  };
  put(model);
  await server.ready();
  for (let turn = 1; turn <= 6; turn++) {
    put(turn % 2 ? OLD_MODEL : model);
    for (let version = ''; version !== [...versions.keys()][turn % 2]; ) {
      const answer = await server.predict(records);
      version = answer.version;
      expect(answer).toMatchObject({ status: 200, predictions: versions.get(version) });
    }
  }

  writeFileSync(path, readFileSync(OLD_MODEL).subarray(0, -40));
  await server.logged(/is damaged: it is cut off.*Version 300-\w+ stays in use/);
  expect([await readiness(), (await server.predict(records)).predictions]).toEqual([200, [...versions.values()][0]]);
  expect(await server.model()).toMatchObject({ loads: 7, problem: expect.stringContaining('damaged') });
  const metrics = await server.metrics();
  expect(metricValue(metrics, 'freshet_serving_model_age_seconds') / 3600).toBeCloseTo(1, 1);
  expect(metricValue(metrics, 'freshet_serving_model_load_failures_total')).toBeGreaterThan(0);
});

test('a token and TLS guard both transports, and admin.listen takes the other routes', async (context) => {
  needs(context, 'openssl', 'grpcurl');
  const folder = scratch();
  const {
    ca,
    server: { cert, key },
    client,
  } = makeCertificates(folder('tls'));
  const server = serve(
    ...[model, '--grpc', '127.0.0.1:0', '--admin', '127.0.0.1:0', '--set', 'admin.tls=false'],
    ...['--tls-cert', cert, '--tls-key', key, '--tls-ca', ca, '--token-file', folder('token', 'open-sesame\n')],
  );
  const url = await server.address();
  const admin = await server.url();
  const identity = { cert: readFileSync(client.cert), key: readFileSync(client.key) };
  const statusOf = (route, authorization = '', options = identity) =>
    new Promise((resolve) =>
      get(`${url}${route}`, { ca: readFileSync(ca), ...options, headers: { authorization } }, (response) =>
        resolve(response.resume().statusCode),
      ).on('error', () => resolve('refused')),
    );
  const token = 'Bearer open-sesame';
  expect(await statusOf('/v1/model', token)).toBe(200);
  expect(await statusOf('/v1/model', `Basic ${btoa('anyone:open-sesame')}`)).toBe(200);
  expect([await statusOf('/v1/model'), await statusOf('/v1/model', 'Bearer open')]).toEqual([401, 401]);
  expect([await statusOf('/v1/model', token, {}), await statusOf('/metrics', token)]).toEqual(['refused', 404]);
  const onAdmin = ['/metrics', '/readyz', '/v1/status', '/v1/model'].map(
    async (route) => (await fetch(admin + route)).status,
  );
  expect(await Promise.all(onAdmin)).toEqual([200, 200, 401, 401]);

  const address = await server.grpcAddress();
  const tls = ['-cacert', ca, '-cert', client.cert, '-key', client.key];
  const request = { instances: [{}] };
  expect(
    (await grpcCall(address, PREDICT, request, [...tls, '-H', `authorization: ${token}`])).predictions,
  ).toHaveLength(1);
  const reflecting = [...tls, '-reflect-header', `authorization: ${token}`];
  expect((await grpcurl(address, PREDICT, request, reflecting)).stderr).toMatch(/Unauthenticated/);
  expect(await grpcCall(address, HEALTH, undefined, reflecting)).toEqual({ status: 'SERVING' });
  expect(server.stderr).not.toContain('open-sesame');
});

test('beyond loopback only monitoring routes are served, unless callers must authenticate or --insecure is set', async () => {
  // The rule knows only the usual spellings of loopback, so this one counts as beyond it, and yet binds nothing else.
  const beyond = '127.1:0';
  const closed = serve(model, '--admin', beyond);
  const accepted = serve(model, '--listen', beyond, '--insecure');
  const refusals = [
    freshet(['serve', model, '--listen', beyond]),
    freshet(['serve', model, '--listen', '127.0.0.1:0', '--grpc', beyond]),
  ];
  for (const refusal of await Promise.all(refusals))
    expect(refusal).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/anyone who can reach it.*serving\.token.*serving\.insecure/),
    });
  const admin = await closed.url();
  const statuses = ['/metrics', '/v1/status', '/v1/model', '/'].map(
    async (route) => (await fetch(admin + route)).status,
  );
  expect(await Promise.all(statuses)).toEqual([200, 200, 403, 403]);
  expect((await fetch(`${admin}/v1/predict`, { method: 'POST', body: '{"instances":[]}' })).status).toBe(403);
  expect((await accepted.predict(['{}'])).status).toBe(200);
  expect(accepted.stderr).toMatch(/WARN.*anyone who can reach it/);
});
