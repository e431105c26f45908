import { isDeepStrictEqual } from 'node:util';
import { quote, usageError } from '../base/errors.js';
import { suggest } from '../base/suggest.js';
import type { LossDifference } from '../learning/evaluation/comparison.js';
import type { Quality } from '../learning/evaluation/window.js';
import type { ChampionState, ModelEntry, Settings, Status } from './rpc/generated/shard.js';

/*
 * A model set holds the models that learn from the same pushes, and its champion is the one that is served. These
 * functions read it from the shards' settings and statuses, whose fields call it `lineup`, its entries `entrants`, and
 * the champion's state `reign`.
 */

export const FIRST_CHAMPION: ChampionState = { champion: 0, term: 0 };

const plain = (message: unknown): unknown => JSON.parse(JSON.stringify(message ?? null));

/** Compares messages as JSON, because a decoded message has undefined fields that one from a checkpoint omits. */
export const isSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(plain(a), plain(b));

export const hasSameSettings = (a: ModelEntry | undefined, b: ModelEntry): boolean =>
  a?.spec === b.spec && isSame(a.optimizer, b.optimizer);

/** The pipeline's own model comes first. Without a model set it is the only one, and has the pipeline's name. */
export const modelEntriesOf = ({ lineup, model, spec, optimizer }: Settings): ModelEntry[] =>
  lineup?.entrants ?? [{ id: 0, name: model, type: '', spec, optimizer, generation: 0, before: [] }];

export const revisionOf = (settings: Settings | undefined): number => settings?.lineup?.revision ?? 0;

/** Returns the first of several shards' settings that has the newest model set. */
export const newestSettings = (all: (Settings | undefined)[]): Settings | undefined =>
  all.reduce((best, other) => (!best || revisionOf(other) > revisionOf(best) ? other : best), undefined);

/** A shard that has restarted may have missed a promotion. */
export const latestChampion = (states: (ChampionState | undefined)[]): ChampionState =>
  states.reduce<ChampionState>((best, other) => (other && other.term > best.term ? other : best), FIRST_CHAMPION);

export const championStateIn = (statuses: (Status | undefined)[]): ChampionState =>
  latestChampion(statuses.map((status) => status?.modelSet?.reign));

export function championOf(settings: Settings, { champion }: ChampionState): ModelEntry {
  const entries = modelEntriesOf(settings);
  return entries.find(({ id }) => id === champion) ?? entries[0];
}

export const unknownModel = (name: string, known: string[]): string =>
  `There is no model ${quote(name)}. ${suggest(name, known)}`;

/** Returns the named model, or the champion if there is no name. */
export function modelEntryNamed(settings: Settings, state: ChampionState, name: string | undefined): ModelEntry {
  if (name === undefined) return championOf(settings, state);
  const entries = modelEntriesOf(settings);
  const found = entries.find((entry) => entry.name === name);
  if (found) return found;
  const known = entries.map((entry) => entry.name);
  throw usageError(unknownModel(name, known));
}

/** Returns the champion's name, if there is a model set. */
export const championIn = (statuses: (Status | undefined)[]): string | undefined =>
  statuses[0]?.modelSet?.standings.find(({ id }) => id === championStateIn(statuses).champion)?.name;

/** Returns the examples that a model has learned on one shard. */
export function examplesOf({ modelSet, examples }: Status, id: number): number {
  if (modelSet) return modelSet.standings.find((standing) => standing.id === id)?.examples ?? 0;
  return id === 0 ? examples : 0;
}

/** Returns the fewest records that any model has seen on any shard. */
export const fewestRecords = (statuses: Status[]): number =>
  Math.min(
    ...statuses.flatMap((status) => [status, ...(status.modelSet?.standings ?? [])].map(({ records }) => records)),
  );

export interface ModelStanding extends Partial<Quality> {
  name: string;
  type: string;
  champion: boolean;
  examples: number;
  keys: number;
  /** The difference from the champion's loss, since the last promotion or change to either model's settings. */
  difference?: LossDifference;
}

/** Returns each model's figures. The list is empty without a model set, and until shard 0 has answered. */
export function standingsIn(statuses: (Pick<Status, 'modelSet'> | undefined)[]): ModelStanding[] {
  const { modelSet } = statuses[0] ?? {};
  return (modelSet?.standings ?? []).map(({ id, name, type, quality, difference }) => {
    const perShard = statuses.flatMap((status) => status?.modelSet?.standings.find((other) => other.id === id) ?? []);
    return {
      name,
      type,
      champion: id === modelSet?.reign?.champion,
      examples: Math.min(...perShard.map(({ examples }) => examples)),
      keys: perShard.reduce((sum, { keys }) => sum + keys, 0),
      ...(quality && JSON.parse(quality)),
      difference: difference ? JSON.parse(difference) : undefined,
    };
  });
}
