import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { forwardingLog } from '../../src/base/log.js';
import { readModel } from '../../src/learning/model-file.js';
import { CheckpointFolder } from '../../src/parameter-server/checkpoints/folder.js';
import { Cluster } from '../../src/parameter-server/client/cluster.js';
import { ShardClient } from '../../src/parameter-server/client/shard-client.js';
import { Shard } from '../../src/parameter-server/shard/shard.js';
import { position, toRange } from '../../src/records/stream/ranges.js';
import { settingsFor } from '../../src/training/negotiation/spec.js';
import { fixture, scratch } from '../support/cli.js';

test('checkpoints of a model that learns nothing push no earlier one out of the history', async () => {
  const shard = await Shard.open(
    0,
    1,
    new CheckpointFolder(scratch()('')),
    forwardingLog(() => {}),
  );
  onTestFinished(() => shard.close());
  const client = new ShardClient({ call: (request) => shard.connect().respond(request), close() {} }, '0');
  const cluster = new Cluster([client]);
  const { spec } = await readModel(fixture('formats/v1/clicks.model'));
  await cluster.connect();
  await cluster.configure(
    settingsFor(parsePipeline({ source: { simulate: {} }, model: { optimizer: { type: 'ftrl' } } }, ''), spec),
  );
  await cluster.claim([{ name: 'p', identity: 'p', origin: 0 }]);
  const none = new Uint8Array(0);
  const learn = (row) => {
    const ranges = [toRange('p', position(row), position(row + 1))];
    const vectors = { keys: none, values: none, counts: none, scores: none };
    return client.call({ push: { model: 'default', round: row, examples: 1, records: 1, ranges, ...vectors } });
  };
  for (const row of [0, 1]) {
    await learn(row);
    for (let times = 0; times < 3; times++) {
      // A kept checkpoint is named by its millisecond.
      await sleep(2);
      expect(await cluster.checkpoint({ latest: 2, hourly: 0, daily: 0 })).toBe(true);
    }
  }
  const { history } = await client.call({ history: {} });
  expect(history.kept.map(({ examples }) => examples).sort()).toEqual([1, 2]);
});
