import { readdirSync, truncateSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createPipeline, loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { metricValue, scratch, until } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { CHUNK, CLEAN, cleanLoss, flipped, SteppedPipeline } from './support.js';

const GUARD = { windowExamples: 2000, snapshotEvery: '1h' };
const WINDOW = IS_SOAK ? 2000 : 1000;
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

/** A pause only saves work: without it, many rows would be learned while a snapshot is written. */
const rest = () => sleep(100);

async function armed(settings, least = 0) {
  const stepped = await new SteppedPipeline({ http: { listen: '127.0.0.1:0' }, ...settings }).start();
  await stepped.learn(undefined, least + 2 * settings.guard.windowExamples);
  const isArmed = async () => (await stepped.guard()).snapshot?.examples > least;
  await stepped.learnUntil('armed', isArmed, undefined, rest);
  return stepped;
}

test('flipped labels ruin an unguarded model; the guarded one is held, through a restart, until it has recovered', async () => {
  const folder = scratch();
  const published = () => loadModel(folder('model'));
  const guarded = await armed(
    {
      guard: { ...GUARD, maxLossRise: 0.2, snapshotEvery: '500ms' },
      // The guard holds the champion alone, so its twin is the same model unguarded. The burst harms `inert` least.
      challengers: { twin: {}, inert: { model: { optimizer: { learningRate: 1e-6 } } } },
      promotion: { automatic: true, minExamples: 3000 },
      state: { dir: folder('state') },
      publish: { file: folder('model'), every: '1h' },
    },
    15_000,
  );
  const named = (model) => ({ predict: (rows) => guarded.pipeline.predict(rows, undefined, { model }) });
  const before = await cleanLoss(guarded.pipeline);
  expect(guarded.events).toEqual([]);
  const served = { guarded: [], plain: [] };
  const measure = async () => {
    if (guarded.rows % (3 * CHUNK) !== 0) return;
    served.guarded.push(await cleanLoss(guarded.pipeline));
    served.plain.push(await cleanLoss(named('twin')));
  };

  // The burst lasts until the live model has learned it, and so looks healthy by its own loss.
  const isFooled = async () =>
    guarded.eventsOf('held').length > 0 && /labels that fit/.test((await guarded.guard()).hold.awaiting);
  await guarded.learnUntil('fooled', isFooled, flipped, measure);
  expect(await guarded.guard()).toMatchObject({
    state: 'holding',
    holds: 1,
    hold: { reason: expect.stringMatching(/maxLossRise/) },
  });
  expect((await guarded.guard()).breach).toBeUndefined();
  const held = await guarded.pipeline.predict(CLEAN);
  await until(
    'the snapshot to be published',
    async () => String(await (await published()).predict(CLEAN)) === String(held),
  );

  await guarded.stop();
  expect(await (await published()).predict(CLEAN)).toEqual(held);
  await guarded.start();
  await guarded.learn(flipped);
  expect(await named('default').predict(CLEAN)).toEqual(held);
  expect(await guarded.pipeline.predict(CLEAN)).toEqual(held);

  const burstEnd = guarded.rows;
  await guarded.learnUntil('released', () => guarded.eventsOf('released').length > 0, undefined, measure);
  const excess = { guarded: mean(served.guarded) / before - 1, plain: mean(served.plain) / before - 1 };
  expect(excess.plain).toBeGreaterThan(0.25);
  expect(excess.guarded).toBeLessThan(0.05);
  expect(guarded.eventsOf('released')).toMatchObject([{ reason: 'it has recovered' }]);
  expect(guarded.eventsOf('held')).toHaveLength(1);
  expect(await guarded.pipeline.predict(CLEAN)).not.toEqual(held);
  expect(await cleanLoss(guarded.pipeline)).toBeLessThan(1.05 * before);
  await until(
    'the live model to be published',
    async () => Number.parseInt((await published()).version, 10) > burstEnd,
  );
  const get = (path) => fetch(`${guarded.url}${path}`);
  const compared = async () => (await (await get('/v1/status')).json()).models[2].difference.examples;
  await until('a comparison without the burst', async () => (await compared()) < guarded.rows - burstEnd);
  expect(metricValue(await (await get('/metrics')).text(), 'freshet_promotions_total')).toBe(0);
  await guarded.stop();
  expect(readdirSync(folder('state/guard')).length).toBeLessThanOrEqual(3);
});

test('a stream that loses its positives lowers the loss, and is caught by its rate; acceptAfter ends the hold', async () => {
  const folder = scratch();
  const guard = { ...GUARD, windowExamples: WINDOW, maxRateChange: 1.5 };
  const settings = { guard, state: { dir: folder('state') }, training: { push: 2 } };
  const stepped = await armed(settings);
  let positives = 0;
  const thinned = (label) => Number(label === 1 && positives++ % 4 === 0);
  const start = stepped.rows;
  await stepped.learnUntil('used to the new rate', () => stepped.rows > start + 5 * WINDOW, thinned);
  expect(stepped.eventsOf('released')).toEqual([]);
  expect(stepped.eventsOf('held')).toMatchObject([{ reason: expect.stringMatching(/maxRateChange/) }]);
  const rate = mean(CLEAN.map(({ click }) => click));
  expect(mean(await stepped.pipeline.predict(CLEAN)) / rate).toBeGreaterThan(0.7);

  await stepped.stop();
  settings.guard.acceptAfter = '1ms';
  const later = await new SteppedPipeline({ ...settings, http: { listen: '127.0.0.1:0' } }).start();
  later.rows = stepped.rows;
  await later.learnUntil('accepted', () => later.eventsOf('released').length > 0, thinned);
  expect(later.eventsOf('released')[0].reason).toMatch(/acceptAfter/);
  expect(mean(await later.pipeline.predict(CLEAN)) / rate).toBeLessThan(0.45);
  if (!IS_SOAK) return;
  await later.learnUntil('armed again', async () => (await later.guard()).state === 'armed', thinned, rest);
  expect(later.eventsOf('held')).toEqual([]);
});

test('a damaged snapshot is replaced, but stops the start during a hold, as a damaged guard.json does', async () => {
  const folder = scratch();
  const settings = { guard: { ...GUARD, windowExamples: WINDOW, maxCalibration: 1.2, dir: folder('guard') } };
  const stepped = await armed(settings);
  const stopAndDamage = async () => {
    await stepped.stop();
    for (const name of readdirSync(folder('guard')).filter((one) => one.endsWith('.model')))
      truncateSync(folder(`guard/${name}`), 100);
  };
  await stopAndDamage();
  await stepped.start();
  await stepped.learn(undefined, CHUNK);
  expect(await stepped.guard()).toMatchObject({ state: 'unarmed', failures: 1 });
  await stepped.learnUntil('armed again', async () => (await stepped.guard()).state === 'armed', undefined, rest);
  await stepped.learnUntil('held', () => stepped.eventsOf('held').length > 0, flipped);
  await stopAndDamage();

  const start = async (more) => (await createPipeline({ ...settings, source: { simulate: {} }, ...more })).run();
  await expect(start({})).rejects.toThrow(/is holding, but its snapshot cannot be loaded/);
  await expect(start({ name: 'other' })).rejects.toThrow(/guard's folder of "default"/);
  writeFileSync(folder('guard/guard.json'), '{"version":1,"hold":');
  await expect(start({})).rejects.toThrow(/guard.json is damaged/);
});
