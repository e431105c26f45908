import { expect, test } from 'vitest';
import { PATIENT, withClient } from '../../serving/support.js';
import { scratch, startShard, until } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { set } from '../../training/recovery/support.js';
import { CHUNK, cleanLoss, clicks, command, flipped } from './support.js';

test('flipped labels in one partition hold both trainers of a cluster, until they roll back together', async (context) => {
  context.skip(!IS_SOAK, 'It is slow, so it runs in the soak');
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2, ['--state', folder(`shard-${index}`)])));
  const topic = await kafka.createTopic({ partitions: 2 });
  const settings = kafka.pipeline(topic, {
    input: { categorical: '*' },
    shards: shards.map(({ address }) => address),
    state: { alignEvery: '2s', history: { latest: 1000 } },
    guard: { maxLossRise: 0.2, windowExamples: 2000, snapshotEvery: '1s' },
  });
  const pipeline = folder('p.yaml', settings);
  const trainers = ['a', 'b'].map((name) =>
    withClient(service(pipeline, [...PATIENT, ...set(`guard.dir=${folder(name)}`)])),
  );
  let sent = 0;
  let skipped = 0;
  const learn = async (spoil?, count = CHUNK) => {
    const rows = [clicks(sent, count, spoil), clicks(sent + count, count)];
    await kafka.send(
      topic,
      rows.flatMap((own, partition) => own.map((row) => ({ partition, value: JSON.stringify(row) }))),
    );
    sent += 2 * count;
    const isDone = ({ shards }) => shards.length > 0 && shards.every(({ examples }) => examples === sent - skipped);
    return (await Promise.all(trainers.map((trainer) => trainer.reaches(isDone)))).map(({ guard }) => guard.state);
  };
  const allAre = (state, spoil?) =>
    until(`both to be ${state}`, async () => (await learn(spoil, 2000)).every((one) => one === state), 120_000);
  const served = () =>
    Promise.all(
      trainers.map((trainer) =>
        cleanLoss({ predict: async (instances) => (await trainer.post('predict', { instances })).predictions }),
      ),
    );
  await learn(undefined, 10_000);
  await allAre('armed');
  const url = await trainers[0].url();
  const good = await until('a checkpoint', async () =>
    (await command(url, 'checkpoints')).checkpoints.find(({ examples }) => examples === sent),
  );
  const [before] = await served();

  await allAre('holding', flipped);
  await learn(flipped, 2000);
  for (const loss of await served()) expect(loss).toBeLessThan(1.05 * before);
  const body = JSON.stringify({ to: good.time, offsets: 'skip' });
  skipped = sent - good.examples;
  expect(await command(url, 'rollback', { body })).toMatchObject({ status: 200, undone: skipped });
  await allAre('armed');
  for (const loss of await served()) expect(loss).toBeLessThan(1.05 * before);
  await Promise.all(trainers.map((trainer) => trainer.finish()));
}, 400_000);
