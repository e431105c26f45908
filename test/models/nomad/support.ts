import { setImmediate as nextTurn } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import '../../../src/app/components.js';
import { Notifier } from '../../../src/base/waiting.js';
import { Coordinator } from '../../../src/models/nomad/solver/coordinator.js';
import { PeerNode } from '../../../src/models/nomad/solver/peer-node.js';
import { RatingStore } from '../../../src/models/nomad/solver/rating-store.js';
import { NomadWorker } from '../../../src/models/nomad/solver/worker.js';

/** Uniform numbers from a linear congruential generator. */
export function randomFrom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Samples [user, item, rating] rows, in random order, from a noisy low-rank matrix with mean 3 and deviation 1. */
export function planted({ users, items, rank = 3, share = 0.3, noise = 0.1, seed = 1 }) {
  const random = randomFrom(seed);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const vectors = (count) => Array.from({ length: count }, () => Array.from({ length: rank }, normal));
  const left = vectors(users);
  const right = vectors(items);
  const cell = (w, h) =>
    3 + w.reduce((sum, factor, at) => sum + factor * h[at], 0) / Math.sqrt(rank) + noise * normal();
  return left
    .flatMap((w, user) =>
      right.flatMap((h, item) =>
        random() < share ? [[random(), `u${user}`, `i${item}`, +cell(w, h).toFixed(3)]] : [],
      ),
    )
    .sort((a, b) => a[0] - b[0])
    .map((row) => row.slice(1));
}

export const tableOf = (ratings, header = 'user,item,rating') => `${[header, ...ratings].join('\n')}\n`;
export const everyFifth = (rows) => [rows.filter((_, at) => at % 5 !== 4), rows.filter((_, at) => at % 5 === 4)];
export const set = (...settings) => settings.flatMap((setting) => ['--set', setting]);

const MEMORY = 64 << 20;

export function storeOf(ratings, rank) {
  const store = new RatingStore({
    rank,
    seed: 1,
    hasBias: true,
    normalizes: true,
    window: Infinity,
    memoryLimit: MEMORY,
  });
  const number = (table, id) => table.add(Buffer.from(id), 0, Buffer.byteLength(id));
  for (const [user, item, value] of ratings) store.log.add(number(store.users, user), number(store.items, item), value);
  store.accept(ratings.length);
  return store;
}

export const taskFor = (store, epochs) => ({
  rank: store.settings.rank,
  seed: 1,
  learningRate: 0.05,
  decay: 0.1,
  power: 1.5,
  minLearningRate: 0.02,
  l2: undefined,
  biasL2: 2,
  hasBias: true,
  noise: 0.5,
  isTraced: true,
  epochs: { done: 0, release: 0, all: epochs, tokens: store.items.size },
});

/**
 * Starts a coordinator with `workers[i]` workers in peer i. All peers run in this process, and `random` chooses which
 * connection delivers next. With `speeds`, it also chooses which worker steps next. Without, the workers are threads.
 */
export async function startCoordinator(store, task, workers, { random = randomFrom(1), speeds = undefined } = {}) {
  const links = workers.map(() => workers.map(() => ({ sent: [], arrived: [] })));
  const change = new Notifier();
  const steppers = [];
  const peersOf = (index) => ({
    index,
    count: workers.length,
    close: async () => {},
    send: async (to, message) => {
      links[index][to].sent.push(message);
    },
    async receive(from) {
      while (links[from][index].arrived.length === 0) await change.changed();
      return links[from][index].arrived.shift();
    },
  });
  function startStepper(parent) {
    const stepper = { isRunning: false, worker: undefined, report: async () => {} };
    stepper.report = async () => {
      const report = stepper.worker.report();
      if (report) await parent.report(report);
    };
    const calls = {
      open(options) {
        stepper.worker = new NomadWorker(options);
      },
      apply: (input) => stepper.worker.apply(input),
      run() {
        stepper.isRunning = true;
      },
      pause() {
        stepper.isRunning = false;
        return stepper.report();
      },
      snapshot: () => stepper.worker.snapshot(),
    };
    steppers.push(stepper);
    return { call: async (name, argument) => calls[name](argument) };
  }
  const startSteppers = (count, parent) => ({
    workers: Array.from({ length: count }, () => startStepper(parent)),
    failed: new AbortController().signal,
    close: async () => {},
  });
  const startWorkers = speeds && startSteppers;
  const nodes = workers.map(
    (_, index) => new PeerNode({ peers: peersOf(index), workers, memoryLimit: MEMORY, startWorkers }),
  );
  let isOver = false;
  const world = (async () => {
    for (; !isOver; await nextTurn()) {
      for (const { sent, arrived } of links.flat()) if (sent.length > 0 && random() < 0.3) arrived.push(sent.shift());
      change.notify();
      for (const [index, stepper] of steppers.entries())
        if (stepper.isRunning && random() < speeds[index] && stepper.worker.step()) await stepper.report();
    }
  })();
  onTestFinished(async () => {
    isOver = true;
    await Promise.all([world, ...nodes.map((node) => node.close())]);
  });
  const epochs = [];
  const coordinator = new Coordinator(nodes[0], store, task, (report) => epochs.push(...report.epochs));
  await coordinator.start();
  const reach = (epoch) =>
    nodes[0].until(() => epochs.filter((sums) => sums.epoch === epoch).length === nodes[0].peerOfWorker.length);
  return Object.assign(coordinator, { epochs, reach });
}
