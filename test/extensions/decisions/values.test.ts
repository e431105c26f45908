// Decisions whose rewards are amounts.
import { setTimeout as sleep } from 'node:timers/promises';
import { loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { randomFrom } from '../../models/support.js';
import { scratch, startShard, succeed, until } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { jsonLines, sum } from '../label-join/support.js';

const START = Date.UTC(2024, 2, 1);
const ADS = [0, 1, 2].map((ad) => ({ ad: `a${ad}` }));
/** The mean reward of each ad. They lie far apart, since live choices depend on timing and so differ between runs. */
const WORTH = [7, 24, 81];
const OUTCOMES = { key: 'id', time: 'ts', wait: '300s', learnAfter: '20s', value: 'amount', id: 'order' };

/** A visitor who buys places two orders, and each is reported twice. */
function ordersFor({ id, ts }, choice, random) {
  if (random() >= 0.7 + 0.1 * choice) return [];
  return ['first', 'second'].flatMap((order) => {
    const outcome = { id, ts: ts + Math.ceil(40_000 * random()), amount: 5 * 3 ** choice, order };
    return [outcome, outcome];
  });
}

test('the estimates take the sum of the whole window as the reward', async () => {
  const folder = scratch();
  const [log, model] = [folder('log.jsonl'), folder('ads.model')];
  const past = Array.from({ length: 300 }, (_, row) => ({ ...ADS[row % 3], label: WORTH[row % 3] }));

  await succeed(['train', folder('past.jsonl', jsonLines(past)), '--loss', 'tweedie', '--out', model]);
  const library = await loadModel(model, {
    serving: { explore: { type: 'epsilon', epsilon: 0.6 }, log: { file: log } },
  });
  const random = randomFrom(5 << 24);
  const visits = await Promise.all(
    Array.from({ length: 600 }, async (_, id) => {
      const [choice] = (await library.choose(ADS, undefined, { id })).ranking;
      return { id, choice, ts: Date.now() };
    }),
  );
  await library.close();
  const orders = visits.map((visit) => ordersFor(visit, visit.choice, random));
  const rewards = orders.map((own) => sum(own.map(({ amount }) => amount)) / 2);
  const outcomes = { ...OUTCOMES, source: { files: [folder('orders.jsonl', jsonLines(orders.flat()))] } };
  const pipeline = folder('loop.json', { source: { files: [log] }, outcomes });
  const report = JSON.parse(await succeed(['evaluate', model, log, '--pipeline', pipeline, '--json']));
  const ofBest = rewards.filter((_, id) => visits[id].choice === 2);
  expect(report.logged.value).toBeCloseTo(sum(rewards) / 600, 8);
  expect(report.snips.value).toBeCloseTo(sum(ofBest) / ofBest.length, 8);
  expect([report.doublyRobust.low < WORTH[2], WORTH[2] < report.doublyRobust.high]).toEqual([true, true]);
});

async function twoTrainers() {
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  return { count: 2, settings: { shards: { addresses: shards.map(({ address }) => address) } } };
}

const trees = () => ({
  count: 1,
  settings: { model: { type: 'gbdt', rounds: 20, depth: 2 }, refit: { every: '1s' }, state: { dir: 'state' } },
});

test.for([
  ['two trainers', twoTrainers],
  ['trees', trees],
])('from a cold start, %s learn early from their own log, with history values', async ([, setUp], context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const [decisions, bought] = await Promise.all([3, 2].map((partitions) => kafka.createTopic({ partitions })));
  const { count, settings } = await setUp();
  const pipeline = kafka.pipeline(decisions, {
    input: { ignore: ['ts'] },
    outcomes: { ...OUTCOMES, source: { kafka: { topic: bought } } },
    history: { time: 'ts', features: { worth: { by: 'ad', op: 'labelRate', window: '600s' } } },
    serving: { explore: { type: 'epsilon', epsilon: 0.5 }, log: { topic: decisions } },
    ...settings,
  });
  const file = scratch()('pipeline.yaml', pipeline);
  const trainers = Array.from({ length: count }, () => service(file));
  const urls = await Promise.all(trainers.map((trainer) => trainer.url()));
  for (const url of urls) await until('readiness', async () => (await fetch(`${url}/readyz`)).ok);
  async function ask(visit, body) {
    const response = await fetch(`${urls[visit % count]}/v1/predict`, { method: 'POST', body: JSON.stringify(body) });
    expect(response.status).toBe(200);
    return response.json();
  }

  const random = randomFrom(5 << 24);
  const orders = [];
  const timeOf = (visit) => START + 1000 * visit;
  for (let first = 0; first < 1600; first += 100) {
    const visits = Array.from({ length: 100 }, (_, at) => ({ id: first + at, ts: timeOf(first + at) }));
    const answers = await Promise.all(visits.map(({ id, ts }) => ask(id, { id, context: { ts }, candidates: ADS })));
    orders.push(...visits.flatMap((visit, at) => ordersFor(visit, answers[at].ranking[0], random)));
    const now = timeOf(first + 100);
    const due = orders.filter(({ ts }) => ts >= timeOf(first) && ts < now).sort((a, b) => a.ts - b.ts);
    const heartbeats = [0, 1].map((partition) => ({ partition, value: JSON.stringify({ ts: now }) }));
    await kafka.send(bought, [...due.map((order) => JSON.stringify(order)), ...heartbeats]);
    await sleep(900);
  }

  const totalOf = async (read) => sum((await Promise.all(trainers.map((trainer) => trainer.status()))).map(read));
  await until('the closed windows', async () => (await totalOf(({ examples }) => examples)) === 1300);
  expect(await totalOf(({ join }) => join.early)).toBeGreaterThan(0);
  expect(await totalOf(({ join }) => join.outcomes.matched)).toBe(orders.filter(({ id }) => id < 1300).length / 2);
  const { predictions } = await ask(0, { context: { ts: timeOf(1600) }, instances: ADS });
  // So few examples leave each prediction noisy, but not their order.
  expect(predictions).toEqual(predictions.toSorted((a, b) => a - b));
  expect(predictions[2]).toBeGreaterThan(4 * predictions[0]);
  for (const trainer of trainers) await trainer.finish();
});
