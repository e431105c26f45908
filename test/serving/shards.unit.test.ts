import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { forwardingLog } from '../../src/base/log.js';
import { PublishedFile } from '../../src/extensions/publishing/published-file.js';
import { Publisher } from '../../src/extensions/publishing/publisher.js';
import { readModel } from '../../src/learning/model-file.js';
import { Cluster } from '../../src/parameter-server/client/cluster.js';
import { seedShards } from '../../src/parameter-server/client/model-transfer.js';
import { ShardClient } from '../../src/parameter-server/client/shard-client.js';
import { Shard } from '../../src/parameter-server/shard/shard.js';
import { LiveShards } from '../../src/serving/live-shards.js';
import { liveModelVersions } from '../../src/serving/model-versions.js';
import { settingsFor } from '../../src/training/negotiation/spec.js';
import { fixture, scratch, until } from '../support/cli.js';

const log = forwardingLog(() => {});
const open = (index) => Shard.open(index, 2, undefined, log);
const clientsOf = (shards) =>
  shards.map(
    (_, index) =>
      new ShardClient({ call: async (request) => shards[index].connect().respond(request), close() {} }, `${index}`),
  );

/** Two shards on this thread that hold the sample model, and a trainer's view of them. */
async function seeded(settings = {}) {
  const shards = await Promise.all([0, 1].map(open));
  onTestFinished(() => Promise.all(shards.map((shard) => shard.close())));
  const cluster = new Cluster(clientsOf(shards));
  const model = await readModel(fixture('formats/v1/clicks.model'));
  await cluster.connect();
  await cluster.configure(settingsFor(parsePipeline({ source: { simulate: {} }, ...settings }, ''), model.spec));
  await seedShards(cluster, model);
  return { shards, cluster, model };
}

test('a model is not published until a shard that lost its state has caught up', async () => {
  const { shards, cluster, model } = await seeded();
  const path = scratch()('model');
  const file = await PublishedFile.claim(path, parsePipeline({ source: { simulate: {} } }, ''));
  const publisher = new Publisher(liveModelVersions(new Cluster(clientsOf(shards))), file, 10, log);
  onTestFinished(() => publisher.close());
  await until('the first', () => publisher.published === 1);
  const whole = readFileSync(path);

  await shards[1].close();
  shards[1] = await open(1);
  await cluster.connect();
  await cluster.configure(cluster.settings);
  const { failures } = publisher;
  await until('two refusals', () => publisher.failures >= failures + 2);
  expect([publisher.published, readFileSync(path)]).toEqual([1, whole]);

  await seedShards(cluster, model);
  await until('the second', () => publisher.published === 2);
});

test('a slow reply marks a shard as missing, unless it is the first reply', async () => {
  const { shards } = await seeded();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const lines = [];
  const slow = clientsOf(shards).map(({ link, name }) => {
    const call = (request) => new Promise((resolve) => setTimeout(() => resolve(link.call(request)), 500));
    return new ShardClient({ call, close() {} }, name);
  });
  const options = { name: 'default', shardTimeout: 100, mayDegrade: false };
  const live = new LiveShards(slow, { ...options, log: forwardingLog((line) => lines.push(line)) });
  onTestFinished(() => live.close());
  await vi.advanceTimersByTimeAsync(499);
  expect(lines).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  void live.refresh();
  await vi.advanceTimersByTimeAsync(200);
  expect(lines).toContainEqual(['warn', 'Predictions cannot use a shard', { shard: '0', cause: 'it does not answer' }]);
});
