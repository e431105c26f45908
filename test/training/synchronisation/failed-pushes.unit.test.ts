import { expect, onTestFinished, test } from 'vitest';
import { interruption } from '../../../src/base/errors.js';
import { scratch } from '../../support/cli.js';
import { clicks } from '../recovery/support.js';
import { learn, openShards } from './support.js';

/** Learns 100 rows against a shard that fails its first `failures` pushes. */
async function learnWithFailures(failures, training, shardTimeout?) {
  const [shard] = await openShards(1);
  onTestFinished(() => shard.close());
  let pushes = 0;
  const connect = () => {
    const responder = shard.connect();
    const respond = async (request) => {
      if (request.push && pushes++ < failures) throw interruption('the push was lost');
      return responder.respond(request);
    };
    return { respond, close: () => responder.close() };
  };
  const files = scratch()('clicks.jsonl', clicks(0, 100, { fields: 4, cardinality: 50 }));
  const settings = { source: { files }, training: { workers: 1, batchSize: 10, slowStart: false, ...training } };
  return learn(settings, { shards: [{ connect }], shardTimeout });
}

test('a shard that answers but fails every push is given up on', async () => {
  await expect(learnWithFailures(Infinity, {}, 300)).rejects.toThrow('Giving up');
});

test('no batch of a lost push counts as learned, so each example counts once after the replay', async () => {
  const { outcomes } = await learnWithFailures(1, { push: 5 });
  const learned = outcomes.filter(({ status }) => status === 'new');
  expect(learned.reduce((sum, { examples }) => sum + examples, 0)).toBe(100);
});
