import { expect, test } from 'vitest';
import { OffPolicyEstimator } from '../../../src/extensions/decisions/off-policy/estimator.js';
import { meanWithInterval, PowerSums } from '../../../src/extensions/decisions/off-policy/intervals.js';
import { IS_SOAK } from '../../support/soak.js';
import { seededRandom } from '../../support/statistics.js';

function figuresOf(observations) {
  const estimator = new OffPolicyEstimator();
  for (const observation of observations) estimator.add({ wasRandom: true, expected: 0.5, ...observation });
  return estimator.figures();
}

const times = (count, observation) => new Array(count).fill(observation);

test('the estimates are those of the formulas', () => {
  const figures = figuresOf([
    ...times(120, { isMatch: true, chance: 0.5, reward: 1 }),
    ...times(80, { isMatch: true, chance: 0.5, reward: 0 }),
    ...times(10, { isMatch: true, chance: 0.25, reward: 1 }),
    ...times(30, { isMatch: true, chance: 0.25, reward: 0 }),
    ...times(260, { isMatch: false, chance: 0.5, reward: 0 }),
  ]);
  expect(figures).toMatchObject({ decisions: 500, matches: 240, effectiveSamples: Math.round(560 ** 2 / 1440) });
  expect(figures.logged.value).toBeCloseTo(130 / 500, 12);
  expect(figures.snips.value).toBeCloseTo((120 * 2 + 10 * 4) / (200 * 2 + 40 * 4), 12);
  expect(figures.doublyRobust.value).toBeCloseTo(0.5 + (120 - 80 + 10 * 2 - 30 * 2) / 500, 12);
  expect(figures.difference.value).toBeCloseTo(0.5 - 130 / 500, 12);
});

test('without weights, the interval of a rate is close to Clopper and Pearson’s', () => {
  const terms = new PowerSums();
  for (let row = 0; row < 1000; row++) terms.add(Number(row < 10));
  const { low, high } = meanWithInterval(terms);
  expect(Math.abs(low - 0.00481)).toBeLessThan(0.0003);
  expect(Math.abs(high - 0.01831)).toBeLessThan(0.0001);
});

test('it says why a log cannot tell, and then gives no estimate', () => {
  const agreeing = [
    ...times(500, { isMatch: true, chance: 1, reward: 0 }),
    ...times(50, { isMatch: true, chance: 1, reward: 1 }),
  ];
  const greedy = agreeing.map((observation) => ({ ...observation, wasRandom: false }));
  const unreachable = times(50, { isMatch: false, chance: 0, reward: 0, wasRandom: false });
  const rare = [
    ...times(20, { isMatch: true, chance: 0.01, reward: 1 }),
    ...times(1980, { isMatch: false, chance: 0.01, reward: 0 }),
  ];
  const cases = [
    ['no_decisions', []],
    ['no_exploration', [...greedy, ...unreachable]],
    ['no_support', [...agreeing, ...unreachable]],
    ['too_few_samples', rare],
    // None of the heavy weights was drawn, so the drawn ones alone would look even.
    ['too_few_samples', [...agreeing, ...times(200, { isMatch: false, chance: 0.001, reward: 0 })]],
    ['too_few_samples', times(500, { isMatch: true, chance: 1, reward: 0 })],
    ['wrong_probabilities', agreeing.map((observation) => ({ ...observation, chance: 0.5 }))],
  ];
  for (const [code, observations] of cases) {
    const { cannotTell, snips, doublyRobust } = figuresOf(observations);
    expect([cannotTell?.code, snips, doublyRobust]).toEqual([code, undefined, undefined]);
  }
  expect(figuresOf(greedy).snips.value).toBeCloseTo(50 / 550, 12);
});

/** The model agrees with the logging policy's favourite in a share of the decisions, and otherwise needs its exploration. */
const WORLDS = {
  'uniform logging': { decisions: 2000, agrees: 0.5, chances: [0.2, 0.2], rates: [0.2, 0.3] },
  'rare clicks under heavy weights': { decisions: 8000, agrees: 0.7, chances: [0.955, 0.005], rates: [0.05, 0.08] },
  'a worse model': { decisions: 5000, agrees: 0.5, chances: [0.9, 0.02], rates: [0.3, 0.03] },
  'amounts of money': { decisions: 5000, agrees: 0.5, chances: [0.8, 0.05], rates: [0.1, 0.15], hasAmounts: true },
};
const SEEDS = IS_SOAK ? 4000 : 100;

function simulate({ decisions, agrees, chances, rates, hasAmounts }, random) {
  const estimator = new OffPolicyEstimator();
  for (let decision = 0; decision < decisions; decision++) {
    const kind = random() < agrees ? 0 : 1;
    const isMatch = random() < chances[kind];
    // Every other candidate has the rate of the logging policy's favourite.
    const isClicked = random() < (isMatch ? rates[kind] : rates[0]);
    const reward = isClicked ? (hasAmounts ? -Math.log(random()) : 1) : 0;
    // The model's predictions are wrong, which the doubly robust estimate must correct.
    estimator.add({ reward, isMatch, chance: chances[kind], wasRandom: true, expected: 1.5 * rates[kind] });
  }
  return estimator.figures();
}

test.each(Object.entries(WORLDS))('the intervals cover the truth at their rate: %s', (name, world) => {
  const { agrees, chances, rates } = world;
  const value = agrees * rates[0] + (1 - agrees) * rates[1];
  const logged = rates[0] + (1 - agrees) * chances[1] * (rates[1] - rates[0]);
  const random = seededRandom(17);
  const told = Array.from({ length: SEEDS }, () => simulate(world, random)).filter(({ cannotTell }) => !cannotTell);
  expect(told.length).toBeGreaterThan(SEEDS / 2);
  const margin = 3 * Math.sqrt((0.95 * 0.05) / told.length);
  for (const [figure, truth] of Object.entries({
    logged,
    snips: value,
    doublyRobust: value,
    difference: value - logged,
  })) {
    const estimates = told.map((figures) => figures[figure]);
    const coverage = estimates.filter(({ low, high }) => low <= truth && truth <= high).length / told.length;
    if (IS_SOAK) console.log(`${name}, ${figure}: covered ${(100 * coverage).toFixed(1)}% of ${told.length}`);
    expect(coverage, figure).toBeGreaterThan(0.95 - margin);
    // An interval that is merely wide would cover too.
    const error = Math.sqrt(estimates.reduce((sum, estimate) => sum + (estimate.value - truth) ** 2, 0) / told.length);
    const width = estimates.reduce((sum, { low, high }) => sum + high - low, 0) / told.length;
    expect(width / (2 * 1.96 * error), figure).toBeLessThan(1.6);
  }
});
