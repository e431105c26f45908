import { setMaxListeners } from 'node:events';
import {
  type Client,
  type MethodDefinition,
  type Server,
  type ServerDuplexStream,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import { failure, interruption, messageOf, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { retry } from '../../base/retry.js';
import type { Security } from '../../base/secrets.js';
import { Notifier, unlessAborted, within } from '../../base/waiting.js';
import { callerMetadata, causeOf, createClient } from '../grpc/client.js';
import { toBuffer } from '../grpc/protocol.js';
import { bindGrpc, checkCaller, createServer, type OnRefused, refusalLog } from '../grpc/server.js';
import { PeerChannel } from './channel.js';
import { type Greeting, Parcel, Receipt } from './generated/peer.js';
import type { Peers } from './peers.js';

const BEATS_PER_TIMEOUT = 6;
/** How long a failing process waits for the other peers to receive its error. */
const FAREWELL_TIMEOUT_MS = 1000;

const LISTEN: MethodDefinition<Receipt, Parcel> = {
  path: '/freshet.peer.v1.Peer/Listen',
  requestStream: true,
  responseStream: true,
  requestSerialize: (receipt) => toBuffer(Receipt.encode(receipt).finish()),
  requestDeserialize: (bytes) => Receipt.decode(bytes),
  responseSerialize: (parcel) => toBuffer(Parcel.encode(parcel).finish()),
  responseDeserialize: (bytes) => Parcel.decode(bytes),
};

export interface MeshOptions {
  addresses: string[];
  index: number;
  listen: string;
  security: Security;
  timeout: number;
  joinTimeout: number;
  job: Greeting['job'];
  log: Log;
}

/** Returns an interruption if the call is worth trying again. */
function explainFailedCall(name: string, error: ServiceError): Error {
  if (error.code === status.UNAUTHENTICATED)
    return usageError(`${name} refused the token. Give every peer the same peers.token.`);
  if (error.code === status.FAILED_PRECONDITION) return usageError(`${name}: ${error.details}`);
  if (error.code === status.UNIMPLEMENTED) return usageError(`${name} is not a Freshet peer. Check peers.addresses.`);
  return interruption(causeOf(error), error);
}

/**
 * Connects peers over gRPC, with a stream from each to every other. After a peer is lost, close the mesh and join a new
 * one.
 */
export class PeerMesh implements Peers {
  readonly index: number;
  readonly count: number;
  private readonly failed = new AbortController();
  readonly lost = this.failed.signal;
  private readonly channels = new Map<number, PeerChannel>();
  private readonly server: Server;
  private readonly onRefused: OnRefused;
  private readonly clients = new Set<Client>();
  private readonly arrivals = new Notifier();
  private heartbeat: NodeJS.Timeout | undefined;
  private closed: Promise<void> | undefined;
  private hasJoined = false;

  constructor(private readonly options: MeshOptions) {
    this.index = options.index;
    this.count = options.addresses.length;
    this.onRefused = refusalLog(options.log);
    this.server = createServer(this.onRefused);
    setMaxListeners(0, this.lost);
    for (const [peer, address] of options.addresses.entries()) {
      const name = `Peer ${peer} (${address})`;
      const reportLoss = (cause: string): void => this.failed.abort(interruption(`${name} is lost: ${cause}`));
      if (peer !== this.index) this.channels.set(peer, new PeerChannel(name, this.lost, reportLoss));
    }
  }

  /** Resolves once every peer is connected in both directions. */
  async join(): Promise<void> {
    const { listen, security, timeout, joinTimeout } = this.options;
    this.server.addService({ listen: LISTEN }, { listen: this.accept.bind(this) });
    await bindGrpc(this.server, listen, security, 'peers.addresses');
    if (this.closed) return this.server.forceShutdown();
    this.heartbeat = setInterval(() => {
      for (const channel of this.channels.values())
        if (channel.beat() > BEATS_PER_TIMEOUT) this.reportLoss(channel, `it has been silent for ${timeout / 1000} s`);
    }, timeout / BEATS_PER_TIMEOUT);
    const connect = async ([peer, channel]: [number, PeerChannel]): Promise<void> => {
      await this.connectTo(peer, channel);
      while (!channel.outgoing) {
        const hasArrival = await within(
          joinTimeout,
          this.arrivals.changed().then(() => true),
        );
        if (!hasArrival)
          throw failure(`${channel.name} answers, but has not called back. Check that it can reach ${listen}.`);
      }
    };
    await unlessAborted(Promise.all([...this.channels].map(connect)), this.lost);
    this.lost.throwIfAborted();
    this.hasJoined = true;
  }

  async send(to: number, message: Uint8Array): Promise<void> {
    return this.channelOf(to).send(message);
  }

  async receive(from: number): Promise<Uint8Array> {
    return this.channelOf(from).receive();
  }

  close(error?: unknown): Promise<void> {
    this.closed ??= this.leave(error ?? this.lost.reason);
    return this.closed;
  }

  private async leave(error: unknown): Promise<void> {
    if (error) this.failed.abort(error);
    const farewell = error ? messageOf(error).slice(0, 2000) || 'it failed' : '';
    const sent = Promise.all([...this.channels.values()].map((channel) => channel.sendFarewell(farewell)));
    // A receiver disconnects once it has read the farewell, and the server shuts down when all have.
    const delivered = sent.then(() => new Promise((resolve) => this.server.tryShutdown(resolve)));
    if (error) await within(FAREWELL_TIMEOUT_MS, delivered);
    else await unlessAborted(within(10 * this.options.timeout, delivered), this.lost);
    this.failed.abort(interruption('The connections to the peers were closed'));
    this.arrivals.notify();
    clearInterval(this.heartbeat);
    this.server.forceShutdown();
    for (const channel of this.channels.values()) channel.incoming?.cancel();
    for (const client of this.clients) client.close();
  }

  private channelOf(peer: number): PeerChannel {
    const channel = this.channels.get(peer);
    if (!channel) throw new RangeError(`There is no other peer ${peer}`);
    return channel;
  }

  private reportLoss({ name, hasFinished }: PeerChannel, cause: string): void {
    if (!hasFinished) this.failed.abort(interruption(`${name} is lost: ${cause}`));
  }

  private async connectTo(peer: number, channel: PeerChannel): Promise<void> {
    const { joinTimeout, log } = this.options;
    const { name } = channel;
    const connect = async (): Promise<void> => {
      this.lost.throwIfAborted();
      const error = await this.call(peer, channel);
      if (error) throw explainFailedCall(name, error);
    };
    await retry(connect, {
      timeout: joinTimeout,
      signal: this.lost,
      report: () => log.info(`Waiting for ${name.replace('P', 'p')}`),
      giveUp: (error) =>
        failure(
          `${name} is unreachable after ${joinTimeout / 1000} s (${messageOf(error)}). Start it, or check peers.addresses and peers.tls.`,
        ),
    });
    this.lost.throwIfAborted();
  }

  /** Makes one attempt to connect. Returns undefined once the peer accepts, or else the error. */
  private call(peer: number, channel: PeerChannel): Promise<ServiceError | undefined> {
    const { addresses, security, job, timeout, joinTimeout } = this.options;
    const client = createClient(addresses[peer], security, 'peers');
    this.clients.add(client);
    const { path, requestSerialize, responseDeserialize } = LISTEN;
    const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, callerMetadata(security));
    const disconnect = (): void => {
      clearTimeout(answerTimer);
      this.lost.removeEventListener('abort', abandon);
      stream.cancel();
      client.close();
      this.clients.delete(client);
    };
    const abandon = (): void => {
      if (channel.incoming !== stream) disconnect();
    };
    const answerTimer = setTimeout(abandon, Math.min(timeout, joinTimeout));
    this.lost.addEventListener('abort', abandon);
    stream.write({ greeting: { from: this.index, to: peer, job }, taken: 0 });
    return new Promise((resolve) => {
      stream.on('data', (parcel: Parcel) => {
        channel.incoming = stream;
        channel.onParcel(parcel);
        if (parcel.farewell !== undefined) disconnect();
        resolve(undefined);
      });
      stream.on('error', (error: ServiceError) => {
        if (channel.incoming === stream) this.reportLoss(channel, `its connection broke (${causeOf(error)})`);
        disconnect();
        resolve(error);
      });
    });
  }

  private accept(call: ServerDuplexStream<Receipt, Parcel>): void {
    const refuse = (code: status, details: string): void => {
      call.emit('error', { code, details });
    };
    const refusal = checkCaller(call, this.options.security.token);
    if (refusal) {
      this.onRefused(call.getPeer(), refusal.details);
      refuse(refusal.code, refusal.details);
      return;
    }
    const greetingTimer = setTimeout(
      () => refuse(status.DEADLINE_EXCEEDED, 'no greeting'),
      this.options.timeout,
    ).unref();
    call.once('data', ({ greeting }: Receipt) => {
      clearTimeout(greetingTimer);
      const difference = this.differenceFrom(greeting);
      const channel = this.channels.get(greeting?.from ?? -1);
      if (difference || !channel) {
        refuse(status.FAILED_PRECONDITION, difference);
        // An unexpected caller must not end a job that is under way.
        if (!this.hasJoined) this.failed.abort(usageError(`${channel?.name ?? 'A caller'}: ${difference}`));
        return;
      }
      if (channel.outgoing) this.reportLoss(channel, 'it has started again');
      if (channel.outgoing || this.lost.aborted) return refuse(status.UNAVAILABLE, 'it is still in an earlier run');
      channel.outgoing = call;
      call.on('data', (receipt: Receipt) => channel.onReceipt(receipt));
      channel.beat();
      this.arrivals.notify();
    });
  }

  private differenceFrom(greeting: Greeting | undefined): string {
    const { job } = this.options;
    const names = new Set([...Object.keys(job), ...Object.keys(greeting?.job ?? {}).slice(0, 100)]);
    const differing = [...names].filter((name) => job[name] !== greeting?.job[name]).map((name) => name.slice(0, 60));
    if (differing.length > 0)
      return `it runs another job, which differs in ${differing.join(', ')}. Give every peer the same settings.`;
    if (greeting?.to === this.index && this.channels.has(greeting.from)) return '';
    return 'it numbers the peers in another way. Give each the same peers.addresses, and a peers.index of its own.';
  }
}
