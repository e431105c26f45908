// The commands on s3:// paths.
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { loadModel } from '../../../src/app/index.js';
import { loadConfig } from '../../../src/app/settings/load.js';
import { resolvePaths } from '../../../src/app/settings/parse.js';
import { lockFolder } from '../../../src/base/lock.js';
import { SILENT_LOG } from '../../../src/base/log.js';
import { checkOutput, checkTextOutput } from '../../../src/base/storage/outputs.js';
import { createStateFolder } from '../../../src/parameter-server/checkpoints/folder.js';
import { createFolderOnS3 } from '../../../src/parameter-server/checkpoints/s3-backup.js';
import { readStates } from '../../../src/parameter-server/checkpoints/saved.js';
import { fixture, freshet, scratch, start, startShard, succeed, train, until } from '../../support/cli.js';
import { useS3 } from '../../support/s3.js';
import { IS_SOAK } from '../../support/soak.js';

const s3 = useS3();
const [HEADER, ...ROWS] = readFileSync(fixture('clicks.csv'), 'utf8').trimEnd().split('\n');
const table = (from, to) => `${[HEADER, ...ROWS.slice(from, to)].join('\n')}\n`;

test('a folder on S3, read through cut connections, gives the model and the predictions of a local one', async () => {
  const folder = scratch();
  mkdirSync(folder('parts'));
  const parts = { 'part-2.csv': table(0, 1000), 'part-10.csv.gz': gzipSync(table(1000, 2000)), _committed_1: '{}' };
  for (const [name, content] of Object.entries(parts)) {
    folder(`parts/${name}`, content);
    await s3.put(`parts/${name}`, content);
  }
  s3.proxy.fault = ({ method }) => (method === 'GET' ? { cutAfter: 9000 } : undefined);
  const learn = (at) =>
    train([at('parts'), '--workers', 1, '--out', at('model'), '--predictions', at('scores'), '--test', at('parts')]);
  const [local, remote] = await Promise.all([learn(folder), learn(s3.url)]);
  expect(remote).toMatchObject({ examples: 2000, test: local.test });
  expect(await s3.get('scores')).toEqual(readFileSync(folder('scores')));
  const predict = (at) => succeed(['predict', at('model'), at('parts/*.csv')]);
  const [expected, actual] = await Promise.all([predict(folder), predict(s3.url)]);
  expect(actual.trimEnd().split('\n')).toHaveLength(1000);
  expect(actual).toBe(expected);
});

test('the library loads a model from S3', async () => {
  const local = fixture('formats/v1/clicks.model');
  const remote = await loadModel(await s3.put('clicks.model', readFileSync(local)));
  expect(remote.version).toBe((await loadModel(local)).version);
  await expect(loadModel(s3.url('absent.model'))).rejects.toThrow(/absent.model: there is no such object/);
});

test('a backup on S3 restores a shard that has lost its disk', async () => {
  const folder = scratch();
  const first = await startShard(0, 1, ['--state', folder('first')]);
  await train([fixture('clicks.csv'), '--workers', 1, '--shards', first.address]);
  await succeed(['backup', first.address, '--out', s3.url('backups/monday')]);
  expect(await s3.keys()).toEqual([expect.stringMatching(/^backups\/monday\/shard-0\/checkpoint-/)]);
  const second = await startShard(0, 1, ['--state', folder('second')]);
  await succeed(['restore', s3.url('backups/monday'), second.address]);
  for (const place of [folder('second'), s3.url('backups/monday/'), s3.url('backups/monday/shard-0')])
    expect((await readStates([place], SILENT_LOG, true))[0].header.examples).toBe(2000);
});

test('a backup needs a new folder, and one that fails is removed', async () => {
  await s3.put('monday/shard-0/checkpoint-0000000001.bin', 'kept');
  await expect(createFolderOnS3(s3.url('monday'), async () => {})).rejects.toThrow(/monday is not empty/);
  const failing = createFolderOnS3(s3.url('mon'), async (written) => {
    written.push(await s3.put('mon/shard-0/checkpoint-0000000001.bin', 'half'));
    throw new Error('shard 1 is down');
  });
  await expect(failing).rejects.toThrow('shard 1 is down');
  expect(await s3.keys()).toEqual(['monday/shard-0/checkpoint-0000000001.bin']);
});

test('wrong credentials stop a run before it learns, with one line', async () => {
  const env = { AWS_SECRET_ACCESS_KEY: 'wrong' };
  const { code, stderr } = await freshet(['train', fixture('clicks.csv'), '--out', s3.url('model')], { env });
  expect(code).toBe(2);
  expect(stderr).toMatch(/^freshet: Cannot write s3:.*model: access is denied.*SignatureDoesNotMatch.*\n$/);
});

test('an output may be neither a folder nor an input, and text may not go into a folder that is read', async () => {
  const folder = scratch();
  await expect(checkOutput('--out', s3.url('models/'))).rejects.toThrow(/is a folder/);
  await expect(checkOutput('--out', s3.url('a.csv'), [s3.url('a.csv')])).rejects.toThrow(/overwrite the input/);
  await expect(checkTextOutput('--out', s3.url('logs/all.csv'), [s3.url('logs')])).rejects.toThrow(/read as data/);
  await expect(checkTextOutput('--out', folder('all.csv'), [folder('')])).rejects.toThrow(/read as data/);
  await expect(checkTextOutput('--out', s3.url('logs.csv'), [s3.url('logs')])).resolves.toBeUndefined();
});

test('settings keep the s3:// paths of data and models, and every other place refuses one', async () => {
  const path = s3.url('a//b c');
  const settings = {
    source: { files: [path] },
    outcomes: { source: { files: path } },
    evaluation: { heldOut: { files: [path] } },
    training: { validation: { files: [path] } },
    model: { from: path, leaves: path },
    challengers: { other: { model: { from: path } } },
    serving: { model: path },
    publish: { file: path },
  };
  expect(resolvePaths(settings, '/etc')).toEqual(settings);

  for (const setting of ['state.dir', 'guard.dir', 'solver.cache', 'outcomes.spillDir', 'input.deadLetters.file'])
    await expect(loadConfig(undefined, { set: [`${setting}=${path}`] })).rejects.toThrow(
      `${setting} cannot be on s3://`,
    );
  await expect(loadConfig(path, {})).rejects.toThrow('A pipeline file cannot be on s3://');
  await expect(lockFolder(path)).rejects.toThrow('A state folder cannot be on s3://');
  await expect(createStateFolder(path, async () => {})).rejects.toThrow('A state folder cannot be on s3://');
  expect(() => resolvePaths({ publish: { file: 'gs://bucket/model' } }, '.')).toThrow(/gs:\/\/ cannot be used/);
  expect(readdirSync('.')).not.toContain('s3:');
});

describe('every other place that names a file', () => {
  const upload = (name) => s3.put(name, readFileSync(fixture(name)));

  test('seeds, leaves, outcomes, inspect and produce', async () => {
    const data = await upload('clicks.csv');
    await train([data, '--model', 'gbdt', '--out', s3.url('trees'), '--state', scratch()('state')]);
    await train([data, '--set', `model.leaves=${s3.url('trees')}`, '--out', s3.url('seed')]);
    expect((await train([data, '--set', `model.from=${s3.url('seed')}`])).modelExamples).toBe(4000);
    expect(JSON.parse(await succeed(['inspect', s3.url('seed'), '--json'])).examples).toBe(2000);

    const join = ['outcomes.key=id', 'outcomes.time=ts', 'outcomes.wait=10m'].flatMap((setting) => ['--set', setting]);
    const learnJoined = (shown, clicked) =>
      train([shown, '--workers', 1, '--ignore', 'ts', '--set', `outcomes.source.files=${clicked}`, ...join]);
    const names = ['outcomes/shown.jsonl', 'outcomes/clicked.jsonl'];
    const { progressive } = await learnJoined(...names.map(fixture));
    expect(await learnJoined(...(await Promise.all(names.map(upload))))).toMatchObject({ progressive });

    await succeed(['produce', data, '--out', s3.url('rows.csv')]);
    expect(String(await s3.get('rows.csv'))).toBe(`${ROWS.join('\n')}\n`);
  });

  test('a backup is inspected, exported and resharded where it is', async () => {
    const folder = scratch();
    const shards = await Promise.all([0, 1].map((index) => startShard(index, 2, ['--state', folder(`${index}`)])));
    const addresses = shards.map(({ address }) => address).join();
    await train([fixture('clicks.csv'), '--shards', addresses]);
    await succeed(['backup', addresses, '--out', s3.url('backup')]);
    expect(JSON.parse(await succeed(['inspect', s3.url('backup'), '--json'])).shards).toHaveLength(2);
    await succeed(['export', s3.url('backup'), '--out', s3.url('model')]);
    await succeed(['reshard', s3.url('backup'), '--shards', 3, '--out', folder('three')]);
    const weightsIn = (path) => succeed(['inspect', path, '--weights']);
    expect(await weightsIn(s3.url('model'))).toBe(await weightsIn(folder('three')));
  });

  test('a run on many objects is stopped while S3 is stalled, and resumes with each row learned once', async () => {
    const parts = IS_SOAK ? 1000 : 60;
    for (let part = 0; part < parts; part++) await s3.put(`parts/${part}.csv`, table(2 * part, 2 * part + 2));
    let reads = 0;
    s3.proxy.fault = ({ url, headers }) => {
      const isRead = url.includes(`/${parts / 2}.csv`) && headers['if-match'] && !headers.range;
      return isRead && ++reads ? { stallAfter: 10 } : undefined;
    };
    const args = [s3.url('parts'), '--workers', 1, '--state', scratch()('state'), '--set', 'training.shuffle=false'];
    const stalled = start(['train', ...args]);
    await until('the stall', () => reads > 0, 300_000);
    await stalled.logged(/ [1-9][\d,]* examples, /);
    expect((await stalled.stop()).code).toBe(0);
    expect(reads).toBe(1);
    s3.proxy.fault = () => undefined;
    const resumed = await train(args);
    expect(resumed.modelExamples).toBe(2 * parts);
    expect(resumed.examples).toBeLessThan(2 * parts);
  });
});
