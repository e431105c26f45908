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
import { createCluster } from './adapt.js';
import { createKafka } from './client.js';
import { rootCause, throwIfFatal } from './errors.js';

/** kafkajs's own broker. It has one connection for fetches, and one for every other request. */
export interface KafkaBroker {
  versions: Record<number, { maxVersion: number } | undefined>;
  connectionPool: {
    pool: { socket?: Socket }[];
    getConnection(): Promise<unknown>;
    send<Answer>(exchange: KafkaExchange<Answer>): Promise<Answer>;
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

/** The part of kafkajs's own Cluster that makes brokers. */
interface Cluster {
  rootLogger: object;
  connectionPoolBuilder: { build(address: { host: string; port: number }): Promise<object> };
  brokerPool: { createBroker(options: { connectionPool: object; logger: object }): KafkaBroker };
}

interface Link {
  broker: Promise<KafkaBroker>;
  /** Resolves once it is connected and logged in. */
  ready: Promise<KafkaBroker>;
}

export type Call<Answer> = (broker: KafkaBroker) => Promise<Answer>;

/** How long a broker may take over a request that it can answer from memory. */
export const ANSWER_MS = 10_000;
const CONNECT_MS = 15_000;
/** A timer can come due while this process is held up, with the answer waiting unread. */
const LAST_CHANCE_MS = 250;
/** A question that any broker can answer goes to one more each time that this passes, up to a few. */
const ASK_ANOTHER_MS = 500;
const MOST_ASKED = 5;
const GROUP_COORDINATOR = 0;

/** Such an error is routine, and soon passes. */
export function isCoordinatorMoving(error: unknown): boolean {
  const moving = ['GROUP_COORDINATOR_NOT_AVAILABLE', 'GROUP_LOAD_IN_PROGRESS', 'NOT_COORDINATOR_FOR_GROUP'];
  return moving.includes(rootCause(error).type ?? '');
}

async function orTimeOut<Value>(promise: Promise<Value>, address: string, deadline: number): Promise<Value> {
  const boxed = promise.then((value) => ({ value }));
  const answer = (await within(deadline, boxed)) ?? (await within(LAST_CHANCE_MS, boxed));
  if (!answer) throw new Error(`${address} gave no answer within ${Math.round(deadline / 1000)} s`);
  return answer.value;
}

/** kafkajs would wait for the requests under way, which a stalled broker never answers. */
function hangUp({ connectionPool }: KafkaBroker): void {
  for (const { socket } of connectionPool.pool) socket?.destroy(new Error('closed connection'));
}

function shuffled<Item>(items: Iterable<Item>): Item[] {
  return Array.from(items, (item) => ({ item, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/**
 * Connections to the brokers of one cluster. kafkajs connects and logs in, but its own routing is not used: that fails
 * as a whole when one partition has no leader, and waits on one stalled broker while others would answer.
 */
export class Connections {
  private cluster: Cluster | undefined;
  private readonly links = new Map<string, Link>();
  /** Each broker's address by its id, from the latest metadata. */
  private addresses = new Map<number, string>();
  /** The broker that last answered a question for any. */
  private preferred: string | undefined;
  private readonly coordinators = new Map<string, string>();
  private isClosed = false;

  constructor(
    private readonly config: KafkaConnection & { topic?: string[] },
    private readonly log: Log,
  ) {}

  /** Asks the broker at an address. A connection that breaks or stays silent is dropped, and the next call makes another. */
  async call<Answer>(address: string, call: Call<Answer>, deadline = ANSWER_MS): Promise<Answer> {
    if (this.isClosed) throw interruption('the connections to Kafka are closed');
    const link = this.linkTo(address);
    // A login that is slower than this deadline goes on, so that a later call can use it.
    const broker = await orTimeOut(link.ready, address, deadline);
    try {
      return await orTimeOut(call(broker), address, deadline);
    } catch (error) {
      // An error with a type is the broker's own answer.
      if (rootCause(error).type === undefined) this.drop(address, link);
      throw error;
    }
  }

  /** Sends a request to a broker that the latest metadata names. */
  async send<Answer>(brokerId: number, exchange: KafkaExchange<Answer>, deadline?: number): Promise<Answer> {
    return this.call(this.addressOf(brokerId), (broker) => broker.connectionPool.send(exchange), deadline);
  }

  addressOf(brokerId: number): string {
    const address = this.addresses.get(brokerId);
    if (!address) throw new Error(`broker ${brokerId} is not in the cluster`);
    return address;
  }

  /** The first answer of any broker. */
  callAny<Answer>(call: Call<Answer>, deadline?: number): Promise<Answer> {
    const { preferred } = this;
    const known = shuffled([...this.addresses.values(), ...this.config.brokers]);
    const candidates = [...new Set(preferred ? [preferred, ...known] : known)].slice(0, MOST_ASKED);
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      let waiting = 0;
      let isSettled = false;
      const settle = (): void => {
        isSettled = true;
        clearTimeout(timer);
      };
      const askNext = (): void => {
        clearTimeout(timer);
        const address = candidates.shift();
        if (!address) return;
        waiting++;
        timer = setTimeout(askNext, ASK_ANOTHER_MS);
        this.call(address, call, deadline)
          .then(
            (answer) => {
              if (!isSettled) this.preferred = address;
              settle();
              resolve(answer);
            },
            (error: unknown) => {
              waiting--;
              if (isSettled) return;
              throwIfFatal(error, this.config);
              askNext();
              if (waiting === 0) throw error;
            },
          )
          .catch((error: unknown) => {
            settle();
            reject(error);
          });
      };
      askNext();
    });
  }

  /** A topic or a partition with an error is in the answer too. */
  async metadata(topics: string[], deadline?: number): Promise<Metadata> {
    const metadata = await this.callAny((broker) => broker.connectionPool.send(metadataRequest(topics)), deadline);
    this.addresses = new Map(metadata.brokers.map(({ id, host, port }) => [id, addressFrom(host, port)]));
    return metadata;
  }

  /** A broker that is cut off from the rest of its cluster gives stale metadata, so another is asked next time. */
  doubtMetadata(): void {
    this.preferred = undefined;
  }

  /** Asks a consumer group's coordinator. After any failure, that is looked for anew. */
  async callCoordinator<Answer>(groupId: string, call: Call<Answer>, deadline?: number): Promise<Answer> {
    // A broker that refuses access to a group does not name it.
    const nameGroup = (error: Error): never => {
      throw Object.assign(error, { group: groupId });
    };
    const find: Call<string> = async (broker) => {
      const search = broker.findGroupCoordinator({ groupId, coordinatorType: GROUP_COORDINATOR });
      const { coordinator } = await search.catch(nameGroup);
      return addressFrom(coordinator.host, coordinator.port);
    };
    const address = this.coordinators.get(groupId) ?? (await this.callAny(find));
    this.coordinators.set(groupId, address);
    try {
      return await this.call(address, (broker) => call(broker).catch(nameGroup), deadline);
    } catch (error) {
      this.coordinators.delete(groupId);
      throw error;
    }
  }

  /** Requests under way fail. A later one connects again. */
  disconnect(): void {
    for (const [address, link] of this.links) this.drop(address, link);
  }

  close(): void {
    this.isClosed = true;
    this.disconnect();
  }

  private linkTo(address: string): Link {
    let link = this.links.get(address);
    if (!link) {
      const broker = this.createBroker(address);
      link = { broker, ready: broker.then((created) => this.connect(created, address)) };
      this.links.set(address, link);
    } else {
      // A broker closes idle connections. Callers take turns here, or each would open its own in that one's place.
      link.ready = link.ready.then(async (broker) => {
        await broker.connectionPool.getConnection();
        return broker;
      });
    }
    const current = link;
    link.ready.catch(() => this.drop(address, current));
    return link;
  }

  private async createBroker(address: string): Promise<KafkaBroker> {
    this.cluster ??= createCluster<Cluster>(createKafka(this.config, this.log), {});
    const { connectionPoolBuilder, brokerPool, rootLogger } = this.cluster;
    const connectionPool = await connectionPoolBuilder.build(splitAddress(address) as { host: string; port: number });
    return brokerPool.createBroker({ connectionPool, logger: rootLogger });
  }

  private async connect(broker: KafkaBroker, address: string): Promise<KafkaBroker> {
    await orTimeOut(broker.connect(), address, CONNECT_MS);
    if ((broker.versions[FETCH_KEY]?.maxVersion ?? 0) < FETCH_VERSION)
      throw failure(`The broker ${address} is older than Kafka 2.3. Upgrade it.`);
    return broker;
  }

  private drop(address: string, link: Link): void {
    if (this.links.get(address) === link) this.links.delete(address);
    // The next connection reads the password and the certificates again, in case they were renewed.
    this.cluster = undefined;
    // One that is still connecting may open its socket after the first of these.
    for (const stage of [link.broker, link.ready]) stage.then(hangUp, () => {});
  }
}

function addressFrom(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
