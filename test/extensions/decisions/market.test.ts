import { createPipeline } from 'freshet';
import { expect, test } from 'vitest';
import { needs } from '../../support/needs.js';
import { createMarket, playFreshet, playVw } from './market.mjs';

// `npm run bench -- decisions` has the long form, with more markets and more of Vowpal Wabbit's settings.
const SQUARECB = { type: 'squarecb' };

// In so short a market, exploring pays reliably only if the new ads are much better.
test('exploring finds the better new ads, and so earns more than the greedy choice', async () => {
  const market = createMarket({ seed: 1, visits: 3000, usualRate: 0.03, improvement: 1 });
  const exploring = await playFreshet(createPipeline, market, SQUARECB);
  const greedy = await playFreshet(createPipeline, market, { type: 'epsilon', epsilon: 0 });
  expect(exploring.clicks).toBeGreaterThan(greedy.clicks);
});

test('where new ads are like the old ones, the regret is below that of VW’s default', async (context) => {
  needs(context, 'vw');
  const market = createMarket({ seed: 1, visits: 2500, usualRate: 0.1 });
  const [vw] = await playVw(market, ['--epsilon 0.05']);
  expect((await playFreshet(createPipeline, market, SQUARECB)).regret).toBeLessThan(vw.regret);
});
