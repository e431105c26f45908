import { bytesOf, floatsOf } from '../../base/vectors.js';
import { type ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import type { Part, Pulled, Push, Pushed, Range } from '../../parameter-server/rpc/generated/shard.js';
import { Outbox } from '../../parameter-server/rpc/outbox.js';
import type { Update } from '../../parameter-server/table/push-sum.js';
import type { LaterColumns } from '../../records/features/later-columns.js';
import { type BatchResult, conclude, type Stopwatch } from './batch-result.js';
import type { DispatchedBatch } from './dispatched-batch.js';

const NOTHING = new Uint8Array(0);

/** What one model adds to a push besides its gradients. */
export interface Notes {
  examples: number;
  /** Those that count in the cluster's quality. */
  scores: Float32Array;
  /** For each shard. */
  names: Uint8Array[] | undefined;
}

/** What goes into a push besides its gradients. */
export interface Lesson {
  outcome: BatchResult;
  ranges: Range[];
  records: number;
  /** By model. */
  notes: Notes[];
}

/** The answers to a pull. Here and below, a list of lists is by model and then by shard. */
export interface Fetched {
  weights: Float32Array[][];
  unnamed: (Uint8Array | undefined)[][];
  /** The number of workers that learn from the same weights. */
  concurrency: number;
  /** The champion's place among the models. */
  champion: number;
}

/** How a worker gets the weights for a batch, and what it does with the gradients. */
export interface Exchange {
  /** The weights are valid until the next. */
  fetch(keys: Int32Array[][], batch: DispatchedBatch, watch: Stopwatch): Promise<Fetched>;
  /** It has finished with the updates when it returns, though the outcome may take longer. */
  send(updates: Update[][], batch: DispatchedBatch, lesson: Lesson): Promise<BatchResult>;
}

/** One model's share of a push to one shard. */
export type Share = Pick<Push, 'keys' | 'values' | 'counts' | 'examples' | 'scores' | 'names' | 'moves'>;

/** A worker's way to the shards of one pipeline. */
export class ShardSet {
  private round = 0;
  private untoldColumns: string[] = [];
  /** How many of each parser's later columns have been taken up. */
  private readonly columnsTaken = new Map<LaterColumns, number>();

  constructor(
    readonly clients: ShardClient[],
    readonly model: string,
    private readonly isLearning: boolean,
    private readonly lineup?: { revision: number; ids: number[] },
  ) {}

  async pull(keys: Uint8Array[][], batch: DispatchedBatch): Promise<Fetched> {
    const pull = { model: this.model, learning: this.isLearning, names: batch.survey?.names?.keys };
    const replies = await settleAll(
      this.clients.map((shard, at) =>
        shard.call({
          pull: { ...pull, keys: keys[0][at], others: this.others(keys.map((all) => ({ keys: all[at] }))) },
        }),
      ),
    );
    const pulls = replies.map(({ pulled }) => pulled as Pulled);
    const answers = keys.map((_, model) => pulls.map((pulled) => pulled.others?.parts[model - 1] ?? pulled));
    return {
      weights: answers.map((all) => all.map(({ values }) => floatsOf(values ?? NOTHING))),
      unnamed: answers.map((all) => all.map(({ unnamed }) => unnamed)),
      concurrency: Math.max(...pulls.map(({ concurrency }) => concurrency)),
      champion: Math.max(0, this.lineup?.ids.indexOf(pulls[0].others?.champion ?? 0) ?? 0),
    };
  }

  /** The next push tells of those that no earlier one has. After an interruption there is a new set, which tells of all. */
  noteColumns(columns: LaterColumns): void {
    this.untoldColumns.push(...columns.since(this.columnsTaken.get(columns) ?? 0));
    this.columnsTaken.set(columns, columns.size);
  }

  /** A push goes to every shard, even one for which it has no key. It holds all models, so that all take it or none. */
  push(common: Pick<Push, 'ranges' | 'records' | 'gather'>, sharesFor: (shard: number) => Share[]): Promise<Pushed>[] {
    const round = ++this.round;
    const laterColumns = this.untoldColumns.length > 0 ? { names: this.untoldColumns.splice(0) } : undefined;
    return this.clients.map(async (shard, index) => {
      const shares = sharesFor(index).map((share) => (index === 0 ? share : { ...share, scores: NOTHING }));
      const push = { ...common, ...shares[0], model: this.model, round, laterColumns, others: this.others(shares) };
      return (await shard.call({ push })).pushed as Pushed;
    });
  }

  /** The parts of the models after the first. Keys that an earlier one has are not sent again. */
  private others(shares: (Part & { keys: Uint8Array })[]): Push['others'] {
    if (!this.lineup) return undefined;
    const parts = shares.map((share, model) => {
      const keysOf = shares.findIndex(({ keys }) => keys === share.keys);
      return keysOf < model ? { ...share, keys: undefined, keysOf } : share;
    });
    return { revision: this.lineup.revision, parts: parts.slice(1) };
  }
}

/** Pulls for each batch, and pushes it as soon as it is learned. */
export class DirectExchange implements Exchange {
  /** Used in turn. Links keep order, so once a pull is answered the push before it has been read. */
  private readonly outboxes = [new Outbox(), new Outbox()];
  private keys: Uint8Array[][] = [];

  constructor(private readonly shards: ShardSet) {}

  async fetch(keys: Int32Array[][], batch: DispatchedBatch, watch: Stopwatch): Promise<Fetched> {
    const [outbox] = this.outboxes.reverse();
    outbox.clear();
    this.keys = [];
    for (const own of keys) this.keys.push(this.keys[keys.indexOf(own)] ?? own.map((part) => outbox.copy(part)));
    const fetched = await this.shards.pull(this.keys, batch);
    watch.book('pull');
    return fetched;
  }

  send(updates: Update[][], batch: DispatchedBatch, { outcome, ranges, records, notes }: Lesson): Promise<BatchResult> {
    const [outbox] = this.outboxes;
    const pushes = this.shards.push({ ranges, records }, (shard) =>
      notes.map(({ examples, scores, names }, model) => {
        const { values, counts } = updates[model][shard];
        return {
          examples,
          scores: bytesOf(scores),
          names: names?.[shard],
          keys: this.keys[model][shard],
          values: outbox.copy(values),
          counts: outbox.copy(counts),
        };
      }),
    );
    return conclude(outcome, pushes, batch.isReplay);
  }
}
