import fc from 'fast-check';
import { expect, test } from 'vitest';
import { chancesOf, draw } from '../../../src/extensions/decisions/choosing/exploration.js';

function ranked(predictions, { examples = 100, loss = 'logistic', scale = 1, uncertainties = [] } = {}) {
  const ranking = [...predictions.keys()].sort((a, b) => predictions[b] - predictions[a]);
  return { predictions, ranking, uncertainties, predictor: { examples, spec: { loss, target: { center: 0, scale } } } };
}

const closeTo = (values) => values.map((value) => expect.closeTo(value, 12));

test('the chances are those of the formulas, and ties for the best share theirs', () => {
  const model = ranked([0.2, 0.5, 0.4, 0.1]);
  expect(chancesOf(undefined, model)).toEqual([0, 1, 0, 0]);
  expect(chancesOf({ type: 'epsilon', epsilon: 0.2 }, model)).toEqual(closeTo([0.05, 0.85, 0.05, 0.05]));
  expect(chancesOf({ type: 'epsilon' }, ranked([0.5, 0.1, 0.5, 0.1, 0]))).toEqual(
    closeTo([0.485, 0.01, 0.485, 0.01, 0.01]),
  );
  const byGamma = (gamma) => {
    const [a, c, d] = [0.3, 0.1, 0.4].map((gap) => 1 / (4 + gamma * gap));
    return closeTo([a, 1 - a - c - d, c, d]);
  };
  expect(chancesOf({ type: 'squarecb', gamma: 10 }, model)).toEqual(byGamma(10));
  // 4 × √(4 × 100) / √(0.5 × 0.5)
  expect(chancesOf({ type: 'squarecb' }, model)).toEqual(byGamma(160));
});

test('by default, squarecb gives an uncertain candidate the benefit of the doubt', () => {
  const model = ranked([0.5, 0.2, 0.2, 0.4], { uncertainties: [3, 3, 30, 4] });
  const hope = 1 / (1 + 4 * Math.exp(-0.75));
  expect(chancesOf({ type: 'squarecb' }, model).slice(1)).toEqual(
    closeTo([1 / (4 + 160 * 0.3), 1 / (4 + 160 * (0.5 - hope)), 1 / 4]),
  );
  expect(chancesOf({ type: 'squarecb', gamma: 160 }, model)[2]).toBeCloseTo(1 / (4 + 160 * 0.3), 12);
});

test('squarecb explores alike in any unit of money', () => {
  const inEuros = chancesOf({ type: 'squarecb' }, ranked([1, 1.5, 0.2], { loss: 'squared', scale: 4 }));
  const inCents = chancesOf({ type: 'squarecb' }, ranked([100, 150, 20], { loss: 'squared', scale: 400 }));
  expect(inCents).toEqual(closeTo(inEuros));
});

test('every candidate has a chance, the chances sum to 1, and a better prediction never has less', () => {
  const predictions = fc.array(fc.oneof(fc.constantFrom(0, 0.5, 1), fc.double({ min: 0, max: 1, noNaN: true })), {
    minLength: 1,
  });
  const property = fc.property(
    predictions,
    fc.constantFrom('epsilon', 'squarecb'),
    fc.nat(),
    (list, type, examples) => {
      const model = ranked(list, { examples });
      const chances = chancesOf({ type }, model);
      expect(chances.reduce((sum, chance) => sum + chance)).toBeCloseTo(1, 10);
      const inOrder = model.ranking.map((candidate) => chances[candidate]);
      expect(inOrder.every((chance, place) => chance > 0 && chance <= (inOrder[place - 1] ?? 1) + 1e-12)).toBe(true);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('consecutive ids draw each candidate at its chance, in any order, and independently for two models', () => {
  const chances = [0.1, 0.6, 0.3];
  const counts = [0, 0, 0];
  let agreements = 0;
  let movedByOrder = 0;
  for (let id = 0; id < 10_000; id++) {
    const choice = draw(chances, [1, 2, 0], 'ads', String(id));
    counts[choice]++;
    if (draw(chances.toReversed(), [1, 0, 2], 'ads', String(id)) !== 2 - choice) movedByOrder++;
    if (draw(chances, [1, 2, 0], 'prices', String(id)) === choice) agreements++;
  }
  for (const [candidate, chance] of chances.entries())
    expect(Math.abs(counts[candidate] - 10_000 * chance)).toBeLessThan(170);
  expect(movedByOrder).toBe(0);
  expect(Math.abs(agreements - 4600)).toBeLessThan(170);
});
