import { createPipeline } from 'freshet';
import { expect, test } from 'vitest';
import { IS_SOAK } from '../../support/soak.js';

const GUARD = { maxLossRise: 0.05, maxCalibration: 1.1, maxRateChange: 1.1, snapshotEvery: '5s' };
const BATCH = 2000;
const WORLD = IS_SOAK ? {} : { fields: 6, cardinality: 1000 };

/**
 * Returns the guard's events and the log of a simulator run. Each event has the examples up to the end of its batch.
 * The run stops early once `isDone` returns true.
 */
async function watch(simulate, guard, isDone?) {
  const events = [];
  const lines = [];
  const log = Object.fromEntries(['info', 'warn', 'error'].map((level) => [level, (line) => lines.push(line)]));
  const settings = {
    source: { simulate: { ...WORLD, ...simulate } },
    training: { workers: 1, batchSize: BATCH },
    guard,
  };
  const pipeline = await createPipeline(settings, { log });
  let learned = 0;
  pipeline.events.subscribe((event) => {
    if (event.type === 'learned') learned = event.examples;
    else if (event.type !== 'health') events.push({ ...event, learned: learned + BATCH });
    if (isDone?.(learned, lines)) pipeline.stop();
  });
  await pipeline.run();
  return { events, log: lines.join('\n') };
}

test('a steady stream shows no drift, and is never held, under tight bounds', { timeout: 600_000 }, async () => {
  const minExamples = IS_SOAK ? 5_000_000 : 60_000;
  // On a busy machine the snapshot takes longer to write, so a fixed number of examples could end before it is approved.
  const isDone = (learned, lines) => learned >= minExamples && lines.some((line) => /The guard is armed/.test(line));
  const { events, log } = await watch({ examples: 10_000_000 }, GUARD, isDone);
  expect(log).toMatch(/The guard is armed/);
  expect(events).toEqual([]);
});

test('the detector finds each of the simulator’s drifts, soon after it', { timeout: 600_000 }, async () => {
  const driftEvery = IS_SOAK ? 400_000 : 120_000;
  const periods = IS_SOAK ? 5 : 2;
  const { events, log } = await watch({ examples: (periods - 0.8) * driftEvery, driftEvery }, {});
  const soon = events.filter(({ learned }) => learned % driftEvery < 20_000);
  expect(soon).toEqual(events);
  expect(new Set(soon.map(({ learned }) => Math.floor(learned / driftEvery)))).toEqual(
    new Set(Array.from({ length: periods - 1 }, (_, at) => at + 1)),
  );
  expect(log).toMatch(/Drift detected: .* rise=0\.\d+/);
});
