import { expect, test } from 'vitest';
import { randomFrom } from '../../../models/support.js';
import { metricValue, scratch, startShard, succeed, until } from '../../../support/cli.js';
import { service } from '../../../support/kafka/topics.js';
import { needs } from '../../../support/needs.js';
import { IS_SOAK } from '../../../support/soak.js';
import { between, calibrationOf, convertsWithin, DAY, excessLossOf, simulateClicks } from './delays.js';
import { positivesIn, servedBy, topicsFor, WINDOW } from './topics.js';

const RISE_AT = 0.75;
const simulate = (options?) =>
  simulateClicks({
    days: 1,
    perDay: 16_000,
    logit: -1.2,
    wait: WINDOW,
    shift: (time) => (time > RISE_AT * DAY ? 1 : 0),
    ...options,
  });

/** `inspect --weights`, as a map from a feature's name to the rows that it was learned from. */
async function countsIn(...paths) {
  const lines = (await succeed(['inspect', ...paths, '--weights'])).trimEnd().split('\n');
  return new Map(lines.map((line) => line.split('\t')).map(([, , count, name]) => [name, Number(count)]));
}

test('a service follows a rise inside the window, with its history values, and reports complete labels', async (context) => {
  needs(context, 'broker', 'kcat');
  const folder = scratch();
  // Every channel converts early often enough that no follow-up is learned.
  const clicks = simulate({ delays: [2, 4, 8, 12] });
  const topics = await topicsFor(clicks, { keyOf: ({ site }) => site });
  const scored = await topics.kafka.createTopic();
  const pipeline = topics.pipeline({
    history: {
      features: {
        before: { by: 'site', op: 'last', of: 'app' },
        rate: { by: 'channel', op: 'labelRate', window: '6h' },
      },
    },
    challengers: { factors: { model: { type: 'fm' } } },
    state: { dir: 'state' },
    publish: { predictions: { topic: scored }, file: 'model.bin', every: '1s' },
  });
  await topics.playUntil(0.2);
  const running = service(folder('pipeline.yaml', pipeline));
  await running.reaches(({ join }) => join.waiting.examples === between(clicks, 0, 0.2).length);
  await running.logged(/Examples wait for their whole window/);
  expect((await running.status()).join.early).toBeUndefined();

  await topics.playUntil(RISE_AT);
  await running.reaches(({ examples, join }) => examples === topics.closed().length && join.early > 0);
  await topics.playUntil(0.99);
  await running.reaches(({ cluster }) => cluster.cumulative.examples === topics.closed().length);

  // No complete label has shown the rise yet, so a model that waited would be about 45% too low.
  const latest = between(clicks, 0.95, 1);
  await until('the rise', async () => Math.abs(calibrationOf(latest, await servedBy(running, latest)) - 1) < 0.1);
  expect(metricValue(await running.metrics(), 'freshet_join_early_records_total')).toBeGreaterThan(4000);
  const summary = await running.finish();
  const closed = topics.closed();
  expect(summary).toMatchObject({ examples: closed.length, positives: positivesIn(closed), rejected: 0 });
  expect(summary.models.map(({ examples }) => examples)).toEqual([closed.length, closed.length]);

  const published = (await topics.kafka.read(scored)).map(({ payload }) => JSON.parse(payload));
  const byId = new Map(published.map((message) => [message.id, message]));
  expect(published.length).toBe(closed.length);
  expect(closed.filter((click) => byId.get(click.record.id).label !== convertsWithin(click, WINDOW))).toEqual([]);
  expect(excessLossOf(between(closed, 0.5, 1), ({ record }) => byId.get(record.id).prediction)).toBeLessThan(0.02);

  // Each click was learned once, with the app of the click before it on its site.
  const expected = new Map([['(bias)', topics.ripe()]]);
  const lastApps = new Map();
  for (const { record } of clicks.slice(0, topics.ripe())) {
    const name = `before=${lastApps.get(record.site)}`;
    if (lastApps.has(record.site)) expected.set(name, (expected.get(name) ?? 0) + 1);
    lastApps.set(record.site, record.app);
  }
  const counts = await countsIn(folder('model.bin'));
  expect(new Map([...counts].filter(([name]) => expected.has(name)))).toEqual(expected);
});

test('each example is learned once and counted once, through a backfill and kills of trainers and shards', {
  timeout: 600_000,
}, async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const clicks = simulate({ perDay: 4000, delays: [2, 4, 8, 12] });
  const topics = await topicsFor(clicks, { partitions: 3 });
  const states = [folder('shard-0'), folder('shard-1')];
  const shards = await Promise.all(states.map((state, index) => startShard(index, 2, ['--state', state])));
  const settings = topics.pipeline({
    kafka: { groupTimeout: '2s' },
    shards: { addresses: shards.map(({ address }) => address) },
    state: { every: IS_SOAK ? '3s' : '1h' },
  });
  const pipeline = folder('pipeline.yaml', topics.withBackfill(settings, folder, 0.1));
  await topics.playUntil(0.4);
  const trainers = Array.from({ length: IS_SOAK ? 2 : 1 }, () => service(pipeline));
  const killShard = async (index) => {
    await shards[index].stop('SIGKILL');
    shards[index] = await startShard(index, 2, ['--state', states[index], '--listen', shards[index].address]);
  };
  const killTrainer = async (index) => {
    await trainers[index].stop('SIGKILL');
    trainers[index] = service(pipeline);
  };
  const random = randomFrom(7);
  const faults = IS_SOAK
    ? Array.from({ length: 16 }, () => () => (random() < 0.5 ? killShard : killTrainer)(Number(random() < 0.5)))
    : [() => killShard(1), () => killTrainer(0)];
  const hasCaughtUp = (status) =>
    String(status.shards.map(({ examples }) => examples)) === String(states.map(() => topics.closed().length));
  await trainers[0].reaches(({ join }) => join.early > 0);
  for (const [index, fault] of faults.entries()) {
    await topics.playUntil(0.4 + (0.6 * (index + 1)) / faults.length);
    // In the long form, most faults strike while examples are on their way.
    if (IS_SOAK && index % 4 > 0) await new Promise((resolve) => setTimeout(resolve, 1500 * random()));
    else await trainers[0].reaches(hasCaughtUp, 120_000);
    await fault();
  }
  await topics.playUntil(2);
  const { cluster } = await trainers[0].reaches(hasCaughtUp, 120_000);
  for (const trainer of trainers) expect(await trainer.finish()).toMatchObject({ modelExamples: clicks.length });

  // Shard 0 kept the scores of the early releases for the next trainer. Only rows that it lost itself go unscored.
  if (!IS_SOAK) expect(cluster.cumulative.examples).toBe(clicks.length);
  const counts = await countsIn(...states);
  expect(counts.get('(bias)')).toBe(clicks.length);
  for (const app of ['a0', 'a1', 'a2', 'a3', 'a4', 'a5'])
    expect(counts.get(`app=${app}`)).toBe(clicks.filter(({ record }) => record.app === app).length);
});

test('refitted trees follow a rise inside the window', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const clicks = simulate();
  const topics = await topicsFor(clicks);
  const pipeline = topics.pipeline({
    model: { type: 'gbdt', rounds: 20, depth: 2 },
    refit: { windowExamples: 3500, every: '1s' },
    state: { dir: 'state' },
  });
  await topics.playUntil(RISE_AT);
  const running = service(folder('pipeline.yaml', pipeline));
  await running.reaches(({ examples, join }) => examples === topics.closed().length && join.early > 0);
  await running.logged(/Refitted/);
  await topics.playUntil(0.99);
  await running.reaches(({ examples }) => examples === topics.closed().length);
  const latest = between(clicks, 0.95, 1);
  await until('the rise', async () => Math.abs(calibrationOf(latest, await servedBy(running, latest)) - 1) < 0.1);
  expect(await running.finish()).toMatchObject({
    examples: topics.closed().length,
    positives: positivesIn(topics.closed()),
  });
});
