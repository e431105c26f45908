import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';

/** A record in Confluent's wire format: a zero byte, the schema's id, and the parts (for Protobuf, the indices first). */
export function framed(id, ...parts) {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(id, 1);
  return Buffer.concat([prefix, ...parts.map((part) => Buffer.from(part))]);
}

/**
 * A loopback server with the reading half of the Confluent schema registry's documented REST API. It stops when the
 * test ends. With `credentials` ("user:password") it asks for basic authentication.
 */
export async function startRegistry({ credentials } = {}) {
  const schemas = [];
  const requests = [];
  let outageStatus: number | undefined;

  function answer(path, authorization) {
    if (outageStatus) return [outageStatus, { error_code: outageStatus, message: 'Unavailable' }];
    if (credentials && authorization !== `Basic ${btoa(credentials)}`)
      return [401, { error_code: 401, message: 'Unauthorized' }];
    const [, id] = /^\/schemas\/ids\/(\d+)$/.exec(path) ?? [];
    if (id) {
      const { schema, schemaType, references } = schemas[Number(id) - 1] ?? {};
      if (!schema) return [404, { error_code: 40403, message: `Schema ${id} not found` }];
      return [200, { schema, schemaType, references }];
    }
    const [, subject, version] = /^\/subjects\/([^/]+)\/versions\/(\d+|latest)$/.exec(path) ?? [];
    if (!subject) return [404, { error_code: 404, message: 'HTTP 404 Not Found' }];
    const versions = schemas.filter((one) => one.subject === decodeURIComponent(subject));
    if (versions.length === 0) return [404, { error_code: 40401, message: 'Subject not found' }];
    const found = versions.at(version === 'latest' ? -1 : Number(version) - 1);
    return found ? [200, found] : [404, { error_code: 40402, message: 'Version not found' }];
  }

  const server = createServer((request, response) => {
    const [path] = request.url.split('?');
    requests.push(path);
    const [status, body] = answer(path, request.headers.authorization);
    response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);

  return {
    url: `http://127.0.0.1:${port}`,
    /** The paths that were asked for. */
    requests,
    /** Adds a subject's next version, and returns its id. As in the real API, the type is left out for Avro. */
    register(subject, schema, { schemaType, references } = {}) {
      const version = schemas.filter((one) => one.subject === subject).length + 1;
      const text = typeof schema === 'string' ? schema : JSON.stringify(schema);
      return schemas.push({ subject, version, id: schemas.length + 1, schema: text, schemaType, references });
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
}
