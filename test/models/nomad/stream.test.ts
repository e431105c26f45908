import { readdirSync, truncateSync } from 'node:fs';
import { createPipeline, loadModel } from 'freshet';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { readModel } from '../../../src/learning/model-file.js';
import { scratch } from '../../support/cli.js';
import { planted } from './support.js';

const settingsOf = (more = {}) => ({ model: { type: 'nomad', rank: 6 }, training: { workers: 2 }, ...more });
const recordsOf = (ratings) => ratings.map(([user, item, rating]) => ({ user, item, rating }));

async function learn(settings, source, out) {
  const pipeline = await createPipeline(settings, { source });
  let rolling: number;
  const next = (event) => {
    rolling = event.rolling?.rmse ?? rolling;
  };
  // The run fails with the same error.
  pipeline.events.subscribe({ next, error: () => {} });
  return { ...(await pipeline.run({ out })), rolling };
}

test('each rating of a stream is predicted once, before it is learned', async () => {
  const evaluation = { windowExamples: 2000 };
  const ratings = planted({ users: 150, items: 100, share: 0.6 });
  const { progressive, rolling } = await learn(settingsOf({ evaluation }), recordsOf(ratings));
  expect(progressive.examples).toBe(ratings.length);
  expect(rolling).toBeLessThan(0.3);
  // Pure noise can be memorised but never predicted, so a low error would mean that a rating leaked.
  const noise = planted({ users: 40, items: 40, noise: 100 });
  const overfitting = { model: { type: 'nomad', rank: 40, l2: 0 } };
  expect((await learn(settingsOf(overfitting), recordsOf(noise))).progressive.rmse).toBeGreaterThan(95);
});

test('a repeated pair replaces its rating, and the window bounds ratings, users and items', async () => {
  const folder = scratch();
  const passing = Array.from({ length: 1500 }, (_, n) => [`guest${n}`, `fad${n}`, 1 + (n % 5)]);
  const steady = (rating) => Array.from({ length: 20 }, (_, n) => ['ann', `classic${n}`, rating]);
  const ratings = [['ann', 'old', 5], ...passing, ...steady(1), ...passing.slice(-50), ...steady(5)];
  const settings = settingsOf({ ratings: { window: 200, idleIds: 100 } });
  const summary = await learn(settings, recordsOf(ratings), folder('model'));
  expect(summary).toMatchObject({
    examples: ratings.length,
    ratings: 200 - 20 - 50,
    progressive: { examples: ratings.length },
  });
  expect(Math.max(summary.users, summary.items)).toBeLessThanOrEqual(130 + 100);
  const model = await loadModel(folder('model'));
  // With both ratings of each pair kept, it would be 3.
  expect((await model.predict([{ user: 'ann', item: 'classic3' }]))[0]).toBeGreaterThan(4.5);
  const offered = (await model.recommend('ann', { count: 1000 })).items.map(({ item }) => item);
  expect(offered).toHaveLength(summary.items - 20);
  expect(['fad1499', 'fad1350', 'fad5', 'classic3'].map((item) => offered.includes(item))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  const [high, low] = await model.predict([1499, 1495].map((n) => ({ user: `guest${n}`, item: `fad${n}` })));
  expect(high - low).toBeGreaterThan(1);
});

test('a stream resumes from its checkpoint, or from the one before if that is damaged', async () => {
  const folder = scratch();
  const records = recordsOf(planted({ users: 40, items: 30 })).slice(0, 300);
  const offsets = [];
  const upTo = (end) => ({ name: 'ratings', read: (offset) => offsets.push(offset) && records.slice(offset, end) });
  const settings = settingsOf({ state: { dir: folder('state') } });
  await learn(settings, upTo(100));
  expect(await learn(settings, upTo(200))).toMatchObject({ examples: 100, ratings: 200 });
  truncateSync(folder(`state/ratings/${readdirSync(folder('state/ratings')).sort().at(-1)}`), 2000);
  const fewer = { ...settings, training: { workers: 1 } };
  expect(await learn(fewer, upTo(300), folder('model'))).toMatchObject({ examples: 200, ratings: 300 });
  expect(offsets).toEqual([0, 100, 100]);
  expect((await readModel(folder('model'))).examples).toBe(300);
  await expect(learn({ ...settings, model: { type: 'nomad', rank: 7 } }, upTo(300))).rejects.toThrow(/model.rank is 7/);
});
