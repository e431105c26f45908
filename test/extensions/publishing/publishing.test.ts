// Who may write a published file, and what a run on files may touch.
import { existsSync, readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { SILENT_LOG } from '../../../src/base/log.js';
import { PublishedFile } from '../../../src/extensions/publishing/published-file.js';
import { Publisher } from '../../../src/extensions/publishing/publisher.js';
import { readModel } from '../../../src/learning/model-file.js';
import { fixture, freshet, scratch, startShard, succeed, train, until, weightsOf } from '../../support/cli.js';
import { clicks, expectRefusal, service } from '../../support/kafka/topics.js';
import { ask, examplesIn, problemOf } from '../../training/safety/support.js';
import { CHUNK, flipped, SteppedPipeline } from '../guard/support.js';

const simulated = (more) => ({
  source: { simulate: { rate: 500, fields: 3 } },
  training: { workers: 1 },
  http: { listen: '127.0.0.1:0' },
  publish: { file: 'model', every: '50ms' },
  ...more,
});

test('a second pipeline is refused the file that another publishes, whatever its name', async () => {
  const folder = scratch();
  const first = service(folder('first.yaml', simulated({ name: 'clicks' })));
  await first.logged(/Published/);
  const namesake = folder('namesake.yaml', simulated({ name: 'clicks', seed: 2 }));
  expectRefusal(await freshet(['run', namesake]), 2, /another running pipeline publishes .*model/);
  await first.finish();
  const other = folder('other.yaml', simulated({ name: 'fraud' }));
  const before = readFileSync(folder('model'));
  expectRefusal(await freshet(['run', other]), 2, /published by the pipeline "clicks", and this one is "fraud"/);
  expect(readFileSync(folder('model'))).toEqual(before);
});

test('pipelines without a name are told apart by their topics', async () => {
  const path = scratch()('model');
  const claim = (topic) =>
    PublishedFile.claim(path, parsePipeline({ source: { kafka: { brokers: '127.0.0.1:1', topic } } }, ''));
  const first = await claim('clicks');
  await first.replace(await readModel(fixture('formats/v1/clicks.model')), {});
  await first.close();
  await expect(claim('payments')).rejects.toThrow(/another pipeline without a name/);
  await (await claim('clicks')).close();
});

test('of two trainers’ models the newer stays published, even if the older is finished later', async () => {
  const path = scratch()('model');
  const config = parsePipeline({ source: { simulate: {} }, shards: ['127.0.0.1:1'] }, '');
  const slow = await PublishedFile.claim(path, config);
  const quick = await PublishedFile.claim(path, config);
  onTestFinished(() => Promise.all([slow.close(), quick.close()]));
  const model = await readModel(fixture('formats/v1/clicks.model'));
  const publish = (file, examples, { generation = 0, blocks = model.blocks } = {}) =>
    file.replace({ ...model, examples, blocks }, { progress: { lineage: 'one', generation, examples } });
  async function* overtaken() {
    expect(await publish(quick, 200)).toBe(true);
    yield* model.blocks;
  }
  expect(await publish(slow, 100, { blocks: overtaken() })).toBe(false);
  expect(await publish(slow, 150)).toBe(false);
  expect(await examplesIn(path)).toBe(200);
  // A rollback's model is the newer one.
  expect(await publish(slow, 50, { generation: 1 })).toBe(true);
  expect(await examplesIn(path)).toBe(50);
});

test('a publisher that is closed during a write keeps the file locked until the write ends', async () => {
  const steps = [];
  const file = {
    currentHeader: async () => undefined,
    async replace() {
      await nextTurn();
      steps.push('written');
      return true;
    },
    close: async () => steps.push('unlocked'),
  };
  const publisher = new Publisher({ newest: async () => ({ identity: 'one' }) }, file, 60_000, SILENT_LOG);
  await Promise.all([publisher.publishNow(), publisher.close()]);
  expect(steps).toEqual(['written', 'unlocked']);
});

test.for(['state', 'shards'])(
  'training on a file leaves the pipeline’s %s alone, and --into-pipeline learns into it',
  async (kind) => {
    const folder = scratch();
    const place = kind === 'state' ? { state: { dir: 'state' } } : { shards: [(await startShard(0, 1)).address] };
    const source = { kafka: { brokers: '127.0.0.1:1', topic: 'unused' } };
    const pipeline = folder('service.yaml', {
      source,
      grpc: { listen: (await startShard(0, 1)).address },
      input: { deadLetters: { topic: 'dead' } },
      ...place,
    });
    const learn = (name, count, ...flags) =>
      train([folder(name, clicks(count).join('\n')), '--pipeline', pipeline, ...flags]);
    expect((await learn('history.jsonl', 300, '--into-pipeline')).modelExamples).toBe(300);
    expect((await learn('trial.jsonl', 20)).modelExamples).toBe(20);
    expect((await learn('more.jsonl', 5, '--into-pipeline')).modelExamples).toBe(305);
  },
);

test('during a hold, --out writes the snapshot that is served, and export refuses the live model', async () => {
  const folder = scratch();
  const stepped = new SteppedPipeline({
    guard: { maxLossRise: 0.2, windowExamples: 1000 },
    state: { dir: folder('state') },
    publish: { file: folder('model') },
    http: { listen: '127.0.0.1:0' },
  });
  await stepped.start({ out: folder('out') });
  await stepped.learn(undefined, 10 * CHUNK);
  await stepped.learnUntil('armed', async () => (await stepped.guard()).state === 'armed');
  await stepped.learnUntil('held', () => stepped.eventsOf('held').length > 0, flipped);
  const { snapshot } = await stepped.guard();
  await stepped.stop();
  expect(await examplesIn(folder('out'))).toBe(snapshot.examples);
  expect(await weightsOf(folder('out'))).toEqual(await weightsOf(folder('model')));

  const exported = ['export', folder('state'), '--out', folder('exported')];
  expectRefusal(await freshet(exported), 1, /held back.*--live/);
  expect(existsSync(folder('exported'))).toBe(false);
  await succeed([...exported, '--live']);
  expect(await examplesIn(folder('exported'))).toBe(stepped.rows);
});

test('one trainer’s hold keeps another from serving and publishing the model that they share', async () => {
  const folder = scratch();
  const shared = {
    shards: [(await startShard(0, 1)).address],
    http: { listen: '127.0.0.1:0' },
    publish: { file: folder('model'), every: '50ms' },
  };
  const guard = (name) => ({ maxLossRise: 0.2, windowExamples: 1000, dir: folder(name) });
  const holder = await new SteppedPipeline({ ...shared, guard: guard('one') }).start();
  await holder.learn(undefined, 10 * CHUNK);
  await holder.learnUntil('armed', async () => (await holder.guard()).state === 'armed');
  // Like a trainer without partitions, this one is sent no examples.
  const idle = await new SteppedPipeline({ ...shared, guard: guard('two') }).start();
  const other = { url: () => until('its address', () => idle.url), stderr: '' };
  other.status = async () => (await fetch(`${await other.url()}/v1/status`)).json();
  await holder.learnUntil('held', () => holder.eventsOf('held').length > 0, flipped);
  const { snapshot } = await holder.guard();

  await problemOf(other, 'guard_holding');
  await holder.learn(flipped);
  await until('the snapshot’s answer', async () => (await ask(other, { f1: 'a' })).examples === snapshot.examples);
  await idle.stop();
  expect(await examplesIn(folder('model'))).toBe(snapshot.examples);
});
