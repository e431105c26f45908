// A broker, two shard processes and two trainers. Each trainer reaches the others through proxies of its own.
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { tcpProxy } from '../../parameter-server/network.js';
import { startShard, until } from '../../support/cli.js';
import { startBroker } from '../../support/kafka/broker.mjs';
import { startProxy } from '../../support/kafka/proxy.js';
import { connect, service, uniqueName } from '../../support/kafka/topics.js';
import { freeAddresses } from '../../support/ports.js';
import { LEARN_AFTER, Traffic, timeOf, WAIT } from './traffic.js';

/** `own` and `twin` give each example two keys of its own, which often lie on different shards. */
export const INPUT = {
  id: 'id',
  categorical: ['own', 'twin', 'ad', 'site', 'step'],
  // The values of these history columns depend on the order of arrival, and so would the keys' counts.
  ignore: ['ts', 'card', 'visit', 'amount', 'uses', 'spent', 'rate', 'recent'],
};
const HISTORY = {
  step: { by: 'visit', op: 'count', window: '30d' },
  uses: { by: 'card', op: 'count', window: '30d' },
  spent: { by: 'card', op: 'sum', of: 'amount', window: '30d' },
  rate: { by: 'card', op: 'labelRate', window: '30d' },
  // A short window makes the trainers wait for each other.
  recent: { by: 'card', op: 'count', window: '10m' },
};
const BOTH = [0, 1];
const LOG_TAIL = 3000;

function pipelineOf({ traffic, group, scored }, files, network) {
  const { shown, clicked } = traffic.topics;
  return {
    source: {
      kafka: { brokers: network.broker.address, topic: shown, group, groupTimeout: '2s' },
      backfill: { files: files.shown, time: 'ts', until: timeOf(traffic.handover) },
    },
    input: INPUT,
    outcomes: {
      source: { kafka: { topic: clicked }, backfill: { files: files.clicked } },
      key: 'id',
      time: 'ts',
      wait: `${WAIT}ms`,
      learnAfter: `${LEARN_AFTER}ms`,
      // A partition that was taken for idle during an outage could make its next outcomes late.
      idle: '1h',
    },
    history: { features: HISTORY, derive: { twin: 'id + "-" + string(step)' } },
    training: { workers: 1, batchSize: 100, slowStart: false },
    shards: network.shards.map(({ address }) => address),
    state: { every: '2s' },
    publish: { predictions: { topic: scored } },
    http: { listen: '127.0.0.1:0' },
  };
}

export class Cluster {
  readonly group = uniqueName('group');
  readonly states: string[];
  readonly trainers = [];
  readonly shards = [];
  /** For each trainer, its proxies: { broker, shards }. */
  readonly networks = [];
  broker;
  kafka;
  traffic: Traffic;
  /** The topic of the published predictions. */
  scored: string;
  private addresses: string[];
  private readonly pipelines = [];

  constructor(readonly folder) {
    this.states = BOTH.map((index) => folder(`shard-${index}`));
  }

  async start(seed, backfillRows) {
    this.broker = await startBroker();
    onTestFinished(() => this.broker.close());
    onTestFailed(() => console.log(this.logs()));
    this.kafka = await connect(this.broker.address);
    this.scored = await this.kafka.createTopic();
    this.traffic = new Traffic(this.kafka, seed, backfillRows);
    const files = await this.traffic.prepare(this.folder);
    this.addresses = await freeAddresses(BOTH.length);
    for (const index of BOTH) {
      const shards = await Promise.all(this.addresses.map((address) => tcpProxy(address)));
      this.networks[index] = { broker: await startProxy(this.broker.address), shards };
      this.pipelines[index] = this.folder(`trainer-${index}.yaml`, pipelineOf(this, files, this.networks[index]));
    }
    await Promise.all(BOTH.flatMap((index) => [this.startShard(index), this.startTrainer(index)]));
  }

  async startShard(index) {
    const args = ['--listen', this.addresses[index], '--state', this.states[index]];
    this.shards[index] = await startShard(index, BOTH.length, args);
  }

  /** A trainer that has never reached a broker takes the address for wrong and exits, so this waits until it has. */
  async startTrainer(index) {
    this.trainers[index] = service(this.pipelines[index]);
    await this.trainers[index].logged(/Connected to Kafka/);
  }

  /** Sets the bandwidth between the trainers and the shards. */
  throttle(bytesPerSecond) {
    for (const proxy of this.networks.flatMap(({ shards }) => shards)) proxy.throttle(bytesPerSecond);
  }

  /** Waits until the trainers' statuses pass a check, and returns them. It fails at once if a process has ended. */
  async reaches(what, check) {
    let statuses = [];
    const ended = () => [...this.trainers, ...this.shards].filter(({ code }) => code !== undefined);
    const probe = async () => {
      statuses = await Promise.all(this.trainers.map((trainer) => trainer.status()));
      return check(statuses);
    };
    await until(
      () => `${what}, with ${JSON.stringify(statuses.map(({ shards, join, lag }) => ({ shards, join, lag })))}`,
      () => ended().length > 0 || probe(),
      120_000,
    );
    expect(ended().map(({ stderr }) => stderr.slice(-LOG_TAIL))).toEqual([]);
    return statuses;
  }

  private logs() {
    return [...this.trainers, ...this.shards].map(({ stderr }) => stderr.slice(-LOG_TAIL)).join('\n');
  }
}

/** The examples that every shard has learned, by the trainer that has the latest news. */
export const learnedIn = (statuses) =>
  Math.max(...statuses.map(({ shards }) => Math.min(...BOTH.map((index) => shards?.[index]?.examples ?? 0))));
