// A state knows a file by its content, so no row is learned twice whatever the file is called.
import { appendFileSync, copyFileSync, cpSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { checkIdentity } from '../../../src/records/stream/applied-ranges.js';
import { Coverage, position, toRange } from '../../../src/records/stream/ranges.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { fixture, freshet, scratch, start, succeed, train, weightsOf } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, expectRefusal, set, trueCounts, watch } from '../../training/recovery/support.js';

const silent = { info() {}, warn() {}, error() {} };
/** Rows of one length, so that files can differ in one row and in nothing else. */
const rows = (first, count) =>
  Array.from({ length: count }, (_, n) => `{"click":${(first + n) % 2},"row":"r${1e6 + first + n}"}\n`).join('');
const linesOf = (text) => text.split('\n').slice(0, -1);

/** Keeps partitions and positions as a shard does, and returns the records that each run adds. */
class State {
  partitions = new Map();
  applied = new Coverage();

  async learn(files, { pieces = Infinity, epochs = 1 } = {}) {
    const source = await openSource(
      parsePipeline({ source: { files }, training: { epochs } }, 'a test'),
      undefined,
      silent,
    );
    const resume = async (partitions) =>
      partitions.map((partition) => {
        const stored = this.partitions.get(partition.name);
        checkIdentity(stored, partition);
        if (!stored) this.applied.add([toRange(partition.name, 0n, position(partition.origin))]);
        this.partitions.set(partition.name, structuredClone({ ...stored, ...partition }));
        return this.applied.of(partition.name).watermark;
      });
    const stored = async () => structuredClone([...this.partitions.values()]);
    const learned = [];
    for await (const { partition, bytes, spans, start, end } of source.read({
      resume,
      stored,
      signal: new AbortController().signal,
    })) {
      const held = this.applied.of(partition);
      expect(start).toBeLessThanOrEqual(held.watermark);
      for (let row = 0; row < spans.count; row++)
        if (!held.has(position(spans.offsets[row])))
          learned.push(Buffer.from(bytes.subarray(spans.starts[row], spans.ends[row])).toString());
      this.applied.add([toRange(partition, start, end)]);
      if (--pieces === 0) break;
    }
    return learned;
  }
}

test('whatever is done to files between runs, each row is learned once', async () => {
  const step = fc.tuple(fc.constantFrom('new', 'grow', 'move', 'copy', 'link', 'pack', 'rotate', 'run'), fc.nat(9));
  const property = fc.asyncProperty(fc.array(step, { minLength: 6, maxLength: 14 }), async (steps) => {
    const folder = scratch();
    const state = new State();
    const learned = [];
    let written = 0;
    let names = 0;
    const fresh = (count) => {
      written += count;
      return rows(written - count, count);
    };
    const newName = (ending = '') => folder(`file-${names++}${ending}`);
    const files = [{ path: folder('first', fresh(5)) }];
    const run = async () => learned.push(...(await state.learn(files.map(({ path }) => path))));
    for (const [action, choice] of steps) {
      const file = files[choice % files.length];
      const isPacked = file.path.endsWith('.gz');
      const path = newName(isPacked || action === 'pack' ? '.gz' : '');
      const packed = (text) => (isPacked ? gzipSync(text) : text);
      if (action === 'run') await run();
      else if (action === 'new') files.push({ path: folder(`new-${names}`, fresh(3 + choice)) });
      else if (action === 'copy') copyFileSync(file.path, path);
      else if (action === 'link') symlinkSync(file.path, path);
      else if (file.isLinked) continue;
      else if (action === 'grow') appendFileSync(file.path, packed(fresh(1 + choice)));
      else if (action === 'pack') {
        if (isPacked) continue;
        appendFileSync(path, gzipSync(readFileSync(file.path)));
        rmSync(file.path);
        file.path = path;
      } else {
        renameSync(file.path, path);
        if (action === 'rotate') appendFileSync(file.path, packed(fresh(4)));
        if (action === 'rotate') files.push({ path: file.path });
        file.path = path;
      }
      // A copy stays as it is, since one that grew apart from its original would be other data.
      if (action === 'copy' || action === 'link') files.push({ path, isLinked: true });
      if (action === 'link') file.isLinked = true;
      if (action === 'copy') await run();
    }
    await run();
    expect(learned.sort()).toEqual(linesOf(rows(0, written)).sort());
  });
  await fc.assert(property, { numRuns: IS_SOAK ? 2000 : 30, seed: 1 });
});

test('files that begin alike, or differ in one row that no sample holds, are other data', async () => {
  const folder = scratch();
  const state = new State();
  const long = rows(0, 80_000);
  expect(await state.learn([folder('a', long)])).toHaveLength(80_000);
  rmSync(folder('a'));
  expect(await state.learn([folder('b', long.replace('r1020000', 'x1020000'))])).toHaveLength(80_000);
  expect(await state.learn([folder('c', rows(0, 79_000) + rows(90_000, 2000))])).toHaveLength(81_000);
  expect(await state.learn([folder('d', long)])).toHaveLength(0);
});

test.for([
  ['moved', (text) => ['b', text], 0],
  ['compressed', (text) => ['b.gz', gzipSync(text)], 0],
  ['appended to', (text) => ['a', text + rows(80_000, 10)], 10],
])('a file that was learned in part resumes at its position after it is %s', async ([, change, added]) => {
  const folder = scratch();
  const state = new State();
  const long = rows(0, 80_000);
  const first = await state.learn([folder('a', long)], { pieces: 1 });
  expect(first.length).toBeLessThan(80_000);
  rmSync(folder('a'));
  const rest = await state.learn([folder(...change(long))]);
  expect(`${[...first, ...rest].join('\n')}\n` === rows(0, 80_000 + added)).toBe(true);
});

test('a path that is given twice is learned twice, in each epoch, and no more after it has moved', async () => {
  const folder = scratch();
  const state = new State();
  const a = folder('a', rows(0, 10));
  const b = folder('b');
  expect(await state.learn([a, a], { epochs: 2 })).toHaveLength(40);
  renameSync(a, b);
  expect(await state.learn([b, b], { epochs: 2 })).toHaveLength(0);
  appendFileSync(b, rows(10, 1));
  expect(await state.learn([b, b], { epochs: 3 })).toHaveLength(2 * 10 + 6 * 1);
});

test('an edited file is refused, and so is a decompressed one that cannot be compared', async () => {
  const folder = scratch();
  const state = new State();
  await state.learn([folder('a', rows(0, 10))]);
  await state.learn([folder('a', rows(0, 20))]);
  await expect(state.learn([folder('a', rows(0, 10) + rows(11, 20))])).rejects.toThrow(
    /a is not the data that was learned/,
  );
  await state.learn([folder('b.gz', gzipSync(rows(100, 80_000)))], { pieces: 1 });
  rmSync(folder('b.gz'));
  await expect(state.learn([folder('b', rows(100, 80_000))])).rejects.toThrow(
    /b begins like .*b.gz.*Put that file back/,
  );
});

test('a run that is killed resumes from the compressed file under another name, and then learns only what is added', async () => {
  const folder = scratch();
  const data = clicks(0, 20_000);
  const more = clicks(20_000, 500);
  const args = ['--workers', 2, '--shards', 2, '--state', folder('state'), ...set('state.every=100ms')];
  const slowly = set('http.listen=127.0.0.1:0', 'training.batchSize=1');
  const trainer = watch(start(['train', folder('a.jsonl', data), ...args, ...slowly]));
  await trainer.saved();
  await trainer.stop('SIGKILL');
  rmSync(folder('a.jsonl'));
  expect((await train([folder('b.jsonl.gz', gzipSync(data)), ...args])).examples).toBeLessThan(20_000);
  symlinkSync(folder('c.jsonl', data + more), folder('latest.jsonl'));
  const pipeline = folder('p.yaml', { source: { files: ['*.jsonl*'] }, state: { dir: 'state' } });
  await succeed(['check', pipeline]);
  expect(await train([folder('*.jsonl*'), ...args])).toMatchObject({ examples: 500 });
  expect(countsOf(await weightsOf(folder('state')))).toEqual(trueCounts(data + more));
});

test('a state in format 1, which stores no contents, recognises its file when moved, compressed or grown', async () => {
  const folder = scratch();
  cpSync(fixture('formats/v1/state'), folder('state'), { recursive: true });
  const text = readFileSync(fixture('formats/v1/train.csv'), 'utf8');
  const files = [
    folder('a.csv.gz', gzipSync(text)),
    folder('b.csv', text),
    folder('c.csv', `${text}${linesOf(text)[1]}\n`),
  ];
  const args = ['--state', folder('state'), ...set('input.text=query', 'input.crosses=[[site,ad]]')];
  expect(await train([...files, ...args])).toMatchObject({ examples: 1, modelExamples: 301 });
});

test('divided files are known after a move, and refused under another division', async () => {
  const folder = scratch();
  const args = ['--workers', 2, '--state', folder('state')];
  const divided = [...args, ...set('training.partition=random')];
  await train([folder('a', rows(0, 50)), folder('b', rows(50, 50)), ...divided]);
  for (const name of ['a', 'b']) renameSync(folder(name), folder(`${name}2`));
  expect(await train([folder('a2'), folder('b2'), ...divided])).toMatchObject({ examples: 0, modelExamples: 100 });
  await expectRefusal(['train', folder('b2'), ...args], 2, /is not the data that was learned from.*partitioned random/);
});

test('a solver resumes from its saved rounds after its file is compressed, and not after it is edited', async () => {
  const folder = scratch();
  const text = clicks(0, 2000);
  const fit = (file, rounds) =>
    freshet([
      'train',
      file,
      '--model',
      'gbdt',
      '--workers',
      1,
      '--state',
      folder('state'),
      ...set(`model.rounds=${rounds}`),
    ]);
  await fit(folder('a.jsonl', text), 3);
  rmSync(folder('a.jsonl'));
  expect((await fit(folder('b.jsonl.gz', gzipSync(text)), 5)).stderr).toMatch(/Resuming/);
  const edited = await fit(folder('c.jsonl', text.replace('"click":0', '"click":1')), 7);
  expect([edited.code, edited.stderr]).toEqual([0, expect.not.stringMatching(/Resuming/)]);
});
