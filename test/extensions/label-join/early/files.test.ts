import { expect, test } from 'vitest';
import { between, calibrationOf, DAY, HOUR, simulateClicks } from './delays.js';
import { predictionsAfterExport } from './exports.js';

test('a model of values from an export that ends in a burst predicts the whole window', async () => {
  // Taken as they stand, the burst's labels would be about a third too low.
  const traffic = (time) => (time > 2 * DAY - HOUR ? 30 : 1);
  const clicks = simulateClicks({ days: 2, perDay: 15_000, logit: -1, traffic });
  const latest = between(clicks, 1.995, 2);
  const { summary, log, progressive, predictionOf } = await predictionsAfterExport(clicks, 2, latest, {
    value: 'amount',
  });
  expect(log).toMatch(/learned from their early labels/);
  expect([summary.examples, summary.progressive.examples, progressive.length]).toEqual(Array(3).fill(clicks.length));
  expect(Math.abs(calibrationOf(latest, predictionOf, 'worth') - 1)).toBeLessThan(0.05);
});

test('an export that is shorter than one window is learned as it stands, with a warning', async () => {
  const clicks = simulateClicks({ days: 0.5, perDay: 2000, logit: -1 });
  const { summary, log } = await predictionsAfterExport(clicks, 0.5, []);
  expect(summary.examples).toBe(clicks.length);
  expect(log).toMatch(/fewer than 100 positives had closed windows.*too low.*examples.1000/);
});
