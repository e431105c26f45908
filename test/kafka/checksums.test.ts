// Batches that are damaged on their way from the broker, or on its disk.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BatchCheck } from '../../src/kafka/consumer/batch-check.js';
import { Brokers } from '../../src/kafka/consumer/brokers.js';
import { offsetAfter, valuesOf } from '../../src/kafka/consumer/record-batches.js';
import { scratch } from '../support/cli.js';
import { startProxy } from '../support/kafka/proxy.js';
import { clicks, connect, isCaughtUp, learnAll, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const BOOTS = '{"click":1,"ad":"boots"}';

/** A topic of three batches behind a proxy. The second has offsets 2000 to 2009, and starts with the only boots. */
async function proxiedTopic() {
  const kafka = await connect();
  const topic = await kafka.topicOf(clicks(2000));
  await kafka.send(topic, [BOOTS, ...clicks(9)]);
  await kafka.send(topic, clicks(2000));
  const proxy = await startProxy(kafka.address.split(',')[0]);
  const pipeline = (settings?) =>
    scratch()('pipeline.yaml', kafka.pipeline(topic, { kafka: { brokers: proxy.address }, ...settings }));
  return { kafka, topic, proxy, pipeline };
}

test('a batch that is damaged in transit is fetched again, and never learned', async (context) => {
  needs(context, 'broker');
  const { kafka, topic, proxy, pipeline } = await proxiedTopic();
  const trainer = service(pipeline());
  await trainer.reaches(isCaughtUp);
  let damaged = 0;
  proxy.alter = (answer) => {
    const at = answer.indexOf(BOOTS);
    if (at >= 0 && damaged++ < 3) answer.write(BOOTS.replace('1', '0'), at);
  };
  await kafka.send(topic, [BOOTS]);
  await trainer.reaches((status) => status.examples === 4011 && isCaughtUp(status));
  expect(await trainer.finish()).toMatchObject({ positives: 1000 + 1 + 5 + 1000 + 1, rejected: 0 });
  expect(damaged).toBe(4);
  expect(trainer.stderr).toMatch(/arrived damaged, and is fetched again .*partition 0" offset=4010/);
});

test('a batch that is damaged identically in every fetch is one bad record, and the rest is learned', async (context) => {
  needs(context, 'broker', 'kcat');
  const { kafka, proxy, pipeline } = await proxiedTopic();
  proxy.alter = (answer) => {
    if (answer.includes('boots')) answer.write('boats', answer.indexOf('boots'));
  };
  const input = { label: 'click', deadLetters: { topic: uniqueName('dead') } };
  const summary = await learnAll(pipeline({ input }));
  expect(summary).toMatchObject({ examples: 4000, rejectedBy: { malformed: 1 }, keys: 18 });
  expect(summary.log).toMatch(/offsets 2000 to 2009 are skipped: their batch fails its CRC-32C/);
  expect(await kafka.kcat(['-C', '-t', input.deadLetters.topic, '-e', '-q'])).toContain('boats');
});

test('whichever byte of a fetch changes, every record is read once, as it was written and at its offset', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const records = clicks(9);
  const topic = await kafka.topicOf(records.slice(0, 3));
  await kafka.send(topic, records.slice(3, 6), { compression: 1 });
  await kafka.send(topic, records.slice(6));
  const brokers = new Brokers({ brokers: kafka.address.split(','), topic: [topic] }, console);
  const [{ leader }] = await brokers.describe();
  const fetches = new Map();
  for (const offset of [0, 3, 6])
    fetches.set(offset, (await brokers.fetch(leader, [{ topic, partition: 0, offset }], 100))[0]);
  await brokers.close();

  const change = fc.record({ at: fc.nat(fetches.get(0).batches.length - 1), mask: fc.integer({ min: 1, max: 255 }) });
  const property = fc.property(change, ({ at, mask }) => {
    const batches = Buffer.from(fetches.get(0).batches);
    batches[at] ^= mask;
    const check = new BatchCheck(60_000);
    const read = [];
    let from = 0;
    for (let fetch = 0; fetch < 2 && from < records.length; fetch++) {
      const fetched = check.verify(fetch === 0 ? { ...fetches.get(0), batches } : fetches.get(from), from, true);
      for (const { bytes, spans } of valuesOf(fetched, from, 1 << 20)) {
        for (let one = 0; one < spans.count; one++)
          read.push([spans.offsets[one], bytes.text(spans.starts[one], spans.ends[one])]);
      }
      from = offsetAfter(fetched, from);
    }
    expect(read).toEqual([...records.entries()]);
  });
  fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 2000) });
});
