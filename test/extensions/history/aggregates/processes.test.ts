import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../../../src/app/settings/parse.js';
import { LocalHistory } from '../../../../src/extensions/history/aggregates/local.js';
import { ShardedHistory } from '../../../../src/extensions/history/aggregates/sharded.js';
import { readModel } from '../../../../src/learning/model-file.js';
import { openClients, reachShards } from '../../../../src/training/shards/shard-group.js';
import { fixture, scratch, startShard, succeed } from '../../../support/cli.js';
import { prepare, send, valuesAfter } from './cluster.js';
import { randomRows, range } from './support.js';

test('aggregates on shard processes come through backup, restore and export, and a run without history drops them', async () => {
  const folder = scratch();
  const shards = await Promise.all(range(2, (index) => startShard(index, 2, ['--state', folder(`shard${index}`)])));
  const addresses = shards.map(({ address }) => address);
  const config = parsePipeline({ source: { simulate: {} }, shards: { addresses } }, '');
  const group = await reachShards(config.shards, 30_000);
  onTestFinished(() => group.close());
  await prepare(group.cluster);
  const history = new ShardedHistory(group.cluster.shards);
  const local = new LocalHistory();
  const rows = randomRows(1, 3000, { keys: 60, amounts: 500 });
  const sendAll = (store, first, batches) =>
    Promise.all(range(batches, (batch) => send(store, rows.slice(first + 500 * batch, first + 500 * batch + 500))));

  expect(await sendAll(history, 0, 4)).toEqual(await sendAll(local, 0, 4));
  await succeed(['backup', ...addresses, '--out', folder('backup')]);
  expect(await sendAll(history, 2000, 2)).toEqual(await sendAll(local, 2000, 2));
  const expected = await valuesAfter(local, rows);

  // Only one shard goes back, so the replay is new to it and old to the other.
  await succeed(['restore', folder('backup'), addresses[1]]);
  await group.cluster.connect();
  expect(await valuesAfter(history, rows)).not.toEqual(expected);
  await sendAll(history, 1500, 3);

  const ownClients = await openClients(group.connect);
  onTestFinished(() => ownClients.forEach(({ link }) => void link.close()));
  for (const client of ownClients) await client.greet();
  expect(await valuesAfter(new ShardedHistory(ownClients), rows)).toEqual(expected);

  await succeed(['export', ...addresses, '--out', folder('first.model')]);
  const historyIn = async (name) => LocalHistory.from((await readModel(folder(name))).sections?.history ?? []);
  expect(await valuesAfter(await historyIn('first.model'), rows)).toEqual(expected);
  const seed = ['--set', `model.from=${folder('first.model')}`];
  await succeed(['train', fixture('formats/v1/train.csv'), '--workers', 1, ...seed, '--out', folder('second.model')]);
  expect(await (await historyIn('second.model')).statistics()).toMatchObject({ keys: 0 });
});
