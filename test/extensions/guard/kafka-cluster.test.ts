import { expect, test } from 'vitest';
import { PATIENT, withClient } from '../../serving/support.js';
import { scratch, startShard, until } from '../../support/cli.js';
import { connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { set } from '../../training/recovery/support.js';
import { cleanLoss, clicks, command, flipped } from './support.js';

const SHARDS = IS_SOAK ? [0, 1] : [0];
const WINDOW = IS_SOAK ? 2000 : 1000;

test('flipped labels in one partition hold both trainers of a cluster, until they roll back together', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shards = await Promise.all(
    SHARDS.map((index) => startShard(index, SHARDS.length, ['--state', folder(`shard-${index}`)])),
  );
  const topic = await kafka.createTopic({ partitions: 2 });
  const settings = kafka.pipeline(topic, {
    input: { categorical: '*' },
    shards: shards.map(({ address }) => address),
    state: { alignEvery: IS_SOAK ? '2s' : '1s', history: { latest: 1000 } },
    guard: { maxLossRise: 0.2, windowExamples: WINDOW, snapshotEvery: '1s' },
  });
  const pipeline = folder('p.yaml', settings);
  const trainers = ['a', 'b'].map((name) =>
    withClient(service(pipeline, [...PATIENT, ...set(`guard.dir=${folder(name)}`)])),
  );
  let sent = 0;
  let skipped = 0;
  const learn = async (corrupt?, count = WINDOW) => {
    const rows = [clicks(sent, count, corrupt), clicks(sent + count, count)];
    await kafka.send(
      topic,
      rows.flatMap((own, partition) => own.map((row) => ({ partition, value: JSON.stringify(row) }))),
    );
    sent += 2 * count;
    const isDone = ({ shards }) => shards.length > 0 && shards.every(({ examples }) => examples === sent - skipped);
    return (await Promise.all(trainers.map((trainer) => trainer.reaches(isDone)))).map(({ guard }) => guard.state);
  };
  const allAre = (state, corrupt?) =>
    until(`both to be ${state}`, async () => (await learn(corrupt)).every((one) => one === state), 120_000);
  const served = () =>
    Promise.all(
      trainers.map((trainer) =>
        cleanLoss({ predict: async (instances) => (await trainer.post('predict', { instances })).predictions }),
      ),
    );
  await learn(undefined, 5 * WINDOW);
  await allAre('armed');
  const url = await trainers[0].url();
  const good = await until('a checkpoint', async () =>
    (await command(url, 'checkpoints')).checkpoints.find(({ examples }) => examples === sent),
  );
  const [before] = await served();

  await allAre('holding', flipped);
  await learn(flipped);
  for (const loss of await served()) expect(loss).toBeLessThan(1.05 * before);
  const body = JSON.stringify({ to: good.time, offsets: 'skip' });
  skipped = sent - good.examples;
  expect(await command(url, 'rollback', { body })).toMatchObject({ status: 200, undone: skipped });
  await allAre('armed');
  for (const loss of await served()) expect(loss).toBeLessThan(1.05 * before);
  await Promise.all(trainers.map((trainer) => trainer.finish()));
}, 400_000);
