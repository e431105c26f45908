// What shards do unasked: expire keys, cap their tables, and stall.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import {
  freshet,
  metricValue,
  scratch,
  start,
  startShard,
  succeed,
  train,
  until,
  weightsOf,
} from '../../support/cli.js';
import { clicks, connect, expectRefusal, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { ask, healthy, problemOf, readiness } from './support.js';

test('keys do not age through a silence, and do while other examples flow', async () => {
  const pipeline = scratch()('pipeline.yaml', {
    source: { files: ['-'] },
    memory: { expireAfter: '2s' },
    training: { workers: 1, linger: '1ms' },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = service(pipeline, [], { input: null });
  const send = (rows) => trainer.child.stdin.write(`${rows.join('\n')}\n`);
  send(clicks(2000));
  const keysAt = async (examples) =>
    (await trainer.reaches(({ shards }) => shards[0]?.examples === examples)).shards[0].keys;
  expect(await keysAt(2000)).toBe(18);
  await sleep(4000);
  send(clicks(1));
  expect(await keysAt(2001)).toBe(18);

  await until('the other keys to expire', async () => {
    send(clicks(1));
    return (await trainer.status()).shards[0].keys === 3;
  });
});

test('unique ids fill a share of the container’s memory and no more, and a larger stored model stays whole', async () => {
  const folder = scratch();
  // No test can put itself in a container, so Node is made to report one of 8 MB.
  const limit = folder('limit.cjs', 'process.constrainedMemory = () => 8 * 2 ** 20;');
  const contained = { env: { NODE_OPTIONS: `--require ${limit}` } };
  const ids = (first, count) => Array.from({ length: count }, (_, at) => `${at % 2} |f id${first + at}`).join('\n');
  const many = folder('many.vw', ids(0, 150_000));
  const capped = await train([many], contained);
  expect(capped.keys).toBeGreaterThan(16_000);
  expect(capped.keys).toBeLessThan((2 * 2 ** 20) / 52);

  const state = ['--state', folder('state')];
  expect((await train([many, ...state])).keys).toBe(150_001);
  expect((await train([folder('few.vw', ids(0, 10)), ...state], contained)).keys).toBe(150_001);
});

test('a stalled shard makes its trainer and its server unready, with the same account everywhere', async () => {
  const folder = scratch();
  const shard = await startShard(0, 1);
  const pipeline = folder('pipeline.yaml', {
    source: { simulate: { rate: 500, fields: 3 } },
    shards: [shard.address],
    training: { workers: 1 },
    http: { listen: '127.0.0.1:0' },
  });
  const publishing = ['--set', `publish.file=${folder('model')}`];
  const trainer = service(pipeline, publishing);
  const server = start(['serve', pipeline, '--token-file', folder('token', 'secret'), '--admin', '127.0.0.1:0']);
  await Promise.all([
    trainer.logged(/Published/),
    until('readiness', async () => (await readiness(server)).status === 200),
  ]);

  shard.child.kill('SIGSTOP');
  const { remedy, health } = await problemOf(trainer, 'shard_unavailable', ({ severity }) => severity === 'error');
  expect(health).toMatchObject({ ready: false, learning: 'stopped' });
  expect(await readiness(trainer)).toMatchObject({ status: 503, text: expect.stringContaining(shard.address) });
  const metrics = await trainer.metrics();
  expect(metricValue(metrics, 'freshet_ready')).toBe(0);
  expect(metricValue(metrics, 'freshet_problem', `code="shard_unavailable",severity="error",remedy="${remedy}"`)).toBe(
    1,
  );
  // The published file answers meanwhile.
  await until('the file', async () => (await readiness(trainer, '?only=serving')).status === 200);
  expect((await ask(trainer, { f1: 'a' })).status).toBe(200);
  // The server has no file, and its probe needs no token, so it gives the remedy without the cause.
  await until('the server', async () => (await readiness(server)).status === 503);
  const { text } = await readiness(server);
  expect(text).toContain(remedy);
  expect(text).not.toContain(shard.address);

  shard.child.kill('SIGCONT');
  await healthy(trainer);
  expect((await trainer.status()).health).toMatchObject({ ready: true, serving: 'live' });
  await succeed(['pause', await trainer.url()]);
  expect(await readiness(trainer)).toMatchObject({
    status: 200,
    text: expect.stringMatching(/^ready\nPaused: .*resume/),
  });
});

test('a challenger that is mistyped along with another edit comes back with its weights, and can be exported meanwhile', async () => {
  const folder = scratch();
  const days = [];
  const run = (challengers) => {
    days.push(folder(`day-${days.length}.jsonl`, clicks(100 + days.length, 1000 * days.length).join('\n')));
    return train([
      ...days,
      '--state',
      folder('state'),
      '--shards',
      2,
      '--set',
      `challengers=${JSON.stringify(challengers)}`,
    ]);
  };
  const rate = (learningRate) => ({ model: { optimizer: { learningRate } } });
  const biasCount = async (...source) => (await weightsOf(...source)).get('0000000000000001').count;
  await run({ slow: rate(0.01) });
  const before = await weightsOf(folder('state'), '--model', 'slow');
  await run({ slwo: rate(0.02) });
  await succeed(['export', folder('state'), '--model', 'slow', '--out', folder('slow.model')]);
  expect(await weightsOf(folder('slow.model'))).toEqual(before);

  await run({ slow: rate(0.02) });
  // It has the first day and the third, and not the one that it was away for.
  expect(await biasCount(folder('state'), '--model', 'slow')).toBe(100 + 102);
  expect(await biasCount(folder('state'))).toBe(100 + 101 + 102);
});

test('softmax on a topic is refused until its classes are listed', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const settings = kafka.pipeline(await kafka.topicOf(clicks(2000)), {
    model: { loss: 'softmax' },
    input: { label: 'site' },
  });
  expectRefusal(await freshet(['run', scratch()('pipeline.yaml', settings)]), 2, /needs model.classes.*"site6"/);
});
