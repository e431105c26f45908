import Fastify, { type FastifyInstance } from 'fastify';
import { checkServerTls, isSameSecret } from '../base/access.js';
import { DEFAULT_ADDRESS, splitAddress } from '../base/address.js';
import { failure, messageOf } from '../base/errors.js';
import type { Security } from '../base/secrets.js';
import { ARRIVAL_MS } from './service.js';

const SPARE_CONNECTIONS = 4096;

export interface HttpOptions {
  /** Without an address, the listener takes the default port, or any free port if that one is in use. */
  listen: string | undefined;
  /** The name of the address's setting, for errors. */
  setting: string;
  security: Security;
  /** The routes that need no token. */
  openRoutes: string[];
  /** If set, every other route is refused with this message. */
  closedBecause?: string;
  maxConcurrent: number;
  /** The most milliseconds that a request may take. */
  timeout: number;
  onUnauthorized(route: string | undefined): void;
}

export interface HttpListener {
  url: string;
  close(): Promise<void>;
}

/** Extracts a bearer token, or the password of basic authentication, which is how a browser can send the token. */
export function tokenIn(authorization = ''): string {
  const [, scheme, credentials = ''] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== 'basic') return credentials;
  return Buffer.from(credentials, 'base64')
    .toString()
    .replace(/^[^:]*:/, '');
}

const PAGE_HEADERS = { 'content-type': 'text/html; charset=utf-8', 'content-security-policy': "default-src 'none'" };

/** The page that a browser shows if its user cancels the password prompt, or if the address is closed. */
function refusalPage(closedBecause: string | undefined): string {
  const title = closedBecause ? 'This address is closed' : 'The token is wrong or missing';
  const advice = closedBecause
    ? closedBecause.replaceAll('&', '&amp;').replaceAll('<', '&lt;')
    : '<a href="">Try again</a>, with any user name, and the token of serving.token as the password.';
  return `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${title} · Freshet</title>
<h1>${title}</h1>
<p>${advice}</p>
</html>
`;
}

const withoutSchemas = () => (): never => {
  throw new Error('a route has a schema, and there is no compiler for it');
};

export async function listenHttp(
  options: HttpOptions,
  addRoutes: (app: FastifyInstance) => unknown,
): Promise<HttpListener> {
  const { listen, setting, security, openRoutes, closedBecause } = options;
  const { tls, token } = security;
  if (tls) checkServerTls(tls);
  const app = Fastify({
    forceCloseConnections: true,
    requestTimeout: ARRIVAL_MS,
    // A caller that stops reading its answer must not hold its concurrency slot for ever.
    connectionTimeout: Math.max(75_000, 2 * options.timeout),
    bodyLimit: 1024,
    // No route has a schema, and loading the compilers for them would take as long as Fastify itself.
    schemaController: { compilersFactory: { buildValidator: withoutSchemas, buildSerializer: withoutSchemas } },
    // Node looks for overdue requests only every 30 s by default, and each holds a slot meanwhile.
    ...(tls
      ? { https: { ...tls, requestCert: Boolean(tls.ca), connectionsCheckingInterval: 1000 } }
      : { http: { connectionsCheckingInterval: 1000 } }),
  }) as unknown as FastifyInstance;
  app.server.headersTimeout = ARRIVAL_MS;
  app.server.maxConnections = options.maxConcurrent + SPARE_CONNECTIONS;
  if (token || closedBecause) {
    app.addHook('onRequest', ({ routeOptions: { url }, headers }, reply, done) => {
      if (openRoutes.includes(url ?? '')) return done();
      if (token && isSameSecret(tokenIn(headers.authorization), token)) return done();
      options.onUnauthorized(url);
      if (token) reply.header('www-authenticate', ['Bearer', 'Basic realm="freshet"']);
      const message = closedBecause ?? 'The token is wrong or missing. Send the header "Authorization: Bearer TOKEN".';
      reply.code(token ? 401 : 403);
      if (headers.accept?.includes('text/html')) reply.headers(PAGE_HEADERS).send(refusalPage(closedBecause));
      else reply.send({ error: { code: 'unauthorized', message } });
    });
  }
  app.setNotFoundHandler(({ method, url }, reply) => {
    const other = method === 'POST' ? 'GET' : 'POST';
    if (app.hasRoute({ method: other, url: url.split('?')[0] }))
      return reply
        .code(405)
        .header('allow', other)
        .send({ error: { code: 'invalid', message: `Use ${other} here.` } });
    return reply.code(404).send({ error: { code: 'invalid', message: 'There is no such route. See /openapi.json.' } });
  });
  await addRoutes(app);
  try {
    const url = await app
      .listen({ ...splitAddress(listen ?? DEFAULT_ADDRESS) })
      .catch((error: NodeJS.ErrnoException) => {
        if (listen || error.code !== 'EADDRINUSE') throw error;
        return app.listen({ ...splitAddress(DEFAULT_ADDRESS), port: 0 });
      });
    return { url, close: () => app.close() };
  } catch (error) {
    throw failure(
      `Cannot listen on ${listen}: ${messageOf(error)}. Free the port, or set ${setting} to another.`,
      error,
    );
  }
}
