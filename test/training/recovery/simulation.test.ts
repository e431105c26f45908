import { beforeAll, expect, test, vi } from 'vitest';
// Trainers load it lazily, and a simulated clock would run out while they did.
import '../../../src/app/components.js';
import '../../../src/extensions/challengers/model-set.js';
import { Coverage } from '../../../src/records/stream/ranges.js';
import { IS_SOAK } from '../../support/soak.js';
import { Chance } from './simulated/chance.js';
import { FEATURES, randomTopic, rowAt } from './simulated/topic.js';
import { STORM_MS, World } from './simulated/world.js';

/** A parser reserves so much memory that each new one costs a full collection. Runs therefore pass the real ones on. */
const parsers = vi.hoisted(() => ({ made: new Map(), spare: new Map() }));
vi.mock('../../../src/records/parser.js', async (importOriginal) => {
  const real = await importOriginal();
  function Parser(spec, ...rest) {
    const kind = JSON.stringify([spec, rest]);
    const reused = parsers.spare.get(kind)?.pop();
    if (reused) return reused;
    const parser = new real.Parser(spec, ...rest);
    parsers.made.set(kind, [...(parsers.made.get(kind) ?? []), parser]);
    return parser;
  }
  return { ...real, Parser };
});

/* To replay one seed: SEED=123 npm test -- test/training/recovery/simulation.test.ts */
const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : [...Array(IS_SOAK ? 1000 : 40).keys()];

const FAULTS = [
  ...['lost request', 'lost reply', 'repeated message', 'reordered message'],
  ...['shard killed', 'checkpoint cut short', 'fallback from a damaged checkpoint', 'lost disk', 'full disk'],
  ...['trainer killed', 'trainer stalled', 'trainer stopped'],
  ...['dropped repeat', 'replayed batch', 'OVERLAP refusal', 'STALE refusal', 'BUSY refusal'],
  'checkpoints aligned in the storm',
];

let names: Map<string, string>;

/** Finds each feature's key without knowing the hash: in a calm run, the nth feature is the one with n examples. */
beforeAll(async () => {
  const rows = FEATURES.flatMap((feature, at) => Array(at + 1).fill(feature)).map((feature, offset) =>
    rowAt(offset, 0, [feature], offset % 2),
  );
  const chance = Object.assign(new Chance(0), { isStormy: false });
  const counts = await new World(chance, [{ name: 'calm', index: 0, origin: 0, rows, end: rows.length }]).run();
  names = new Map(
    [...counts].map(([key, count]) => [key, count === rows.length ? 'bias' : String(FEATURES[count - 1])]),
  );
  expect([...names.values()].sort()).toEqual(['bias', ...FEATURES.map(String)].sort());
});

function expectCounts(counts, rows) {
  const truth = {};
  for (const { features } of rows)
    for (const name of features ? ['bias', ...features] : []) truth[name] = (truth[name] ?? 0) + 1;
  expect(Object.fromEntries([...counts].map(([key, count]) => [names.get(key) ?? key, count]))).toEqual(truth);
}

async function simulate(seed, training?, challengersAt?) {
  parsers.spare = new Map([...parsers.made].map(([kind, list]) => [kind, [...list]]));
  const chance = new Chance(seed);
  const topic = randomTopic(chance, STORM_MS);
  const world = new World(chance, topic, training, challengersAt);
  expectCounts(
    await world.run(),
    topic.flatMap(({ rows }) => rows),
  );
  const [{ header }] = await world.savedStates();
  for (const { name, before } of header.settings.lineup?.entrants ?? []) {
    const earlier = new Coverage(before);
    const since = topic.flatMap((partition) => partition.rows.filter(({ at }) => !earlier.of(partition.name).has(at)));
    expectCounts(await world.savedCounts(name), since);
    if (since.length > 0 && since.length < topic.flatMap(({ rows }) => rows).length)
      chance.note(`${name} joined midway`);
  }
  return chance;
}

test('every example counts once through lost messages, restarts and rebalances', { timeout: 600_000 }, async () => {
  const seedsWith = Object.fromEntries(FAULTS.map((fault) => [fault, 0]));
  for (const seed of SEEDS) {
    const { faults } = await simulate(seed).catch((error) => {
      error.message = `SEED=${seed}: ${error.message}`;
      throw error;
    });
    for (const fault of FAULTS) if (faults[fault]) seedsWith[fault]++;
  }
  if (process.env.SEED) return;
  for (const fault of FAULTS)
    expect(seedsWith[fault], `seeds with: ${fault}`).toBeGreaterThanOrEqual(SEEDS.length / 20);
});

const MODES = [
  { consistency: 'sync' },
  { consistency: 'sync', push: 3, lease: '500ms' },
  { consistency: 'sync', push: 2, average: true },
  { consistency: 'bounded', maxAhead: 0, push: 2 },
  { consistency: 'bounded', lease: '500ms' },
  { consistency: 'quorum' },
  { consistency: 'quorum', push: 2, average: true, lease: '500ms' },
  { consistency: 'async', push: 4 },
];

test.each(MODES)('every example counts once through faults with %j', { timeout: 600_000 }, async (mode) => {
  const seeds = process.env.SEED ? SEEDS : SEEDS.filter((seed) => seed % 20 === MODES.indexOf(mode));
  for (const seed of seeds)
    await simulate(seed, { workers: 2, ...mode }).catch((error) => {
      error.message = `SEED=${seed}: ${error.message}`;
      throw error;
    });
});

test('every example counts once for each challenger after it joins, while trainers with other settings come and go', {
  timeout: 600_000,
}, async () => {
  const model = { optimizer: { learningRate: 0.01 } };
  // With the settings of the one that leaves, the late one would count as that one under a new name.
  const late = { model: { optimizer: { learningRate: 0.02 } } };
  const challengersAt = (time) => (time < 600 ? { early: { model }, leaver: {} } : { early: { model }, late });
  const seeds = process.env.SEED ? SEEDS : Array.from({ length: IS_SOAK ? 100 : 10 }, (_, at) => 10 * at);
  let midway = 0;
  for (const seed of seeds) {
    const training = seed % 30 === 0 ? { workers: 2, ...MODES[(seed / 30) % MODES.length] } : {};
    const { faults } = await simulate(seed, training, challengersAt).catch((error) => {
      error.message = `SEED=${seed}: ${error.message}`;
      throw error;
    });
    midway += faults['late joined midway'] ?? 0;
  }
  if (!process.env.SEED) expect(midway).toBeGreaterThanOrEqual(seeds.length / 4);
});

test('a seed repeats its run', async () => {
  for (const seed of [1, 2, 3]) expect(await simulate(seed)).toEqual(await simulate(seed));
});
