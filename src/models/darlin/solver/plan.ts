import type { RowStore } from './row-store.js';

const GROUPS = 1 << 16;
/** Each block costs a round trip, so beyond these limits features share blocks. */
const MAX_LONE_GROUPS = 512;
const MAX_SLICES = 1024;
/** This limit makes a block's keys fit one message, however many keys there are in total. */
const MAX_KEYS_PER_BLOCK = 1 << 21;

/** A group holds the features of one column, namespace or cross. */
type GroupCounts = [group: number, entries: number, rows: number, keys: number];

/** What one worker tells the others of its rows. */
export interface RowStatistics {
  classWeights: number[];
  examples: number;
  groups: GroupCounts[];
}

/** The division of features into blocks. Every worker computes the same plan from the same statistics. */
export interface BlockPlan {
  examples: number;
  /** The entries that a row has in a block, on average. */
  density: number;
  blocks: { isPriority: boolean }[];
}

/** For each group, its first block and the number of blocks that it is split into. */
export type Slicing = Map<number, { first: number; slices: number }>;

export const groupOf = (field: number): number => field & (GROUPS - 1);

export function collectStatistics({ size, groups, tallies, examples, classWeights }: RowStore): RowStatistics {
  const sums = new Float64Array(3 * GROUPS);
  for (let key = 0; key < size; key++) {
    const at = 3 * groups[key];
    sums[at] += tallies[2 * key];
    sums[at + 1] += tallies[2 * key] - tallies[2 * key + 1];
    sums[at + 2]++;
  }
  const counts: GroupCounts[] = [];
  for (let group = 0; group < GROUPS; group++)
    if (sums[3 * group] > 0) counts.push([group, sums[3 * group], sums[3 * group + 1], sums[3 * group + 2]]);
  return { examples, classWeights, groups: counts };
}

/**
 * A group with one feature in each row is one block, because its features never share a row. A wider group is split
 * into `ratio` blocks for each feature that a row has. Groups that few rows have are pooled. The blocks are in the
 * order of the first pass, with the commonest keys first, so that rare keys do not have to explain what common keys
 * can.
 */
export function planBlocks(
  statistics: RowStatistics[],
  ratio: number,
  priority: number[],
): { plan: BlockPlan; slicing: Slicing } {
  const rows = statistics.reduce((sum, worker) => sum + worker.examples, 0);
  const merged = new Map<number, GroupCounts>();
  for (const [group, entries, groupRows, keys] of statistics.flatMap(({ groups }) => groups)) {
    const [, ...before] = merged.get(group) ?? [group, 0, 0, 0];
    merged.set(group, [group, before[0] + entries, before[1] + groupRows, before[2] + keys]);
  }
  const entriesPerKey = ([, entries, , keys]: GroupCounts): number => entries / keys;
  const ranked = [...merged.values()].sort((a, b) => entriesPerKey(b) - entriesPerKey(a) || a[0] - b[0]);
  const standsAlone = ([group, entries]: GroupCounts): boolean => priority.includes(group) || entries >= rows / 16;
  const lone = new Set(ranked.filter(standsAlone).slice(0, MAX_LONE_GROUPS));
  const pooled = ranked.filter((group) => !lone.has(group));
  const sum = (groups: GroupCounts[], part: number): number => groups.reduce((total, group) => total + group[part], 0);
  const blockGroups = [...[...lone].map((group) => [group]), ...(pooled.length > 0 ? [pooled] : [])].map((groups) => ({
    groups,
    width: groups.reduce(
      (most, [, entries, groupRows]) => Math.max(most, entries / Math.max(1, groupRows)),
      sum(groups, 1) / rows,
    ),
  }));
  const allowed = Math.min(ratio, MAX_SLICES / blockGroups.reduce((total, { width }) => total + width, 0));
  const blocks: BlockPlan['blocks'] = [];
  const slicing: Slicing = new Map();
  for (const { groups, width } of blockGroups) {
    const slices = Math.ceil(Math.max(width > 1.05 ? width * allowed : 1, sum(groups, 3) / MAX_KEYS_PER_BLOCK));
    for (const [group] of groups) slicing.set(group, { first: blocks.length, slices });
    for (let slice = 0; slice < slices; slice++) blocks.push({ isPriority: priority.includes(groups[0][0]) });
  }
  return { plan: { examples: rows, density: sum(ranked, 1) / rows / Math.max(1, blocks.length), blocks }, slicing };
}

/** Returns, for each block, the numbers of its keys, sorted by key. */
export function keysByBlock({ size, keys, groups }: RowStore, slicing: Slicing, blockCount: number): Int32Array[] {
  const sorted = new BigUint64Array(size);
  const words = new Int32Array(sorted.buffer);
  for (let key = 0; key < size; key++) {
    words[2 * key] = key;
    words[2 * key + 1] = keys[2 * key];
  }
  sorted.sort();
  const lowOf = (rank: number): number => keys[2 * words[2 * rank] + 1] >>> 0;
  for (let rank = 1; rank < size; rank++) {
    for (let at = rank; at > 0 && words[2 * at + 1] === words[2 * at - 1] && lowOf(at) < lowOf(at - 1); at--)
      [words[2 * at], words[2 * at - 2]] = [words[2 * at - 2], words[2 * at]];
  }
  const firsts = new Int32Array(GROUPS);
  const slices = new Int32Array(GROUPS);
  for (const [group, cut] of slicing) {
    firsts[group] = cut.first;
    slices[group] = cut.slices;
  }
  const blockOf = new Int32Array(size);
  const counts = new Int32Array(blockCount);
  for (let key = 0; key < size; key++) {
    // The high half chooses the shard, so slices by the low half each have a part on every shard.
    blockOf[key] = firsts[groups[key]] + Math.floor((keys[2 * key + 1] >>> 0) * slices[groups[key]] * 2 ** -32);
    counts[blockOf[key]]++;
  }
  const lists = Array.from(counts, (count) => new Int32Array(count));
  counts.fill(0);
  for (let rank = 0; rank < size; rank++) {
    const block = blockOf[words[2 * rank]];
    lists[block][counts[block]++] = words[2 * rank];
  }
  return lists;
}
