import { expect, test } from 'vitest';
import { metricValue, scratch, startShard, succeed, until } from '../../../support/cli.js';
import { service } from '../../../support/kafka/topics.js';
import { needs } from '../../../support/needs.js';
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

test('the scores of early releases outlast a trainer, so every example is reported', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const clicks = simulate({ perDay: 8000, delays: [2, 4, 8, 12] });
  const topics = await topicsFor(clicks, { partitions: 3 });
  const shard = await startShard(0, 1);
  const settings = topics.pipeline({ kafka: { groupTimeout: '2s' }, shards: { addresses: [shard.address] } });
  const pipeline = folder('pipeline.yaml', topics.withBackfill(settings, folder, 0.1));
  const hasCaughtUp = ({ shards }) => shards[0]?.examples === topics.closed().length;
  await topics.playUntil(0.7);
  const first = service(pipeline);
  await first.reaches((status) => hasCaughtUp(status) && status.join.early > 0);
  await first.stop('SIGKILL');
  await topics.playUntil(2);
  const { cluster } = await service(pipeline).reaches(hasCaughtUp);
  expect(cluster.cumulative.examples).toBe(clicks.length);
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
