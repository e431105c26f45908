import { expect, test } from 'vitest';
import { LABELS, regressionRows } from '../../learning/regression-data.js';
import { metricValue, scratch, start } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { open } from './page-support.js';

test('a quantile shows its pinball loss and coverage on the page and in the metrics', async (context) => {
  needs(context, 'chromium');
  const pipeline = scratch()('pipeline.yaml', {
    source: { files: '-' },
    input: { format: 'json', label: 'y' },
    model: { loss: 'quantile', quantile: 0.8 },
    training: { workers: 1 },
    evaluation: { by: 'shop' },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = start(['run', pipeline], { input: null });
  const [, url] = await trainer.logged(/Status page at (\S+)/);
  for (const row of regressionRows(LABELS.bids, 3000, 1)) trainer.child.stdin.write(`${JSON.stringify(row)}\n`);
  const page = await open(url);
  await page.shows('body').toMatch(/Rolling coverage\s+0\.[78]/i);
  await page.shows('body').toMatch(/Mean pinball loss\s+Coverage/i);
  expect(await page.innerText('body')).not.toMatch(/NaN|undefined/);
  const metrics = await (await fetch(`${url}metrics`)).text();
  expect(metricValue(metrics, 'freshet_rolling_coverage_ratio', 'scope="cluster"')).toBeCloseTo(0.8, 1);
  expect(await (await fetch(`${url}v1/model`)).json()).toMatchObject({ loss: 'quantile', quantile: 0.8 });
});
