// Five million examples wait for an outcome feed that is silent. Then the outcomes come, and all are learned.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs from 'kafkajs';
import { startBroker, whyNoBroker } from '../support/kafka/broker.mjs';
import { freshet, megabytes, printTable, statusOf, summaryOf, verdict } from './measure.mjs';

const EXAMPLES = 5_000_000;
const PARTITIONS = 4;
const ROWS_A_RECORD = 100;
const RECORDS_A_SEND = 40;
/** One example in this many is clicked. It is odd, so that every partition has some. */
const CLICK_EVERY = 51;
const START = Date.UTC(2024, 0, 1);

const partitionOf = (n) => Math.floor(n / ROWS_A_RECORD) % PARTITIONS;
const idOf = (n) => `imp-${1e9 + n}`;
const example = (n) =>
  `{"id":"${idOf(n)}","ts":${START + n},"ad":"ad${n % 5003}","site":"site${n % 997}","user":"u${(n * 7919) % 200_003}",` +
  `"device":"d${n % 13}","country":"c${n % 89}","slot":"s${n % CLICK_EVERY}","browser":"b${n % 7}","campaign":"k${n % 499}"}`;

async function produceExamples(producer) {
  let sending;
  for (let first = 0; first < EXAMPLES; first += ROWS_A_RECORD * RECORDS_A_SEND) {
    const messages = Array.from({ length: RECORDS_A_SEND }, (_, record) => {
      const n = first + record * ROWS_A_RECORD;
      const rows = Array.from({ length: ROWS_A_RECORD }, (_, row) => example(n + row));
      return { partition: partitionOf(n), value: rows.join('\n') };
    });
    await sending;
    sending = producer.send({ topic: 'shown', messages });
  }
  await sending;
}

async function produceClicks(producer) {
  const messages = [];
  for (let n = 0; n < EXAMPLES; n += CLICK_EVERY)
    messages.push({ partition: partitionOf(n), value: JSON.stringify({ id: idOf(n), ts: START + n + 5000 }) });
  const clicks = messages.length;
  for (let partition = 0; partition < PARTITIONS; partition++)
    messages.push({ partition, value: JSON.stringify({ ts: START + 86_400_000 }) });
  for (let at = 0; at < messages.length; at += 10_000)
    await producer.send({ topic: 'clicked', messages: messages.slice(at, at + 10_000) });
  return clicks;
}

async function measure(folder, address, producer) {
  await produceExamples(producer);
  const settings = {
    source: { kafka: { brokers: address, topic: 'shown' } },
    input: { ignore: ['ts'] },
    outcomes: { source: { kafka: { topic: 'clicked' } }, key: 'id', time: 'ts', wait: '2h' },
    state: { dir: 'state' },
    http: { listen: '127.0.0.1:0' },
  };
  writeFileSync(join(folder, 'join.yaml'), JSON.stringify(settings));
  const run = freshet('run', join(folder, 'join.yaml'), '--json');
  const reach = (check) => run.until(async () => check(await statusOf(run)), 250);
  const waiting = await reach(({ join }) => join?.waiting?.examples === EXAMPLES && join.waiting);
  const waitedAt = run.seconds();
  const waitingPeak = run.peakBytes;
  const clicks = await produceClicks(producer);
  await reach(({ examples }) => examples === EXAMPLES);
  const learning = run.seconds() - waitedAt;
  const ended = await run.stop();
  const { positives } = summaryOf(ended);
  const rate = (seconds) => [seconds.toFixed(1), (1000 * Math.round(EXAMPLES / seconds / 1000)).toLocaleString('en')];
  printTable(
    ['5,000,000 examples', 'seconds', 'rows a second', 'peak memory', 'on disk', 'target'],
    [
      [
        'read, until all wait',
        ...rate(waitedAt),
        megabytes(waitingPeak),
        megabytes(waiting.diskBytes),
        verdict('under 1 GB', waitingPeak < 1e9),
      ],
      [
        'released and learned',
        ...rate(learning),
        megabytes(ended.peakBytes),
        '',
        verdict('under 1 GB, every click found', ended.peakBytes < 1e9 && positives === clicks),
      ],
    ],
  );
}

/** A send that only some partitions took would be repeated to all. */
async function untilServed(admin, topic) {
  for (let tries = 1; ; tries++) {
    try {
      return await admin.fetchTopicOffsets(topic);
    } catch (error) {
      if (tries === 100) throw error;
      await sleep(200);
    }
  }
}

export async function labelJoin(folder) {
  if (whyNoBroker()) throw new Error(`The join benchmark cannot run: ${whyNoBroker()}.`);
  const broker = await startBroker({ jvm: [] });
  const kafka = new kafkajs.Kafka({ brokers: [broker.address], logLevel: kafkajs.logLevel.NOTHING });
  const admin = kafka.admin();
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  try {
    await Promise.all([admin.connect(), producer.connect()]);
    const topics = ['shown', 'clicked'].map((topic) => ({ topic, numPartitions: PARTITIONS }));
    await admin.createTopics({ topics, waitForLeaders: false });
    for (const { topic } of topics) await untilServed(admin, topic);
    await measure(folder, broker.address, producer);
  } finally {
    await Promise.all([admin.disconnect(), producer.disconnect()]);
    await broker.close();
  }
}
