import { expect, test } from 'vitest';
import { metricValue, scratch } from '../support/cli.js';
import { clicks, connect, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

test('without a time column, event lag goes by Kafka’s timestamps', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const [older, newer] = [Date.now() - 7_200_000, Date.now() - 600_000];
  const stamped = (timestamp) => clicks(300).map((value) => ({ value, timestamp: String(timestamp) }));
  const topic = await kafka.topicOf(stamped(older));
  await kafka.send(topic, stamped(newer));
  const trainer = service(scratch()('pipeline.yaml', kafka.pipeline(topic, { input: { label: 'click' } })));
  await trainer.reaches(({ examples }) => examples === 600);
  const text = await trainer.metrics();
  expect(metricValue(text, 'freshet_event_timestamp_seconds')).toBe(newer / 1000);
  // The older records count for five seconds after they were learned, which a slow machine may have passed.
  const lag = metricValue(text, 'freshet_event_time_lag_seconds');
  expect([older, newer].filter((time) => Math.abs(Date.now() - 1000 * lag - time) < 60_000)).toHaveLength(1);
  const { now } = await (await fetch(`${await trainer.url()}/page/report`)).json();
  expect(now).toMatchObject({ lagSeconds: lag, lagRecords: expect.any(Number) });
});
