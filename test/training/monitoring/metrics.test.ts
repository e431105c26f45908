import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { metricValue, scratch, start, succeed, until } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { exactAuc, seededRandom } from '../../support/statistics.js';

const HOUR_MS = 3_600_000;
const ODD = 'a "b" \\ <c>';

/** Rows from an hour ago. Countries differ in how common they are, and in their rate of clicks. */
function rowsOf(count, seed) {
  const random = seededRandom(seed);
  return Array.from({ length: count }, (_, at) => {
    const [country, rate] = [
      ['de', 0.1],
      ['de', 0.1],
      ['de', 0.1],
      [ODD, 0.6],
      [ODD, 0.6],
      [undefined, 0.3],
      [undefined, 0.3],
      [`rare${at % 3}`, 0.3],
    ][Math.floor(8 * random())];
    const age = random() < 0.4 ? null : Math.floor(80 * random());
    return {
      click: Number(random() < rate),
      country,
      age,
      site: `s${at % 5}`,
      at: new Date(Date.now() - HOUR_MS).toISOString(),
    };
  });
}

const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const logloss = (rows) => mean(rows.map(({ click, prediction }) => -Math.log(click ? prediction : 1 - prediction)));

/** Starts a trainer on a pipe that stays open, and waits until it has learned the rows. */
async function learning(folder, rows, settings, flags = []) {
  const pipeline = folder('pipeline.yaml', { source: { files: '-' }, http: { listen: '127.0.0.1:0' }, ...settings });
  const trainer = start(['train', '-', '--pipeline', pipeline, ...flags], { input: null });
  trainer.child.stdin.write(jsonLines(rows));
  const scrape = (check) =>
    until(`${check}`, async () => {
      const text = await trainer.metrics();
      return check(text) && text;
    });
  await scrape((text) => metricValue(text, 'freshet_examples_total') === rows.length);
  return Object.assign(trainer, { scrape });
}

test('missing rates, slices, event lag and the held-out score match those worked from the rows', async (context) => {
  const folder = scratch();
  const rows = rowsOf(2500, 1);
  const held = rowsOf(500, 2);
  const heldFile = folder('held.jsonl', jsonLines(held));
  const settings = {
    input: { label: 'click', ignore: ['at'] },
    training: { workers: 1, batchSize: 50 },
    evaluation: { by: 'Country', maxValues: 3, time: 'at', heldOut: { files: 'held.jsonl', every: '300ms' } },
  };
  const trainer = await learning(folder, rows, settings, ['--predictions', folder('scores'), '--out', folder('model')]);
  // The first scoring to end after the last row may have begun before it.
  let text = '';
  for (let scorings = 0, since = Date.now() / 1000; scorings < 2; scorings++) {
    text = await trainer.scrape((scraped) => metricValue(scraped, 'freshet_held_out_timestamp_seconds') > since);
    since = metricValue(text, 'freshet_held_out_timestamp_seconds');
  }
  text = await trainer.scrape((scraped) => metricValue(scraped, 'freshet_profiled_records', 'training') === 2500);
  const value = (name, labels?) => metricValue(text, `freshet_${name}`, labels);
  rmSync(heldFile);
  const failing = await trainer.scrape((scraped) => metricValue(scraped, 'freshet_held_out_failures_total') > 0);
  expect(metricValue(failing, 'freshet_held_out_auc')).toBe(value('held_out_auc'));
  trainer.child.stdin.end();
  expect((await trainer.exited).code, trainer.stderr).toBe(0);

  for (const column of ['country', 'age', 'site'])
    expect(value('column_missing_ratio', `"${column}"`)).toBeCloseTo(
      mean(rows.map((row) => Number(row[column] == null))),
      6,
    );
  expect(text.match(/^freshet_column_missing_ratio/gm)).toHaveLength(3);

  const scored = (list, lines) => list.map((row, at) => ({ ...row, prediction: Number.parseFloat(lines[at]) }));
  const progressive = scored(rows, readFileSync(folder('scores'), 'utf8').split('\n'));
  const sliceOf = ({ country = '(missing)' }) => (country.startsWith('rare') ? '(other)' : country);
  expect(text.match(/^freshet_slice_logloss/gm)).toHaveLength(4);
  for (const name of ['de', ODD, '(missing)', '(other)']) {
    const slice = progressive.filter((row) => sliceOf(row) === name);
    const label = `value=${JSON.stringify(name)}`;
    expect(value('slice_examples', label)).toBe(slice.length);
    expect(value('slice_logloss', label)).toBeCloseTo(logloss(slice), 4);
    expect(value('slice_calibration_ratio', label)).toBeCloseTo(
      mean(slice.map((row) => row.prediction)) / mean(slice.map((row) => row.click)),
      4,
    );
  }

  expect(value('event_time_lag_seconds')).toBeGreaterThan(3599);
  expect(value('event_time_lag_seconds')).toBeLessThan((Date.now() - Date.parse(rows[0].at)) / 1000);
  expect(value('event_timestamp_seconds')).toBeCloseTo(Date.parse(rows[0].at) / 1000, -1);

  const final = scored(
    held,
    (await succeed(['predict', folder('model'), folder('again.jsonl', jsonLines(held))])).split('\n'),
  );
  expect(value('held_out_examples')).toBe(500);
  expect(value('held_out_logloss')).toBeCloseTo(logloss(final), 4);
  expect(value('held_out_auc')).toBeCloseTo(
    exactAuc(
      final.map((row) => row.prediction),
      held.map((row) => row.click),
    ),
    2,
  );

  needs(context, 'promtool');
  expect(spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' })).toMatchObject({
    status: 0,
    stderr: '',
  });
});

test('sampled figures follow the window, an ignored column can be sliced by, and a misspelt one is warned of', async () => {
  const rows = [...rowsOf(6000, 3).map((row) => ({ ...row, site: 'old', age: 1 })), ...rowsOf(9000, 4)];
  const trainer = await learning(scratch(), rows, {
    input: { label: 'click', ignore: ['at', 'site'] },
    training: { workers: 1, batchSize: 200, slowStart: false },
    evaluation: { by: 'site', time: 'att', windowExamples: 8000 },
  });
  // All rows together have a missing rate of 0.24, and only the latest have 0.4.
  const text = await trainer.scrape(
    (scraped) => Math.abs(metricValue(scraped, 'freshet_column_missing_ratio', '"age"') - 0.4) < 0.1,
  );
  const examples = metricValue(text, 'freshet_slice_examples');
  expect(metricValue(text, 'freshet_slice_examples', '"s3"') / examples).toBeCloseTo(0.2, 3);
  expect(Math.abs(examples - 8000)).toBeLessThan(1100);
  expect(text).not.toMatch(/value="old"|^freshet_event_time_lag_seconds/m);
  expect(trainer.stderr).toContain('evaluation.time: the first records had no column "att". Did you mean "at"?');
});

test('an unguarded address shows no value from the data, and a trial leaves the service’s outputs alone', async () => {
  const folder = scratch();
  const rows = [...rowsOf(1200, 1), { click: 1, visits: { 'ann@example.org': 1 } }];
  const trainer = await learning(folder, rows, {
    // The rule knows only the usual spellings of loopback, so this one counts as beyond it.
    http: { listen: '127.1:0' },
    training: { workers: 1, slowStart: false },
    evaluation: { by: 'site' },
    publish: { file: 'production.model' },
    serving: { kafka: { topic: 'requests', to: 'scores' } },
  });
  const shown = (await trainer.metrics()) + (await (await fetch(`${await trainer.url()}/v1/status`)).text());
  expect(metricValue(shown, 'freshet_new_columns')).toBe(1);
  expect(metricValue(shown, 'freshet_shard_up')).toBe(1);
  expect(shown).not.toMatch(/"s\d"|example\.org/);
  trainer.child.stdin.end();
  expect((await trainer.exited).code, trainer.stderr).toBe(0);
  expect(trainer.stderr).toContain("leaves out the pipeline's publish.file, serving.kafka");
  expect(existsSync(folder('production.model'))).toBe(false);
});

test.for([
  ['a category', { label: 'click', weight: 'w' }, {}],
  [
    'an ignored column, with negatives sampled',
    { label: 'click', weight: 'w', ignore: ['site'] },
    { keepNegatives: 0.5 },
  ],
])('segments by %s count every example of a rare label', async ([, input, model]) => {
  const folder = scratch();
  const random = seededRandom(5);
  const rows = Array.from({ length: 130_000 }, (_, at) => ({
    click: Number(random() < 0.002),
    site: `s${Math.floor(60 * random() ** 2)}`,
    w: 1 + (at % 3),
  }));
  const evaluation = { by: 'site', maxValues: 100, windowExamples: 1e6 };
  const settings = { source: { files: '-' }, http: { listen: '127.0.0.1:0' }, training: { workers: 1 } };
  const pipeline = folder('pipeline.yaml', { ...settings, input, model, evaluation });
  const trainer = start(['train', '-', '--pipeline', pipeline, '--predictions', folder('scores')], { input: null });
  trainer.child.stdin.write(jsonLines(rows));
  const text = await until('every row', async () => {
    const scraped = await trainer.metrics();
    const total = (name) => metricValue(scraped, `freshet_${name}_total`);
    return total('examples') + total('filtered_records') === rows.length && scraped;
  });
  trainer.child.stdin.end();
  expect((await trainer.exited).code, trainer.stderr).toBe(0);
  expect(metricValue(text, 'freshet_slice_examples')).toBe(metricValue(text, 'freshet_examples_total'));
  const scores = readFileSync(folder('scores'), 'utf8').split('\n').map(Number.parseFloat);
  for (const site of ['s0', 's1', 's2']) {
    const total = (part) => rows.reduce((sum, row, at) => sum + (row.site === site ? row.w * part(row, at) : 0), 0);
    const ratio = metricValue(text, 'freshet_slice_calibration_ratio', `"${site}"`) * total(({ click }) => click);
    // The kept negatives stand for the others, to within the noise of that draw.
    expect(ratio / total((_, at) => scores[at])).toBeCloseTo(1, model.keepNegatives ? 1 : 4);
  }
});
