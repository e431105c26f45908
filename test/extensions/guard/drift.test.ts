import { createPipeline } from 'freshet';
import { expect, test } from 'vitest';
import { IS_SOAK } from '../../support/soak.js';

const GUARD = { maxLossRise: 0.05, maxCalibration: 1.1, maxRateChange: 1.1, snapshotEvery: '5s' };
const BATCH = 2000;
const WORLD = IS_SOAK ? {} : { fields: 6, cardinality: 1000 };

/** The guard's events and log over a run of the simulator. Each event has the examples up to the end of its batch. */
async function watch(simulate, guard) {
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
  });
  await pipeline.run();
  return { events, log: lines.join('\n') };
}

test('a steady stream shows no drift, and is never held, under tight bounds', { timeout: 600_000 }, async (context) => {
  context.skip(!IS_SOAK, 'A short run could end before the guard is armed, so it runs in the soak');
  const { events, log } = await watch({ examples: 5_000_000 }, GUARD);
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
  expect(log).toMatch(/Drift: .* risen by 0\.\d+/);
});
