import { FreshetError } from '../../base/errors.js';
import { asSentence, type Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { sleep } from '../../base/waiting.js';
import { Connections } from '../client/connections.js';
import { describeUnreachable, outageRemedy, rootCause } from '../client/errors.js';
import { LeaderLookup, type PartitionLeader } from '../client/leaders.js';
import type { KafkaConfig } from '../settings.js';

const POLL_EVERY_MS = 1000;
/** An idle topic is polled less often, because polling is much of an idle trainer's work. */
const IDLE = { afterMs: 20_000, everyMs: 3000 };
/** A broker that does not respond for this long is reported as a problem. Fetches have a longer timeout. */
export const UNRESPONSIVE_MS = 3000;
const MAX_PARTITIONS_NAMED = 5;

export const BROKER_REMEDY =
  'Check that the brokers run, and that this machine reaches their advertised addresses. Reading resumes once they respond.';
const PARTITION_REMEDY =
  'Bring back a broker that holds an in-sync replica; "kafka-topics.sh --describe --unavailable-partitions" lists the replicas. Reading then resumes.';

/** Names the first few partitions that cannot be read, each with its reason. */
export function describeOutages(partitions: PartitionLeader[]): string {
  const named = partitions.slice(0, MAX_PARTITIONS_NAMED).map(({ name, outage }) => `${name} (${outage?.reason})`);
  const more = partitions.length > MAX_PARTITIONS_NAMED ? `, and ${partitions.length - MAX_PARTITIONS_NAMED} more` : '';
  return `${named.join('; ')}${more}`;
}

/**
 * Polls each partition's leader and end offset once a second, over its own connections. Outages, elections and lag are
 * therefore known even while nothing is being fetched.
 */
export class TopicWatch {
  private readonly connections: Connections;
  private readonly closing = new AbortController();
  private readonly listeners = new Set<() => void>();
  /** The result of the last poll, by partition name. It is empty if that poll failed. */
  private partitions = new Map<string, PartitionLeader>();
  private failure: Problem | undefined;
  private changedAt = performance.now();

  constructor(
    private readonly config: KafkaConfig,
    log: Log,
  ) {
    this.connections = new Connections(config, log);
  }

  start(): void {
    void this.poll();
  }

  /** Stores the result of a poll, or of a consumer's own lookup. */
  update(partitions: PartitionLeader[]): void {
    if (partitions.some(({ name, high, outage }) => outage || high !== this.partitions.get(name)?.high))
      this.changedAt = performance.now();
    this.partitions = new Map(partitions.map((partition) => [partition.name, partition]));
    this.failure = undefined;
  }

  get partitionCount(): number {
    return this.partitions.size;
  }

  /** Returns a partition's current state, or undefined if it cannot be read. */
  available(name: string): PartitionLeader | undefined {
    const found = this.partitions.get(name);
    return found?.outage ? undefined : found;
  }

  /** Calls a listener after each poll. Returns the function that unsubscribes it. */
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
    if (unavailable.every(({ outage }) => outage?.isLeaderUnreachable))
      return [{ code: 'broker_unavailable', severity: 'error', cause, remedy: BROKER_REMEDY }];
    return [{ code: 'partition_unavailable', severity: 'error', cause, remedy: PARTITION_REMEDY }];
  }

  close(): void {
    this.closing.abort();
    this.connections.close();
  }

  private async poll(): Promise<void> {
    const { signal } = this.closing;
    const leaders = new LeaderLookup(this.connections, this.config, UNRESPONSIVE_MS);
    for (;;) {
      const isIdle = !this.failure && performance.now() - this.changedAt > IDLE.afterMs;
      await sleep(isIdle ? IDLE.everyMs : POLL_EVERY_MS, signal);
      if (signal.aborted) return;
      try {
        this.update(await leaders.find());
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
    const cause = error instanceof FreshetError ? error.message : `${describeUnreachable(error, this.config)}.`;
    const remedy = asSentence(outageRemedy(error, BROKER_REMEDY));
    return { code: 'broker_unavailable', severity: 'error', cause, remedy };
  }
}
