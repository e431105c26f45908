import { createHash, timingSafeEqual, X509Certificate } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { promisify } from 'node:util';
import {
  logVerbosity,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  setLogVerbosity,
  status,
} from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { splitAddress } from '../config/values.js';
import { failure, messageOf, usageError } from '../errors.js';
import type { Reply, Request } from './generated/shard.js';
import { CHANNEL_OPTIONS, EXCHANGE, PROTOCOL_HEADER, SERVICE_NAME } from './grpc-service.js';
import { PROTOCOL_VERSION, type Responder, type Security } from './link.js';

const MAX_STREAMS = 4096;

export interface ShardServer {
  /** With the port that was chosen, where 0 was asked for. */
  address: string;
  close(): void;
}

export function isLoopback(address: string): boolean {
  const host = splitAddress(address)?.host ?? '';
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

function objection(
  call: ServerDuplexStream<Request, Reply>,
  token: string | undefined,
): { code: status; details: string } | undefined {
  const header = (name: string): string => String(call.metadata.get(name)[0] ?? '');
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  if (token && !timingSafeEqual(digest(header('authorization')), digest(`Bearer ${token}`))) {
    return { code: status.UNAUTHENTICATED, details: 'wrong or missing token' };
  }
  if (header(PROTOCOL_HEADER) === String(PROTOCOL_VERSION)) return undefined;
  const details = `it speaks protocol ${PROTOCOL_VERSION}, and the caller ${header(PROTOCOL_HEADER).slice(0, 10) || 'names none'}. Run one release on shards and trainers.`;
  return { code: status.FAILED_PRECONDITION, details };
}

/** Takes the next request only once the last reply has room, so a caller that does not read cannot fill memory. */
async function exchange(call: ServerDuplexStream<Request, Reply>, responder: Responder): Promise<void> {
  for await (const request of call.iterator({ destroyOnReturn: false }) as AsyncIterable<Request>) {
    const reply = await responder.respond(request);
    if (call.write(reply) || call.destroyed) continue;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        call.off('drain', done).off('close', done);
        resolve();
      };
      call.on('drain', done).on('close', done);
    });
  }
  call.end();
}

function credentialsOf({ tls }: Security): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const { ca, cert = '', key = '' } = tls;
  try {
    createSecureContext({ cert, key });
    if (ca) new X509Certificate(ca);
  } catch (error) {
    throw usageError(
      `The TLS files cannot be used: ${messageOf(error)}. Give PEM files, and the certificate's own key.`,
    );
  }
  const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
  return ServerCredentials.createSsl(ca ? Buffer.from(ca) : null, [pair], Boolean(ca));
}

/** Serves a shard, with gRPC's standard health service beside it. */
export async function serveGrpc(address: string, security: Security, connect: () => Responder): Promise<ShardServer> {
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const credentials = credentialsOf(security);
  const server = new Server(CHANNEL_OPTIONS);
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  let streams = 0;
  server.addService(
    { exchange: EXCHANGE },
    {
      exchange(call: ServerDuplexStream<Request, Reply>): void {
        const refusal =
          streams >= MAX_STREAMS
            ? { code: status.RESOURCE_EXHAUSTED, details: `more than ${MAX_STREAMS} streams` }
            : objection(call, security.token);
        if (refusal) {
          call.emit('error', refusal);
          return;
        }
        const responder = connect();
        streams++;
        exchange(call, responder)
          .catch((error: unknown) => call.emit('error', { code: status.INTERNAL, details: messageOf(error) }))
          .finally(() => {
            streams--;
            responder.close();
          });
      },
    },
  );
  try {
    const port = await promisify(server.bindAsync.bind(server))(address, credentials);
    return { address: address.replace(/\d+$/, String(port)), close: () => server.forceShutdown() };
  } catch (error) {
    throw failure(
      `Cannot listen on ${address}: ${messageOf(error)}. Free the port, or choose another with --listen.`,
      error,
    );
  }
}
