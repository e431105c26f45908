import type { Socket } from 'node:net';
import type { GroupDescriptions } from 'kafkajs';
import { splitAddress } from '../../base/address.js';
import { failure, interruption } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { within } from '../../base/waiting.js';
import type { KafkaExchange } from '../protocol/exchange.js';
import { FETCH_KEY, FETCH_VERSION } from '../protocol/fetch.js';
import type { Metadata } from '../protocol/metadata.js';
import { metadataRequest } from '../protocol/metadata.js';
import type { KafkaConnection } from '../settings.js';
import { createKafka } from './client.js';
import { rootCause, throwIfFatal } from './errors.js';
import { createCluster } from './patches.js';

/** kafkajs's internal Broker. It has one connection for fetches, and one for all other requests. */
export interface KafkaBroker {
  versions: Record<number, { maxVersion: number } | undefined>;
  connectionPool: {
    pool: { socket?: Socket }[];
    getConnection(): Promise<unknown>;
    send<Result>(exchange: KafkaExchange<Result>): Promise<Result>;
  };
  connect(): Promise<void>;
  findGroupCoordinator(request: {
    groupId: string;
    coordinatorType: number;
  }): Promise<{ coordinator: { host: string; port: number } }>;
  describeGroups(request: { groupIds: string[] }): Promise<GroupDescriptions>;
  syncGroup(request: object): Promise<{ memberAssignment: Buffer }>;
  heartbeat(request: object): Promise<unknown>;
  leaveGroup(request: object): Promise<unknown>;
  offsetCommit(request: object): Promise<unknown>;
  createTopics(request: object): Promise<unknown>;
  offsetFetch(request: { groupId: string; topics: object[] }): Promise<{
    responses: { topic: string; partitions: { partition: number; offset: string; metadata: string | null }[] }[];
  }>;
}

/** The members of kafkajs's internal Cluster that create brokers. */
interface BrokerFactory {
  rootLogger: object;
  connectionPoolBuilder: { build(address: { host: string; port: number }): Promise<object> };
  brokerPool: { createBroker(options: { connectionPool: object; logger: object }): KafkaBroker };
}

interface BrokerConnection {
  broker: Promise<KafkaBroker>;
  /** Resolves once the broker is connected and authenticated. */
  ready: Promise<KafkaBroker>;
}

export type BrokerCall<Result> = (broker: KafkaBroker) => Promise<Result>;

/** The timeout of a request that a broker can serve from memory. */
export const RESPONSE_TIMEOUT_MS = 10_000;
const CONNECT_TIMEOUT_MS = 15_000;
/** A timer can fire after this process has stalled, while the response is waiting unread in the socket. */
const GRACE_MS = 250;
/** A request that any broker can serve is also sent to another broker after each such interval. */
const HEDGE_AFTER_MS = 500;
const MAX_HEDGED_BROKERS = 5;
const GROUP_COORDINATOR = 0;

/** These errors soon pass. A new cluster creates its offsets topic on first use, and a new coordinator must load it. */
export function isCoordinatorMoving(error: unknown): boolean {
  const moving = ['GROUP_COORDINATOR_NOT_AVAILABLE', 'GROUP_LOAD_IN_PROGRESS', 'NOT_COORDINATOR_FOR_GROUP'];
  return moving.includes(rootCause(error).type ?? '');
}

async function withTimeout<Value>(promise: Promise<Value>, address: string, timeout: number): Promise<Value> {
  const boxed = promise.then((value) => ({ value }));
  const response = (await within(timeout, boxed)) ?? (await within(GRACE_MS, boxed));
  if (!response) throw new Error(`${address} gave no answer within ${Math.round(timeout / 1000)} s`);
  return response.value;
}

/** kafkajs's `disconnect` would wait for the requests in flight, to which a stalled broker never responds. */
function destroySockets({ connectionPool }: KafkaBroker): void {
  for (const { socket } of connectionPool.pool) socket?.destroy(new Error('closed connection'));
}

function shuffled<Item>(items: Iterable<Item>): Item[] {
  return Array.from(items, (item) => ({ item, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/**
 * Connections to the brokers of one cluster. kafkajs connects and authenticates, but does not route requests. Its
 * routing fails entirely when one partition has no leader, and waits for a stalled broker while others could respond.
 */
export class Connections {
  private cluster: BrokerFactory | undefined;
  private readonly byAddress = new Map<string, BrokerConnection>();
  /** Each broker's address by its id, from the latest metadata. */
  private addresses = new Map<number, string>();
  /** The broker that last responded to `callAny`, and is tried first next time. */
  private preferred: string | undefined;
  private readonly coordinators = new Map<string, string>();
  private isClosed = false;

  constructor(
    private readonly config: KafkaConnection & { topic?: string[] },
    private readonly log: Log,
  ) {}

  /** Calls the broker at an address. A connection that breaks or times out is dropped, and the next call reconnects. */
  async call<Result>(address: string, call: BrokerCall<Result>, timeout = RESPONSE_TIMEOUT_MS): Promise<Result> {
    if (this.isClosed) throw interruption('the connections to Kafka are closed');
    const connection = this.connectionTo(address);
    // A login that outlasts this timeout continues, so that a later call can use the connection.
    const broker = await withTimeout(connection.ready, address, timeout);
    try {
      return await withTimeout(call(broker), address, timeout);
    } catch (error) {
      // An error with a type came from the broker, so the connection still works.
      if (rootCause(error).type === undefined) this.drop(address, connection);
      throw error;
    }
  }

  /** Sends a request to a broker that the latest metadata names. */
  async send<Result>(brokerId: number, exchange: KafkaExchange<Result>, timeout?: number): Promise<Result> {
    return this.call(this.addressOf(brokerId), (broker) => broker.connectionPool.send(exchange), timeout);
  }

  addressOf(brokerId: number): string {
    const address = this.addresses.get(brokerId);
    if (!address) throw new Error(`broker ${brokerId} is not in the cluster`);
    return address;
  }

  /** Returns the first response from any broker. */
  callAny<Result>(call: BrokerCall<Result>, timeout?: number): Promise<Result> {
    const { preferred } = this;
    const known = shuffled([...this.addresses.values(), ...this.config.brokers]);
    const candidates = [...new Set(preferred ? [preferred, ...known] : known)].slice(0, MAX_HEDGED_BROKERS);
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      let pending = 0;
      let isSettled = false;
      const settle = (): void => {
        isSettled = true;
        clearTimeout(timer);
      };
      const callNext = (): void => {
        clearTimeout(timer);
        const address = candidates.shift();
        if (!address) return;
        pending++;
        timer = setTimeout(callNext, HEDGE_AFTER_MS);
        this.call(address, call, timeout)
          .then(
            (response) => {
              if (!isSettled) this.preferred = address;
              settle();
              resolve(response);
            },
            (error: unknown) => {
              pending--;
              if (isSettled) return;
              throwIfFatal(error, this.config);
              callNext();
              if (pending === 0) throw error;
            },
          )
          .catch((error: unknown) => {
            settle();
            reject(error);
          });
      };
      callNext();
    });
  }

  /** Topics and partitions with errors are included in the result. */
  async metadata(topics: string[], timeout?: number): Promise<Metadata> {
    const metadata = await this.callAny((broker) => broker.connectionPool.send(metadataRequest(topics)), timeout);
    this.addresses = new Map(metadata.brokers.map(({ id, host, port }) => [id, addressFrom(host, port)]));
    return metadata;
  }

  /** A broker that is cut off from its cluster returns stale metadata, so the next call starts with a random broker. */
  forgetPreferredBroker(): void {
    this.preferred = undefined;
  }

  /** Calls a consumer group's coordinator. After any failure, the next call looks the coordinator up again. */
  async callCoordinator<Result>(groupId: string, call: BrokerCall<Result>, timeout?: number): Promise<Result> {
    // A broker that refuses access to a group does not name it.
    const nameGroup = (error: Error): never => {
      throw Object.assign(error, { group: groupId });
    };
    const find: BrokerCall<string> = async (broker) => {
      const search = broker.findGroupCoordinator({ groupId, coordinatorType: GROUP_COORDINATOR });
      const { coordinator } = await search.catch(nameGroup);
      return addressFrom(coordinator.host, coordinator.port);
    };
    const address = this.coordinators.get(groupId) ?? (await this.callAny(find));
    this.coordinators.set(groupId, address);
    try {
      return await this.call(address, (broker) => call(broker).catch(nameGroup), timeout);
    } catch (error) {
      this.coordinators.delete(groupId);
      throw error;
    }
  }

  /** Fails the requests in flight. A later request reconnects. */
  disconnect(): void {
    for (const [address, connection] of this.byAddress) this.drop(address, connection);
  }

  close(): void {
    this.isClosed = true;
    this.disconnect();
  }

  private connectionTo(address: string): BrokerConnection {
    let connection = this.byAddress.get(address);
    if (!connection) {
      const broker = this.createBroker(address);
      connection = { broker, ready: broker.then((created) => this.connect(created, address)) };
      this.byAddress.set(address, connection);
    } else {
      // Brokers close idle connections. Callers reconnect one at a time, or each would open its own replacement.
      connection.ready = connection.ready.then(async (broker) => {
        await broker.connectionPool.getConnection();
        return broker;
      });
    }
    const current = connection;
    connection.ready.catch(() => this.drop(address, current));
    return connection;
  }

  private async createBroker(address: string): Promise<KafkaBroker> {
    this.cluster ??= createCluster<BrokerFactory>(createKafka(this.config, this.log), {});
    const { connectionPoolBuilder, brokerPool, rootLogger } = this.cluster;
    const connectionPool = await connectionPoolBuilder.build(splitAddress(address) as { host: string; port: number });
    return brokerPool.createBroker({ connectionPool, logger: rootLogger });
  }

  private async connect(broker: KafkaBroker, address: string): Promise<KafkaBroker> {
    await withTimeout(broker.connect(), address, CONNECT_TIMEOUT_MS);
    if ((broker.versions[FETCH_KEY]?.maxVersion ?? 0) < FETCH_VERSION)
      throw failure(`The broker ${address} is older than Kafka 2.3. Upgrade it.`);
    return broker;
  }

  private drop(address: string, connection: BrokerConnection): void {
    if (this.byAddress.get(address) === connection) this.byAddress.delete(address);
    // The next connection reads the password and the certificates again, in case they were renewed.
    this.cluster = undefined;
    // A broker that is still connecting may open its socket after the first of these stages.
    for (const stage of [connection.broker, connection.ready]) stage.then(destroySockets, () => {});
  }
}

function addressFrom(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
