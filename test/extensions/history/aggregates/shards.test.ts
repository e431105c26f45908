import { mkdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { interruption } from '../../../../src/base/errors.js';
import { SILENT_LOG } from '../../../../src/base/log.js';
import { LocalHistory } from '../../../../src/extensions/history/aggregates/local.js';
import { AggregatesSection } from '../../../../src/extensions/history/aggregates/shard/section.js';
import { encodeEvents } from '../../../../src/extensions/history/aggregates/shard/wire.js';
import { ShardedHistory } from '../../../../src/extensions/history/aggregates/sharded.js';
import { readModel, writeModel } from '../../../../src/learning/model-file.js';
import { CheckpointFolder, shardFolder } from '../../../../src/parameter-server/checkpoints/folder.js';
import { modelOf, readStates, reshard } from '../../../../src/parameter-server/checkpoints/saved.js';
import { Cluster } from '../../../../src/parameter-server/client/cluster.js';
import { modelOnShards, seedShards } from '../../../../src/parameter-server/client/model-transfer.js';
import { ShardClient } from '../../../../src/parameter-server/client/shard-client.js';
import { Shard } from '../../../../src/parameter-server/shard/shard.js';
import { fixture, scratch } from '../../../support/cli.js';
import { IS_SOAK } from '../../../support/soak.js';
import { seededRandom } from '../../../support/statistics.js';
import { AGGREGATES, PARTITIONS, prepare, send, valuesAfter } from './cluster.js';
import { eventsOf, randomRows, range, START } from './support.js';

const ROWS = randomRows(1, 1200, { keys: 60, amounts: 500 });
const [EARLY, LATE] = [ROWS.slice(0, 600), ROWS.slice(600)];

/** Real shards in this thread. Without a root they keep no state. */
async function openShards(count, root?, settings?) {
  const stores = range(count, (index) => root && new CheckpointFolder(shardFolder(root, index)));
  const responders = [];
  /** Opening a shard again, without closing it, is a crash. */
  const open = async (index) => {
    if (root) mkdirSync(stores[index].place, { recursive: true });
    const shard = await Shard.open(index, count, stores[index], SILENT_LOG);
    onTestFinished(() => shard.close());
    responders[index] = shard.connect();
  };
  for (let index = 0; index < count; index++) await open(index);
  const link = (index) => ({ call: (request) => responders[index].respond(request), close() {} });
  const clients = range(count, (index) => new ShardClient(link(index), String(index)));
  const cluster = new Cluster(clients);
  await prepare(cluster, settings);
  return { stores, clients, cluster, open, history: new ShardedHistory(clients) };
}

async function expectToHold(history, rows) {
  const local = new LocalHistory();
  await send(local, rows);
  expect(await valuesAfter(history, rows)).toEqual(await valuesAfter(local, rows));
}

test.each([1, 3])('%i shards give the values of a local store, with several calls in flight', async (count) => {
  const { history } = await openShards(count);
  const local = new LocalHistory();
  const batches = range(12, (index) => ROWS.slice(100 * index, 100 * index + 100));
  const sendAll = (store) => Promise.all([...batches, batches[5]].map((rows) => send(store, rows)));
  expect(await sendAll(history)).toEqual(await sendAll(local));
  // Each shard takes the typical time from its own last events.
  const { bytes: _, typicalTime: __, ...statistics } = await local.statistics();
  expect(await history.statistics()).toMatchObject({ ...statistics, added: 1200, replayed: 100 });
  await expectToHold(await LocalHistory.from(await history.snapshot()), ROWS);
  await history.retain([AGGREGATES[0].id]);
  await local.retain([AGGREGATES[0].id]);
  expect(await valuesAfter(history, ROWS)).toEqual(await valuesAfter(local, ROWS));
});

test('each event counts once through crashes, resharding, and checkpoints that are written while events arrive', async () => {
  const step = fc.record({
    kind: fc.constantFrom('save', 'save', 'crash', 'crash', 'reshard'),
    number: fc.nat(1000),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 10 }), fc.nat(), async (steps, seed) => {
    const random = seededRandom(seed + 1);
    // `resume` is where a trainer would resume for the shard: it is never past what the checkpoint's header saw.
    const create = (index, count, saved, resume) => {
      const section = new AggregatesSection(index, count);
      for (const frame of saved) section.data.restore(frame);
      return { section, saved, resume };
    };
    let shards = range(2, (index) => create(index, 2, [], 0));
    let next = 0;
    const advance = (rows = Math.floor(100 * random())) => {
      const events = eventsOf(ROWS.slice(next, next + rows), AGGREGATES, 'examples');
      for (const { section } of shards) section.state.observe(events, Infinity);
      next += events.count;
    };
    for (const { kind, number } of steps) {
      advance();
      const index = number % shards.length;
      const shard = shards[index];
      if (kind === 'save') {
        shard.resume = next;
        shard.saved = [];
        for (const frame of shard.section.data.checkpointFrames()) {
          shard.saved.push(frame);
          if (random() < 0.05) advance(20);
        }
      } else if (kind === 'crash') {
        shards[index] = create(index, shards.length, shard.saved, shard.resume);
        next = Math.min(next, shard.resume);
      } else {
        const count = 1 + (number % 5);
        const frames = shards.flatMap(({ saved }) => saved);
        next = Math.min(...shards.map(({ resume }) => resume));
        shards = range(count, (index) => create(index, count, frames, next));
        for (const one of shards) one.saved = [...one.section.data.checkpointFrames()];
      }
    }
    advance(ROWS.length);
    const whole = await LocalHistory.from(shards.flatMap(({ section }) => [...section.data.checkpointFrames()]));
    await expectToHold(whole, ROWS);
    expect((await whole.statistics()).added).toBe(ROWS.length);
  });
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 500 : 15, endOnFailure: true });
});

test('a restarted shard refuses old callers, and catches up from its own checkpoint, also after resharding', async () => {
  const folder = scratch();
  const { history, clients, cluster, stores, open } = await openShards(2, folder('old'));
  await clients[1].call({ checkpoint: {} });
  await send(history, EARLY);
  // Only the events have changed the state since.
  await clients[1].call({ checkpoint: {} });
  await send(history, LATE);
  await open(1);
  await expect(send(history, LATE)).rejects.toMatchObject({ code: 'interrupted' });
  await expect(valuesAfter(history, ROWS)).rejects.toMatchObject({ code: 'interrupted' });
  await cluster.connect();
  await cluster.checkpoint();

  await reshard(stores, 3, folder('new'), SILENT_LOG);
  const resharded = await openShards(3, folder('new'));
  for (const caughtUp of [resharded.history, new ShardedHistory(clients)]) {
    await send(caughtUp, LATE);
    await expectToHold(caughtUp, ROWS);
    expect((await caughtUp.statistics()).added).toBe(ROWS.length);
  }
});

test('after a lost call, later events are refused, so that the watermarks do not pass the lost ones', async () => {
  const { history, clients } = await openShards(2);
  vi.spyOn(clients[1].link, 'call').mockRejectedValueOnce(interruption('the stream broke'));
  await expect(send(history, EARLY)).rejects.toThrow(/stream broke/);
  await expect(send(history, LATE)).rejects.toMatchObject({ code: 'interrupted' });
  const resumed = new ShardedHistory(clients);
  await send(resumed, ROWS);
  await expectToHold(resumed, ROWS);
});

test.each([false, true])('a rollback with skip %s returns to the checkpoint’s aggregates', async (skip) => {
  const { history, clients, cluster } = await openShards(2, scratch()(''));
  await send(history, EARLY);
  await cluster.checkpoint({ latest: 1, hourly: 0, daily: 0 });
  await send(history, LATE);
  const [{ time }] = (await clients[0].call({ history: {} })).history.kept;
  for (const client of clients)
    await client.call({ rollback: { time, generation: 1, skip, partitions: PARTITIONS, applied: [] } });
  await cluster.connect();
  await expectToHold(history, EARLY);
  await send(history, ROWS);
  await expectToHold(history, ROWS);
});

test('a watermark outlasts a seek, is cut by an election, and belongs to one reader and identity', async () => {
  const { history, clients, cluster } = await openShards(2);
  const rows = range(10, (offset) => ({ time: START + offset, key: offset, offset }));
  const addedBy = async (rows, ...origin) => {
    const before = await history.statistics();
    await send(new ShardedHistory(clients), rows, ...origin);
    return (await history.statistics()).added - before.added;
  };
  expect(await addedBy([...rows, ...rows])).toBe(10);
  await cluster.seek(PARTITIONS);
  await expect(send(history, rows)).rejects.toThrow(/positions were reset/);
  await cluster.connect();
  expect(await addedBy(rows)).toBe(0);
  const elections = [{ partition: { ...PARTITIONS[0], leaderEpoch: 1 }, sharedEnd: 7 }];
  for (const client of clients) await client.call({ claim: { partitions: [], elections: { elections } } });
  expect(await addedBy(rows)).toBe(3);
  expect(await addedBy(rows, 'labels')).toBe(10);
  expect(await addedBy(rows, 'examples', 'two')).toBe(10);
  expect(await addedBy(rows, 'examples', 'two')).toBe(0);
});

test('the aggregates count in a shard’s bytes, and stay within memory.max', async () => {
  const { history, cluster } = await openShards(1, undefined, { memory: { max: '1MB' } });
  const empty = cluster.statuses[0].bytes;
  const rows = range(10_000, (key) => ({ time: START, key, other: key }));
  await history.observe(eventsOf(rows, AGGREGATES));
  await cluster.connect();
  const { bytes, evicted } = await history.statistics();
  expect(cluster.statuses[0].bytes).toBe(empty + bytes);
  expect(empty + bytes).toBeLessThanOrEqual(1 << 20);
  expect(evicted).toBeGreaterThan(0);
});

test('a read leaves out the shards that a server is doing without', async () => {
  const { history } = await openShards(2);
  await send(history, ROWS);
  const events = eventsOf(ROWS.slice(-50), AGGREGATES.slice(2, 3));
  const [[all], [first], [second]] = await Promise.all([[], [1], [0]].map((missing) => history.read(events, missing)));
  expect(first.numbers).not.toEqual(all.numbers);
  expect(first.numbers.map((value, at) => (Number.isNaN(value) ? second.numbers[at] : value))).toEqual(all.numbers);
});

test('a malformed batch is refused, and changes nothing', async () => {
  const { history, clients } = await openShards(1);
  const plugin = encodeEvents('observe', eventsOf(ROWS, AGGREGATES, 'examples'), Int32Array.of(0, 1));
  plugin.vectors.pop();
  await expect(clients[0].call({ plugin })).rejects.toThrow(/differ in length/);
  expect(await history.statistics()).toMatchObject({ keys: 0, bytes: 0, clock: undefined });
});

test('trainers learn the least time of the others, until that is withdrawn or lapses', async () => {
  const { history } = await openShards(1);
  expect(await history.pace('a', 0)).toBe(Infinity);
  expect(await history.pace('b', 20)).toBe(0);
  expect(await history.pace('c', 10)).toBe(0);
  expect(await history.pace('a', undefined)).toBe(10);
  expect(await history.pace('c', 30)).toBe(20);
  const now = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 6000);
  onTestFinished(() => now.mockRestore());
  expect(await history.pace('c', 30)).toBe(Infinity);
});

describe('a model file', () => {
  test('holds the aggregates of live shards or of checkpoints, and seeds other shards without watermarks', async () => {
    const folder = scratch();
    const { history, cluster } = await openShards(2, folder('state'));
    await writeModel(folder('plain'), modelOnShards(cluster));
    expect((await readModel(folder('plain'))).sections).toBeUndefined();

    await send(history, ROWS);
    await cluster.checkpoint();
    await cluster.connect();
    await writeModel(folder('live'), modelOnShards(cluster));
    const states = await readStates([folder('state')], SILENT_LOG, true);
    await writeModel(folder('saved'), modelOf(states));
    expect(readFileSync(folder('saved')).readUInt32LE(8)).toBe(5);
    const load = async (name) => LocalHistory.from((await readModel(folder(name))).sections.history);
    await expectToHold(await load('live'), ROWS);
    const saved = await load('saved');
    await expectToHold(saved, ROWS);
    expect(saved.clock).toBe(ROWS.at(-1).time);
    expect(saved.takenAt).toBe(Math.min(...states.map(({ header }) => header.time)));

    const seeded = await openShards(3);
    await send(seeded.history, EARLY);
    await seedShards(seeded.cluster, await readModel(folder('live')));
    await expectToHold(seeded.history, ROWS);
    await send(seeded.history, EARLY);
    expect(await seeded.history.statistics()).toMatchObject({ added: 600, replayed: 0, clock: ROWS.at(-1).time });
    // A second trainer's seed comes too late to replace anything.
    await seedShards(seeded.cluster, await readModel(folder('live')));
    expect((await seeded.history.statistics()).added).toBe(600);
  });

  test.each(['v1/clicks', 'trees/trees'])('like %s carries a local snapshot, also when it is copied', async (name) => {
    const folder = scratch();
    const local = new LocalHistory();
    await send(local, ROWS);
    const original = await readModel(fixture(`formats/${name}.model`));
    await writeModel(folder('first'), {
      ...original,
      sections: { other: [Uint8Array.of(1)], history: local.snapshot() },
    });
    await writeModel(folder('second'), await readModel(folder('first')));
    const { spec, sections } = await readModel(folder('second'));
    expect(spec).toEqual(original.spec);
    await expectToHold(await LocalHistory.from(sections.history), ROWS);
  });
});
