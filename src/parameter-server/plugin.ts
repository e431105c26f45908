import { type Component, componentsOf } from '../base/components.js';
import type { Election, Partition, PluginMessage } from './rpc/generated/shard.js';

/** A component that also runs code on the shards. */
export interface ShardComponent extends Component {
  /** Import it statically, because a thread's bundle omits what a component's index.ts imports on demand. */
  readonly shard?: ShardPlugin;
}

/** Gives a component its own requests to a shard, and optionally its own part of the shard's checkpoints. */
export interface ShardPlugin<Section extends CheckpointSection = CheckpointSection> {
  /** Whether its requests are handled even if the caller's boot id or generation is out of date. */
  readonly skipsStalenessCheck?: true;
  readonly section?: SectionDeclaration<Section>;
  /** A shard calls this once, for the component's first request, so that codecs are loaded only where they are used. */
  loadHandler(): Promise<PluginHandler<Section>>;
}

export interface SectionDeclaration<Section = CheckpointSection> {
  /** The section's key in the checkpoint header, and in `Model.sections`. */
  readonly key: string;
  /** How many of a model's segments can have a frame, from the first. By default all can. */
  readonly segments?: number;
  /** Each shard state creates a section of its own. */
  create(shardIndex: number, shardCount: number): Section;
  /** Whether a shard that is seeded from a model needs this frame. By default every shard gets every frame. */
  seedsShard?(frame: Uint8Array, shardIndex: number, shardCount: number): boolean;
}

export interface PluginHandler<Section = CheckpointSection> {
  /** Each connection has one request under way at a time. Throw `Refused` to refuse it. */
  handle(request: PluginMessage, context: PluginContext<Section>): PluginMessage | Promise<PluginMessage>;
  onConnectionClosed?(connection: object): void;
}

export interface PluginContext<Section> {
  /** Identifies the connection that the request arrived on. */
  connection: object;
  /** Refuses the request if the shard holds no model yet. */
  requireState(): { partitions: ReadonlyMap<string, Partition>; section: Section };
  /** Makes a checkpoint due at the next interval. */
  markDirty(): void;
  /** Returns the bytes that the section's data may take. */
  memoryLimit(): number;
}

/** A plugin's state in checkpoints. */
export interface CheckpointSection<Saved = unknown> {
  readonly data?: SectionData;
  /**
   * Returns a JSON value that later changes leave alone, or undefined if there is nothing to save. Resharding copies
   * that of shard 0.
   */
  save(): Saved | undefined;
  /** Adds what was saved. After a rollback that skips rows, it also receives the section of the replaced state. */
  restore(saved: Saved, partitions: ReadonlyMap<string, Partition>): void;
  /** A partition starts at its origin, because it is new or its position was reset. */
  onPartitionPlaced(name: string): void;
  /** A partition has a new leader, and the shard has forgotten its rows from `sharedEnd` on. */
  onElection(election: Election): void;
}

/** State that is too large for the header. It is divided among the shards, and is a part of every model they hold. */
export interface SectionData {
  readonly bytes: number;
  readonly isEmpty: boolean;
  /** The frames are requested after the header was taken, while requests continue. Each must be consistent in itself. */
  checkpointFrames(): Iterable<Uint8Array>;
  /** Resharding passes the frames of every old shard whose key range overlaps, in order. It must keep only its own part. */
  restore(frame: Uint8Array): void;
  /** Returns this shard's frame, if any, for one of a model's 256 segments. The state is as of `time`. */
  modelFrame(segment: number, time: number): Uint8Array | undefined;
  /** Takes a frame of a model. It may get the same frames again, but only until the shard has learned something. */
  seed(frame: Uint8Array): void;
}

export function pluginOf(componentName: string): ShardPlugin | undefined {
  return componentsOf<ShardComponent>().find(({ name, shard }) => shard && name === componentName)?.shard;
}

export function sectionDeclarations(): SectionDeclaration[] {
  return componentsOf<ShardComponent>().flatMap(({ shard }) => shard?.section ?? []);
}

/** Returns every plugin's empty section, by its key in the checkpoint header. */
export function createSections(shardIndex: number, shardCount: number): Map<string, CheckpointSection> {
  return new Map(sectionDeclarations().map((section) => [section.key, section.create(shardIndex, shardCount)]));
}
