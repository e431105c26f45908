import { interruption } from '../../base/errors.js';
import { bytesOf, floatsOf } from '../../base/vectors.js';
import { type ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import type {
  BatchAnnotations,
  Part,
  Pulled,
  Push,
  Pushed,
  Range,
} from '../../parameter-server/rpc/generated/shard.js';
import { Outbox } from '../../parameter-server/rpc/outbox.js';
import type { PushVectors } from '../../parameter-server/table/push-sum.js';
import type { LaterColumns } from '../../records/features/later-columns.js';
import { type BatchResult, completeWithPushes, type Stopwatch } from './batch-result.js';
import type { DispatchedBatch } from './dispatched-batch.js';

const NOTHING = new Uint8Array(0);

/** What a push carries for one model, besides its gradients. */
export interface ModelReport {
  examples: number;
  /** The scores that count towards the cluster's quality figures. */
  scores: Float32Array;
  /** The feature names for each shard. */
  names: Uint8Array[] | undefined;
  /** The blend state after the batch, if the model has lanes. */
  blend?: Uint8Array;
}

/** What a push carries for one batch, besides its gradients. */
export interface LearnedBatch {
  result: BatchResult;
  ranges: Range[];
  records: number;
  /** One report for each model. */
  reports: ModelReport[];
  annotations?: BatchAnnotations;
  /** Set under early learning, where the reports' scores may come from earlier weights. */
  freshScores?: Float32Array;
}

/** The answers to a pull. In this file, a list of lists is indexed by model and then by shard. */
export interface PulledWeights {
  weights: Float32Array[][];
  unnamed: (Uint8Array | undefined)[][];
  /** Shard 0's blend state for each model that has lanes. */
  blends: (Float32Array | undefined)[];
  /** The shards' estimate of how many workers learn from the same weights. It need not be whole. */
  concurrency: number;
  /** The champion's index in the model set. */
  champion: number;
}

/** How a worker gets the weights for a batch, and what it does with the gradients. */
export interface Exchange {
  /** The weights are valid until the next call. */
  fetch(keys: Int32Array[][], batch: DispatchedBatch, stopwatch: Stopwatch): Promise<PulledWeights>;
  /** The updates may be overwritten as soon as this returns, although the result may take longer. */
  send(updates: PushVectors[][], batch: DispatchedBatch, learned: LearnedBatch): Promise<BatchResult>;
}

/** One model's part of a push to one shard. */
export type ModelPush = Pick<Push, 'keys' | 'values' | 'counts' | 'examples' | 'scores' | 'names' | 'moves' | 'blend'>;

/** A worker's connections to the shards of one pipeline. */
export class ShardConnections {
  private round = 0;
  private unsentColumns: string[] = [];
  /** For each parser, how many of its later columns (those missing from the first records) have been queued. */
  private readonly columnsTaken = new Map<LaterColumns, number>();

  constructor(
    readonly clients: ShardClient[],
    readonly model: string,
    private readonly isLearning: boolean,
    private readonly modelSet?: { revision: number; ids: number[] },
    /** For each model, whether this worker learns it in lanes. */
    private readonly hasLanes: boolean[] = [],
  ) {}

  async pull(keys: Uint8Array[][], batch: DispatchedBatch): Promise<PulledWeights> {
    const pull = { model: this.model, learning: this.isLearning, names: batch.profile?.names?.keys };
    const replies = await settleAll(
      this.clients.map((shard, index) =>
        shard.call({
          pull: { ...pull, keys: keys[0][index], others: this.others(keys.map((all) => ({ keys: all[index] }))) },
        }),
      ),
    );
    const pulls = replies.map(({ pulled }) => pulled as Pulled);
    const answers = keys.map((_, model) => pulls.map((pulled) => pulled.others?.parts[model - 1] ?? pulled));
    if (answers.some((all, model) => all.some(({ blend }) => Boolean(blend?.length) !== Boolean(this.hasLanes[model]))))
      throw interruption('the optimiser on the shards has changed');
    return {
      blends: answers.map(([{ blend }]) => (blend?.length ? floatsOf(blend) : undefined)),
      weights: answers.map((all) => all.map(({ values }) => floatsOf(values ?? NOTHING))),
      unnamed: answers.map((all) => all.map(({ unnamed }) => unnamed)),
      concurrency: Math.max(...pulls.map(({ concurrency }) => concurrency)),
      champion: Math.max(0, this.modelSet?.ids.indexOf(pulls[0].others?.champion ?? 0) ?? 0),
    };
  }

  /** Queues new columns for the next push. An interruption creates a new instance, which sends all columns again. */
  noteColumns(columns: LaterColumns): void {
    this.unsentColumns.push(...columns.since(this.columnsTaken.get(columns) ?? 0));
    this.columnsTaken.set(columns, columns.size);
  }

  /**
   * Pushes to every shard, even one without any of the keys. One push holds all models, so all or none of them apply
   * it.
   */
  push(
    common: Pick<Push, 'ranges' | 'records' | 'gather' | 'annotations' | 'freshScores'>,
    pushesFor: (shard: number) => ModelPush[],
  ): Promise<Pushed>[] {
    this.round++;
    const { round } = this;
    const laterColumns = this.unsentColumns.length > 0 ? { names: this.unsentColumns.splice(0) } : undefined;
    return this.clients.map(async (shard, index) => {
      // Only shard 0 keeps the quality figures.
      const pushes = pushesFor(index).map((own) => (index === 0 ? own : { ...own, scores: NOTHING }));
      const push = { ...common, ...pushes[0], model: this.model, round, laterColumns, others: this.others(pushes) };
      const sent = index === 0 ? push : { ...push, annotations: undefined, freshScores: undefined };
      return (await shard.call({ push: sent })).pushed as Pushed;
    });
  }

  /**
   * Returns the parts of the models after the first. A model that shares an earlier model's keys only refers to them.
   */
  private others(pushes: (Part & { keys: Uint8Array })[]): Push['others'] {
    if (!this.modelSet) return undefined;
    const parts = pushes.map((push, model) => {
      const keysOf = pushes.findIndex(({ keys }) => keys === push.keys);
      return keysOf < model ? { ...push, keys: undefined, keysOf } : push;
    });
    return { revision: this.modelSet.revision, parts: parts.slice(1) };
  }
}

/** Pulls for each batch, and pushes it as soon as it is learned. */
export class DirectExchange implements Exchange {
  /**
   * The two buffers alternate. Connections keep order, so once a pull is answered, the push before it has been read.
   */
  private readonly outboxes = [new Outbox(), new Outbox()];
  private keys: Uint8Array[][] = [];

  constructor(private readonly shards: ShardConnections) {}

  async fetch(keys: Int32Array[][], batch: DispatchedBatch, stopwatch: Stopwatch): Promise<PulledWeights> {
    const [outbox] = this.outboxes.reverse();
    outbox.clear();
    this.keys = [];
    for (const own of keys) this.keys.push(this.keys[keys.indexOf(own)] ?? own.map((part) => outbox.copy(part)));
    const fetched = await this.shards.pull(this.keys, batch);
    stopwatch.lap('pull');
    return fetched;
  }

  send(
    updates: PushVectors[][],
    batch: DispatchedBatch,
    { result, ranges, records, reports, annotations, freshScores }: LearnedBatch,
  ): Promise<BatchResult> {
    const [outbox] = this.outboxes;
    const pushes = this.shards.push(
      {
        ranges,
        records,
        annotations: annotations && { batches: [annotations] },
        freshScores: freshScores && bytesOf(freshScores),
      },
      (shard) =>
        reports.map(({ examples, scores, names, blend }, model) => {
          const { values, counts } = updates[model][shard];
          return {
            examples,
            blend,
            scores: outbox.copy(scores),
            names: names?.[shard],
            keys: this.keys[model][shard],
            values: outbox.copy(values),
            counts: outbox.copy(counts),
          };
        }),
    );
    return completeWithPushes(result, pushes, batch.isReplay);
  }
}
