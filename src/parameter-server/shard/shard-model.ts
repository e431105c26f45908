import { type Frame, Frames } from '../../base/container.js';
import { bytesOf, wordsOf } from '../../base/vectors.js';
import type { Comparison, SavedComparison } from '../../learning/evaluation/comparison.js';
import { RollingWindow, type SavedWindow } from '../../learning/evaluation/window.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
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
  window?: SavedWindow;
  comparison?: SavedComparison;
}

/** One shard's part of one model. */
export class ShardModel {
  readonly keys: KeyStore;
  readonly names: Dictionary;
  /** Every push reaches shard 0 exactly once, so it alone keeps the cluster's rolling window, and the comparison. */
  window: RollingWindow | undefined;
  comparison: Comparison | undefined;
  examples = 0;
  records = 0;
  private rowsBeforeJoining = new Coverage();
  private hasLimits = false;

  /** `configure` must follow. */
  constructor(
    public entry: ModelEntry,
    { loss, windowExamples }: Settings,
    isKeeper: boolean,
  ) {
    this.keys = new KeyStore(this.optimizer);
    this.names = new Dictionary(this.keys);
    if (isKeeper) this.window = new RollingWindow(loss as Loss, windowExamples);
  }

  // TEMPORARY: app/cli/commands/export.ts should read `entry`.
  get entrant(): ModelEntry {
    return this.entry;
  }

  get optimizer(): OptimizerSettings {
    return this.entry.optimizer as OptimizerSettings;
  }

  private get dropsKeys(): boolean {
    return this.hasLimits || this.keys.retention.evicted > 0;
  }

  configure(entrant: ModelEntry, settings: Settings, shardCount: number): void {
    this.entry = entrant;
    this.rowsBeforeJoining = new Coverage(entrant.before);
    this.hasLimits = settings.expireAfterSeconds > 0 || settings.maxBytes > 0;
    this.keys.setOptimizer(this.optimizer);
    this.keys.retention.setPolicy(settings);
    this.names.resize(Math.ceil((settings.maxNames ?? 0) / shardCount));
    if (this.window) this.window.size = settings.windowExamples;
  }

  /** Rows that any shard held when the model joined are not for it, even where they are replayed. */
  learnsFrom(ranges: Range[], generation: number): boolean {
    const { entry: entrant } = this;
    return (
      entrant.before.length === 0 ||
      generation !== entrant.generation ||
      this.rowsBeforeJoining.holds(ranges) === 'none'
    );
  }

  /** Takes the weights of a model of the same shape. */
  copy(other: ShardModel): void {
    for (let segment = 0; segment < SEGMENTS; segment++) this.keys.load(other.keys.entriesOf(segment));
    this.names.add(new NameList(other.liveNames()));
    this.examples = other.examples;
    this.records = other.records;
  }

  /** The names that a model file gets: none of a key that has expired or been evicted. */
  liveNames(): Uint8Array {
    return this.dropsKeys ? this.names.strongest(ALL_NAMES) : this.names.block;
  }

  strongestNames(most: number): Uint8Array | Promise<Uint8Array> {
    return most >= ALL_NAMES && !this.dropsKeys ? this.names.block : this.names.strongestInTurns(most);
  }

  save(): SavedModel {
    const { examples, records, keys, window, comparison } = this;
    return { examples, records, clock: keys.retention.clock, window: window?.save(), comparison: comparison?.save() };
  }

  restore({ examples, records, clock, window }: SavedModel): void {
    this.examples = examples;
    this.records = records;
    this.keys.retention.clock = clock;
    this.window &&= new RollingWindow(this.window.loss, this.window.size, window);
  }

  /** Frames of slots, one for each segment in use, then the sketch and the names, all as they are now. */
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
