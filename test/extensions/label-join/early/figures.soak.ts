// Measures the figures of docs/early-learning.md. It is the long form of estimator.test.ts and files.test.ts.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { dataFile, needs } from '../../../support/needs.js';
import { between, calibrationOf, convertsWithin, DAY, excessLossOf, HOUR, simulateClicks, WAIT } from './delays.js';
import { predictionsAfterExport } from './exports.js';
import { servedBy } from './live-service.js';

const SEEDS = [1, 2, 3, 4, 5];
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Prints each figure's mean and range over the runs, and returns the means. */
function summarize(runs) {
  const entries = Object.keys(runs[0]).map((name) => [name, runs.map((run) => run[name])]);
  const show = (values) => [mean(values), Math.min(...values), Math.max(...values)].map((one) => one.toPrecision(3));
  console.log(entries.map(([name, values]) => `${name}: ${show(values).join(' ')}`).join('\n'));
  return Object.fromEntries(entries.map(([name, values]) => [name, mean(values)]));
}

function talkingData() {
  const [, ...lines] = gunzipSync(readFileSync(dataFile('talkingdata.csv.gz')))
    .toString()
    .trimEnd()
    .split('\n');
  const timeOf = (text) => Date.parse(`${text.replace(' ', 'T')}Z`);
  const clickOf = ([, app, device, os, channel, clicked, installed]) => ({
    record: { app: `a${app}`, device: `d${device}`, os: `o${os}`, channel: `c${channel}` },
    ts: timeOf(clicked),
    delay: installed ? timeOf(installed) - timeOf(clicked) : undefined,
  });
  return lines.map((line) => clickOf(line.split(','))).sort((a, b) => a.ts - b.ts);
}

describe('figures', { timeout: 600_000 }, () => {
  test('a live service, through a burst and a rise', async () => {
    const traffic = (time) => (time > 1.5 * DAY && time < 1.5 * DAY + HOUR ? 20 : 1);
    const runs = [];
    for (const seed of SEEDS) {
      const clicks = simulateClicks({
        days: 4,
        perDay: 40_000,
        seed,
        traffic,
        shift: (time) => (time > 3 * DAY ? 0.7 : 0),
      });
      const early = await servedBy(clicks);
      const waiting = await servedBy(clicks, { learnAfter: null });
      const [afterBurst, afterItsLabels, steady, risen] = [
        [1.55, 2],
        [2.5, 3],
        [2, 3],
        [3, 4],
      ].map(([from, to]) => between(clicks, from, to));
      runs.push({
        steady: calibrationOf(steady, early),
        afterBurst: calibrationOf(afterBurst, early),
        afterItsLabels: calibrationOf(afterItsLabels, early),
        risen: calibrationOf(risen, early),
        steadyWaiting: calibrationOf(steady, waiting),
        risenWaiting: calibrationOf(risen, waiting),
        steadyLossRatio: excessLossOf(steady, early) / excessLossOf(steady, waiting),
        risenLossRatio: excessLossOf(risen, early) / excessLossOf(risen, waiting),
      });
    }
    const means = summarize(runs);
    for (const name of ['steady', 'afterBurst', 'afterItsLabels']) expect(Math.abs(means[name] - 1)).toBeLessThan(0.05);
    expect(means.risenLossRatio).toBeLessThan(0.5);
  });

  test('the end of an export', async () => {
    const runs = [];
    for (const seed of SEEDS) {
      const clicks = simulateClicks({ days: 3, perDay: 40_000, seed });
      const latest = between(clicks, 2.9, 3);
      const early = await predictionsAfterExport(clicks, 3, latest);
      const plain = await predictionsAfterExport(clicks, 3, latest, { learnAfter: undefined });
      runs.push({ early: calibrationOf(latest, early.predictionOf), plain: calibrationOf(latest, plain.predictionOf) });
    }
    expect(Math.abs(summarize(runs).early - 1)).toBeLessThan(0.05);
  });

  test('TalkingData', async (context) => {
    needs(context, 'data');
    const clicks = talkingData();
    const early = await servedBy(clicks);
    const waiting = await servedBy(clicks, { learnAfter: null });
    const judged = clicks.slice(clicks.findIndex((click) => early(click) !== waiting(click)));
    const sumOf = (read) => judged.length * mean(judged.map(read));
    const lossOf = (served) =>
      mean(judged.map((one) => -Math.log(convertsWithin(one, WAIT) ? served(one) : 1 - served(one))));
    const figures = summarize([
      {
        clicks: judged.length,
        installs: sumOf((click) => convertsWithin(click, WAIT)),
        predicted: sumOf(early),
        predictedWaiting: sumOf(waiting),
        loss: lossOf(early),
        lossWaiting: lossOf(waiting),
      },
    ]);
    // So few installs leave a wide margin of chance.
    expect(Math.abs(figures.predicted - figures.installs)).toBeLessThan(3 * Math.sqrt(figures.installs));

    const delays = clicks.flatMap(({ delay }) => delay ?? []);
    const runs = [];
    for (const seed of SEEDS) {
      // These are the real delays, on simulated clicks that are many enough to measure.
      const simulated = simulateClicks({ days: 3, perDay: 20_000, seed, delays: [0, 0, 0, 0] });
      for (const [index, click] of simulated.entries())
        if (click.delay !== undefined) click.delay = delays[index % delays.length];
      runs.push({ realDelays: calibrationOf(between(simulated, 2, 3), await servedBy(simulated)) });
    }
    expect(Math.abs(summarize(runs).realDelays - 1)).toBeLessThan(0.05);
  });
});
