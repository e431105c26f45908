import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Breakdown } from '../../../src/learning/evaluation/breakdown.js';
import { ScoreHistogram } from '../../../src/learning/evaluation/histogram.js';
import { RollingBreakdown } from '../../../src/learning/evaluation/rolling-breakdown.js';
import { keyOfScore } from '../../../src/learning/evaluation/score-keys.js';
import { doubtAbout } from '../../../src/learning/evaluation/verdict.js';
import { checkedAnnotations } from '../../../src/parameter-server/shard/breakdown.js';
import { batchesOf, evaluate, examplesOf, PLAN, sigmoid } from './support.js';

const withRival = (rows) => rows.map((row) => ({ ...row, baseline: sigmoid(row.rival) }));

test('keys keep the order of scores of any scale', () => {
  const score = fc.oneof(
    fc.double({ min: -1e30, max: 1e30, noNaN: true }),
    fc.double({ min: 0.4, max: 1.1, noNaN: true }),
  );
  const keepsOrder = (a, b) =>
    keyOfScore(Math.min(a, b)) <= keyOfScore(Math.max(a, b)) && keyOfScore(a) === (keyOfScore(a) | 0) + 0;
  fc.assert(fc.property(score, score, keepsOrder), { seed: 1, numRuns: 2000 });
});

test('a histogram stays within its bins and keeps every weight in place, through merging and saving', () => {
  const items = fc.array(fc.tuple(fc.integer(), fc.integer({ min: 0, max: 1 }), fc.integer({ min: 0, max: 3 })), {
    maxLength: 200,
    size: 'max',
  });
  const keepsWeights = (first, second) => {
    const [a, b, sum] = [first, second, []].map((list) => {
      const histogram = new ScoreHistogram(16);
      for (const item of list) histogram.add(...item);
      return histogram;
    });
    sum.addSaved(a.save());
    sum.merge(b);
    const bins = sum.bins((key) => key);
    const all = [...first, ...second];
    const weightIn = ({ low, high }, wanted) =>
      all.reduce(
        (total, [key, label, weight]) => total + (key >= low && key <= high && label === wanted ? weight : 0),
        0,
      );
    expect(bins.length).toBeLessThanOrEqual(16);
    expect(bins.map((bin) => [bin.negatives, bin.positives])).toEqual(
      bins.map((bin) => [weightIn(bin, 0), weightIn(bin, 1)]),
    );
    expect(bins.reduce((total, bin) => total + bin.negatives + bin.positives, 0)).toBe(
      all.reduce((total, item) => total + item[2], 0),
    );
  };
  fc.assert(fc.property(items, items, keepsWeights), { seed: 1, numRuns: 50 });
});

test('the top shares and the curve of four examples are those worked by hand', () => {
  const rows = [0.9, 0.7, 0.37, 0.1].map((baseline, at) => ({ baseline, margin: 0, label: 1 - (at % 2), weight: 1 }));
  const { baseline, comparedCurves } = evaluate(rows, { by: [], top: [0.75] });
  expect(baseline.top).toEqual([{ share: 0.75, precision: 2 / 3, recall: 1, threshold: 0.37 }]);
  expect(baseline.averagePrecision).toBeCloseTo((1 + 2 / 3) / 2, 12);
  expect(comparedCurves.baseline.precisionRecall).toEqual([
    [0, 1],
    [0.5, 1],
    [1, 2 / 3],
  ]);
  // The model ties all four, so any share of them has the overall rate.
  expect(baseline.model.top[0]).toMatchObject({ precision: 0.5, recall: 0.75 });
});

test('the intervals tell a better model from an equal one', () => {
  const rows = examplesOf(10_000, -1);
  const { difference, aucDifference, logloss, model } = evaluate(withRival(rows)).baseline;
  expect(difference.mean).toBeCloseTo(model.logloss - logloss, 10);
  expect([difference.high < 0, aucDifference.low > 0]).toEqual([true, true]);

  const others = examplesOf(10_000, -1, 2);
  const equals = withRival(rows).map((row, at) => ({
    ...row,
    margin: row.margin + others[at].rival - others[at].margin,
  }));
  const even = evaluate(equals).baseline;
  for (const { low, high } of [even.difference, even.aucDifference]) expect([low < 0, high > 0]).toEqual([true, true]);
});

test('a stray score is left out, and a rule’s decisions and a hinge model are only ranked', () => {
  const rows = withRival(examplesOf(11_000, -1));
  const strays = [-1, Number.POSITIVE_INFINITY, 1e300].map((baseline) => ({ ...rows[0], baseline }));
  expect(evaluate([...rows, ...strays]).baseline).toEqual({ ...evaluate(rows).baseline, missing: 3 });
  const few = rows.slice(0, 500);
  const decisions = few.map((row) => ({ ...row, baseline: Math.round(row.baseline) }));
  for (const { baseline } of [evaluate(decisions), evaluate(few, {}, 'hinge')]) {
    expect(baseline.auc).toBeGreaterThan(0.6);
    expect([baseline.logloss, baseline.hinge, baseline.difference]).toEqual([undefined, undefined, undefined]);
  }
});

test.for([-1, 999])('a frequent marker %d among probabilities counts as no score', (marker) => {
  const rows = withRival(examplesOf(2000, -1));
  const marked = rows.slice(0, 200).map((row) => ({ ...row, baseline: marker }));
  expect(evaluate([...rows, ...marked]).baseline).toEqual({ ...evaluate(rows).baseline, missing: 200 });
});

test('every example that ties with the last of a top share reaches its threshold', () => {
  const reachesThreshold = (tied) => {
    const rows = examplesOf(100, 0).map((row, at) => ({ ...row, weight: 1, baseline: at < 30 ? tied : 0.01 }));
    const [{ threshold }] = evaluate(rows, { by: [], top: [0.1] }).baseline.top;
    expect(rows.filter(({ baseline }) => baseline >= threshold)).toHaveLength(30);
  };
  fc.assert(fc.property(fc.double({ min: 0.02, max: 1, noNaN: true }), reachesThreshold), { seed: 1, numRuns: 200 });
});

test.for([
  ['ranks well', (row) => sigmoid(row.rival), /^$/],
  ['is reversed', (row) => sigmoid(-row.rival), /worse than chance/],
  ['is constant', () => 0.3, /does not rank at all/],
])('a baseline that %s is doubted only if it looks misread', ([, scoreOf, doubt]) => {
  const { baseline } = evaluate(examplesOf(1000, -1).map((row) => ({ ...row, baseline: scoreOf(row) })));
  expect(doubtAbout(baseline) ?? '').toMatch(doubt);
});

test('the commonest of thousands of similar values keeps all its examples', () => {
  const rows = examplesOf(9000, 0).map((row, at) => ({ ...row, value: `shop${at < 8990 ? at % 3000 : 2500}` }));
  expect(evaluate(rows, { maxValues: 1 }).segments.value.shop2500.examples).toBe(13);
});

test('a value that becomes common after thousands of others still gets exact figures', () => {
  const rows = examplesOf(13_000, 0).map((row, at) => ({ ...row, value: at < 12_000 ? `id${at}` : '__proto__' }));
  const segments = Object.entries(evaluate(rows, { maxValues: 1 }).segments.value);
  expect(segments.map(([value, { examples }]) => [value, examples])).toEqual([
    ['__proto__', 1000],
    ['(other)', 12_000],
  ]);
});

test('the rolling figures are those of the latest rows, and a saved comparison carries on', () => {
  const rows = withRival(examplesOf(5000, -1));
  const rolling = new RollingBreakdown('logistic', PLAN, 2000);
  let cumulative = new Breakdown('logistic', PLAN);
  for (const batch of batchesOf(rows, 200)) {
    rolling.add(...batch);
    cumulative = new Breakdown('logistic', PLAN, JSON.parse(JSON.stringify(cumulative.baseline.save())));
    cumulative.add(...batch);
  }
  const latest = evaluate(rows.slice(-2000));
  expect(rolling.figures().baseline.auc).toBeCloseTo(latest.baseline.auc, 10);
  expect(rolling.figures().baseline.difference.high).toBeCloseTo(latest.baseline.difference.high, 10);
  expect(rolling.figures().segments.value.v3.auc).toBeCloseTo(latest.segments.value.v3.auc, 3);
  expect(cumulative.figures().baseline).toEqual(evaluate(rows).baseline);
});

test.for([
  [{ rows: 2, segments: [] }, /annotations and scores differ/],
  [{ rows: 1, baselines: new Uint8Array(4), segments: [] }, /baseline’s scores and the rows differ/],
  [{ rows: 1, segments: [{ column: 'a', values: ['x'], codes: Uint8Array.of(1, 0, 0, 0) }] }, /out of range/],
])('a shard refuses annotations that do not fit their rows', ([batch, message]) => {
  expect(() => checkedAnnotations({ scores: new Uint8Array(12), annotations: { batches: [batch] } })).toThrow(message);
});
