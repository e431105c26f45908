// Early learning with the features that judge a model or its data.
import { expect, test } from 'vitest';
import { scratch, until } from '../../../support/cli.js';
import { service } from '../../../support/kafka/topics.js';
import { needs } from '../../../support/needs.js';
import { IS_SOAK } from '../../../support/soak.js';
import { between, calibrationOf, convertsWithin, DAY, START, simulateClicks } from './delays.js';
import { servedBy, topicsFor, WINDOW } from './topics.js';

const simulate = (options?) =>
  simulateClicks({ days: 1, perDay: 12_000, logit: -1.2, wait: WINDOW, delays: [2, 4, 8, 12], ...options });
const meanOf = (list, read) => list.reduce((sum, one) => sum + read(one), 0) / list.length;
const logLossOf = (clicks, predictionOf) =>
  meanOf(clicks, (click) => -Math.log(convertsWithin(click, WINDOW) ? predictionOf(click) : 1 - predictionOf(click)));

/** Plays up to a day, and waits until the service has learned and reported all that it can. */
async function play(topics, running, day) {
  await topics.playUntil(day);
  const { length } = topics.closed();
  return running.reaches(({ examples, join }) => examples === length && join.early > 0);
}

test.for(IS_SOAK ? ['linear', 'deep', 'gbdt'] : ['linear'])(
  'the baseline and the segments of %s equal an offline computation',
  async (type, context) => {
    needs(context, 'broker', 'kcat');
    const clicks = simulate();
    for (const { record, rate } of clicks) record.prod = Number(rate.toFixed(4));
    const topics = await topicsFor(clicks);
    const scored = await topics.kafka.createTopic();
    const pipeline = topics.pipeline({
      evaluation: { baseline: 'prod', by: ['channel'] },
      state: { dir: 'state' },
      ...(type === 'gbdt'
        ? { model: { type, rounds: 10, depth: 2 }, refit: { every: '1s' } }
        : { model: { type }, publish: { predictions: { topic: scored } } }),
    });
    await topics.playUntil(0.35);
    const running = service(scratch()('pipeline.yaml', pipeline));
    await play(topics, running, 0.4);
    if (type === 'gbdt') await running.logged(/Refitted/);
    const firstScored = type === 'gbdt' ? topics.ripe() : 0;
    await play(topics, running, 0.6);
    // Live weights follow the latest labels and the timing of batches, so several readings are averaged.
    const days = [0.65, 0.7, 0.75, 0.8];
    let calibration = 0;
    for (const day of days) {
      await play(topics, running, day);
      const latest = between(clicks, day - 0.1, day);
      const reading = calibrationOf(latest, await servedBy(running, latest));
      calibration += reading / days.length;
    }
    await running.reaches(({ dataHealth }) => dataHealth.sampled.requests >= 200);
    expect(await (await fetch(`${await running.url()}/readyz`)).text()).not.toMatch(/differ/);
    const { examples, progressive, baseline, segments } = await running.finish();
    const closed = topics.closed();
    const judged = closed.slice(firstScored);
    expect(examples).toBe(closed.length);
    expect(calibration).toBeCloseTo(1, 0.7);
    expect(baseline.examples).toBe(judged.length);
    expect(baseline.logloss).toBeCloseTo(
      logLossOf(judged, ({ record }) => record.prod),
      5,
    );
    expect(baseline.model.logloss).toBeCloseTo(progressive.logloss, 5);
    const published = (await topics.kafka.read(scored)).map(({ payload }) => JSON.parse(payload));
    const predictions = new Map(published.map(({ id, prediction }) => [id, prediction]));
    for (const channel of ['c0', 'c1', 'c2', 'c3']) {
      const own = judged.filter(({ record }) => record.channel === channel);
      expect(segments.channel[channel].examples).toBe(own.length);
      if (type === 'gbdt') continue;
      expect(segments.channel[channel].logloss).toBeCloseTo(
        logLossOf(own, ({ record }) => predictions.get(record.id)),
        4,
      );
    }
  },
);

const BREAKS_AT = 0.8;

test('the guard holds as soon as the early labels break', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const clicks = simulate({ perDay: 16_000 });
  // The outcomes stop while the heartbeats go on.
  for (const click of clicks) if (click.ts + click.delay > START + BREAKS_AT * DAY) click.delay = undefined;
  const topics = await topicsFor(clicks);
  const settings = topics.pipeline({ guard: { maxRateChange: 1.5, windowExamples: 1000 }, state: { dir: 'state' } });
  await topics.playUntil(0.3);
  const running = service(folder('pipeline.yaml', settings));
  for (const day of [0.35, 0.45, 0.55, 0.65, 0.72, BREAKS_AT]) await play(topics, running, day);
  await running.reaches(({ guard }) => guard.state === 'armed' && guard.holds === 0);

  await play(topics, running, BREAKS_AT + 0.12);
  const { guard } = await running.reaches((status) => status.guard.state === 'holding');
  expect(guard.hold.reason).toMatch(/^by the early labels, the mean label is/);
  const latest = between(clicks, 0.7, 0.8);
  expect(calibrationOf(latest, await servedBy(running, latest))).toBeCloseTo(1, 0.5);
  await running.finish();
});

test('a change of features is judged by the examples that the changed model has scored', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const clicks = simulate();
  const topics = await topicsFor(clicks);
  const settings = topics.pipeline({ state: { dir: 'state' }, shards: { count: 2 } });
  await topics.playUntil(0.5);
  const first = service(folder('pipeline.yaml', settings));
  await play(topics, first, 0.55);
  await play(topics, first, 0.6);
  await first.finish();

  const learned = topics.ripe();
  // Few examples are new, while 2,400 that the former model scored get their complete labels.
  clicks.length = between(clicks, 0, 0.6).length + 500;
  const second = service(folder('pipeline.yaml', { ...settings, input: { ...settings.input, ignore: ['ts', 'app'] } }));
  await topics.playUntil(0.8);
  await second.reaches(({ shards }) => shards?.[0].examples === topics.closed().length);
  await until(
    'the new examples',
    async () => (await second.status()).settling.examples === clicks.length - learned,
    10000,
  );
  await second.finish();
});
