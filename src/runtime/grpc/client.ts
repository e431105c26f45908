import { isIP, type Socket } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { type ChannelCredentials, Client, credentials, Metadata, type ServiceError } from '@grpc/grpc-js';
import { splitAddress } from '../../base/address.js';
import { messageOf, usageError } from '../../base/errors.js';
import type { Security } from '../../base/secrets.js';
import { unlessAborted } from '../../base/waiting.js';
import { CHANNEL_OPTIONS, PROTOCOL_HEADER, PROTOCOL_VERSION, WINDOW_BYTES } from './protocol.js';

const HEALTH_CHECK = '/grpc.health.v1.Health/Check';
const PROBE_MS = 3000;

/**
 * Tracks one client's sockets. grpc-js only closes a connection gracefully, so one with a silent peer would stay open.
 * It also does not report how much of a message has arrived.
 */
export class ClientSockets {
  private readonly open = new Set<Socket>();
  private isDestroyed = false;

  get bytesRead(): number {
    return [...this.open].reduce((sum, socket) => sum + socket.bytesRead, 0);
  }

  /** Intercepts the sockets that a channel passes to its credentials. It patches only the given object. */
  collectFrom(channel: ChannelCredentials): void {
    const createConnector = channel._createSecureConnector.bind(channel);
    channel._createSecureConnector = (...settings) => {
      const connector = createConnector(...settings);
      const connect = connector.connect.bind(connector);
      connector.connect = (socket) => {
        if (this.isDestroyed) {
          socket.destroy();
          return Promise.reject(new Error('the client is closed'));
        }
        this.open.add(socket);
        socket.once('close', () => this.open.delete(socket));
        return connect(socket);
      };
      return connector;
    };
  }

  destroy(): void {
    this.isDestroyed = true;
    for (const socket of this.open) socket.destroy();
  }
}

/** Each client resolves its address again. `section` names the settings in errors. */
export function createClient(address: string, { tls }: Security, section: string, sockets?: ClientSockets): Client {
  const pem = (text: string | undefined): Buffer | null => (text ? Buffer.from(text) : null);
  const expected = tls?.serverName ?? splitAddress(address)?.host ?? '';
  // TLS does not allow an IP address as the server name. A placeholder is sent, and the certificate is still checked
  // for the address.
  const announced = isIP(expected) ? 'freshet-shard' : expected;
  try {
    const channel = tls
      ? credentials.createSsl(pem(tls.ca), pem(tls.key), pem(tls.cert), {
          checkServerIdentity: (_, certificate) => checkServerIdentity(expected, certificate),
        })
      : credentials.createInsecure();
    sockets?.collectFrom(channel);
    return new Client(address, channel, {
      ...CHANNEL_OPTIONS,
      'grpc.enable_http_proxy': 0,
      'grpc.enable_retries': 0,
      'grpc.service_config_disable_resolution': 1,
      // A private connection has no earlier backoff to wait for, and has its own flow-control window.
      'grpc.use_local_subchannel_pool': 1,
      'grpc-node.flow_control_window': WINDOW_BYTES,
      ...(tls && { 'grpc.ssl_target_name_override': announced, 'grpc.default_authority': announced }),
    });
  } catch (error) {
    throw usageError(`${section}.tls: ${messageOf(error)}. Give PEM files, and cert and key together.`, error);
  }
}

export function callerMetadata({ token }: Security): Metadata {
  const metadata = new Metadata();
  metadata.set(PROTOCOL_HEADER, String(PROTOCOL_VERSION));
  if (token) metadata.set('authorization', `Bearer ${token}`);
  return metadata;
}

export const causeOf = ({ details }: ServiceError): string =>
  details.replace(/^No connection established\. Last error: (Error: )?|\.? ?Resolution note:.*$/gs, '').trim();

/** Returns whether the server at an address passes gRPC's health check, on a new connection. */
export async function probeHealth(
  address: string,
  security: Security,
  section: string,
  signal: AbortSignal,
): Promise<boolean> {
  const sockets = new ClientSockets();
  const client = createClient(address, security, section, sockets);
  const unchanged = (bytes: Buffer): Buffer => bytes;
  const answered = new Promise<boolean>((resolve) => {
    const options = { deadline: Date.now() + PROBE_MS };
    client.makeUnaryRequest(HEALTH_CHECK, unchanged, unchanged, Buffer.alloc(0), options, (error) => resolve(!error));
  });
  const isHealthy = await unlessAborted(answered, signal);
  client.close();
  sockets.destroy();
  return isHealthy === true;
}
