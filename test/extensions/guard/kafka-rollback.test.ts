import { cpSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, startShard, succeed, until, weightsOf } from '../../support/cli.js';
import { connect, isCaughtUp, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, trueCounts } from '../../training/recovery/support.js';
import { command } from './support.js';

const GOOD = clicks(0, 600);
const BAD = clicks(600, 400);
const LATER = clicks(1000, 200);

test('shard processes skip a topic’s bad stretch under a running trainer, in the soak through a rollback that is cut short', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const shardAt = (index, more = []) => startShard(index, 2, ['--state', folder(`shard-${index}`), ...more]);
  const shards = await Promise.all([shardAt(0), shardAt(1)]);
  const topic = await kafka.topicOf(GOOD.trimEnd().split('\n'), { partitions: 2 });
  const settings = { input: { categorical: '*' }, shards: shards.map(({ address }) => address) };
  const state = { alignEvery: '1s', every: '100ms', history: { latest: 1000 } };
  const pipeline = folder('p.yaml', kafka.pipeline(topic, { ...settings, state }));
  const trainer = service(pipeline);
  const holds = (count) => (status) => isCaughtUp(status) && status.shards.every(({ examples }) => examples === count);
  const keptAt = (count) =>
    until(`a checkpoint of ${count}`, async () => {
      const { checkpoints } = await command(await trainer.url(), 'checkpoints');
      return checkpoints.find(({ examples }) => examples === count);
    });
  const { time } = await keptAt(600);
  await kafka.send(topic, BAD.trimEnd().split('\n'));
  await keptAt(1000);

  const rollback = () => succeed(['rollback', pipeline, '--to', time, '--skip']);
  const restart = async (change) => {
    await shards[1].stop();
    change();
    shards[1] = await shardAt(1, ['--listen', shards[1].address]);
  };
  if (IS_SOAK) await restart(() => cpSync(folder('shard-1'), folder('before'), { recursive: true }));
  expect(await rollback()).toContain('The 400 learned since are skipped');
  // Shard 1 is put back as if the rollback had never reached it.
  if (IS_SOAK)
    await restart(() => {
      rmSync(folder('shard-1'), { recursive: true });
      cpSync(folder('before'), folder('shard-1'), { recursive: true });
    });
  await kafka.send(topic, LATER.trimEnd().split('\n'));
  if (IS_SOAK) await rollback();
  await trainer.reaches(holds(800));
  await trainer.finish();
  expect(countsOf(await weightsOf(folder('shard-0'), folder('shard-1')))).toEqual(trueCounts(GOOD + LATER));
});
