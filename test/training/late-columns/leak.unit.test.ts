import fc from 'fast-check';
import { expect, test } from 'vitest';
import { aucOf } from '../../../src/training/late-columns/association.js';
import { addTo, ColumnEvidence, classOf } from '../../../src/training/late-columns/evidence.js';
import { judge } from '../../../src/training/late-columns/leak.js';
import { drawsOf, dwell } from './support.js';

const LOGISTIC = { loss: 'logistic' };
const SQUARED = { loss: 'squared' };
const SOFTMAX = { loss: 'softmax', classes: ['a', 'b', 'c', 'd'] };

const clicks = (rate) => [LOGISTIC, ({ flip }) => flip(rate)];
const AMOUNTS = [SQUARED, ({ normal }) => 100 * Math.exp(normal())];
const MOSTLY_ZERO = [SQUARED, ({ flip, uniform }) => flip(0.1) * (1 + 50 * uniform())];
const CLASSES = [SOFTMAX, ({ uniform }) => Math.floor(4 * uniform())];

/** Returns the verdict after every 50 examples, as a slow topic would get them. */
function verdictsOn([spec, drawLabel], drawValue, count, seed = 1) {
  const draws = drawsOf(seed);
  const examples = new Map();
  const evidence = new ColumnEvidence('late', spec, examples);
  const verdicts = [];
  for (let n = 1; n <= count; n++) {
    const label = drawLabel(draws);
    const value = drawValue({ ...draws, n, label, click: label });
    if (value !== undefined) evidence.add([String(value)], label);
    addTo(examples, classOf(label, spec));
    if (n % 50 === 0 && evidence.values > 0) verdicts.push(judge(evidence, false).is);
  }
  return verdicts;
}

test.each([
  ['0 without a click', clicks(0.2), dwell, 300],
  ['the same, with rare clicks', clicks(0.003), dwell, 6000],
  ['small without a click', clicks(0.2), (row) => dwell(row) + 600 * row.uniform(), 600],
  ['an id that only clicks have', clicks(0.2), ({ click, n }) => (click ? `c${n}` : undefined), 300],
  ['the same, with rare clicks', clicks(0.003), ({ click, n }) => (click ? `c${n}` : undefined), 6000],
  ['a reason that only the others have', clicks(0.2), ({ click }) => (click ? undefined : 'left'), 300],
  ['a word for each label', clicks(0.5), ({ click }) => (click ? 'won' : 'lost'), 300],
  ['a value for a tenth of the clicks', clicks(0.3), (row) => (row.click && row.flip(0.1) ? row.n : undefined), 5000],
  ['a default, which a third of the clicks leave', clicks(0.3), (row) => row.flip(0.3) * dwell(row), 2000],
  ['a leak from a tenth of the producers', clicks(0.3), (row) => (row.flip(0.1) ? dwell(row) : undefined), 3000],
  ['the amount with tax', AMOUNTS, ({ label }) => (1.2 * label).toFixed(2), 100],
  ['the logarithm of the amount', AMOUNTS, ({ label, normal }) => Math.log(label) + 0.01 * normal(), 100],
  ['an order id, if there is an amount', MOSTLY_ZERO, ({ label, n }) => (label ? `o${n}` : undefined), 400],
  ['a name for each class', CLASSES, ({ label }) => `name${label}`, 300],
  ['a value for one class', CLASSES, ({ label, n }) => (label === 2 ? n : undefined), 600],
])('a leak is found, and is never cleared before: %s', (_, labels, value, count) => {
  const verdicts = verdictsOn(labels, value, count);
  expect(verdicts.at(-1)).toBe('leak');
  expect(verdicts).not.toContain('clear');
});

test.each([
  ['a flag that is right 95% of the time', clicks(0.5), ({ click, flip }) => (flip(0.95) ? click : 1 - click)],
  ['a score with AUC 0.96', clicks(0.2), ({ click, normal }) => normal() + 2.5 * click],
  ['the same, with rare clicks', clicks(0.02), ({ click, normal }) => normal() + 2.5 * click],
  ['a value that mostly clicks have', clicks(0.3), ({ click, flip }) => (flip(click ? 0.6 : 0.03) ? 'x' : undefined)],
  ['a flag that rules a click out', clicks(0.3), ({ click, flip }) => (!click && flip(0.3) ? 'bot' : undefined)],
  ['a unique id', clicks(0.3), ({ n }) => `id${n}`],
  ['an estimate with R² 0.98', AMOUNTS, ({ label, normal }) => Math.log(label) + 0.14 * normal()],
  ['a hint at the class', CLASSES, ({ label, flip, n }) => (flip(0.85) ? label : n % 4)],
])('an honest feature is cleared, and is never taken for a leak: %s', (_, labels, value) => {
  for (let seed = 1; seed <= 5; seed++) {
    const verdicts = verdictsOn(labels, value, 1500, seed);
    expect(verdicts.at(-1), `seed ${seed}`).toBe('clear');
    expect(verdicts, `seed ${seed}`).not.toContain('leak');
  }
});

test('a few examples prove nothing, and neither do labels that are all alike', () => {
  expect(verdictsOn(clicks(0.5), dwell, 150)).toEqual(['suspect', 'suspect', 'suspect']);
  expect(new Set(verdictsOn(clicks(0), ({ n }) => n, 500))).toEqual(new Set(['unknown']));
  expect(verdictsOn(clicks(1), ({ n }) => n, 500)).not.toContain('leak');
});

test('the AUC is the share of pairs that are in order', () => {
  const rows = fc.array(fc.record({ score: fc.integer({ min: 0, max: 5 }), isPositive: fc.boolean() }));
  fc.assert(
    fc.property(rows, (all) => {
      const pairs = all
        .filter(({ isPositive }) => isPositive)
        .flatMap((a) => all.filter(({ isPositive }) => !isPositive).map((b) => (Math.sign(a.score - b.score) + 1) / 2));
      const groups = all.map(({ score, isPositive }) => ({ score, positives: +isPositive, negatives: +!isPositive }));
      expect(aucOf(groups)).toBe(pairs.reduce((sum, points) => sum + points, 0) / pairs.length);
    }),
    { seed: 1 },
  );
});
