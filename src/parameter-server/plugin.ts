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
  /** `key` is the section's JSON key in the checkpoint header. Each shard state creates a section of its own. */
  readonly section?: { key: string; create(): Section };
  /** A shard calls this once, for the component's first request, so that codecs are loaded only where they are used. */
  loadHandler(): Promise<PluginHandler<Section>>;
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
}

/** A plugin's state in checkpoints. Changing it does not make a checkpoint due. Resharding copies that of shard 0. */
export interface CheckpointSection<Saved = unknown> {
  /** Returns a JSON value that later changes leave alone, or undefined if there is nothing to save. */
  save(): Saved | undefined;
  /** Adds what was saved. After a rollback that skips rows, it also receives the section of the replaced state. */
  restore(saved: Saved, partitions: ReadonlyMap<string, Partition>): void;
  /** A partition starts at its origin, because it is new or its position was reset. */
  onPartitionPlaced(name: string): void;
  /** A partition has a new leader, and the shard has forgotten its rows from `sharedEnd` on. */
  onElection(election: Election): void;
}

export function pluginOf(componentName: string): ShardPlugin | undefined {
  return componentsOf<ShardComponent>().find(({ name, shard }) => shard && name === componentName)?.shard;
}

/** Returns every plugin's empty section, by its key in the checkpoint header. */
export function createSections(): Map<string, CheckpointSection> {
  const declared = componentsOf<ShardComponent>().flatMap(({ shard }) => shard?.section ?? []);
  return new Map(declared.map((section) => [section.key, section.create()]));
}
