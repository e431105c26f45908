import { execFileSync } from 'node:child_process';
import { lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { scratch, startShard, succeed, train } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { checkpointsIn, clicks, damage, expectRefusal, expectSimulatorCounts, startService } from './support.js';

test('a damaged checkpoint falls back loudly and the gap is replayed; with all damaged, nothing starts', async () => {
  const folder = scratch();
  const state = { dir: folder('state'), every: '100ms', keep: 3 };
  const first = startService(folder, { state, shards: 2 });
  await first.exceeds('checkpoints_total', 3, 'shard="1"');
  const { modelExamples } = await first.finish();
  expect(checkpointsIn(folder('state/shard-1'))).toHaveLength(3);

  // Two, since the newest may hold no more rows than the one before it.
  for (const path of checkpointsIn(folder('state/shard-1')).slice(0, 2)) damage(path);
  const second = startService(folder, { state, shards: 2 });
  await second.logged(/ERROR .*checkpoint-\d+-aligned.bin is damaged.*Falling back/);
  await second.learned(modelExamples);
  expect(await second.exceeds('checkpoints_damaged_total', 0, 'shard="1"')).toBe(2);
  expect((await second.finish()).replayed).toBeGreaterThan(0);
  await expectSimulatorCounts(state.dir);

  const checkpoints = checkpointsIn(folder('state/shard-0'));
  for (const path of checkpoints) damage(path);
  await expectRefusal(['run', second.pipeline], 1, /Every checkpoint in .*shard-0 is damaged\. Put a backup there/);
  expect(checkpointsIn(folder('state/shard-0'))).toEqual(checkpoints);
});

test('a disk that takes no more keeps the last good checkpoint, raises a metric, and recovers', async (context) => {
  needs(context, 'prlimit');
  const folder = scratch();
  const state = { dir: folder('state'), every: '100ms' };
  const limitFiles = ({ child }, bytes) => execFileSync('prlimit', [`--pid=${child.pid}`, `--fsize=${bytes}:`]);
  const trainer = startService(folder, { state });
  await trainer.saved();
  limitFiles(trainer, 2000);
  const failures = await trainer.exceeds('checkpoint_failures_total', 0);
  await trainer.logged(/ERROR The checkpoint failed, and is tried again.*EFBIG/);
  const kept = checkpointsIn(folder('state/shard-0'));
  const saved = await expectSimulatorCounts(state.dir);
  await trainer.exceeds('checkpoint_failures_total', failures);
  await trainer.learned(saved);
  expect(checkpointsIn(folder('state/shard-0'))).toEqual(kept);

  const written = await trainer.exceeds('checkpoints_total', 0);
  limitFiles(trainer, 'unlimited');
  await trainer.exceeds('checkpoints_total', written);
  limitFiles(trainer, 2000);
  const { code, stderr } = await trainer.stop();
  expect([code, stderr.split('\n').at(-2)]).toEqual([1, expect.stringMatching(/Cannot write .*free space/)]);
  expect(await expectSimulatorCounts(state.dir)).toBeGreaterThan(saved);
  expect(readdirSync(folder('state/shard-0')).filter((name) => name.endsWith('.tmp'))).toEqual([]);
});

test.for([
  ['short', 'state'],
  ['long', `${'deep-'.repeat(30)}/state`],
])('a folder with a %s path has one user, and a killed one does not block it', async ([, name]) => {
  const folder = scratch();
  const state = folder(name);
  const second = ['shard', '--index', 0, '--of', 1, '--listen', '127.0.0.1:0', '--state', state];
  const first = await startShard(0, 1, ['--state', state]);
  first.child.kill('SIGSTOP');
  await expectRefusal(second, 1, /state is in use by another Freshet process/);
  await expectRefusal(['train', folder('a.jsonl', clicks(0, 10)), '--state', state], 1, /is in use/);
  await first.stop('SIGKILL');
  folder(`${name}/.checkpoint-0000000001.bin.0a1b2c3d.tmp`, 'half written');
  expect((await (await startShard(0, 1, ['--state', state])).stop()).code).toBe(0);
  expect(readdirSync(state)).toEqual([]);
});

test('a model is written through a link or a pipe, and not in its place', async () => {
  const folder = scratch();
  await train([folder('a.jsonl', clicks(0, 200)), '--state', folder('state'), '--workers', 1]);
  symlinkSync(folder('target', 'old'), folder('link'));
  await succeed(['export', folder('state'), '--out', folder('link')]);
  expect(lstatSync(folder('link')).isSymbolicLink()).toBe(true);
  execFileSync('mkfifo', [folder('pipe')]);
  const [piped] = await Promise.all([
    readFile(folder('pipe')),
    succeed(['export', folder('state'), '--out', folder('pipe')]),
  ]);
  expect(piped.equals(readFileSync(folder('target')))).toBe(true);
});
