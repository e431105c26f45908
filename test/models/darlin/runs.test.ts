import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fixture, freshet, metricValue, scratch, start, startShard, succeed, train, until } from '../../support/cli.js';
import { expectRefusal } from '../../support/kafka/topics.js';
import { asLibsvm, darlin, evaluate, namedWeights, sets, sparseRows } from './support.js';

test('the cache is used for the same data and settings only, and a damaged one is ignored', async () => {
  const folder = scratch();
  const rows = sparseRows(1000, { indices: 2000 });
  const data = folder('rows.libsvm', `${asLibsvm(rows)}1 nonsense\n`);
  const run = async (threshold) => {
    const settings = {
      'solver.cache': folder('cache'),
      'model.tailThreshold': threshold,
      'model.l1': 0.1,
      'model.maxPasses': 3,
    };
    const { stdout, stderr } = await freshet([
      'train',
      data,
      '--model',
      'darlin',
      '--workers',
      1,
      '--json',
      '--out',
      folder('model'),
      ...sets(settings),
    ]);
    return {
      summary: { ...JSON.parse(stdout), seconds: 0 },
      isCached: stderr.includes('Using the preprocessed'),
      stderr,
      model: readFileSync(folder('model')),
    };
  };
  const first = await run(3);
  const counts = new Map();
  for (const [index] of rows.flatMap(({ features }) => features)) counts.set(index, (counts.get(index) ?? 0) + 1);
  const common = 1 + [...counts.values()].filter((count) => count > 3).length;
  expect(first.summary.keys).toBeGreaterThanOrEqual(common);
  expect(first.summary.keys).toBeLessThan(common + 10);
  expect(first).toMatchObject({ isCached: false, summary: { examples: 1000, rejected: 1 } });
  expect(await run(3)).toMatchObject({ isCached: true, summary: first.summary, model: first.model });

  truncateSync(join(folder('cache'), readdirSync(folder('cache'))[0]), 5000);
  expect(await run(3)).toMatchObject({
    isCached: false,
    model: first.model,
    stderr: expect.stringContaining('is damaged'),
  });
  expect(await run(0)).toMatchObject({ isCached: false, summary: { keys: counts.size + 1 } });
  writeFileSync(data, asLibsvm(rows.slice(1)));
  expect(await run(0)).toMatchObject({ isCached: false, summary: { examples: 999 } });
});

test('data that would not fit is refused before its end, with its size; and so is data of one class', async () => {
  const folder = scratch();
  const huge = folder('huge.yaml', {
    source: { simulate: { examples: 1e9, fields: 10 } },
    model: { type: 'darlin' },
    training: { workers: 1 },
    memory: { max: '100MB' },
    http: { listen: '127.0.0.1:0' },
  });
  const [large, alike] = await Promise.all([
    freshet(['run', huge]),
    freshet(['train', folder('alike.libsvm', '1 1:1\n1 2:1\n'), '--model', 'darlin', '--workers', 1]),
  ]);
  // 1e9 rows of 28 bytes, and of 11 features of 12 bytes, are 149 GB. The source is a few batches ahead of the worker.
  expectRefusal(large, 1, /needs about \d{2,3}(\.\d)?GB of memory, and the limit is 100MB/);
  expectRefusal(alike, 1, /No example is negative/);
});

test('two processes that read the same file are refused', async () => {
  const file = scratch()('rows.libsvm', asLibsvm(sparseRows(100)));
  const { address } = await startShard(0, 1);
  const args = ['train', file, '--model', 'darlin', '--workers', 1, '--shards', address];
  const both = [0, 1].map((index) => start([...args, ...sets({ 'peers.count': 2, 'peers.index': index })]));
  expectRefusal(await Promise.race(both.map(({ exited }) => exited)), 2, /Two processes read the same files/);
});

test('two processes solve their joined data; a lost process or shard ends the others, and a rerun resumes', async () => {
  const folder = scratch();
  const rows = sparseRows(3000);
  const parts = [rows.slice(0, 1000), rows.slice(1000)].map((part, index) => folder(`${index}.libsvm`, asLibsvm(part)));
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const both = (settings) =>
    parts.map((part, process) =>
      start([
        ...['train', part, '--model', 'darlin', '--workers', 1, '--json', '--state', folder(`state-${process}`)],
        ...['--shards', shards.map(({ address }) => address).join(), '--out', folder(`model-${process}`)],
        ...sets({ 'peers.count': 2, 'peers.index': process, ...settings }),
      ]),
    );
  // Rounded gradients never get this exact.
  const endless = { 'model.tolerance': 1e-12, 'model.maxPasses': 1e6, 'shards.filters': true };
  const [survivor, victim] = both({ ...endless, 'http.listen': '127.0.0.1:0' });
  await until('a saved pass', () => readdirSync(folder('state-0')).some((name) => /^progress-.*model$/.test(name)));
  const metrics = await survivor.metrics();
  for (const name of ['objective', 'nonzero_weights', 'active_features', 'passes'])
    expect(metricValue(metrics, `freshet_solver_${name}`), name).toBeGreaterThan(0);
  const [before, after] = ['before', 'after'].map((stage) => metricValue(metrics, 'freshet_wire_bytes_total', stage));
  expect(after).toBeLessThan(before);
  await victim.stop('SIGKILL');
  expectRefusal(await survivor.exited, 1, /lost a peer.*process 1 is gone.*resumes from the last saved pass/);

  const ends = await Promise.all(both({}).map(({ exited }) => exited));
  expect(ends[0].stderr).toMatch(/Resuming from a saved fit pass=[1-9].*Using the preprocessed data/s);
  expect(ends[1].stderr).not.toContain('Pass 1,');
  const [summary, other] = ends.map(({ stdout }) => JSON.parse(stdout));
  expect([summary.examples, other.examples, other.modelExamples]).toEqual([1000, 2000, 3000]);
  const [weights, alone] = await Promise.all([
    namedWeights(folder('model-1')),
    darlin(parts[0], {}, parts[1], '--workers', 1),
  ]);
  expect(evaluate(rows, weights, 1).objective / summary.objective).toBeCloseTo(1, 6);
  expect(summary.objective / alone.objective).toBeCloseTo(1, 3);

  const orphans = both(endless);
  await orphans[0].logged(/Pass \d+/);
  await shards[1].stop('SIGKILL');
  for (const { exited } of orphans) expectRefusal(await exited, 1, /lost a peer/);
});

test('an online pipeline continues from the model, which its first pushes barely move', async () => {
  const folder = scratch();
  const [header, ...lines] = readFileSync(fixture('clicks.csv'), 'utf8').trim().split('\n');
  const [early, late] = [lines.slice(0, 1950), lines.slice(1950)].map((part, at) =>
    folder(`${at}.csv`, [header, ...part].join('\n')),
  );
  const settings = { 'model.priority': 'f2' };
  const fitted = await darlin(
    early,
    settings,
    '--label',
    'click',
    '--workers',
    1,
    '--out',
    folder('sparse'),
    '--test',
    late,
  );
  const [online, predictions, before] = await Promise.all([
    train([
      late,
      '--label',
      'click',
      '--workers',
      1,
      '--out',
      folder('next'),
      ...sets({ 'model.from': folder('sparse'), 'model.optimizer.l1': 1 }),
    ]),
    succeed(['predict', folder('sparse'), late]),
    namedWeights(folder('sparse')),
  ]);
  const losses = predictions
    .trim()
    .split('\n')
    .map((text, row) => -Math.log(lines[1950 + row][0] === '1' ? Number(text) : 1 - Number(text)));
  expect(fitted.test.logloss).toBeCloseTo(losses.reduce((sum, loss) => sum + loss) / 50, 5);
  expect(Math.abs(online.progressive.logloss - fitted.test.logloss)).toBeLessThan(0.02);
  expect(online.modelExamples).toBe(2000);
  const after = await namedWeights(folder('next'));
  const total = (measure) =>
    [...before].reduce((sum, [name, { weight }]) => sum + Math.abs(measure(weight, after.get(name).weight)), 0);
  expect(total((old, now) => now - old)).toBeLessThan(0.25 * total((old) => old));
});
