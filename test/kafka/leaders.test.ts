import { expect, onTestFinished, test } from 'vitest';
import { scratch, until } from '../support/cli.js';
import { startBroker } from '../support/kafka/broker.mjs';
import { clicks, connect, isCaughtUp, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

test('a topic is read from two brokers, and on from the replica when a leader dies', {
  timeout: 180_000,
}, async (context) => {
  needs(context, 'own broker', 'kcat');
  const first = await startBroker();
  onTestFinished(() => first.close());
  const [kafka, folder, topic] = [await connect(first.address), scratch(), 'replicated'];
  // The groups' own topic has one replica. Asking for a group now puts it on the broker that stays.
  await until('a coordinator', () => kafka.admin.describeGroups(['any']));
  const second = await startBroker({ joins: first });
  onTestFinished(() => second.close());
  const replicaAssignment = [
    { partition: 0, replicas: [1, 2] },
    { partition: 1, replicas: [2, 1] },
  ];
  await until('the topic', () =>
    kafka.admin.createTopics({ topics: [{ topic, replicaAssignment }], waitForLeaders: false }),
  );
  const isLedBy = async (leaders) => {
    const { partitions } = JSON.parse(await kafka.kcat(['-L', '-J', '-t', topic])).topics[0];
    return String(partitions.map(({ leader }) => leader)) === String(leaders);
  };
  const produce = () =>
    Promise.all([0, 1].map((partition) => kafka.kcat(['-P', '-t', topic, '-p', partition], clicks(500).join('\n'))));
  await until('a leader on each broker', () => isLedBy([1, 2]));
  await produce();

  const settings = kafka.pipeline(topic, { kafka: { brokers: [second.address, first.address] } });
  const trainer = service(folder('pipeline.yaml', settings));
  await trainer.reaches((status) => status.examples === 1000 && isCaughtUp(status));
  await second.halt('SIGKILL');
  await until('the replica to lead', () => isLedBy([1, 1]));
  await produce();
  await trainer.reaches((status) => status.examples >= 2000 && status.ready && isCaughtUp(status));
  const committed = () => kafka.committed(settings.source.kafka.group, topic);
  await expect.poll(committed, { timeout: 60_000 }).toEqual([1000, 1000]);
  expect(await trainer.finish()).toMatchObject({ examples: 2000, modelExamples: 2000 });
});
