import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { interruption, isInterruption, usageError } from '../../base/errors.js';
import { withLaterColumns } from '../../records/features/later-columns.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges, checkIdentity } from '../../records/stream/applied-ranges.js';
import { type CompareLogs, electionsSince } from '../../records/stream/elections.js';
import { Coverage } from '../../records/stream/ranges.js';
import type { HistoryConfig } from '../checkpoints/history-settings.js';
import { revisedSpec, revisionsIn } from '../column-revisions.js';
import { championStateIn, modelEntriesOf, newestSettings } from '../model-set.js';
import type {
  ChampionState,
  HoldReport,
  ModelEntry,
  Partition,
  Rebuild,
  Settings,
  Status,
} from '../rpc/generated/shard.js';
import { progressOf } from '../shard/rebuild.js';
import { type ShardClient, settleAll } from './shard-client.js';

export const specOf = ({ spec }: Pick<Settings, 'spec'>): ModelSpec => JSON.parse(spec);

/** Returns the spec for prediction, which also has the columns that first appeared after training began. */
export function servedSpecOf(entry: Pick<Settings, 'spec'>, statuses: (Status | undefined)[]): ModelSpec {
  const lists = statuses.map((status) => status?.laterColumns?.names);
  return withLaterColumns(revisedSpec(specOf(entry), revisionsIn(statuses)), lists);
}

function partitionsIn(statuses: Status[]): Map<string, Partition> {
  return new Map(
    statuses.toReversed().flatMap(({ partitions }) => partitions.map((partition) => [partition.name, partition])),
  );
}

/**
 * All the shards of one model, as a trainer's main thread or a command sees them. Workers have their own connections.
 */
export class Cluster {
  /** The latest status of each shard. */
  statuses: Status[] = [];
  appliedRanges = new AppliedRanges([]);
  /** The stored settings, from the first shard that has the newest model set. */
  settings: Settings | undefined;
  generation = 0;
  /** Identifies the contents of the last checkpoint that this object added to the history. */
  private lastKept: unknown;
  private readonly origins = new Map<string, number>();
  /** When each shard was sent a heartbeat that it has yet to answer, on `performance.now()`'s clock. */
  private readonly unanswered = new Map<ShardClient, number>();

  constructor(readonly shards: ShardClient[]) {}

  get isPersistent(): boolean {
    return this.statuses.some(({ persistent }) => persistent);
  }

  /** The progress of the shard that is furthest behind, in examples. */
  get progress(): number {
    return this.statuses.length > 0 ? Math.min(...this.statuses.map(progressOf)) : 0;
  }

  /** During a rebuild, the examples of the model that was lost; otherwise 0. */
  get rebuildingTo(): number {
    return Math.max(0, ...this.statuses.map(({ rebuildingTo }) => rebuildingTo ?? 0));
  }

  get lineage(): string {
    return this.statuses.map(({ lineage }) => lineage).join();
  }

  get championState(): ChampionState {
    return championStateIn(this.statuses);
  }

  onEveryShard<Value>(call: (shard: ShardClient, index: number) => Promise<Value>): Promise<Value[]> {
    return settleAll(this.shards.map(call));
  }

  /** Fetches every shard's status, and checks that the shards belong together. */
  async connect(allowMixedGenerations = false): Promise<void> {
    const statuses = await this.onEveryShard((shard) => shard.greet());
    for (const [index, status] of statuses.entries()) {
      if (status.index === index && status.count === statuses.length) continue;
      const place = `${this.shards[index].name} is shard ${status.index} of ${status.count}, but is listed as ${index} of ${statuses.length}`;
      throw usageError(`${place}. List every shard once, in the order of their indices.`);
    }
    const generations = statuses.filter(({ settings }) => settings).map(({ generation }) => generation);
    if (new Set(generations).size > 1 && !allowMixedGenerations) {
      const remedy =
        'If "freshet seek" or "freshet rollback" is running, wait; if it was cut short, or a shard holds a backup from before it, run it again';
      throw interruption(`the shards are of different generations (${generations.join(', ')}). ${remedy}`);
    }
    this.generation = Math.max(0, ...generations);
    this.settings = newestSettings(statuses.map(({ settings }) => settings));
    this.statuses = statuses;
  }

  private async configureShard(shard: ShardClient, settings: Settings, onlyIfAbsent: boolean): Promise<Status> {
    const reign = settings.lineup && this.championState;
    const status = await shard.ask({ configure: { settings, onlyIfAbsent, generation: this.generation, reign } });
    shard.stamp = { boot: status.boot, generation: status.generation };
    return status;
  }

  /**
   * Proposes the first settings. The first trainer to reach shard 0 wins, and every trainer gets the winner's settings.
   */
  async propose(settings: Settings): Promise<Settings> {
    return (await this.configureShard(this.shards[0], settings, true)).settings as Settings;
  }

  async configure(settings: Settings): Promise<void> {
    const { lineup } = settings;
    // Shard 0 decides between trainers that change the model set at the same time.
    if (lineup) await this.configureShard(this.shards[0], settings, false);
    this.statuses = await this.onEveryShard((shard) => this.configureShard(shard, settings, false));
    this.settings = settings;
    if (!lineup?.joining.length) return;
    // No shard accepts a push while models are joining, so these are exactly the rows from before they joined.
    const before = new Coverage(this.statuses.flatMap(({ applied }) => applied)).toRanges();
    const entrants = lineup.entrants.map((entry) =>
      lineup.joining.includes(entry.id) ? { ...entry, generation: this.generation, before } : entry,
    );
    await this.configure({ ...settings, lineup: { ...lineup, entrants, joining: [], revision: lineup.revision + 1 } });
  }

  /** Returns the removed models whose weights every shard still has, the newest first. */
  async removedModels(): Promise<ModelEntry[]> {
    const [first, ...others] = await this.onEveryShard(async (shard, index) =>
      this.statuses[index].settings ? ((await shard.call({ removed: {} })).removed?.entrants ?? []) : [],
    );
    return first.filter(({ id }) => others.every((list) => list.some((other) => other.id === id)));
  }

  /** The promotion is durable when this resolves. Of two promotions for one term, the first to reach shard 0 wins. */
  async promote(championState: ChampionState): Promise<void> {
    const first = await this.shards[0].ask({ promote: championState });
    this.statuses = await this.onEveryShard((shard) => shard.ask({ promote: championStateIn([first]) }));
  }

  /** Returns every partition that any shard knows. In a conflict the lower shard wins. */
  async partitions(): Promise<Partition[]> {
    const statuses = await this.onEveryShard((shard) => shard.poll({ full: true, watermarksOf: [] }));
    return [...partitionsIn(statuses).values()];
  }

  /** Stores each partition's origin on every shard, unless one is stored already, and refreshes `appliedRanges`. */
  async claim(proposals: Partition[], compare?: CompareLogs): Promise<void> {
    const choose = (statuses: Status[]): Partition[] => {
      const stored = partitionsIn(statuses);
      for (const proposal of proposals) checkIdentity(stored.get(proposal.name), proposal);
      return proposals.map((proposal) => ({ ...(stored.get(proposal.name) ?? proposal), content: proposal.content }));
    };
    const before = await this.onEveryShard((shard) => shard.poll({ full: true, watermarksOf: [] }));
    const partitions = choose([await this.shards[0].ask({ claim: { partitions: choose(before) } })]);
    this.statuses = await this.onEveryShard(async (shard) => {
      const status = await shard.ask({ claim: { partitions } });
      if (!compare) return status;
      // Each shard is checked separately, because one that restored a checkpoint may know an older leader.
      const elections = await electionsSince(status.partitions, new Coverage(status.applied), proposals, compare);
      return elections.length > 0 ? shard.ask({ claim: { partitions: [], elections: { elections } } }) : status;
    });
    const joined = (this.settings ? modelEntriesOf(this.settings) : []).filter(
      ({ before, generation }) => before.length > 0 && generation === this.generation,
    );
    this.appliedRanges = new AppliedRanges(
      this.statuses,
      joined.map(({ before }) => before),
    );
    for (const { name, origin } of choose(this.statuses)) this.origins.set(name, origin);
  }

  /**
   * The heartbeat. For each partition it returns the offset before which every shard has applied all records, and the
   * offset before which none can be lost.
   */
  async poll(partitions: string[], hold?: HoldReport): Promise<{ applied: number; safe: number }[]> {
    const statuses = await this.onEveryShard((shard) => {
      this.unanswered.set(shard, performance.now());
      return shard.poll({ full: false, watermarksOf: partitions, hold }).finally(() => this.unanswered.delete(shard));
    });
    this.statuses = statuses;
    return partitions.map((name, index) => {
      const safe = statuses.map(({ persistent, watermarks }) =>
        persistent ? watermarks[index].durable : watermarks[index].applied,
      );
      const applied = Math.min(...statuses.map(({ watermarks }) => watermarks[index].applied));
      return { applied, safe: Math.max(this.origins.get(name) ?? 0, Math.min(...safe)) };
    });
  }

  /** The shards that have left a heartbeat unanswered for this many milliseconds. */
  silentFor(milliseconds: number): ShardClient[] {
    return this.shards.filter((shard) => performance.now() - (this.unanswered.get(shard) ?? Infinity) >= milliseconds);
  }

  /**
   * Makes everything applied durable. Returns whether the checkpoints are aligned, which means that all hold the same
   * rows.
   */
  async checkpoint(history?: HistoryConfig): Promise<boolean> {
    const persistent = this.shards.filter((_, index) => this.statuses[index].persistent);
    try {
      if (persistent.length === this.shards.length) {
        const id = randomUUID();
        // Shard 0 goes first, so that two callers cannot each get some of the fences.
        const first = await this.shards[0].ask({ fence: { id } });
        const others = await settleAll(this.shards.slice(1).map((shard) => shard.ask({ fence: { id } })));
        const statuses = [first, ...others];
        const ranges = new Coverage(statuses.flatMap(({ applied }) => applied)).toRanges();
        const time = Date.now();
        await this.onEveryShard((shard) => shard.call({ align: { id, ranges } }));
        // Copies of one state, as during a pause, would push the earlier ones out of the history.
        const contents = [
          ranges,
          championStateIn(statuses),
          statuses.map(({ boot, generation, settings }) => [boot, generation, settings]),
        ];
        if (!history || isDeepStrictEqual(contents, this.lastKept)) return true;
        await this.onEveryShard((shard) => shard.call({ keep: { id, time, ...history } }));
        this.lastKept = contents;
        return true;
      }
    } catch (error) {
      if (!isInterruption(error)) throw error;
    }
    await settleAll(persistent.map((shard) => shard.call({ checkpoint: {} })));
    return false;
  }

  async rebuild(rebuild: Rebuild): Promise<void> {
    this.statuses = await this.onEveryShard((shard) => shard.ask({ rebuild }));
  }

  async seek(partitions: Partition[]): Promise<void> {
    await this.onEveryShard((shard) => shard.call({ seek: { generation: this.generation + 1, partitions } }));
  }
}
