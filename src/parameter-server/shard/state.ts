import { randomUUID } from 'node:crypto';
import { type Frame, Frames, jsonFrame, jsonOf } from '../../base/container.js';
import type { SavedBaseline } from '../../learning/evaluation/baseline.js';
import { LossComparison } from '../../learning/evaluation/comparison.js';
import type { SavedWindow } from '../../learning/evaluation/window.js';
import { LaterColumns } from '../../records/features/later-columns.js';
import type { Loss } from '../../records/spec.js';
import { followElection } from '../../records/stream/elections.js';
import { Coverage, position, toRange } from '../../records/stream/ranges.js';
import { withoutPartition } from '../column-revisions.js';
import { FIRST_CHAMPION, hasSameSettings, modelEntriesOf } from '../model-set.js';
import { type CheckpointSection, createSections } from '../plugin.js';
import type {
  ChampionState,
  ColumnRevision,
  Election,
  ModelSet,
  Partition,
  Range,
  Rebuild,
  Settings,
} from '../rpc/generated/shard.js';
import { type SavedSettling, ShardSettling } from '../settling/shard-settling.js';
import type { KeyStore } from '../table/key-store.js';
import { ShardBreakdown } from './breakdown.js';
import { sectionFrames, sectionRestorer } from './sections.js';
import { type SavedModel, ShardModel } from './shard-model.js';

/**
 * The first frame of a checkpoint, which also holds each plugin's section under the plugin's key. Each model's frames
 * follow, with a separator frame between models, and then the frames of the plugins' sections.
 */
export interface CheckpointHeader {
  index: number;
  count: number;
  generation: number;
  /** The id that every shard's part of one aligned checkpoint shares. */
  alignment?: string;
  /** Epoch milliseconds. */
  time: number;
  clock: number;
  examples: number;
  records: number;
  learnedAt?: number;
  lineage?: string;
  rebuild?: Rebuild;
  shortfall?: number;
  settings: Settings;
  partitions: Partition[];
  applied: Range[];
  laterColumns?: string[];
  columnRevisions?: ColumnRevision[];
  window?: SavedWindow;
  blend?: number[];
  /** With a model set (`settings.lineup`), these replace `clock`, `window` and `blend`. */
  models?: SavedModel[];
  /** Which model is the champion. */
  reign?: ChampionState;
  settling?: SavedSettling;
  baseline?: SavedBaseline;
}

export interface StateSnapshot {
  header: CheckpointHeader;
  frames(): Iterable<Frame>;
  release(): void;
}

/** Everything that a configured shard knows and that its checkpoints hold. Each push updates all of its models. */
export class ShardState {
  /** In the order of the model set. */
  models: ShardModel[] = [];
  championState = FIRST_CHAMPION;
  readonly partitions = new Map<string, Partition>();
  readonly applied = new Coverage();
  /** The plugins' state, by its key in the checkpoint header. */
  readonly sections: Map<string, CheckpointSection>;
  readonly laterColumns = new LaterColumns();
  readonly settling: ShardSettling = new ShardSettling(this);
  /** Replaced at each change, because a snapshot may still refer to it. */
  columnRevisions: ColumnRevision[] | undefined;
  /** Only shard 0 has one. */
  breakdown: ShardBreakdown | undefined;
  examples = 0;
  records = 0;
  /** When an example was last learned, in epoch milliseconds. */
  learnedAt: number | undefined;
  /** Distinguishes this state and its checkpoints from a state that was learned from scratch. */
  lineage: string = randomUUID();
  /** Set while the state is catching up with a model that was lost. */
  rebuild: Rebuild | undefined;
  /** The examples that rebuilds could not learn again. */
  shortfall: number | undefined;

  constructor(
    readonly index: number,
    readonly count: number,
    public generation: number,
    public settings: Settings,
  ) {
    this.sections = createSections(index, count);
    this.configure(settings);
  }

  /** The keys of the pipeline's own model. */
  get keys(): KeyStore {
    return this.models[0].keys;
  }

  get champion(): ShardModel {
    return this.model(this.championState.champion) ?? this.models[0];
  }

  /** The models whose frames a checkpoint holds, in order. */
  get savedModels(): ShardModel[] {
    return [...this.models, ...this.settling.savedModels];
  }

  model(id: number | undefined): ShardModel | undefined {
    return this.models.find(({ entry }) => entry.id === id);
  }

  /**
   * A model that stays in the set keeps its weights. It also keeps its comparison with the champion, unless the
   * settings of either have changed.
   */
  configure(settings: Settings, returning: ShardModel[] = []): void {
    this.settings = settings;
    this.models.push(...returning.filter(({ entry }) => !this.model(entry.id)));
    const changed = new Set<ShardModel>(returning);
    this.models = modelEntriesOf(settings).map((entry) => {
      const existing = this.model(entry.id);
      const model = existing ?? new ShardModel(entry, settings, this.index === 0);
      if (!hasSameSettings(existing?.entry, entry)) changed.add(model);
      model.configure(entry, settings, this.count);
      const original = existing ? undefined : this.model(entry.copyOf);
      if (original) model.copy(original);
      return model;
    });
    this.resetComparisons(changed.has(this.champion) ? this.models : [...changed]);
    if (this.index === 0)
      this.breakdown = this.breakdown ? this.breakdown.under(settings) : ShardBreakdown.open(settings);
  }

  /** Returns false, and changes nothing, unless the term is newer than the current one. */
  promote(next: ChampionState): boolean {
    if (next.term <= this.championState.term) return false;
    if (next.champion !== this.championState.champion) this.settling.restartEvidence();
    if (next.champion !== this.championState.champion) this.breakdown &&= ShardBreakdown.open(this.settings);
    this.championState = next;
    this.resetComparisons();
    return true;
  }

  resetComparisons(models = this.models): void {
    for (const model of models)
      model.comparison = model.window && model !== this.champion ? new LossComparison(model.window.loss) : undefined;
  }

  /** Starts a partition at its origin, and forgets any earlier position in it. */
  place(partition: Partition): void {
    if (this.partitions.has(partition.name))
      this.columnRevisions &&= withoutPartition(this.columnRevisions, partition.name);
    this.partitions.set(partition.name, partition);
    this.applied.forget(partition.name);
    for (const section of this.sections.values()) section.onPartitionPlaced(partition.name);
    this.applied.add([toRange(partition.name, 0n, position(partition.origin))]);
  }

  /** Returns false if the election was already known. */
  applyElection(election: Election): boolean {
    if (!followElection(this.partitions, this.applied, election)) return false;
    for (const section of this.sections.values()) section.onElection(election);
    return true;
  }

  saveSections(): object {
    return Object.fromEntries([...this.sections].map(([key, section]) => [key, section.save()]));
  }

  restoreSections(header: object): void {
    for (const [key, saved] of Object.entries(header))
      if (saved !== undefined) this.sections.get(key)?.restore(saved, this.partitions);
  }

  /** Captures the current state, so that it can be written while learning continues. */
  snapshot(alignment?: string): StateSnapshot {
    const { index, count, generation, examples, records, settings, championState } = this;
    const models = this.models.map((model) => model.save());
    const header: CheckpointHeader = {
      index,
      count,
      generation,
      alignment,
      examples,
      records,
      settings,
      time: Date.now(),
      learnedAt: this.learnedAt,
      lineage: this.lineage,
      rebuild: this.rebuild,
      shortfall: this.shortfall,
      clock: models[0].clock,
      partitions: [...this.partitions.values()],
      applied: this.applied.toRanges(),
      ...this.saveSections(),
      laterColumns: this.laterColumns.save(),
      columnRevisions: this.columnRevisions,
      settling: this.settling.save(),
      baseline: this.breakdown?.save(),
      ...(settings.lineup ? { models, reign: championState } : { window: models[0].window, blend: models[0].blend }),
    };
    const snapshots = this.savedModels.map((model) => model.snapshot());
    const { sections } = this;
    function* frames(): Iterable<Frame> {
      yield jsonFrame(header);
      for (const [modelIndex, snapshot] of snapshots.entries()) {
        if (modelIndex > 0) yield { kind: Frames.nextModel, payload: new Uint8Array(0) };
        yield* snapshot.frames();
      }
      yield* sectionFrames(sections);
    }
    const release = (): void => {
      for (const snapshot of snapshots) snapshot.release();
    };
    return { header, frames, release };
  }

  /** Captures one model, as the checkpoint of a state that holds no other. */
  snapshotOf(model: ShardModel): StateSnapshot {
    const { entry, examples, records } = model;
    const lineup = { ...(this.settings.lineup as ModelSet), entrants: [entry], joining: [] };
    const settings = { ...this.settings, spec: entry.spec, optimizer: entry.optimizer, lineup };
    const alone = new ShardState(this.index, this.count, this.generation, settings);
    alone.models = [model];
    alone.championState = { champion: entry.id, term: 1 };
    alone.examples = examples;
    alone.records = records;
    return alone.snapshot();
  }

  /** Returns a state with everything in the header, and no keys yet. */
  static fromHeader(header: CheckpointHeader): ShardState {
    const state = new ShardState(header.index, header.count, header.generation, header.settings);
    state.examples = header.examples;
    state.records = header.records;
    state.learnedAt = header.learnedAt;
    state.lineage = header.lineage ?? '';
    state.rebuild = header.rebuild;
    state.shortfall = header.shortfall;
    state.promote(header.reign ?? FIRST_CHAMPION);
    for (const partition of header.partitions) state.partitions.set(partition.name, partition);
    state.applied.add(header.applied);
    state.laterColumns.addAll(header.laterColumns ?? []);
    state.columnRevisions = header.columnRevisions;
    if (header.settling) state.settling.restore(header.settling);
    state.breakdown &&= ShardBreakdown.open(header.settings, header.baseline);
    state.restoreSections(header);
    for (const [modelIndex, model] of state.models.entries()) {
      const saved: SavedModel = header.models?.[modelIndex] ?? header;
      model.restore(saved);
      model.comparison &&= new LossComparison(header.settings.loss as Loss, saved.comparison);
    }
    return state;
  }

  static async read(frames: AsyncIterable<Frame>): Promise<RestoredState> {
    let restored: RestoredState | undefined;
    let model = 0;
    const restoreSection = sectionRestorer();
    for await (const frame of frames) {
      if (!restored) {
        const header = jsonOf<CheckpointHeader>(frame);
        restored = { header, state: ShardState.fromHeader(header) };
      } else if (frame.kind === Frames.nextModel) model++;
      else if (!restoreSection(frame, restored.state.sections)) restored.state.savedModels[model].read(frame);
    }
    const { state } = restored as RestoredState;
    for (const { keys } of state.models) keys.retention.setPolicy(state.settings);
    return restored as RestoredState;
  }
}

export interface RestoredState {
  header: CheckpointHeader;
  state: ShardState;
}
