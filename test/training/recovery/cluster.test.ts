import { existsSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { metricValue, scratch, startShard, succeed, train, until, weightsOf } from '../../support/cli.js';
import {
  checkpointsIn,
  clicks,
  damage,
  expectRefusal,
  expectSimulatorCounts,
  inspect,
  runTo,
  set,
  startService,
  WORLD,
} from './support.js';

const startShards = (folder, count) =>
  Promise.all(Array.from({ length: count }, (_, index) => startShard(index, count, ['--state', folder(`s${index}`)])));
const restart = (folder, shards, index, state = folder(`s${index}`)) =>
  startShard(index, shards.length, ['--state', state, '--listen', shards[index].address]);
const addressesOf = (shards) => shards.map(({ address }) => address);

test('a trainer waits for a missing shard, and one that is killed restarts from its own checkpoint', async () => {
  const folder = scratch();
  const shards = await startShards(folder, 2);
  await shards[1].stop();
  const trainer = startService(folder, { shards: addressesOf(shards), state: { every: '1s' } });
  await trainer.logged(/Learning waits: shard .* is unreachable/);
  expect((await fetch(`${await trainer.url()}/readyz`)).status).toBe(503);
  shards[1] = await restart(folder, shards, 1);
  await trainer.saved();
  const before = (await trainer.status()).examples;

  await shards[1].stop('SIGKILL');
  await trainer.exceeds('interruptions_total', 0);
  shards[1] = await restart(folder, shards, 1);
  const restored = Number((await shards[1].logged(/Restored a checkpoint.* examples=(\d+)/))[1]);
  expect(restored).toBeGreaterThan(0);
  await trainer.learned(Math.max(before, (await trainer.status()).examples) + 2000);
  const { examples, replayed = 0 } = await trainer.finish();
  expect(replayed).toBeLessThanOrEqual(examples - restored);
  expect(shards[0].stderr).not.toMatch(/Restored a checkpoint/);
  await expectSimulatorCounts(folder('s0'), folder('s1'));

  await succeed(['export', addressesOf(shards).join(), '--out', folder('live.model')]);
  await succeed(['export', folder('s1'), folder('s0'), '--out', folder('saved.model')]);
  expect(await weightsOf(folder('live.model'))).toEqual(await weightsOf(folder('saved.model')));
  await expectSimulatorCounts(folder('live.model'));
  await expectRefusal(
    ['export', folder('s0'), '--out', folder('half.model')],
    2,
    /hold shard 0 of 2\. Give the folder of every/,
  );
  await expectRefusal(['inspect', folder('s0'), folder('s0')], 2, /0 of 2, 0 of 2/);
  await expectRefusal(
    ['run', trainer.pipeline, '--shards', addressesOf(shards).reverse().join()],
    2,
    /is shard 1 of 2, but is listed as 0/,
  );
});

test('a shard that never comes is given up on, with the remedy', async () => {
  const folder = scratch();
  const shard = await startShard(0, 1);
  await expectRefusal(['backup', shard.address, '--out', folder('backup')], 2, /keeps no state.*--state/);
  expect(existsSync(folder('backup'))).toBe(false);
  await shard.stop();
  const args = ['train', folder('a.jsonl', clicks(0, 10)), '--shards', shard.address, ...set('shards.timeout=300ms')];
  await expectRefusal(args, 1, /Giving up: shard .* is unreachable.*raise shards.timeout/);
  await expectRefusal(['export', shard.address, '--out', folder('m')], 1, /is unreachable.*Check that/);
});

test('a stalled shard stops consumption, and memory stays flat', async () => {
  const folder = scratch();
  const shards = await startShards(folder, 2);
  const trainer = startService(folder, {
    shards: addressesOf(shards),
    source: { simulate: WORLD },
    training: { workers: 1, slowStart: false, batchSize: 2000 },
  });
  await trainer.exceeds('examples_total', 20_000);
  shards[1].child.kill('SIGSTOP');
  const sample = async () => {
    const text = await trainer.metrics();
    const names = ['freshet_examples_total', 'freshet_rows_in_flight', 'process_resident_memory_bytes'];
    const [examples, inFlight, memory] = names.map((name) => metricValue(text, name));
    return { examples, inFlight, memory };
  };
  let first = await sample();
  let since = Date.now();
  // Unchecked, the simulator makes tens of megabytes in the two seconds that the samples span.
  const last = await until('consumption to stop', async () => {
    const now = await sample();
    if (now.examples !== first.examples) {
      first = now;
      since = Date.now();
    }
    return Date.now() - since > 2000 && now;
  });
  expect(last.inFlight).toBeGreaterThan(0);
  expect(last.inFlight).toBeLessThanOrEqual(3 * 2000);
  expect(last.memory - first.memory).toBeLessThan(24 << 20);
  shards[1].child.kill('SIGCONT');
  await trainer.exceeds('examples_total', last.examples);
  const { examples } = await trainer.finish();
  expect((await inspect(folder('s0'), folder('s1'))).shards.map((shard) => shard.examples)).toEqual([
    examples,
    examples,
  ]);
});

test('a shard whose disk is lost comes back from a backup, or from the source', async () => {
  const folder = scratch();
  const shards = await startShards(folder, 2);
  const trainer = startService(folder, { shards: addressesOf(shards), state: { every: '100ms' } });
  await trainer.learned(2000);
  await succeed(['backup', '--pipeline', trainer.pipeline, '--out', folder('backup')]);
  const backedUp = await expectSimulatorCounts(folder('backup'));
  expect((await inspect(folder('backup'))).shards.map(({ aligned }) => aligned)).toEqual([true, true]);
  await trainer.learned(backedUp);
  const { modelExamples } = await trainer.finish();

  await shards[1].stop('SIGKILL');
  rmSync(folder('s1'), { recursive: true });
  shards[1] = await restart(folder, shards, 1);
  await succeed(['restore', folder('backup'), shards[1].address]);
  expect(await runTo(trainer.pipeline, modelExamples)).toMatchObject({
    examples: 0,
    replayed: modelExamples - backedUp,
  });

  await shards[0].stop('SIGKILL');
  rmSync(folder('s0'), { recursive: true });
  shards[0] = await restart(folder, shards, 0);
  const second = startService(folder, { shards: addressesOf(shards) });
  await second.logged(/WARN +Shard \S+ has no state, and its keys are learned again/);
  await second.learned(0);

  // All shards at once, under a running trainer.
  await succeed(['restore', folder('backup'), '--pipeline', second.pipeline]);
  await second.exceeds('interruptions_total', 0);
  const { examples, replayed = 0 } = await second.finish();
  await runTo(second.pipeline, modelExamples + examples + replayed);
  await expectSimulatorCounts(folder('s0'), folder('s1'));
});

test('a backup larger than one message is restored whole, and a damaged one changes no shard', async () => {
  const folder = scratch();
  const shards = await startShards(folder, 2);
  const addresses = addressesOf(shards).join();
  const learn = (name, first) =>
    train([
      folder(name, clicks(first, 500)),
      '--shards',
      addresses,
      '--workers',
      1,
      ...set('memory.admitAfter=2', 'memory.sketchBytes=9MB'),
    ]);
  const states = [folder('s0'), folder('s1')];
  await learn('a.jsonl', 0);
  await succeed(['backup', addresses, '--out', folder('backup')]);
  await expectRefusal(['backup', addresses, '--out', folder('backup')], 2, /is not empty/);
  const before = await weightsOf(...states);
  await learn('b.jsonl', 500);
  const [path] = checkpointsIn(folder('backup/shard-1'));
  damage(path);
  await expectRefusal(['restore', folder('backup'), addresses], 1, /backup\/shard-1\/checkpoint.* is damaged/);
  expect((await inspect(...states)).examples).toBe(1000);
  damage(path);
  await succeed(['restore', folder('backup'), addresses]);
  expect(await weightsOf(...states)).toEqual(before);
});
