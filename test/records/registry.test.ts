import { writeFileSync } from 'node:fs';
import avro from 'avsc';
import { describe, expect, test } from 'vitest';
import { Rejection } from '../../src/records/rejection.js';
import { registryProblems, skipSchemas } from '../../src/records/schemas/lookup.js';
import { makeCertificates } from '../support/certificates.js';
import { freshet, scratch, start, train, until } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { framed, prefixed, startRegistry } from '../support/registry.js';
import { decoderFor, readerOf } from './schema-support.js';
import { configOf } from './support.js';

const schemaWith = (name) => ({
  type: 'record',
  name: 'Click',
  fields: [
    { name: 'click', type: 'int' },
    { name, type: 'string' },
  ],
});
const SCHEMA = schemaWith('ad');
const TYPE = avro.Type.forSchema(SCHEMA);
const clicks = (id, count) =>
  Array.from({ length: count }, (_, at) => framed(id, TYPE.toBuffer({ click: at % 2, ad: `ad${at % 10}` })));
const FIRST = { click: 0, ad: 'ad0' };
const failed = (pattern) => ({ code: 'failed', message: expect.stringMatching(pattern) });

async function setUp(options?) {
  const registry = await startRegistry(options);
  return { registry, url: registry.url, id: registry.register('ads-value', SCHEMA) };
}

const problemOf = ({ config }, severity = 'error') =>
  until('a problem', () => registryProblems([config.input]).find((problem) => problem.severity === severity));

describe('subjects', () => {
  test('an id is looked up in the context of the topic’s subject, and so are its references', async () => {
    const { registry, url } = await setUp();
    registry.register('ad', schemaWith('wrong'));
    const references = [{ name: 'Click', subject: 'ad', version: 1 }];
    const id = registry.register(':.eu:sales-value', '"Click"', { references });
    registry.register(':.eu:ad', schemaWith('site'));
    const [record] = clicks(id, 1);
    expect(await (await decoderFor({ registry: { url } }, ['sales']))(record)).toEqual({ click: 0, site: 'ad0' });
    expect(await (await decoderFor({ registry: { url } }, ['ads']))(record)).toEqual(FIRST);
    const both = await decoderFor({ registry: { url, timeout: '1ms' } }, ['ads', 'sales']);
    await expect(both(record)).rejects.toMatchObject(failed(/different contexts/));
  });

  test('a user who may not read the topic’s subject still gets a schema that is named otherwise', async () => {
    const { registry, url, id } = await setUp();
    registry.denies = (_, subject) => subject !== null;
    expect(await (await decoderFor({ registry: { url } }, ['other']))(clicks(id, 1)[0])).toEqual(FIRST);
    expect(registry.requests.map(({ subject }) => subject)).toEqual(['other-value', null]);
  });
});

describe('a schema that cannot be obtained', () => {
  test.for([1, 500])('an id that a replica does not know yet loses none of %s records', async (count) => {
    const { registry, url, id } = await setUp();
    registry.lagging.add(id);
    const reader = await readerOf({ registry: { url } }, ['ads']);
    const reading = reader.read(clicks(id, count));
    expect(await problemOf(reader, 'warning')).toMatchObject({ code: 'registry_unavailable' });
    registry.lagging.clear();
    expect((await reading).filter(({ ad }) => ad)).toHaveLength(count);
    expect(registryProblems([reader.config.input])).toEqual([]);
  });

  test('an unknown id rejects a few records, holds many, and is used as soon as it is registered', async () => {
    const { registry, url, id } = await setUp();
    const reader = await readerOf({ registry: { url, timeout: '300ms' } }, ['ads']);
    const late = clicks(id + 1, 5);
    // One record is read several times: as a sample, by the join, by a worker.
    for (const record of [...Array(5).fill(late[0]), ...late.slice(1, 4)])
      expect(await reader.read([record, ...clicks(id, 1)])).toEqual([expect.any(Rejection), FIRST]);
    await expect(reader.read(late.slice(4))).rejects.toMatchObject(
      failed(/does not know schema 2.*Nothing was skipped/),
    );
    registry.register('ads-value', SCHEMA);
    expect((await reader.read(late))[0]).toEqual(FIRST);
  });

  test('junk is rejected, however much there is, and the registry is not asked about all of it', async () => {
    const { registry, url, id } = await setUp();
    const reader = await readerOf({ registry: { url, timeout: '1ms' } }, ['ads']);
    const junk = [
      ...Array.from({ length: 1000 }, (_, at) => framed(4_000_000 * (at + 1), [1])),
      ...clicks(999_999, 50),
      ...Array(50).fill(Buffer.alloc(20)),
      Buffer.alloc(20, 1),
      Buffer.from('{"click":1}'),
    ];
    const results = await reader.read([...junk, ...clicks(id, 1)]);
    expect(results.pop()).toEqual(FIRST);
    expect(results.filter((result) => result instanceof Rejection)).toHaveLength(junk.length);
    expect(results[0].message).toMatch(/does not know schema 4000000/);
    expect(results.at(-1).message).toMatch(/zero byte/);
    expect(registry.requests.length).toBeLessThan(200);
  });

  test('a registry that denies what it does not have does not make junk stop the reading', async () => {
    const { registry, url, id } = await setUp();
    const secret = registry.register('secret-value', SCHEMA);
    registry.denies = (found) => found?.id !== id;
    const reader = await readerOf({ registry: { url, timeout: '1ms' } }, ['ads']);
    expect(await reader.read([framed(999_999), ...clicks(id, 1)])).toEqual([expect.any(Rejection), FIRST]);
    await expect(reader.read(clicks(secret, 1))).rejects.toMatchObject(failed(/403.*read the subject ads-value/));
  });

  test('a missing reference is waited for, even by one record, until it is back or an operator skips', async () => {
    const { registry, url } = await setUp();
    const refer = (subject) => ({ references: [{ name: 'Click', subject, version: 1 }] });
    const restored = registry.register('ads-value', '"Click"', refer('late'));
    const skipped = registry.register('ads-value', '"Click"', refer('never'));
    const reader = await readerOf({ registry: { url } }, ['ads']);
    let reading = reader.read(clicks(restored, 1));
    expect(await problemOf(reader)).toMatchObject({
      cause: expect.stringMatching(/schema 2.*refers to version 1 of late/),
      remedy: expect.stringMatching(/freshet skip/),
    });
    registry.register('late', SCHEMA);
    expect(await reading).toEqual([FIRST]);

    expect(skipSchemas([reader.config.input])).toBeUndefined();
    reading = reader.read(clicks(skipped, 1));
    await problemOf(reader);
    expect(skipSchemas([reader.config.input])).toMatch(/schema 3 are rejected/);
    expect(await reading).toEqual([expect.any(Rejection)]);
  });

  test.for([500, 429, 404])(
    'answers of %s are waited out, up to the timeout, and cannot be skipped',
    async (status) => {
      const { registry, url, id } = await setUp();
      await registry.goDown(status);
      const impatient = await readerOf({ registry: { url, timeout: '50ms' } });
      await expect(impatient.read(clicks(id, 1))).rejects.toMatchObject(failed(/Nothing was skipped/));
      const reader = await readerOf({ registry: { url } }, ['ads']);
      const reading = reader.read(clicks(id, 1));
      expect((await problemOf(reader)).cause).toMatch(`unavailable (HTTP ${status})`);
      expect(skipSchemas([reader.config.input])).toBeUndefined();
      await registry.comeBack();
      expect(await reading).toEqual([FIRST]);
    },
  );

  test('an outage in the middle of training pauses it, and rejects nothing', async () => {
    const { registry, url, id } = await setUp();
    const newer = registry.register('ads-value', SCHEMA);
    const trainer = start(['train', '-', '--set', `input.registry.url=${url}`, '--workers', 2, '--json'], {
      input: null,
    });
    trainer.child.stdin.write(prefixed(clicks(id, 12_000)));
    await trainer.logged(/Columns:/);
    await registry.goDown();
    trainer.child.stdin.end(prefixed(clicks(newer, 40)));
    await trainer.logged(/registry at \S+ is unavailable/);
    await registry.comeBack();
    expect(await trainer.exited).toMatchObject({ code: 0 });
    expect(JSON.parse(trainer.stdout)).toMatchObject({ examples: 12_040, rejected: 0 });
  });

  test.for(['linear', 'darlin', 'gbdt'])(
    '%s reads a file by the registry, and fails on an unusable schema',
    async (type) => {
      const { registry, url, id } = await setUp();
      const broken = registry.register('ads-value', '"Undefined"');
      const folder = scratch();
      const args = ['--set', `input.registry.url=${url}`, '--model', type, '--workers', 2];
      const good = folder('good', prefixed(clicks(id, 200)));
      expect(await train([good, ...args])).toMatchObject({ rejected: 0, positives: 100 });
      expect(registry.requests).toHaveLength(1);
      const { code, stderr } = await freshet(['train', good, folder('bad', prefixed(clicks(broken, 1))), ...args]);
      expect(stderr).toMatch(/has schema 2, but it cannot be used: the type Undefined is not defined/);
      expect(code).toBe(1);
    },
  );
});

test('a request with an unobtainable schema is refused at once, and leaves the server ready', async () => {
  const { registry, url, id } = await setUp();
  const broken = registry.register('ads-value', '"Undefined"');
  const folder = scratch();
  const setting = ['--set', `input.registry.url=${url}`];
  await train([folder('data', prefixed(clicks(id, 50))), ...setting, '--out', folder('model'), '--workers', 1]);
  const server = start(['serve', folder('model'), ...setting, '--set', 'http.listen=127.0.0.1:0']);
  const [address] = await server.logged(/http:\/\/127\.0\.0\.1:\d+/);
  const statusFor = async (schema) => {
    const instances = clicks(schema, 10).map((record) => record.toString('base64'));
    const body = JSON.stringify({ form: 'base64', instances });
    const headers = { 'content-type': 'application/json' };
    return (await fetch(`${address}/v1/predict`, { method: 'POST', headers, body })).status;
  };
  await until('a prediction', async () => (await statusFor(id)) === 200);
  expect(await statusFor(broken + 1)).toBe(400);
  expect(await statusFor(broken)).toBe(503);
  expect(await (await fetch(`${address}/readyz`)).text()).toBe('ready\n');
});

describe('access', () => {
  test('a password is sent, and a wrong one fails the run', async () => {
    const { url, id } = await setUp({ authorization: `Basic ${btoa('ada:s3cret')}` });
    const as = (password) => decoderFor({ registry: { url, username: 'ada', password } }, ['ads']);
    expect(await (await as('s3cret'))(clicks(id, 1)[0])).toEqual(FIRST);
    await expect((await as('wrong'))(clicks(id, 1)[0])).rejects.toMatchObject(failed(/401.*username/));
  });

  test('a token that has expired is waited out, until its file holds a new one', async () => {
    const { registry, url, id } = await setUp({ authorization: 'Bearer first-s3cret' });
    const file = scratch()('token', 'first-s3cret\n');
    const settings = { url, token: { file }, cluster: 'lsrc-1', identityPool: 'pool-2' };
    const reader = await readerOf({ registry: settings }, ['ads']);
    expect(await reader.read(clicks(id, 1))).toEqual([FIRST]);
    expect(registry.requests[0].headers).toMatchObject({
      'target-sr-cluster': 'lsrc-1',
      'confluent-identity-pool-id': 'pool-2',
    });
    registry.authorization = 'Bearer second-s3cret';
    const reading = reader.read(clicks(registry.register('ads-value', SCHEMA), 1));
    const problem = await problemOf(reader);
    expect(problem.remedy).toMatch(/input\.registry\.token/);
    writeFileSync(file, 'second-s3cret');
    expect(await reading).toEqual([FIRST]);
    expect(JSON.stringify([problem, reader.log.lines])).not.toMatch(/s3cret/);
  });

  test('a private authority and a client certificate are used', async (context) => {
    needs(context, 'openssl');
    const certificates = makeCertificates(scratch()('tls'));
    const { url, id } = await setUp({ certificates });
    const read = async (tls) => (await decoderFor({ registry: { url, tls, timeout: '1ms' } }))(clicks(id, 1)[0]);
    const mutual = { ca: certificates.ca, ...certificates.client };
    expect(await read(mutual)).toEqual(FIRST);
    for (const tls of [certificates.client, { ca: certificates.ca }, { ...mutual, serverName: 'other.example' }])
      await expect(read(tls)).rejects.toMatchObject(failed(/input\.registry\.tls/));
  });

  test.for([
    [{ url: 'http://127.0.0.1:9', tls: true }, /tls needs a url that starts with https/],
    [{ url: 'http://127.0.0.1:9', token: 'a', username: 'b' }, /not both/],
    [{ url: 'http://127.0.0.1:9?token=a' }, /without a query/],
  ])('%j is refused', ([registry, message]) => {
    expect(() => configOf({ registry })).toThrow(message);
  });
});
