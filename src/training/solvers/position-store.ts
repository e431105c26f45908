import { setImmediate as nextTurn } from 'node:timers/promises';
import { from, ignoreElements, lastValueFrom } from 'rxjs';
import type { Log } from '../../base/log.js';
import type { Partition, Range } from '../../parameter-server/rpc/generated/shard.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges, checkIdentity } from '../../records/stream/applied-ranges.js';
import { type Batch, rangesOf } from '../../records/stream/batch.js';
import { electionsSince, followElection } from '../../records/stream/elections.js';
import { follow } from '../../records/stream/follow.js';
import { Coverage, offsetOf, position, toRange } from '../../records/stream/ranges.js';
import type { CatchUp } from './catch-up.js';
import type { SolverInput, Start } from './solver-input.js';

export interface Places {
  partitions: Partition[];
  read: Range[];
}

export interface BookmarkParts {
  intake: SolverInput;
  catchUp: CatchUp;
  log: Log;
  /** Hears why the state could not be saved, or undefined once it has been. */
  onSaved(problem: string | undefined): void;
  /** Hears why reading is interrupted, or undefined once it goes on. */
  onInterruption(reason: string | undefined): void;
}

/** A solver's place in a stream. Each record is taken once, whatever interrupts the reading. */
export class Bookmark {
  /** What a restart need not read again, since it is saved. */
  settled: Coverage;
  /** Whether it has moved since this was last cleared. */
  isDirty = false;
  readonly read: Coverage;
  private readonly partitions: Map<string, Partition>;

  constructor(
    private readonly parts: BookmarkParts,
    { partitions, read }: Places,
  ) {
    this.partitions = new Map(partitions.map((partition) => [partition.name, partition]));
    this.read = new Coverage(read);
    this.settled = new Coverage(read);
  }

  places(): Places {
    return { partitions: [...this.partitions.values()], read: this.read.toRanges() };
  }

  /** Hands on one batch at a time, and `take` moves past it. It ends with the signal, or with the source. */
  async follow(spec: ModelSpec, signal: AbortSignal, take: (batch: Batch) => Promise<void>): Promise<void> {
    const { intake, log, onInterruption } = this.parts;
    const attempt = async (onProgress: () => void): Promise<void> => {
      if (signal.aborted) return;
      onInterruption(undefined);
      for await (const batch of intake.batches(spec, 1, this.start(), signal)) {
        await take(batch);
        onProgress();
        // A source that always has records ready would otherwise starve predictions.
        await nextTurn();
      }
    };
    const attempts = follow((onProgress) => from(attempt(onProgress)).pipe(ignoreElements()), {
      activity: 'Reading',
      // The source itself gives up on a broker that stays away.
      timeout: Infinity,
      stop: signal,
      log,
      onInterruption(reason) {
        intake.parts.totals.interruptions++;
        onInterruption(reason);
      },
    });
    await lastValueFrom(attempts, { defaultValue: undefined });
  }

  movePast(batch: Batch): void {
    this.read.add(rangesOf(batch, 0, batch.count));
    this.isDirty = true;
  }

  /** Tells the source how far it has come, for its lag and its commits. */
  async acknowledge(isLast: boolean): Promise<void> {
    const { source } = this.parts.intake.parts;
    const watermarks = (source.followed?.() ?? []).map((name) => {
      const [applied, settled] = [this.read, this.settled].map((coverage) => offsetOf(coverage.of(name).watermark));
      return [name, { applied, safe: Math.max(settled, this.partitions.get(name)?.origin ?? 0) }] as const;
    });
    await source.acknowledge?.(new Map(watermarks), isLast);
  }

  private start(): Start {
    let holdings = new AppliedRanges([]);
    return {
      holdings: () => holdings,
      resume: async (offered, compare) => {
        for (const partition of offered) this.claim(partition);
        const elections = compare ? await electionsSince(this.partitions.values(), this.read, offered, compare) : [];
        for (const election of elections) followElection(this.partitions, this.read, election);
        this.isDirty ||= elections.length > 0;
        holdings = new AppliedRanges([{ applied: this.read.toRanges() }]);
        return offered.map(({ name }) => holdings.resumeAt(name));
      },
    };
  }

  private claim(partition: Partition): void {
    checkIdentity(this.partitions.get(partition.name), partition);
    if (this.partitions.has(partition.name)) return;
    this.partitions.set(partition.name, partition);
    this.read.add([toRange(partition.name, 0n, position(partition.origin))]);
    this.isDirty = true;
  }
}
