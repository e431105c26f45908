// Every example counts once through crashes, in the weights and in the history.
// CHAOS_SEED picks the data and the faults; `npm run soak` runs 100 faults.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { servedHistory } from '../extensions/history/support.js';
import { scratch, startShard, succeed, train, until, weightsOf } from '../support/cli.js';
import { freePort, startBroker } from '../support/kafka/broker.mjs';
import { connect, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { IS_SOAK } from '../support/soak.js';

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const PLAN = IS_SOAK
  ? { 'kill a trainer': 42, 'kill a shard': 42, 'freeze a trainer': 12, 'restart the broker': 4 }
  : { 'kill a trainer': 1, 'kill a shard': 2, 'freeze a trainer': 1, 'restart the broker': 1 };
const FAULTS = Object.values(PLAN).reduce((a, b) => a + b);
const ROWS_A_FAULT = IS_SOAK ? 4000 : 10_000;
const HELD_OUT = IS_SOAK ? 20_000 : 10_000;
const ROWS_A_RECORD = 5;
const RECORDS_A_SEND = 20;
const START = Date.UTC(2024, 0, 1);
const MS_A_ROW = 100;
/** One request to explain holds at most this many instances. */
const CARDS = 100;
/** The history columns are ignored, so that the weights' counts do not depend on the order of arrival. */
const INPUT = { label: 'click', categorical: ['f*'], ignore: ['ts', 'card', 'amount'] };
const FEATURES = {
  uses: { by: 'card', op: 'count', window: '30d' },
  spent: { by: 'card', op: 'sum', of: 'amount', window: '30d' },
  rate: { by: 'f1', op: 'labelRate', window: '30d' },
  // A short window makes the trainers wait for each other.
  recent: { by: 'card', op: 'count', window: '1h' },
};

/** Park and Miller's generator: a whole number below the bound. */
function seeded(seed) {
  let state = 1 + seed * 7919;
  return (bound) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}

/** How many records hold each value of each field, and the bias: sorted, since only Freshet knows their keys. */
function trueCounts(records) {
  const counts = new Map([['bias', records.length]]);
  for (const { click, ts, card, amount, ...fields } of records)
    for (const token of Object.entries(fields).map(String)) counts.set(token, (counts.get(token) ?? 0) + 1);
  return [...counts.values()].sort((a, b) => a - b);
}

/** Each key's number of records, and the sum of one of their columns. */
function totalsBy(records, by, of) {
  const totals = new Map();
  for (const record of records) {
    const { count, sum } = totals.get(record[by]) ?? { count: 0, sum: 0 };
    totals.set(record[by], { count: count + 1, sum: sum + record[of] });
  }
  return [...totals];
}

async function expectExactHistory(url, records) {
  const ts = START + MS_A_ROW * records.length;
  const ask = (by, totals) =>
    until('an answer', () =>
      servedHistory(
        url,
        totals.map(([key]) => ({ [by]: key, ts })),
      ),
    );
  const cards = totalsBy(records, 'card', 'amount');
  const served = (await ask('card', cards)).map(({ uses, spent }) => ({ count: uses, sum: spent }));
  expect(served).toEqual(cards.map(([, totals]) => totals));
  const values = totalsBy(records, 'f1', 'click').slice(0, CARDS);
  expect((await ask('f1', values)).map(({ rate }) => rate)).toEqual(values.map(([, { count, sum }]) => sum / count));
}

async function heldOutLoss(model, file, lines) {
  const predictions = (await succeed(['predict', model, file])).trimEnd().split('\n').map(Number);
  expect(predictions).toHaveLength(lines.length);
  return predictions.reduce((sum, p, at) => sum - Math.log(JSON.parse(lines[at]).click ? p : 1 - p), 0) / lines.length;
}

test(`each example counts once through ${FAULTS} faults`, { timeout: 180_000 + FAULTS * 20_000 }, async (context) => {
  needs(context, 'own broker', 'kcat');
  const folder = scratch();
  const random = seeded(SEED);
  const rows = (FAULTS + 1) * ROWS_A_FAULT;
  const simulation = ['--simulate', '--format', 'json', '--seed', SEED, '--examples', rows + HELD_OUT];
  await succeed(['produce', ...simulation, '--out', folder('all.jsonl')]);
  const withPayment = (line, row) =>
    JSON.stringify({ ...JSON.parse(line), ts: START + MS_A_ROW * row, card: `c${row % CARDS}`, amount: row % 97 });
  const lines = readFileSync(folder('all.jsonl'), 'utf8').trimEnd().split('\n').map(withPayment);
  const heldOut = lines.splice(rows);

  const broker = await startBroker();
  onTestFinished(() => broker.close());
  const kafka = await connect(broker.address);
  const topic = await kafka.createTopic({ partitions: 4 });
  const addresses = [];
  for (let index = 0; index < 3; index++) addresses.push(`127.0.0.1:${await freePort()}`);
  const states = addresses.map((_, index) => folder(`shard-${index}`));
  const runShard = (index) => startShard(index, 3, ['--listen', addresses[index], '--state', states[index]]);
  const settings = kafka.pipeline(topic, {
    kafka: { groupTimeout: '2s' },
    shards: addresses,
    state: { every: '2s' },
    input: { ...INPUT, ignore: [...INPUT.ignore, ...Object.keys(FEATURES)] },
    history: { time: 'ts', features: FEATURES },
  });
  const { group } = settings.source.kafka;
  const pipeline = folder('pipeline.yaml', settings);
  const shards = await Promise.all([0, 1, 2].map(runShard));
  const trainers = [service(pipeline), service(pipeline)];

  let sent = 0;
  /** Sends a fault's share of the rows over a few seconds. */
  async function produce() {
    for (const end = sent + ROWS_A_FAULT; sent < end; await sleep(20)) {
      const record = () => {
        sent += ROWS_A_RECORD;
        return lines.slice(sent - ROWS_A_RECORD, sent).join('\n');
      };
      const records = Array.from({ length: RECORDS_A_SEND }, record);
      await until('the broker to take records', () => kafka.send(topic, records).then(() => true), 120_000);
    }
  }
  const members = async () => (await kafka.admin.describeGroups([group])).groups[0].members.length;
  const learned = async () =>
    (await Promise.all(trainers.map((one) => one.reaches(() => true)))).map((s) => s.examples);
  /** Each fault must strike a cluster that is learning. */
  async function isLearning() {
    const before = await learned();
    const logs = () => `learning, with:\n${trainers.map(({ stderr }) => stderr.slice(-2000)).join('\n')}`;
    await until(logs, async () => {
      const statuses = await Promise.all(trainers.map((one) => one.status()));
      return statuses.some(({ examples, shards }, at) => examples > before[at] || shards[0]?.examples >= sent);
    });
  }

  let replayed = 0;
  const noteReplays = async (trainer) => {
    replayed += (await trainer.reaches(() => true)).replayed;
  };
  const faults = {
    async 'kill a trainer'() {
      const index = random(2);
      await noteReplays(trainers[index]);
      await trainers[index].stop('SIGKILL');
      trainers[index] = service(pipeline);
    },
    async 'kill a shard'() {
      const index = random(3);
      expect(shards[index].code, shards[index].stderr).toBeUndefined();
      await shards[index].stop('SIGKILL');
      shards[index] = await runShard(index);
    },
    async 'freeze a trainer'() {
      const index = random(2);
      const owns = async (trainer, count) => (await trainer.status()).lag.length === count;
      await until('a settled group', async () => (await owns(trainers[0], 2)) && (await owns(trainers[1], 2)));
      trainers[index].child.kill('SIGSTOP');
      await until('the other to take over', async () => (await members()) === 1 && owns(trainers[1 - index], 4));
      trainers[index].child.kill('SIGCONT');
    },
    async 'restart the broker'() {
      // A trainer that has never reached a broker takes the address for wrong, and exits.
      await Promise.all(trainers.map((trainer) => trainer.logged(/Connected to Kafka/)));
      await broker.halt('SIGKILL');
      const readiness = async (trainer) => (await fetch(`${await trainer.url()}/readyz`)).status;
      await until('the outage to show', async () => (await Promise.all(trainers.map(readiness))).includes(503));
      await broker.start();
      await until('the topic to have leaders', () => kafka.ends(topic));
    },
  };

  await produce();
  await Promise.all(trainers.map((one) => one.reaches(({ lag }) => lag?.length === 2)));
  const schedule = Object.entries(PLAN).flatMap(([fault, times]) => Array(times).fill(fault));
  const began = Date.now();
  while (schedule.length > 0) {
    const [fault] = schedule.splice(random(schedule.length), 1);
    const producing = produce();
    await isLearning();
    await sleep(random(600));
    await Promise.all([faults[fault](), producing]);
    if (IS_SOAK && schedule.length % 10 === 0) console.log(`${FAULTS - schedule.length} faults`);
  }

  const ends = await kafka.ends(topic);
  await expect.poll(() => kafka.committed(group, topic), { timeout: 90_000, interval: 250 }).toEqual(ends);
  const seconds = (Date.now() - began) / 1000;
  // A send whose answer was lost is repeated, so the truth is what another client finds in the topic.
  const held = (await kafka.kcat(['-C', '-t', topic, '-e', '-q'])).trimEnd().split('\n');
  expect(held.length).toBeGreaterThanOrEqual(rows);
  const records = held.map((line) => JSON.parse(line));
  await expectExactHistory(await trainers[0].url(), records);
  for (const trainer of trainers) await noteReplays(trainer);
  await Promise.all(trainers.map((trainer) => trainer.finish()));
  for (const { code, stderr } of await Promise.all(shards.map((shard) => shard.stop()))) expect(code, stderr).toBe(0);

  await succeed(['export', ...states, '--out', folder('disturbed.model')]);
  const calmPipeline = folder('calm.yaml', {
    source: { files: [folder('train.jsonl', held.join('\n'))] },
    input: INPUT,
  });
  await train(['--pipeline', calmPipeline, '--workers', 1, '--out', folder('calm.model')]);
  const [disturbed, calm] = await Promise.all([weightsOf(...states), weightsOf(folder('calm.model'))]);
  expect([...calm].filter(([key, { count }]) => disturbed.get(key)?.count !== count).slice(0, 5)).toEqual([]);
  expect([...disturbed.values()].map(({ count }) => count).sort((a, b) => a - b)).toEqual(trueCounts(records));
  expect(replayed, 'a killed shard should have lost rows that had to be sent again').toBeGreaterThan(0);

  const file = folder('held-out.jsonl', heldOut.join('\n'));
  const [loss, calmLoss] = await Promise.all(
    ['disturbed', 'calm'].map((name) => heldOutLoss(folder(`${name}.model`), file, heldOut)),
  );
  console.log(
    JSON.stringify({ seed: SEED, ...PLAN, seconds, rows: held.length, replayed, keys: calm.size, loss, calmLoss }),
  );
  expect(Math.abs(loss / calmLoss - 1)).toBeLessThan(0.01);
});
