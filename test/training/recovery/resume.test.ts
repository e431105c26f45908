import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { freshet, scratch, start, succeed, train, weightsOf } from '../../support/cli.js';
import {
  clicks,
  countsOf,
  expectRefusal,
  expectSimulatorCounts,
  inspect,
  set,
  startService,
  trueCounts,
  WORLD,
  watch,
} from './support.js';

const WATCHED = set('http.listen=127.0.0.1:0');

test('one worker, stopped with SIGTERM and resumed, ends with the same model bit for bit', async () => {
  const folder = scratch();
  const files = [folder('a.jsonl', clicks(0, 40_000)), folder('b.jsonl.gz', gzipSync(clicks(40_000, 40_000)))];
  // Batches this small end slow start early, so stops fall both within it and after it.
  const args = [...files, '--workers', 1, '--shards', 2, '--epochs', 3, ...set('training.batchSize=300')];
  const whole = await train([...args, '--state', folder('unbroken'), '--out', folder('unbroken.model')]);
  const resumable = [...args, '--state', folder('state'), '--out', folder('resumed.model')];
  let learned = 0;
  for (const examples of [500, 25_000, 25_000]) {
    const trainer = watch(start(['train', ...resumable, ...WATCHED, '--json']));
    await trainer.exceeds('examples_total', examples);
    const summary = await trainer.finish();
    learned += summary.examples;
    expect(summary).toMatchObject({ stopped: true, modelExamples: learned });
  }
  const last = await train(resumable);
  expect(last.examples).toBeGreaterThan(0);
  expect(learned + last.examples).toBe(whole.examples);
  expect(await succeed(['inspect', folder('resumed.model'), '--weights'])).toBe(
    await succeed(['inspect', folder('unbroken.model'), '--weights']),
  );
});

test('files that are resumed after SIGKILL count each example once', async () => {
  const folder = scratch();
  const data = clicks(0, 20_000);
  const args = [folder('a.jsonl.gz', gzipSync(data)), '--workers', 2, '--shards', 3, '--epochs', 3];
  args.push('--state', folder('state'), ...set('state.every=100ms'));
  const trainer = watch(start(['train', ...args, ...WATCHED, ...set('training.batchSize=2')]));
  await trainer.saved();
  expect((await trainer.stop('SIGKILL')).code).toBeNull();
  const { examples } = await train(args);
  expect(examples).toBeLessThan(60_000);
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(data).map((count) => 3 * count));
});

test('a finished run learns only new files, and a changed one is refused until a seek', async () => {
  const folder = scratch();
  const [first, second, third] = [0, 1, 2].map((part) => clicks(1000 * part, 1000));
  folder('day-1.jsonl', first);
  const pipeline = folder('p.yaml', {
    source: { files: ['day-*.jsonl'] },
    state: { dir: 'state' },
    training: { workers: 1 },
    http: { listen: '127.0.0.1:0' },
  });
  const run = async () => JSON.parse(await succeed(['run', pipeline, '--json']));
  expect(await run()).toMatchObject({ examples: 1000 });
  expect(await run()).toMatchObject({ examples: 0, modelExamples: 1000 });
  folder('day-2.jsonl', second);
  expect(await run()).toMatchObject({ examples: 1000, modelExamples: 2000 });

  folder('day-2.jsonl', third + second);
  await expectRefusal(['run', pipeline], 2, /day-2.jsonl is not the data that was learned from.*freshet seek/);
  const before = await weightsOf(folder('state'));
  await succeed(['seek', pipeline, '--to', 'end']);
  expect(await run()).toMatchObject({ examples: 0 });
  await succeed(['seek', pipeline, '--to', 'start']);
  expect(await weightsOf(folder('state'))).toEqual(before);
  expect(await run()).toMatchObject({ examples: 3000, modelExamples: 5000 });
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(first + second + first + second + third));
});

test('the rolling window and the inferred columns survive a restart', async () => {
  const folder = scratch();
  const state = { dir: folder('state') };
  const first = startService(folder, { state });
  await first.learned(3000);
  const { modelExamples, progressive } = await first.finish();
  const { columns } = await inspect(state.dir);

  // It learns one example, and the next is not due for minutes.
  const idle = startService(folder, { state, source: { simulate: { ...WORLD, rate: 0.001 } } });
  const { cluster } = await idle.learned(modelExamples);
  expect(cluster.rolling.examples).toBe(modelExamples + 1);
  expect(cluster.rolling.auc).toBeCloseTo(progressive.auc, 2);
  await idle.stop();
  await expectSimulatorCounts(state.dir);

  // Alone, these rows would make f1 a number.
  const numbers = Array.from({ length: 300 }, (_, row) => `{"click":${row % 2},"f1":${row + 0.5}}\n`).join('');
  await train([folder('numbers.jsonl', numbers), '--state', state.dir, '--workers', 1]);
  expect((await inspect(state.dir)).columns).toEqual(columns);
  expect(columns).toContainEqual({ name: 'f1', kind: 'category' });
});

test('a batch too wide to learn at once is learned in parts, each row once', async () => {
  const folder = scratch();
  const rows = 200;
  const words = 120;
  const text = (prefix) => Array.from({ length: words }, (_, word) => `${prefix}${word}`).join(' ');
  const line = (row) =>
    row % 50 === 49 ? '{"click":' : JSON.stringify({ click: row % 2, a: text('a'), b: text('b') });
  const data = folder('wide.jsonl', `${Array.from({ length: rows }, (_, row) => line(row)).join('\n')}\n`);
  const args = [data, '--state', folder('state'), '--shards', 2, '--workers', 1];
  args.push(...set('input.text=a,b', 'input.crosses=[[a,b]]', 'training.slowStart=false'));
  const { stdout, stderr } = await freshet(['train', ...args, '--json', '--predictions', folder('predictions')]);
  expect(JSON.parse(stdout), stderr).toMatchObject({ examples: 196, rejected: 4 });
  // A batch is scored with the weights as pulled, so several scores show that it went in parts.
  expect(new Set(readFileSync(folder('predictions'), 'utf8').match(/^0\.\d+/gm)).size).toBeGreaterThan(1);
  expect(countsOf(await weightsOf(folder('state')))).toEqual(Array(words * words + 2 * words + 1).fill(196));
  expect((await inspect(folder('state'))).shards.map(({ positions }) => positions[data])).toEqual(['end', 'end']);
});
