// What stands around a broker that takes tokens: an issuer, its token endpoint, and a proxy that sees each login.
import { createHash, createHmac, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createConnection, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export const CLIENT = { clientId: 'freshet-trainer', clientSecret: 'open sesame:+/%&=~é-_.' };
export const AUDIENCE = 'kafka';

/** Signs JWTs. A broker verifies them with `jwks`. */
export function makeIssuer() {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  return {
    jwks: { keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'only', alg: 'RS256', use: 'sig' }] },
    /** It lasts for at least this many seconds. */
    jwt(seconds, claims = {}) {
      const now = Date.now() / 1000;
      const payload = { sub: 'trainer', aud: AUDIENCE, iat: Math.floor(now), exp: Math.ceil(now + seconds), ...claims };
      const signed = `${encode({ alg: 'RS256', kid: 'only' })}.${encode({ ...payload, jti: randomUUID() })}`;
      return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
    },
  };
}

/** Serves HTTP on loopback for the length of a test, or HTTPS with a certificate. It gives the origin. */
export async function serveHttp(handle, certificate?) {
  const listener = async (request, response) => handle(request, new URLSearchParams(await text(request)), response);
  const server = certificate
    ? createHttpsServer({ cert: readFileSync(certificate.cert), key: readFileSync(certificate.key) }, listener)
    : createHttpServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `${certificate ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
}

/** A token endpoint by RFC 6749, section 4.4. A test may change its fields while it runs. */
export async function startTokenEndpoint(issuer, { seconds = 600, certificate } = {}) {
  const endpoint = {
    url: '',
    seconds,
    isDown: false,
    secret: CLIENT.clientSecret,
    requests: [],
    tokens: [],
  };
  const origin = await serveHttp((request, form, response) => {
    const answer = (status, body) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    const { authorization } = request.headers;
    endpoint.requests.push({ ...Object.fromEntries(form), authorization });
    if (endpoint.isDown) return answer(503, {});
    const [id, secret] = authorization
      ? atob(authorization.replace('Basic ', '')).split(':').map(decodeURIComponent)
      : [form.get('client_id'), form.get('client_secret')];
    if (request.method !== 'POST' || form.get('grant_type') !== 'client_credentials')
      return answer(400, { error: 'unsupported_grant_type' });
    // A careless server, which quotes what it was sent.
    if (id !== CLIENT.clientId || secret !== endpoint.secret)
      return answer(401, { error: 'invalid_client', error_description: `${secret} is wrong` });
    const token = issuer.jwt(endpoint.seconds, { aud: form.get('audience') ?? AUDIENCE });
    endpoint.tokens.push(token);
    answer(200, { access_token: token, token_type: 'Bearer', expires_in: endpoint.seconds });
  }, certificate);
  endpoint.url = `${origin}/token`;
  return endpoint;
}

export const API = { produce: 0, fetch: 1, heartbeat: 12, saslAuthenticate: 36 };

function withSize(bytes) {
  const size = Buffer.alloc(4);
  size.writeInt32BE(bytes.length);
  return Buffer.concat([size, bytes]);
}

/**
 * Forwards to a broker, and notes for each connection its logins and the keys of its requests. `exchange` may put
 * another token in place of the client's.
 */
export async function startLoginProxy(port, broker, exchange = (token) => token) {
  const connections = [];
  const [host, brokerPort] = broker.split(':');
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = createConnection(Number(brokerPort), host).setNoDelay();
    const seen = { client, logins: [], apis: new Set() };
    connections.push(seen);
    const forward = (request) => {
      const api = request.readInt16BE(0);
      seen.apis.add(api);
      if (api !== API.saslAuthenticate) return request;
      // The header ends with the client id, and the body is one field of bytes.
      const header = request.subarray(0, 10 + request.readInt16BE(8));
      const message = request.toString('utf8', header.length + 4);
      const [, token] = /auth=Bearer ([!-~]+)/.exec(message);
      seen.logins.push({ message, token });
      return Buffer.concat([header, withSize(Buffer.from(message.replace(token, exchange(token))))]);
    };
    let unread = Buffer.alloc(0);
    client.on('data', (data) => {
      unread = Buffer.concat([unread, data]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readInt32BE(0)) {
        const end = 4 + unread.readInt32BE(0);
        upstream.write(withSize(forward(unread.subarray(4, end))));
        unread = unread.subarray(end);
      }
    });
    upstream.pipe(client);
    client.on('error', () => {}).on('close', () => upstream.destroy());
    upstream.on('error', () => client.destroy());
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(async () => {
    for (const { client } of connections) client.destroy();
    await once(server.close(), 'close');
  });
  return connections;
}

/** Whether an MSK token is a URL that this secret key has presigned, worked by hand from the steps of Signature Version 4. */
export function isSignedWith(url, secretKey, region) {
  const sha256 = (data) => createHash('sha256').update(data).digest('hex');
  const hmac = (key, data) => createHmac('sha256', key).update(data).digest();
  const query = [...url.searchParams]
    .filter(([name]) => name !== 'X-Amz-Signature' && name !== 'User-Agent')
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .sort()
    .join('&');
  const request = ['GET', '/', query, `host:kafka.${region}.amazonaws.com`, '', 'host', sha256('')].join('\n');
  const time = url.searchParams.get('X-Amz-Date');
  const scope = [time.slice(0, 8), region, 'kafka-cluster', 'aws4_request'];
  const key = scope.reduce(hmac, `AWS4${secretKey}`);
  const signature = hmac(key, ['AWS4-HMAC-SHA256', time, scope.join('/'), sha256(request)].join('\n'));
  return signature.toString('hex') === url.searchParams.get('X-Amz-Signature');
}
