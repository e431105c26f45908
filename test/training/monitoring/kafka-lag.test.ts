import { expect, test } from 'vitest';
import { metricValue, scratch, startShard, succeed } from '../../support/cli.js';
import { startProxy } from '../../support/kafka/proxy.js';
import { clicks, connect, isCaughtUp, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';

test('without a time column, event lag goes by Kafka’s timestamps', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const older = Date.now() - 7_200_000;
  const newer = Date.now() - 600_000;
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

const readiness = async (trainer) => (await fetch(`${await trainer.url()}/readyz`)).status;
const brokerProblem = ({ health }) => health.problems.find(({ code }) => code === 'broker_unavailable');

test('a broker that stalls or goes away is reported, and the lag is absent, whatever a trainer is doing', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shard = await startShard(0, 1);
  const proxy = await startProxy(kafka.address.split(',')[0]);
  const topic = await kafka.topicOf(clicks(100));
  const run = (name, settings) =>
    service(folder(`${name}.yaml`, kafka.pipeline(topic, { kafka: { brokers: proxy.address }, ...settings })));
  const idle = run('idle');
  const paused = run('paused');
  const blocked = run('blocked', { shards: [shard.address], training: { workers: 1, maxBytesInFlight: '64KB' } });
  const waiting = run('waiting', { input: { label: 'bought' } });
  const trainers = [idle, paused, blocked, waiting];
  for (const trainer of [idle, paused, blocked]) await trainer.reaches(isCaughtUp);
  await succeed(['pause', await paused.url()]);
  await paused.reaches((status) => status.paused);
  shard.child.kill('SIGSTOP');

  let sent = 0;
  const expectTrueLags = async () => {
    await idle.reaches((status) => status.examples === 100 + sent && isCaughtUp(status) && status.ready);
    const lags = new Map([
      [paused, sent],
      [blocked, sent],
      [waiting, 100 + sent],
    ]);
    for (const [trainer, records] of lags)
      await trainer.reaches((status) => status.lag[0]?.records === records && !brokerProblem(status));
  };
  const faults = [
    { begin: proxy.hold, end: proxy.release, cause: /gave no answer within 3 s/ },
    { begin: proxy.cut, end: proxy.reopen, cause: /ECONNREFUSED|closed connection|ECONNRESET/i },
  ];
  await kafka.send(topic, clicks(5000));
  sent += 5000;
  await expectTrueLags();
  for (const { begin, end, cause } of faults) {
    begin();
    await kafka.send(topic, clicks(3000));
    sent += 3000;
    for (const trainer of trainers) {
      // This is well before a request of the reader itself would time out.
      const status = await trainer.reaches(brokerProblem, 20_000);
      expect(brokerProblem(status)).toMatchObject({ severity: 'error', cause: expect.stringMatching(cause) });
      expect(brokerProblem(status).remedy).toMatch(/Check that the brokers run/);
      expect(status.lag).toEqual([]);
      expect(metricValue(await trainer.metrics(), 'freshet_consumer_lag_records')).toBeUndefined();
      expect(await readiness(trainer)).toBe(503);
    }
    await end();
    await expectTrueLags();
  }
});

test('a join reports the broker of its outcomes', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const proxy = await startProxy(kafka.address.split(',')[0]);
  const topic = await kafka.topicOf([{ key: 'a', value: '{"id":"a","ad":"boots"}' }]);
  const source = { kafka: { brokers: proxy.address, topic: await kafka.createTopic() } };
  const settings = kafka.pipeline(topic, { outcomes: { source, key: 'id', wait: '1h' } });
  const trainer = service(scratch()('pipeline.yaml', settings));
  await trainer.reaches(({ join }) => join.lag?.length === 1);
  proxy.hold();
  const status = await trainer.reaches(brokerProblem, 20_000);
  expect([status.ready, status.join.lag, status.lag.length]).toEqual([false, [], 1]);
  proxy.release();
  await trainer.reaches(({ ready, join }) => ready && join.lag?.length === 1);
});
