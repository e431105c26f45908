import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { open } from '../../extensions/status-page/page-support.js';
import { examplesOf, sigmoid } from '../../learning/evaluation/support.js';
import { toJsonLines } from '../../records/support.js';
import { metricValue, scratch, start, startShard, succeed, train, until } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { exactAuc } from '../../support/statistics.js';

const MARKUP = '</script><!-- %SCRIPTS% --><img src=x onerror="document.title=1">$&';
const evaluation = { baseline: 'old', by: ['site', 'os'], top: [0.1] };

const rowsOf = (count, seed) =>
  examplesOf(count, -1, seed).map(({ label, margin, rival, value }, at) => ({
    label,
    signal: Math.round(margin),
    site: value === 'v0' ? MARKUP : value,
    os: at % 2,
    old: at % 10 === 0 ? null : sigmoid(rival),
  }));

function aucOfBaseline(rows) {
  const scored = rows.filter(({ old }) => old !== null);
  return exactAuc(
    scored.map(({ old }) => old),
    scored.map(({ label }) => label),
  );
}

test('evaluate repeats the figures of --test, and the report shows them as text', async (context) => {
  const folder = scratch();
  const [rows, held] = [rowsOf(1500, 1), rowsOf(600, 2)];
  const heldFile = folder('held.jsonl', toJsonLines(held));
  const source = { files: folder('rows.jsonl', toJsonLines(rows)) };
  const pipeline = ['--pipeline', folder('pipeline.yaml', { name: '<i>ads</i>', source, evaluation })];
  const summary = await train([
    ...pipeline,
    '--workers',
    1,
    '--test',
    heldFile,
    '--out',
    folder('model'),
    '--report',
    folder('report.html'),
  ]);
  expect(summary.baseline).toMatchObject({ column: 'old', examples: 1350, missing: 150 });
  expect(summary.baseline.auc).toBeCloseTo(aucOfBaseline(rows), 6);
  expect(summary.test.baseline.auc).toBeCloseTo(aucOfBaseline(held), 6);
  expect(summary.segments.os[1]).toMatchObject({
    examples: 750,
    positives: rows.filter((row) => row.os && row.label).length,
  });

  const { baseline, segments, averagePrecision } = JSON.parse(
    await succeed(['evaluate', folder('model'), heldFile, ...pipeline, '--json']),
  );
  expect(averagePrecision).toBeCloseTo(summary.test.averagePrecision, 5);
  expect(baseline.difference.high).toBeCloseTo(summary.test.baseline.difference.high, 5);
  expect(segments.site[MARKUP].logloss).toBeCloseTo(summary.test.segments.site[MARKUP].logloss, 5);

  needs(context, 'chromium');
  const page = await open(pathToFileURL(folder('report.html')).href);
  await page.shows('#baseline').toContain(summary.test.baseline.auc.toFixed(4));
  expect(await page.cards()).toEqual([
    ...['Against old', 'ROC curve', 'Precision and recall', 'Calibration', 'The highest scores'],
    ...['By site', 'By os', 'Strongest features'],
  ]);
  expect(await page.getAttribute('#precision-recall canvas', 'aria-label')).toMatch(/Model ends at .*Baseline ends at/);
  await page.shows('#slices code >> nth=0').toBe(MARKUP);
  await page.shows('#strongest').toContain('signal');
  await page.selectOption('#set', 'Training examples');
  await page.shows('#baseline').toContain('leave out 150 examples');
  expect([await page.title(), await page.locator('main img, i').count()]).toEqual([
    '<i>ads</i> · Freshet evaluation',
    0,
  ]);
  await page.fitsEveryScreen();
  expect(page.problems).toEqual([]);
});

test('a model of trees remembers its baseline, and evaluate writes its report', async () => {
  const folder = scratch();
  const rows = rowsOf(500, 1);
  const data = folder('rows.jsonl', toJsonLines(rows));
  const settings = ['--model', 'gbdt', '--set', 'model.rounds=3', '--set', 'evaluation.baseline=old', '--workers', 1];
  await train([data, ...settings, '--out', folder('model')]);
  const text = await succeed(['evaluate', folder('model'), data, '--report', folder('report.html')]);
  expect(text).toContain('Baseline old, on the same examples, leaving out 50 without a usable score');
  expect(text).toMatch(new RegExp(`old +450 +\\S+ +${aucOfBaseline(rows).toFixed(4)}`));
  const report = readFileSync(folder('report.html'), 'utf8');
  expect([report.includes('"name":"signal"'), report.includes('"name":"old"')]).toEqual([true, false]);
});

test('shard 0 merges the baseline and the segments of all trainers', async () => {
  const folder = scratch();
  const shard = await startShard(0, 1);
  const [first, second] = [rowsOf(600, 1), rowsOf(400, 2)];
  const settings = { source: { files: '-' }, shards: shard.address, training: { workers: 1 }, evaluation };
  const pipeline = ['--pipeline', folder('pipeline.yaml', settings), '--into-pipeline'];
  await train([folder('first.jsonl', toJsonLines(first)), ...pipeline, '--set', 'training.push=epoch']);
  const trainer = start(['train', '-', ...pipeline, '--set', 'http.listen=127.0.0.1:0'], { input: null });
  trainer.child.stdin.write(toJsonLines(second));
  const text = await until('the figures of both trainers', async () => {
    const scraped = await trainer.metrics();
    return metricValue(scraped, 'freshet_slice_examples', 'column="os"') === 1000 && scraped;
  });
  for (const span of ['rolling', 'cumulative']) {
    const auc = metricValue(text, 'freshet_baseline_auc', `span="${span}",side="baseline"`);
    expect(auc).toBeCloseTo(aucOfBaseline([...first, ...second]), 6);
    expect(metricValue(text, 'freshet_baseline_missing_examples', `span="${span}"`)).toBe(100);
  }
  expect(metricValue(text, 'freshet_rolling_top_recall_ratio', 'scope="cluster"')).toBeGreaterThan(0.1);
});
