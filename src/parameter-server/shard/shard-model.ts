import { type Frame, Frames } from '../../base/container.js';
import { bytesOf, wordsOf } from '../../base/vectors.js';
import type { LossComparison, SavedComparison } from '../../learning/evaluation/comparison.js';
import { RollingWindow, type SavedWindow } from '../../learning/evaluation/window.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { hasLanes } from '../../learning/optimizers/optimizer-type.js';
import { ALL_NAMES, NameList } from '../../records/features/names.js';
import type { Loss } from '../../records/spec.js';
import { Coverage } from '../../records/stream/ranges.js';
import type { ModelEntry, Range, Settings } from '../rpc/generated/shard.js';
import { Dictionary } from '../table/dictionary.js';
import { KeyStore } from '../table/key-store.js';
import { CountMinSketch } from '../table/sketch.js';

/** A model's part of a checkpoint's header. */
export interface SavedModel {
  clock: number;
  examples: number;
  records: number;
  /** The blend state, if the optimiser has lanes. */
  blend?: number[];
  window?: SavedWindow;
  comparison?: SavedComparison;
}

/** One shard's part of one model. */
export class ShardModel {
  keys: KeyStore;
  names: Dictionary;
  /** Every push reaches shard 0 exactly once, so only shard 0 keeps the rolling window and the comparison. */
  window: RollingWindow | undefined;
  comparison: LossComparison | undefined;
  examples = 0;
  records = 0;
  private rowsBeforeJoining = new Coverage();
  private hasLimits = false;

  /** Call `configure` next. */
  constructor(
    public entry: ModelEntry,
    { loss, windowExamples }: Settings,
    isFirstShard: boolean,
  ) {
    this.keys = new KeyStore(this.optimizer);
    this.names = new Dictionary(this.keys);
    if (isFirstShard) this.window = new RollingWindow(loss as Loss, windowExamples);
  }

  get optimizer(): OptimizerSettings {
    return this.entry.optimizer as OptimizerSettings;
  }

  private get dropsKeys(): boolean {
    return this.hasLimits || this.keys.retention.evicted > 0;
  }

  configure(entry: ModelEntry, settings: Settings, shardCount: number): void {
    this.entry = entry;
    this.rowsBeforeJoining = new Coverage(entry.before);
    this.hasLimits = settings.expireAfterSeconds > 0 || settings.maxBytes > 0;
    if (hasLanes(this.optimizer) === Boolean(this.keys.blend)) this.keys.setOptimizer(this.optimizer);
    else this.replaceStore();
    this.keys.retention.setPolicy(settings);
    this.names.resize(Math.ceil((settings.maxNames ?? 0) / shardCount));
    if (this.window) this.window.size = settings.windowExamples;
    this.window?.reportTop(settings.evaluation?.top ?? []);
  }

  /** Moves the weights to a store for the current optimiser. An open snapshot keeps reading the old one. */
  private replaceStore(): void {
    const { keys, names } = this;
    const { clock, sketch, expired, evicted, notAdmitted } = keys.retention;
    this.keys = new KeyStore(this.optimizer);
    Object.assign(this.keys.retention, { clock, sketch, expired, evicted, notAdmitted });
    this.keys.copy(keys);
    this.names = new Dictionary(this.keys);
    this.names.replace(names.block);
  }

  /** A model does not learn the rows that any shard had applied when it joined, even if they are replayed. */
  learnsFrom(ranges: Range[], generation: number): boolean {
    const { entry } = this;
    return (
      entry.before.length === 0 || generation !== entry.generation || this.rowsBeforeJoining.holds(ranges) === 'none'
    );
  }

  /** Copies the weights of a model of the same shape. */
  copy(other: ShardModel): void {
    this.keys.copy(other.keys);
    this.names.add(new NameList(other.liveNames()));
    this.examples = other.examples;
    this.records = other.records;
  }

  /** Returns the feature names for a model file, without those of expired or evicted keys. */
  liveNames(): Uint8Array {
    return this.dropsKeys ? this.names.strongest(ALL_NAMES) : this.names.block;
  }

  strongestNames(limit: number): Uint8Array | Promise<Uint8Array> {
    return limit >= ALL_NAMES && !this.dropsKeys ? this.names.block : this.names.strongestAsync(limit);
  }

  save(): SavedModel {
    const { examples, records, keys, window, comparison } = this;
    const blend = keys.blend && [...keys.blend];
    return {
      examples,
      records,
      clock: keys.retention.clock,
      blend,
      window: window?.save(),
      comparison: comparison?.save(),
    };
  }

  restore({ examples, records, clock, blend, window }: SavedModel): void {
    if (blend) this.keys.setBlend(blend);
    this.examples = examples;
    this.records = records;
    this.keys.retention.clock = clock;
    this.window?.restore(window);
  }

  /** The frames hold the slots of each segment in use, then the sketch and the names, all as of this call. */
  snapshot(): { frames(): Iterable<Frame>; release(): void } {
    const table = this.keys.table.snapshot();
    const sketch = this.keys.retention.sketch?.cells.slice();
    const names = this.names.block;
    function* frames(): Iterable<Frame> {
      for (const block of table.blocks()) if (block.length > 0) yield { kind: Frames.keys, payload: bytesOf(block) };
      if (sketch) yield { kind: Frames.sketch, payload: sketch };
      if (names.length > 0) yield { kind: Frames.names, payload: names };
    }
    return { frames, release: table.release };
  }

  read({ kind, payload }: Frame): void {
    if (kind === Frames.keys) this.keys.table.addBlock(wordsOf(payload));
    else if (kind === Frames.sketch) this.keys.retention.sketch = new CountMinSketch(new Uint8Array(payload));
    else if (kind === Frames.names) this.names.replace(payload);
  }
}
