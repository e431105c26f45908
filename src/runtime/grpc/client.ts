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
 * The sockets of one client. grpc-js closes a connection only politely, so one whose other end is silent would stay open,
 * and it does not say how much has arrived of a message.
 */
export class ClientSockets {
  private readonly open = new Set<Socket>();
  private isDestroyed = false;

  get bytesRead(): number {
    return [...this.open].reduce((sum, socket) => sum + socket.bytesRead, 0);
  }

  /** A channel hands each socket to its credentials, to be secured. This changes only the object that it is given. */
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

/** Each client resolves its address anew. `section` names the settings in errors. */
export function createClient(address: string, { tls }: Security, section: string, sockets?: ClientSockets): Client {
  const pem = (text: string | undefined): Buffer | null => (text ? Buffer.from(text) : null);
  const expected = tls?.serverName ?? splitAddress(address)?.host ?? '';
  // The handshake may not name an IP address. It gets a placeholder, and the certificate is still checked for the address.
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
      // A connection of its own: a new one has no back-off to wait out, and each has its own flow-control window.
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

/** Whether the shard at an address passes gRPC's health check, on a connection that is made for it. */
export async function probeHealth(
  address: string,
  security: Security,
  section: string,
  signal: AbortSignal,
): Promise<boolean> {
  const sockets = new ClientSockets();
  const client = createClient(address, security, section, sockets);
  const asItIs = (bytes: Buffer): Buffer => bytes;
  const answered = new Promise<boolean>((resolve) => {
    const options = { deadline: Date.now() + PROBE_MS };
    client.makeUnaryRequest(HEALTH_CHECK, asItIs, asItIs, Buffer.alloc(0), options, (error) => resolve(!error));
  });
  const isThere = await unlessAborted(answered, signal);
  client.close();
  sockets.destroy();
  return isThere === true;
}
