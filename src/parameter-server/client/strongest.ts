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

/** The strongest of the features that running shards have names for. */
export async function strongestInShards(
  shards: ShardClient[],
  { model, entrant }: Pick<Pull, 'model' | 'entrant'>,
  spec: ModelSpec,
  most: number,
): Promise<StrongFeature[]> {
  async function ask(shard: ShardClient): Promise<StrongFeature[]> {
    // One more, since the bias may be among them.
    const { scanned } = await shard.call({ scan: { segment: 0, names: most + 1, entrant } });
    const list = new NameList(scanned?.names ?? new Uint8Array(0));
    const { pulled } = await shard.call({ pull: { model, entrant, keys: bytesOf(list.keys), learning: false } });
    const values = floatsOf((pulled as Pulled).values);
    return Array.from({ length: list.count }, (_, at) => at).flatMap((at) => {
      const [high, low] = list.keys.subarray(2 * at);
      const floats = values.subarray(widthOf(shapeOf(spec)) * at);
      const [first, , scale] = floats;
      const weight = leadingWeight(shapeOf(spec), first, floats, HEAD_WIDTH);
      if (weight === 0 || isBias(high, low)) return [];
      const sizes = inUserUnits(spec, weight, scale);
      return {
        key: formatKey(high, low),
        name: list.nameAt(at),
        ...sizes,
        class: classOf(spec, weight, floats, HEAD_WIDTH),
      };
    });
  }
  return (await settleAll(shards.map(ask))).flat().sort(byStrength).slice(0, most);
}
