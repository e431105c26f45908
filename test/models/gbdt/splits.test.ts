import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { importanceOf } from '../../../src/models/gbdt/forest/describe.js';
import { Predictors } from '../../../src/serving/predictors.js';
import { seededRandom } from '../../support/statistics.js';
import { fitInline, goesLeft, logLoss, mixedRows, recordsOf, scoresOf, sigmoid, sum } from './support.js';

const INPUT = { weight: 'w', numeric: ['a', 'b', 'rare'], categorical: ['c'] };

/** The textbook gradient and Hessian. */
function derivatives(loss, scores, label, chosen) {
  if (loss === 'squared') return [scores[0] - label, 1];
  const probability = loss === 'logistic' ? sigmoid(scores[0]) : Math.exp(scores[chosen]) / sum(scores, Math.exp);
  const factor = loss === 'logistic' ? 1 : scores.length / (scores.length - 1);
  return [probability - Number(label === (loss === 'logistic' ? 1 : chosen)), factor * probability * (1 - probability)];
}

/** Returns the value that minimises a leaf's objective, and twice the reduction in loss. */
function bestLeaf(rows, { l1, l2, maxLeafValue = Infinity }) {
  const g = sum(rows, (row) => row.g);
  const h = sum(rows, (row) => row.h) + l2;
  const value = -Math.sign(g) * Math.min(maxLeafValue, Math.max(0, Math.abs(g) - l1) / h);
  return { value, quality: -2 * (g * value + (h * value * value) / 2 + l1 * Math.abs(value)) };
}

function gainOf(rows, isLeft, model) {
  const sides = [rows.filter(isLeft), rows.filter((row) => !isLeft(row))];
  if (sides.some((side) => side.length < model.minLeafRows || sum(side, ({ h }) => h) < model.minLeafHessian)) return 0;
  return sum(sides, (side) => bestLeaf(side, model).quality) - bestLeaf(rows, model).quality;
}

/** Every threshold with missing values on either side, and every subset of the categories. */
function bruteForce(rows, model) {
  const questions = INPUT.numeric.flatMap((name) =>
    [...new Set(rows.map((row) => row[name]))].flatMap((threshold) =>
      [true, false].map((missingLeft) => (row) => (row[name] === undefined ? missingLeft : row[name] <= threshold)),
    ),
  );
  for (let subset = 0; subset < 32; subset++) questions.push(({ c }) => c && subset & (1 << 'vwxyz'.indexOf(c)));
  return Math.max(0, ...questions.map((isLeft) => gainOf(rows, isLeft, model)));
}

function smallCase(seed) {
  const random = seededRandom(seed);
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const loss = ['squared', 'logistic', 'softmax'][seed % 3];
  // With a minimum leaf size, the best subset of categories need not be a prefix or suffix of their ranking.
  const hasCategory = seed % 2 === 0;
  const model = {
    loss,
    rounds: 2,
    depth: 3,
    learningRate: 0.5,
    categorySmoothing: 0,
    growth: pick('level', 'leaf'),
    l1: pick(0, 0, 0.4),
    l2: pick(0, 0.1, 3),
    maxLeafValue: pick(undefined, 0.6),
    minGain: pick(0, 0.3),
    minLeafRows: hasCategory ? 1 : pick(1, 2, 4),
    minLeafHessian: hasCategory ? 0 : pick(0, 1.234),
    histogramBytes: pick(1024, 1 << 20),
  };
  const rows = Array.from({ length: 40 }, () => ({
    y: { squared: 10 * random() - 3, logistic: pick(0, 1), softmax: pick(0, 1, 2) }[loss],
    w: pick(1, 1, 0.5, 3),
    a: Math.floor(12 * random()) / 4 - 1,
    b: pick(undefined, -2.5, 0, 0.1, 7),
    rare: random() < 0.15 ? pick(-1, 1, 2) : undefined,
    c: hasCategory ? pick(undefined, ...'vwxyz') : undefined,
  }));
  return { model, rows };
}

test('every split and leaf equals a brute-force search, under each loss and penalty', async () => {
  const seen = { splits: 0, categories: 0, missingLeft: 0, refused: 0 };
  for (let seed = 1; seed <= 30; seed++) {
    const { model, rows } = smallCase(seed);
    const { forest } = await fitInline(rows, model, INPUT);
    for (const [index, tree] of forest.trees.entries()) {
      const chosen = index % forest.base.length;
      const check = (at, held, depth) => {
        const node = tree[at];
        const best = bruteForce(held, model);
        const place = `seed ${seed}, tree ${index}, node ${at}`;
        expect(node.rows, place).toBe(held.length);
        if (node.feature === undefined) {
          expect(node.value, place).toBeCloseTo(model.learningRate * bestLeaf(held, model).value, 6);
          if (depth < model.depth) expect(best, place).toBeLessThanOrEqual(model.minGain + 1e-7);
          if (depth < model.depth) seen.refused++;
          return;
        }
        const isLeft = (row) => goesLeft(forest, node, row);
        expect(gainOf(held, isLeft, model), place).toBeCloseTo(best, 7);
        expect(node.gain / best, place).toBeCloseTo(1, 4);
        expect(node.gain, place).toBeGreaterThan(model.minGain);
        seen.splits++;
        for (const kind of ['categories', 'missingLeft']) if (node[kind]) seen[kind]++;
        check(node.left, held.filter(isLeft), depth + 1);
        check(
          node.left + 1,
          held.filter((row) => !isLeft(row)),
          depth + 1,
        );
      };
      const withDerivatives = (row) => {
        const [g, h] = derivatives(model.loss, scoresOf(forest, row, index - chosen), row.y, chosen);
        return { ...row, g: row.w * g, h: row.w * h };
      };
      check(0, rows.map(withDerivatives), 0);
    }
  }
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(20);
});

const STEPS = { loss: 'squared', rounds: 1, learningRate: 1, l2: 0, minLeafRows: 1 };

test('missing values take the side that fits them, which need not be that of zero', async () => {
  for (const like of [0, 10]) {
    const rows = [-2, -1, 0, 1, 2, 3, undefined].map((a) => ({ a, y: a === undefined ? like : a > 1 ? 10 : 0 }));
    const { forest } = await fitInline(rows, { ...STEPS, depth: 1 }, { numeric: ['a'] });
    expect(rows.map((row) => scoresOf(forest, row)[0])).toEqual(rows.map(({ y }) => expect.closeTo(y, 5)));
  }
});

test('gains keep double precision, where single floats would see a tie', async () => {
  const rows = [0, 1, 1 + 1e-8, 2 + 2e-8].map((y, at) => ({ y, a: at >> 1, b: at & 1 }));
  const swapped = rows.map(({ y, a, b }) => ({ y, a: b, b: a }));
  const rootOf = async (some) => (await fitInline(some, { ...STEPS, depth: 1 }, INPUT)).forest.features[0].name;
  expect([await rootOf(rows), await rootOf(swapped)]).toEqual(['a', 'b']);
});

test('level-wise and leaf-wise growth both spend all their leaves on the best gains', async () => {
  const rows = [0, 1, 2, 4, 100, 200, 400, 800].map((y, a) => ({ y, a: a + 0.5 }));
  const groupsOf = async (growth, maxLeaves) => {
    const { forest } = await fitInline(rows, { ...STEPS, growth, maxLeaves }, INPUT);
    const scores = rows.map((row) => scoresOf(forest, row)[0]);
    return [...new Set(scores)].map((score) => scores.filter((one) => one === score).length);
  };
  // The root separates 400 and 800 from the rest. Splitting those two gains 80,000, and the best split of the rest
  // 29,304.
  expect(await groupsOf('level', 3)).toEqual([6, 1, 1]);
  expect(await groupsOf('leaf', 5)).toEqual([4, 1, 1, 1, 1]);
  // The third level has two nodes to split. Leaf-wise growth has taken none of the small gains.
  expect(await groupsOf('level', 6)).toEqual([3, 1, 1, 1, 1, 1]);
  const lopsided = [0, 1, 2, 3, 1000, 1100, 1300, 1700].map((y, a) => ({ y, a: a + 0.5 }));
  const depthOf = async (growth) => {
    const [tree] = (await fitInline(lopsided, { ...STEPS, growth, maxLeaves: 4 }, INPUT)).forest.trees;
    const below = (at) => (tree[at].left ? 1 + Math.max(below(tree[at].left), below(tree[at].left + 1)) : 0);
    return below(0);
  };
  expect([await depthOf('level'), await depthOf('leaf')]).toEqual([2, 3]);
});

test('a tree 39 levels deep takes 79 nodes', async () => {
  const rows = Array.from({ length: 40 }, (_, at) => ({ y: at + 1, [`f${at}`]: 0.5 }));
  const { forest } = await fitInline(rows, { ...STEPS, depth: 64 });
  expect(forest.trees[0]).toHaveLength(79);
  expect(importanceOf(forest).map(({ splits }) => splits)).toEqual(new Array(39).fill(1));
  expect(rows.map((row) => scoresOf(forest, row)[0])).toEqual(rows.map(({ y }) => expect.closeTo(y, 4)));
});

test('unsampled rows get the scores that a walk of the trees gives them', async () => {
  const rows = mixedRows(600);
  const { forest, rounds } = await fitInline(rows, { rounds: 6, rowSample: 0.4, minLeafRows: 5 }, { ignore: ['w'] });
  for (const [root] of forest.trees) expect(root.rows / rows.length).toBeCloseTo(0.4, 0.8);
  expect(new Set(forest.trees.map(([root]) => root.rows)).size).toBeGreaterThan(3);
  expect(rounds.at(-1).trainingLoss).toBeCloseTo(logLoss(forest, rows), 7);
});

test('categories past the 255 commonest are features of their own', async () => {
  const rows = Array.from({ length: 300 }, (_, at) =>
    new Array(at < 290 ? 12 : 11).fill({ c: `c${at}`, y: at === 295 ? 9 : 0 }),
  );
  const { forest } = await fitInline(rows.flat(), { ...STEPS, depth: 1 }, INPUT);
  expect(importanceOf(forest).map(({ name }) => name)).toEqual(['c=c295']);
});

test('an explanation gives the Shapley values of the definition', async () => {
  const rows = mixedRows(400);
  const model = await fitInline(rows, { rounds: 4, depth: 5, minLeafRows: 4 }, { ignore: ['w', 'tags', 'twin'] });
  const { forest } = model;
  const count = forest.features.length;
  const expected = (row, known) =>
    forest.base[0] +
    sum(forest.trees, (tree) => {
      const valueAt = (at) => {
        const node = tree[at];
        if (!node.left) return node.value;
        if (known & (1 << node.feature)) return valueAt(node.left + Number(!goesLeft(forest, node, row)));
        return sum([node.left, node.left + 1], (child) => (tree[child].rows / node.rows) * valueAt(child));
      };
      return valueAt(0);
    });
  const factorial = (n) => (n < 2 ? 1 : n * factorial(n - 1));
  const subsets = Array.from({ length: 2 ** count }, (_, known) => known);
  const asked = [...rows.slice(0, 6), { a: 3, colour: 'unheard of' }];
  const { results } = await (await new Predictors().load(model)).explain(recordsOf(asked));
  expect(count).toBe(4);
  for (const [at, row] of asked.entries()) {
    const { baseline, margin, contributions } = results[at];
    expect([baseline, margin]).toEqual(
      [expected(row, 0), scoresOf(forest, row)[0]].map((one) => expect.closeTo(one, 9)),
    );
    for (const [feature, { name, categories }] of forest.features.entries()) {
      const value = sum(subsets, (known) => {
        const size = known.toString(2).replaceAll('0', '').length;
        const weight = (factorial(size) * factorial(count - size - 1)) / factorial(count);
        return weight * (expected(row, known | (1 << feature)) - expected(row, known));
      });
      const shown = row[name] === undefined ? `${name} (missing)` : categories ? `${name}=${row[name]}` : name;
      expect(contributions.find((one) => one.feature === shown).contribution).toBeCloseTo(value, 9);
    }
  }
});
