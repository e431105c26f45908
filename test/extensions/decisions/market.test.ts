import { createPipeline } from 'freshet';
import { expect, test } from 'vitest';
import { needs } from '../../support/needs.js';
import { createMarket, playFreshet, playVw } from './market.mjs';

// In so short a market, exploring pays reliably only if new ads tend to be better. `npm run bench -- decisions` has
// long markets where they do not, and more of Vowpal Wabbit's settings.
test('where new ads keep arriving, exploring earns more than the greedy choice, and than VW by default', async (context) => {
  needs(context, 'vw');
  const market = createMarket({ seed: 1, visits: 5000, usualRate: 0.05, improvement: 0.3 });
  const exploring = await playFreshet(createPipeline, market, { type: 'squarecb' });
  const greedy = await playFreshet(createPipeline, market, { type: 'epsilon', epsilon: 0 });
  const [vw] = await playVw(market, ['--epsilon 0.05']);
  expect(exploring.clicks).toBeGreaterThan(greedy.clicks);
  expect(exploring.regret).toBeLessThan(vw.regret);
});
