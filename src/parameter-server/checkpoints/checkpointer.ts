import { DamagedFile, jsonOf } from '../../base/container.js';
import { failure, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { Coverage } from '../../records/stream/ranges.js';
import { type CheckpointHeader, type RestoredState, ShardState } from '../shard/state.js';
import type { CheckpointStore } from './folder.js';
import type { HistoryConfig } from './history-settings.js';

/** Returns undefined if the header is damaged. */
export async function readHeader(store: CheckpointStore, name: string): Promise<CheckpointHeader | undefined> {
  try {
    for await (const frame of store.read(name)) return jsonOf<CheckpointHeader>(frame);
  } catch (error) {
    if (!(error instanceof DamagedFile)) throw error;
  }
  return undefined;
}

/** Reads the newest undamaged checkpoint. `damaged` lists the newer ones that were skipped. */
export async function readNewest(
  store: CheckpointStore,
  log: Log,
): Promise<{ restored?: RestoredState; damaged: string[] }> {
  const damaged: string[] = [];
  for (const name of await store.list()) {
    try {
      return { restored: await ShardState.read(store.read(name)), damaged };
    } catch (error) {
      if (!(error instanceof DamagedFile)) throw error;
      const cause = error.message.replace(/ Use a backup.*/, '');
      log.error(`${cause} Falling back to the checkpoint before it; a trainer will replay the gap.`);
      damaged.push(name);
    }
  }
  if (damaged.length === 0) return { damaged };
  throw failure(
    `Every checkpoint in ${store.place} is damaged. Put a backup there, or empty the folder to learn this shard's keys again from the source.`,
  );
}

/** Saves a shard's state, one checkpoint at a time, and tracks which rows are durable. */
export class Checkpointer {
  durable = new Coverage();
  saved = 0;
  failures = 0;
  damaged = 0;
  /** Why the latest checkpoint could not be written. The next success clears it. */
  problem: string | undefined;
  /** Epoch milliseconds of the newest checkpoint. */
  time = 0;
  /** Whether the state has changed since the newest checkpoint. */
  isDirty = false;
  /** The id of the newest aligned checkpoint since the start. */
  alignment: string | undefined;
  private lastAttempt = Date.now();
  private queue: Promise<unknown> = Promise.resolve();
  private running = 0;

  constructor(
    readonly store: CheckpointStore,
    private readonly log: Log,
  ) {}

  async restore(check: (header: CheckpointHeader) => void): Promise<ShardState | undefined> {
    const { restored, damaged } = await readNewest(this.store, this.log);
    if (!restored) return undefined;
    check(restored.header);
    for (const name of damaged.reverse()) await this.store.setAside(name);
    this.damaged = damaged.length;
    this.markDurable(restored.header);
    return restored.state;
  }

  markDurable({ applied, time }: CheckpointHeader): void {
    this.durable = new Coverage(applied);
    this.time = time;
  }

  /** Returns true if someone has deleted the checkpoints. Then nothing is durable, and the next one is due at once. */
  detectDeletion(): boolean {
    if (this.time === 0 || this.running > 0 || !this.store.isEmpty()) return false;
    this.log.warn(`The checkpoints in ${this.store.place} have been deleted. A new one is being written.`);
    this.durable = new Coverage();
    this.time = 0;
    this.makeDue();
    return true;
  }

  /** Makes the next checkpoint due without waiting for the interval. */
  makeDue(): void {
    this.isDirty = true;
    this.lastAttempt = 0;
  }

  isDue(interval: number): boolean {
    return this.isDirty && this.running === 0 && Date.now() - this.lastAttempt >= interval;
  }

  /** Runs work on the store after all the work that was queued before it. */
  exclusively<Result>(work: () => Promise<Result>): Promise<Result> {
    this.running++;
    const result = this.queue.then(work).finally(() => this.running--);
    this.queue = result.catch(() => {});
    return result;
  }

  /** Adds the newest aligned checkpoint to the history. Call it within `exclusively`. */
  async keep(time: number, limits: HistoryConfig): Promise<void> {
    try {
      await this.store.keep(time, limits);
    } catch (error) {
      this.failures++;
      this.log.error(`The checkpoint is written, but was not kept for a rollback: ${messageOf(error)}`);
    }
  }

  /** Saves the state as it is now. Call it within `exclusively`. A failure leaves the earlier checkpoints as they were. */
  async write(state: ShardState, alignment?: string): Promise<void> {
    const snapshot = state.snapshot(alignment);
    this.isDirty = false;
    try {
      await this.store.write(snapshot.frames(), alignment !== undefined, state.settings.checkpointsKept);
      this.markDurable(snapshot.header);
      this.saved++;
      this.problem = undefined;
      this.alignment = alignment ?? this.alignment;
    } catch (error) {
      this.isDirty = true;
      this.failures++;
      this.problem = messageOf(error);
      this.log.error(`The checkpoint failed, and is tried again at the next interval. ${this.problem}`);
      throw error;
    } finally {
      snapshot.release();
      this.lastAttempt = Date.now();
    }
  }
}
