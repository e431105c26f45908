// What a cluster must hold after the chaos test, computed from the generated records alone.
import { expect } from 'vitest';
import { servedHistory } from '../../extensions/history/support.js';
import { jsonLines, offlineJoin, sum } from '../../extensions/label-join/support.js';
import { succeed, train, until, weightsOf } from '../../support/cli.js';
import { INPUT } from './cluster.js';
import { ADS, LEARN_AFTER, SITES, timeOf, trueRate, WAIT } from './traffic.js';

/** After every example of any run. */
const LATER = timeOf(1_000_000);

const firstFew = (list) => list.slice(0, 100);
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

/** The examples that were sent, with their complete and early labels, and their places in their visits. */
export function truthOf({ examples, outcomes, sent }) {
  const all = examples.slice(0, sent);
  const labels = offlineJoin(all, outcomes, WAIT);
  const earlyLabels = offlineJoin(all, outcomes, LEARN_AFTER);
  const steps = new Map();
  return all.map((example, row) => {
    const step = steps.get(example.visit) ?? 0;
    steps.set(example.visit, step + 1);
    return { ...example, step, twin: `${example.id}-${step}`, label: labels[row], earlyLabel: earlyLabels[row] };
  });
}

/** How many of these examples have each feature, by its name. */
function featureCounts(examples) {
  const counts = new Map([['(bias)', examples.length]]);
  for (const example of examples) {
    for (const name of INPUT.categorical.map((column) => `${column}=${example[column]}`))
      counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return counts;
}

export async function expectExactHistory(url, truth) {
  const cards = [...new Set(truth.map(({ card }) => card))];
  // A label counts for the rate once its window has closed.
  const ts = timeOf(truth.length) + 3 * WAIT;
  const instances = cards.map((card) => ({ card, ts }));
  const served = await until('an answer', () => servedHistory(url, instances));
  const expected = cards.map((card) => {
    const own = truth.filter((example) => example.card === card);
    const [spent, positives] = ['amount', 'label'].map((column) => sum(own.map((example) => example[column])));
    return { uses: own.length, spent, rate: positives / own.length };
  });
  expect(served.map(({ uses, spent, rate }) => ({ uses, spent, rate }))).toEqual(expected);
}

/** Predictions are published at least once, so an example that was ever given a wrong label shows. */
export async function expectPublishedLabels({ kafka, scored }, truth) {
  const published = (await kafka.read(scored)).map(({ payload }) => JSON.parse(payload));
  const given = new Set(published.map(({ id, label }) => `${id} ${label}`));
  const expected = new Set(truth.map(({ id, label }) => `${id} ${label}`));
  const missing = firstFew([...expected].filter((one) => !given.has(one)));
  const wrong = firstFew([...given].filter((one) => !expected.has(one)));
  expect({ missing, wrong }).toEqual({ missing: [], wrong: [] });
}

/** Learns the labelled examples from a file, without faults. Returns the model, and each feature's key by its name. */
export async function calmRun(folder, truth) {
  const model = folder('calm.model');
  const input = { ...INPUT, label: 'label', ignore: [...INPUT.ignore, 'earlyLabel'] };
  const pipeline = folder('calm.yaml', { source: { files: [folder('calm.jsonl', jsonLines(truth))] }, input });
  await train(['--pipeline', pipeline, '--workers', 1, '--out', model]);
  const lines = (await succeed(['inspect', model, '--weights'])).trimEnd().split('\n');
  return { model, keys: new Map(lines.map((line) => line.split('\t')).map(([key, , , name]) => [name, key])) };
}

/** Every feature counts each of its examples once. The other keys are the early share's, which counts the positives. */
function expectExactCounts(weights, keys, truth) {
  const counts = [...featureCounts(truth)].map(([name, count]) => ({
    name,
    count,
    found: weights.get(keys.get(name))?.count,
  }));
  expect(firstFew(counts.filter(({ count, found }) => found !== count))).toEqual([]);
  const ofFeatures = new Set(counts.map(({ name }) => keys.get(name)));
  const others = [...weights].filter(([key]) => !ofFeatures.has(key)).map(([, { count }]) => count);
  const positives = truth.filter(({ label }) => label === 1);
  expect(ascending(others)).toEqual(ascending([...featureCounts(positives).values()]));
}

/**
 * A key that has learned one example has the sign of that example's label. An example on the topic may be learned with its
 * early or its complete label, but with the same one on both shards. Returns how many show that they were learned early.
 */
function expectLearnedLabels(weights, keys, truth, handover) {
  const labelIn = (name) => {
    const { weight } = weights.get(keys.get(name));
    return weight === 0 ? undefined : Number(weight > 0);
  };
  const learned = truth.map(({ id, twin, label, earlyLabel }, row) => ({
    id,
    label,
    allowed: row < handover ? [label] : [label, earlyLabel],
    own: labelIn(`own=${id}`),
    twin: labelIn(`twin=${twin}`),
  }));
  expect(firstFew(learned.filter(({ own, twin, allowed }) => own !== twin || !allowed.includes(own)))).toEqual([]);
  return learned.filter(({ own, label }) => own !== label).length;
}

export async function expectExactWeights({ states, traffic }, keys, truth) {
  const weights = await weightsOf(...states);
  expectExactCounts(weights, keys, truth);
  return { keys: weights.size, learnedEarly: expectLearnedLabels(weights, keys, truth, traffic.handover) };
}

/** The mean log loss that each model would have on new examples, by their true rates. */
export function expectedLosses(folder, models) {
  const cells = Array.from({ length: ADS * SITES }, (_, at) => ({ ad: at % ADS, site: Math.floor(at / ADS) }));
  const records = cells.map(({ ad, site }, at) => ({
    ad: `a${ad}`,
    site: `s${site}`,
    visit: at,
    id: 'new',
    step: 0,
    ts: LATER,
  }));
  const file = folder('new.jsonl', jsonLines(records));
  const lossOf = async (model) => {
    // Each prediction is followed by its id.
    const predictions = (await succeed(['predict', model, file])).trimEnd().split('\n').map(Number.parseFloat);
    const losses = cells.map(({ ad, site }, at) => {
      const rate = trueRate(ad, site);
      return -rate * Math.log(predictions[at]) - (1 - rate) * Math.log(1 - predictions[at]);
    });
    return sum(losses) / cells.length;
  };
  return Promise.all(models.map(lossOf));
}
