import { createHash } from 'node:crypto';
import type { TrainingConfig } from '../config/training.js';
import { usageError } from '../errors.js';
import { Spans } from '../formats/framing.js';
import type { Partition } from '../rpc/generated/shard.js';
import { END_OF_PARTITION, position } from '../shards/ranges.js';
import type { FileSource } from './files.js';
import { HeldRecords } from './held-records.js';
import { type Division, isShuffled, shareOut } from './shares.js';
import type { Piece, Reading, Shares, Source, Whereabouts } from './source.js';

const PIECE_BYTES = 1 << 18;

/**
 * Files whose rows are divided among the workers. An epoch is one partition: the workers' shares, end to end, and a row's
 * position is its place there. So ranges stay few however rows are shuffled, and a replay finds the same rows.
 */
export class DividedFiles implements Source {
  readonly isFinite = true;
  readonly isLive = false;
  private held: HeldRecords | undefined;
  private epochsRead = 0;

  constructor(
    private readonly files: FileSource,
    private readonly division: Division,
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

  async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    return (await this.locateByEpoch(to)).flat();
  }

  async *shares({ spec, resume, signal }: Reading): AsyncIterable<Shares> {
    const { division, training } = this;
    for (const [epoch, partitions] of (await this.locateByEpoch('start')).entries()) {
      this.epochsRead = epoch;
      const [resumeAt] = await resume(partitions);
      if (resumeAt >= END_OF_PARTITION) continue;
      const orderBytes = 8 * (division.scheme === 'overlap' ? division.workers : 1);
      const held =
        this.held ?? (await HeldRecords.load(this.files.readAll(signal, spec), training.maxPartitionBytes, orderBytes));
      if (signal.aborted) return;
      this.held = held;
      const orders = shareOut(held.count, division, epoch);
      const sizeOf = (some: Uint32Array[]): number => some.reduce((sum, { length }) => sum + length, 0);
      const shares = orders.map((order, worker) =>
        this.pieces(held, isShuffled(division.scheme) ? held.groupByLayout(order) : order, signal, {
          ...{ partition: partitions[0].name, first: sizeOf(orders.slice(0, worker)), total: sizeOf(orders) },
          // Rows that are read again are not reported again, and overlapping workers read them again within an epoch.
          epoch: division.scheme === 'overlap' ? epoch * division.workers + worker : epoch,
        }),
      );
      yield { epoch, shares };
    }
  }

  async *read(reading: Reading): AsyncIterable<Piece> {
    for await (const { shares } of this.shares(reading)) for (const share of shares) yield* share;
  }

  trace(at: Whereabouts): Whereabouts {
    return this.held?.whereIs(at.line as number) ?? at;
  }

  progress(): number {
    return Math.min(1, this.epochsRead / this.training.epochs);
  }

  close(): Promise<void> {
    return this.files.close();
  }

  /**
   * They have the files' own names, and the first holds the positions. Under another division those would mean other rows,
   * so it is part of their identity, and a run that changes it is refused.
   */
  private async locateByEpoch(to: Parameters<Source['locate']>[0]): Promise<Partition[][]> {
    const { scheme, workers, seed } = this.division;
    const all = await this.files.locate(to);
    const count = all.length / this.training.epochs;
    const identities = all.slice(0, count).map(({ identity }) => identity);
    const company =
      count > 1 ? ` in the set ${createHash('sha256').update(String(identities)).digest('hex').slice(0, 8)}` : '';
    const how = `${company}, partitioned ${scheme} among ${workers} workers${isShuffled(scheme) ? ` with seed ${seed}` : ''}`;
    return Array.from({ length: this.training.epochs }, (_, epoch) =>
      all.slice(epoch * count, (epoch + 1) * count).map((one) => ({ ...one, identity: one.identity + how })),
    );
  }

  private async *pieces(
    held: HeldRecords,
    order: Uint32Array,
    signal: AbortSignal,
    { partition, epoch, first, total }: { partition: string; epoch: number; first: number; total: number },
  ): AsyncIterable<Piece> {
    const [room, spans] = [new Uint8Array(PIECE_BYTES), new Spans()];
    for (let done = 0; done < order.length && !signal.aborted; done += spans.count) {
      const records = held.copy(order.subarray(done), first + done, room, spans);
      const end = first + done + spans.count;
      this.epochsRead += spans.count / total;
      yield {
        ...{ ...records, spans, partition, epoch, provenance: { file: partition } },
        ...{ start: position(first + done), end: end === total ? END_OF_PARTITION : position(end) },
      };
    }
  }
}
