// The linear model beside Vowpal Wabbit: whole processes, alternating runs, medians.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startBroker, whyNoBroker } from '../support/kafka/broker.mjs';
import { installPeers, PYTHON } from '../support/peers.mjs';
import {
  freshet,
  launch,
  median,
  megabytes,
  printTable,
  rounds,
  startShard,
  statusOf,
  summaryOf,
  verdict,
} from './measure.mjs';

export const ROWS = 1_000_000;
const ROUNDS = rounds(5);
const KAFKA_ROUNDS = rounds(3);
const CLICKS = ['--simulate', '--fields', 39, '--examples', ROWS];

async function runVw(file, ...flags) {
  const run = await launch(PYTHON, [
    '-m',
    'vowpalwabbit',
    '-d',
    file,
    '--loss_function',
    'logistic',
    '--ftrl',
    '-b',
    24,
    ...flags,
  ]).ended;
  if (!run.output.includes(`number of examples = ${ROWS}`))
    throw new Error(`VW did not read every row:\n${run.output}`);
  return { ...run, logloss: Number(/average loss = (\S+)/.exec(run.output)[1]) };
}

export async function runFreshet(file, ...flags) {
  const run = await freshet('train', file, '--json', ...flags).ended;
  const { examples, progressive } = summaryOf(run);
  if (examples !== ROWS) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return { ...run, logloss: progressive.logloss };
}

/** From the trainer's start until it has learned the whole topic. The broker and the shards are running already. */
async function runKafka(folder, broker, topic, round) {
  const name = `${topic}-${round}`;
  const shards = await Promise.all(
    [0, 1].map((index) => startShard(index, 2, '--state', join(folder, `${name}-${index}`))),
  );
  const pipeline = {
    name,
    source: { kafka: { brokers: broker.address, topic } },
    shards: shards.map(({ address }) => address),
    http: { listen: '127.0.0.1:0' },
  };
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify(pipeline));
  const trainer = freshet('run', join(folder, 'pipeline.yaml'), '--json');
  // `produce` delivers at least once, so a topic may hold a few rows twice.
  await trainer.until(async () => (await statusOf(trainer)).examples >= ROWS, 100);
  const seconds = trainer.seconds();
  const ends = [await trainer.stop(), ...(await Promise.all(shards.map((shard) => shard.stop())))];
  return {
    seconds,
    peakBytes: ends.reduce((sum, { peakBytes }) => sum + peakBytes, 0),
    logloss: summaryOf(ends[0]).progressive.logloss,
  };
}

/** Runs each contender in turn, round after round, and keeps the median time and loss and the highest memory. */
export async function alternate(contenders, times) {
  const runs = contenders.map(() => []);
  for (let round = 0; round < times; round++)
    for (const [at, run] of contenders.entries()) runs[at].push(await run(round));
  return runs.map((list) => ({
    seconds: median(list.map(({ seconds }) => seconds)),
    range: [Math.min, Math.max].map((pick) => pick(...list.map(({ seconds }) => seconds)).toFixed(1)).join('–'),
    logloss: median(list.map(({ logloss }) => logloss)),
    peakBytes: Math.max(...list.map(({ peakBytes }) => peakBytes)),
  }));
}

const HEADING = ['path', 'seconds (range)', 'rows a second', 'times VW', 'log loss', 'peak memory', 'target'];

function row(name, { seconds, range, logloss, peakBytes }, peer, target = '') {
  const rate = (1000 * Math.round(ROWS / seconds / 1000)).toLocaleString('en');
  return [
    name,
    `${seconds.toFixed(2)} (${range})`,
    rate,
    (peer.seconds / seconds).toFixed(2),
    logloss.toFixed(4),
    megabytes(peakBytes),
    target,
  ];
}

export async function writeClicks(folder, format) {
  const file = join(folder, `clicks.${format}`);
  await freshet('produce', ...CLICKS, '--format', format, '--out', file).ended;
  return file;
}

export async function files(folder) {
  installPeers();
  const [vw, csv, json] = [
    await writeClicks(folder, 'vw'),
    await writeClicks(folder, 'csv'),
    await writeClicks(folder, 'json'),
  ];
  const [peer, ...ours] = await alternate(
    [() => runVw(vw), ...[vw, csv, json].map((file) => () => runFreshet(file))],
    ROUNDS,
  );
  // VW's default rate is far too low for these rows, and would make any loss look good.
  const [tuned] = await alternate([() => runVw(vw, '--ftrl_alpha', 0.1, '--ftrl_beta', 1)], 1);
  const isAsAccurate = ours[0].logloss <= 1.005 * Math.min(peer.logloss, tuned.logloss);
  const times = (run) => peer.seconds / run.seconds;
  printTable(HEADING, [
    row('Vowpal Wabbit, `--ftrl -b 24`', peer, peer),
    row('the same with `--ftrl_alpha 0.1 --ftrl_beta 1`, one run', tuned, peer),
    row(
      'Freshet, VW text',
      ours[0],
      peer,
      [
        verdict('2x', times(ours[0]) >= 2),
        verdict('loss within 0.5%', isAsAccurate),
        verdict('500 MB', ours[0].peakBytes < 500e6),
      ].join('; '),
    ),
    row('Freshet, CSV', ours[1], peer, verdict('2x', times(ours[1]) >= 2)),
    row('Freshet, JSON Lines', ours[2], peer, verdict('1.2x', times(ours[2]) >= 1.2)),
  ]);
}

export async function kafka(folder) {
  if (whyNoBroker()) throw new Error(`The Kafka benchmark cannot run: ${whyNoBroker()}.`);
  installPeers();
  const vw = await writeClicks(folder, 'vw');
  const broker = await startBroker({ jvm: [] });
  try {
    for (const size of [1, 100]) {
      await freshet(
        'produce',
        vw,
        '--brokers',
        broker.address,
        '--topic',
        `by-${size}`,
        '--partitions',
        4,
        '--per-record',
        size,
      ).ended;
    }
    const ours = ['by-1', 'by-100'].map((topic) => (round) => runKafka(folder, broker, topic, round));
    const [peer, single, packed] = await alternate([() => runVw(vw), ...ours], KAFKA_ROUNDS);
    printTable(
      HEADING.slice(0, -1),
      [
        row('Vowpal Wabbit, from the file', peer, peer),
        row('Kafka, one example a record, two gRPC shards', single, peer),
        row('Kafka, 100 examples a record, two gRPC shards', packed, peer),
      ].map((cells) => cells.slice(0, -1)),
    );
  } finally {
    await broker.close();
  }
}
