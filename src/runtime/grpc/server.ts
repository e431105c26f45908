import type { Http2Server } from 'node:http2';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { promisify } from 'node:util';
import { type Metadata, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { checkServerTls, isSameSecret } from '../../base/access.js';
import { failure, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { rateLimited } from '../../base/rate-limited.js';
import type { Security } from '../../base/secrets.js';
import { CHANNEL_OPTIONS, PROTOCOL_HEADER, PROTOCOL_VERSION, WINDOW_BYTES } from './protocol.js';

export const hasToken = (metadata: Metadata, token: string | undefined): boolean =>
  !token || isSameSecret(String(metadata.get('authorization')[0] ?? ''), `Bearer ${token}`);

/** Returns the gRPC error for a caller with the wrong token or protocol version. */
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

function credentialsOf({ tls }: Security): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const { ca, cert = '', key = '' } = tls;
  checkServerTls(tls);
  const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
  return ServerCredentials.createSsl(ca ? Buffer.from(ca) : null, [pair], Boolean(ca));
}

/** Is notified of each caller that is refused. */
export type OnRefused = (caller: string, reason: string) => void;

export function refusalLog(log: Log | undefined): OnRefused {
  const warn = rateLimited((line) => log?.warn(line));
  return (caller, reason) => warn(`Refused a caller at ${caller}: ${reason}`);
}

/** Formats an address as grpc-js does for a call's peer. */
export const addressOf = (socket: Socket): string => `${socket.remoteAddress}:${socket.remotePort}`;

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
 * Creates a server with a large flow-control window, which reports failed TLS handshakes. grpc-js offers neither, so
 * this patches the HTTP/2 servers that this one server creates.
 */
export function createServer(onRefused: OnRefused, onSocket?: (socket: Socket) => void): Server {
  const server = new Server(CHANNEL_OPTIONS);
  const internals = server as unknown as { createHttp2Server(credentials: ServerCredentials): Http2Server };
  const create = internals.createHttp2Server?.bind(server);
  internals.createHttp2Server = (credentials) => {
    const http2 = create(credentials);
    http2.updateSettings({ initialWindowSize: WINDOW_BYTES });
    reportFailedHandshakes(http2, onRefused);
    if (onSocket) http2.on('connection', onSocket);
    return http2.on('session', (session) => session.setLocalWindowSize(WINDOW_BYTES));
  };
  return server;
}

/** Starts a server, and returns its address with the port that was chosen. `setting` names the address in errors. */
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
