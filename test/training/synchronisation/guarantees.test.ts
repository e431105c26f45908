import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { serveGrpc } from '../../../src/parameter-server/rpc/grpc-server.js';
import { scratch, start, until } from '../../support/cli.js';
import { clicks, set } from '../recovery/support.js';
import { openShards } from './support.js';

const BATCH = 5;
const ROUNDS = 8;
const WORKERS = 3;
const ROWS = BATCH * ROUNDS;
const WORLD = { fields: 3, cardinality: 20 };

/**
 * Two shards behind gRPC, and three workers in trainer processes. Shard 1, which does not keep the barrier, notes what each
 * worker does. It holds the first pulls until all three have begun, and then one worker's until `release`.
 */
async function stalled(trainerSizes, settings) {
  const shards = await openShards(2);
  const workers = [];
  /** For each pull of a fast worker, the pushes by which it was ahead of the slow one. */
  const leads = [];
  let release: (value?: unknown) => void;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const slow = () => workers.findLast(({ trainer }) => trainer === trainerSizes.length - 1);
  const examples = async (shard = shards[1]) =>
    (await shard.connect().respond({ status: { full: false, watermarksOf: [] } })).status.examples;

  function watched(trainer) {
    const responder = shards[1].connect();
    const worker = { trainer, pushes: 0, examplesAtPull: undefined, missed: [] };
    async function respond(request) {
      if (request.pull) {
        if (!workers.includes(worker)) workers.push(worker);
        await until('every worker to begin', () => workers.length === WORKERS);
        if (worker !== slow()) {
          await until('the slow worker to pull first', () => slow().examplesAtPull !== undefined);
          leads.push(worker.pushes - slow().pushes);
        }
        worker.examplesAtPull = await examples();
        const reply = await responder.respond(request);
        if (worker === slow()) await released;
        return reply;
      }
      if (request.push) {
        worker.missed.push((await examples()) - worker.examplesAtPull);
        worker.pushes++;
      }
      return responder.respond(request);
    }
    return { respond, close: responder.close };
  }

  const folder = scratch();
  const trainers = [];
  for (const [at, size] of trainerSizes.entries()) {
    const servers = [
      await serveGrpc('127.0.0.1:0', {}, () => shards[0].connect()),
      await serveGrpc('127.0.0.1:0', {}, () => watched(at)),
    ];
    onTestFinished(() => servers.forEach((server) => void server.close()));
    const training = { workers: size, batchSize: BATCH, slowStart: false, partition: 'contiguous', ...settings };
    const args = [folder(`${at}.jsonl`, clicks(1000 * at, size * ROWS, WORLD)), '--json'];
    const addresses = servers.map(({ address }) => address).join();
    trainers.push(start(['train', ...args, '--shards', addresses, ...set(`training=${JSON.stringify(training)}`)]));
  }
  const report = () => trainers.map(({ stderr }) => stderr).join('\n');
  await until(report, () => workers.length === WORKERS);
  return {
    workers,
    leads,
    trainers,
    release,
    /** Waits for the fast workers to have learned so many batches each, and checks that they get no further. */
    async expectProgress(batches) {
      const expected = (WORKERS - 1) * batches * BATCH;
      await until(report, async () => (await examples()) >= expected);
      await sleep(300);
      expect(await Promise.all(shards.map(examples))).toEqual([expected, expected]);
    },
    /** Releases the slow worker, checks that no example was lost, and returns the count of late pushes. */
    async finish() {
      release();
      let late = 0;
      for (const { exited } of trainers) {
        const { code, stdout, stderr } = await exited;
        expect(code, stderr).toBe(0);
        late += JSON.parse(stdout).latePushes ?? 0;
      }
      expect(await Promise.all(shards.map(examples))).toEqual([WORKERS * ROWS, WORKERS * ROWS]);
      return late;
    },
  };
}

describe.each([
  ['on threads', [3]],
  ['across processes', [2, 1]],
])('with a slow worker %s', (_, sizes) => {
  test('async waits for nobody', async () => {
    const run = await stalled(sizes, {});
    await run.expectProgress(ROUNDS);
    expect(await run.finish()).toBe(0);
    expect(Math.max(...run.workers.flatMap(({ missed }) => missed))).toBe(2 * ROWS);
  });

  test('sync waits, and every gradient is of the weights that it is applied to', async () => {
    const run = await stalled(sizes, { consistency: 'sync', lease: '1m' });
    await run.expectProgress(0);
    expect(await run.finish()).toBe(0);
    expect(run.workers.map(({ missed }) => missed)).toEqual(Array(WORKERS).fill(Array(ROUNDS).fill(0)));
    expect(new Set(run.leads)).toEqual(new Set([0]));
  });

  test('bounded lets the others get two rounds ahead, and never more', async () => {
    const run = await stalled(sizes, { consistency: 'bounded', maxAhead: 2, lease: '1m' });
    await run.expectProgress(3);
    expect(await run.finish()).toBe(0);
    expect(Math.max(...run.leads)).toBe(2);
  });

  test('quorum continues without the slow worker, and learns its refused push later', async () => {
    const run = await stalled(sizes, { consistency: 'quorum', backupWorkers: 1, lease: '1m' });
    await run.expectProgress(ROUNDS);
    for (const { missed } of run.workers) expect(missed.filter((examples) => examples > 0)).toEqual([]);
    expect(await run.finish()).toBe(1);
  });
});

test('a killed trainer leaves the barrier at once, long before its lease ends', async () => {
  const run = await stalled([2, 1], { consistency: 'sync', lease: '1h' });
  await run.trainers[1].stop('SIGKILL');
  await run.expectProgress(ROUNDS);
  expect((await run.trainers[0].exited).code).toBe(0);
});

test('a frozen trainer holds the others up for its lease only, and loses nothing', async () => {
  const run = await stalled([2, 1], { consistency: 'sync', lease: '500ms' });
  await run.expectProgress(ROUNDS);
  expect(await run.finish()).toBeGreaterThanOrEqual(1);
});
