// Which files a path, a folder or a glob stands for, on a disk and on S3.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { SILENT_LOG } from '../../../src/base/log.js';
import { readBytes } from '../../../src/connectors/files/file-bytes.js';
import { listFiles, matchParts } from '../../../src/connectors/files/file-list.js';
import { FileSource } from '../../../src/connectors/files/source.js';
import { inputSettings } from '../../../src/records/settings.js';
import { scratch } from '../../support/cli.js';
import { useS3 } from '../../support/s3.js';

const s3 = useS3();

const TREE = [
  'logs/_SUCCESS',
  'logs/_temporary/0/part-1.csv',
  'logs/.staging/part-1.csv',
  'logs/day=10/part-1.csv',
  'logs/day=2/.part-1.csv.crc',
  'logs/day=2/_committed_1',
  'logs/day=2/_extra.csv',
  'logs/day=2/hour=1/part-1.csv',
  'logs/day=2/part-10.csv',
  'logs/day=2/part-9.csv',
  'logs-old/part-1.csv',
  '_raw/a (copy)/part-1.csv',
  'run [1]/part-1.csv',
];
const DAY_2 = ['logs/day=2/part-9.csv', 'logs/day=2/part-10.csv'];
const ALL_LOGS = ['logs/day=2/hour=1/part-1.csv', ...DAY_2, 'logs/day=10/part-1.csv'];

const CASES = [
  [['logs'], ALL_LOGS],
  [['logs/'], ALL_LOGS],
  [['logs/**'], ALL_LOGS],
  [['logs/**/*.csv'], ALL_LOGS],
  [['logs/*'], ALL_LOGS],
  [['logs/day=*'], ALL_LOGS],
  [['logs/day=*/'], ALL_LOGS],
  [['logs/day=2/*'], DAY_2],
  [['logs/day={2,3}/part-*.csv'], DAY_2],
  [['logs/*/part-?.csv'], ['logs/day=2/part-9.csv', 'logs/day=10/part-1.csv']],
  [['logs/*/_*.csv'], ['logs/day=2/_extra.csv']],
  [['_raw'], ['_raw/a (copy)/part-1.csv']],
  [['_raw/a (copy)/*'], ['_raw/a (copy)/part-1.csv']],
  [['run \\[1\\]/*.csv'], ['run [1]/part-1.csv']],
  [['run [1]'], ['run [1]/part-1.csv']],
  [['logs/day=2/_committed_1', ...DAY_2], DAY_2],
  [
    ['logs/day=2/_extra.csv', ...DAY_2],
    ['logs/day=2/_extra.csv', ...DAY_2],
  ],
];

function localTree() {
  const folder = scratch();
  for (const name of TREE) {
    mkdirSync(dirname(folder(name)), { recursive: true });
    folder(name, name);
  }
  return folder;
}

async function s3Tree() {
  await Promise.all([...TREE.map((name) => s3.put(name, name)), s3.put('logs/day=3/', Buffer.alloc(0))]);
  return s3.url;
}

const pathsOf = async (patterns) => (await listFiles(patterns)).map(({ path }) => path);

test.for([
  ['a disk', localTree],
  ['S3', s3Tree],
])('on %s, folders are read to any depth in natural order, without hidden names', async ([, makeTree]) => {
  const locate = await makeTree();
  const at = (name) => locate(name);
  for (const [patterns, expected] of CASES)
    expect(await pathsOf(patterns.map(at)), String(patterns)).toEqual(expected.map(at));
  for (const pattern of ['log', 'logs/*.csv', 'logs/*/*.crc'])
    await expect(pathsOf([at(pattern)]), pattern).rejects.toThrow(/No file matches/);
});

test('a link in a folder is followed, but not in a circle, and a broken one is an error', async () => {
  const folder = localTree();
  symlinkSync(folder('logs-old'), folder('logs-old/again'));
  symlinkSync(folder('run [1]'), folder('logs-old/linked'));
  const expected = [folder('logs-old/linked/part-1.csv'), folder('logs-old/part-1.csv')];
  expect(await pathsOf([folder('logs-old')])).toEqual(expected);
  symlinkSync(folder('gone'), folder('logs-old/part-2.csv'));
  await expect(pathsOf([folder('logs-old')])).rejects.toThrow(/part-2\.csv/);
});

test('an object that is replaced between its listing and its reading is refused', async () => {
  await s3.put('logs/a.csv', 'click,ad\n1,old\n');
  const source = await FileSource.open([s3.url('logs')], {
    input: inputSettings.parse({}),
    epochs: 1,
    log: SILENT_LOG,
  });
  await s3.put('logs/a.csv', 'click,ad\n1,new\n');
  const pieces = source.readAll(new AbortController().signal)[Symbol.asyncIterator]();
  await expect(pieces.next()).rejects.toThrow(/a\.csv: it was replaced meanwhile/);
});

describe('objects that the state has recorded', () => {
  const decompress = (path, size) => readBytes(path, path, true, { isBinary: false, maxBytes: size });
  const plan = async (stored) => matchParts(await listFiles([s3.url('logs/')]), stored, decompress);
  const rows = (from, to) => Array.from({ length: to - from }, (_, row) => `${from + row},value\n`).join('');

  test('are recognised from the listing alone, and one that has grown continues where it ended', async () => {
    await Promise.all([s3.put('logs/a.csv', rows(0, 30_000)), s3.put('logs/b.csv', rows(30_000, 30_010))]);
    const stored = (await plan([])).parts.map(({ partition }) => partition);
    expect(stored.map(({ name }) => name)).toEqual([s3.url('logs/a.csv'), s3.url('logs/b.csv')]);

    s3.proxy.requests = [];
    expect((await plan(stored)).parts.map(({ partition }) => partition)).toEqual(stored);
    expect(s3.proxy.requests.map(({ url }) => url)).toEqual([expect.stringContaining('list-type=2')]);

    await s3.put('logs/copy of a.csv', rows(0, 30_000));
    expect((await plan(stored)).parts).toHaveLength(2);

    await s3.put('logs/b.csv', rows(30_000, 30_020));
    const origins = (await plan(stored)).parts.map(({ partition }) => partition.origin);
    expect(origins).toEqual([0, 0, rows(30_000, 30_010).length]);
  });

  test('are refused once they have been edited', async () => {
    await s3.put('logs/a.csv', rows(0, 100));
    const stored = (await plan([])).parts.map(({ partition }) => partition);
    await s3.put('logs/a.csv', rows(1, 101));
    await expect(plan(stored)).rejects.toThrow(/logs\/a\.csv/);
  });
});
