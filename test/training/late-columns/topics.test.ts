import { expect, test } from 'vitest';
import { peekModel } from '../../../src/learning/model-file.js';
import { metricValue, scratch, until } from '../../support/cli.js';
import { clicks, connect, service } from '../../support/kafka/topics.js';
import { ask, healthy, problemOf } from '../safety/support.js';
import { columnIn, dwell, impressions } from './support.js';

const asText = (records) => records.map((record) => JSON.stringify(record));
const MORNING = { site: 'site1', seen: '2031-05-06T08:00:00Z' };
const EVENING = { site: 'site1', seen: '2031-05-06T20:00:00Z' };
const predictionOf = async (running, record) => (await ask(running, record)).prediction;
const gapIn = async (running) => (await predictionOf(running, EVENING)) - (await predictionOf(running, MORNING));
const withTimeAndDwell = (row) => ({ seen: row.seen, dwell_ms: dwell(row) });

test('a leak that is added upstream is reported, stays withheld after a restart, and is learned once declared', async () => {
  const kafka = await connect();
  const folder = scratch();
  const records = asText(impressions(4000, 1500, withTimeAndDwell));
  const topic = await kafka.topicOf(records.slice(0, 1500), { partitions: 2 });
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' } }));
  const first = service(pipeline);
  await first.reaches(({ examples }) => examples === 1500);
  await kafka.send(topic, records.slice(1500, 3000));
  const status = await first.reaches(({ examples }) => examples === 3000);
  const problem = await problemOf(first, 'column_leaks');
  expect(problem).toMatchObject({ severity: 'warning', cause: expect.stringContaining('"dwell_ms"') });
  expect(status.withheldColumns).toMatchObject({ leaking: [{ column: 'dwell_ms' }], waiting: [] });
  expect(status.process.rolling.auc).toBeLessThan(0.75);
  expect(metricValue(await first.metrics(), 'freshet_withheld_columns', '"leak"')).toBe(1);
  await until('the time to be served', async () => (await gapIn(first)) > 0.1, 10_000);
  expect(await predictionOf(first, { ...MORNING, dwell_ms: 5000 })).toBe(await predictionOf(first, MORNING));
  await first.finish();

  const second = service(pipeline);
  await problemOf(second, 'column_leaks');
  await second.finish();

  await kafka.send(topic, records.slice(3000));
  const third = service(pipeline, ['--set', 'input.numeric=[dwell_ms]']);
  await third.reaches(({ examples }) => examples === 1000);
  await healthy(third);
  await until('dwell_ms to count', async () => (await predictionOf(third, { ...MORNING, dwell_ms: 5000 })) > 0.6);
});

test('on a slow topic, kinds are inferred again as values come, and the published file has them', async () => {
  const kafka = await connect();
  const folder = scratch();
  const note = (n) => (n < 3 ? 'hi' : `a note that someone wrote, number ${n}`);
  const late = ({ n, seen, normal }) => ({ note: note(n), price: normal(), ...(n >= 10 && { seen }) });
  const records = asText(impressions(80, 0, late));
  const topic = await kafka.topicOf(records.slice(0, 3));
  const publish = { file: 'model', every: '1s' };
  const running = service(folder('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' }, publish })));
  await running.reaches(({ examples }) => examples === 3);
  await kafka.send(topic, records.slice(3, 15));
  expect((await running.reaches(({ examples }) => examples === 15)).withheldColumns.waiting).toEqual(['seen']);
  await kafka.send(topic, records.slice(15));
  await running.reaches(({ examples }) => examples === 80);
  await running.finish();
  const { spec } = await peekModel(folder('model'));
  expect(['note', 'price', 'seen'].map((name) => columnIn(spec, name).kind)).toEqual(['text', 'number', 'time']);
  expect(columnIn(spec, 'price').scaling.scale).toBeGreaterThan(0.5);
});

test('plain text at the start of a topic does not decide its format, even if a line reads as an example', async () => {
  const kafka = await connect();
  const topic = await kafka.topicOf(Array.from({ length: 300 }, (_, n) => `${n} lines of text`));
  const running = service(scratch()('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' } })));
  await running.logged(/Hardly any of the first 300 records/);
  await kafka.send(topic, clicks(100));
  expect((await running.reaches(({ examples }) => examples === 100)).rejected.malformed).toBe(300);
});

test('trees that are refitted to a window withhold a leak, and learn a late time', async () => {
  const kafka = await connect();
  const topic = await kafka.topicOf(asText(impressions(3000, 1500, withTimeAndDwell)));
  const settings = { state: { dir: 'state' }, model: { type: 'gbdt', rounds: 10 }, refit: { every: '1s' } };
  const running = service(scratch()('pipeline.yaml', kafka.pipeline(topic, settings)));
  await problemOf(running, 'column_leaks');
  await until('a fit with the time', async () => (await gapIn(running)) > 0.1);
  expect(await predictionOf(running, { ...MORNING, dwell_ms: 5000 })).toBe(await predictionOf(running, MORNING));
});
