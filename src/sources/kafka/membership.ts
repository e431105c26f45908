import type { Consumer } from 'kafkajs';
import type { KafkaConfig } from '../../config/kafka.js';
import { failure } from '../../errors.js';
import type { Log } from '../../log.js';
import { Notifier, Patience, unlessAborted, within } from '../../waiting.js';
import { createKafka, outageRemedy, RETRY, refuseHopeless, rootCause } from './client.js';
import { toCommitMetadata } from './commit-metadata.js';
import type { Wanted } from './protocol.js';

export interface Assignment {
  partitions: Record<string, number[]>;
  /** Given when the group has moved on from this assignment. */
  revoked: AbortSignal;
}

/**
 * This process's place in the consumer group. kafkajs's consumer is kept paused, so all that it does is join, send
 * heartbeats and commit; however long learning stalls, the member stays in the group.
 */
export class Membership {
  private current: Assignment | undefined;
  private revoke = new AbortController();
  private consumer: Consumer | undefined;
  private fatal: unknown;
  private readonly changes = new Notifier();
  private readonly closing = new AbortController();

  constructor(
    private readonly config: KafkaConfig,
    private readonly groupId: string,
    private readonly log: Log,
  ) {
    this.supervise().catch((error: unknown) => {
      this.fatal = error;
      this.changes.notify();
    });
  }

  /** Waits until the group has settled. */
  async assignment(signal: AbortSignal): Promise<Assignment | undefined> {
    while (!this.current && !this.fatal && !signal.aborted) await unlessAborted(this.changes.changed(), signal);
    if (this.fatal) throw this.fatal;
    return signal.aborted ? undefined : this.current;
  }

  /** Returns whether the broker took the offsets. If not, a later commit replaces them. */
  async commit(offsets: Wanted[], examples?: number): Promise<boolean> {
    if (!this.current || !this.consumer) return false;
    const metadata = toCommitMetadata(examples);
    const committed = this.consumer.commitOffsets(
      offsets.map(({ topic, partition, offset }) => ({ topic, partition, offset: String(offset), metadata })),
    );
    return (
      (await within(
        5000,
        committed.then(
          () => true,
          () => false,
        ),
      )) ?? false
    );
  }

  async close(): Promise<void> {
    this.closing.abort();
    await within(3000, Promise.allSettled([this.consumer?.disconnect()]));
  }

  private change(partitions?: Record<string, number[]>): void {
    this.revoke.abort();
    this.revoke = new AbortController();
    this.current = partitions && { partitions, revoked: this.revoke.signal };
    this.changes.notify();
  }

  /** A consumer that has crashed is replaced, since kafkajs's own restart can leave it stopped for good. */
  private async supervise(): Promise<void> {
    const { signal } = this.closing;
    const patience = new Patience(this.config.timeout);
    while (!signal.aborted) {
      const error = await unlessAborted(
        this.participate(() => patience.reset()).catch((thrown: unknown) => thrown),
        signal,
      );
      if (signal.aborted) return;
      this.change();
      await within(3000, Promise.allSettled([this.consumer?.disconnect()]));
      refuseHopeless(error, this.config);
      const problem = `Cannot take part in the consumer group ${this.groupId} (${rootCause(error).message})`;
      if (!(await patience.wait(signal, () => this.log.warn(`${problem}. Trying again.`)))) {
        const remedy = outageRemedy(error, 'Check the broker');
        throw failure(`${problem}, and source.kafka.timeout has passed. ${remedy}.`, error);
      }
    }
  }

  /** Resolves with the error that ended this consumer. */
  private async participate(onJoin: () => void): Promise<unknown> {
    const { groupTimeout, topic: topics } = this.config;
    const consumer = createKafka(this.config, this.log).consumer({
      groupId: this.groupId,
      sessionTimeout: groupTimeout,
      rebalanceTimeout: groupTimeout,
      heartbeatInterval: Math.min(1000, groupTimeout / 4),
      maxWaitTimeInMs: Math.min(500, groupTimeout / 8),
      // This is how soon a new partition is noticed.
      metadataMaxAge: 5000,
      allowAutoTopicCreation: false,
      retry: { ...RETRY, retries: 6, restartOnFailure: async () => false },
    });
    this.consumer = consumer;
    let lastSign = Date.now();
    let watchdog: NodeJS.Timeout | undefined;
    const ended = new Promise<unknown>((resolve) => {
      consumer.on(consumer.events.CRASH, ({ payload }) => resolve(payload.error));
      consumer.on(consumer.events.HEARTBEAT, () => {
        lastSign = Date.now();
      });
      consumer.on(consumer.events.REBALANCING, () => this.consumer === consumer && this.change());
      consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
        consumer.pause(topics.map((topic) => ({ topic })));
        lastSign = Date.now();
        onJoin();
        if (this.consumer === consumer) this.change(payload.memberAssignment);
      });
      watchdog = setInterval(() => {
        if (Date.now() - lastSign > 2 * groupTimeout + 30_000)
          resolve(new Error('the consumer has stopped sending heartbeats'));
      }, 5000).unref();
      const start = async (): Promise<void> => {
        await consumer.connect();
        await consumer.subscribe({ topics });
        await consumer.run({ autoCommit: false, eachBatchAutoResolve: false, eachBatch: async () => {} });
      };
      start().catch(resolve);
    });
    return ended.finally(() => clearInterval(watchdog));
  }
}
