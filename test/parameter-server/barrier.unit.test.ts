import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import '../../src/app/components.js';
import { bytesOf, floatsOf } from '../../src/base/vectors.js';
import { BarrierClient } from '../../src/parameter-server/barrier/client.js';
import { ShardClient } from '../../src/parameter-server/client/shard-client.js';
import { Shard } from '../../src/parameter-server/shard/shard.js';
import { position, toRange } from '../../src/records/stream/ranges.js';
import { linkTo, QUIET } from '../training/synchronisation/support.js';

const SETTINGS = {
  model: 'm',
  spec: '{}',
  loss: 'squared',
  windowExamples: 1,
  admitAfter: 1,
  sketchBytes: 1024,
  expireAfterSeconds: 0,
  maxBytes: 0,
  checkpointEveryMs: 3_600_000,
  checkpointsKept: 2,
  optimizer: { type: 'adagrad', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 },
};
const KEYS = bytesOf(Int32Array.of(5, 6));
const floats = (...values) => bytesOf(Float32Array.from(values));
const range = (row) => toRange('p', position(row), position(row + 1));
const SYNC = { consistency: 'sync', slack: 0, leaseMs: 10_000 };

beforeEach(() => {
  vi.useFakeTimers();
  return () => vi.useRealTimers();
});

/** Whether a promise has settled after this long. */
async function settles(promise, milliseconds = 0) {
  let hasSettled = false;
  promise.then(() => {
    hasSettled = true;
  });
  await vi.advanceTimersByTimeAsync(milliseconds);
  return hasSettled;
}

async function openShard() {
  const saved = [];
  const store = {
    isEmpty: () => saved.length === 0,
    list: async () => [],
    isPaused: async () => false,
    write: async (frames, isAligned) => saved.push([[...frames], isAligned]),
  };
  const shard = await Shard.open(0, 1, store, QUIET);
  onTestFinished(() => shard.close());
  const main = new ShardClient(linkTo(shard), '0');
  await main.greet();
  await main.call({ configure: { settings: SETTINGS, onlyIfAbsent: false, generation: 0 } });
  await main.call({ claim: { partitions: [{ name: 'p', identity: 'p', origin: 0 }] } });
  const connect = () => Object.assign(new ShardClient(linkTo(shard), '0'), { stamp: main.stamp });
  return {
    main,
    connect,
    saved,
    barrierClient: (worker, rules = SYNC, client = connect()) =>
      new BarrierClient(client, { trainer: 't', worker, rules }),
    weight: async () =>
      floatsOf((await main.call({ pull: { model: 'm', keys: KEYS, learning: false } })).pulled.values)[0],
    push: (row, gradient, more) =>
      connect().call({
        push: {
          model: 'm',
          round: 1,
          ranges: [range(row)],
          examples: 1,
          records: 1,
          scores: floats(),
          keys: KEYS,
          values: floats(gradient, gradient ** 2, 1),
          counts: bytesOf(Int32Array.of(1)),
          ...more,
        },
      }),
  };
}

test('a round waits for a worker that has work, until it is idle or its trainer is gone', async () => {
  for (const ending of ['idle', 'gone']) {
    const { connect, barrierClient } = await openShard();
    const trainer = connect();
    const worker = barrierClient(0);
    await trainer.call({ roster: { trainer: 't', workers: [0, 1], rules: SYNC } });
    expect(await worker.work()).toBe(2);
    const arrival = worker.arrive(7);
    expect(await settles(arrival, 5000)).toBe(false);
    if (ending === 'gone') trainer.link.close();
    else await trainer.call({ roster: { trainer: 't', workers: [0], rules: SYNC } });
    expect(await arrival).toMatchObject({ gather: { size: 1 }, examples: 7, wasLate: false });
  }
});

test('each batch renews a lease, so a long round is waited for and a silent worker is not', async () => {
  const { barrierClient } = await openShard();
  const quick = barrierClient(0);
  const slow = barrierClient(1);
  await Promise.all([quick.work(), slow.work()]);
  const arrival = quick.arrive(1);
  for (let batch = 0; batch < 5; batch++) {
    expect(await settles(arrival, 9000)).toBe(false);
    await slow.work();
  }
  expect(await settles(arrival, 11_000)).toBe(true);
  await quick.leave();
  expect(await slow.arrive(1)).toMatchObject({ wasLate: true });
});

test('nobody starts a round while the shards may be applying the last', async () => {
  const { barrierClient } = await openShard();
  const first = barrierClient(0);
  await first.work();
  await first.arrive(1);
  const start = barrierClient(1).work();
  expect(await settles(start, 1500)).toBe(false);
  await first.leave();
  expect(await settles(start)).toBe(true);
});

test('a bounded worker does not escape its bound by going idle, and a new worker delays nobody', async () => {
  const { barrierClient } = await openShard();
  const rules = { ...SYNC, consistency: 'bounded', slack: 1 };
  const round = async (worker) => {
    const client = barrierClient(worker, rules);
    await client.work();
    await client.leave();
  };
  for (let rounds = 0; rounds < 20; rounds++) await round(0);
  const newcomer = barrierClient(1, rules);
  await newcomer.work();
  expect(await settles(round(0))).toBe(true);
  const ahead = round(0).then(() => round(0));
  expect(await settles(ahead, 5000)).toBe(false);
  await newcomer.leave();
  expect(await settles(ahead)).toBe(true);
});

test('the pushes of a round are one step, in which a repeat counts once', async () => {
  const { push, weight } = await openShard();
  const gather = { id: 'r', size: 3 };
  const waiting = [push(0, 3, { gather }), push(0, 3, { gather })];
  expect(await settles(Promise.race(waiting), 1000)).toBe(false);
  expect(await weight()).toBe(0);
  const replies = await Promise.all([...waiting, push(1, 4, { gather })]);
  expect(replies.map(({ pushed }) => pushed.repeat)).toEqual([false, true, false]);
  expect(await weight()).toBeCloseTo(-(3 + 4) / (1 + 5), 6);
});

test('a round whose last push never comes is applied without it, and that push is still taken later', async () => {
  const { push, main } = await openShard();
  const gather = { id: 'r', size: 2 };
  expect(await settles(push(0, 3, { gather }), 2000)).toBe(true);
  expect(await settles(push(1, 4, { gather }))).toBe(true);
  expect((await main.greet()).examples).toBe(2);
});

test('a fence that comes in the middle of a round lets through just what the other shards hold', async () => {
  const { push, main, saved } = await openShard();
  const gather = { id: 'r', size: 2 };
  const held = push(0, 3, { gather });
  await main.call({ fence: { id: 'f' } });
  const other = push(1, 4, { gather });
  expect(await settles(Promise.race([held, other]), 3000)).toBe(false);
  await main.call({ align: { id: 'f', ranges: [range(0)] } });
  await Promise.all([held, other]);
  const [[[header], isAligned]] = saved;
  expect([JSON.parse(Buffer.from(header.payload)).examples, isAligned]).toEqual([1, true]);
  expect((await main.greet()).examples).toBe(2);
});

test('bad moves and bad rules are refused, and change nothing', async () => {
  const { push, weight, barrierClient } = await openShard();
  for (const moves of [floats(NaN), floats(Infinity), floats(1, 2)])
    await expect(push(0, 3, { moves })).rejects.toThrow(/move/);
  await expect(barrierClient(0, { ...SYNC, leaseMs: 0 }).work()).rejects.toThrow(/needs rules with a lease/);
  await expect(barrierClient(0, { ...SYNC, consistency: 'other' }).work()).rejects.toThrow(/upgrade the shard/);
  expect(await weight()).toBe(0);
  await push(0, 3, { moves: floats(0.25) });
  expect(await weight()).toBe(0.25);
});
