import { join } from 'node:path';
import { expect, test } from 'vitest';
import { metricValue, ROOT, scratch, start, until } from '../../support/cli.js';
import { connect, uniqueName } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { freeAddresses } from '../../support/ports.js';
import { runShipped } from '../../support/shipped.js';

const VISITS = 700;

test('the shipped loop starts from nothing, survives a kill, and learns each decision once', async (context) => {
  needs(context, 'broker', 'python3');
  const folder = scratch();
  const kafka = await connect();
  const decisions = uniqueName('decisions');
  const clicks = await kafka.createTopic();
  const [address] = await freeAddresses(1);
  const changes = {
    'source.kafka.topic': decisions,
    'source.kafka.group': decisions,
    'source.kafka.groupTimeout': '2s',
    'serving.log.topic': decisions,
    'outcomes.source.kafka.topic': clicks,
    'http.listen': address,
    'state.every': '200ms',
  };
  const producer = start(['produce', '-', '--topic', clicks, '--brokers', kafka.address], { input: null });
  const script = join(ROOT, 'pipelines/decisions-client.py');
  const client = start([script, '--url', `http://${address}`, '--visits', VISITS], { program: 'python3' });
  client.child.stdout.pipe(producer.child.stdin);

  const first = runShipped('decisions.yaml', folder, changes);
  await until('a checkpoint', async () => (await kafka.committed(decisions, decisions))[0] > 0);
  expect(metricValue(await first.metrics(), 'freshet_decisions_total', 'cold')).toBeGreaterThan(0);
  await first.stop('SIGKILL');
  expect(client.code).toBeUndefined();
  // This is a retry that another server has logged, of a decision that was learned before the kill.
  const [learned] = await kafka.read(decisions);
  await kafka.send(decisions, [{ key: learned.key, value: learned.payload }]);

  const second = runShipped('decisions.yaml', folder, changes);
  expect((await client.exited).code, client.stderr).toBe(0);
  const entries = (await kafka.read(decisions)).map(({ payload }) => JSON.parse(payload));
  const ids = new Set(entries.map(({ id }) => id));
  // A kill loses the entries that were still queued.
  expect(ids.size).toBeGreaterThan(VISITS - 100);
  await until('the last checkpoint', async () => (await kafka.committed(decisions, decisions))[0] === entries.length);
  const post = async (body) =>
    (await fetch(`http://${address}/v1/predict`, { method: 'POST', body: JSON.stringify(body) })).json();
  const probe = { context: { interest: 'food' }, instances: [{ topic: 'food' }, { topic: 'sport' }] };
  await until(`a model of ${ids.size} examples`, async () => (await post(probe)).version === String(ids.size), 10_000);
  const { predictions } = await post(probe);
  expect(predictions[0]).toBeGreaterThan(predictions[1]);
  await second.finish();
});
