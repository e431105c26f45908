import { expect, test } from 'vitest';
import { CLEAN, command, Fed, flipped } from '../guard/support.js';
import { clicks, countsOf, trueCounts, WORLD, watch } from '../recovery/support.js';
import { metricValue, scratch, start, until, weightsOf } from '../support/cli.js';

const send = (url, name, fields) => command(url, name, { body: JSON.stringify(fields) });

test('the guard holds the champion alone, and a burst of flipped labels is left out of the comparison', async () => {
  const fed = await new Fed({
    http: { listen: '127.0.0.1:0' },
    challengers: { inert: { model: { optimizer: { learningRate: 1e-6 } } } },
    promotion: { automatic: true, minExamples: 3000 },
    guard: { windowExamples: 2000, maxLossRise: 0.2 },
  }).start();
  const status = async () => (await fetch(`${fed.url}/v1/status`)).json();
  const answer = async (model?) => {
    const body = JSON.stringify({ model, instances: CLEAN.slice(0, 3) });
    return (await fetch(`${fed.url}/v1/predict`, { method: 'POST', body })).json();
  };
  await fed.learn(undefined, 4000);
  await fed.learnUntil('armed', async () => (await fed.guard()).state === 'armed');
  await fed.learnUntil('held', () => fed.heard('held').length > 0, flipped);
  const held = await answer();
  await fed.learn(flipped, 2000);
  expect([await answer(), await answer('default')]).toEqual([held, held]);
  expect(await fed.pipeline.predict(CLEAN.slice(0, 1), undefined, { model: 'inert' })).toEqual([
    expect.closeTo(0.5, 2),
  ]);

  await fed.learnUntil('released', () => fed.heard('released').length > 0);
  await until('a new comparison', async () => (await status()).models[1].difference.examples < fed.rows - 3000);
  expect((await answer()).model).toBe('default');
  expect(metricValue(await (await fetch(`${fed.url}/metrics`)).text(), 'freshet_promotions_total')).toBe(0);
});

test('a rollback returns every model and the champion, and each then counts every example once', async () => {
  const folder = scratch();
  const pipeline = folder('pipeline.yaml', {
    source: { simulate: { ...WORLD, rate: 1000 } },
    challengers: { factors: { model: { type: 'fm', rank: 2 } } },
    training: { workers: 1, slowStart: false },
    shards: 2,
    state: { dir: 'state', alignEvery: '1s', history: { latest: 1000 } },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = watch(start(['run', pipeline, '--json']));
  const url = await trainer.url();
  const kept = await until('a kept checkpoint', async () =>
    (await command(url, 'checkpoints')).checkpoints?.find(({ examples }) => examples > 0),
  );
  await trainer.learned(kept.examples);
  expect(await send(url, 'promote', { model: 'factors' })).toMatchObject({ status: 200, champion: 'factors' });
  expect(await send(url, 'rollback', { to: kept.time, offsets: 'replay' })).toMatchObject({ status: 200 });
  await until('the old champion', async () => (await (await fetch(`${url}/v1/model`)).json()).model === 'default');
  await trainer.exceeds('examples_total', (await trainer.status()).examples);
  const summary = await trainer.finish();
  expect(summary.champion).toBe('default');
  for (const { name, examples: learned } of summary.models) {
    expect(learned).toBe(summary.modelExamples);
    expect(countsOf(await weightsOf(folder('state'), '--model', name))).toEqual(trueCounts(clicks(0, learned)));
  }
});
