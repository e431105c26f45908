// A large model's memory, its checkpoints, and an endless supply of new keys under a cap.
import { execFileSync } from 'node:child_process';
import { appendFileSync, createReadStream, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  freshet,
  median,
  megabytes,
  printTable,
  progress,
  startShard,
  statusOf,
  summaryOf,
  verdict,
} from './measure.mjs';

const KEYS = 10_000_000;
const KEYS_A_ROW = 40;
const CAPPED_ROWS = 20_000_000;

/** Rows in which every feature is another key. */
function writeDistinctKeys(file) {
  for (let first = 0; first < KEYS; first += 1000 * KEYS_A_ROW) {
    const line = (_, row) =>
      `${row % 2} |k ${Array.from({ length: KEYS_A_ROW }, (_, at) => `k${first + row * KEYS_A_ROW + at}`).join(' ')}\n`;
    appendFileSync(file, Array.from({ length: 1000 }, line).join(''));
  }
}

const newestCheckpoint = (state) =>
  Math.max(0, ...readdirSync(state).map((name) => Number(/^checkpoint-(\d+)/.exec(name)?.[1] ?? 0)));

/** The longest that the stream of progressive predictions pauses, while the shard writes one checkpoint after another. */
async function longestStall(data, shard, state) {
  const pipe = `${state}-predictions`;
  const again = `${state}-again.vw`;
  execFileSync('mkfifo', [pipe]);
  execFileSync('ln', [data, again]);
  const before = newestCheckpoint(state);
  const flags = [
    '--shards',
    shard.address,
    '--predictions',
    pipe,
    '--set',
    'state.every=500ms',
    '--set',
    'training.batchSize=500',
  ];
  const trainer = freshet('train', again, again, again, again, ...flags);
  let longest = 0;
  let last;
  let during = 0;
  for await (const _ of createReadStream(pipe)) {
    const now = performance.now();
    longest = Math.max(longest, now - (last ?? now));
    last = now;
    during = newestCheckpoint(state) - before;
  }
  await trainer.ended;
  if (during === 0) throw new Error('No checkpoint was written while learning went on.');
  return { longest, during };
}

async function largeModel(folder, data, optimizer, maxBytes) {
  const state = join(folder, optimizer);
  let shard = await startShard(0, 1, '--state', state);
  const empty = shard.residentBytes();
  const trainer = freshet(
    'train',
    data,
    '--shards',
    shard.address,
    '--json',
    '--set',
    `model.optimizer.type=${optimizer}`,
  );
  const { keys } = summaryOf(await trainer.ended);
  const afterLearning = (shard.residentBytes() - empty) / keys;
  await shard.stop();
  shard = await startShard(0, 1, '--state', state);
  const restoreSeconds = shard.seconds();
  const afterRestoring = (shard.residentBytes() - empty) / keys;
  const { longest, during } = await longestStall(data, shard, state);
  await shard.stop();
  return [
    [
      `resident bytes a key, after learning ${keys.toLocaleString('en')} keys`,
      afterLearning.toFixed(1),
      verdict(maxBytes, afterLearning <= maxBytes),
    ],
    [
      'resident bytes a key, after restoring them',
      afterRestoring.toFixed(1),
      verdict(maxBytes, afterRestoring <= maxBytes),
    ],
    [
      'restoring them, from process start to listening',
      `${restoreSeconds.toFixed(2)} s`,
      verdict('5 s', restoreSeconds < 5),
    ],
    [
      `longest pause in learning, across ${during} checkpoints`,
      `${Math.round(longest)} ms`,
      verdict('250 ms', longest < 250),
    ],
  ].map(([measure, ...cells]) => [`\`${optimizer}\`: ${measure}`, ...cells]);
}

async function everNewIds(folder) {
  const pipeline = {
    source: { simulate: { fields: 4, uniqueIds: true } },
    memory: { max: '64MB' },
    http: { listen: '127.0.0.1:0' },
  };
  writeFileSync(join(folder, 'capped.yaml'), JSON.stringify(pipeline));
  const trainer = freshet('run', join(folder, 'capped.yaml'));
  const quarters = [[], [], [], []];
  await trainer.until(async () => {
    await sleep(200);
    const { examples } = await statusOf(trainer);
    quarters[Math.floor((4 * examples) / CAPPED_ROWS)]?.push(trainer.residentBytes());
    return examples >= CAPPED_ROWS;
  });
  await trainer.stop();
  const [, second, third, last] = quarters.map(median);
  const name = 'resident memory over the last three quarters of 20M rows of new ids, 64 MB cap';
  return [
    [
      name,
      [second, third, last].map(megabytes).join(', '),
      verdict('flat to 5%', Math.max(third, last) <= 1.05 * second),
    ],
  ];
}

export async function memory(folder) {
  const data = join(folder, 'distinct.vw');
  progress(`generating ${KEYS.toLocaleString('en')} keys`);
  writeDistinctKeys(data);
  printTable(
    ['measure', 'result', 'target'],
    [
      ...(await largeModel(folder, data, 'ftrl', 48)),
      ...(await largeModel(folder, data, 'auto', 80)),
      ...(await everNewIds(folder)),
    ],
  );
}
