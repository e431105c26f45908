import { RollingWindow, type SavedWindow } from '../evaluation/window.js';
import { ALL_NAMES } from '../features/names.js';
import type { Loss } from '../features/spec.js';
import { formatVersionOf } from '../models/registry.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import type { Partition, Range, Settings } from '../rpc/generated/shard.js';
import { bytesOf, wordsOf } from '../rpc/link.js';
import { type Frame, Frames, jsonFrame, jsonOf } from '../storage/container.js';
import { Dictionary } from './dictionary.js';
import { KeyStore } from './key-store.js';
import { Coverage, position, toRange } from './ranges.js';
import { CountMinSketch } from './sketch.js';

/** The first frame of a checkpoint. Frames of slots follow, one for each segment in use, then the sketch and the names. */
export interface CheckpointHeader {
  index: number;
  count: number;
  generation: number;
  /** The id that the checkpoints of one alignment share. */
  alignment?: string;
  /** Epoch milliseconds. */
  time: number;
  clock: number;
  examples: number;
  records: number;
  settings: Settings;
  partitions: Partition[];
  applied: Range[];
  window?: SavedWindow;
}

export interface StateSnapshot {
  header: CheckpointHeader;
  frames(): Iterable<Frame>;
  release(): void;
}

/** All that a configured shard knows, and that its checkpoints hold. */
export class ShardState {
  readonly keys: KeyStore;
  readonly names: Dictionary;
  readonly partitions = new Map<string, Partition>();
  readonly applied = new Coverage();
  /** Every push reaches shard 0 exactly once, so it alone keeps the cluster's rolling window. */
  window: RollingWindow | undefined;
  examples = 0;
  records = 0;

  constructor(
    readonly index: number,
    readonly count: number,
    public generation: number,
    public settings: Settings,
  ) {
    this.keys = new KeyStore(settings.optimizer as OptimizerSettings);
    this.names = new Dictionary(this.keys);
    if (index === 0) this.window = new RollingWindow(settings.loss as Loss, settings.windowExamples);
    this.configure(settings);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.keys.setOptimizer(settings.optimizer as OptimizerSettings);
    this.keys.retention.setPolicy(settings);
    this.names.resize(Math.ceil((settings.maxNames ?? 0) / this.count));
    if (this.window) this.window.size = settings.windowExamples;
  }

  get dropsKeys(): boolean {
    return this.settings.expireAfterSeconds > 0 || this.settings.maxBytes > 0;
  }

  /** The names that a model file gets: none of a key that has expired or been evicted. */
  heldNames(): Uint8Array {
    return this.dropsKeys ? this.names.strongest(ALL_NAMES) : this.names.block;
  }

  /** Starts a partition at its origin, forgetting whatever was known of it. */
  place(partition: Partition): void {
    this.partitions.set(partition.name, partition);
    this.applied.forget(partition.name);
    this.applied.add([toRange(partition.name, 0n, position(partition.origin))]);
  }

  /** Fixes this moment's state, to be written out while learning goes on. */
  snapshot(alignment?: string): StateSnapshot {
    const { index, count, generation, examples, records, settings, keys } = this;
    const header: CheckpointHeader = {
      ...{ index, count, generation, alignment, examples, records, settings },
      time: Date.now(),
      clock: keys.retention.clock,
      partitions: [...this.partitions.values()],
      applied: this.applied.toRanges(),
      window: this.window?.save(),
    };
    const table = keys.table.snapshot();
    const sketch = keys.retention.sketch?.cells.slice();
    const names = this.names.block;
    function* frames(): Iterable<Frame> {
      yield jsonFrame(header, formatVersionOf(settings.loss, settings.optimizer?.vector));
      for (const block of table.blocks()) if (block.length > 0) yield { kind: Frames.keys, payload: bytesOf(block) };
      if (sketch) yield { kind: Frames.sketch, payload: sketch };
      if (names.length > 0) yield { kind: Frames.names, payload: names };
    }
    return { header, frames, release: table.release };
  }

  /** A state with all that a header holds, and no keys yet. */
  static fromHeader(header: CheckpointHeader): ShardState {
    const state = new ShardState(header.index, header.count, header.generation, header.settings);
    state.examples = header.examples;
    state.records = header.records;
    state.keys.retention.clock = header.clock;
    for (const partition of header.partitions) state.partitions.set(partition.name, partition);
    state.applied.add(header.applied);
    if (state.window) state.window = new RollingWindow(header.settings.loss as Loss, state.window.size, header.window);
    return state;
  }

  static async read(frames: AsyncIterable<Frame>): Promise<RestoredState> {
    let restored: RestoredState | undefined;
    for await (const frame of frames) {
      if (!restored) {
        const header = jsonOf<CheckpointHeader>(frame);
        restored = { header, state: ShardState.fromHeader(header) };
      } else if (frame.kind === Frames.keys) restored.state.keys.table.addBlock(wordsOf(frame.payload));
      else if (frame.kind === Frames.sketch)
        restored.state.keys.retention.sketch = new CountMinSketch(new Uint8Array(frame.payload));
      else if (frame.kind === Frames.names) restored.state.names.replace(frame.payload);
    }
    const { state } = restored as RestoredState;
    state.keys.retention.setPolicy(state.settings);
    return restored as RestoredState;
  }
}

export interface RestoredState {
  header: CheckpointHeader;
  state: ShardState;
}
