import { expect, test } from 'vitest';
import { impressions, toCsv } from '../records/support.js';
import { scratch, train, until } from '../support/cli.js';
import { connect, learnAll, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { printed, serve } from './support.js';

const records = impressions(300).map(({ click, city, price }) => ({ click, city, price }));
const decimal = { type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } };

function envelope({ price, ...others }) {
  const cents = Buffer.alloc(3);
  cents.writeIntBE(Math.round(100 * price), 0, 3);
  const schema = { type: 'struct', fields: [{ ...decimal, field: 'price' }] };
  return JSON.stringify({ schema, payload: { ...others, price: cents.toString('base64') } });
}

const encodedTwice = (record) => JSON.stringify(JSON.stringify(record));
/** The id of its schema is a line feed. */
const framed = (record) => `\0\0\0\0\n${JSON.stringify(record)}`;
const wrapped = records.map((record, index) => [envelope, encodedTwice, framed][index % 3](record));

test('a table and a topic of wrapped records give one model, which scores both over HTTP and from a topic', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf([...wrapped, { value: null }]);
  const oneBatch = { workers: 1, slowStart: false };
  const table = folder('data.csv', toCsv(records));
  // The default optimiser blends its lanes in one way for files and in another for a topic.
  const model = { optimizer: { type: 'ftrl' } };
  const settings = folder('table.yaml', { source: { files: [table] }, training: oneBatch, model });
  await train(['--pipeline', settings, '--out', folder('of-table')]);
  const pipeline = kafka.pipeline(topic, { training: oneBatch, model, publish: { file: 'of-topic' } });
  expect(await learnAll(folder('learn.yaml', pipeline))).toMatchObject({ examples: 300, rejected: 0 });
  const expected = await printed(folder('of-table'), toCsv(records).split('\n'));
  const ofTopic = await printed(folder('of-topic'), toCsv(records).split('\n'));
  expect(ofTopic).toEqual(expected.map((prediction) => expect.closeTo(prediction, 4)));

  const to = uniqueName('scores');
  const serving = { kafka: { topic, to, from: 'earliest' } };
  const server = serve(folder('serve.yaml', kafka.pipeline(topic, { publish: { file: 'of-table' }, serving })));
  await server.ready();
  const instances = [JSON.parse(wrapped[0]), ...wrapped.slice(1, 3)];
  expect((await server.post('predict', { instances })).predictions).toEqual(expected.slice(0, 3));
  const { city, price } = records[0];
  const joined = await server.post('predict', { context: { city }, candidates: [JSON.parse(envelope({ price }))] });
  expect(joined.predictions).toEqual([expected[0]]);
  await until('every answer', async () => (await kafka.ends(to))[0] >= 300);
  expect((await kafka.read(to)).map(({ payload }) => JSON.parse(payload).prediction)).toEqual(expected);
});
