import { type Client, type ClientDuplexStream, type ServiceError, status } from '@grpc/grpc-js';
import { failure, interruption, messageOf, usageError } from '../../base/errors.js';
import type { Security } from '../../base/secrets.js';
import { ClientSockets, callerMetadata, causeOf, createClient, probeHealth } from '../../runtime/grpc/client.js';
import { Packer } from './filters.js';
import type { Reply, Request } from './generated/shard.js';
import { EXCHANGE } from './grpc-service.js';
import type { ShardLink } from './link.js';
import { MessageEncoder } from './message-encoder.js';
import type { Filters, TrafficMeter } from './traffic-meter.js';
import { Watchdog } from './watchdog.js';

const ECHO: Request = { boot: '', generation: 0, echo: {} };

interface OpenStream {
  client: Client;
  sockets: ClientSockets;
  watchdog: Watchdog;
  stream: ClientDuplexStream<Request, Reply>;
  waiting: { request: Request; resolve(reply: Reply): void; reject(error: Error): void }[];
  packer: Packer | undefined;
  /** The keys of the last pull for learning, until the next push. */
  pulledKeys?: Uint8Array;
  /** The sequence number of the first unanswered request. */
  answered: number;
  /** The `resend` replies still to come for requests that have already been resent. */
  superseded: number;
  /** Restarts with each reply. It limits a call that the shard has received but never answers. */
  replyTimer: NodeJS.Timeout;
}

/** A push need not repeat the keys that the same stream has just pulled. */
function withoutPulledKeys(request: Request, connection: OpenStream): Request {
  const { pull, push } = request;
  const { pulledKeys } = connection;
  if (pull?.learning) connection.pulledKeys = pull.keys;
  if (!push) return request;
  connection.pulledKeys = undefined;
  return push.keys === pulledKeys
    ? { ...request, push: { ...push, keys: new Uint8Array(0), keysAsPulled: true } }
    : request;
}

/** A connection to a shard process. It uses one long stream, which the first call after a break opens again. */
export class GrpcLink implements ShardLink {
  private connection: OpenStream | undefined;

  constructor(
    private readonly address: string,
    private readonly security: Security,
    private readonly timeout: number,
    private readonly filtering?: { filters: Filters; meter: TrafficMeter },
  ) {}

  async call(request: Request): Promise<Reply> {
    this.connection ??= this.connect();
    const { connection } = this;
    const { stream, waiting, replyTimer, packer, answered } = connection;
    return new Promise((resolve, reject) => {
      const message =
        packer?.pack(request, (answered + waiting.length) >>> 0) ?? withoutPulledKeys(request, connection);
      waiting.push({ request, resolve, reject });
      if (waiting.length === 1) replyTimer.refresh();
      // The caller's credit bounds what is written before it is answered.
      stream.write(message);
    });
  }

  close(): void {
    if (this.connection) this.drop(this.connection, interruption(`the link to shard ${this.address} was closed`));
  }

  private connect(): OpenStream {
    const { address, security } = this;
    const sockets = new ClientSockets();
    const client = createClient(address, security, 'shards', sockets);
    const stream = client.makeBidiStreamRequest(
      EXCHANGE.path,
      new MessageEncoder().request,
      EXCHANGE.responseDeserialize,
      callerMetadata(security),
    );
    const replyTimer = setTimeout(() => {
      if (connection.waiting.length > 0) this.drop(connection, interruption(`shard ${this.address} does not answer`));
    }, this.timeout).unref();
    const packer = this.filtering && new Packer(this.filtering.filters, this.filtering.meter);
    const watchdog = new Watchdog({
      bytesRead: () => sockets.bytesRead,
      probe: (signal) => probeHealth(address, security, 'shards', signal),
      abandon: (cause) => this.drop(connection, interruption(`shard ${address} is unreachable (${cause})`)),
    });
    const connection: OpenStream = {
      client,
      sockets,
      watchdog,
      stream,
      waiting: [],
      replyTimer,
      packer,
      answered: 0,
      superseded: 0,
    };
    stream.on('metadata', () => watchdog.recordActivity());
    stream.on('data', (reply: Reply) => {
      if (!reply.heartbeat || reply.heartbeat.hears) watchdog.recordActivity();
      if (reply.heartbeat) {
        if (this.connection === connection && connection.waiting.length === 0) stream.write(ECHO);
        return;
      }
      replyTimer.refresh();
      try {
        this.receive(connection, packer?.unpack(reply) ?? reply);
      } catch (error) {
        this.drop(connection, failure(`Shard ${this.address} sent an unreadable reply: ${messageOf(error)}.`, error));
      }
    });
    stream.on('error', (error: ServiceError) => this.drop(connection, this.explain(error)));
    stream.on('end', () => this.drop(connection, interruption(`shard ${this.address} closed its stream`)));
    return connection;
  }

  /** A shard that is missing a request's keys refuses it and every later request, so they are all resent in order. */
  private receive(connection: OpenStream, reply: Reply): void {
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

  private drop(connection: OpenStream, error: Error): void {
    if (this.connection !== connection) return;
    this.connection = undefined;
    clearTimeout(connection.replyTimer);
    connection.watchdog.stop();
    for (const { reject } of connection.waiting.splice(0)) reject(error);
    connection.stream.cancel();
    connection.client.close();
    connection.sockets.destroy();
  }
}
