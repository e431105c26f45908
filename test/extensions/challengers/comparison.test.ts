import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { PromotionController, winnerOf } from '../../../src/extensions/challengers/promotion-controller.js';
import { LossComparison } from '../../../src/learning/evaluation/comparison.js';
import { scratch } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { seededRandom } from '../../support/statistics.js';
import { learn, QUIET } from '../../training/synchronisation/support.js';
import { arena, twinColumns } from './support.js';

const SEEDS = IS_SOAK ? 20 : 2;

const logit = (rate) => Math.log(rate / (1 - rate));
const scores = (...rows) => Float32Array.from(rows.flat());

test('the difference is that of the weighted losses, over the rows that both have read', () => {
  const clicks = new LossComparison('logistic');
  clicks.add(
    scores([logit(0.8), 1, 1], [logit(0.4), 0, 3], [0, Number.NaN, 0], [0, Number.NaN, 1]),
    scores([logit(0.5), 1, 1], [logit(0.2), 0, 3], [0, 1, 1], [0, Number.NaN, 1]),
  );
  const mean = (Math.log(0.5 / 0.8) + 3 * Math.log(0.8 / 0.6)) / 4;
  expect(clicks.difference(0.05)).toMatchObject({ examples: 2, unpaired: 1, mean: expect.closeTo(mean, 6) });
  expect(new LossComparison('logistic', clicks.save()).difference(0.05)).toEqual(clicks.difference(0.05));
  for (const [loss, expected] of [
    ['squared', 2.25 - 0.25],
    ['hinge', 1.5 - 0.5],
    ['squaredHinge', 1],
    ['softmax', -1],
  ]) {
    const comparison = new LossComparison(loss);
    comparison.add(scores([-0.5, 1, 1]), scores([0.5, 1, 1]));
    expect(comparison.difference(0.05).mean, loss).toBe(expected);
  }
  expect(new LossComparison('logistic').difference(0.05)).toEqual({ examples: 0, unpaired: 0 });
});

test.each([
  ['common clicks', 0.3, 0.2, 0.45],
  // Until the first click, the lower prediction leads on every single example.
  ['rare clicks', 0.002, 0.0005, 0.004],
])('with %s the interval holds at every look, where a plain one does not', (_, rate, ours, theirs) => {
  const RUNS = 200;
  const LOOKS = 100;
  const ROWS = 20;
  const RISK = 0.1;
  const gapOn = (label) => (label ? Math.log(theirs / ours) : Math.log((1 - theirs) / (1 - ours)));
  const truth = rate * gapOn(1) + (1 - rate) * gapOn(0);
  const random = seededRandom(1);
  const [challenger, champion] = [ours, theirs].map((one) => scores(...Array(ROWS).fill([logit(one), 0, 1])));
  const misses = { sequence: 0, plain: 0 };
  for (let run = 0; run < RUNS; run++) {
    const comparison = new LossComparison('logistic');
    const missed = new Set();
    for (let look = 1, clicks = 0; look <= LOOKS; look++) {
      for (let at = 1; at < champion.length; at += 3) {
        champion[at] = Number(random() < rate);
        challenger[at] = champion[at];
        clicks += champion[at];
      }
      comparison.add(challenger, champion);
      const { examples, mean, low, high } = comparison.difference(RISK);
      const error = Math.abs(gapOn(1) - gapOn(0)) * Math.sqrt((clicks * (examples - clicks)) / examples ** 3);
      if (!(low <= truth && truth <= high)) missed.add('sequence');
      if (Math.abs(mean - truth) > 1.645 * error) missed.add('plain');
      if (look === LOOKS && rate > 0.1) expect(high - low).toBeLessThan(3 * 2 * 1.645 * error);
    }
    for (const kind of missed) misses[kind]++;
  }
  expect(misses.sequence).toBeLessThanOrEqual(RISK * RUNS);
  expect(misses.plain).toBeGreaterThan(3 * RISK * RUNS);
});

test('a lead counts only past the least gain and the fewest examples, and where nearly all rows were read', () => {
  const winner = (...differences) =>
    winnerOf(
      differences.map((difference, name) => ({ name, difference: { examples: 1000, unpaired: 0, ...difference } })),
      { minGain: 0.01, minExamples: 1000 },
    )?.name;
  expect(winner({ high: -0.02 }, { high: -0.03 }, { high: 0.1 })).toBe(1);
  expect(winner({ high: -0.005 }, {}, { high: -1, examples: 999 }, { high: -1, unpaired: 11 })).toBeUndefined();
});

/** Real learners, compared after every batch. The champion reads column a and not b. */
async function isPromoted(file, ignore) {
  const { shards, cluster, standings } = await arena(1);
  const promotion = { automatic: true, minGain: 0, minExamples: 1 };
  const settings = {
    source: { files: [file] },
    input: { ignore: ['b'] },
    model: { names: 0 },
    challengers: { rival: { input: { ignore } } },
    training: { workers: 1, batchSize: 400, slowStart: false },
  };
  const controller = new PromotionController(cluster, promotion, QUIET);
  let evaluated: Promise<unknown> = Promise.resolve();
  const seen = new Set();
  const evaluate = async () => {
    const { rival } = await standings();
    seen.add(rival.examples);
    await controller.conclude(true);
  };
  const onOutcome = () => {
    evaluated = evaluated.then(evaluate);
  };
  await learn(settings, { shards, onOutcome });
  await evaluated;
  expect(seen.size).toBeGreaterThan(10);
  return cluster.championState.term > 0;
}

test(`over ${SEEDS} seeds a better challenger is promoted nine times in ten, and an equal one at most once in ten`, {
  timeout: 300_000,
}, async () => {
  const folder = scratch();
  const promotions = { better: 0, equal: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const file = folder('clicks.csv', twinColumns(seed, 12_000));
    promotions.better += Number(await isPromoted(file, []));
    promotions.equal += Number(await isPromoted(file, ['a']));
  }
  console.log(`Promotions in ${SEEDS} seeds: ${JSON.stringify(promotions)}`);
  expect(promotions.better).toBeGreaterThanOrEqual(0.9 * SEEDS);
  expect(promotions.equal).toBeLessThanOrEqual(0.1 * SEEDS);
});
