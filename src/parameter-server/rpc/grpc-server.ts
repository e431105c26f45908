import type { Http2Server } from 'node:http2';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { promisify } from 'node:util';
import { type Metadata, Server, ServerCredentials, type ServerDuplexStream, status } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { checkServerTls, isSameSecret } from '../../base/access.js';
import { failure, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { rateLimited } from '../../base/rate-limited.js';
import type { Security } from '../../base/secrets.js';
import { Unpacker } from './filters.js';
import type { Reply, Request } from './generated/shard.js';
import { CHANNEL_OPTIONS, EXCHANGE, PROTOCOL_HEADER, SERVICE_NAME, WINDOW_BYTES } from './grpc-service.js';
import { Heartbeats, type StreamHeartbeat } from './heartbeats.js';
import { PROTOCOL_VERSION, type Responder } from './link.js';

const MAX_STREAMS = 4096;
/** For the key caches of all streams together. */
const KEY_CACHE_BYTES = 512 << 20;

export interface ShardServer {
  /** With the port that was chosen, where 0 was asked for. */
  address: string;
  close(): void;
}

export const hasToken = (metadata: Metadata, token: string | undefined): boolean =>
  !token || isSameSecret(String(metadata.get('authorization')[0] ?? ''), `Bearer ${token}`);

export function checkCaller(
  call: { metadata: Metadata },
  token: string | undefined,
): { code: status; details: string } | undefined {
  if (!hasToken(call.metadata, token)) return { code: status.UNAUTHENTICATED, details: 'wrong or missing token' };
  const callerVersion = String(call.metadata.get(PROTOCOL_HEADER)[0] ?? 'none').slice(0, 10);
  if (callerVersion === String(PROTOCOL_VERSION)) return undefined;
  const details = `it uses protocol version ${PROTOCOL_VERSION}, but the caller's version is ${callerVersion}. Run the same release of Freshet in every process.`;
  return { code: status.FAILED_PRECONDITION, details };
}

async function answer(request: Request, responder: Responder, unpacker: Unpacker): Promise<Reply> {
  const { packed } = request;
  if (!packed) return responder.respond(request);
  let plain: Request | undefined;
  try {
    plain = unpacker.unpack(packed);
  } catch (error) {
    return { refusal: { code: 'INVALID', message: messageOf(error) } };
  }
  return plain ? unpacker.pack(await responder.respond(plain), packed) : { resend: {} };
}

/** Takes the next request only once the last reply has room, so a caller that does not read cannot fill memory. */
async function exchange(
  call: ServerDuplexStream<Request, Reply>,
  responder: Responder,
  unpacker: Unpacker,
  pulse: StreamHeartbeat,
): Promise<void> {
  let pulledKeys: Uint8Array | undefined;
  for await (const request of call.iterator({ destroyOnReturn: false }) as AsyncIterable<Request>) {
    if (request.echo) {
      pulse.isEchoed = true;
      continue;
    }
    if (request.push?.keysAsPulled && pulledKeys) request.push.keys = pulledKeys;
    if (request.push || request.pull?.learning) pulledKeys = request.pull?.keys;
    pulse.isAnswering = true;
    const reply = await answer(request, responder, unpacker);
    pulse.isAnswering = false;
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
  checkServerTls(tls);
  const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
  return ServerCredentials.createSsl(ca ? Buffer.from(ca) : null, [pair], Boolean(ca));
}

/** Hears of a caller that was turned away. */
export type OnRefused = (caller: string, reason: string) => void;

export function refusalLog(log: Log | undefined): OnRefused {
  const warn = rateLimited((line) => log?.warn(line));
  return (caller, reason) => warn(`Refused a caller at ${caller}: ${reason}`);
}

/** As grpc-js writes a call's peer. */
const addressOf = (socket: Socket): string => `${socket.remoteAddress}:${socket.remotePort}`;

function reportFailedHandshakes(http2: Http2Server, onRefused: OnRefused): void {
  // A socket that has failed no longer knows its peer.
  const addresses = new WeakMap<Socket, string>();
  http2.prependListener('connection', (socket: Socket) => addresses.set(socket, addressOf(socket)));
  http2.on('tlsClientError', (error: NodeJS.ErrnoException, socket: TLSSocket & { _parent: Socket }) => {
    const cause = String(socket.authorizationError ?? error.code);
    // A probe that only opens the port and hangs up was not refused.
    if (cause === 'ECONNRESET') return;
    onRefused(addresses.get(socket._parent) ?? 'an unknown address', `the TLS handshake failed (${cause})`);
  });
}

/**
 * grpc-js has no setting for a server's window, and does not tell of failed handshakes. This reaches the HTTP/2 servers that
 * one of its servers makes, and changes no other.
 */
export function createServer(onRefused: OnRefused, onSocket?: (socket: Socket) => void): Server {
  const server = new Server(CHANNEL_OPTIONS);
  const inside = server as unknown as { createHttp2Server(credentials: ServerCredentials): Http2Server };
  const create = inside.createHttp2Server?.bind(server);
  inside.createHttp2Server = (credentials) => {
    const http2 = create(credentials);
    http2.updateSettings({ initialWindowSize: WINDOW_BYTES });
    reportFailedHandshakes(http2, onRefused);
    if (onSocket) http2.on('connection', onSocket);
    return http2.on('session', (session) => session.setLocalWindowSize(WINDOW_BYTES));
  };
  return server;
}

/** Starts a server, and gives its address with the port that was chosen. `setting` names the address in errors. */
export async function bindGrpc(server: Server, address: string, security: Security, setting: string): Promise<string> {
  const credentials = credentialsOf(security);
  try {
    return address.replace(/\d+$/, String(await promisify(server.bindAsync.bind(server))(address, credentials)));
  } catch (error) {
    throw failure(
      `Cannot listen on ${address}: ${messageOf(error)}. Free the port, or choose another with ${setting}.`,
      error,
    );
  }
}

/** Serves a shard, with gRPC's standard health service beside it. `connect` is given each caller's address. */
export async function serveGrpc(
  address: string,
  security: Security,
  connect: (caller: string) => Responder,
  { log, keyCacheBytes = KEY_CACHE_BYTES }: { log?: Log; keyCacheBytes?: number } = {},
): Promise<ShardServer> {
  const allowance = { bytes: keyCacheBytes };
  const onRefused = refusalLog(log);
  const sockets = new Map<string, Socket>();
  const server = createServer(onRefused, (socket) => {
    const caller = addressOf(socket);
    sockets.set(caller, socket);
    socket.once('close', () => sockets.delete(caller));
  });
  const heartbeats = new Heartbeats();
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  let streams = 0;
  server.addService(
    { exchange: EXCHANGE },
    {
      exchange(call: ServerDuplexStream<Request, Reply>): void {
        const refusal =
          streams >= MAX_STREAMS
            ? { code: status.RESOURCE_EXHAUSTED, details: `more than ${MAX_STREAMS} streams` }
            : checkCaller(call, security.token);
        if (refusal) {
          onRefused(call.getPeer(), refusal.details);
          call.emit('error', refusal);
          return;
        }
        const responder = connect(call.getPeer());
        const unpacker = new Unpacker(allowance);
        const pulse = heartbeats.start(call, sockets.get(call.getPeer()));
        streams++;
        exchange(call, responder, unpacker, pulse)
          .catch((error: unknown) => call.emit('error', { code: status.INTERNAL, details: messageOf(error) }))
          .finally(() => {
            streams--;
            pulse.stop();
            unpacker.close();
            responder.close();
          });
      },
    },
  );
  const close = (): void => {
    heartbeats.close();
    server.forceShutdown();
  };
  return { address: await bindGrpc(server, address, security, '--listen'), close };
}
