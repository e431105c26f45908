// `npm run bench -- decisions` has the long form, through the library and with more of Vowpal Wabbit's settings.
import { expect, test } from 'vitest';
import { chancesOf } from '../../../src/extensions/decisions/choosing/exploration.js';
import { needs } from '../../support/needs.js';
import { createMarket, playVw } from './market.mjs';
import { quickPlayer } from './quick-market.js';

const bySquareCb = (ranked) => chancesOf({ type: 'squarecb' }, ranked);
const greedily = (ranked) => chancesOf({ type: 'epsilon', epsilon: 0 }, ranked);
const marketsOf = (count, kind) => Array.from({ length: count }, (_, at) => createMarket({ seed: 1 + at, ...kind }));

/** One market can go either way, so the mean over markets must be two standard errors above 0. */
function expectGain(gains) {
  const mean = gains.reduce((sum, gain) => sum + gain) / gains.length;
  const variance = gains.reduce((sum, gain) => sum + (gain - mean) ** 2, 0) / (gains.length - 1);
  expect(mean).toBeGreaterThan(2 * Math.sqrt(variance / gains.length));
}

test('where new ads tend to be better, exploring earns more than the greedy choice', async () => {
  const play = await quickPlayer();
  const markets = marketsOf(16, { visits: 6000, usualRate: 0.05, improvement: 0.25 });
  expectGain(markets.map((market) => play(market, bySquareCb).clicks - play(market, greedily).clicks));
});

test('where new ads are like the old ones, the regret is below that of VW’s default', async (context) => {
  needs(context, 'vw');
  const play = await quickPlayer();
  const gains = [];
  for (const market of marketsOf(8, { visits: 2500, usualRate: 0.1 })) {
    const [vw] = await playVw(market, ['--epsilon 0.05']);
    gains.push(vw.regret - play(market, bySquareCb).regret);
  }
  expectGain(gains);
});
