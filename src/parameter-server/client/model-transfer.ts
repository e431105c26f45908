import { failure } from '../../base/errors.js';
import { bytesOf, wordsOf } from '../../base/vectors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import type { Model } from '../../learning/model.js';
import { entryWords, type KeyCounts } from '../../learning/model-file.js';
import { shardOf } from '../../records/features/hash.js';
import { ALL_NAMES, NameList } from '../../records/features/names.js';
import type { ModelSpec } from '../../records/spec.js';
import { examplesOf, modelEntryNamed } from '../model-set.js';
import type { Load, Settings } from '../rpc/generated/shard.js';
import { standInFor, waitsEndedIn } from '../settling/mark.js';
import { compact } from '../table/table.js';
import { type Cluster, servedSpecOf } from './cluster.js';
import { liveSections, sectionLoads } from './sections.js';
import { settleAll } from './shard-client.js';

/* Copies a model into the shards, and out of them. */

const SEGMENTS_AT_ONCE = 8;

/** Returns the part of a block of keys that one shard owns. */
export function ownedBy(index: number, count: number, block: Int32Array, width: number): Int32Array {
  return compact(block, new Int32Array(block.length), width, (at) => shardOf(block[at], count) === index).slice();
}

export function namesOwnedBy(index: number, count: number, names: NameList): Uint8Array {
  return names.filter((at) => shardOf(names.keys[2 * at], count) === index);
}

/** Joins one segment's entries from every shard. */
export function joinBlocks(blocks: Int32Array[]): Int32Array {
  return blocks.length === 1 ? blocks[0] : wordsOf(Buffer.concat(blocks.map(bytesOf)));
}

/** Loads a model into the shards that have learned nothing. It can be repeated, or run by several trainers at once. */
export async function seedShards(cluster: Cluster, { blocks, examples, names, spec, sections }: Model): Promise<void> {
  await fillShards(cluster, blocks, spec);
  for await (const partFor of sectionLoads(sections)) await loadParts(cluster, partFor);
  const list = new NameList((await names?.()) ?? new Uint8Array(0));
  await loadParts(cluster, (index, count) => ({
    entries: new Uint8Array(0),
    examples: Math.max(1, examples),
    names: namesOwnedBy(index, count, list),
  }));
}

/** Loads keys into the shards that have learned nothing. */
export async function fillShards(cluster: Cluster, blocks: Model['blocks'], spec: ModelSpec): Promise<void> {
  for await (const block of blocks)
    await loadParts(cluster, (index, count) => ({
      entries: bytesOf(ownedBy(index, count, block, entryWords(spec))),
      examples: 0,
    }));
}

async function loadParts(cluster: Cluster, partFor: (index: number, count: number) => Load | undefined): Promise<void> {
  await cluster.onEveryShard(async (shard, index) => {
    const load = cluster.statuses[index].records === 0 ? partFor(index, cluster.shards.length) : undefined;
    if (load) await shard.call({ load });
  });
}

/**
 * Returns a live model, by default the champion. Learning continues, so each segment is read at a different moment.
 * While changed features settle, it returns the former model unless `wantsChanged` is set.
 */
export function modelOnShards(cluster: Cluster, name?: string, wantsChanged = false): Model {
  if (!cluster.settings) throw failure('The shards hold no model yet. Run a trainer first.');
  const live = modelEntryNamed(cluster.settings, cluster.championState, name);
  const former = wantsChanged ? undefined : standInFor(live, name, cluster.statuses);
  const waitsEnded = wantsChanged ? undefined : waitsEndedIn(cluster.statuses);
  const chosen = former?.entry ?? live;
  const modelId = chosen.id;
  const scan = (segment: number): Promise<Int32Array[]> =>
    cluster.onEveryShard(async (shard) =>
      wordsOf((await shard.call({ scan: { segment, modelId, waitsEnded } })).scanned?.entries as Uint8Array),
    );
  async function* blocks(): AsyncIterable<Int32Array> {
    for (let first = 0; first < SEGMENTS; first += SEGMENTS_AT_ONCE) {
      const scans = Array.from({ length: SEGMENTS_AT_ONCE }, (_, index) => scan(first + index));
      for (const parts of await settleAll(scans)) yield joinBlocks(parts);
    }
  }
  const examples = former?.examples ?? Math.min(...cluster.statuses.map((status) => examplesOf(status, modelId)));
  const names = async (): Promise<Uint8Array> => {
    const replies = await cluster.onEveryShard((shard) =>
      shard.call({ scan: { segment: 0, names: ALL_NAMES, modelId, waitsEnded } }),
    );
    return Buffer.concat(replies.map(({ scanned }) => scanned?.names as Uint8Array));
  };
  const sections = liveSections(cluster.shards, cluster.statuses);
  return {
    name: chosen.name,
    examples,
    spec: former?.spec ?? servedSpecOf(chosen, cluster.statuses),
    blocks: blocks(),
    names,
    sections,
  };
}

/** Counts the champion's keys on the shards, without transferring them. */
export async function countKeys(cluster: Cluster): Promise<KeyCounts> {
  const { id: modelId } = modelEntryNamed(cluster.settings as Settings, cluster.championState, undefined);
  const replies = await cluster.onEveryShard((shard) => shard.call({ scan: { segment: 0, count: true, modelId } }));
  const total = (count: keyof KeyCounts): number =>
    replies.reduce((sum, { scanned }) => sum + (scanned?.[count] ?? 0), 0);
  return { keys: total('keys'), nonzero: total('nonzero') };
}
