import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import '../../../src/app/components.js';
import { IdTable, idText } from '../../../src/models/nomad/id-table.js';
import { RatingColumns } from '../../../src/models/nomad/solver/columns.js';
import { NoiseEstimator } from '../../../src/models/nomad/solver/error-estimates.js';
import { createSharedMemory, SharedHeap } from '../../../src/models/nomad/solver/heap.js';
import { Row, Token, tokenWords } from '../../../src/models/nomad/solver/layout.js';
import { UserOwners } from '../../../src/models/nomad/solver/owners.js';
import { Sweep } from '../../../src/models/nomad/solver/sweep.js';
import { WorkerPartition } from '../../../src/models/nomad/solver/worker-partition.js';
import { planted, randomFrom, startCoordinator, storeOf, taskFor } from './support.js';

const RATINGS = planted({ users: 60, items: 80 });
const rowsOf = (table, rank) =>
  Array.from({ length: table.size }, (_, index) => {
    const row = table.row(index);
    return { bias: row[Row.bias], factors: [...row.subarray(Row.factors, Row.factors + rank)] };
  });

/** Replays the updates serially, in doubles, with the formulas of docs/nomad.md. */
function replay({ log, users, items }, [left, right], owners, traces, task) {
  const values = [...log.values.subarray(0, log.end)];
  const mean = values.reduce((a, b) => a + b) / values.length;
  const scale = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length);
  const updates = values.map(() => 0);
  const hops = right.map(() => 0);
  const next = traces.map(() => 0);
  const perUser = values.length / left.length;
  const perItem = values.length / right.length;
  const l2 = 0.6 * task.noise * (1 / Math.sqrt(perUser) + 1 / Math.sqrt(perItem));
  const update = (at) => {
    const user = left[log.users[at]];
    const item = right[log.items[at]];
    const step = Math.max(task.minLearningRate, task.learningRate / (1 + task.decay * (updates[at]++) ** task.power));
    const dot = user.factors.reduce((sum, w, k) => sum + w * item.factors[k], 0);
    const error = Math.max(-4, Math.min(4, user.bias + item.bias + dot - (values[at] - mean) / scale));
    const ofUser = users.counts[log.users[at]];
    const ofItem = items.counts[log.items[at]];
    const moved = (own, other, share) =>
      own.factors.map((w, k) => w - step * (error * other.factors[k] + l2 * Math.sqrt(share) * w));
    const userFactors = moved(user, item, perUser / ofUser);
    item.factors = moved(item, user, perItem / ofItem);
    user.factors = userFactors;
    for (const [row, n] of [
      [user, ofUser],
      [item, ofItem],
    ])
      row.bias -= ((step / task.learningRate) * (error + (task.biasL2 * row.bias) / n)) / (n + task.biasL2);
  };
  const byUser = [...values.keys()].sort((a, b) => log.users[a] - log.users[b]);
  // A visit can be replayed once the earlier visits of both its worker and its token have been.
  const isReady = (trace, worker) =>
    next[worker] < trace.length && hops[trace[next[worker]]] === trace[next[worker] + 1];
  for (let worker = traces.findIndex(isReady); worker >= 0; worker = traces.findIndex(isReady)) {
    const item = traces[worker][next[worker]];
    for (const at of byUser) if (log.items[at] === item && owners[log.users[at]] === worker) update(at);
    hops[item]++;
    next[worker] += 2;
  }
  return hops;
}

// In the second case, each worker's users fill several chunks, so its visits run in sweeps.
test.for([
  { rank: 22, epochs: 8, ratings: RATINGS },
  { rank: 402, epochs: 3, ratings: planted({ users: 600, items: 48, share: 0.2 }) },
])(
  'three threads in two peers at rank $rank, replayed serially from their log, give the same factors',
  async ({ rank, epochs, ratings }) => {
    const store = storeOf(ratings, rank);
    const rows = () => [rowsOf(store.users, rank), rowsOf(store.items, rank)];
    const start = rows();
    const replayed = rows();
    const task = taskFor(store, epochs);
    const coordinator = await startCoordinator(store, task, [2, 1]);
    await coordinator.run();
    await coordinator.reach(epochs);
    const { workers: owners } = coordinator.partitioner.owners;
    const snapshots = (await coordinator.gather()).sort((a, b) => owners[a.users[0]] - owners[b.users[0]]);
    const traces = snapshots.map(({ trace }) => trace);
    expect(new Set(replay(store, replayed, owners, traces, task))).toEqual(new Set([3 * epochs]));
    const numbers = (matrices) => matrices.flat().map(({ bias, factors }) => factors.concat(bias));
    const distance = (a, b) => a.reduce((most, value, at) => Math.max(most, Math.abs(value - b[at])), 0);
    const learned = numbers(rows());
    const farthest = (matrices) => Math.max(...numbers(matrices).map((row, at) => distance(row, learned[at])));
    expect(farthest(replayed)).toBeLessThan(1e-4);
    expect(farthest(start)).toBeGreaterThan(0.5);
    // An epoch is a pass over the ratings, and each counts once in its figure.
    for (let epoch = 1; epoch <= epochs; epoch++)
      expect(coordinator.epochs.reduce((sum, one) => sum + (one.epoch === epoch ? one.trained : 0), 0)).toBe(
        ratings.length,
      );
    expect(Math.abs(coordinator.updates / ratings.length / epochs - 1)).toBeLessThan(0.1);
  },
);

test.for([0.01, 0.2])('sweeps over a share of %f of the cells match single visits to the bit', async (share) => {
  const ratings = planted({ users: 900, items: 40, share });
  const fit = async () => {
    const store = storeOf(ratings, 402);
    const task = taskFor(store, 3);
    // Held-out ratings join their columns in the second epoch. A sweep reads the noise less often, so it is held still.
    const noise = vi.spyOn(NoiseEstimator.prototype, 'noise', 'get').mockReturnValue(0.5);
    const coordinator = await startCoordinator(store, { ...task, epochs: { ...task.epochs, release: 2 } }, [1], {
      speeds: [1],
    });
    await coordinator.run();
    await coordinator.reach(3);
    await coordinator.gather();
    noise.mockRestore();
    const { users, items } = store;
    const rows = [users, items].flatMap((matrix) =>
      Array.from({ length: matrix.size }, (_, at) => Buffer.copyBytesFrom(matrix.row(at))),
    );
    return { rows: Buffer.concat(rows), errors: coordinator.epochs.map(({ train }) => train) };
  };
  const sweeps = vi.spyOn(Sweep.prototype, 'learn');
  onTestFinished(() => vi.restoreAllMocks());
  const swept = await fit();
  expect(sweeps).toHaveBeenCalled();
  vi.spyOn(WorkerPartition.prototype, 'sweeps', 'get').mockReturnValue(false);
  const single = await fit();
  expect(swept.rows.equals(single.rows)).toBe(true);
  expect(swept.errors).toEqual(single.errors.map((sum) => expect.closeTo(sum, 2)));
});

test.for([1, 2, 3, 4])('every pause finds each token once, however deliveries are shuffled (seed %i)', async (seed) => {
  const store = storeOf(RATINGS, 4);
  const random = randomFrom(seed);
  const epochs = 12;
  const speeds = Array.from({ length: 5 }, () => 0.1 + 0.9 * random());
  const coordinator = await startCoordinator(store, taskFor(store, epochs), [2, 1, 2], { random, speeds });
  const width = tokenWords(4);
  const spreads = [];
  for (const epoch of [1, 3, 4, 7, epochs]) {
    await coordinator.run();
    await coordinator.reach(epoch);
    const snapshots = await coordinator.gather();
    const field = (place) => snapshots.flatMap(({ tokens }) => [...tokens].filter((_, at) => at % width === place));
    expect(field(Token.item).sort((a, b) => a - b)).toEqual([...Array(80).keys()]);
    // A stale copy in the place of a token would have fewer hops than the workers have seen.
    expect(field(Token.hops).reduce((a, b) => a + b)).toBe(coordinator.visits.reduce((a, b) => a + b));
    spreads.push(new Set(field(Token.hops)).size);
  }
  expect(Math.max(...spreads)).toBeGreaterThan(1);
  expect(coordinator.visits.reduce((a, b) => a + b)).toBe(80 * 5 * epochs);
});

test.for([[[2]], [[4]], [[2, 2]]])(
  'a slowed worker of %j receives fewer tokens, and is not starved',
  async ([workers]) => {
    const count = workers.reduce((a, b) => a + b);
    const store = storeOf(planted({ users: 20, items: 600 }), 4);
    const speeds = [0.02, ...Array(count - 1).fill(1)];
    const coordinator = await startCoordinator(store, taskFor(store, 16), workers, { speeds });
    await coordinator.run();
    await coordinator.reach(16);
    const [slow, ...others] = coordinator.visits;
    expect(slow).toBeLessThan(0.7 * Math.min(...others));
    expect(slow).toBeGreaterThanOrEqual((600 * 16) / 2);
  },
);

test('users are divided by their ratings, and a new one goes to the lightest worker', () => {
  expect([...new UserOwners(2, Int32Array.of(1, 1, 1, 1, 4, 8)).loads]).toEqual([8, 8]);
  const property = fc.property(
    fc.array(fc.integer({ min: 1, max: 500 }), { minLength: 1 }),
    fc.integer({ min: 1, max: 5 }),
    (counts, workers) => {
      const divided = new UserOwners(workers, Int32Array.from(counts));
      const loads = Array(workers).fill(0);
      for (const [user, count] of counts.entries()) loads[divided.workers[user]] += count;
      expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(Math.max(...counts));
      divided.addRating(counts.length);
      expect(loads[divided.workers[counts.length]]).toBe(Math.min(...loads));
    },
  );
  fc.assert(property, { seed: 8 });
});

test('ids are numbered as a Map would, and columns behave as lists', () => {
  const texts = fc.array(fc.oneof(fc.string({ unit: 'grapheme' }), fc.nat(300).map(String)), {
    size: 'large',
    maxLength: 600,
  });
  const numbering = fc.property(texts, (ids) => {
    const table = new IdTable();
    const known = [...new Set(ids)];
    const numbers = ids.map((id) => table.add(Buffer.from(`..${id}`), 2, 2 + Buffer.byteLength(id)));
    expect(numbers).toEqual(ids.map((id) => known.indexOf(id)));
    expect(known.map((_, index) => idText(IdTable.of(table.list()), index))).toEqual(known);
  });
  fc.assert(numbering, { seed: 8, numRuns: 15 });
  const heap = new SharedHeap(createSharedMemory(16 << 20));
  const listing = fc.property(fc.array(fc.tuple(fc.nat(3), fc.nat(40)), { size: 'large' }), (steps) => {
    const columns = new RatingColumns(heap);
    const lists = [[], [], [], []];
    columns.reserve(1, 3);
    for (const [item, user] of steps) {
      const entry = columns.find(item, user);
      if (entry) columns.remove(item, entry);
      else columns.append(item, Int32Array.of(user, 0, 0, 0), 0);
      lists[item] = lists[item].includes(user) ? lists[item].filter((one) => one !== user) : [...lists[item], user];
    }
    const usersOf = (item) =>
      [...heap.words.subarray(columns.first(item), columns.end(item))].filter((_, at) => at % 4 === 0);
    expect([0, 1, 2, 3].map(usersOf)).toEqual(lists);
  });
  fc.assert(listing, { seed: 8, numRuns: 40 });
});
