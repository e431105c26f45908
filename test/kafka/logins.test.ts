// The parts of a login that need no broker: its settings, the token endpoint's answers, and the cache of tokens.

import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { oauthTokens } from '../../src/kafka/auth/oauth.js';
import { TokenCache, TokenUnavailable } from '../../src/kafka/auth/tokens.js';
import { missingRights } from '../../src/kafka/rights/denials.js';
import { freshet } from '../support/cli.js';
import { readPage } from '../support/docs.js';
import { CLIENT, makeIssuer, serveHttp } from '../support/kafka/logins.js';

const withKafka = (settings) =>
  parsePipeline({ source: { kafka: { brokers: 'kafka:9093', topic: 'clicks', ...settings } } }, 'the test');
const OAUTH = { mechanism: 'oauthbearer', tokenUrl: 'https://id.example/token', clientId: 'a', clientSecret: 'hush' };

test.each([
  [{ mechanism: 'plain', username: 'a' }, /sasl\.password: plain needs it/],
  [{ ...OAUTH, clientSecret: undefined }, /sasl\.clientSecret: oauthbearer needs it/],
  [{ ...OAUTH, password: 'hush' }, /sasl\.password: oauthbearer does not use it/],
  [{ ...OAUTH, tokenURL: 'x' }, /sasl\.tokenURL: unknown setting\. Did you mean "tokenUrl"/],
  [{ ...OAUTH, tokenUrl: 'id.example/token' }, /sasl\.tokenUrl: expected an https or http URL/],
  [{ ...OAUTH, tokenUrl: 'https://a:hush@id.example/token' }, /sasl\.tokenUrl: .*without a user/],
  [
    { ...OAUTH, tokenUrl: 'http://id.example', tls: { ca: 'ca.pem' } },
    /sasl\.tls: needs a tokenUrl that starts with https/,
  ],
  [{ ...OAUTH, extensions: { extension_logicalCluster: 'a' } }, /sasl\.extensions: .*such as logicalCluster/],
  [{ ...OAUTH, extensions: { pool: 'a\x01b' } }, /sasl\.extensions\.pool: expected printable ASCII/],
  [{ mechanism: 'aws-msk-iam' }, /sasl\.region: aws-msk-iam needs it/],
  [{ mechanism: 'aws-msk-iam', region: 'eu-west-1a' }, /sasl\.region: expected an AWS region/],
])('the login %j is refused by the name of its setting', (sasl, pattern) => {
  expect(() => withKafka({ sasl })).toThrow(pattern);
  expect(() => withKafka({ sasl })).not.toThrow(/hush/);
});

test('a mistyped --set does not show the secret in it', async () => {
  const { code, stderr } = await freshet(['train', 'clicks.csv', '--set', 'source.kafka.sasl={clientSecret: hush']);
  expect(stderr).toMatch(/"source\.kafka\.sasl" is not valid YAML/);
  expect(stderr).not.toContain('hush');
  expect(code).toBe(2);
});

test('the pipelines and logins of the page on security are valid', () => {
  const blocks = [...readPage('kafka-security.md').matchAll(/^```yaml\n(.*?)^```$/gms)].map(([, code]) => parse(code));
  const connections = blocks.filter(({ source, sasl }) => source || sasl).map((block) => block.source?.kafka ?? block);
  expect(connections).toHaveLength(7);
  for (const connection of connections) expect(() => withKafka(connection)).not.toThrow();
});

test('under AWS IAM, a missing right is given as the action of a policy', () => {
  const rights = [
    { operation: 'Read', resource: 'group', name: 'g' },
    { operation: 'Write', resource: 'topic', name: 't' },
  ];
  const { message } = missingRights(rights, { brokers: ['b:9098'], sasl: { mechanism: 'aws-msk-iam' } });
  expect(message).toMatch(/Write on the topic t\. Allow kafka-cluster:AlterGroup, kafka-cluster:WriteData in its IAM/);
});

/** A token from an endpoint that always sends this response. */
async function tokenFrom(status, body, headers = {}) {
  const tokenUrl = await serveHttp((_request, _form, response) =>
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body)),
  );
  return oauthTokens({ ...CLIENT, tokenUrl }, 'sasl').get();
}

test.each([
  ['with its lifetime as text, and no type', { access_token: 'a', expires_in: '3600' }, 3600],
  ['beside an id token', { access_token: 'a', token_type: 'bearer', expires_in: 300, id_token: 'x.y.z' }, 300],
  ['with its lifetime in its claims alone', { access_token: makeIssuer().jwt(7200) }, 7200],
  ['with no lifetime at all', { access_token: 'a', expires_in: null }, 60],
])('a token is taken %s', async (_, answer, seconds) => {
  const { value, expiresAt } = await tokenFrom(200, answer);
  expect(value).toBe(answer.access_token);
  expect((expiresAt - Date.now()) / 1000).toBeCloseTo(seconds, -2);
});

test.each([
  [200, '<html>Sign in</html>', /holds no access token/],
  [200, { access_token: 'a\x01b' }, /holds no access token/],
  [200, 'x'.repeat(2 << 20), /longer than/],
  [204, '', /holds no access token/],
  [404, '', /HTTP 404/],
  [429, { error: 'slow_down' }, /HTTP 429/],
])('answer %# of a token endpoint, with status %i, is an outage', async (status, body, pattern) => {
  const error = await tokenFrom(status, body).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TokenUnavailable);
  expect(error.message).toMatch(pattern);
});

test('a redirect does not take the secret elsewhere, and a refusal is not quoted', async () => {
  let requests = 0;
  const location = await serveHttp((_request, _form, response) => response.end(String(requests++)));
  await expect(tokenFrom(307, '', { location })).rejects.toThrow(/HTTP 307/);
  expect(requests).toBe(0);
  await expect(tokenFrom(400, { error: CLIENT.clientSecret })).rejects.toThrow(
    /refused the client \(HTTP 400\)\. Check/,
  );
});

test('a token is shared, renewed at half of its life, and kept while its issuer fails or hangs', async () => {
  vi.useFakeTimers({ now: 0, toFake: ['Date', 'performance', 'setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  let issued = 0;
  const succeed = async () => ({ value: `token ${++issued}`, lifetime: 100_000 });
  const issue = vi.fn(succeed);
  const log = { warn: vi.fn() };
  const tokens = new TokenCache(issue);
  const valueAt = async (time) => {
    vi.advanceTimersByTime(time - Date.now());
    return (await tokens.get(log)).value;
  };
  expect(await Promise.all([valueAt(0), valueAt(0), valueAt(0)])).toEqual(Array(3).fill('token 1'));
  expect(await valueAt(49_999)).toBe('token 1');
  expect(await valueAt(50_000)).toBe('token 2');

  issue.mockClear().mockRejectedValue(new TokenUnavailable('it is away', 'Wait'));
  for (const time of [100_000, 100_001, 149_000]) expect(await valueAt(time)).toBe('token 2');
  expect(issue).toHaveBeenCalledTimes(2);
  expect(log.warn.mock.calls).toEqual([
    [expect.stringMatching(/it is away.* until it expires/), { expires: '1970-01-01T00:02:30.000Z' }],
  ]);
  await expect(valueAt(150_000)).rejects.toThrow('it is away');

  issue.mockImplementation(succeed);
  expect(await valueAt(151_000)).toBe('token 3');
  tokens.discard(await tokens.get());
  expect(await valueAt(151_000)).toBe('token 4');

  issue.mockReturnValue(new Promise(() => {}));
  const waiting = valueAt(210_000);
  vi.advanceTimersByTime(2000);
  expect(await waiting).toBe('token 4');
});
