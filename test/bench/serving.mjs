// Predictions while 20,000 examples a second are learned from Kafka, with checkpoints and publishing going on.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import kafkajs from 'kafkajs';
import { startBroker, whyNoBroker } from '../support/kafka/broker.mjs';
import { atRate, poster } from './load.mjs';
import { freshet, printTable, statusOf, verdict } from './measure.mjs';

const EXAMPLES_PER_SECOND = 20_000;
/** The broker is new, and for a minute its compiler takes a core in bursts. That time is reported apart. */
const SECONDS = { warmUp: 10, coldBroker: 60, singles: 30, auctions: 11 };
const AUCTIONS_PER_SECOND = 50;
const CANDIDATES = 200;
const PROBES_PER_SECOND = 10;
const CLI = join(import.meta.dirname, '../../dist/freshet.js');
const TOPIC = 'impressions';

const quantile = (times, share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1] ?? Infinity;
const metric = async (url, name) =>
  Number(new RegExp(`^freshet_${name}\\{.*\\} (\\S+)`, 'm').exec(await (await fetch(`${url}/metrics`)).text())?.[1]);

/** Impressions of the same world as those that are learned, without their labels. */
async function impressions(folder) {
  const file = join(folder, 'requests.jsonl');
  await freshet('produce', '--simulate', '--examples', 10_000, '--out', file).ended;
  const lines = readFileSync(file, 'utf8').trimEnd().split('\n');
  return lines.map((line) => ({ ...JSON.parse(line), click: undefined }));
}

/** One example a record, sent by kcat: at this rate kafkajs would take half a core from what is being measured. */
async function startFeed(kafka, broker) {
  const admin = kafka.admin();
  await admin.connect();
  await admin.createTopics({ topics: [{ topic: TOPIC, numPartitions: 2 }], waitForLeaders: false });
  await admin.disconnect();
  const kcat = spawn('kcat', ['-P', '-b', broker, '-t', TOPIC], { stdio: ['pipe', 'ignore', 'inherit'] });
  const simulate = [CLI, 'produce', '--simulate', '--rate', EXAMPLES_PER_SECOND, '--out', '-'].map(String);
  await once(kcat, 'spawn');
  const simulator = spawn(process.execPath, simulate, { stdio: ['ignore', kcat.stdin, 'ignore'] });
  const stop = () => [simulator, kcat].map((child) => child.kill('SIGKILL'));
  process.on('exit', stop);
  return { stop };
}

/**
 * Appends clicks on values that the model has never seen. A record has had its effect once its value scores otherwise
 * than one that is still unseen. Its time runs from before it is sent until that answer has arrived.
 */
async function freshness(producer, post, seconds) {
  const pending = new Map();
  let isOver = false;
  const watching = (async () => {
    for (; !isOver; await sleep(5)) {
      const values = [...pending.keys()];
      if (values.length === 0) continue;
      const instances = ['unseen', ...values].map((f12) => ({ f12 }));
      const [unseen, ...predictions] = (await post(JSON.stringify({ instances })).catch(() => {}))?.predictions ?? [];
      for (const [at, prediction] of predictions.entries())
        if (prediction !== unseen) pending.get(values[at])?.resolve();
    }
  })();
  const measured = await atRate(PROBES_PER_SECOND, seconds, async (n) => {
    const f12 = `probe ${seconds} ${n}`;
    const seen = new Promise((resolve, reject) => {
      pending.set(f12, { resolve });
      setTimeout(reject, 10_000).unref();
    });
    const sent = producer.send({ topic: TOPIC, messages: [{ value: JSON.stringify({ click: 1, f12 }) }] });
    await Promise.all([sent, seen]).finally(() => pending.delete(f12));
  });
  isOver = true;
  await watching;
  return measured;
}

/** Eight fields of one impression are the context, and the last four of others are the candidates. */
function auctionsOf(records) {
  const part = (record, from, to) => Object.fromEntries(Object.entries(record).slice(from, to));
  return Array.from({ length: 50 }, (_, n) => ({
    context: part(records[n], 1, 9),
    candidates: records.slice(n * CANDIDATES, (n + 1) * CANDIDATES).map((record) => part(record, 9)),
  }));
}

function overGrpc(address, auctions) {
  const proto = loadSync(join(import.meta.dirname, '../../src/serving/predictor.proto'));
  const { Predictor } = loadPackageDefinition(proto).freshet.v1;
  const client = new Predictor(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const predict = promisify(client.predict.bind(client));
  const wire = (record) => ({ text: JSON.stringify(record) });
  const requests = auctions.map(({ context, candidates }) => ({
    context: wire(context),
    candidates: candidates.map(wire),
  }));
  return { ask: (n) => predict(requests[n % requests.length]), close: () => client.close() };
}

export async function serving(folder) {
  if (whyNoBroker()) throw new Error(`The serving benchmark cannot run: ${whyNoBroker()}.`);
  const records = await impressions(folder);
  const broker = await startBroker({ jvm: [] });
  const pipeline = join(folder, 'pipeline.json');
  const model = join(folder, 'published.model');
  const settings = {
    source: { kafka: { brokers: broker.address, topic: TOPIC } },
    input: {
      crosses: [
        ['f1', 'f2'],
        ['f3', 'f4'],
      ],
    },
    state: { dir: 'state', every: '5s' },
    publish: { file: model, every: '5s' },
    http: { listen: '127.0.0.1:0' },
    grpc: { listen: '127.0.0.1:0' },
  };
  writeFileSync(pipeline, JSON.stringify(settings));
  const kafka = new kafkajs.Kafka({ brokers: [broker.address], logLevel: kafkajs.logLevel.NOTHING });
  const feed = await startFeed(kafka, broker.address);
  const trainer = freshet('run', pipeline);
  const url = await trainer.logged(/Metrics at (\S+)\/metrics/);
  const producer = kafka.producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  const lagOf = ({ lag = [] }) => lag.reduce((sum, { records }) => sum + records, 0);
  await trainer.until(async () => {
    const status = await statusOf(trainer);
    return status.examples > 100_000 && lagOf(status) < 2 * EXAMPLES_PER_SECOND;
  }, 500);

  const rows = [];
  /** Runs a measurement, and says what the trainer did meanwhile. */
  async function during(work) {
    const read = () => Promise.all(['examples_total', 'checkpoints_total'].map((name) => metric(url, name)));
    const before = await read();
    const startedAt = performance.now();
    const result = await work();
    const [examples, checkpoints] = (await read()).map((value, at) => value - before[at]);
    return { result, rate: Math.round((1000 * examples) / (performance.now() - startedAt)), checkpoints };
  }
  function report(name, { times, failures }, { rate, checkpoints }, { limit, reloads = '' } = {}) {
    const figures = [0.5, 0.99, 1].map((share) => quantile(times, share).toFixed(1));
    const isMet = failures === 0 && rate >= 0.99 * EXAMPLES_PER_SECOND && quantile(times, 0.99) < limit;
    const target = limit ? verdict(`p99 under ${limit} ms`, isMet) : '';
    rows.push([name, times.length, failures, ...figures, rate, checkpoints, reloads, target]);
    console.error(`${name}: p50 ${figures[0]} ms, p99 ${figures[1]} ms, ${failures} failed, ${rate} learned a second`);
  }

  const http = poster(`${url}/v1/predict`);
  const bodies = records.map((record) => JSON.stringify({ instances: [record] }));
  const both = (seconds) =>
    Promise.all([
      atRate(1000, seconds, (n) => http.post(bodies[n % bodies.length])),
      freshness(producer, http.post, seconds),
    ]);
  await both(SECONDS.warmUp);
  const early = await during(() => both(SECONDS.coldBroker));
  report('1,000 single HTTP predictions a second, in the broker’s first minute', early.result[0], early);
  const singles = await during(() => both(SECONDS.singles));
  report('the same afterwards', singles.result[0], singles, { limit: 15 });
  report('append in Kafka to effect, meanwhile', singles.result[1], singles, { limit: 250 });
  http.close();

  const auctions = auctionsOf(records);
  async function auction(name, ask, loads) {
    await atRate(2 * AUCTIONS_PER_SECOND, 2, ask);
    const before = await loads?.();
    const measured = await during(() => atRate(AUCTIONS_PER_SECOND, SECONDS.auctions, ask));
    report(`auction ${name}`, measured.result, measured, { reloads: loads && (await loads()) - before });
  }
  const live = overGrpc(await trainer.logged(/gRPC predictions on (\S+)/), auctions);
  await auction('over gRPC, live shards', live.ask);
  live.close();

  const server = freshet('serve', model, '--listen', '127.0.0.1:0', '--grpc', '127.0.0.1:0');
  const serverUrl = await server.logged(/Metrics at (\S+)\/metrics/);
  const published = overGrpc(await server.logged(/gRPC predictions on (\S+)/), auctions);
  await auction('over gRPC, published file', published.ask, () => metric(serverUrl, 'serving_model_loads_total'));
  published.close();
  await server.stop();

  const own = await (await import('freshet')).loadModel(model, { reloadEvery: 1000 });
  const versions = new Set();
  const inProcess = (n) => {
    const { context, candidates } = auctions[n % auctions.length];
    versions.add(own.version);
    return own.predict(candidates, context);
  };
  await auction('in-process, published file', inProcess, () => versions.size);
  await own.close();

  const keys = await metric(url, 'shard_keys');
  await Promise.all([feed.stop(), trainer.stop(), producer.disconnect()]);
  await broker.close();
  const heading = [
    'requests',
    'failed',
    'p50 ms',
    'p99 ms',
    'max ms',
    'learned a second',
    'checkpoints',
    'reloads',
    'target',
  ];
  printTable([`serving, up to ${keys} keys`, ...heading], rows);
}
