import { expect, test } from 'vitest';
import { PATIENT, withClient } from '../../serving/support.js';
import { scratch, succeed, until } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, command } from './support.js';

const START = Date.UTC(2024, 0, 1);
const STEP = IS_SOAK ? 3000 : 1500;

test('lost clicks in a label join hold the champion, and a rollback gives every model the right labels', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const shown = await kafka.createTopic();
  const clicked = await kafka.createTopic();
  const settings = kafka.pipeline(shown, {
    input: { ignore: ['ts'], categorical: 'f*' },
    outcomes: { source: { kafka: { topic: clicked } }, key: 'id', time: 'ts', wait: '2s', grace: '1ms' },
    model: { name: 'plain' },
    challengers: { crossed: { input: { crosses: [['f1', 'f2']] } } },
    guard: { maxRateChange: 1.5, windowExamples: IS_SOAK ? 2000 : 1000 },
    state: { dir: 'state', alignEvery: '1s', history: { latest: 1000 } },
    shards: IS_SOAK ? 2 : 1,
  });
  const trainer = withClient(service(scratch()('p.yaml', settings), PATIENT));
  const url = await trainer.url();
  let expected = { examples: 0, positives: 0 };
  let sent = 0;
  const agrees = ({ models = [] }) =>
    models.length === 2 &&
    models.every(({ cumulative }) => Object.entries(expected).every(([name, count]) => cumulative?.[name] === count));
  // Each step has a minute of event time, and heartbeats close it.
  const learn = async (losesClicks = false) => {
    const time = START + (60_000 * sent) / STEP;
    const rows = clicks(sent, STEP).map((row, at) => ({ ...row, id: `e${sent + at}`, ts: time + 10 * at }));
    const outcomes = rows.filter(({ click }) => click && !losesClicks).map(({ id, ts }) => ({ id, ts: ts + 1500 }));
    const beat = { ts: time + 50_000 };
    const keyed = (records) => records.map((record) => ({ key: record.id, value: JSON.stringify(record) }));
    await kafka.send(shown, keyed([...rows.map(({ click: _, ...row }) => row), beat]));
    await kafka.send(clicked, keyed([...outcomes, beat]));
    sent += STEP;
    expected.examples += STEP;
    expected.positives += outcomes.length;
    return (await trainer.reaches(agrees)).guard;
  };
  const kept = async () => {
    const isNow = ({ examples }) => examples === expected.examples;
    const { time } = await until('a checkpoint', async () =>
      (await command(url, 'checkpoints')).checkpoints.find(isNow),
    );
    return { time, counts: { ...expected } };
  };
  while ((await learn()).state !== 'armed');
  if (IS_SOAK) {
    const good = await kept();
    await learn();
    await succeed(['rollback', url, '--to', good.time, '--replay']);
    await learn();
    await until('an armed guard', async () => (await learn()).state === 'armed');
  }

  const last = await kept();
  expect((await learn(true)).hold.reason).toMatch(/maxRateChange/);
  const ask = (model?) => trainer.post('predict', { instances: [{ f1: 'a' }], model });
  const held = await ask();
  expect(held).toMatchObject({ model: 'plain', version: expect.stringMatching(/-/) });
  expect(await ask('plain')).toEqual(held);
  expect(await ask('crossed')).toMatchObject({ model: 'crossed', version: expect.stringMatching(/^\d+$/) });
  const body = JSON.stringify({ to: last.time, offsets: 'skip' });
  expect(await command(url, 'rollback', { body })).toMatchObject({ status: 200 });
  expected = last.counts;
  await until('a release', async () => !(await learn()).hold);
  await trainer.finish();
});
