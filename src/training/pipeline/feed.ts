import { sleep, within } from '../../base/waiting.js';
import { isShuffled } from '../../connectors/files/shares.js';
import { ReleaseStore } from '../../extensions/label-join/commits.js';
import { ShardClient } from '../../parameter-server/client/shard-client.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import { MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import type { Piece, ReadOptions, Shares } from '../../records/stream/source.js';
import { scheduleOf } from '../settings/training.js';
import type { BatchSizeSchedule } from './batch-size-schedule.js';
import { BatchDispatcher, type DealerParts, type Job } from './dispatcher.js';
import type { StreamParts } from './pipeline.js';

const PAUSE_CHECK_MS = 50;

interface Attempt extends Pick<DealerParts, 'fail' | 'halt'> {
  spec: ModelSpec;
  pace: BatchSizeSchedule;
  team: string;
  /** Ends the reading. */
  signal: AbortSignal;
}

/** Reads from where the shards say, cuts batches, and admits them by credit. It ends once every job has. */
export async function* jobsFor(parts: StreamParts, attempt: Attempt): AsyncIterable<Job> {
  const { config, source, cluster, pool, credit } = parts;
  const { spec, pace, team, signal, halt, fail } = attempt;
  const { average, partition, linger } = config.training;
  const schedule = scheduleOf(config.training);
  const [first] = cluster.shards;
  const keeper = Object.assign(new ShardClient(parts.rosterLink ?? first.link, first.name), { stamp: first.stamp });
  const startsAligned = (average || isShuffled(partition)) && source.isFinite && cluster.isPersistent;
  const dealer = new BatchDispatcher({
    pool,
    credit,
    fail,
    halt,
    survey: parts.survey,
    deliver: parts.deliver,
    watch: parts.watch,
    folding: schedule && { team, schedule },
    enrol: (roster) => keeper.call({ roster }),
    onCaughtUp: async () => startsAligned && cluster.checkpoint(),
  });
  const resume: ReadOptions['resume'] = async (partitions, compare) => {
    await cluster.claim(partitions, compare);
    return partitions.map(({ name }) => cluster.holdings.resumeAt(name));
  };
  const batchesOf = (pieces: AsyncIterable<Piece>): AsyncIterable<Batch> =>
    minibatches(pieces, {
      pace,
      signal,
      holdings: () => cluster.holdings,
      allocate: (bytes) => pool.allocate(bytes),
      maxBytes: Math.min(MAX_BATCH_BYTES, credit.maxBytes / 4),
      linger: source.isLive ? linger : undefined,
    });
  const stored = cluster.isPersistent || config.shards.addresses ? () => cluster.partitions() : undefined;
  const reading = { spec, resume, stored, reject: parts.reject, signal, releases: new ReleaseStore(cluster.shards) };
  const mayIdle = source.isLive && schedule !== undefined && Number.isFinite(schedule.batchesPerPush);
  const feed = new Feed(dealer, parts, signal, halt);
  try {
    yield* source.shares
      ? feed.shares(source.shares(reading), batchesOf)
      : feed.stream(batchesOf(parts.screen?.(reading) ?? source.read(reading)), mayIdle ? 2 * linger : undefined);
  } catch (error) {
    fail(error);
  }
  yield* dealer.drain();
}

/** Takes batches to the dealer, an epoch at a time. */
class Feed {
  private epoch: number | undefined;

  constructor(
    private readonly dealer: BatchDispatcher,
    private readonly parts: Pick<StreamParts, 'validation' | 'cluster' | 'log'>,
    /** Ends the reading, and then what was read is not a whole epoch. */
    private readonly signal: AbortSignal,
    /** Ends the dealing too. */
    private readonly halt: AbortSignal,
  ) {}

  /** Batches that any worker may have. After `idleMs` without one, pending pushes go as they are. */
  async *stream(batches: AsyncIterable<Batch>, idleMs: number | undefined): AsyncIterable<Job> {
    const iterator = batches[Symbol.asyncIterator]();
    try {
      while (!this.halt.aborted) {
        const coming = iterator.next();
        if (idleMs !== undefined && !(await within(idleMs, coming))) yield* this.dealer.rest();
        const { value: batch, done } = await coming;
        if (done) break;
        if (this.isPaused && !(yield* this.sitOutPause())) return;
        if (batch.epoch !== this.epoch && !(yield* this.turnTo(batch.epoch))) return;
        yield* this.dealer.deal(batch, [...Array(batch.lanes).keys()]);
      }
    } finally {
      await iterator.return?.();
    }
    yield* this.turnTo(Infinity);
  }

  /** For each epoch, each worker's own batches. */
  async *shares(
    epochs: AsyncIterable<Shares>,
    batchesOf: (share: AsyncIterable<Piece>) => AsyncIterable<Batch>,
  ): AsyncIterable<Job> {
    for await (const { epoch, shares } of epochs) {
      const iterators = shares.map((share) => batchesOf(share)[Symbol.asyncIterator]());
      const next = async (lane: number): Promise<Batch | undefined> => {
        const { value, done } = await iterators[lane].next();
        return done ? undefined : Object.assign(value, { lane });
      };
      const heads: (Batch | undefined)[] = [];
      for (const lane of iterators.keys()) heads.push(await next(lane));
      const unfinished = (): number[] => heads.flatMap((head, lane) => (head ? [lane] : []));
      if (unfinished().length > 0 && !(yield* this.turnTo(epoch))) return;
      for (let lanes = unfinished(); lanes.length > 0 && !this.halt.aborted; lanes = unfinished()) {
        if (this.isPaused && !(yield* this.sitOutPause())) return;
        // Replays go first, so that new rows are learned by shards that hold the same ones.
        const lane = lanes.find((at) => heads[at]?.isReplay) ?? this.dealer.choose(lanes);
        const batch = heads[lane] as Batch;
        heads[lane] = await next(lane);
        yield* this.dealer.deal(batch, unfinished());
      }
      if (this.signal.aborted) return;
    }
    yield* this.turnTo(Infinity);
  }

  private get isPaused(): boolean {
    return this.parts.cluster.statuses[0].paused === true;
  }

  /** Settles what was dealt, waits, and says whether learning goes on. The source waits too, as it does for credit. */
  private async *sitOutPause(): AsyncGenerator<Job, boolean> {
    const { log } = this.parts;
    yield* this.dealer.drain();
    log.warn('Learning is paused. "freshet resume" lets it go on.');
    while (this.isPaused && !this.signal.aborted) await sleep(PAUSE_CHECK_MS, this.signal);
    if (!this.isPaused) log.info('Learning is resumed');
    return !this.isPaused;
  }

  /** Ends the epoch before, and says whether this one is to be learned. */
  private async *turnTo(epoch: number): AsyncGenerator<Job, boolean> {
    const { dealer } = this;
    const { validation } = this.parts;
    this.epoch = epoch;
    yield* dealer.push();
    if (validation?.isDueBefore(epoch)) {
      yield* dealer.drain();
      if (this.signal.aborted) return false;
      await validation.run();
    }
    return validation?.begin(epoch) ?? true;
  }
}
