import { setImmediate as nextTurn } from 'node:timers/promises';
import { isInterruption, messageOf } from '../errors.js';
import type { Log } from '../log.js';
import type { Partition } from '../rpc/generated/shard.js';
import { checkIdentity, Holdings } from '../shards/holdings.js';
import { Coverage, offsetOf, position, toRange } from '../shards/ranges.js';
import { Patience } from '../waiting.js';
import { rangesOf } from '../workers/batch.js';
import type { Evaluator } from './evaluator.js';
import type { Intake, Start } from './intake.js';
import { type Chunk, RecordWindow } from './record-window.js';
import type { WindowFolder, WindowHeader } from './window-folder.js';

export interface WindowParts {
  intake: Intake;
  evaluator: Evaluator;
  /** Absent without a state folder. */
  folder: WindowFolder | undefined;
  log: Log;
  onLearned(): void;
  onHealth(isHealthy: boolean): void;
}

/** Reads a stream into its window. Each record is scored first, and is taken once, whatever interrupts the reading. */
export class WindowReader {
  readonly window: RecordWindow;
  private readonly partitions: Map<string, Partition>;
  private readonly read: Coverage;
  /** What a restart need not read again: all that is saved, or without state, all that has left the window. */
  private settled: Coverage;
  /** Without state, what had been read before each chunk of the window began. */
  private readonly marks = new Map<number, Coverage>();
  private saving: Promise<void> = Promise.resolve();
  private isDirty = false;

  constructor(
    private readonly parts: WindowParts,
    private readonly header: WindowHeader,
    chunks: Chunk[],
  ) {
    const { windowExamples, windowBytes } = parts.intake.parts.config.refit;
    this.window = new RecordWindow(windowExamples, windowBytes, chunks);
    this.partitions = new Map(header.partitions.map((partition) => [partition.name, partition]));
    this.read = new Coverage(header.read);
    this.settled = new Coverage(header.read);
  }

  /** Ends with the signal, or with the source. */
  async follow(signal: AbortSignal): Promise<void> {
    const { intake, log, onHealth } = this.parts;
    // The source itself gives up on a broker that stays away.
    const patience = new Patience(Infinity);
    for (;;) {
      try {
        onHealth(true);
        return await this.attempt(signal, () => patience.reset());
      } catch (error) {
        if (!isInterruption(error)) throw error;
        if (signal.aborted) return;
        intake.parts.totals.interruptions++;
        onHealth(false);
        await patience.wait(signal, () => log.warn(`Reading waits: ${messageOf(error)}.`));
      }
    }
  }

  /** Resolves once all that was in the window at the call is durable. */
  save(): Promise<void> {
    const { folder } = this.parts;
    const write = async (): Promise<void> => {
      if (!folder || !this.isDirty) return;
      const header = { ...this.header, partitions: [...this.partitions.values()], read: this.read.toRanges() };
      this.isDirty = false;
      await folder.save(header, this.window.chunks).catch((error: unknown) => {
        this.isDirty = true;
        throw error;
      });
      this.settled = new Coverage(header.read);
    };
    this.saving = this.saving.then(write, write);
    return this.saving;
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

  private async attempt(signal: AbortSignal, onProgress: () => void): Promise<void> {
    const { intake, evaluator, folder, onLearned } = this.parts;
    let holdings = new Holdings([]);
    const start: Start = {
      holdings: () => holdings,
      resume: async (offered) => {
        for (const partition of offered) this.claim(partition);
        holdings = new Holdings([{ applied: this.read.toRanges() }]);
        return offered.map(({ name }) => holdings.resumeAt(name));
      },
    };
    for await (const batch of intake.batches(this.header.spec, 1, start, signal)) {
      const { reading, kept, scores } = await evaluator.evaluate(batch);
      // The batch's bytes stay as they are until the next one is asked for.
      await intake.settle(batch, reading, scores);
      this.window.add(batch, kept);
      if (!folder) this.mark();
      this.read.add(rangesOf(batch, 0, batch.count));
      this.isDirty = true;
      onProgress();
      if (kept.length > 0) onLearned();
      // A source that is never waited for would leave no turn to predictions.
      await nextTurn();
    }
  }

  private claim(partition: Partition): void {
    checkIdentity(this.partitions.get(partition.name), partition);
    if (this.partitions.has(partition.name)) return;
    this.partitions.set(partition.name, partition);
    this.read.add([toRange(partition.name, 0n, position(partition.origin))]);
    this.isDirty = true;
  }

  private mark(): void {
    const { marks } = this;
    const { chunks } = this.window;
    if (chunks.length === 0) return;
    for (const { id } of chunks) if (!marks.has(id)) marks.set(id, new Coverage(this.read.toRanges()));
    for (const id of marks.keys()) if (id < chunks[0].id) marks.delete(id);
    this.settled = marks.get(chunks[0].id) as Coverage;
  }
}
