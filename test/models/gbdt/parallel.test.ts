import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, start, until } from '../../support/cli.js';
import { expectRefusal } from '../../support/kafka/topics.js';
import { freeAddresses } from '../../support/ports.js';
import { forestOf, jsonLines, logLoss, mixedRows, run, set } from './support.js';

const ROWS = mixedRows(1500);
const MODEL = { rounds: 6, depth: 4, minLeafRows: 5, rowSample: 0.7, featureSample: 0.8 };
const INPUT = { label: 'y', weight: 'w' };

/** Starts a process for each file. Process i has i + 1 workers. */
async function startPeers(folder, files, model, flags = () => []) {
  const addresses = await freeAddresses(files.length);
  return files.map((file, index) => {
    const pipeline = folder(`peer-${index}.json`, {
      source: { files: [file] },
      input: INPUT,
      model: { type: 'gbdt', ...model },
      training: { workers: index + 1 },
      peers: { addresses, index },
    });
    return start(['train', file, '--pipeline', pipeline, '--out', folder(`model-${index}`), ...flags(index)]);
  });
}

async function forestsOf(folder, peers) {
  for (const { code, stderr } of await Promise.all(peers.map(({ exited }) => exited))) expect(code, stderr).toBe(0);
  return Promise.all(peers.map((_, index) => forestOf(folder(`model-${index}`))));
}

test('trees are identical for 1, 2 and 4 workers and across processes, by features and by rows', async () => {
  const folder = scratch();
  const all = folder('all.jsonl', jsonLines(ROWS));
  const fit = async (model, training, seed = 1) =>
    (await run([all], { seed, input: INPUT, model: { ...MODEL, ...model }, training })).forest;
  const alone = await fit({}, { workers: 1 });
  const names = alone.features.map(({ name }) => name);
  expect(names).toEqual(expect.arrayContaining(['a', 'b', 'colour', 'tags=t7']));
  expect(await fit({ parallel: 'feature' }, { workers: 2, batchSize: 77 })).toEqual(alone);
  expect(await fit({ parallel: 'feature', histogramBytes: 1024 }, { workers: 4, batchSize: 300 })).toEqual(alone);
  expect(await fit({ parallel: 'data', histogramBytes: 70_000 }, { workers: 3, batchSize: 400 })).toEqual(alone);
  expect((await fit({}, { workers: 1 }, 2)).trees).not.toEqual(alone.trees);

  const byFeature = await startPeers(folder, [all, all], { ...MODEL, parallel: 'feature' });
  expect(await forestsOf(folder, byFeature)).toEqual([alone, alone]);
  const parts = [ROWS.slice(0, 1100), ROWS.slice(1100)].map((rows, at) => folder(`part-${at}.jsonl`, jsonLines(rows)));
  expect(await forestsOf(folder, await startPeers(folder, parts, MODEL))).toEqual([alone, alone]);
});

test('a lost peer is named, and a rerun resumes from the last saved round and grows the same trees', async () => {
  const folder = scratch();
  const all = folder('all.jsonl', jsonLines(ROWS));
  const model = { ...MODEL, parallel: 'feature', depth: 2 };
  const withState = (index) => ['--state', folder(`state-${index}`)];
  const savedRound = (index) =>
    Math.max(
      0,
      ...readdirSync(folder(`state-${index}`)).map((name) => Number(/^progress-.*-(\d+)\./.exec(name)?.[1] ?? 0)),
    );
  const [survivor, victim] = await startPeers(folder, [all, all], { ...model, rounds: 100_000 }, withState);
  await until('a saved round', () => savedRound(1) > 0);
  await victim.stop('SIGKILL');
  expectRefusal(await survivor.exited, 1, /Peer 1 \(127\.0\.0\.1:\d+\) is lost.*resumes from the last saved round/);
  expect(existsSync(folder('model-0'))).toBe(false);

  const saved = Math.max(savedRound(0), savedRound(1));
  const again = await startPeers(folder, [all, all], { ...model, rounds: saved + 3 }, withState);
  const { forest } = await run([all], { input: INPUT, model: { ...model, rounds: saved + 3 } });
  expect(await forestsOf(folder, again)).toEqual([forest, forest]);
  for (const { stderr } of again) expect(stderr).toContain(`Resuming after round ${saved}\n`);
});

test('feature-parallel peers refuse different data', async () => {
  const folder = scratch();
  const files = [0, 1].map((at) => folder(`${at}.jsonl`, jsonLines(ROWS.slice(at, 200 + at))));
  const peers = await startPeers(folder, files, { parallel: 'feature' }, () => set({ 'training.workers': 1 }));
  for (const peer of peers) expect((await peer.exited).stderr).toMatch(/The peers hold different data/);
  expect(peers.map(({ code }) => code)).toContain(2);
});

test('data-parallel peers refuse identical rows', async () => {
  const folder = scratch();
  const files = [0, 1].map((at) => folder(`${at}.jsonl`, jsonLines(ROWS.slice(0, 200))));
  const peers = await startPeers(folder, files, {});
  for (const peer of peers) expect((await peer.exited).stderr).toMatch(/Two peers hold the same rows/);
  expect(peers.map(({ code }) => code)).toContain(2);
});

test('early stopping keeps the best round, by a loss over the rows of all workers', async () => {
  const folder = scratch();
  const held = mixedRows(301, 2);
  const validation = { files: [folder('held.jsonl', jsonLines(held))], patience: 4 };
  const settings = (workers) => ({
    input: { label: 'y', ignore: ['w'] },
    model: { rounds: 500, learningRate: 0.5, minLeafRows: 3, parallel: 'data' },
    training: { workers, validation },
    state: { dir: folder('state') },
  });
  const files = [folder('all.jsonl', jsonLines(ROWS))];
  const { forest, rounds, validationLoss, examples } = await run(files, settings(2));
  const [saved] = readdirSync(folder('state')).filter((name) => name.startsWith('progress-'));
  const grown = await forestOf(folder(`state/${saved}`));
  const losses = grown.trees.map((_, round) => logLoss(grown, held, round + 1));
  expect(grown.validation).toEqual(losses.map((loss) => expect.closeTo(loss, 6)));
  expect([rounds, forest.trees.length, losses.length - 4]).toEqual(
    new Array(3).fill(losses.indexOf(Math.min(...losses)) + 1),
  );
  expect(validationLoss).toBeCloseTo(Math.min(...losses), 6);
  expect([examples, forest.trees[0][0].rows]).toEqual([ROWS.length, ROWS.length]);
  expect((await run(files, settings(1))).forest).toEqual(forest);
});
