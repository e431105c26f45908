import { createHash } from 'node:crypto';
import { usageError } from '../../base/errors.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import { END_OF_PARTITION, position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, RecordLocation, Source, WorkerShares } from '../../records/stream/source.js';
import { isShuffled } from '../../training/settings/schedule.js';
import type { TrainingConfig } from '../../training/settings/training.js';
import { originAt } from './file-list.js';
import { InMemoryRecords } from './in-memory-records.js';
import type { TrainingFiles } from './order/training-files.js';
import { divideRows, type RowDivision } from './shares.js';

const PIECE_BYTES = 1 << 18;

/**
 * Divides the rows of files among the workers. Each epoch is one partition, made of the workers' shares end to end, and
 * a row's position is its index there. Applied ranges therefore stay few under any shuffle, and a replay finds the same
 * rows.
 */
export class DividedFiles implements Source {
  readonly isFinite = true;
  readonly isLive = false;
  private inMemory: InMemoryRecords | undefined;
  private epochsRead = 0;

  constructor(
    private readonly files: TrainingFiles,
    private readonly division: RowDivision,
    private readonly training: Pick<TrainingConfig, 'epochs' | 'maxPartitionBytes'>,
  ) {
    if (files.isLive) throw usageError('training.partition divides files, and not a pipe. Save it to a file.');
  }

  get expectedRecords(): number | undefined {
    return this.files.expectedRecords;
  }

  samples(...request: Parameters<Source['samples']>): ReturnType<Source['samples']> {
    return this.files.samples(...request);
  }

  resample(...request: Parameters<TrainingFiles['resample']>): Promise<boolean> {
    return this.files.resample(...request);
  }

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    await this.files.plan();
    const origin = originAt(to);
    return this.everyPartition().map((partition) => ({ ...partition, origin }));
  }

  async locateAmong(stored: Partition[]): Promise<Partition[]> {
    await this.plan(stored);
    return this.everyPartition();
  }

  async *shares({ spec, resume, stored, signal }: ReadOptions): AsyncIterable<WorkerShares> {
    const { division, training } = this;
    await this.plan(await stored?.());
    for (let epoch = 0; epoch < training.epochs; epoch++) {
      this.epochsRead = epoch;
      const partitions = this.partitionsOf(epoch);
      const [resumeAt] = await resume([...partitions, ...this.files.aliasPartitions()]);
      if (resumeAt >= END_OF_PARTITION) continue;
      const orderBytes = 8 * (division.scheme === 'overlap' ? division.workers : 1);
      const pieces = this.files.refusingSorted(this.files.readAll(signal, spec), spec, signal);
      const inMemory = this.inMemory ?? (await InMemoryRecords.load(pieces, training.maxPartitionBytes, orderBytes));
      if (signal.aborted) return;
      // Loading has read the files to their ends, so the shards can store their digests.
      if (stored && !this.inMemory) await resume(this.partitionsOf(0));
      this.inMemory = inMemory;
      const orders = divideRows(inMemory.count, division, epoch);
      const sizeOf = (lists: Uint32Array[]): number => lists.reduce((sum, { length }) => sum + length, 0);
      const shares = orders.map((order, worker) =>
        this.pieces(inMemory, isShuffled(division.scheme) ? inMemory.groupByLayout(order) : order, signal, {
          partition: partitions[0].name,
          first: sizeOf(orders.slice(0, worker)),
          total: sizeOf(orders),
          // Bad rows are reported only in epoch 0. With `overlap` every worker reads every row, so each counts as an
          // epoch.
          epoch: division.scheme === 'overlap' ? epoch * division.workers + worker : epoch,
        }),
      );
      yield { epoch, shares };
    }
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    for await (const { shares } of this.shares(reading)) for (const share of shares) yield* share;
  }

  async trace(at: RecordLocation): Promise<RecordLocation> {
    return this.inMemory?.locationOf(at.line as number) ?? at;
  }

  progress(): number {
    return Math.min(1, this.epochsRead / this.training.epochs);
  }

  close(): Promise<void> {
    return this.files.close();
  }

  private async plan(stored: Partition[] | undefined): Promise<void> {
    await this.files.plan(stored);
    const grown = this.files.grownFile();
    if (grown)
      throw usageError(
        `${grown} begins with rows that the state has already recorded, and training.partition cannot leave those out. Put the new rows in a file of their own.`,
      );
  }

  private everyPartition(): Partition[] {
    return Array.from({ length: this.training.epochs }, (_, epoch) => this.partitionsOf(epoch)).flat();
  }

  /**
   * The partitions are named after the files, and the first holds the positions. Under another division those positions
   * would mean other rows, so the division is part of the stored identity, and a run that changes it is refused.
   */
  private partitionsOf(epoch: number): Partition[] {
    const { scheme, workers, seed } = this.division;
    const partitions = this.files.partitionsOf(epoch);
    const identities = partitions.map(({ identity }) => identity);
    const setDigest = createHash('sha256').update(String(identities)).digest('hex').slice(0, 8);
    const inSet = partitions.length > 1 ? ` in the set ${setDigest}` : '';
    const withSeed = isShuffled(scheme) ? ` with seed ${seed}` : '';
    const suffix = `${inSet}, partitioned ${scheme} among ${workers} workers${withSeed}`;
    return partitions.map((partition) => ({ ...partition, identity: partition.identity + suffix }));
  }

  private async *pieces(
    inMemory: InMemoryRecords,
    order: Uint32Array,
    signal: AbortSignal,
    { partition, epoch, first, total }: { partition: string; epoch: number; first: number; total: number },
  ): AsyncIterable<Piece> {
    const buffer = new Uint8Array(PIECE_BYTES);
    const spans = new Spans();
    for (let done = 0; done < order.length && !signal.aborted; done += spans.count) {
      const records = inMemory.copy(order.subarray(done), first + done, buffer, spans);
      const end = first + done + spans.count;
      this.epochsRead += spans.count / total;
      yield {
        ...records,
        spans,
        partition,
        epoch,
        provenance: { file: partition },
        start: position(first + done),
        end: end === total ? END_OF_PARTITION : position(end),
      };
    }
  }
}
