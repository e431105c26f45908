// A topic that is plainly broken stops learning, and loses no record.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Spans } from '../../../src/records/formats/framing.js';
import { offsetOf, position } from '../../../src/records/stream/ranges.js';
import { CircuitBreaker } from '../../../src/training/input/rejections/circuit-breaker.js';
import { scratch, succeed, weightsOf } from '../../support/cli.js';
import { clicks, connect, isCaughtUp, learnAll, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { QUIET } from '../synchronisation/support.js';
import { ask, healthy, problemOf, readiness } from './support.js';

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const renamed = (count) => clicks(count).map((record) => record.replace('"click"', '"was_clicked"'));
const junk = (count, bytes = 10) => Array.from({ length: count }, () => '#'.repeat(bytes));

test('a renamed label stops learning with nothing used up, and all is learned once the settings fit', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf([...clicks(3000), ...renamed(5000)], { partitions: 3 });
  const settings = kafka.pipeline(topic, { input: { label: 'click' }, state: { dir: 'state' } });
  const pipeline = folder('pipeline.yaml', settings);
  const trainer = service(pipeline);
  const problem = await problemOf(trainer, 'records_rejected', ({ cause }) => cause.includes('All of the last 5000'));
  expect(problem).toMatchObject({
    severity: 'error',
    cause: expect.stringMatching(/no value for the label "click"/),
    remedy: expect.stringMatching(/freshet skip/),
    health: { learning: 'stopped' },
  });
  expect((await readiness(trainer)).status).toBe(503);
  await trainer.reaches(({ lag }) => sum(lag.map(({ records }) => records)) === 5000);
  expect((await ask(trainer)).status).toBe(200);
  expect(await trainer.finish()).toMatchObject({ examples: 3000, rejected: 0 });
  expect(sum(await kafka.committed(settings.source.kafka.group, topic))).toBe(3000);

  await kafka.send(topic, clicks(100));
  const mended = await learnAll(pipeline, ['--set', 'input.label=was_clicked']);
  expect(mended).toMatchObject({ examples: 5100, rejected: 0, modelExamples: 8100 });
  // Neither name of the label has become a feature: there are ten ads, seven sites and the bias.
  expect((await weightsOf(folder('state'))).size).toBe(18);
});

test('strays and junk before good records pass by themselves, and a flood passes on command', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(clicks(1000), { partitions: 2 });
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic)));
  const send = (partition, records) =>
    kafka.send(
      topic,
      records.map((value) => ({ partition, value })),
    );
  const settled = (examples, rejected) =>
    trainer.reaches(
      (status) =>
        isCaughtUp(status) && status.examples === examples && sum(Object.values(status.rejected)) === rejected,
    );
  await settled(1000, 0);
  await send(0, junk(30));
  await settled(1000, 30);
  expect(await problemOf(trainer, 'records_rejected')).toMatchObject({ severity: 'warning', health: { ready: true } });

  await send(0, [...junk(3000), ...clicks(20)]);
  await settled(1020, 3030);
  await healthy(trainer);

  await send(0, junk(500));
  await problemOf(trainer, 'records_rejected', ({ severity }) => severity === 'error');
  await send(1, clicks(5));
  await settled(1025, 3530);

  // These outgrow the memory for held records, and so are read again.
  for (let part = 0; part < 50; part++) await send(1, junk(8, 100_000));
  await problemOf(trainer, 'records_rejected', ({ cause }) => cause.includes('All of the last 400'));
  expect(await succeed(['skip', await trainer.url()])).toMatch(/400 rejected records are skipped/);
  await settled(1025, 3930);
  expect(await succeed(['skip', await trainer.url()])).toMatch(/nothing is skipped/);
});

test('a new topic whose label has another name gives the count, the reason and the remedy', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(renamed(3500));
  const trainer = service(folder('pipeline.yaml', kafka.pipeline(topic, { input: { label: 'click' } })));
  const problem = await problemOf(trainer, 'records_rejected', ({ cause }) => cause.includes('3500'));
  expect(problem).toMatchObject({ severity: 'error', cause: expect.stringMatching(/was_clicked/) });
  expect(problem.remedy).toContain('input.label');
});

test('a solver’s window takes no records from a broken topic either', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf([...clicks(3000), ...renamed(1000)]);
  const settings = kafka.pipeline(topic, { model: { type: 'gbdt', rounds: 2 }, input: { label: 'click' } });
  const trainer = service(folder('pipeline.yaml', settings));
  await problemOf(trainer, 'records_rejected', ({ cause }) => cause.includes('All of the last 1000'));
  await trainer.finish();
  expect(await kafka.committed(settings.source.kafka.group, topic)).toEqual([3000]);
});

/** The offsets that come through a breaker, from pieces of these sizes. Each record is one byte, "!" is bad and "-" is filtered. */
async function passedOffsets(text, sizes) {
  async function* read() {
    for (let start = 0, at = 0; start < text.length; at++) {
      const end = Math.min(text.length, start + sizes[at % sizes.length]);
      const spans = new Spans();
      for (let offset = start; offset < end; offset++) spans.add(offset, offset + 1, offset, 0);
      const place = {
        partition: 'p',
        provenance: { topic: 't', partition: 0 },
        start: position(start),
        end: position(end),
      };
      yield { ...place, bytes: Buffer.from(text), spans };
      start = end;
    }
  }
  const check = async ({ bytes, spans }, first) => ({
    filtered: [...spans.starts.subarray(first, spans.count)].flatMap((start, record) =>
      bytes[start] === 45 ? record : [],
    ),
    rejected: [...spans.starts.subarray(first, spans.count)].flatMap((start, record) =>
      bytes[start] === 33 ? [{ record, message: 'bad' }] : [],
    ),
  });
  const offsets = [];
  const reading = { signal: new AbortController().signal };
  for await (const { start, end, spans, bytes } of new CircuitBreaker({ read }, undefined, QUIET).read(
    reading,
    check,
  )) {
    expect([offsetOf(start), offsetOf(end)]).toEqual([offsets.length, offsets.length + spans.count]);
    for (let record = 0; record < spans.count; record++) {
      expect(String.fromCharCode(bytes[spans.starts[record]])).toBe(text[offsets.length]);
      offsets.push(spans.offsets[record]);
    }
  }
  return offsets;
}

test('however records are cut into pieces, all before a final flood come through once and in order, and none of it', async () => {
  const runs = fc.array(fc.tuple(fc.constantFrom('.', '!', '.!', '!!!.'), fc.integer({ min: 1, max: 60 })), {
    maxLength: 6,
  });
  const sizes = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(runs, sizes, async (parts, cuts) => {
    const before = `${parts.map(([pattern, times]) => pattern.repeat(times)).join('')}${'.'.repeat(12)}`;
    expect(await passedOffsets(before + '!'.repeat(250), cuts)).toEqual([...Array(before.length).keys()]);
  });
  await fc.assert(property, { seed: 16, numRuns: 100 });
});

test('a filter that drops most records does not hide a flood among the rest', async () => {
  const before = '.'.repeat(100);
  expect(await passedOffsets(before + `!${'-'.repeat(9)}`.repeat(300), [100])).toHaveLength(before.length);
});
