// Publishing to S3, and serving from it.
import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { forwardingLog, SILENT_LOG } from '../../../src/base/log.js';
import { PublishedFile } from '../../../src/extensions/publishing/published-file.js';
import { countKeys, readModel, writeModel } from '../../../src/learning/model-file.js';
import { WatchedFile } from '../../../src/serving/watched-file.js';
import { RebuildWatch } from '../../../src/training/online/rebuild-watch.js';
import { watchPublished } from '../../../src/training/serving/model-sources.js';
import { fixture, scratch, start, succeed, until } from '../../support/cli.js';
import { useS3 } from '../../support/s3.js';
import { ask, healthy, problemOf } from '../../training/safety/support.js';

const s3 = useS3();

const storedModel = () => readModel(fixture('formats/v1/clicks.model'));
const progressAt = (examples) => ({ progress: { lineage: 'one', generation: 0, examples } });
const examplesIn = async (key) => (await readModel(s3.url(key))).examples;

function configOf(name, topic = 'clicks') {
  const source = { kafka: { brokers: '127.0.0.1:1', topic } };
  return parsePipeline({ name, source, publish: { file: s3.url('model') } }, '');
}

const claim = (name, topic?) => PublishedFile.claim(s3.url('model'), configOf(name, topic));

test('an object belongs to the pipeline that publishes it first', async () => {
  const [clicks, fraud] = [await claim('clicks'), await claim('fraud')];
  await clicks.replace(await storedModel(), {});
  await expect(fraud.replace(await storedModel(), {})).rejects.toThrow(/published by the pipeline "clicks"/);
  await expect(claim('clicks', 'staging')).rejects.toThrow(/another pipeline of the same name/);
  expect((await (await claim('clicks')).currentHeader()).publication.pipeline).toBe('clicks');
});

test('the newer model stays, even if it arrives between the other trainer’s last check and its write', async () => {
  const [slow, quick, model] = [await claim('clicks'), await claim('clicks'), await storedModel()];
  const publish = (file, examples) => file.replace({ ...model, examples }, progressAt(examples));
  await publish(slow, 50);
  s3.proxy.fault = async ({ method }) => {
    if (method !== 'PUT') return;
    s3.proxy.fault = () => undefined;
    await publish(quick, 200);
  };
  expect(await publish(slow, 100)).toBe(false);
  expect(await examplesIn('model')).toBe(200);
});

test('an outage is never taken for a missing file', async () => {
  const file = await claim('clicks');
  await file.replace(await storedModel(), progressAt(1000));
  s3.proxy.fault = ({ method }) => (method === 'HEAD' ? { status: 503 } : undefined);
  await expect(file.replace(await storedModel(), progressAt(1))).rejects.toThrow(/S3 answered 503/);
  const restored = { connect() {}, statuses: [{ settings: {} }], rebuildingTo: 0, progress: 1, generation: 0 };
  const watch = new RebuildWatch(configOf('clicks'), restored, SILENT_LOG);
  await expect(watch.checkRestored()).rejects.toMatchObject({ code: 'interrupted' });
  expect(await watchPublished(configOf('clicks'), SILENT_LOG)).toBeUndefined();
});

test('a watched object stays in use through an outage, and a version that could not be fetched is tried again', async () => {
  const model = await storedModel();
  await writeModel(s3.url('model'), { ...model, examples: 1 });
  const lines = [];
  const file = new WatchedFile(
    s3.url('model'),
    forwardingLog((line) => lines.push(line)),
  );
  onTestFinished(() => file.close());
  await file.load();
  file.watch(20);

  s3.proxy.fault = () => ({ drop: true });
  await until('two failed polls', () => file.state().failedLoads >= 2);
  expect(file.problems()).toMatchObject([
    { code: 'model_file_unusable', severity: 'warning', cause: expect.stringMatching(/S3 failed.*stays in use/) },
  ]);
  expect(lines.filter(([level]) => level === 'warn')).toHaveLength(1);
  s3.proxy.fault = () => undefined;
  await until('the end of the outage', () => file.problems().length === 0);
  expect(file.state().loads).toBe(1);

  s3.proxy.fault = ({ method }) => (method === 'GET' ? { status: 403 } : undefined);
  await writeModel(s3.url('model'), { ...model, examples: 2 });
  await until('the refusal', () => /denied/.test(file.state().problem));
  expect(file.current().examples).toBe(1);
  s3.proxy.fault = () => undefined;
  await until('the new version', () => file.current().examples === 2 && file.problems().length === 0);
});

test('the keys of one model are never read under the spec of another', async () => {
  const model = await storedModel();
  await writeModel(s3.url('model'), model);
  const opened = await readModel(s3.url('model'));
  await writeModel(s3.url('model'), { ...model, spec: { ...model.spec, columns: [] } });
  await expect(countKeys(opened)).rejects.toThrow(/replaced by another model/);
});

test('a trainer and a server share only a bucket, for every model of a set, and both outlast an outage', async () => {
  const pipeline = scratch()('pipeline.yaml', {
    source: { simulate: { rate: 200, fields: 3 } },
    training: { workers: 1 },
    challengers: { fast: { model: { optimizer: { learningRate: 0.5 } } } },
    http: { listen: '127.0.0.1:0' },
    publish: { file: s3.url('models/a b.model'), every: '500ms', everyModel: true },
    serving: { reloadEvery: '300ms' },
  });
  const [trainer, server] = [start(['run', pipeline]), start(['serve', pipeline])];
  const url = await server.url();
  async function versionOf(model?) {
    const body = JSON.stringify({ model, instances: [{ f1: 'a' }] });
    const answer = await fetch(`${url}/v1/predict`, { method: 'POST', body });
    return answer.ok && (await answer.json()).version;
  }
  await until('both models', async () => (await versionOf()) && versionOf('fast'));
  expect(await s3.keys()).toEqual(expect.arrayContaining(['models/a b.fast.model', 'models/a b.model']));

  s3.proxy.fault = () => ({ status: 403 });
  await problemOf(server, 'model_file_unusable');
  await problemOf(trainer, 'publishing_failing');
  expect((await fetch(`${url}/readyz`)).status).toBe(200);
  const during = await versionOf();
  expect(during).toBeTruthy();

  s3.proxy.fault = () => undefined;
  await until('a newer version', async () => (await versionOf()) !== during);
  await healthy(server);
  expect((await trainer.stop()).code).toBe(0);
});

test('a trainer that has lost its state answers from the object, and does not overwrite it', async () => {
  const folder = scratch();
  const pipelineWith = (simulate) =>
    folder('pipeline.yaml', {
      source: { simulate: { fields: 3, ...simulate } },
      training: { workers: 1 },
      http: { listen: '127.0.0.1:0' },
      publish: { file: s3.url('model'), every: '200ms' },
    });
  await succeed(['run', pipelineWith({ examples: 20_000 })]);
  const trainer = start(['run', pipelineWith({ rate: 50 })]);
  await problemOf(trainer, 'rebuilding', ({ severity }) => severity === 'warning');
  expect(await ask(trainer, { f1: 'a' })).toMatchObject({ status: 200, examples: 20_000 });
  await trainer.stop();
  expect(await examplesIn('model')).toBe(20_000);
});
