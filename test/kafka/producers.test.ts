import { expect, test } from 'vitest';
import { freshet, scratch, start, train, until, weightsOf } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { clicks, connect, expectRefusal, learnAll, pipeTo } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { PYTHON } from '../support/peers.mjs';

const INTERPRETERS = { js: [process.execPath, '--input-type=module'], python: [PYTHON, '-'], sh: ['sh', '-e'] };

test('the documented producers in Node, Python and kcat feed one model', async (context) => {
  needs(context, 'broker', 'kcat', 'confluent-kafka');
  const kafka = await connect();
  const folder = scratch();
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

const SMALL_TOPIC = { partitions: 2, settings: { 'max.message.bytes': 4000 } };
const headerOf = ({ headers }, name) => headers.find((_, at) => at % 2 === 1 && headers[at - 1] === `freshet.${name}`);

test('dead letters over their topic’s limit are split into smaller batches, and one that is too large is cut', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const bad = Array.from({ length: 100 }, (_, n) => JSON.stringify({ click: 'maybe', ad: `${n}`.repeat(50) }));
  const large = JSON.stringify({ click: 'maybe', ad: 'x'.repeat(50_000) });
  const topic = await kafka.topicOf([...clicks(2000), ...bad.slice(0, 50), large, ...bad.slice(50), ...clicks(2000)]);
  const dead = await kafka.createTopic(SMALL_TOPIC);
  const input = { label: 'click', deadLetters: { topic: dead } };
  const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topic, { input })));
  expect(summary).toMatchObject({ examples: 4000, rejected: 101 });
  expect(summary.log).toMatch(
    new RegExp(`${dead} refused a record .* as too large, so it is shortened.*max.message.bytes`),
  );

  const letters = await kafka.read(dead);
  const whole = letters.filter((letter) => !headerOf(letter, 'cut'));
  expect(whole.map(({ payload }) => payload).sort()).toEqual(bad.toSorted());
  const [cut, ...more] = letters.filter((letter) => headerOf(letter, 'cut'));
  expect([headerOf(cut, 'cut'), headerOf(cut, 'offset'), more]).toEqual([String(large.length), '2050', []]);
  expect(cut.payload).toBe(large.slice(0, large.length >> 4));
});

test('each request gets one answer where answers are over their topic’s limit', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const identified = (id) => JSON.stringify({ id, ad: 'ad1', site: 'site1' });
  const history = clicks(200).map((row, id) => JSON.stringify({ ...JSON.parse(row), id }));
  await train([folder('history.jsonl', history.join('\n')), '--set', 'input.id=id', '--out', folder('model')]);
  const requests = Array.from({ length: 300 }, (_, n) => ({ key: `key${n}`, value: identified(`id${n}`) }));
  requests[100].value = identified('i'.repeat(10_000));
  requests[200].key = 'k'.repeat(10_000);
  const topic = await kafka.topicOf(requests);
  const to = await kafka.createTopic(SMALL_TOPIC);
  const scoring = { brokers: kafka.address, topic, to, group: topic, from: 'earliest' };
  const settings = kafka.pipeline(topic, { publish: { file: 'model' }, serving: { kafka: scoring } });
  const server = start(['serve', folder('pipeline.yaml', settings)]);
  const isCommitted = async () => (await kafka.committed(topic, topic))[0] === 300;
  await until(() => `the commit, with:\n${server.stderr}`, isCommitted);

  const answers = (await kafka.read(to)).map(({ key, payload }) => ({ key, ...JSON.parse(payload) }));
  answers.sort((a, b) => a.offset - b.offset);
  expect(answers.map(({ offset }) => offset)).toEqual(requests.map((_, offset) => offset));
  expect(answers.filter(({ error }) => error)).toMatchObject([
    { key: 'key100', offset: 100, error: { code: 'too_large' } },
    { key: null, offset: 200, error: { code: 'too_large' } },
  ]);
  expect((await server.stop()).code).toBe(0);
});

test('produce fits its batches to the topic, and names the limit when one row is over it', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic(SMALL_TOPIC);
  const rows = [...clicks(1000), JSON.stringify({ click: 1, ad: 'x'.repeat(10_000) })];
  const file = folder('rows.jsonl', rows.join('\n'));
  const result = await freshet(['produce', file, '--brokers', kafka.address, '--topic', topic]);
  expectRefusal(result, 1, /refused a record of about 100\d\d bytes as too large. Raise its max.message.bytes/);
  expect((await kafka.read(topic)).map(({ payload }) => payload).sort()).toEqual(clicks(1000).sort());
});
