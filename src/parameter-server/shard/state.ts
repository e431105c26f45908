import { randomUUID } from 'node:crypto';
import { type Frame, Frames, jsonFrame, jsonOf } from '../../base/container.js';
import { Comparison } from '../../learning/evaluation/comparison.js';
import type { SavedWindow } from '../../learning/evaluation/window.js';
import { LaterColumns } from '../../records/features/later-columns.js';
import type { Loss } from '../../records/spec.js';
import { followElection } from '../../records/stream/elections.js';
import { Coverage, position, toRange } from '../../records/stream/ranges.js';
import { FIRST_CHAMPION, learnsAlike, modelEntriesOf } from '../model-set.js';
import { createSections } from '../plugin.js';
import type { ChampionState, Election, ModelSet, Partition, Range, Rebuild, Settings } from '../rpc/generated/shard.js';
import type { KeyStore } from '../table/key-store.js';
import { type SavedModel, ShardModel } from './shard-model.js';

/** The first frame of a checkpoint. Each model's frames follow, with a frame between one model and the next. */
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
  learnedAt?: number;
  lineage?: string;
  rebuild?: Rebuild;
  shortfall?: number;
  settings: Settings;
  partitions: Partition[];
  applied: Range[];
  laterColumns?: string[];
  window?: SavedWindow;
  /** Where there is a lineup, these take the place of `clock` and `window`. */
  models?: SavedModel[];
  reign?: ChampionState;
}

export interface StateSnapshot {
  header: CheckpointHeader;
  frames(): Iterable<Frame>;
  release(): void;
}

/** All that a configured shard knows, and that its checkpoints hold. One push is for all its models. */
export class ShardState {
  /** In the order of the lineup. */
  models: ShardModel[] = [];
  championState = FIRST_CHAMPION;
  readonly partitions = new Map<string, Partition>();
  readonly applied = new Coverage();
  /** The plugins' state, by its key in the checkpoint header. */
  readonly sections = createSections();
  readonly laterColumns = new LaterColumns();
  examples = 0;
  records = 0;
  /** When it last learned an example, in epoch milliseconds. */
  learnedAt: number | undefined;
  /** Tells this state and its checkpoints from one that was learned anew. */
  lineage: string = randomUUID();
  /** Set while it is behind a model that was lost. */
  rebuild: Rebuild | undefined;
  /** The examples that rebuilds could not learn again. */
  shortfall: number | undefined;

  constructor(
    readonly index: number,
    readonly count: number,
    public generation: number,
    public settings: Settings,
  ) {
    this.configure(settings);
  }

  /** Of the pipeline's own model. */
  get keys(): KeyStore {
    return this.models[0].keys;
  }

  get champion(): ShardModel {
    return this.model(this.championState.champion) ?? this.models[0];
  }

  model(id: number | undefined): ShardModel | undefined {
    return this.models.find(({ entry: entrant }) => entrant.id === id);
  }

  /** A model that the lineup still has keeps its weights, and its comparison unless either side learns otherwise now. */
  configure(settings: Settings, returning: ShardModel[] = []): void {
    this.settings = settings;
    this.models.push(...returning.filter(({ entry: entrant }) => !this.model(entrant.id)));
    const changed = new Set<ShardModel>(returning);
    this.models = modelEntriesOf(settings).map((entrant) => {
      const held = this.model(entrant.id);
      const model = held ?? new ShardModel(entrant, settings, this.index === 0);
      if (!learnsAlike(held?.entry, entrant)) changed.add(model);
      model.configure(entrant, settings, this.count);
      const original = held ? undefined : this.model(entrant.copyOf);
      if (original) model.copy(original);
      return model;
    });
    this.resetComparisons(changed.has(this.champion) ? this.models : [...changed]);
  }

  /** Returns whether the reign is news to it. */
  promote(reign: ChampionState): boolean {
    if (reign.term <= this.championState.term) return false;
    this.championState = reign;
    this.resetComparisons();
    return true;
  }

  resetComparisons(models = this.models): void {
    for (const model of models)
      model.comparison = model.window && model !== this.champion ? new Comparison(model.window.loss) : undefined;
  }

  /** Starts a partition at its origin, forgetting whatever was known of it. */
  place(partition: Partition): void {
    this.partitions.set(partition.name, partition);
    this.applied.forget(partition.name);
    for (const section of this.sections.values()) section.onPartitionPlaced(partition.name);
    this.applied.add([toRange(partition.name, 0n, position(partition.origin))]);
  }

  /** Returns whether the election was news. */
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

  /** Fixes this moment's state, to be written out while learning goes on. */
  snapshot(alignment?: string): StateSnapshot {
    const { index, count, generation, examples, records, settings, championState: reign } = this;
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
      ...(settings.lineup ? { models, reign } : { window: models[0].window }),
    };
    const snapshots = this.models.map((model) => model.snapshot());
    function* frames(): Iterable<Frame> {
      yield jsonFrame(header);
      for (const [at, snapshot] of snapshots.entries()) {
        if (at > 0) yield { kind: Frames.nextModel, payload: new Uint8Array(0) };
        yield* snapshot.frames();
      }
    }
    const release = (): void => {
      for (const snapshot of snapshots) snapshot.release();
    };
    return { header, frames, release };
  }

  /** One model, as the checkpoint of a state that holds no other. */
  snapshotOf(model: ShardModel): StateSnapshot {
    const { entry: entrant, examples, records } = model;
    const lineup = { ...(this.settings.lineup as ModelSet), entrants: [entrant], joining: [] };
    const settings = { ...this.settings, spec: entrant.spec, optimizer: entrant.optimizer, lineup };
    const alone = new ShardState(this.index, this.count, this.generation, settings);
    Object.assign(alone, { models: [model], reign: { champion: entrant.id, term: 1 }, examples, records });
    return alone.snapshot();
  }

  /** A state with all that a header holds, and no keys yet. */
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
    state.restoreSections(header);
    for (const [at, model] of state.models.entries()) {
      const saved: SavedModel = header.models?.[at] ?? header;
      model.restore(saved);
      model.comparison &&= new Comparison(header.settings.loss as Loss, saved.comparison);
    }
    return state;
  }

  static async read(frames: AsyncIterable<Frame>): Promise<RestoredState> {
    let restored: RestoredState | undefined;
    let model = 0;
    for await (const frame of frames) {
      if (!restored) {
        const header = jsonOf<CheckpointHeader>(frame);
        restored = { header, state: ShardState.fromHeader(header) };
      } else if (frame.kind === Frames.nextModel) model++;
      else restored.state.models[model].read(frame);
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
