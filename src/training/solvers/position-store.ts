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
import type { ReadStart, SolverInput } from './solver-input.js';

export interface StoredPositions {
  partitions: Partition[];
  read: Range[];
}

export interface StreamContext {
  input: SolverInput;
  catchUp: CatchUp;
  log: Log;
  /** Receives the reason why the state could not be saved, or undefined once it has been. */
  onSaved(problem: string | undefined): void;
  /** Receives the reason for an interruption, or undefined once reading resumes. */
  onInterruption(reason: string | undefined): void;
}

/** A solver's positions in a stream. Each record is taken once, whatever interrupts the reading. */
export class PositionStore {
  /** The ranges that are saved, which a restart need not read again. */
  saved: Coverage;
  /** Whether the positions have changed since this flag was last cleared. */
  isDirty = false;
  readonly read: Coverage;
  private readonly partitions: Map<string, Partition>;

  constructor(
    private readonly context: StreamContext,
    { partitions, read }: StoredPositions,
  ) {
    this.partitions = new Map(partitions.map((partition) => [partition.name, partition]));
    this.read = new Coverage(read);
    this.saved = new Coverage(read);
  }

  toStored(): StoredPositions {
    return { partitions: [...this.partitions.values()], read: this.read.toRanges() };
  }

  /**
   * Passes one batch at a time to `take`, which must call `movePast`. Resolves when the signal aborts or the source
   * ends.
   */
  async follow(spec: ModelSpec, signal: AbortSignal, take: (batch: Batch) => Promise<void>): Promise<void> {
    const { log, onInterruption } = this.context;
    const input = this.context.input;
    const attempt = async (onProgress: () => void): Promise<void> => {
      if (signal.aborted) return;
      onInterruption(undefined);
      for await (const batch of input.batches(spec, 1, this.start(), signal)) {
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
        input.context.totals.interruptions++;
        onInterruption(reason);
      },
    });
    await lastValueFrom(attempts, { defaultValue: undefined });
  }

  movePast(batch: Batch): void {
    this.read.add(rangesOf(batch, 0, batch.count));
    this.isDirty = true;
  }

  /** Reports the positions to the source, which uses them for its lag and its commits. */
  async acknowledge(isLast: boolean): Promise<void> {
    const { source } = this.context.input.context;
    const watermarks = (source.followed?.() ?? []).map((name) => {
      const applied = offsetOf(this.read.of(name).watermark);
      const saved = offsetOf(this.saved.of(name).watermark);
      return [name, { applied, safe: Math.max(saved, this.partitions.get(name)?.origin ?? 0) }] as const;
    });
    await source.acknowledge?.(new Map(watermarks), isLast);
  }

  private start(): ReadStart {
    let appliedRanges = new AppliedRanges([]);
    return {
      appliedRanges: () => appliedRanges,
      stored: async () => [...this.partitions.values()],
      resume: async (assigned, compare) => {
        for (const partition of assigned) this.claim(partition);
        const elections = compare ? await electionsSince(this.partitions.values(), this.read, assigned, compare) : [];
        for (const election of elections) followElection(this.partitions, this.read, election);
        this.isDirty ||= elections.length > 0;
        appliedRanges = new AppliedRanges([{ applied: this.read.toRanges() }]);
        return assigned.map(({ name }) => appliedRanges.resumeAt(name));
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
