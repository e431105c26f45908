import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createPipeline } from 'freshet';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { readModel } from '../../../src/learning/model-file.js';
import { freshet, scratch, start, succeed, until, weightsOf } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, trueCounts } from '../../training/recovery/support.js';
import { command } from './support.js';

const GOOD = clicks(0, 600);
const BAD = clicks(600, 400);
const LATER = clicks(1000, 200);
const SETTINGS = { input: { categorical: '*' }, training: { workers: 1 }, http: { listen: '127.0.0.1:0' }, shards: 2 };

test('a stopped pipeline goes back to a time, and skips the rest, which the soak then replays; a damaged checkpoint changes no shard', async () => {
  const folder = scratch();
  const state = { dir: 'state', history: {} };
  const pipeline = folder('p.yaml', { ...SETTINGS, http: {}, source: { files: '*.jsonl' }, state });
  const learn = async (name, text) => {
    if (name) folder(name, text);
    return (await (await createPipeline(pipeline)).run()).examples;
  };
  const rollback = async (...flags) => JSON.parse(await succeed(['rollback', pipeline, '--json', ...flags]));
  await learn('a.jsonl', GOOD);
  const good = IS_SOAK && (await weightsOf(folder('state')));
  const between = new Date().toISOString();
  await learn('b.jsonl', BAD);

  const history = folder('state/shard-1/history');
  const oldest = join(history, readdirSync(history).sort()[0]);
  const bytes = readFileSync(oldest);
  writeFileSync(oldest, bytes.subarray(0, -40));
  const damaged = await freshet(['rollback', pipeline, '--to', between, '--skip']);
  expect(damaged).toMatchObject({ code: 1, stderr: expect.stringMatching(/is damaged/) });
  writeFileSync(oldest, bytes);

  expect(await rollback('--to', between, '--skip')).toMatchObject({ examples: 600, undone: 400 });
  if (IS_SOAK) expect(await weightsOf(folder('state'))).toEqual(good);
  expect(await learn('c.jsonl', LATER)).toBe(200);
  if (!IS_SOAK) return;
  expect(await rollback('--to', between, '--replay')).toMatchObject({ examples: 600, undone: 200 });
  expect(await learn()).toBe(600);
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(GOOD + BAD + LATER));
});

test('a running trainer rolls its models and champion back, publishes that, stays paused, and then learns each example once', async () => {
  const folder = scratch();
  const source = { simulate: { fields: 4, cardinality: 5000, rate: 1000 } };
  const pipeline = folder('p.yaml', {
    ...SETTINGS,
    source,
    guard: {},
    state: { dir: 'state', alignEvery: '1s', history: { latest: 1000 } },
    challengers: { factors: { model: { type: 'fm', rank: 2 } } },
    publish: { file: 'model', every: '1h' },
  });
  const trainer = start(['run', pipeline]);
  const url = await trainer.url();
  const learned = async () => (await trainer.status()).shards.map(({ examples }) => examples);
  const isPublished = async (name) => (await readModel(folder('model')).catch(() => ({}))).name === name;
  const first = await until('a kept checkpoint', async () =>
    (await command(url, 'checkpoints')).checkpoints?.find(({ examples }) => examples > 0),
  );
  await until('more examples', async () => (await learned())[0] > first.examples);
  await command(url, 'pause');
  expect(await command(url, 'promote', { body: '{"model":"factors"}' })).toMatchObject({ champion: 'factors' });
  await until('the new champion’s file', () => isPublished('factors'));
  for (const [body, message] of [
    [{ to: '1000d', offsets: 'skip' }, /No checkpoint is as old as/],
    [{ to: 'noon', offsets: 'skip' }, /is not a time/],
    [{ to: first.time }, /skip or replay/],
  ]) {
    const refusal = await command(url, 'rollback', { body: JSON.stringify(body) });
    expect(refusal).toMatchObject({ status: 400, error: { message: expect.stringMatching(message) } });
  }
  const flags = ['--to', first.time, '--replay', '--set', `http.listen=${new URL(url).host}`];
  expect(await succeed(['rollback', pipeline, ...flags])).toContain(`Rolled back to ${first.time}`);
  await until(
    'the trainer to follow',
    async () => String(await learned()) === String([first.examples, first.examples]),
  );
  await until('the old champion’s file', () => isPublished('default'));
  await until('the old champion', async () => (await (await fetch(`${url}/v1/model`)).json()).model === 'default');
  expect((await trainer.status()).paused).toBe(true);
  await command(url, 'resume');
  await until('learning', async () => (await learned())[0] > first.examples);
  expect((await trainer.stop()).code).toBe(0);
  const counts = countsOf(await weightsOf(folder('state')));
  expect(counts).toEqual(trueCounts(clicks(0, counts.at(-1))));
  expect(countsOf(await weightsOf(folder('state'), '--model', 'factors'))).toEqual(counts);
});
