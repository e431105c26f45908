// TLS and SASL, on a broker of its own.

import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createConnection, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../support/certificates.js';
import { freshet, ROOT, scratch, succeed } from '../support/cli.js';
import { freePort, startBroker } from '../support/kafka/broker.mjs';
import { clicks, connect, expectRefusal, isCaughtUp, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const PASSWORD = 'correct-horse-battery';
const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'];
const home = mkdtempSync(join(tmpdir(), 'freshet-security-'));
const ingressPort = await freePort();
let certificates: ReturnType<typeof makeCertificates>;
let starting: ReturnType<typeof startBroker> | undefined;

function startSecureBroker() {
  certificates = makeCertificates(home);
  const { ca, server } = certificates;
  writeFileSync(join(home, 'keystore.pem'), readFileSync(server.key, 'utf8') + readFileSync(server.cert, 'utf8'));
  const login = (scope, module, options = '') => ({
    [`listener.name.${scope}.sasl.jaas.config`]: `org.apache.kafka.common.security.${module} required ${options};`,
  });
  return startBroker({
    listeners: { SECURE: 'SASL_SSL', MUTUAL: 'SSL', OPEN: 'SASL_PLAINTEXT', ROUTED: 'PLAINTEXT' },
    advertised: { ROUTED: `broker-1.kafka.test:${ingressPort}` },
    properties: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': join(home, 'keystore.pem'),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': ca,
      'listener.name.mutual.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': MECHANISMS.join().toUpperCase(),
      'listener.name.open.sasl.enabled.mechanisms': 'PLAIN',
      ...login('open.plain', 'plain.PlainLoginModule', `user_learner="${PASSWORD}"`),
      ...login('secure.plain', 'plain.PlainLoginModule', `user_learner="${PASSWORD}"`),
      ...login('secure.scram-sha-256', 'scram.ScramLoginModule'),
      ...login('secure.scram-sha-512', 'scram.ScramLoginModule'),
    },
    formatArguments: [256, 512].flatMap((bits) => [
      '--add-scram',
      `SCRAM-SHA-${bits}=[name=learner,password=${PASSWORD}]`,
    ]),
  });
}

beforeEach(async (context) => {
  needs(context, 'own broker', 'openssl');
  starting ??= startSecureBroker();
  const { address, addresses } = await starting;
  const kafka = await connect(address);
  const folder = scratch();
  const topic = await kafka.topicOf([...clicks(100), '{"click":']);
  const input = { deadLetters: { topic: uniqueName('dead') } };
  const pipelineFor = (listener, connection) =>
    folder(
      uniqueName('pipeline'),
      kafka.pipeline(topic, { input, kafka: { brokers: addresses[listener], ...connection } }),
    );
  Object.assign(context, { kafka, folder, pipelineFor, deadLetters: input.deadLetters.topic });
});

afterAll(async () => {
  await (await starting)?.close();
  rmSync(home, { recursive: true });
});

const withSasl = (mechanism, password) => ({
  tls: { ca: certificates.ca },
  sasl: { mechanism, username: 'learner', password },
});

test.for(MECHANISMS)(
  'SASL %s over TLS reads, commits and writes, and shows the password nowhere',
  async (mechanism, context) => {
    const { kafka, folder, pipelineFor, deadLetters } = context;
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the pipeline file's own way to read the environment.
    const password = mechanism === 'plain' ? { file: folder('password', `${PASSWORD}\n`) } : '${KAFKA_PASSWORD}';
    const args = ['--out', folder('model')];
    const trainer = service(pipelineFor('SECURE', withSasl(mechanism, password)), args, {
      env: { KAFKA_PASSWORD: PASSWORD },
    });
    const status = JSON.stringify(await trainer.reaches(isCaughtUp));
    const metrics = await trainer.metrics();
    expect(await trainer.finish()).toMatchObject({ examples: 100, rejected: 1 });
    expect(await kafka.ends(deadLetters)).toEqual([1]);
    const model = readFileSync(folder('model'), 'latin1');
    expect([status, metrics, trainer.stderr, trainer.stdout, model].join()).not.toContain(PASSWORD);
  },
);

test('mutual TLS serves produce and check', async ({ pipelineFor }) => {
  const pipeline = pipelineFor('MUTUAL', {
    tls: { ca: certificates.ca, ...certificates.client, serverName: 'localhost' },
  });
  await succeed(['produce', '--simulate', '--examples', 20, '--pipeline', pipeline]);
  expect(await succeed(['check', pipeline])).toContain('1 of the first 121 records are bad');
});

test('wrong credentials fail without a retry, and name the setting', async ({ pipelineFor, folder }) => {
  const stranger = makeCertificates(folder('stranger'));
  const { ca } = certificates;
  const cases = [
    ['SECURE', withSasl('plain', 'wrong-secret'), /refused: .*password under source.kafka.sasl/],
    ['SECURE', withSasl('scram-sha-512', 'wrong-secret'), /refused: .*password under source.kafka.sasl/],
    ['SECURE', { ...withSasl('plain', PASSWORD), tls: { ca: stranger.ca } }, /certificate.*source.kafka.tls/],
    ['SECURE', { ...withSasl('plain', PASSWORD), tls: { ca, serverName: 'other.test' } }, /altnames.*source.kafka.tls/],
    ['MUTUAL', { tls: { ca } }, /source.kafka.tls/],
    ['MUTUAL', { tls: { ca, cert: stranger.client.cert, key: certificates.client.key } }, /source.kafka.tls/],
  ];
  const refuses = async ([listener, connection, pattern]) => {
    const result = await freshet(['check', pipelineFor(listener, connection)]);
    expectRefusal(result, 1, pattern);
    expect(result.stderr.trimEnd().split('\n')).toHaveLength(1);
    expect(result.stderr).not.toMatch(new RegExp(`wrong-secret|${PASSWORD}`));
  };
  await Promise.all(cases.map(refuses));
});

test('a connection that breaks during the login is tried again', async ({ pipelineFor }) => {
  const [host, port] = (await starting).addresses.OPEN.split(':');
  let cuts = 0;
  const proxy = createServer((client) => {
    const broker = createConnection(Number(port), host);
    for (const socket of [client, broker]) socket.on('error', () => {});
    client.on('data', (data) => (data.includes(PASSWORD) && cuts++ === 0 ? client.end() : broker.write(data)));
    client.on('close', () => broker.destroy());
    broker.pipe(client);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const connection = { ...withSasl('plain', PASSWORD), tls: false, brokers: `127.0.0.1:${proxy.address().port}` };
  expect(await succeed(['check', pipelineFor('OPEN', connection)])).toContain('Record 1');
  expect(cuts).toBeGreaterThan(1);
});

test('a listener that wants TLS or SASL, reached without, gives a hint', async ({ pipelineFor }) => {
  const results = ['MUTUAL', 'OPEN'].map((listener) => freshet(['check', pipelineFor(listener, { timeout: '1s' })]));
  for (const result of await Promise.all(results)) expectRefusal(result, 1, /whether the broker wants tls or sasl/);
});

/** Ends TLS, as an ingress does, and forwards only the connections that send a name that it has a route for. */
async function startIngress(routes) {
  const [host, port] = (await starting).addresses.ROUTED.split(':');
  const { cert, key } = certificates.server;
  const names = new Set();
  const ingress = createTlsServer({ cert: readFileSync(cert), key: readFileSync(key) }, (client) => {
    client.on('error', () => {});
    const name = client.servername || 'no name';
    names.add(name);
    if (!routes.includes(name)) return client.destroy();
    const broker = createConnection(Number(port), host).on('error', () => client.destroy());
    client.on('close', () => broker.destroy());
    client.pipe(broker).pipe(client);
  });
  await once(ingress.listen(ingressPort, '127.0.0.1'), 'listening');
  onTestFinished(() => void ingress.close());
  return names;
}

const env = { NODE_OPTIONS: `--require "${join(ROOT, 'test/support/kafka/test-names.cjs')}"` };

test('behind a proxy that routes by name, each connection sends the name of its own broker', async (context) => {
  const { kafka, pipelineFor, deadLetters } = context;
  const routes = ['bootstrap.kafka.test', 'broker-1.kafka.test'];
  const names = await startIngress(routes);
  const connection = { brokers: `bootstrap.kafka.test:${ingressPort}`, tls: { ca: certificates.ca } };
  const trainer = service(pipelineFor('ROUTED', connection), [], { env });
  await trainer.reaches(isCaughtUp);
  expect(await trainer.finish()).toMatchObject({ examples: 100, rejected: 1 });
  expect(await kafka.ends(deadLetters)).toEqual([1]);
  expect([...names]).toEqual(routes);
});

test.for([
  ['127.0.0.1', undefined, ['no name', 'broker-1.kafka.test']],
  ['127.0.0.1', 'shared.kafka.test', ['shared.kafka.test']],
  ['absent-from-the-certificate.test', '127.0.0.1', ['no name']],
])('from %s with the serverName %s, TLS sends %j', async ([host, serverName, expected], { pipelineFor }) => {
  const names = await startIngress(expected);
  const pipeline = pipelineFor('ROUTED', {
    brokers: `${host}:${ingressPort}`,
    tls: { ca: certificates.ca, serverName },
  });
  const { stdout, stderr } = await freshet(['check', pipeline], { env });
  expect(stdout, stderr).toContain('Record 1');
  expect(stderr).not.toContain('DeprecationWarning');
  expect([...names]).toEqual(expected);
});

test('beyond loopback, a plain password goes over TLS unless tls is false', async ({ pipelineFor }) => {
  const { addresses } = await starting;
  const check = (listener, connection?) => {
    const brokers = addresses[listener].replace('127.0.0.1', 'broker.kafka.test');
    const pipeline = pipelineFor(listener, { brokers, sasl: withSasl('plain', PASSWORD).sasl, ...connection });
    return freshet(['check', pipeline], { env: { ...env, NODE_EXTRA_CA_CERTS: certificates.ca } });
  };
  const [secure, bare, allowed] = await Promise.all([
    check('SECURE'),
    check('OPEN', { timeout: '1s' }),
    check('OPEN', { tls: false }),
  ]);
  for (const { stdout, stderr } of [secure, allowed]) expect(stdout, stderr).toContain('Record 1');
  expectRefusal(bare, 1, /turns TLS on, unless tls is false/);
});
