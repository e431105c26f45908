import { setImmediate as nextTurn } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import '../../../src/app/components.js';
import { Notifier } from '../../../src/base/waiting.js';
import { Crew } from '../../../src/models/nomad/solver/crew.js';
import { RatingStore } from '../../../src/models/nomad/solver/ledger.js';
import { Site } from '../../../src/models/nomad/solver/site.js';
import { NomadWorker } from '../../../src/models/nomad/solver/worker.js';

/** Uniform numbers from a linear congruential generator. */
export function chance(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/** [user, item, rating] for a share of the cells of a matrix of this rank and deviation 1 around 3, plus noise, shuffled. */
export function planted({ users, items, rank = 3, share = 0.3, noise = 0.1, seed = 1 }) {
  const random = chance(seed);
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

export function ledgerOf(ratings, rank) {
  const ledger = new RatingStore({
    rank,
    seed: 1,
    hasBias: true,
    normalizes: true,
    window: Infinity,
    memoryLimit: MEMORY,
  });
  const number = (roster, id) => roster.add(Buffer.from(id), 0, Buffer.byteLength(id));
  for (const [user, item, value] of ratings)
    ledger.log.add(number(ledger.users, user), number(ledger.items, item), value);
  ledger.accept(ratings.length);
  return ledger;
}

export const taskFor = (ledger, epochs) => ({
  rank: ledger.settings.rank,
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
  epochs: { done: 0, release: 0, all: epochs, tokens: ledger.items.size },
});

/**
 * A lead and its crew, with so many workers in each process. The processes are sites in this one, and `random` chooses
 * which link delivers next. With `speeds` it also chooses which worker takes a step; without, workers are threads.
 */
export async function startCrew(ledger, task, workers, { random = chance(1), speeds = undefined } = {}) {
  const links = workers.map(() => workers.map(() => ({ sent: [], arrived: [] })));
  const change = new Notifier();
  const steppers = [];
  const peersOf = (index) => ({
    index,
    count: workers.length,
    close: async () => {},
    send: async (to, message) => void links[index][to].sent.push(message),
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
      open: (opening) => Object.assign(stepper, { worker: new NomadWorker(opening) }),
      obey: (order) => stepper.worker.obey(order),
      run: () => Object.assign(stepper, { isRunning: true }),
      halt: () => Object.assign(stepper, { isRunning: false }).report(),
      holding: () => stepper.worker.holding(),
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
  const sites = workers.map(
    (_, index) => new Site({ peers: peersOf(index), workers, memoryLimit: MEMORY, startWorkers }),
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
    await Promise.all([world, ...sites.map((site) => site.close())]);
  });
  const epochs = [];
  const crew = new Crew(sites[0], ledger, task, (report) => epochs.push(...report.epochs));
  await crew.start();
  const reach = (epoch) =>
    sites[0].until(() => epochs.filter((sums) => sums.epoch === epoch).length === sites[0].homes.length);
  return Object.assign(crew, { epochs, reach });
}
