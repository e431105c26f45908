// The linear model through a broker and two shard processes: its speed, what each part costs, and its cost when idle.
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32c } from '@node-rs/crc32';
import { globSync } from 'tinyglobby';
import { startBroker, whyNoBroker } from '../support/kafka/broker.mjs';
import { installPeers } from '../support/peers.mjs';
import { produceEvents } from './event-topics.mjs';
import { eventAsVw, events } from './events.mjs';
import { freshet, printTable, rounds, startShard, statusOf, summaryOf, verdict, warm } from './measure.mjs';
import { writeLines } from './shapes.mjs';
import { alternate, HEADING, row, runVw, SPEED_ROWS, timesVw, writeClicks } from './speed.mjs';
import { bytesMoved, cpuSeconds } from './usage.mjs';

const ROUNDS = rounds(3);
/** Settling covers the last checkpoint, and the collections with which V8 gives memory back, which come up to 110 s later. */
const IDLE_SECONDS = { settling: 120, measured: 30 };
const FASTEST_ROWS_A_MS = 1000;
/** Places in the header of a record batch. */
const BATCH = { length: 8, afterLength: 12, crc: 17, afterCrc: 21 };

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Asks seldom while the end is far, since each answer costs the cores that are being measured. */
async function hasLearnedAll(trainer) {
  // `produce` delivers at least once, so a topic may hold a few rows twice.
  const left = SPEED_ROWS - (await statusOf(trainer)).examples;
  if (left > 0) await sleep(left / FASTEST_ROWS_A_MS);
  return left <= 0;
}

/** The share of a core that processes use together, with nothing to learn.  */
async function idleShare(runs) {
  const used = () => sum(runs.map(({ child }) => cpuSeconds(child.pid)));
  await sleep(1000 * IDLE_SECONDS.settling);
  const before = used();
  await sleep(1000 * IDLE_SECONDS.measured);
  return (used() - before) / IDLE_SECONDS.measured;
}

const logsOf = (folder, topic) => globSync(`broker/data/${topic}-*/*.log`, { cwd: folder, absolute: true });

/**
 * The seconds that the checksums of a topic's batches take, one batch at a time as the trainer checks them. Runs with and
 * without the check differ by less than two equal runs do, so the check is timed alone.
 */
function checksumSeconds(folder, topic) {
  let milliseconds = 0;
  for (const path of logsOf(folder, topic)) {
    const log = readFileSync(path);
    const startedAt = performance.now();
    for (let at = 0; at < log.length; ) {
      const end = at + BATCH.afterLength + log.readInt32BE(at + BATCH.length);
      if (crc32c(log.subarray(at + BATCH.afterCrc, end)) !== log.readUInt32BE(at + BATCH.crc))
        throw new Error(`${path} has a damaged batch`);
      at = end;
    }
    milliseconds += performance.now() - startedAt;
  }
  return milliseconds / 1000;
}

/** From the trainer's start until it has learned the whole topic. The broker and the shards are running already. */
async function runKafka(folder, broker, { topic, input }, round, idles = false) {
  const name = `${topic}-${round}`;
  const shards = await Promise.all(
    [0, 1].map((index) => startShard(index, 2, '--state', join(folder, `${name}-${index}`))),
  );
  const pipeline = {
    name,
    source: { kafka: { brokers: broker.address, topic } },
    input,
    // The targets are against Vowpal Wabbit's FTRL.
    model: { optimizer: { type: 'ftrl' } },
    shards: shards.map(({ address }) => address),
    state: { every: '5s' },
    http: { listen: '127.0.0.1:0' },
  };
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify(pipeline));
  for (const log of logsOf(folder, topic)) warm(log);
  const others = () => ({
    broker: cpuSeconds(broker.pid()),
    shards: sum(shards.map(({ child }) => cpuSeconds(child.pid))),
    wire: sum(shards.map(({ child }) => bytesMoved(child.pid))),
  });
  const before = others();
  const trainer = freshet('run', join(folder, 'pipeline.yaml'), '--json');
  await trainer.until(() => hasLearnedAll(trainer));
  const seconds = trainer.seconds();
  const { pid } = trainer.child;
  const used = Object.fromEntries(Object.entries(others()).map(([part, after]) => [part, after - before[part]]));
  Object.assign(used, { main: cpuSeconds(pid, pid), workers: cpuSeconds(pid) - cpuSeconds(pid, pid) });
  const idle = idles && (await idleShare([trainer, ...shards]));
  const ends = [await trainer.stop(), ...(await Promise.all(shards.map((shard) => shard.stop())))];
  const peakBytes = sum(ends.map((end) => end.peakBytes));
  used.checksums = checksumSeconds(folder, topic);
  used.fetched = sum(logsOf(folder, topic).map((log) => statSync(log).size));
  return { seconds, used, idle, peakBytes, logloss: summaryOf(ends[0]).progressive.logloss };
}

function checksumShare({ checksums, broker, main, workers, shards }) {
  const share = checksums / (broker + main + workers + shards);
  return verdict(`${(100 * share).toFixed(1)}%, under 3%`, share < 0.03);
}

function printCosts(names, runs) {
  const perRow = (part, unit, digits) => runs.map(({ used }) => ((unit * used[part]) / SPEED_ROWS).toFixed(digits));
  printTable(
    ['cost of a row, start-up included', ...names],
    [
      ['the broker, µs', ...perRow('broker', 1e6, 2)],
      ['the trainer’s main thread, µs', ...perRow('main', 1e6, 2)],
      ['of that, checksums, µs', ...perRow('checksums', 1e6, 3)],
      ['checksums’ share of all processor time', ...runs.map(({ used }) => checksumShare(used))],
      ['its workers and V8’s threads, µs', ...perRow('workers', 1e6, 2)],
      ['both shards, µs', ...perRow('shards', 1e6, 2)],
      ['bytes from the broker', ...perRow('fetched', 1, 0)],
      ['bytes to and from the shards', ...perRow('wire', 1, 0)],
    ],
  );
}

/** The 39 categorical fields as VW text, at one and at 100 rows a record. */
async function categories(folder, broker) {
  const vw = await writeClicks(folder, 'vw', SPEED_ROWS);
  const fill = (size) =>
    freshet(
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
  await Promise.all([fill(1), fill(100)]);
  const [peer, single, packed] = await alternate(
    [
      () => runVw(vw),
      (round) => runKafka(folder, broker, { topic: 'by-1' }, round),
      (round) => runKafka(folder, broker, { topic: 'by-100' }, round, round === ROUNDS - 1),
    ],
    ROUNDS,
  );
  rmSync(vw);
  const { idle } = packed.last;
  const idleTarget = verdict(`${(100 * idle).toFixed(1)}% of a core, under 2%`, idle < 0.02);
  printTable(HEADING, [
    row('Vowpal Wabbit, from the file', peer, peer),
    row('Kafka, one example a record, two gRPC shards', single, peer, timesVw(1, single, peer)),
    row('Kafka, 100 examples a record, two gRPC shards', packed, peer, timesVw(2, packed, peer)),
    ['its three processes with no traffic', '', '', '', '', '', idleTarget],
  ]);
  printCosts(['one a record', '100 a record'], [single.last, packed.last]);
}

/** Nested events, one to a record. Vowpal Wabbit reads the same events from a file of VW text. */
async function nestedEvents(folder, broker) {
  const vw = writeLines(join(folder, 'events.vw'), events(SPEED_ROWS), eventAsVw);
  const topics = [];
  for (const format of ['json', 'avro', 'protobuf'])
    topics.push(await produceEvents(folder, broker.address, format, SPEED_ROWS));
  const [peer, json, avro, protobuf] = await alternate(
    [() => runVw(vw), ...topics.map((topic) => (round) => runKafka(folder, broker, topic, round))],
    ROUNDS,
  );
  const asFastAsJson = ({ seconds }) => verdict('no slower than JSON', seconds <= json.seconds);
  printTable(HEADING, [
    row('events: Vowpal Wabbit, from the file', peer, peer),
    row('Kafka, nested JSON, two gRPC shards', json, peer, timesVw(1.2, json, peer)),
    row('the same as Avro', avro, peer, asFastAsJson(avro)),
    row('the same as Protobuf', protobuf, peer, asFastAsJson(protobuf)),
  ]);
  printCosts(['JSON', 'Avro', 'Protobuf'], [json.last, avro.last, protobuf.last]);
}

async function withBroker(folder, measure) {
  if (whyNoBroker()) throw new Error(`The Kafka benchmarks cannot run: ${whyNoBroker()}.`);
  installPeers();
  const broker = await startBroker({ jvm: [], folder: join(folder, 'broker') });
  try {
    await measure(folder, broker);
  } finally {
    await broker.close();
  }
}

export const kafka = (folder) => withBroker(folder, categories);
export const kafkaEvents = (folder) => withBroker(folder, nestedEvents);
