import { expect, test } from 'vitest';
import { scratch, train, weightsOf } from '../../support/cli.js';
import { clicks, countsOf, set, startService, trueCounts, WORLD } from './support.js';

const EVER_NEW = { ...WORLD, cardinality: 50, uniqueIds: true };

test('admission keeps out keys that are seen once, however long the stream', async () => {
  const folder = scratch();
  const settings = { source: { simulate: { ...EVER_NEW, rate: 50_000 } }, state: { dir: folder('state') } };
  const trainer = startService(folder, { ...settings, memory: { admitAfter: 3, sketchBytes: '64KB' } });
  await trainer.exceeds('shard_sketch_agings_total', 10);
  await trainer.exceeds('shard_keys_not_admitted_total', 50_000);
  const { examples, keys } = await trainer.finish();
  // A sketch that did not age would be full by now, and would admit every id.
  expect(keys).toBeLessThan(0.01 * examples);
  const counts = countsOf(await weightsOf(folder('state')));
  const truth = trueCounts(clicks(0, examples, EVER_NEW));
  for (let rank = 1; rank <= 20; rank++) {
    expect(counts.at(-rank)).toBeLessThanOrEqual(truth.at(-rank));
    expect(counts.at(-rank)).toBeGreaterThan(truth.at(-rank) - 10);
  }
});

test('idle keys expire, and busy ones stay', async () => {
  const folder = scratch();
  const settings = { source: { simulate: { ...EVER_NEW, rate: 2000 } }, state: { dir: folder('state') } };
  const trainer = startService(folder, { ...settings, memory: { expireAfter: '2s' } });
  await trainer.exceeds('shard_keys_expired_total', 2000);
  const { examples, keys } = await trainer.finish();
  const truth = trueCounts(clicks(0, examples, EVER_NEW));
  expect(keys).toBeLessThan(truth.length - 2000);
  expect(countsOf(await weightsOf(folder('state'))).slice(-3)).toEqual(truth.slice(-3));
});

test('a memory cap evicts the least useful keys', async () => {
  const folder = scratch();
  const settings = { source: { simulate: { ...EVER_NEW, rate: 100_000 } }, state: { dir: folder('state') } };
  const trainer = startService(folder, { ...settings, memory: { max: '1MB' } });
  await trainer.exceeds('shard_keys_evicted_total', 50_000);
  expect(await trainer.exceeds('shard_bytes', 1 << 19)).toBeLessThanOrEqual(1 << 20);
  const { examples } = await trainer.finish();
  const truth = trueCounts(clicks(0, examples, EVER_NEW));
  expect(countsOf(await weightsOf(folder('state'))).slice(-20)).toEqual(truth.slice(-20));
});

test('decaying accumulators follow drift better', async () => {
  const folder = scratch();
  const data = folder('drift.jsonl', clicks(0, 300_000, { fields: 6, cardinality: 50, driftEvery: 30_000 }));
  const loss = async (...args) =>
    (await train([data, '--workers', 1, ...set('training.batchSize=200'), ...args])).progressive.logloss;
  const steady = await loss(...set('model.optimizer.type=ftrl'));
  const decaying = await loss(...set('model.optimizer.halfLife=1000'));
  expect(decaying).toBeLessThan(0.998 * steady);
});
