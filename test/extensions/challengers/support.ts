import { onTestFinished } from 'vitest';
import '../../../src/app/components.js';
import { Cluster } from '../../../src/parameter-server/client/cluster.js';
import { ShardClient } from '../../../src/parameter-server/client/shard-client.js';
import { standingsIn } from '../../../src/parameter-server/model-set.js';
import { seededRandom } from '../../support/statistics.js';
import { keysOf, linkTo, openShards } from '../../training/synchronisation/support.js';

const VALUES = 20;

/** Clicks as CSV. `a` and `b` have the same effects and the same frequencies, so neither tells more than the other. */
export function twinColumns(seed, count, strength = 0.6) {
  const random = seededRandom(seed);
  const effects = Array.from({ length: VALUES }, (_, value) => strength * ((2 * value) / (VALUES - 1) - 1));
  const rows = Array.from({ length: count }, () => {
    const [a, b, site] = [0, 1, 2].map(() => Math.floor(random() * VALUES));
    const price = (1 + 99 * random()).toFixed(2);
    const logit = effects[a] + effects[b] + 2 * effects[site] - price / 100;
    return `${Number(random() < 1 / (1 + Math.exp(-logit)))},a${a},b${b},s${site},${price}\n`;
  });
  return `click,a,b,site,price\n${rows.join('')}`;
}

/** Shards on this thread, and a way to read them. */
export async function arena(count) {
  const shards = await openShards(count);
  onTestFinished(() => Promise.all(shards.map((shard) => shard.close())));
  const cluster = new Cluster(shards.map((shard, index) => new ShardClient(linkTo(shard), String(index))));
  return {
    shards,
    cluster,
    async keys(name?) {
      await cluster.connect();
      return keysOf(cluster, name);
    },
    async standings() {
      await cluster.connect();
      return Object.fromEntries(standingsIn(cluster.statuses).map((standing) => [standing.name, standing]));
    },
  };
}
