import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { Client, type ClientDuplexStream, credentials, Metadata, type ServiceError, status } from '@grpc/grpc-js';
import { splitAddress } from '../config/address.js';
import { failure, interruption, messageOf, usageError } from '../errors.js';
import { Packer } from './filters.js';
import type { Reply, Request } from './generated/shard.js';
import { CHANNEL_OPTIONS, EXCHANGE, PROTOCOL_HEADER, WINDOW_BYTES } from './grpc-service.js';
import { PROTOCOL_VERSION, type Security, type ShardLink } from './link.js';
import { MessageEncoder } from './message-encoder.js';
import type { Filters, Meter } from './traffic-meter.js';

interface Connection {
  client: Client;
  stream: ClientDuplexStream<Request, Reply>;
  waiting: { request: Request; resolve(reply: Reply): void; reject(error: Error): void }[];
  packer: Packer | undefined;
  /** Those of the last pull for learning, until a push has left them out. */
  pulledKeys?: Uint8Array;
  /** The number of the first request that waits. */
  answered: number;
  /** Refusals still to come for requests that have been sent again. */
  superseded: number;
  /** Runs from each reply to the next, while any is due. */
  silence: NodeJS.Timeout;
}

/** A push need not repeat the keys that the same stream has just pulled. */
function withoutPulledKeys(request: Request, connection: Connection): Request {
  const { pull, push } = request;
  const { pulledKeys } = connection;
  if (pull?.learning) connection.pulledKeys = pull.keys;
  if (!push) return request;
  connection.pulledKeys = undefined;
  return push.keys === pulledKeys
    ? { ...request, push: { ...push, keys: new Uint8Array(0), keysAsPulled: true } }
    : request;
}

/** The link to a shard process: one long stream, opened again by the first call after it breaks. */
export class GrpcLink implements ShardLink {
  private connection: Connection | undefined;

  constructor(
    private readonly address: string,
    private readonly security: Security,
    private readonly timeout: number,
    private readonly filtering?: { filters: Filters; meter: Meter },
  ) {}

  async call(request: Request): Promise<Reply> {
    this.connection ??= this.connect();
    const { connection } = this;
    const { stream, waiting, silence, packer, answered } = connection;
    return new Promise((resolve, reject) => {
      const message =
        packer?.pack(request, (answered + waiting.length) >>> 0) ?? withoutPulledKeys(request, connection);
      if (waiting.push({ request, resolve, reject }) === 1) silence.refresh();
      // The caller's credit bounds what is written before it is answered.
      stream.write(message);
    });
  }

  close(): void {
    if (this.connection) this.drop(this.connection, interruption(`the link to shard ${this.address} was closed`));
  }

  private connect(): Connection {
    const client = createClient(this.address, this.security, 'shards');
    const stream = client.makeBidiStreamRequest(
      EXCHANGE.path,
      new MessageEncoder().request,
      EXCHANGE.responseDeserialize,
      callerMetadata(this.security),
    );
    const silence = setTimeout(() => {
      if (connection.waiting.length > 0) this.drop(connection, interruption(`shard ${this.address} does not answer`));
    }, this.timeout).unref();
    const packer = this.filtering && new Packer(this.filtering.filters, this.filtering.meter);
    const connection: Connection = { client, stream, waiting: [], silence, packer, answered: 0, superseded: 0 };
    stream.on('data', (reply: Reply) => {
      silence.refresh();
      try {
        this.receive(connection, packer?.unpack(reply) ?? reply);
      } catch (error) {
        this.drop(connection, failure(`Shard ${this.address} sent what cannot be read: ${messageOf(error)}.`, error));
      }
    });
    stream.on('error', (error: ServiceError) => this.drop(connection, this.explain(error)));
    stream.on('end', () => this.drop(connection, interruption(`shard ${this.address} closed its stream`)));
    return connection;
  }

  /** A shard that lacks a request's keys refuses it and all behind it, so they are sent again in their order. */
  private receive(connection: Connection, reply: Reply): void {
    const { stream, waiting, packer, answered } = connection;
    if (!reply.resend || !packer) {
      connection.answered++;
      waiting.shift()?.resolve(reply);
    } else if (connection.superseded > 0) connection.superseded--;
    else {
      connection.superseded = waiting.length - 1;
      for (const [index, { request }] of waiting.entries())
        stream.write(packer.pack(request, (answered + index) >>> 0, true));
    }
  }

  private explain(error: ServiceError): Error {
    const shard = `Shard ${this.address}`;
    if (error.code === status.UNAUTHENTICATED)
      return usageError(`${shard} refused the token. Set shards.token to the shard's own.`);
    if (error.code === status.FAILED_PRECONDITION) return failure(`${shard}: ${error.details}`);
    // The same message would be too large the next time.
    if (error.code === status.RESOURCE_EXHAUSTED && /larger than max/.test(error.details))
      return failure(`${shard} refused a message: ${error.details}. Lower training.batchSize, or use more shards.`);
    if (error.code === status.UNIMPLEMENTED)
      return usageError(`${this.address} is not a Freshet shard. Check the address.`);
    return interruption(`shard ${this.address} is unreachable (${causeOf(error)})`, error);
  }

  private drop(connection: Connection, error: Error): void {
    if (this.connection !== connection) return;
    this.connection = undefined;
    clearTimeout(connection.silence);
    for (const { reject } of connection.waiting.splice(0)) reject(error);
    connection.stream.cancel();
    connection.client.close();
  }
}

/** `section` names the settings in errors. */
export function createClient(address: string, { tls }: Security, section: string): Client {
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
