import { withLaterColumns } from '../../records/features/later-columns.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ModelEntry, SettlingMark, Status } from '../rpc/generated/shard.js';

/*
 * When the champion loses a feature, its other weights are wrong until they have adapted, or settled. During that wait
 * each shard keeps a snapshot of the weights from before the change, called the former model, and callers get that. The
 * settling mark describes the wait. These functions read it from the shards' statuses.
 */

export type SettlingStatuses = (Pick<Status, 'settling' | 'examples' | 'laterColumns'> | undefined)[];

export const NO_MARK: SettlingMark = { revision: 0, waits: 0, examples: 0, since: 0, changes: [], retired: [] };

/** A shard that has restarted may have missed a change of the mark. */
export function markIn(statuses: SettlingStatuses): SettlingMark {
  const marks = statuses.flatMap((status) => status?.settling?.mark ?? []);
  return marks.reduce((newest, mark) => (mark.revision > newest.revision ? mark : newest), NO_MARK);
}

export interface FormerModel {
  entry: ModelEntry;
  spec: ModelSpec;
  examples: number;
}

/** Whether a shard is learning without its part of the former model, as after the loss of its disk. */
function isIncomplete(statuses: SettlingStatuses, { waits }: SettlingMark): boolean {
  return statuses.some(
    (status) => status?.settling?.mark?.waits === waits && !status.settling.hasFormer && status.examples > 0,
  );
}

/** Whether callers get the former model. */
export function isSettling(statuses: SettlingStatuses): boolean {
  const mark = markIn(statuses);
  return mark.former !== undefined && !isIncomplete(statuses, mark);
}

export function formerModelIn(statuses: SettlingStatuses): FormerModel | undefined {
  const { former: entry, examples } = markIn(statuses);
  if (!entry || !isSettling(statuses)) return undefined;
  const lists = statuses.map((status) => status?.laterColumns?.names);
  return { entry, examples, spec: withLaterColumns(JSON.parse(entry.spec), lists) };
}

/** Returns the `waitsEnded` of a pull or a scan that is to read the model that callers get. */
export function waitsEndedIn(statuses: SettlingStatuses): number {
  return markIn(statuses).waits - Number(isSettling(statuses));
}

/** Returns the former model if it stands in for `chosen`. Without a name, it does so even after a promotion. */
export function standInFor(
  chosen: ModelEntry,
  name: string | undefined,
  statuses: SettlingStatuses,
): FormerModel | undefined {
  const former = formerModelIn(statuses);
  if (former?.entry.id === chosen.id) return { ...former, entry: { ...former.entry, name: chosen.name } };
  return name === undefined ? former : undefined;
}
