// Topics whose keys or times do not fit must not be learned as negatives.
import { expect, test } from 'vitest';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { scratch, succeed } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { follow } from './support.js';

const START = Date.UTC(2024, 2, 1);
const shown = (first, count) =>
  Array.from({ length: count }, (_, at) => ({
    id: `i${first + at}`,
    ts: START + 100 * (first + at),
    ad: `ad${at % 7}`,
  }));
const clicksOn = (examples, every, change = (one) => one) =>
  examples.filter((_, n) => n % every === every - 1).map(({ id, ts }) => change({ id, ts: ts + 2000 }));
const upperCase = (one) => ({ ...one, id: one.id.toUpperCase() });
const isUnmatched = ({ health }) => health.problems.some(({ code }) => code === 'outcomes_unmatched');
const byTime = (a, b) => a.ts - b.ts;

async function topics(more = {}) {
  const kafka = await connect();
  const [topic, clicked] = await Promise.all([kafka.createTopic(), kafka.createTopic()]);
  const outcomes = { source: { kafka: { topic: clicked } }, key: 'id', time: 'ts', wait: '10s', ...more };
  const texts = (records) => records.map((one) => JSON.stringify(one));
  return {
    kafka,
    topic,
    settings: kafka.pipeline(topic, { outcomes }),
    /** A heartbeat closes the windows of all that it sends. */
    async send(examples, clicks) {
      await kafka.send(topic, texts(examples));
      await kafka.send(clicked, texts([...clicks.toSorted(byTime), { ts: examples.at(-1).ts + 10_001 }]));
    },
  };
}

test('keys that stop matching stop the join, which continues past those examples once they match again', async (context) => {
  needs(context, 'broker');
  // So little memory that the end of the mismatch has to be found on disk.
  const { settings, send } = await topics({ maxWaitingBytes: '64KB' });
  const before = shown(0, 2000);
  const during = shown(2000, 6000);
  const after = shown(8200, 2000);
  await send([...before, ...during], [...clicksOn(before, 5), ...clicksOn(during, 5, upperCase)]);
  const join = await follow(settings);
  expect(await join.problem()).toMatchObject({
    code: 'outcomes_unmatched',
    severity: 'error',
    cause: expect.stringMatching(/examples have keys such as "i\d+".*the outcomes "I\d+"/),
  });
  expect(join.labels.length).toBeLessThan(2150);
  await send(after, clicksOn(after, 5));
  await join.committed(10_000);
  expect(join.source.problems()).toEqual([]);
  expect(join.count(ExternalLabel.positive)).toBe(800);
  expect(join.count(ExternalLabel.expired)).toBeGreaterThan(5850);
  await join.close();
  const replay = await follow(settings, join.log);
  await replay.committed(10_000);
  expect(replay.labels.join('')).toBe(join.labels.join(''));
});

test('one "freshet skip" rejects the held examples, and later ones are learned', async (context) => {
  needs(context, 'broker');
  const { settings, send } = await topics();
  const bad = shown(0, 3000);
  const good = shown(3200, 1000);
  await send(bad, clicksOn(bad, 5, upperCase));
  const running = service(scratch()('p.yaml', { ...settings, state: { dir: 'state' } }));
  expect(await running.reaches(isUnmatched)).toMatchObject({ examples: 0 });
  const { trainer } = await (await fetch(`${await running.url()}/page/report`)).json();
  expect(trainer.panels).toMatchObject([{ tiles: [{ label: 'Waiting' }] }]);
  expect(await succeed(['skip', await running.url()])).toMatch(/are rejected, and learning continues/);
  await running.reaches(({ rejected }) => rejected.label === 3000);
  await send(good, clicksOn(good, 5));
  await running.reaches(({ examples, health }) => examples === 1000 && health.ready);
  expect(await running.finish()).toMatchObject({ positives: 200 });
});

test('a rare outcome, a quiet period and outcomes for unknown keys stop nothing', async (context) => {
  needs(context, 'broker');
  const { settings, send } = await topics();
  const rare = shown(0, 9000);
  const busy = shown(9000, 2000);
  const quiet = shown(11_000, 5000);
  const mixed = shown(16_000, 4000);
  await send(
    [...rare, ...busy, ...quiet, ...mixed],
    [
      ...[...clicksOn(rare, 1500), ...clicksOn(rare, 10, upperCase), ...clicksOn(busy, 5)],
      ...[...clicksOn(quiet, 40, upperCase), ...clicksOn(mixed, 20), ...clicksOn(mixed, 2, upperCase)],
    ],
  );
  const join = await follow(settings);
  await join.committed(20_000);
  expect([ExternalLabel.expired, ExternalLabel.positive].map(join.count)).toEqual([0, 6 + 400 + 200]);
});

/** Spreads examples over three partitions, of which the last never has a click. */
async function spread(kafka, topic, examples) {
  const partitionOf = (n) => (n % 5 === 4 ? n % 2 : n % 3);
  await kafka.send(
    topic,
    examples.map((one, n) => ({ partition: partitionOf(n), value: JSON.stringify(one) })),
  );
}

test('a partition without positives is no mismatch while the others match, and shares theirs', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const [topic, clicked] = await Promise.all([kafka.createTopic({ partitions: 3 }), kafka.createTopic()]);
  const outcomes = { source: { kafka: { topic: clicked } }, key: 'id', time: 'ts', wait: '10s' };
  const send = async (examples, change?) => {
    await spread(kafka, topic, examples);
    const clicks = [...clicksOn(examples, 5, change), { ts: examples.at(-1).ts + 10_001 }];
    await kafka.send(
      clicked,
      clicks.map((one) => JSON.stringify(one)),
    );
  };
  await send(shown(0, 3000));
  const join = await follow(kafka.pipeline(topic, { outcomes }));
  await join.committed(3000);
  expect([ExternalLabel.expired, ExternalLabel.positive].map(join.count)).toEqual([0, 600]);
  await send(shown(3200, 6000), upperCase);
  expect(await join.problem()).toMatchObject({ code: 'outcomes_unmatched' });
  expect(join.labels.length).toBeLessThan(3400);
  await send(shown(9400, 3000));
  await join.committed(12_000);
  expect(join.count(ExternalLabel.positive)).toBe(1200);
  expect(join.count(ExternalLabel.expired)).toBeGreaterThan(5600);
  expect(join.count(ExternalLabel.expired)).toBeLessThan(6030);
});

test('a service whose outcomes are all late learns and commits nothing, until the window fits', async (context) => {
  needs(context, 'broker');
  const folder = scratch();
  const { kafka, topic, settings, send } = await topics();
  const examples = shown(0, 3000);
  await send(examples, [...clicksOn(examples, 5, (one) => ({ ...one, ts: one.ts + 58_000 })), { ts: START + 1e6 }]);
  const pipeline = folder('p.yaml', { ...settings, state: { dir: 'state' } });
  const first = service(pipeline);
  const { health } = await first.reaches(isUnmatched);
  expect(health).toMatchObject({ ready: false, learning: 'stopped' });
  await first.logged(/median of 1m after.*Raise outcomes.wait/);
  expect(await first.finish()).toMatchObject({ examples: 0 });
  expect((await kafka.committed(settings.source.kafka.group, topic))[0]).toBeLessThanOrEqual(0);
  const second = service(pipeline, ['--set', 'outcomes.wait=2m']);
  await second.reaches(({ examples }) => examples === 3000);
  expect(await second.finish()).toMatchObject({ positives: 600 });
});
