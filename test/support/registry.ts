import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text as bodyOf } from 'node:stream/consumers';
import protobuf from 'protobufjs';
import { onTestFinished } from 'vitest';

/** A record in Confluent's wire format: a zero byte, the schema's id, and the parts (for Protobuf, the indexes first). */
export function framed(id, ...parts) {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(id, 1);
  return Buffer.concat([prefix, ...parts.map((part) => Buffer.from(part))]);
}

/** Binary records as a file holds them, each after its length. */
export const prefixed = (records) =>
  Buffer.concat(records.map((record) => protobuf.Writer.create().bytes(record).finish()));

const contextOf = (subject) => /^:\.[^:]*:/.exec(subject)?.[0] ?? '';
const notFound = (code) => [404, { error_code: code, message: 'Not found' }];

/**
 * A loopback server that answers as Confluent's schema registry does, for what a real one here cannot do: GUIDs, contexts,
 * access control and faults. It stops when the test ends. `authorization` is the header that it asks for, and with
 * `certificates` it speaks TLS and asks for the client's.
 */
export async function startRegistry({ authorization, certificates } = {}) {
  const schemas = [];
  let outageStatus: number | undefined;

  function register(subject, schema, { schemaType, references, ...rest } = {}) {
    const text = typeof schema === 'string' ? schema : JSON.stringify(schema);
    const version = schemas.filter((one) => one.subject === subject).length + 1;
    // Each context counts its own ids.
    const id = schemas.filter((one) => contextOf(one.subject) === contextOf(subject)).length + 1;
    const digest = createHash('md5').update(text).digest('hex');
    const guid = digest.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    schemas.push({ subject, version, id, guid, schema: text, schemaType, references, ...rest });
    return schemas.at(-1);
  }

  /** The subject's own schema in any context, or else that of the default context. */
  function byId(id, subject) {
    const candidates = schemas.filter((one) => one.id === id && !registry.lagging.has(id));
    const own = candidates.find((one) => one.subject.slice(contextOf(one.subject).length) === subject);
    return own ?? candidates.find((one) => contextOf(one.subject) === '');
  }

  function answer({ method, headers }, { pathname, searchParams }, body) {
    if (outageStatus) return [outageStatus, { error_code: outageStatus, message: 'Unavailable' }];
    if (registry.authorization && headers.authorization !== registry.authorization)
      return [401, { error_code: 401, message: `Unauthorized: ${headers.authorization}` }];
    const [, kind, name, key, version] = pathname.split('/').map(decodeURIComponent);
    if (kind === 'schemas') {
      const subject = searchParams.get('subject');
      const found = name === 'ids' ? byId(Number(key), subject) : schemas.find(({ guid }) => guid === key);
      if (registry.denies?.(found, subject)) return [403, { error_code: 40301, message: 'Denied' }];
      const maxId = searchParams.get('fetchMaxId') === 'true' ? Math.max(...schemas.map(({ id }) => id)) : undefined;
      return found ? [200, { ...found, maxId }] : notFound(40403);
    }
    if (kind !== 'subjects') return notFound(404);
    const versions = schemas.filter((one) => one.subject === name);
    if (method === 'POST') {
      const { schema, schemaType, references } = JSON.parse(body);
      const known = versions.find((one) => one.schema === schema);
      if (known || key !== 'versions') return known ? [200, known] : notFound(40403);
      return [200, register(name, schema, { schemaType, references })];
    }
    if (versions.length === 0) return notFound(40401);
    const found = versions.at(version === 'latest' ? -1 : Number(version) - 1);
    return found ? [200, found] : notFound(40402);
  }

  async function serve(request, response) {
    const url = new URL(request.url, registry.url);
    registry.requests.push({ path: url.pathname, subject: url.searchParams.get('subject'), headers: request.headers });
    const [status, body] = answer(request, url, await bodyOf(request));
    response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body));
  }

  const tls = certificates && {
    ca: readFileSync(certificates.ca),
    cert: readFileSync(certificates.server.cert),
    key: readFileSync(certificates.server.key),
    requestCert: true,
  };
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);

  const registry = {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`,
    authorization,
    requests: [],
    /** Ids that it has given out but does not show yet, like a replica that lags. */
    lagging: new Set(),
    /** Set it to a function of the schema that was found and the subject that was asked for, to answer 403. */
    denies: undefined,
    /** Adds a subject's next version, and returns its id. As in the real API, the type is left out for Avro. */
    register: (subject, schema, options?) => register(subject, schema, options).id,
    /** What names a schema by its GUID, in a header or before a value. */
    guidOf(id) {
      const { guid } = schemas.find((one) => one.id === id);
      return Buffer.from(`01${guid.replaceAll('-', '')}`, 'hex');
    },
    /** Refuses connections; or with a status, answers every request with it. */
    async goDown(status?) {
      outageStatus = status;
      if (!status) await close();
    },
    async comeBack() {
      outageStatus = undefined;
      if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
    },
  };
  return registry;
}
