import { expect, onTestFinished, test } from 'vitest';
import '../../src/app/components.js';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { registerComponents } from '../../src/base/components.js';
import { SILENT_LOG } from '../../src/base/log.js';
import { CommitStore } from '../../src/extensions/label-join/commit-store.js';
import { readModel } from '../../src/learning/model-file.js';
import { CheckpointFolder, shardFolder } from '../../src/parameter-server/checkpoints/folder.js';
import { headersIn, reshard } from '../../src/parameter-server/checkpoints/saved.js';
import { Cluster } from '../../src/parameter-server/client/cluster.js';
import { ShardClient } from '../../src/parameter-server/client/shard-client.js';
import { Shard } from '../../src/parameter-server/shard/shard.js';
import { settingsFor } from '../../src/training/negotiation/spec.js';
import { fixture, scratch } from '../support/cli.js';

const PARTITION = { name: 'p', identity: 'p', origin: 0 };
const events = [];

/** A plugin that stores the last byte it was sent. */
registerComponents([
  {
    kind: 'extension',
    name: 'memo',
    isEnabled: () => false,
    shard: {
      section: {
        key: 'memo',
        create: () => ({
          save() {
            return this.value;
          },
          restore(saved) {
            this.value = saved;
          },
          onPartitionPlaced: (name) => events.push(`placed ${name}`),
          onElection: ({ sharedEnd }) => events.push(`cut at ${sharedEnd}`),
        }),
      },
      loadHandler: async () => ({
        handle(message, { requireState }) {
          const { section } = requireState();
          section.value = message.body[0] ?? section.value;
          return { ...message, body: Uint8Array.of(section.value) };
        },
        onConnectionClosed: () => events.push('closed'),
      }),
    },
  },
]);

async function openShard() {
  const store = new CheckpointFolder(scratch()(''));
  const shard = await Shard.open(0, 1, store, SILENT_LOG);
  onTestFinished(() => shard.close());
  const responder = shard.connect();
  const client = new ShardClient({ call: responder.respond, close: responder.close }, '0');
  const cluster = new Cluster([client]);
  const { spec } = await readModel(fixture('formats/v1/clicks.model'));
  await cluster.connect();
  await cluster.configure(settingsFor(parsePipeline({ source: { simulate: {} } }, ''), spec));
  await cluster.claim([PARTITION]);
  const send = async (bytes, component = 'memo') =>
    (await client.call({ plugin: { component, body: Uint8Array.from(bytes), keys: new Uint8Array(0), vectors: [] } }))
      .plugin.body[0];
  return { store, client, cluster, send };
}

test.each([
  [false, 1],
  [true, 2],
])('a plugin’s section survives resharding, and a rollback with skip %s', async (skip, expected) => {
  const { store, client, cluster, send } = await openShard();
  await send([1]);
  await cluster.checkpoint({ latest: 1, hourly: 0, daily: 0 });
  const target = scratch()('resharded');
  await reshard([store], 2, target, SILENT_LOG);
  expect((await headersIn(new CheckpointFolder(shardFolder(target, 1))))[0].header.memo).toBe(1);

  await send([2]);
  const [{ time }] = (await client.call({ history: {} })).history.kept;
  await client.call({ rollback: { time, generation: 1, skip, partitions: [PARTITION], applied: [] } });
  await expect(send([3])).rejects.toMatchObject({ code: 'interrupted' });
  await client.greet();
  expect(await send([])).toBe(expected);
});

test('a plugin is notified of partitions, elections and closed connections, and an unknown one is refused', async () => {
  events.length = 0;
  const { client, send } = await openShard();
  const elections = [{ partition: { ...PARTITION, leaderEpoch: 1 }, sharedEnd: 7 }];
  await client.call({ claim: { partitions: [], elections: { elections } } });
  await send([1]);
  await expect(send([1], 'other')).rejects.toThrow(/no component "other"/);
  client.link.close();
  await expect.poll(() => events).toEqual(['placed p', 'cut at 7', 'closed']);
});

test('the label join’s commits are stored under `releases`, and a conflicting one is refused', async () => {
  const { store, client, cluster } = await openShard();
  const commit = {
    partition: 'p',
    start: 0,
    end: 5,
    outcomeStarts: [0, 1],
    outcomeEnds: [3, 4],
    horizon: 1,
    clock: 2,
    clockOffsets: [2, 3],
  };
  const commits = new CommitStore([client]);
  await commits.record([commit], new Map());
  await expect(commits.record([{ ...commit, end: 6 }], new Map())).rejects.toMatchObject({ code: 'interrupted' });
  await expect(commits.record([{ ...commit, partition: 'q' }], new Map())).rejects.toThrow(/known partition/);
  await cluster.checkpoint();
  expect(JSON.stringify((await headersIn(store))[0].header.releases)).toBe(JSON.stringify([commit]));
  expect(await commits.list('p')).toEqual([commit]);
});
