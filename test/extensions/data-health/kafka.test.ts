import { expect, test } from 'vitest';
import { PATIENT, serve } from '../../serving/support.js';
import { scratch, startShard } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { asLines, findingsIn, orders, requestLines, statusWhere } from './support.js';

test('two trainers share one profile, with history, against which a server of the shards judges a topic', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const [topic, asked, scores] = await Promise.all([2, 1, 1].map((partitions) => kafka.createTopic({ partitions })));
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const settings = kafka.pipeline(topic, {
    input: { label: 'bought' },
    history: { time: 'at', features: { lastPrice: { by: 'item', op: 'last', of: 'price' } } },
    shards: { addresses: shards.map(({ address }) => address) },
  });
  const pipeline = folder('pipeline.yaml', settings);
  const next = orders(1);
  const send = (rows) =>
    kafka.send(
      topic,
      asLines(rows).map((value, index) => ({ value, partition: index % 2 })),
    );
  await send(next(1000));
  const trainers = [0, 1].map(() => service(pipeline, PATIENT));
  for (const trainer of trainers) await trainer.reaches(({ lag }) => lag?.length === 1 && lag[0].records === 0);
  await send(next(1000));
  // Each has learned half. The batches in flight during the rebalance may have been left out of the sample.
  for (const trainer of trainers) await trainer.reaches(({ dataHealth }) => dataHealth.sampled.training > 1700);

  const serving = { kafka: { topic: asked, to: scores, from: 'earliest' } };
  await kafka.send(
    asked,
    requestLines(300, ({ item }) => ({ item: undefined, sku: item })),
  );
  const server = serve(folder('server.yaml', { ...settings, serving }));
  const status = await statusWhere(server, ({ health }) => health.problems[0]?.code === 'requests_differ');
  expect(status.dataHealth.sampled.training).toBeGreaterThan(1700);
  expect(status.dataHealth.sampled.requests).toBe(300);
  expect(findingsIn(status)).toEqual({ item: 'absent', lastPrice: 'absent' });

  // A trainer judges only the requests that it answers itself, and finds their history.
  await fetch(`${await trainers[0].url()}/v1/predict`, {
    method: 'POST',
    body: `{"instances":[${requestLines(300)}]}`,
  });
  const own = await trainers[0].reaches(({ dataHealth }) => dataHealth.sampled.requests === 300);
  expect(own.dataHealth.columns.find(({ name }) => name === 'lastPrice').requests.missing).toBeLessThan(0.02);
  expect(findingsIn(own)).toEqual({});
});
