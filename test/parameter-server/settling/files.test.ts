// On finite input a wait outlasts its run, and the files that are written meanwhile hold the former model.
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { peekModel } from '../../../src/learning/model-file.js';
import { freshet, scratch, start, succeed, train } from '../../support/cli.js';
import { set } from '../../training/recovery/support.js';
import { calibrationOf, fileOf, PROBE_FILE } from './support.js';

const DROP = set('input.ignore=coupon');
const predictionsOf = async (model, data) =>
  (await succeed(['predict', model, data])).trimEnd().split('\n').map(Number);

test('the former model outlasts runs, a second change and resharding, until the changed one has settled', async () => {
  const folder = scratch();
  const probes = folder('probes.jsonl', PROBE_FILE);
  let day = 0;
  let state = ['--state', folder('state'), '--shards', 2];
  const learn = async (count, ...args) => {
    const data = folder(`day-${++day}.jsonl`, fileOf(count, day));
    const run = await freshet(['train', data, '--workers', 1, ...state, '--out', folder('out'), ...args]);
    expect(run.code, run.stderr).toBe(0);
    return { log: run.stderr, ...(await peekModel(folder('out'))) };
  };
  await learn(60_000);
  const before = await predictionsOf(folder('out'), probes);

  const first = await learn(20, ...DROP);
  expect(first.examples).toBe(60_000);
  expect(first.log).toMatch(/gets the model from before the features changed/);
  await succeed(['export', folder('state'), '--live', '--out', folder('live')]);
  expect(calibrationOf(await predictionsOf(folder('live'), probes))).toBeLessThan(0.8);

  await succeed(['reshard', folder('state'), '--shards', 1, '--out', folder('one')]);
  state = ['--state', folder('one'), '--shards', 1];
  const both = set('input.ignore=[coupon,ad]');
  expect((await learn(20, ...both)).examples).toBe(60_000);
  await succeed(['export', folder('one'), '--out', folder('exported')]);
  for (const [index, prediction] of (await predictionsOf(folder('exported'), probes)).entries())
    expect(prediction).toBeCloseTo(before[index], 5);

  const last = await learn(50_000, ...both);
  expect(last.log).toMatch(/now served reason="it has settled"/);
  expect(last).toMatchObject({ examples: 110_040, spec: { declared: { ignore: ['coupon', 'ad'] } } });
  expect(calibrationOf(await predictionsOf(folder('out'), probes))).toBeCloseTo(1, 1);
});

test('a run without state writes the changed model, and warns only of fewer features', async () => {
  const folder = scratch();
  await train([folder('old.jsonl', fileOf(5000, 1)), '--workers', 1, '--out', folder('seed')]);
  const args = [folder('new.jsonl', fileOf(50, 2)), '--workers', 1, '--out', folder('out')];
  args.push(...set(`model.from=${folder('seed')}`));
  const fewer = await freshet(['train', ...args, ...DROP]);
  expect(fewer.stderr).toContain('has not settled since its features changed');
  expect((await peekModel(folder('out'))).examples).toBe(5050);
  const more = await freshet(['train', ...args, ...set('input.crosses=[[site,ad]]', 'input.derive.loud=site + "!"')]);
  expect(more.stderr).not.toContain('settled');
  expect((await peekModel(folder('out'))).examples).toBe(5050);
});

test('a removed history feature goes on counting for the former model', async () => {
  const folder = scratch();
  const origin = Date.UTC(2026, 0, 1);
  const record = (n) => ({ click: n % 3 === 0 ? 1 : 0, card: 'c1', ts: new Date(origin + 10_000 * n).toISOString() });
  const lines = (first, count) =>
    Array.from({ length: count }, (_, n) => `${JSON.stringify(record(first + n))}\n`).join('');
  const settings = { source: { files: ['day-*.jsonl'] }, state: { dir: 'state' }, training: { workers: 1 } };
  const history = { time: 'ts', features: { uses: { by: 'card', op: 'count', window: '1m' } } };
  const outputs = { publish: { file: 'out' }, http: { listen: '127.0.0.1:0' } };
  const run = (more) => succeed(['run', folder('p.yaml', { ...settings, ...outputs, ...more })]);
  folder('day-1.jsonl', lines(0, 600));
  await run({ history });

  // The next run covers ten windows. A history that stood still would then count no earlier use.
  folder('day-2.jsonl', lines(600, 60));
  await run({});
  expect((await peekModel(folder('out'))).examples).toBe(600);
  const server = start(['serve', folder('out'), '--listen', '127.0.0.1:0']);
  const body = JSON.stringify({ instances: [record(660)] });
  const answer = await (await fetch(`${await server.url()}/v1/explain`, { method: 'POST', body })).json();
  expect(JSON.stringify(answer)).toContain('"history":{"uses":5}');
});
