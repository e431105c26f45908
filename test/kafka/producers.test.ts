import { expect, test } from 'vitest';
import { scratch, weightsOf } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { connect, learnAll, pipeTo } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { PYTHON } from '../support/peers.mjs';

const INTERPRETERS = { js: [process.execPath, '--input-type=module'], python: [PYTHON, '-'], sh: ['sh', '-e'] };

test('the documented producers in Node, Python and kcat feed one model', async (context) => {
  needs(context, 'broker', 'kcat', 'confluent-kafka');
  const [kafka, folder] = [await connect(), scratch()];
  const topic = await kafka.createTopic();
  for (const [language, [program, ...args]] of Object.entries(INTERPRETERS)) {
    const code = snippet('kafka.md', 'Your own producers', language)
      .replace('127.0.0.1:9092', kafka.address.split(',')[0])
      .replace(/(?<=['"]|-t )impressions\b/, topic);
    const [before] = await kafka.ends(topic);
    await pipeTo(program, args, code);
    expect(await kafka.ends(topic), language).toEqual([before + 2]);
  }
  const pipeline = folder('pipeline.yaml', kafka.pipeline(topic, { input: { label: 'click' } }));
  expect(await learnAll(pipeline, ['--out', folder('model')])).toMatchObject({
    examples: 6,
    positives: 2,
    rejected: 0,
  });
  // The clients agree on each key: the bias has 6 examples, boots and phone 3, and only stoves and tablet 1.
  const counts = [...(await weightsOf(folder('model'))).values()].map(({ count }) => count);
  expect(counts.sort()).toEqual([1, 1, 2, 2, 2, 2, 2, 3, 3, 6]);
});
