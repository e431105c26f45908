// Compares the regret of exploration with that of the greedy choice and of Vowpal Wabbit, in the same simulated markets.
import { createPipeline } from 'freshet';
import { createMarket, playFreshet, playVw } from '../extensions/decisions/market.mjs';
import { printTable, progress, rounds, verdict } from './measure.mjs';

const MARKETS = {
  'rare clicks': { visits: 20_000, usualRate: 0.02 },
  'frequent clicks': { visits: 20_000, usualRate: 0.1 },
  'improving ads': { visits: 6000, usualRate: 0.05, improvement: 0.25 },
};
const EXPLORATIONS = {
  squarecb: { type: 'squarecb' },
  'epsilon 0.05': { type: 'epsilon', epsilon: 0.05 },
  greedy: { type: 'epsilon', epsilon: 0 },
};
const VW_SETTINGS = [
  '--epsilon 0.05',
  '--epsilon 0.1 -l 0.05',
  '--squarecb',
  '--squarecb -l 0.05',
  '--squarecb --gamma_scale 3',
  '--squarecb --gamma_scale 30',
];

/** Returns each learner's mean regret over several markets. */
async function regretsIn(kind) {
  const seeds = rounds(4);
  const regrets = new Map();
  const add = (learner, { regret }) => regrets.set(learner, (regrets.get(learner) ?? 0) + regret / seeds);
  for (let seed = 1; seed <= seeds; seed++) {
    progress(`market ${seed}, with ${kind}`);
    const market = createMarket({ seed, ...MARKETS[kind] });
    for (const [name, explore] of Object.entries(EXPLORATIONS))
      add(name, await playFreshet(createPipeline, market, explore));
    for (const [index, score] of (await playVw(market, VW_SETTINGS)).entries()) add(`VW ${VW_SETTINGS[index]}`, score);
  }
  return regrets;
}

export async function decisions() {
  const columns = [];
  for (const kind of Object.keys(MARKETS)) columns.push(await regretsIn(kind));
  const rivals = ['greedy', ...VW_SETTINGS.map((flags) => `VW ${flags}`)];
  const isLeast = (regrets) => rivals.every((rival) => regrets.get('squarecb') < regrets.get(rival));
  printTable(
    ['regret, in clicks', ...Object.keys(MARKETS)],
    [
      ...[...columns[0].keys()].map((learner) => [
        learner,
        ...columns.map((regrets) => regrets.get(learner).toFixed(0)),
      ]),
      ['target for squarecb', ...columns.map((regrets) => verdict('below greedy and VW', isLeast(regrets)))],
    ],
  );
}
