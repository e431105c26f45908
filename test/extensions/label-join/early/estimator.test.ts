// What a live service predicts when it learns early, against the true rates of simulated clicks.
import { describe, expect, test } from 'vitest';
import { PERCEPTRON } from '../../../models/support.js';
import { between, calibrationOf, DAY, excessLossOf, HOUR, simulateClicks } from './delays.js';
import { runLive, servedBy } from './live-service.js';

const errorOf = (...measured: Parameters<typeof calibrationOf>) => Math.abs(calibrationOf(...measured) - 1);

/** A short window keeps the runs short. */
const SHORT = { wait: DAY / 4 };
const simulate = (options) => simulateClicks({ days: 1, perDay: 40_000, logit: -1.5, ...SHORT, ...options });

test('predictions have the rate of the whole window in every channel, and after a burst of traffic', async () => {
  const clicks = simulate({ traffic: (time) => (time > 15 * HOUR && time < 16 * HOUR ? 20 : 1) });
  const served = await servedBy(clicks, SHORT);
  const later = between(clicks, 0.4, 1);
  for (const channel of ['c0', 'c1', 'c2', 'c3']) {
    const own = later.filter(({ record }) => record.channel === channel);
    expect(errorOf(own, served), channel).toBeLessThan(0.1);
  }
  expect(errorOf(later, served)).toBeLessThan(0.05);
  // The burst's complete labels come six hours after it.
  expect(errorOf(between(clicks, 16 / 24, 21 / 24), served)).toBeLessThan(0.05);
  expect(errorOf(between(clicks, 21 / 24, 1), served)).toBeLessThan(0.05);
});

test('after one channel’s rate falls, the excess loss is under half that of waiting', async () => {
  const shift = (time, { channel }) => (time > 0.75 * DAY && channel === 'c1' ? -2 : 0);
  const clicks = simulate({ perDay: 20_000, logit: -1, shift });
  const changed = between(clicks, 0.75, 1);
  const early = excessLossOf(changed, await servedBy(clicks, SHORT));
  expect(early).toBeLessThan(0.5 * excessLossOf(changed, await servedBy(clicks, { ...SHORT, learnAfter: null })));
});

test('a channel that almost never converts early is learned from its complete labels', async () => {
  const clicks = simulate({ perDay: 30_000, logit: 0, delays: [2, 5, 15, 600] });
  for (const click of clicks) if (click.record.channel === 'c3' && click.delay < HOUR) click.delay += HOUR;
  const slow = between(clicks, 0.6, 1).filter(({ record }) => record.channel === 'c3');
  expect(errorOf(slow, await servedBy(clicks, SHORT))).toBeLessThan(0.1);
});

describe.each([
  ['ftrl', { model: { optimizer: { type: 'ftrl' } } }],
  ['sgd', { model: { optimizer: { type: 'sgd' } } }],
  ['ffm', { model: { type: 'ffm', optimizer: { type: 'ftrl' } } }],
  ['a module', { model: { module: PERCEPTRON, options: { hidden: 8, rate: 0.01 }, optimizer: { type: 'ftrl' } } }],
  ['values under squared loss', { model: { loss: 'squared' }, hasValues: true }],
])('%s', (_, options) => {
  test('predicts the whole window', async () => {
    const clicks = simulate({ perDay: 16_000, logit: -1 });
    const served = await servedBy(clicks, { ...SHORT, ...options });
    expect(errorOf(between(clicks, 0.5, 1), served, 'hasValues' in options ? 'worth' : 'rate')).toBeLessThan(0.05);
  });
});

test('a reported prediction has not seen its own early label', async () => {
  // Each click has a feature of its own, which would give its label away once it was learned.
  const clicks = simulate({ perDay: 2000, logit: 0 });
  for (const click of clicks) click.record.own = `own-${click.record.id}`;
  const chosen = between(clicks, 0.5, 1).find(({ delay }) => delay < 60_000);
  const before = (await runLive(clicks, SHORT)).reported;
  chosen.delay = undefined;
  const after = (await runLive(clicks, SHORT)).reported;
  expect(after.get(chosen)).toBeGreaterThan(0);
  expect(after.get(chosen)).toBe(before.get(chosen));
  const next = clicks[clicks.indexOf(chosen) + 50];
  expect(after.get(next)).not.toBe(before.get(next));
});
