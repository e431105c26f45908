// OAuth and AWS IAM, on a broker of its own that verifies JWTs and ends each session with its token.

import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { makeCertificates } from '../support/certificates.js';
import { freshet, scratch, start, succeed, until } from '../support/cli.js';
import { freePort, QUICK_JVM, startBroker } from '../support/kafka/broker.mjs';
import {
  API,
  AUDIENCE,
  CLIENT,
  isSignedWith,
  makeIssuer,
  serveHttp,
  startLoginProxy,
  startTokenEndpoint,
} from '../support/kafka/logins.js';
import { clicks, connect, expectRefusal, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const home = mkdtempSync(join(tmpdir(), 'freshet-tokens-'));
const issuer = makeIssuer();
const proxyPort = await freePort();
let starting: ReturnType<typeof startBroker> | undefined;

function startTokenBroker() {
  const jwks = join(home, 'jwks.json');
  writeFileSync(jwks, JSON.stringify(issuer.jwks));
  const oauth = 'org.apache.kafka.common.security.oauthbearer';
  return startBroker({
    listeners: { TOKEN: 'SASL_PLAINTEXT' },
    advertised: { TOKEN: `127.0.0.1:${proxyPort}` },
    jvm: [...QUICK_JVM, `-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://${jwks}`],
    properties: {
      'sasl.enabled.mechanisms': 'OAUTHBEARER',
      'listener.name.token.oauthbearer.sasl.jaas.config': `${oauth}.OAuthBearerLoginModule required;`,
      'listener.name.token.oauthbearer.sasl.server.callback.handler.class': `${oauth}.OAuthBearerValidatorCallbackHandler`,
      // Left to its default, this version checks neither the signature nor the audience.
      'sasl.oauthbearer.jwt.validator.class': `${oauth}.BrokerJwtValidator`,
      'sasl.oauthbearer.jwks.endpoint.url': `file://${jwks}`,
      'sasl.oauthbearer.expected.audience': AUDIENCE,
      'sasl.oauthbearer.clock.skew.seconds': 0,
      'connections.max.reauth.ms': 3_600_000,
    },
  });
}

beforeEach(async (context) => {
  needs(context, 'own broker', 'openssl');
  starting ??= startTokenBroker();
  const { address, addresses } = await starting;
  const kafka = await connect(address);
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(100));
  const pipelineFor = (sasl, { kafka: more, ...rest } = {}) =>
    folder(
      uniqueName('pipeline'),
      kafka.pipeline(topic, {
        kafka: { brokers: `127.0.0.1:${proxyPort}`, sasl, ...more },
        training: { workers: 1, slowStart: false },
        ...rest,
      }),
    );
  const watchLogins = (exchange?) => startLoginProxy(proxyPort, addresses.TOKEN, exchange);
  Object.assign(context, { kafka, folder, topic, pipelineFor, watchLogins });
});

afterAll(async () => {
  await (await starting)?.close();
  rmSync(home, { recursive: true });
});

const oauth = (endpoint, more?) => ({ mechanism: 'oauthbearer', tokenUrl: endpoint.url, ...CLIENT, ...more });
const tokensOn = ({ logins }) => new Set(logins.map(({ token }) => token)).size;
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'));

function expectNoSecret(texts, secrets) {
  const forms = secrets.flatMap((secret) => [secret, encodeURIComponent(secret)]);
  expect(forms.filter((form) => texts.some((text) => text.includes(form)))).toEqual([]);
}

test('every kind of connection outlives its tokens, and none of them or the secret is shown or stored', async (context) => {
  const { kafka, folder, topic, pipelineFor, watchLogins } = context;
  const endpoint = await startTokenEndpoint(issuer, { seconds: 6 });
  const connections = await watchLogins();
  const [dead, progressive, answers] = ['dead', 'progressive', 'answers'].map(uniqueName);
  const asked = await kafka.createTopic();
  const sasl = oauth(endpoint, { clientSecret: { file: folder('secret', `${CLIENT.clientSecret}\n`) } });
  const pipeline = pipelineFor(sasl, {
    input: { deadLetters: { topic: dead } },
    state: { dir: 'stored/state' },
    publish: { predictions: { topic: progressive } },
    serving: { kafka: { topic: asked, to: answers } },
  });
  const trainer = service(pipeline, ['--out', folder('model')]);
  await trainer.reaches(({ examples }) => examples === 100);
  const producer = start([
    'produce',
    '--simulate',
    '--rate',
    20,
    '--topic',
    uniqueName('sent'),
    '--pipeline',
    pipeline,
  ]);

  let rounds = 0;
  const renewed = (api) => connections.filter((one) => one.apis.has(api) && tokensOn(one) >= 3).length;
  await until(
    () => `connections with three tokens each, and:\n${trainer.stderr}${producer.stderr}`,
    async () => {
      await kafka.send(topic, [...clicks(1), '{"click":']);
      await kafka.send(asked, ['{"ad":"ad1"}']);
      rounds++;
      // The trainer and the scorer each fetch and belong to a group. Three writers are theirs, and one is `produce`.
      return renewed(API.fetch) >= 2 && renewed(API.heartbeat) >= 2 && renewed(API.produce) >= 4;
    },
    90_000,
  );
  const status = await trainer.reaches(
    ({ examples, rejected }) => examples === 100 + rounds && rejected.malformed === rounds,
  );
  await until('every answer', async () => (await kafka.ends(answers))[0] >= rounds);
  const shown = [JSON.stringify(status), await trainer.metrics(), await (await fetch(await trainer.url())).text()];
  expect(producer.code, producer.stderr).toBeUndefined();
  await producer.stop();
  expect(await trainer.finish()).toMatchObject({ examples: 100 + rounds, rejected: rounds });
  expect((await kafka.ends(dead))[0]).toBeGreaterThanOrEqual(rounds);
  // The connections of a process share their tokens.
  expect(endpoint.tokens.length).toBeLessThan(connections.flatMap(({ logins }) => logins).length / 2);

  const checked = await freshet(['check', pipeline]);
  expect(checked.stdout).toContain('Record 1');
  const output = [trainer, producer, checked].flatMap(({ stdout, stderr }) => [stdout, stderr]);
  const stored = [...filesIn(folder('stored')), readFileSync(folder('model'), 'utf8')];
  expect(stored.length).toBeGreaterThan(1);
  const signatures = endpoint.tokens.map((token) => token.split('.')[2]);
  const basic = endpoint.requests[0].authorization.replace('Basic ', '');
  expectNoSecret([...shown, ...output, ...stored], [CLIENT.clientSecret, basic, ...signatures]);
});

test('an outage of the token endpoint is retried, and a new secret and a new principal are picked up', async (context) => {
  const { kafka, folder, topic, pipelineFor, watchLogins } = context;
  const endpoint = await startTokenEndpoint(issuer, { seconds: 10 });
  // Sessions are shorter than tokens here, as on a broker with a low connections.max.reauth.ms.
  let sub = 'trainer';
  const connections = await watchLogins(() => issuer.jwt(3, { sub }));
  const clientSecret = { file: folder('secret', CLIENT.clientSecret) };
  const dead = uniqueName('dead');
  const trainer = service(pipelineFor(oauth(endpoint, { clientSecret }), { input: { deadLetters: { topic: dead } } }));
  await trainer.reaches(({ examples }) => examples === 100);

  endpoint.isDown = true;
  await trainer.logged(/Cannot renew the token: the token endpoint .* \(HTTP 503\)\. The current token is used until/);
  await trainer.reaches(({ ready, health }) => !ready && /token endpoint/.test(JSON.stringify(health.problems)));
  await kafka.send(topic, [...clicks(50), '{"click":']);

  endpoint.secret = 'the next secret';
  folder('secret', endpoint.secret);
  endpoint.seconds = 600;
  endpoint.isDown = false;
  await trainer.reaches(({ ready, examples, rejected }) => ready && examples === 150 && rejected.malformed === 1);
  // A login that failed has left no connection behind.
  const isLeftBehind = ({ client, logins }) => !client.destroyed && logins.length === 0;
  await until('no connection without a login', () => !connections.some(isLeftBehind));

  // The broker refuses to renew a session under another principal.
  sub = 'renamed';
  const earlier = connections.length;
  await until('a new connection that fetches', () =>
    connections.slice(earlier).some(({ apis }) => apis.has(API.fetch)),
  );
  await kafka.send(topic, clicks(10));
  await trainer.reaches(({ examples }) => examples === 160);
  expect(await trainer.finish()).toMatchObject({ examples: 160, rejected: 1 });
  expect(await kafka.ends(dead)).toEqual([1]);
});

test('scope, audience and a private certificate authority apply to the endpoint, and extensions go to the broker', async (context) => {
  const { folder, pipelineFor, watchLogins } = context;
  const { server } = makeCertificates(folder('certificates'));
  const endpoint = await startTokenEndpoint(issuer, { certificate: server });
  const connections = await watchLogins();
  const sasl = oauth(endpoint, {
    clientAuthentication: 'post',
    scope: ['read', 'write'],
    audience: AUDIENCE,
    extensions: { logicalCluster: 'lkc-1', identityPoolId: 'pool-2' },
    tls: { ca: 'certificates/ca.pem' },
  });
  const [trusted, untrusted] = await Promise.all(
    [sasl, { ...sasl, tls: undefined }].map((one) => freshet(['check', pipelineFor(one)])),
  );
  expect(trusted.stdout, trusted.stderr).toContain('Record 1');
  expectRefusal(untrusted, 1, /token endpoint https:.*certificate.*source\.kafka\.sasl\.tls/);
  expect(endpoint.requests).toEqual([
    {
      grant_type: 'client_credentials',
      client_id: CLIENT.clientId,
      client_secret: CLIENT.clientSecret,
      scope: 'read write',
      audience: AUDIENCE,
    },
  ]);
  expect(connections.flatMap(({ logins }) => logins)[0].message).toBe(
    `n,,\x01auth=Bearer ${endpoint.tokens[0]}\x01logicalCluster=lkc-1\x01identityPoolId=pool-2\x01\x01`,
  );
});

test('a login that cannot work fails with one line, which names the setting and no secret', async (context) => {
  const { pipelineFor, watchLogins } = context;
  const endpoint = await startTokenEndpoint(issuer);
  await watchLogins();
  const cases = [
    [{ clientSecret: 'wrong-secret' }, /token endpoint .* \(HTTP 401, invalid_client\)\. Check clientId, clientSecret/],
    [{ audience: 'billing' }, /refused: SASL oauthbearer .*invalid_token.*audience .* under source\.kafka\.sasl/],
    [
      { tokenUrl: `http://127.0.0.1:${await freePort()}/?key=wrong-secret` },
      /needs a token.*ECONNREFUSED.*sasl\.tokenUrl/,
    ],
  ];
  const refuses = async ([more, pattern]) => {
    const timeout = more.tokenUrl && '1s';
    const result = await freshet(['check', pipelineFor(oauth(endpoint, more), { kafka: { timeout } })]);
    expectRefusal(result, 1, pattern);
    if (!timeout) expect(result.stderr.trimEnd().split('\n')).toHaveLength(1);
    expectNoSecret([result.stdout, result.stderr], ['wrong-secret', CLIENT.clientSecret, ...endpoint.tokens]);
  };
  await Promise.all(cases.map(refuses));
});

const REGION = 'eu-west-1';
const OWN = { id: 'AKIAOWN', secret: 'own/secret+key' };
const ASSUMED = { id: 'ASIAASSUMED', secret: 'assumed/secret+key', session: 'session/token+of=the role' };
const ROLE = 'arn:aws:iam::111122223333:role/trainer';
const presigned = (token) => new URL(Buffer.from(token, 'base64url').toString());

/** Stands in for MSK's check: a token that one of these keys has signed becomes a JWT, which the broker accepts. */
const verifySignature = (seconds) => (token) => {
  const url = presigned(token);
  const key = [OWN, ASSUMED].find(({ id }) => url.searchParams.get('X-Amz-Credential').startsWith(`${id}/`));
  return key && isSignedWith(url, key.secret, REGION) ? issuer.jwt(seconds) : issuer.jwt(60, { aud: 'nobody' });
};

/** STS on loopback, whose roles last for this many seconds. Its `env` leaves the AWS SDK nothing else to reach or read. */
async function startSts(folder, seconds = 3600) {
  const requests = [];
  const url = await serveHttp((request, form, response) => {
    requests.push({ ...Object.fromEntries(form), authorization: request.headers.authorization });
    if (form.get('RoleArn') !== ROLE) {
      const error =
        '<Error><Code>AccessDenied</Code><Message>not authorized to perform: sts:AssumeRole</Message></Error>';
      return response.writeHead(403).end(`<ErrorResponse>${error}</ErrorResponse>`);
    }
    const action = form.get('Action');
    response.end(`<${action}Response><${action}Result><Credentials>
      <AccessKeyId>${ASSUMED.id}</AccessKeyId><SecretAccessKey>${ASSUMED.secret}</SecretAccessKey>
      <SessionToken>${ASSUMED.session}</SessionToken>
      <Expiration>${new Date(Date.now() + 1000 * seconds).toISOString()}</Expiration>
      </Credentials></${action}Result></${action}Response>`);
  });
  const inherited = Object.keys(process.env).filter((name) => name.startsWith('AWS_'));
  const env = {
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: url,
    AWS_CONFIG_FILE: folder('aws-config', ''),
    AWS_SHARED_CREDENTIALS_FILE: folder(
      'aws-credentials',
      `[ads]\naws_access_key_id=${OWN.id}\naws_secret_access_key=${OWN.secret}\n`,
    ),
  };
  return { requests, env, withKeys: { ...env, AWS_ACCESS_KEY_ID: OWN.id, AWS_SECRET_ACCESS_KEY: OWN.secret } };
}

const msk = (more?) => ({ mechanism: 'aws-msk-iam', region: REGION, ...more });

test('aws-msk-iam signs with keys, a profile or a pod’s role, and says why it cannot', async (context) => {
  const { folder, pipelineFor, watchLogins } = context;
  const { env, withKeys, requests } = await startSts(folder);
  const connections = await watchLogins(verifySignature(600));
  const pod = { ...env, AWS_ROLE_ARN: ROLE, AWS_WEB_IDENTITY_TOKEN_FILE: folder('web-identity', 'token of the pod') };
  const check = (sasl, env, kafka?) => freshet(['check', pipelineFor(sasl, { kafka })], { env });

  expect(await succeed(['check', pipelineFor(msk())], { env: withKeys })).toContain('Record 1');
  const url = presigned(connections[0].logins[0].token);
  expect(url.origin).toBe(`https://kafka.${REGION}.amazonaws.com`);
  expect(Object.fromEntries(url.searchParams)).toMatchObject({
    Action: 'kafka-cluster:Connect',
    'X-Amz-Expires': '900',
  });

  const results = await Promise.all([
    check(msk({ profile: 'ads' }), env),
    check(msk(), pod),
    check(msk({ region: 'us-east-2' }), withKeys),
    check(msk({ roleArn: `${ROLE}-of-another` }), withKeys),
    check(msk(), env, { timeout: '1s' }),
  ]);
  const [byProfile, byPod, wrongRegion, wrongRole, none] = results;
  for (const result of [byProfile, byPod]) {
    expect(result.stdout, result.stderr).toContain('Record 1');
    expect(result.stderr).not.toMatch(/warning/i);
  }
  expect(requests).toContainEqual(
    expect.objectContaining({ WebIdentityToken: 'token of the pod', RoleSessionName: 'freshet' }),
  );
  expectRefusal(wrongRegion, 1, /refused: SASL aws-msk-iam .* region under source\.kafka\.sasl.*kafka-cluster:Connect/);
  expectRefusal(wrongRole, 1, /AWS refused .*sts:AssumeRole.*roleArn under source\.kafka\.sasl/);
  expectRefusal(none, 1, /there are no AWS credentials.*Check the AWS credentials/);
  const tokens = connections.flatMap(({ logins }) => logins.map(({ token }) => token));
  const output = results.flatMap(({ stdout, stderr }) => [stdout, stderr]);
  expectNoSecret(output, [OWN.secret, ASSUMED.secret, ASSUMED.session, 'token of the pod', ...tokens]);
});

test('aws-msk-iam assumes its role again under the same session name, as the credentials expire', async (context) => {
  const { kafka, topic, folder, pipelineFor, watchLogins } = context;
  const { withKeys, requests } = await startSts(folder, 4);
  const connections = await watchLogins(verifySignature(4));
  const trainer = service(pipelineFor(msk({ roleArn: ROLE })), [], { env: withKeys });
  await trainer.reaches(({ examples }) => examples === 100);
  await until('a second token', () => connections.some((one) => one.apis.has(API.fetch) && tokensOn(one) >= 2));
  await kafka.send(topic, clicks(10));
  await trainer.reaches(({ examples }) => examples === 110);
  await trainer.finish();

  expect(requests.length).toBeGreaterThan(1);
  for (const request of requests) {
    expect(request).toMatchObject({ Action: 'AssumeRole', RoleSessionName: 'freshet' });
    expect(request.authorization).toContain(`Credential=${OWN.id}/`);
  }
  for (const { token } of connections.flatMap(({ logins }) => logins)) {
    expect(presigned(token).searchParams.get('X-Amz-Security-Token')).toBe(ASSUMED.session);
    expect(presigned(token).searchParams.get('X-Amz-Expires')).toMatch(/^\d+$/);
  }
  expectNoSecret([trainer.stderr], [OWN.secret, ASSUMED.secret, ASSUMED.session]);
});
