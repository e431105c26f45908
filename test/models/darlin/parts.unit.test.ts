import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { tailFilter } from '../../../src/models/darlin/shard/feature-block.js';
import { SolverHost } from '../../../src/models/darlin/shard/solver-host.js';
import { planBlocks } from '../../../src/models/darlin/solver/plan.js';
import { PassSchedule } from '../../../src/models/darlin/solver/schedule.js';
import { ReplyQueue } from '../../../src/models/darlin/solver/shard-session.js';
import { mix } from '../../../src/records/features/hash.js';
import { RecordWindow } from '../../../src/training/solvers/window/record-window.js';
import { WindowFolder } from '../../../src/training/solvers/window/window-folder.js';
import { scratch } from '../../support/cli.js';

const listOf = (pairs) => ({
  keys: Int32Array.from(pairs.flatMap(([id]) => [mix(id + 1), mix(~id) || 1])),
  counts: Int32Array.from(pairs, ([, count]) => count),
});

test('the tail filter never drops a key whose count over all workers is above the threshold', () => {
  const count = fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 300 }), fc.constant(2 ** 31 - 1));
  const worker = fc.uniqueArray(fc.tuple(fc.nat(150), count), { selector: ([id]) => id, size: 'max', maxLength: 120 });
  const threshold = fc.oneof(fc.nat(6), fc.nat(254), fc.constant(254));
  const property = fc.property(fc.array(worker, { minLength: 1, maxLength: 5 }), threshold, (workers, least) => {
    const totals = new Map();
    for (const [id, rows] of workers.flat()) totals.set(id, (totals.get(id) ?? 0) + rows);
    const flags = tailFilter(workers.map(listOf), least);
    const verdicts = new Map();
    return workers.every((pairs, workerIndex) =>
      pairs.every(([id], at) => {
        if (!verdicts.has(id)) verdicts.set(id, flags[workerIndex][at]);
        return verdicts.get(id) === flags[workerIndex][at] && (flags[workerIndex][at] === 1 || totals.get(id) <= least);
      }),
    );
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

test('the tail filter’s sketch is sized from every worker, so a small first worker lets few rare keys through', () => {
  const many = Array.from({ length: 50_000 }, (_, id) => [id, id % 10 === 0 ? 5 : 4]);
  const [, flags] = tailFilter([listOf([[0, 1]]), listOf(many)], 4);
  expect(many.every(([, count], at) => count === 4 || flags[at] === 1)).toBe(true);
  expect(many.filter(([, count], at) => count === 4 && flags[at] === 1).length).toBeLessThan(450);
});

test('a one-hot group is one block, a wider one is cut, and rare ones share, however many there are', () => {
  const rare = Array.from({ length: 5000 }, (_, at) => [100 + at, 1, 1, 1]);
  const statistics = { examples: 5000, groups: [[1, 15_000, 5000, 900], [2, 5000, 5000, 10], ...rare] };
  const { plan, slicing } = planBlocks([statistics, statistics], 2, [100]);
  expect(slicing.get(2)).toEqual({ first: 0, slices: 1 });
  expect(slicing.get(1)).toEqual({ first: 1, slices: 6 });
  expect(plan.blocks.map(({ isPriority }) => Number(isPriority)).join('')).toBe('000000010');
});

const SETTINGS = { l1: 1, maxDelay: 0, tolerance: 1e-6, maxPasses: 1000, activeSet: true, seed: 1 };
const PLAN = { examples: 100, density: 1, blocks: Array.from({ length: 20 }, () => ({ isPriority: false })) };
const sums = (loss, violations) => ({ loss, violations, norm: 0, worstAtZero: 1, nonzero: 1, active: 1, keys: 9 });

test('the schedule stops only after a pass over every feature, and reshuffles the blocks for each pass', () => {
  const schedule = new PassSchedule(SETTINGS, PLAN, 0);
  const orders = [];
  const steps = [
    [99, 1],
    [99, 0.5],
    [99, 0.01],
    [99, 0.01],
    [99, 0],
    [99, 0],
  ].map(([loss, violations]) => {
    const { reactivates } = schedule.next;
    orders.push(schedule.order());
    schedule.finishPass(sums(loss, violations));
    return [reactivates, schedule.isOver];
  });
  expect(steps).toEqual([
    [true, false],
    [false, false],
    [false, false],
    [true, false],
    [false, false],
    [true, true],
  ]);
  expect(new Set(orders.map(String)).size).toBe(6);
  expect(new Set(orders.map((order) => String(order.toSorted()))).size).toBe(1);
});

test('a worker is never more than the delay ahead of its answers', async () => {
  const replies = new ReplyQueue();
  const events = [];
  for (let block = 0; block < 5; block++) {
    events.push(`start ${block}`);
    await replies.add(
      Promise.resolve(() => events.push(`apply ${block}`)),
      2,
    );
  }
  await replies.drain();
  expect(events.join()).toBe('start 0,start 1,start 2,apply 0,start 3,apply 1,start 4,apply 2,apply 3,apply 4');
});

test('a process that falls silent ends the run for a worker that waits, and its place is free again', async () => {
  const host = new SolverHost();
  const join = (process, connection, leaseMs) =>
    host.respond({ join: { model: 'm', process, processes: 2, workers: 1, leaseMs, note: 'n' } }, connection);
  await join(0, {}, 60_000);
  await expect(join(0, {}, 60_000)).rejects.toThrow(/has its process 0/);
  const { run } = await join(1, {}, 50);
  await expect(host.respond({ run, worker: 0, note: 'x' }, {})).rejects.toThrow(/process 1 has been silent/);
  expect((await join(1, {}, 50)).notes).toEqual(['', 'n']);
});

function recordsOf(texts) {
  const ends = Int32Array.from(texts, (_, at) => texts.slice(0, at + 1).join('').length);
  const starts = ends.map((end, at) => end - texts[at].length);
  return { layout: { format: 'vw' }, bytes: Buffer.from(texts.join('')), count: texts.length, starts, ends };
}
const textsOf = (snapshot) =>
  snapshot.flatMap(({ bytes, starts, ends }) =>
    Array.from(starts, (start, at) => Buffer.from(bytes.subarray(start, ends[at])).toString()),
  );

test('a window holds the latest records that fit, a snapshot stays as it was, and a saved window comes back', async () => {
  const folder = scratch();
  const batches = fc.array(fc.array(fc.string({ minLength: 1 })), { minLength: 1 });
  let trial = 0;
  const property = fc.asyncProperty(
    batches,
    fc.integer({ min: 1, max: 30 }),
    fc.integer({ min: 1, max: 200 }),
    async (all, most, bytes) => {
      const path = folder(String(trial++));
      const window = new RecordWindow(most, bytes);
      const store = new WindowFolder(path);
      const expected = [];
      const snapshots = [];
      for (const [at, texts] of all.entries()) {
        window.add({ ...recordsOf(texts), layout: { format: at % 3 ? 'vw' : 'json' } }, [...texts.keys()]);
        expected.push(...texts);
        while (expected.length > most || expected.join('').length + expected.length > bytes) expected.shift();
        snapshots.push([window.snapshot(), [...expected]]);
        if (at % 4 === 1 || at === all.length - 1) await store.save({ name: 'w' }, window.chunks);
      }
      for (const [snapshot, texts] of snapshots) expect(textsOf(snapshot)).toEqual(texts);
      const { chunks } = await new WindowFolder(path).load();
      expect(textsOf(new RecordWindow(most, bytes, chunks).snapshot())).toEqual(expected);
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 20 });
});

test.each([
  [{ model: { type: 'darlin', tailThreshold: 255 } }, /tailThreshold: the sketch counts up to 255/],
  [{ model: { l1: 1 } }, /model.l1: is for model.type darlin.* An online model has model.optimizer.l1/],
  [{ model: { type: 'darlin', loss: 'squared' } }, /darlin solves logistic regression/],
  [{ model: { type: 'darlin' }, peers: { count: 2, index: 0 } }, /peers.count: .* give shards.addresses/],
  [{ model: { type: 'darlin' }, peers: { count: 2, index: 2 } }, /peers.index: counts from 0/],
  [{ model: { type: 'darlin' }, peers: { addresses: ['a:1'], index: 0 } }, /darlin take peers.count/],
  [{ model: { type: 'darlin' }, peers: { count: 1, index: 0, token: 'secret' } }, /peers.token: has no effect/],
  [{ peers: { count: 2, index: 0 } }, /processes of linear meet at shards.addresses/],
  [{ model: { type: 'darlin' }, training: { consistency: 'sync' } }, /training.consistency: is for online models/],
  [{ shards: { filters: { fixedPoint: 4 } } }, /shards.filters/],
])('%j is refused', (settings, message) => {
  expect(() => parsePipeline({ source: { files: ['a'] }, ...settings }, 'the test')).toThrow(message);
});
