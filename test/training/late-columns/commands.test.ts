import { expect, test } from 'vitest';
import { readModel } from '../../../src/learning/model-file.js';
import { freshet, scratch, succeed, train } from '../../support/cli.js';
import { columnIn, dwell, impressions, jsonLines } from './support.js';

const RECORDS = impressions(2500, 1200, (row) => ({ seen: row.seen, dwell_ms: dwell(row) }));
const PROBES = jsonLines([
  { site: 'site1', seen: '2031-05-06T08:00:00Z' },
  { site: 'site1', seen: '2031-05-06T08:00:00Z', dwell_ms: 5000 },
  { site: 'site1', seen: '2031-05-06T20:00:00Z' },
]);

test.each([
  ['darlin', 'a file'],
  ['gbdt', 'a pipe'],
])('%s decides on the late columns of %s, and its model file keeps the decisions', async (type, source) => {
  const folder = scratch();
  const input = jsonLines(RECORDS);
  const data = source === 'a pipe' ? '-' : folder('data', input);
  const args = ['train', data, '--model', type, '--workers', 2, '--out', folder('model'), '--json'];
  const { code, stdout, stderr } = await freshet(args, { input });
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout).examples).toBe(2500);
  expect(stderr.match(/WARN +Column "dwell_ms" gives the label away/g)).toHaveLength(1);
  const predictions = await succeed(['predict', folder('model'), '-'], { input: PROBES });
  const [morning, withDwell, evening] = predictions.split('\n').map(Number);
  expect(withDwell).toBe(morning);
  expect(evening).toBeGreaterThan(morning + 0.15);
});

test('inspect and check show the decisions in a state folder', async () => {
  const folder = scratch();
  folder('data', jsonLines(RECORDS));
  const pipeline = folder('pipeline.yaml', { source: { files: 'data' }, state: { dir: 'state' }, shards: 2 });
  await succeed(['run', pipeline]);
  const decided = /time: seen\n.*withheld as a leak: dwell_ms/s;
  expect(await succeed(['inspect', folder('state')])).toMatch(decided);
  expect(await succeed(['check', pipeline])).toMatch(decided);
  const declared = await succeed(['check', pipeline, '--set', 'input.numeric=[dwell_ms]']);
  expect(declared).toMatch(/column "dwell_ms" was ignored and is now number/);
});

test('columns are inferred from the first records that pass the filter', async () => {
  const folder = scratch();
  const data = folder('data', jsonLines(impressions(10_500, 0, ({ n, seen }) => ({ n, seen }))));
  const module = folder('filter.mjs', 'export const filter = ({ n }) => n >= 10_000;');
  const summary = await train([data, '--set', `input.module=${module}`, '--only', 'seen', '--out', folder('model')]);
  expect(summary).toMatchObject({ examples: 500, filtered: 10_000, keys: 1 + 24 + 7 });
  expect(columnIn((await readModel(folder('model'))).spec, 'seen')).toMatchObject({ kind: 'time' });
});

test('the label is found past events of another kind that an expression drops', async () => {
  const views = Array.from({ length: 100 }, (_, row) => `{"kind":"view","click":${row % 2}}\n`);
  const data = scratch()('events.jsonl', '{"kind":"ping"}\n'.repeat(3000) + views.join(''));
  expect(await train([data, '--workers', '1', '--set', 'input.filter=kind == "view"'])).toMatchObject({
    examples: 100,
  });
});
