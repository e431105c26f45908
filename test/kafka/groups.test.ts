// Who may share a consumer group.
import { expect, test } from 'vitest';
import { scratch, startShard, until } from '../support/cli.js';
import { clicks, connect, expectRefusal, isCaughtUp, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const waitsForGroup = ({ health }) => health.problems.some(({ code }) => code === 'group_in_use');
const readings = (trainer) => trainer.stderr.match(/Reading .* from offset/g).length;

/** Starts trainers in one group, each with a state folder of its own. */
async function sharedGroup(records) {
  const kafka = await connect();
  const folder = scratch();
  const group = uniqueName('group');
  const topic = await kafka.topicOf(records, { partitions: 2 });
  const run = (name, { kafka: more, ...settings } = {}) => {
    const all = { kafka: { group, groupTimeout: '4s', ...more }, state: { dir: name }, ...settings };
    return service(folder(`${name}.yaml`, kafka.pipeline(topic, all)));
  };
  return { kafka, topic, run };
}

test('a trainer with embedded shards keeps its group undisturbed, and any other trainer is refused', async (context) => {
  needs(context, 'broker');
  const [{ kafka, topic, run }, shard] = await Promise.all([sharedGroup(clicks(2000)), startShard(0, 1)]);
  const first = run('first', { kafka: { groupTimeout: '15s' } });
  await first.reaches(isCaughtUp);
  const others = [run('embedded'), run('remote', { shards: [shard.address] })];
  expect(await others[0].reaches(waitsForGroup)).toMatchObject({ ready: false, lag: [] });
  await kafka.send(topic, clicks(1000));
  for (const other of others) {
    expectRefusal(await other.exited, 1, /is in use from .* by another trainer.*shards.addresses.*source.kafka.group/);
    expect(other.stderr).not.toMatch(/Reading /);
  }
  await first.reaches((status) => status.examples === 3000 && isCaughtUp(status));
  expect(readings(first)).toBe(1);
});

test('of trainers that start together on an empty topic, one stays and learns all of it', async (context) => {
  needs(context, 'broker');
  const { kafka, topic, run } = await sharedGroup([]);
  const trainers = ['a', 'b', 'c'].map((name) => run(name));
  const running = () => trainers.filter(({ code }) => code === undefined);
  await until('two refusals', () => running().length <= 1);
  for (const { code, stderr } of trainers.filter((one) => one.code !== undefined))
    expectRefusal({ code, stderr }, 1, /by another trainer/);
  await kafka.send(topic, clicks(500));
  await running()[0].reaches((status) => status.examples === 500 && isCaughtUp(status));
});

test('a trainer waits for the one that it replaces, whether that is stopped or was killed', async (context) => {
  needs(context, 'broker');
  const { kafka, topic, run } = await sharedGroup(clicks(1000));
  const old = run('old');
  await old.reaches(isCaughtUp);
  const updated = run('updated');
  await updated.reaches(waitsForGroup);
  await old.finish();
  await updated.reaches((status) => status.examples === 1000 && isCaughtUp(status) && status.ready);
  await updated.stop('SIGKILL');
  await kafka.send(topic, clicks(10));
  await run('updated').reaches((status) => status.shards[0]?.examples === 1010 && isCaughtUp(status) && status.ready);
});

test('trainers on shard processes share a group, but not with other topics, pipelines or embedded shards', async (context) => {
  needs(context, 'broker');
  const { kafka, topic, run } = await sharedGroup(clicks(1000));
  const [shard, ...otherShards] = await Promise.all([0, 1, 2].map(() => startShard(0, 1)));
  const trainers = ['a', 'b'].map((name) => run(name, { shards: [shard.address], kafka: { groupTimeout: '15s' } }));
  const ownsOne = (status) => status.lag?.length === 1 && isCaughtUp(status);
  for (const trainer of [...trainers, ...trainers]) await trainer.reaches(ownsOne);
  const before = trainers.map(readings);

  const otherTopic = await kafka.topicOf(clicks(1000));
  const refusals = new Map([
    [run('embedded'), /by another trainer/],
    [run('named', { name: 'other', shards: [otherShards[0].address] }), /by another pipeline/],
    [
      run('topic', { shards: [otherShards[1].address], kafka: { topic: otherTopic } }),
      new RegExp(`reads ${topic}, and this one reads ${otherTopic}, so some partitions would go unread`),
    ],
  ]);
  for (const [trainer, pattern] of refusals) expectRefusal(await trainer.exited, 1, pattern);
  expect(trainers.map(readings)).toEqual(before);
});
