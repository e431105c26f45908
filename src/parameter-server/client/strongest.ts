import { bytesOf, floatsOf } from '../../base/vectors.js';
import { HEAD_WIDTH, leadingWeight, widthOf } from '../../learning/key-layout.js';
import type { StrongFeature } from '../../learning/model.js';
import { shapeOf } from '../../learning/model-type.js';
import { byStrength, classOf, inUserUnits, isBias } from '../../learning/strongest.js';
import { formatKey } from '../../records/features/hash.js';
import { NameList } from '../../records/features/names.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Pull, Pulled } from '../rpc/generated/shard.js';
import { type ShardClient, settleAll } from './shard-client.js';

/** Returns the strongest of the features whose names the running shards know. */
export async function strongestInShards(
  shards: ShardClient[],
  { model, modelId, waitsEnded }: Pick<Pull, 'model' | 'modelId' | 'waitsEnded'>,
  spec: ModelSpec,
  limit: number,
): Promise<StrongFeature[]> {
  async function ask(shard: ShardClient): Promise<StrongFeature[]> {
    // One extra name is requested, because the bias may be among them.
    const { scanned } = await shard.call({ scan: { segment: 0, names: limit + 1, modelId, waitsEnded } });
    const list = new NameList(scanned?.names ?? new Uint8Array(0));
    const { pulled } = await shard.call({
      pull: { model, modelId, waitsEnded, keys: bytesOf(list.keys), learning: false },
    });
    const values = floatsOf((pulled as Pulled).values);
    return Array.from({ length: list.count }, (_, index) => index).flatMap((index) => {
      const [high, low] = list.keys.subarray(2 * index);
      const floats = values.subarray(widthOf(shapeOf(spec)) * index);
      const [first, , scale] = floats;
      const weight = leadingWeight(shapeOf(spec), first, floats, HEAD_WIDTH);
      if (weight === 0 || isBias(high, low)) return [];
      const sizes = inUserUnits(spec, weight, scale);
      return {
        key: formatKey(high, low),
        name: list.nameAt(index),
        ...sizes,
        class: classOf(spec, weight, floats, HEAD_WIDTH),
      };
    });
  }
  return (await settleAll(shards.map(ask))).flat().sort(byStrength).slice(0, limit);
}
