import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { scratch, succeed, train } from '../../support/cli.js';
import { clicks, set } from '../recovery/support.js';
import { learn, openShards } from './support.js';

const FILES = { files: ['a.csv'] };
const ENDLESS = { simulate: {} };

test.each([
  [{ push: 'often' }, FILES, /push: expected batch, epoch or a number/],
  [{ push: 0 }, FILES, /training.push/],
  [{ push: 'epoch' }, ENDLESS, /an endless source has no epochs/],
  [{ average: true }, FILES, /set training.consistency to sync or quorum/],
  [{ average: true, consistency: 'bounded' }, FILES, /averaged over a round/],
  [{ maxAhead: 1, consistency: 'sync' }, FILES, /maxAhead: has no effect/],
  [{ backupWorkers: 1 }, FILES, /backupWorkers: has no effect/],
  [{ lease: '1s' }, FILES, /lease: has no effect/],
  [{ consistency: 'quorum', workers: 2, backupWorkers: 2 }, FILES, /needs at least one worker/],
  [{ partition: 'overlap' }, ENDLESS, /overlap divides files/],
  [{ partition: 'random' }, { files: ['-'] }, /not a stream or standard input/],
  [{ validation: FILES }, ENDLESS, /evaluation.heldOut/],
  [{ validation: { ...FILES, patience: 3 }, epochs: 3 }, FILES, /could never stop the run/],
])('%j is refused when it is read', (training, source, message) => {
  expect(() => parsePipeline({ source, training }, 'the test')).toThrow(message);
});

test('validation follows each epoch, is never learned, and stops a run that overfits', async () => {
  const folder = scratch();
  const world = { fields: 8, cardinality: 2000 };
  const data = folder('data.jsonl', clicks(0, 400, world));
  const held = folder('held.jsonl', clicks(400, 300, world));
  const common = [data, '--workers', 2, '--test', held, ...set('training.consistency=sync', 'training.push=3')];
  const validating = set(`training.validation.files=${held}`, 'training.validation.patience=2');
  const [stopped, once] = await Promise.all([train([...common, '--epochs', 50, ...validating]), train(common)]);
  const { epochs, bestEpoch, stoppedEarly } = stopped.validation;
  const losses = epochs.map(({ logloss }) => logloss);
  expect(epochs.map(({ epoch }) => epoch)).toEqual(losses.map((_, at) => at + 1));
  expect(bestEpoch).toBe(losses.indexOf(Math.min(...losses)) + 1);
  expect([epochs.length, stoppedEarly]).toEqual([bestEpoch + 2, true]);
  expect(stopped.modelExamples).toBe(400 * epochs.length);
  expect(losses[0]).toBeCloseTo(once.test.logloss, 6);
  expect(losses.at(-1)).toBeCloseTo(stopped.test.logloss, 6);
  expect(stopped.time.localUpdates).toBeGreaterThan(0);
});

test('predictions keep their order though pushes wait, and the summary says where the time went', async () => {
  const folder = scratch();
  const rows = Array.from({ length: 500 }, (_, id) => `${id},${id % 2},v${id % 7}\n`);
  const data = folder('data.csv', `id,click,site\n${rows.join('')}`);
  const training = { workers: 3, batchSize: 7, push: 5, consistency: 'bounded', maxAhead: 0, maxBytesInFlight: '1KB' };
  const settings = set('input.id=id', `training=${JSON.stringify({ ...training, lease: '1h' })}`);
  const text = await succeed(['train', data, '--label', 'click', '--predictions', folder('p'), ...settings]);
  expect(text).toMatch(/time: reading .* gradients .* local updates .* pull .* push .* waiting [\d.]+ s/);
  const ids = readFileSync(folder('p'), 'utf8').match(/\t\d+/g).map(Number);
  expect(ids).toEqual([...rows.keys()]);
});

test.each(['sync', 'bounded', 'quorum'])(
  '%s: a trainer whose stream runs dry pushes, and stalls nobody',
  async (mode) => {
    const shards = await openShards(2);
    const training = { workers: 2, batchSize: 10, push: 4, slowStart: false, consistency: mode, lease: '1h' };
    const world = { fields: 3, cardinality: 20 };
    const stopping = new AbortController();
    let idle: Promise<unknown>;
    // One example at once, and the next in an hour.
    await new Promise((onOutcome) => {
      const source = { simulate: { ...world, rate: 1 / 3600 } };
      idle = learn({ source, training }, { shards, stop: stopping.signal, onOutcome });
    });
    const files = scratch()('clicks.jsonl', clicks(0, 500, world));
    const { keys } = await learn({ source: { files }, training }, { shards });
    expect(Math.max(...keys.map(({ count }) => count))).toBe(501);
    stopping.abort();
    await idle;
  },
);
