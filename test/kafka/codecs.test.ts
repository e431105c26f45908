import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Brokers } from '../../src/kafka/consumer/brokers.js';
import { offsetAfter, valuesOf } from '../../src/kafka/consumer/record-batches.js';
import { ROOT, scratch, succeed, train, weightsOf } from '../support/cli.js';
import { JARS, QUICK_JVM } from '../support/kafka/broker.mjs';
import { connect, learnAll, pipeTo, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { IS_SOAK } from '../support/soak.js';

/** In the order of their numbers in a batch's attributes. */
const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];
const ROWS = IS_SOAK ? 3000 : 1000;
const HEADER_BYTES = 61;

/** A topic's first batches, as the broker stores them. */
async function storedBatches({ address }, topic) {
  const brokers = new Brokers({ brokers: address.split(','), topic: [topic] }, console);
  try {
    const [{ leader }] = await brokers.describe();
    const [{ batches }] = await brokers.fetch(leader, [{ topic, partition: 0, offset: 0 }], 100);
    const whole = [];
    for (let at = 0, end = 0; at + HEADER_BYTES <= batches.length; at = end) {
      end = at + 12 + batches.readInt32BE(at + 8);
      if (end <= batches.length) whole.push(batches.subarray(at, end));
    }
    return whole;
  } finally {
    await brokers.close();
  }
}

/** Each fills the topics PREFIX-CODEC. */
const PRODUCERS = {
  'the Java client': ({ address }, prefix, lines) => {
    const source = join(ROOT, 'test/support/kafka/Produce.java');
    return pipeTo('java', [...QUICK_JVM, '-cp', join(JARS, '*'), source, address, prefix, ...CODECS], lines);
  },
  librdkafka: ({ kcat }, prefix, lines) =>
    Promise.all(
      CODECS.map((codec) =>
        kcat(['-P', '-t', `${prefix}-${codec}`, '-X', `compression.codec=${codec}`, '-X', 'linger.ms=200'], lines),
      ),
    ),
};

async function fill(kafka, producer, lines) {
  const prefix = uniqueName('codec');
  const topics = await Promise.all(CODECS.map((codec) => kafka.createTopic({ name: `${prefix}-${codec}` })));
  await PRODUCERS[producer](kafka, prefix, lines);
  return topics;
}

const simulated = (rows) => succeed(['produce', '--simulate', '--examples', rows, '--out', '-']);

test.for(Object.keys(PRODUCERS))('every codec is read, as %s writes it', async (producer, context) => {
  needs(context, 'broker', 'own broker', 'kcat', 'javac');
  const kafka = await connect();
  const folder = scratch();
  const lines = await simulated(ROWS);
  const topics = await fill(kafka, producer, lines);
  for (const [codec, topic] of topics.entries()) {
    // A producer leaves a batch as it is if compression would not shrink it, so only the largest is sure to be compressed.
    const [largest] = (await storedBatches(kafka, topic)).sort((a, b) => b.length - a.length);
    expect(CODECS[largest[22] & 7]).toBe(CODECS[codec]);
    const isXerial = largest.includes('\x82SNAPPY\0', HEADER_BYTES, 'latin1');
    expect(isXerial).toBe(CODECS[codec] === 'snappy' && producer === 'the Java client');
  }
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topics)), ['--out', folder('kafka.model')]);
  expect(summary).toMatchObject({ examples: CODECS.length * ROWS, rejected: 0 });
  await train([folder('rows.jsonl', lines), '--workers', 1, '--out', folder('file.model')]);
  const [fromKafka, fromFile] = await Promise.all(['kafka', 'file'].map((name) => weightsOf(folder(`${name}.model`))));
  expect(fromKafka.size).toBe(fromFile.size);
  expect([...fromFile].filter(([key, { count }]) => fromKafka.get(key)?.count !== CODECS.length * count)).toEqual([]);
});

test('a batch that decompresses past input.limits.batchBytes is skipped whole, in every codec', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topics = await fill(kafka, 'librdkafka', `1 |f ${'a'.repeat(900_000)}\n`);
  const compressed = topics.slice(1);
  for (const topic of compressed) await kafka.send(topic, ['1 |f a', '-1 |f b']);
  const input = { limits: { batchBytes: '64KB' }, deadLetters: { topic: uniqueName('dead') } };
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(compressed, { input })));
  expect(summary).toMatchObject({ examples: 8, rejectedBy: { too_large: 4 } });
  for (const topic of compressed)
    expect(summary.log).toMatch(new RegExp(`${topic}, partition 0, offset 0 .*65536 bytes.*batchBytes`));
  const sizes = await kafka.kcat(['-C', '-t', input.deadLetters.topic, '-e', '-q', '-f', '%S\n']);
  const stored = await Promise.all(
    compressed.map(async (topic) => String((await storedBatches(kafka, topic))[0].length)),
  );
  expect(sizes.trimEnd().split('\n').sort()).toEqual(stored.sort());
});

const LIMIT = 1 << 20;

/** Decodes as the source does. Only the refusal of an ancient or broken log may be thrown. */
function checkDecoding(batches) {
  const fetched = { batches, aborted: [] };
  try {
    let covered = 0;
    for (const found of valuesOf(fetched, 0, LIMIT)) {
      expect(found.end).toBeGreaterThan(covered);
      const { count = 0, starts, ends, offsets } = found.spans ?? {};
      for (let at = 0, least = covered; at < count; least = offsets[at++] + 1) {
        const isInside = starts[at] >= 0 && starts[at] <= ends[at] && ends[at] <= found.bytes.data.length;
        if (!(isInside && offsets[at] >= least && offsets[at] < found.end)) expect.fail(`record ${at} is out of place`);
      }
      covered = found.end;
    }
    expect(covered).toBe(offsetAfter(fetched, 0));
  } catch (error) {
    if (error.name !== 'FreshetError') throw error;
  }
}

test('damaged batches never crash or hang the decoder, or yield a record out of place', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const topics = await fill(kafka, 'librdkafka', await simulated(12));
  const samples = (await Promise.all(topics.map((topic) => storedBatches(kafka, topic)))).flat();
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 127, 128, 255));
  const edit = fc.record({ at: fc.oneof(fc.nat(90), fc.nat(3000)), byte, length: fc.constantFrom(1, 1, 1, 4, 200) });
  const damaged = fc.property(fc.nat(samples.length - 1), fc.array(edit, { maxLength: 3 }), (index, edits) => {
    const batch = Buffer.from(samples[index]);
    for (const { at, byte, length } of edits)
      batch.fill(byte, at % batch.length, Math.min(batch.length, (at % batch.length) + length));
    checkDecoding(batch);
  });
  fc.assert(damaged, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 5000) });
});

test('arbitrary bytes never crash or hang the decoder, alone or behind a codec’s magic number', () => {
  const MAGICS = [
    ['', 0],
    ['1f8b08', 1],
    ['', 2],
    ['82534e41505059000000000100000001', 2],
    ['04224d18', 3],
    ['28b52ffd', 4],
    ['', 7],
  ];
  const bytes = fc.uint8Array({ maxLength: 200, size: 'max' });
  const arbitrary = fc.property(fc.constantFrom(...MAGICS), bytes, fc.integer(), ([magic, codec], body, count) => {
    checkDecoding(Buffer.from(body));
    const batch = Buffer.concat([Buffer.alloc(HEADER_BYTES), Buffer.from(magic, 'hex'), body]);
    batch.writeInt32BE(batch.length - 12, 8);
    batch[16] = 2;
    batch[22] = codec;
    batch[26] = 100;
    batch.writeInt32BE(count, 57);
    checkDecoding(batch);
  });
  fc.assert(arbitrary, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 5000) });
});
