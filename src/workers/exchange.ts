import type { ModelBatch } from '../models/batch.js';
import type { Pulled, Push, Pushed, Range } from '../rpc/generated/shard.js';
import { bytesOf, floatsOf } from '../rpc/link.js';
import { Outbox } from '../rpc/outbox.js';
import { type ShardClient, settleAll } from '../shards/client.js';
import type { Batch } from './batch.js';
import { conclude, type Outcome, type Stopwatch } from './outcome.js';

/** What goes into a push besides its gradients. */
export interface Lesson {
  outcome: Outcome;
  ranges: Range[];
  records: number;
  /** Those that count in the cluster's quality. */
  scores: Float32Array;
  /** For each shard. */
  names: Uint8Array[] | undefined;
}

/** How a worker gets the weights for a batch, and what it does with the gradients. */
export interface Exchange {
  /** Gives the model its weights. `concurrency` is the number of workers that learn from the same ones. */
  fetch(work: ModelBatch, batch: Batch, watch: Stopwatch): Promise<{ pulls: Pulled[]; concurrency: number }>;
  /** It has finished with `work` when it returns, though the outcome may take longer. */
  send(work: ModelBatch, batch: Batch, lesson: Lesson): Promise<Outcome>;
}

/** A worker's way to the shards of one model. */
export class ShardSet {
  private round = 0;

  constructor(
    readonly clients: ShardClient[],
    readonly model: string,
    private readonly isLearning: boolean,
  ) {}

  async pull(keys: Uint8Array[], batch: Batch): Promise<Pulled[]> {
    const pull = { model: this.model, learning: this.isLearning, names: batch.survey?.names?.keys };
    const replies = await settleAll(this.clients.map((shard, at) => shard.call({ pull: { ...pull, keys: keys[at] } })));
    return replies.map(({ pulled }) => pulled as Pulled);
  }

  /** A push goes to every shard, even one for which it has no key. */
  push(partFor: (shard: number) => Omit<Push, 'model' | 'round'>): Promise<Pushed>[] {
    const round = ++this.round;
    return this.clients.map(async (shard, index) => {
      const part = partFor(index);
      const scores = index === 0 ? part.scores : new Uint8Array(0);
      return (await shard.call({ push: { ...part, model: this.model, round, scores } })).pushed as Pushed;
    });
  }
}

export const concurrencyOf = (pulls: Pulled[]): number => Math.max(...pulls.map(({ concurrency }) => concurrency));

/** Pulls for each batch, and pushes it as soon as it is learned. */
export class DirectExchange implements Exchange {
  /** Used in turn. Links keep order, so once a pull is answered the push before it has been read. */
  private readonly outboxes = [new Outbox(), new Outbox()];
  private keys: Uint8Array[] = [];

  constructor(private readonly shards: ShardSet) {}

  async fetch(work: ModelBatch, batch: Batch, watch: Stopwatch): ReturnType<Exchange['fetch']> {
    const [outbox] = this.outboxes.reverse();
    outbox.clear();
    this.keys = this.shards.clients.map((_, index) => outbox.copy(work.viewKeys(index)));
    const pulls = await this.shards.pull(this.keys, batch);
    for (const [index, { values }] of pulls.entries()) work.receive(index, floatsOf(values));
    watch.book('pull');
    return { pulls, concurrency: concurrencyOf(pulls) };
  }

  send(work: ModelBatch, batch: Batch, { outcome, ranges, records, scores, names }: Lesson): Promise<Outcome> {
    const [outbox] = this.outboxes;
    const pushes = this.shards.push((index) => {
      const { values, counts } = work.viewGradients(index);
      return {
        ...{ ranges, records, examples: outcome.examples, scores: bytesOf(scores), names: names?.[index] },
        ...{ keys: this.keys[index], values: outbox.copy(values), counts: outbox.copy(counts) },
      };
    });
    return conclude(outcome, pushes, batch.isReplay);
  }
}
