// Five expressions and six history features over a million keys, beside the same records without them.
import { once } from 'node:events';
import { createWriteStream, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startBroker, whyNoBroker } from '../support/kafka/broker.mjs';
import { atRate, poster } from './load.mjs';
import { freshet, megabytes, printTable, rounds, statusOf, summaryOf, verdict, warm } from './measure.mjs';
import { alternate } from './speed.mjs';

const ROWS = 3_000_000;
const CARDS = 1_000_000;
const START = Date.UTC(2024, 0, 1);
/** The rows span under a day, so no key expires. */
const MS_A_ROW = 20;
const OTHER_FIELDS = 12;
const EXAMPLES_PER_SECOND = 20_000;
const REQUESTS_PER_SECOND = 1000;
const SECONDS = { warmUp: 20, measured: 40 };
const TOPIC = 'payments';

const PLAIN = { label: 'fraud' };
const WITH_FEATURES = {
  input: {
    ...PLAIN,
    derive: {
      share: 'amount / limit',
      size: 'log(1 + amount)',
      abroad: 'country != home',
      large: 'amount > 0.8 * limit',
    },
  },
  history: {
    time: 'ts',
    features: {
      uses: { by: 'card', op: 'count', window: '1d' },
      usual: { by: 'card', op: 'mean', of: 'amount', window: '7d' },
      most: { by: 'card', op: 'max', of: 'amount', window: '7d' },
      shops: { by: 'card', op: 'distinct', of: 'shop', window: '1d' },
      gap: { by: 'card', op: 'sinceLast' },
      rate: { by: 'card', op: 'labelRate', window: '7d', delay: '1h' },
    },
    derive: { unusual: 'amount / usual' },
  },
};

function hashOf(number, seed) {
  const mixed = Math.imul(number ^ Math.imul(seed + 1, 0x9e3779b1), 0x85ebca6b);
  return Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35) >>> 8;
}

/** Every third row has the next card, so that all occur. The others favour a few busy cards. */
function payment(row) {
  const uniform = (seed) => hashOf(row, seed) / 2 ** 24;
  const card = row % 3 === 0 ? (row / 3) % CARDS : Math.floor(CARDS ** uniform(0)) % CARDS;
  const record = {
    fraud: Number(uniform(1) < 0.05),
    ts: START + MS_A_ROW * row,
    card: `c${hashOf(card, 2).toString(36)}-${card}`,
    shop: `s${Math.floor(20_000 ** uniform(3))}`,
    amount: Math.round(100 * 1000 ** uniform(4)) / 100,
    limit: 500 * (1 + (card % 8)),
    country: `n${Math.floor(30 ** uniform(5))}`,
    home: `n${1 + (card % 30)}`,
  };
  for (let field = 0; field < OTHER_FIELDS; field++)
    record[`f${field}`] = `v${Math.floor((10 * 2 ** field) ** uniform(6 + field))}`;
  return record;
}

async function writePayments(file, first, count) {
  const out = createWriteStream(file);
  for (let row = first; row < first + count; row += 1000) {
    const lines = Array.from({ length: 1000 }, (_, at) => `${JSON.stringify(payment(row + at))}\n`);
    if (!out.write(lines.join(''))) await once(out, 'drain');
  }
  await once(out.end(), 'close');
  return file;
}

function pipelineFile(folder, name, settings) {
  writeFileSync(join(folder, name), JSON.stringify(settings));
  return join(folder, name);
}

async function learn(pipeline, file, ...flags) {
  const run = await freshet('train', warm(file), '--pipeline', pipeline, '--json', ...flags).ended;
  if (summaryOf(run).examples !== ROWS) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return run;
}

/** Serves from live shards that hold the million keys, while further payments are learned from a topic. */
async function servedTimes(folder, seed) {
  const broker = await startBroker({ jvm: [] });
  const seconds = SECONDS.warmUp + SECONDS.measured + 20;
  const more = await writePayments(join(folder, 'more.jsonl'), ROWS, EXAMPLES_PER_SECOND * seconds);
  const first = await writePayments(join(folder, 'first.jsonl'), ROWS - 1000, 1000);
  const destination = ['--brokers', broker.address, '--topic', TOPIC];
  await freshet('produce', first, ...destination, '--partitions', 2).ended;
  const pipeline = pipelineFile(folder, 'service.json', {
    ...WITH_FEATURES,
    source: { kafka: { brokers: broker.address, topic: TOPIC } },
    model: { from: seed },
    state: { dir: 'state', every: '20s' },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = freshet('run', pipeline);
  await trainer.until(async () => (await statusOf(trainer)).examples > 0, 500);
  const feed = freshet('produce', more, ...destination, '--rate', EXAMPLES_PER_SECOND);
  const http = poster(`${await trainer.logged(/Metrics at (\S+)\/metrics/)}/v1/predict`);
  const startedAt = performance.now();
  const ask = (n) => {
    const ts = START + MS_A_ROW * (ROWS + (EXAMPLES_PER_SECOND * (performance.now() - startedAt)) / 1000);
    return http.post(JSON.stringify({ instances: [{ ...payment(n * 61), ts: Math.round(ts), fraud: undefined }] }));
  };
  await atRate(REQUESTS_PER_SECOND, SECONDS.warmUp, ask);
  const measured = await atRate(REQUESTS_PER_SECOND, SECONDS.measured, ask);
  const { history } = await statusOf(trainer);
  if (history.keys < 6 * CARDS) throw new Error(`The service held only ${history.keys} history keys`);
  http.close();
  await Promise.allSettled([feed.stop(), trainer.stop()]);
  await broker.close();
  return measured;
}

export async function history(folder) {
  if (whyNoBroker()) throw new Error(`The history benchmark cannot run: ${whyNoBroker()}.`);
  const file = await writePayments(join(folder, 'payments.jsonl'), 0, ROWS);
  const source = { files: [file] };
  const pipelines = [
    pipelineFile(folder, 'plain.json', { source, input: PLAIN }),
    pipelineFile(folder, 'features.json', { source, ...WITH_FEATURES }),
  ];
  const [plain, featured] = await alternate(
    pipelines.map((pipeline) => () => learn(pipeline, file)),
    rounds(3),
  );
  const { keys, bytes } = summaryOf(featured.last).history;
  const seed = join(folder, 'seed.model');
  await learn(pipelines[1], file, '--out', seed);
  const { times, failures } = await servedTimes(folder, seed);
  const p99 = times.sort((a, b) => a - b)[Math.ceil(0.99 * times.length) - 1];
  const share = plain.seconds / featured.seconds;
  const describe = ({ seconds, range, peakBytes }) => `${seconds.toFixed(2)} s (${range}), ${megabytes(peakBytes)}`;
  printTable(
    ['history', 'measured', 'target'],
    [
      ['without expressions and history', describe(plain), ''],
      ['with them', describe(featured), ''],
      ['share of the rate', share.toFixed(2), verdict('at least 0.4', share >= 0.4)],
      [
        `bytes for each of ${keys} keys and features`,
        (bytes / keys).toFixed(0),
        verdict('at most 200', bytes <= 200 * keys),
      ],
      [
        `p99 of ${times.length} requests, ${failures} failed`,
        `${p99.toFixed(1)} ms`,
        verdict('under 20 ms', failures === 0 && p99 < 20),
      ],
    ],
  );
}
