import { FreshetError } from '../../base/errors.js';
import { asSentence, type Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { sleep } from '../../base/waiting.js';
import { Connections } from '../client/connections.js';
import { outageRemedy, rootCause, unreachable } from '../client/errors.js';
import { Leaders, type Leadership } from '../client/leaders.js';
import type { KafkaConfig } from '../settings.js';

const LOOK_EVERY_MS = 1000;
/** A topic that has not grown for a while is looked at less often, since the looks are much of an idle trainer's work. */
const QUIET = { afterMs: 20_000, everyMs: 3000 };
/** A broker that is silent for this long is reported. Reading waits longer before it gives up on a request. */
export const SILENT_MS = 3000;
const PARTITIONS_NAMED = 5;

export const BROKER_REMEDY =
  'Check that the brokers run, and that this machine reaches their advertised addresses. Reading goes on by itself once they answer.';
const PARTITION_REMEDY =
  'Bring back a broker that holds an in-sync replica; "kafka-topics.sh --describe --unavailable-partitions" lists the replicas. Reading goes on by itself.';

/** Names the first few partitions that cannot be read, each with its reason. */
export function describeOutages(partitions: Leadership[]): string {
  const named = partitions.slice(0, PARTITIONS_NAMED).map(({ name, outage }) => `${name} (${outage?.reason})`);
  const more = partitions.length > PARTITIONS_NAMED ? `, and ${partitions.length - PARTITIONS_NAMED} more` : '';
  return `${named.join('; ')}${more}`;
}

/**
 * Asks once a second, over connections of its own, who leads each partition and where it ends. So outages, elections and
 * the lag are known whether or not anything is being fetched.
 */
export class TopicWatch {
  private readonly connections: Connections;
  private readonly closing = new AbortController();
  private readonly listeners = new Set<() => void>();
  /** What the last look found, by partition name. It is empty if that failed. */
  private partitions = new Map<string, Leadership>();
  private failure: Problem | undefined;
  private changedAt = performance.now();

  constructor(
    private readonly config: KafkaConfig,
    log: Log,
  ) {
    this.connections = new Connections(config, log);
  }

  start(): void {
    void this.watch();
  }

  /** Takes in what a reader has just found. */
  note(partitions: Leadership[]): void {
    if (partitions.some(({ name, high, outage }) => outage || high !== this.partitions.get(name)?.high))
      this.changedAt = performance.now();
    this.partitions = new Map(partitions.map((one) => [one.name, one]));
    this.failure = undefined;
  }

  get partitionCount(): number {
    return this.partitions.size;
  }

  /** A partition as it is now, unless it cannot be read. */
  available(name: string): Leadership | undefined {
    const found = this.partitions.get(name);
    return found?.outage ? undefined : found;
  }

  /** Calls a listener after each look, until the call that it returns. */
  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  problems(): Problem[] {
    if (this.failure) return [this.failure];
    const all = [...this.partitions.values()];
    const unavailable = all.filter(({ outage }) => outage);
    if (unavailable.length === 0) return [];
    const cause = `Kafka cannot serve ${describeOutages(unavailable)}.`;
    if (unavailable.length < all.length) {
      const withRest = `${cause} The other partitions are read.`;
      return [{ code: 'partition_unavailable', severity: 'warning', cause: withRest, remedy: PARTITION_REMEDY }];
    }
    if (unavailable.every(({ outage }) => outage?.isLeaderSilent))
      return [{ code: 'broker_unavailable', severity: 'error', cause, remedy: BROKER_REMEDY }];
    return [{ code: 'partition_unavailable', severity: 'error', cause, remedy: PARTITION_REMEDY }];
  }

  close(): void {
    this.closing.abort();
    this.connections.close();
  }

  private async watch(): Promise<void> {
    const { signal } = this.closing;
    const leaders = new Leaders(this.connections, this.config, SILENT_MS);
    for (;;) {
      const isQuiet = !this.failure && performance.now() - this.changedAt > QUIET.afterMs;
      await sleep(isQuiet ? QUIET.everyMs : LOOK_EVERY_MS, signal);
      if (signal.aborted) return;
      try {
        this.note(await leaders.find());
      } catch (error) {
        this.partitions.clear();
        this.failure = this.problemOf(error);
      }
      for (const listener of this.listeners) listener();
    }
  }

  private problemOf(error: unknown): Problem {
    const { type, topic, message } = rootCause(error);
    if (topic !== undefined && !(error instanceof FreshetError)) {
      const isMissing = type === 'UNKNOWN_TOPIC_OR_PARTITION';
      return {
        code: 'partition_unavailable',
        severity: 'error',
        cause: isMissing ? `The topic ${topic} no longer exists.` : `Kafka refuses the topic ${topic}: ${message}.`,
        remedy: 'Check that the topic exists, and that this user may read it.',
      };
    }
    const cause = error instanceof FreshetError ? error.message : `${unreachable(error, this.config)}.`;
    const remedy = asSentence(outageRemedy(error, BROKER_REMEDY));
    return { code: 'broker_unavailable', severity: 'error', cause, remedy };
  }
}
