import { expect, test, vi } from 'vitest';
import { scratch, startShard, succeed, train, until, weightsOf } from '../../support/cli.js';
import { connect, isCaughtUp, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { asCsv, asJsonLines, asLines, featuresOf, MINUTE, payments, START, servedHistory } from './support.js';

const INPUT = { label: 'fraud', ignore: ['card', 'ts', 'shop', 'amount'] };
const TOTALS = {
  total: { by: 'card', op: 'count', window: '30d' },
  spent: { by: 'card', op: 'sum', of: 'amount', window: '30d' },
};
const CARDS = ['c0', 'c1', 'c7', 'c60', 'c399'];

/** Sends one partition after another, so that Kafka's own order and timestamps say nothing about event time. */
async function sendByPartition(kafka, topic, records, partitions) {
  for (let partition = 0; partition < partitions; partition++) {
    const own = asLines(records.filter((_, at) => at % partitions === partition));
    await kafka.send(
      topic,
      own.map((value) => ({ value, partition })),
    );
  }
}

async function expectExactTotals(url, records) {
  const ts = records.at(-1).ts;
  const served = await until('an answer', () =>
    servedHistory(
      url,
      CARDS.map((card) => ({ card, ts })),
    ),
  );
  for (const [at, card] of CARDS.entries()) {
    const own = records.filter((record) => record.card === card);
    expect(served[at].total, card).toBe(own.length);
    expect(served[at].spent, card).toBeCloseTo(
      own.reduce((sum, { amount }) => sum + amount, 0),
      1,
    );
  }
}

const countsOf = async (...paths) => new Map([...(await weightsOf(...paths))].map(([key, { count }]) => [key, count]));

/** The share of the features that two models saw on different numbers of examples. */
function disagreement(counts, expected) {
  const keys = new Set([...counts.keys(), ...expected.keys()]);
  const differences = [...keys].map((key) => Math.abs((counts.get(key) ?? 0) - (expected.get(key) ?? 0)));
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  return sum(differences) / sum([...expected.values()]);
}

async function countsFromFile(folder, records, settings) {
  const pipeline = folder('file.yaml', { ...settings, source: { files: [folder('all.jsonl', asJsonLines(records))] } });
  await train(['--pipeline', pipeline, '--out', folder('file.model')]);
  return countsOf(folder('file.model'));
}

test('a backlog is read in event time, and each record counts once through a kill and a reshard', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(40_000);
  const backlog = records.slice(0, 30_000);
  const topic = await kafka.createTopic({ partitions: 4 });
  // The fourth partition stays empty, and must not hold the others back.
  await sendByPartition(kafka, topic, backlog, 3);
  const history = { time: 'ts', features: { ...TOTALS, gap: { by: 'card', op: 'sinceLast' } } };
  const settings = { input: { ...INPUT, ignore: [...INPUT.ignore, 'total', 'spent'] }, history };
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { ...settings, state: { dir: folder('state') } }));
  const first = service(pipeline);
  await first.reaches(isCaughtUp);
  await expectExactTotals(await first.url(), backlog);
  await first.finish();
  expect(await countsOf(folder('state'))).toEqual(await countsFromFile(folder, backlog, settings));

  const killed = service(pipeline, ['--set', 'source.kafka.groupTimeout=2s', '--set', 'state.every=300ms']);
  await sendByPartition(kafka, topic, records.slice(30_000, 35_000), 3);
  await killed.reaches(({ examples }) => examples > 0);
  await sendByPartition(kafka, topic, records.slice(35_000), 3);
  await killed.stop('SIGKILL');
  await succeed(['reshard', folder('state'), '--shards', 3, '--out', folder('three')]);
  const last = service(pipeline, ['--set', `state.dir=${folder('three')}`, '--set', 'shards=3']);
  await last.reaches(isCaughtUp);
  await expectExactTotals(await last.url(), records);
  await last.reaches(({ history }) => history?.added === 40_000);
  expect(await last.metrics()).toMatch(/^freshet_history_records_total\S* 40000$/m);
});

test('two trainers share the history, and advance together through a backlog', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(20_000);
  const topic = await kafka.createTopic({ partitions: 2 });
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const addresses = shards.map(({ address }) => address);
  const history = { time: 'ts', features: { ...TOTALS, uses: { by: 'card', op: 'count', window: '2h' } } };
  const settings = { input: { ...INPUT, ignore: [...INPUT.ignore, 'total', 'spent'] }, history };
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { ...settings, shards: addresses }));
  await sendByPartition(kafka, topic, records.slice(0, 1000), 2);
  const trainers = [service(pipeline), service(pipeline)];
  await Promise.all(trainers.map((one) => one.reaches((status) => status.lag?.length === 1 && isCaughtUp(status))));
  for (const { child } of trainers) child.kill('SIGSTOP');
  await sendByPartition(kafka, topic, records.slice(1000), 2);
  for (const { child } of trainers) child.kill('SIGCONT');
  await Promise.all(trainers.map((one) => one.reaches(({ shards }) => shards[0].examples === 20_000)));
  await expectExactTotals(await trainers[1].url(), records);
  await succeed(['export', '--pipeline', pipeline, '--out', folder('live.model')]);
  const expected = await countsFromFile(folder, records, settings);
  expect(disagreement(await countsOf(folder('live.model')), expected)).toBeLessThan(0.25);
});

test('a rollback, a restore and a seek each leave every record counted once', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(3000);
  const topic = await kafka.topicOf(asLines(records.slice(0, 1000)), { partitions: 2 });
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2, ['--state', folder(`shard-${index}`)])));
  const addresses = shards.map(({ address }) => address);
  const settings = {
    input: INPUT,
    history: { time: 'ts', features: TOTALS },
    shards: addresses,
    state: { alignEvery: '1s', history: { latest: 50 } },
  };
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, settings));
  const running = service(pipeline);
  const expectLearned = async (examples, counted) => {
    await running.reaches(
      (status) => status.shards?.length === 2 && status.shards.every((shard) => shard.examples === examples),
    );
    // The status may still be that from before the command.
    await vi.waitFor(async () => expectExactTotals(await running.url(), counted), { timeout: 30_000, interval: 200 });
  };
  await expectLearned(1000, records.slice(0, 1000));
  await succeed(['backup', addresses.join(','), '--out', folder('backup')]);
  await until('a kept checkpoint', async () =>
    /\b1,?000 examples/.test(await succeed(['rollback', pipeline, '--list'])),
  );
  const backedUpAt = new Date().toISOString();
  await kafka.send(topic, asLines(records.slice(1000, 2000)));
  await expectLearned(2000, records.slice(0, 2000));

  await succeed(['restore', folder('backup'), addresses[1]]);
  await expectLearned(2000, records.slice(0, 2000));
  await succeed(['rollback', pipeline, '--to', backedUpAt, '--replay']);
  await expectLearned(2000, records.slice(0, 2000));
  await succeed(['rollback', pipeline, '--to', backedUpAt, '--skip']);
  await kafka.send(topic, asLines(records.slice(2000)));
  await expectLearned(2000, records.toSpliced(1000, 1000));
  await succeed(['seek', pipeline, '--to', 'start']);
  await expectLearned(5000, records.toSpliced(1000, 1000));
});

test('history runs on from the files of a backfill into a topic of another format', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(2000);
  const topic = await kafka.topicOf(asLines(records.slice(500)), { partitions: 2 });
  const settings = kafka.pipeline(topic, { input: INPUT, history: { time: 'ts', features: TOTALS } });
  const files = [folder('old.csv', asCsv(records.slice(0, 1500)))];
  settings.source.backfill = { files, time: 'ts', until: new Date(records[1000].ts).toISOString() };
  const pipeline = folder('pipeline.yaml', settings);
  const running = service(pipeline);
  const [shown] = await Promise.all([featuresOf(pipeline), running.reaches(({ examples }) => examples === 2000)]);
  await expectExactTotals(await running.url(), records);
  const totals = shown.filter(({ card }) => card === 'c0').map(({ total }) => total);
  expect(totals.toSorted((a, b) => a - b)).toEqual([...records.filter(({ card }) => card === 'c0').keys()]);
});

test('with a join, waiting examples count at once, and labels only when they are known', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(20_000).map((record, at) => ({ ...record, id: `p${at}` }));
  const keyed = (list) => list.map((record) => ({ key: record.id, value: JSON.stringify(record) }));
  const examples = await kafka.topicOf(keyed(records.map(({ fraud, ...example }) => example)), { partitions: 2 });
  const wait = 600 * MINUTE;
  const reports = records.filter(({ fraud }) => fraud).map(({ id, ts }) => ({ id, ts: ts + MINUTE }));
  const outcomes = await kafka.topicOf(keyed(reports), { partitions: 2 });
  const rate = { by: 'shop', op: 'labelRate', window: '1h' };
  const features = {
    ...TOTALS,
    gap: { by: 'card', op: 'sinceLast' },
    uses: { by: 'card', op: 'count', window: '2m' },
    rate,
  };
  const input = { ignore: ['card', 'ts', 'shop', 'amount', 'id', 'total', 'spent'] };
  const pipeline = kafka.pipeline(examples, {
    input,
    history: { features },
    outcomes: { source: { kafka: { topic: outcomes } }, key: 'id', time: 'ts', wait: '600m' },
    state: { dir: folder('state') },
  });
  const running = service(folder('pipeline.yaml', pipeline));
  const releasedAt = reports.at(-1).ts - wait - 5 * MINUTE;
  const released = records.filter(({ ts }) => ts < releasedAt).length;
  const status = await running.reaches(
    (one) => one.examples >= released && one.examples + one.join?.waiting.examples === 20_000,
  );
  expect(status.join.waiting.examples).toBeGreaterThan(5000);
  await expectExactTotals(await running.url(), records);
  const [early] = await servedHistory(await running.url(), [{ shop: 's1', ts: START + wait - MINUTE }]);
  expect(early.rate).toBeNull();
  const shown = (await featuresOf(folder('pipeline.yaml'))).filter(({ card }) => card === 'c399');
  const [first, second] = shown.toSorted((a, b) => a.ts - b.ts);
  expect(second.gap).toBe((second.ts - first.ts) / 1000);

  const heartbeat = JSON.stringify({ ts: records.at(-1).ts + 2 * wait });
  await kafka.send(
    outcomes,
    [0, 1].map((partition) => ({ value: heartbeat, partition })),
  );
  await running.reaches(({ examples: learned }) => learned === 20_000);
  await running.finish();
  const history = { time: 'ts', features: { ...features, rate: { ...rate, delay: '600m' } } };
  const expected = await countsFromFile(folder, records, { input: { ...input, label: 'fraud' }, history });
  expect(disagreement(await countsOf(folder('state')), expected)).toBeLessThan(0.002);
});

test('refitted trees keep their history through a restart, and answer from the live values', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const kafka = await connect();
  const records = payments(5000);
  const topic = await kafka.topicOf(asLines(records.slice(0, 4000)));
  const pipeline = folder(
    'pipeline.yaml',
    kafka.pipeline(topic, {
      input: INPUT,
      history: { time: 'ts', features: { ...TOTALS, gap: { by: 'card', op: 'sinceLast' } } },
      model: { type: 'gbdt', rounds: 10 },
      refit: { every: '1h' },
      state: { dir: folder('state') },
    }),
  );
  const first = service(pipeline);
  await first.reaches(isCaughtUp);
  await first.logged(/Refitted/);
  await first.finish();
  await kafka.send(topic, asLines(records.slice(4000)));
  const second = service(pipeline);
  await second.reaches(({ examples }) => examples === 1000);
  await expectExactTotals(await second.url(), records);
  expect((await second.finish()).progressive.auc).toBeGreaterThan(0.72);
});
