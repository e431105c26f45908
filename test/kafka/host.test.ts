import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, scratch, succeed } from '../support/cli.js';
import { connect } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

test('the library patches its own Kafka connections, and leaves its host’s kafkajs as it was', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const topic = await kafka.createTopic();
  const pipeline = scratch()('pipeline.yaml', kafka.pipeline(topic, { state: { dir: 'state' } }));
  const args = [join(ROOT, 'test/support/kafka/host.mjs'), pipeline, kafka.address.split(',')[0], topic];
  const report = JSON.parse(await succeed(args, { program: process.execPath }));
  expect(report).toMatchObject({ examples: 50, changed: [], idleTimers: 0 });
  expect(report.watched).toBeGreaterThan(1000);
});
