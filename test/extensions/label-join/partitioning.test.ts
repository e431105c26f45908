// Joins of topics that are not partitioned alike, against an offline join.
import { expect, test } from 'vitest';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { scratch, until } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { follow, jsonLines, offlineSums, sum } from './support.js';

const START = Date.UTC(2024, 2, 1);
const WAIT = 10_000;
const COMMON = { key: 'id', time: 'ts', wait: '10s', idle: '200ms', value: 'amount', id: 'order' };

const viewsFrom = (first, count) =>
  Array.from({ length: count }, (_, at) => first + at).map((n) => ({
    event: 'view',
    id: `v${n}`,
    ts: START + 100 * n,
    ad: `ad${n % 3}`,
  }));

/** Each view of one ad has an order, a repeat of it, a second order, and one that is too late. */
const ordersFor = (views) =>
  views
    .filter(({ ad }) => ad === 'ad0')
    .flatMap(({ id, ts }) =>
      [
        ['a', 1000, 20],
        ['a', 2000, 20],
        ['b', 9000, 5],
        ['c', 11_000, 70],
      ].map(([order, delay, amount]) => ({ event: 'buy', id, order, ts: ts + delay, amount })),
    )
    .sort((a, b) => a.ts - b.ts);

const heartbeatAfter = (views) => ({ ts: views.at(-1).ts + 2 * WAIT });
const texts = (records) => records.map((one) => JSON.stringify(one));

function expectSums({ rows }, views, orders) {
  const labelled = rows.filter(({ label }) => label <= ExternalLabel.positive);
  const expected = offlineSums(views, orders, WAIT).map((label, at) => `${views[at].id} ${label}`);
  expect(labelled.map(({ text, sum }) => `${JSON.parse(text).id} ${sum}`).sort()).toEqual(expected.sort());
}

test('six partitions join three without keys, and then five', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const views = viewsFrom(0, 600);
  const later = viewsFrom(1000, 600);
  const topic = await kafka.topicOf(texts(views), { partitions: 6 });
  const bought = await kafka.topicOf(texts([...ordersFor(views), heartbeatAfter(views)]), { partitions: 3 });
  const join = await follow(kafka.pipeline(topic, { outcomes: { source: { kafka: { topic: bought } }, ...COMMON } }));
  await join.committed(600);
  await kafka.send(topic, texts(later));
  const fresh = await connect();
  await kafka.admin.createPartitions({ topicPartitions: [{ topic: bought, count: 5 }] });
  // The old partitions close the windows at once, before the join's next poll of the brokers.
  await fresh.send(bought, texts(ordersFor(later)));
  const heartbeats = [0, 1, 2, 3, 4].map((partition) => ({ partition, value: JSON.stringify(heartbeatAfter(later)) }));
  await fresh.send(bought, heartbeats);
  await join.committed(1200);
  expectSums(join, [...views, ...later], ordersFor([...views, ...later]));
});

test('on a shared topic, only outcomes and heartbeats close windows', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const views = viewsFrom(0, 600);
  const orders = ordersFor(views);
  const topic = await kafka.topicOf(texts(views), { partitions: 3 });
  const outcomes = { source: { kafka: { topic } }, ...COMMON, input: { filter: 'event == "buy"' } };
  const join = await follow(kafka.pipeline(topic, { input: { filter: 'event == "view"' }, outcomes }));
  await until('waiting examples', () => join.source.joinFigures().waiting?.examples === 600);
  await kafka.send(topic, texts([...orders, heartbeatAfter(views)]));
  await join.committed(600 + orders.length + 1);
  expectSums(join, views, orders);
});

test('on a shared topic with a backfill, each example has its sum once, also after partitions are added', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const [views, later] = [viewsFrom(0, 600), viewsFrom(1000, 300)];
  const eventsOf = (some) => [...some, ...ordersFor(some)].sort((a, b) => a.ts - b.ts);
  const cut = views[300].ts;
  // The file and the topic overlap around the cut.
  const file = scratch()('events.jsonl', jsonLines(eventsOf(views).filter(({ ts }) => ts < cut + 5000)));
  const topic = await kafka.topicOf(texts(eventsOf(views).filter(({ ts }) => ts > cut - 5000)), { partitions: 2 });
  const outcomes = { source: { kafka: { topic } }, ...COMMON, input: { filter: 'event == "buy"' } };
  const settings = kafka.pipeline(topic, { input: { filter: 'event == "view"' }, outcomes });
  settings.source.backfill = { files: [file], time: 'ts', until: cut };
  const join = await follow(settings);
  const labelled = () => join.count(ExternalLabel.negative) + join.count(ExternalLabel.positive);
  await until('the examples of the topic', () => labelled() > 400);
  const fresh = await connect();
  await kafka.admin.createPartitions({ topicPartitions: [{ topic, count: 4 }] });
  await fresh.send(topic, texts([...eventsOf(later), heartbeatAfter(later)]));
  await until('all examples', () => labelled() >= 900);
  expectSums(join, [...views, ...later], ordersFor([...views, ...later]));
});

test('a join from the latest outcomes expires the examples whose outcomes it has skipped', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const [old, views] = [viewsFrom(0, 30), viewsFrom(1000, 30)];
  const topic = await kafka.topicOf(texts([...old, ...views]));
  const bought = await kafka.topicOf(texts(ordersFor(old)), { partitions: 2 });
  const source = { kafka: { topic: bought, from: 'latest' } };
  const join = await follow(kafka.pipeline(topic, { outcomes: { source, ...COMMON } }));
  await until('waiting examples', () => join.source.joinFigures().waiting?.examples === 60);
  await kafka.send(
    bought,
    [0, 1].map((partition) => ({ partition, value: JSON.stringify({ ts: views[0].ts - 1 }) })),
  );
  await kafka.send(bought, texts([...ordersFor(views), heartbeatAfter(views)]));
  await join.committed(60);
  expect(join.count(ExternalLabel.expired)).toBe(30);
  expectSums(join, views, ordersFor(views));
});

/** Views up to the 300th come from files. The topics hold some of those too. */
async function backfilled({ hasOutcomeFiles, firstOnTopic = 0 }) {
  const folder = scratch();
  const kafka = await connect();
  const views = viewsFrom(0, 600);
  const orders = ordersFor(views);
  const { ts: cut } = views[300];
  const topic = await kafka.topicOf(texts(views.slice(250)), { partitions: 2 });
  const onTopic = orders.filter(({ ts }) => ts >= START + firstOnTopic);
  const bought = await kafka.topicOf(texts(onTopic.filter(({ ts }) => ts < cut + 1000)), { partitions: 3 });
  const exported = orders.filter(({ ts }) => ts < cut + 500);
  const csv = `id,order,ts,amount\n${exported.map(({ id, order, ts, amount }) => `${id},${order},${ts},${amount}\n`).join('')}`;
  const backfill = hasOutcomeFiles ? { files: [folder('orders.csv', csv)] } : undefined;
  const settings = kafka.pipeline(topic, { outcomes: { source: { kafka: { topic: bought }, backfill }, ...COMMON } });
  settings.source.backfill = { files: [folder('views.jsonl', jsonLines(views.slice(0, 320)))], time: 'ts', until: cut };
  // A new producer knows of any partitions that have been added.
  const sendRest = async () =>
    (await connect()).send(bought, texts([...onTopic.filter(({ ts }) => ts >= cut + 1000), heartbeatAfter(views)]));
  return { folder, kafka, bought, views, orders, settings, sendRest };
}

test.for([
  ['files', { hasOutcomeFiles: true, firstOnTopic: 28_000 }],
  ['their topic', { hasOutcomeFiles: false }],
])(
  'a backfill takes the early outcomes from %s, and its last examples wait for the later ones',
  async ([, options], context) => {
    needs(context, 'broker');
    const { kafka, bought, views, orders, settings, sendRest } = await backfilled(options);
    const join = await follow(settings);
    await join.committed(200);
    expect(join.labels).toHaveLength(200);
    await sendRest();
    await join.committed(600);
    expectSums(join, views, orders);
    await join.close();

    // A replay does not see an outcome that has come since, though it is dated within a window.
    await kafka.send(bought, texts([{ id: 'v299', order: 'z', ts: views[305].ts, amount: 1 }]));
    const replay = await follow(settings, join.log);
    await replay.committed(600);
    expectSums(replay, views, orders);
  },
);

test('a backfill that waits finds the outcomes in partitions that are added meanwhile', async (context) => {
  needs(context, 'broker', 'kcat');
  const { folder, kafka, bought, views, orders, settings, sendRest } = await backfilled({ hasOutcomeFiles: true });
  const scored = await kafka.createTopic();
  const publish = { predictions: { topic: scored } };
  const running = service(folder('pipeline.yaml', { ...settings, input: { id: 'id' }, publish }));
  await running.logged(/the next examples wait for later outcomes/);
  await kafka.admin.createPartitions({ topicPartitions: [{ topic: bought, count: 5 }] });
  await sendRest();
  await running.reaches(({ examples }) => examples === 600);
  expect(await running.finish()).toMatchObject({ modelExamples: 600 });
  const published = (await kafka.read(scored)).map(({ payload }) => JSON.parse(payload));
  const expected = offlineSums(views, orders, WAIT).map((label, at) => `${views[at].id} ${label}`);
  expect(published.map(({ id, label }) => `${id} ${label}`).sort()).toEqual(expected.sort());
});

test('a backfill fails if the outcomes of its first examples are nowhere', async (context) => {
  needs(context, 'broker');
  const { settings, sendRest } = await backfilled({ hasOutcomeFiles: false, firstOnTopic: 28_000 });
  await sendRest();
  const join = await follow(settings);
  await expect(join.committed(1)).rejects.toThrow(/lacks the outcomes up to .*outcomes.source.backfill.files/);
  expect(join.labels).toEqual([]);
});

test('trees are refitted on the sums of a backfill and a topic, with history, across a restart', async (context) => {
  needs(context, 'broker');
  const { folder, views, orders, settings, sendRest } = await backfilled({ hasOutcomeFiles: true });
  const pipeline = folder('p.yaml', {
    ...settings,
    input: { ignore: ['ts'] },
    model: { type: 'gbdt' },
    history: { features: { usual: { by: 'ad', op: 'labelRate', window: '1m' } } },
    refit: { every: '1s', minExamples: 100 },
    state: { dir: 'state' },
  });
  const first = service(pipeline);
  await first.reaches(({ examples }) => examples === 200);
  await first.finish();
  await sendRest();
  const second = service(pipeline);
  await second.logged(/Refitted on 600 examples/);
  const body = JSON.stringify({ instances: views.slice(-3) });
  const { predictions } = await (await fetch(`${await second.url()}/v1/predict`, { method: 'POST', body })).json();
  const mean = sum(offlineSums(views, orders, WAIT)) / 200;
  expect(predictions[0] / mean).toBeCloseTo(1, 0);
  expect(predictions[1]).toBeLessThan(mean / 5);
  expect(await second.finish()).toMatchObject({ examples: 400, modelExamples: 600 });
});
