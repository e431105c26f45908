// The faults of the chaos test. Each resolves when its cause is gone, and does not wait for the recovery.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { until } from '../../support/cli.js';

/** Most outages are long enough for the trainer to notice the silence, and for the group to drop it. */
const outageMs = (random) => 1500 + 3000 * random();

async function stall(proxy, random) {
  proxy.hold();
  await sleep(outageMs(random));
  proxy.release();
}

const shardProxyOf = (cluster, trainer, random) => cluster.networks[trainer].shards[Math.floor(2 * random())];

/** `index` picks a trainer, or else a shard. A fault of the network strikes only that trainer's connections. */
export const FAULTS = {
  async 'kill a trainer'(cluster, index) {
    const trainer = cluster.trainers[index];
    expect(trainer.code, trainer.stderr).toBeUndefined();
    await trainer.stop('SIGKILL');
    await cluster.startTrainer(index);
  },
  async 'freeze a trainer'({ trainers, kafka, group }, index, random) {
    const { child } = trainers[index];
    const members = async () => (await kafka.admin.describeGroups([group])).groups[0].members.length;
    child.kill('SIGSTOP');
    await until('the group to drop a frozen trainer', async () => (await members()) < trainers.length);
    // The other trainer meanwhile learns rows that this one will still send.
    await sleep(1000 + 1500 * random());
    child.kill('SIGCONT');
  },
  async 'kill a shard'(cluster, index) {
    const shard = cluster.shards[index];
    expect(shard.code, shard.stderr).toBeUndefined();
    await shard.stop('SIGKILL');
    await cluster.startShard(index);
  },
  async 'kill the broker'({ broker, kafka, traffic }) {
    // A send whose answer was lost would be repeated, and the topic would then hold its examples twice.
    const wasPlaying = await traffic.pause();
    await broker.halt('SIGKILL');
    await broker.start();
    for (const topic of Object.values(traffic.topics)) await until('leaders', () => kafka.ends(topic));
    if (wasPlaying) traffic.play();
  },
  'stall the connections to a shard': (cluster, index, random) => stall(shardProxyOf(cluster, index, random), random),
  /** The replies are lost first, so the trainer cannot know which of its last requests the shard has applied. */
  async 'cut the connections to a shard'(cluster, index, random) {
    const proxy = shardProxyOf(cluster, index, random);
    proxy.cut(['down']);
    await sleep(1000 * random());
    proxy.reset();
  },
  /** Neither end is told, so the trainer has to notice. */
  async 'silence the connections to a shard'(cluster, index, random) {
    shardProxyOf(cluster, index, random).cut();
  },
  'stall the connections to the broker': ({ networks }, index, random) => stall(networks[index].broker, random),
  async 'cut the connections to the broker'({ networks }, index, random) {
    networks[index].broker.cut();
    await sleep(outageMs(random));
    await networks[index].broker.reopen();
  },
};

/** A new trainer cannot start without the broker, and only the broker can tell when it has dropped a frozen one. */
export function canOverlap(first, second) {
  if (![first, second].includes('kill the broker')) return true;
  return [first, second].some((name) => name.endsWith('a shard'));
}

/** Starts one or two faults within a second of each other. Two of a kind strike both trainers, or both shards. */
export async function strike(cluster, names, firstIndex, random) {
  const inflict = async (name, at) => {
    const index = at === 0 ? firstIndex : secondIndex;
    await sleep(at * 1000 * random());
    await FAULTS[name](cluster, index, random);
  };
  const isAlike = names[0] === names[1] || names.every((name) => name.endsWith('a trainer'));
  const secondIndex = isAlike ? 1 - firstIndex : Math.floor(2 * random());
  await Promise.all(names.map(inflict));
}
