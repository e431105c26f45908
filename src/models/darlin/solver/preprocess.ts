import { copyBytes } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import { bytesOf, floatsOf } from '../../../base/vectors.js';
import type { Solved } from '../generated/darlin.js';
import { Coordinates } from '../shard/coordinates.js';
import { type BlockColumns, BlockMatrix } from './matrix.js';
import { type BlockPlan, collectStatistics, keysByBlock, planBlocks } from './plan.js';
import type { RowStore } from './row-store.js';
import type { DarlinSettings } from './settings.js';
import { ReplyQueue, type ShardSession } from './shard-session.js';

/** How many blocks' counts may be unanswered at once. */
const BLOCKS_IN_FLIGHT = 8;

/** What a worker and the shards have agreed on about one block. */
export interface BlockState {
  state: Coordinates;
  /** The shards that hold any of the block's keys, each with this worker's columns there. */
  parts: { shard: number; start: number; end: number; keys: Uint8Array }[];
}

export interface PreparedData {
  plan: BlockPlan;
  matrix: BlockMatrix;
  blockStates: BlockState[];
}

function pick<Vector extends Int32Array | Float32Array>(from: Vector, chosen: Int32Array, width = 1): Vector {
  const picked = new (from.constructor as new (length: number) => Vector)(width * chosen.length);
  for (let at = 0; at < chosen.length; at++)
    for (let word = 0; word < width; word++) picked[width * at + word] = from[width * chosen[at] + word];
  return picked;
}

/** Returns the columns that the shards have kept, and their state. */
function blockStateFrom(
  session: ShardSession,
  { keys }: BlockColumns,
  bounds: number[],
  answers: Solved[],
): BlockState & { kept: Int32Array } {
  const all = new Int32Array(keys.length / 2);
  let size = 0;
  for (const [shard, { flags }] of answers.entries())
    for (let at = bounds[shard]; at < bounds[shard + 1]; at++)
      if (!flags || flags[at - bounds[shard]]) all[size++] = at;
  const kept = all.subarray(0, size);
  const keptKeys = pick(keys, kept, 2);
  // Every step sends the keys, and an embedded shard reads them from shared memory without a copy.
  const shared = new Uint8Array(new SharedArrayBuffer(keptKeys.byteLength));
  copyBytes(bytesOf(keptKeys), shared, 0);
  const starts = session.boundsOf(keptKeys);
  const weights = new Float32Array(size);
  const scales = answers.some((answer) => answer.scales.length > 0) ? new Float32Array(size).fill(1) : undefined;
  const parts = answers.flatMap((answer, shard) => {
    const [start, end] = starts.slice(shard);
    weights.set(floatsOf(answer.weights), start);
    scales?.set(floatsOf(answer.scales), start);
    return answer.keys > 0 ? [{ shard, start, end, keys: shared.subarray(8 * start, 8 * end) }] : [];
  });
  return { kept, parts, state: new Coordinates(weights, scales) };
}

/** Sends each block's counts, and learns which keys are in more rows than the threshold, and their initial weights. */
export async function pushCounts(
  session: ShardSession,
  blocks: BlockColumns[],
  threshold: number,
): Promise<(BlockState & { kept: Int32Array })[]> {
  const blockStates: (BlockState & { kept: Int32Array })[] = [];
  const replies = new ReplyQueue();
  for (const [block, columns] of blocks.entries()) {
    const bounds = session.boundsOf(columns.keys);
    const partOf = (vector: Int32Array | Float32Array | undefined, shard: number, width = 1): Uint8Array =>
      bytesOf(vector?.slice(width * bounds[shard], width * bounds[shard + 1]) ?? new Int32Array(0));
    const answered = session.callAll((shard) => ({
      count: {
        block,
        threshold,
        keys: partOf(columns.keys, shard, 2),
        counts: partOf(columns.counts, shard),
        largest: partOf(columns.largest, shard),
      },
    }));
    await replies.add(
      answered.then((answers) => () => blockStates.push(blockStateFrom(session, columns, bounds, answers))),
      BLOCKS_IN_FLIGHT,
    );
  }
  await replies.drain();
  return blockStates;
}

function columnsOf(store: RowStore, numbers: Int32Array): BlockColumns {
  const counts = new Int32Array(numbers.length);
  const largest = new Float32Array(numbers.length);
  const { tallies, largest: known } = store;
  for (let at = 0; at < numbers.length; at++) {
    counts[at] = tallies[2 * numbers[at]];
    if (numbers[at] < known.length) largest[at] = known[numbers[at]];
  }
  return {
    keys: pick(store.keys, numbers, 2),
    counts,
    largest: largest.some((value) => value > 0) ? largest : undefined,
  };
}

/** Turns a worker's rows into blocks of columns, in step with the other workers. It empties the store. */
export async function preprocess(
  session: ShardSession,
  store: RowStore,
  settings: DarlinSettings,
): Promise<PreparedData> {
  const statistics = await session.exchange(collectStatistics(store));
  const absent = [0, 1].find((label) => statistics.every(({ classWeights }) => classWeights[label] === 0));
  if (absent !== undefined && settings.hasBias)
    throw failure(
      `No example is ${absent ? 'positive' : 'negative'}, so the bias has no optimum. Check --label and input.positive.`,
    );
  const { plan, slicing } = planBlocks(statistics, settings.blockRatio, settings.priority);
  const numbers = keysByBlock(store, slicing, plan.blocks.length);
  const counted = numbers.map((list) => columnsOf(store, list));
  const blockStates = await pushCounts(session, counted, settings.tailThreshold);
  const kept = numbers.map((list, block) => pick(list, blockStates[block].kept));
  const columns = kept.map((list, block) =>
    list.length < numbers[block].length ? columnsOf(store, list) : counted[block],
  );
  const matrix = new BlockMatrix(store.rows, columns, store.size);
  matrix.fill(store, kept);
  return { plan, matrix, blockStates };
}
