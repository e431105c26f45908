// Elections and partitions without a leader, on three brokers. `npm run soak` adds many more faults.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { scratch, startShard, until, weightsOf } from '../support/cli.js';
import { startBroker } from '../support/kafka/broker.mjs';
import { clicks, connect, isCaughtUp, learnAll, service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { IS_SOAK } from '../support/soak.js';

const HOUR = 3_600_000;
const LOSS = /Kafka has lost offsets/;
const SOAK_FAULTS = ['SIGSTOP', 'SIGKILL', 'SIGTERM', 'SIGSTOP', 'SIGTERM', 'SIGKILL'];
const problemOf = ({ health }, wanted) => health.problems.find(({ code }) => code === wanted);

/** Broker 1 is the controller and coordinates the groups. It stays, and brokers 2 and 3 come and go. */
async function startCluster() {
  const properties = { 'unclean.leader.election.enable': true, 'auto.leader.rebalance.enable': false };
  const brokers = {};
  const add = async (id) => {
    brokers[id] = await startBroker({ id, joins: brokers[1], properties });
    onTestFinished(() => brokers[id].close());
  };
  await add(1);
  const kafka = await connect(brokers[1].address);
  // The groups' own topic has one replica. Asking for a group now puts it on the broker that stays.
  await until('a coordinator', () => kafka.admin.describeGroups(['any']));
  await Promise.all([add(2), add(3)]);
  // kafkajs fails on a cluster that has a partition without a leader, so librdkafka does the rest.
  const partitions = async () => {
    const { topics } = JSON.parse(await kafka.kcat(['-L', '-J']));
    return topics
      .flatMap(({ partitions }) => partitions)
      .filter((one) => one.partition === 1 && one.replicas.length === 2);
  };
  return {
    brokers,
    kafka,
    /** Each topic is given as its partitions' replicas. */
    async create(layouts) {
      const topics = Object.entries(layouts).map(([topic, layout]) => ({
        topic,
        replicaAssignment: layout.map((replicas, partition) => ({ partition, replicas })),
      }));
      await until('the topics', () => kafka.admin.createTopics({ topics, waitForLeaders: false }));
    },
    /** Waits until partition 1 of every replicated topic has this leader, and this many replicas in sync. */
    awaitLeader: (id, inSync?) =>
      until(`broker ${id} to lead`, async () => {
        const all = await partitions();
        return all.length > 0 && all.every(({ leader, isrs }) => leader === id && (!inSync || isrs.length === inSync));
      }),
    produce: (topic, partition, lines) =>
      kafka.kcat(['-P', '-t', topic, '-p', partition, '-X', 'enable.idempotence=true'], lines.join('\n')),
  };
}

test('nothing is skipped or blocked by a clean election, a partition without a leader, or an unclean election', {
  timeout: IS_SOAK ? 1_200_000 : 400_000,
}, async (context) => {
  needs(context, 'own broker', 'kcat');
  const [{ brokers, kafka, create, awaitLeader, produce }, shard] = await Promise.all([
    startCluster(),
    startShard(0, 1),
  ]);
  const folder = scratch();
  const replicated = [
    [1, 2],
    [2, 3],
  ];
  await create({ clicks: replicated, shown: replicated, bought: replicated, dead: [[1], [3]], scores: [[1]] });
  await awaitLeader(2, 2);

  // Each wave has 1,000 clicks. For the join it has 100 examples, 50 outcomes, and one more that closes their window.
  let waves = 0;
  const startedAt = Date.now() - 100 * HOUR;
  const sendWave = (partition) => {
    const wave = waves++;
    const ts = startedAt + 3 * HOUR * wave;
    const ids = Array.from({ length: 100 }, (_, n) => `${wave}-${n}`);
    const shown = ids.map((id) => JSON.stringify({ id, ts, ad: 'boots' }));
    const outcomes = [...ids.slice(0, 50).map((id) => ({ id, ts: ts + 1 })), { id: `${wave}-end`, ts: ts + 2 * HOUR }];
    const bought = outcomes.map((outcome) => JSON.stringify(outcome));
    return Promise.all([
      produce('clicks', partition, clicks(1000)),
      produce('shown', partition, shown),
      produce('bought', partition, bought),
    ]);
  };
  const addresses = [2, 3, 1].map((id) => brokers[id].address);
  const pipeline = (name, topic, settings) =>
    folder(`${name}.yaml`, kafka.pipeline(topic, { kafka: { brokers: addresses }, ...settings }));
  const input = { label: 'click', deadLetters: { topic: 'dead' } };
  const scoring = { topic: 'clicks', to: 'scores', from: 'earliest' };
  const restarted = pipeline('restarted', 'clicks', { state: { dir: 'state' }, serving: { kafka: scoring } });
  const outcomes = { source: { kafka: { topic: 'bought' } }, key: 'id', time: 'ts', wait: '1h', idle: '1s' };
  const hasLearned = (count) => (status) => status.shards[0]?.examples === count && isCaughtUp(status);
  const hasJoined = (count) => (status) => status.examples === 100 * count;
  const awaitScores = (count) => until(`${count} scores`, async () => (await kafka.read('scores')).length === count);

  await Promise.all([sendWave(0), sendWave(1)]);
  const live = service(pipeline('live', 'clicks', { input, shards: [shard.address] }));
  const join = service(pipeline('join', 'shown', { outcomes }));
  const stopped = service(restarted);
  for (const trainer of [live, stopped]) await trainer.reaches(hasLearned(2000));
  await join.reaches(hasJoined(2));

  // Broker 3 takes over with all that broker 2 had. The next wave reaches it alone.
  await brokers[2].halt('SIGKILL');
  await awaitLeader(3);
  await sendWave(1);
  for (const trainer of [live, stopped]) await trainer.reaches(hasLearned(3000));
  await join.reaches(hasJoined(3));
  await awaitScores(3000);
  await stopped.finish();
  for (const { stderr } of [live, join, stopped]) expect(stderr).not.toMatch(LOSS);

  // Now partition 1 of each topic has no leader, and that includes the dead letters'.
  await brokers[3].halt('SIGKILL');
  await awaitLeader(-1);
  await sendWave(0);
  const late = service(pipeline('late', 'clicks'));
  const bad = Array(20).fill('{"click":"maybe"}');
  await produce('clicks', 0, bad);
  const status = await live.reaches((now) => hasLearned(4000)(now) && now.ready && now.rejected.label === 20);
  expect(status.lag).toEqual([{ topic: 'clicks', partition: 0, records: 0 }]);
  expect(problemOf(status, 'partition_unavailable')).toMatchObject({
    severity: 'warning',
    cause: expect.stringContaining('topic clicks, partition 1 (it has no leader)'),
  });
  expect((await kafka.kcat(['-C', '-t', 'dead', '-p', 0, '-e', '-q'])).trimEnd().split('\n')).toEqual(bad);
  await late.reaches(hasLearned(2000));
  // Any outcome may be in the partition without a leader, so the fourth wave waits.
  expect((await join.reaches((now) => now.join.waiting?.examples === 100)).examples).toBe(300);

  // Broker 2 comes back without the third wave. Two more take its offsets and pass them, while two trainers are frozen.
  for (const { child } of [live, join]) child.kill('SIGSTOP');
  await brokers[2].start();
  await awaitLeader(2);
  await sendWave(1);
  await sendWave(1);
  for (const { child } of [live, join]) child.kill('SIGCONT');
  const again = service(restarted);
  for (const trainer of [live, again]) {
    await trainer.reaches((now) => hasLearned(6000)(now) && now.ready && !problemOf(now, 'partition_unavailable'));
    expect(trainer.stderr).toMatch(
      /lost offsets .* rewinds .*"topic clicks, partition 1" firstOffset=1000 lastOffset=1999/,
    );
  }
  await late.reaches(hasLearned(5000));
  expect(late.stderr).not.toMatch(LOSS);
  expect((await join.reaches(hasJoined(6))).process.cumulative.positives).toBe(300);
  await awaitScores(6020);
  if (!IS_SOAK) return;

  // Leaders stall, die and hand over in turn.
  await brokers[3].start();
  let leader = 2;
  for (const signal of SOAK_FAULTS) {
    await awaitLeader(leader, 2);
    const struck = brokers[leader];
    if (signal === 'SIGSTOP') process.kill(struck.pid(), signal);
    else await struck.halt(signal);
    leader = 5 - leader;
    await sendWave(0);
    await awaitLeader(leader);
    await sendWave(1);
    for (const trainer of [live, again]) await trainer.reaches((now) => hasLearned(1000 * waves)(now) && now.ready);
    await join.reaches(hasJoined(waves));
    if (signal === 'SIGSTOP') process.kill(struck.pid(), 'SIGCONT');
    else await struck.start();
  }
  await awaitScores(1000 * waves + 20);
  expect((await join.status()).process.cumulative.positives).toBe(50 * waves);
  expect(live.stderr.match(new RegExp(LOSS, 'g'))).toHaveLength(1);
  await again.finish();
  // Ten ads, seven sites and the bias. Each wave has every ad a hundred times.
  const counts = [...(await weightsOf(folder('state'))).values()].map(({ count }) => count / waves);
  expect(counts.sort((a, b) => a - b)).toEqual([...Array(10).fill(100), 142, ...Array(6).fill(143), 1000]);
});

if (IS_SOAK)
  test('a byte that changes in the broker’s log costs its batch and no more', async (context) => {
    needs(context, 'own broker');
    const folder = scratch();
    const broker = await startBroker({ folder: folder('broker') });
    onTestFinished(() => broker.halt('SIGKILL'));
    const kafka = await connect(broker.address);
    const topic = await kafka.topicOf(clicks(2000));
    await kafka.send(topic, ['{"click":1,"ad":"boots"}', ...clicks(9)]);
    await kafka.send(topic, clicks(2000));
    const segment = folder(`broker/data/${topic}-0/${'0'.repeat(20)}.log`);
    const bytes = readFileSync(segment);
    bytes.write('boats', bytes.indexOf('boots'));
    writeFileSync(segment, bytes, { flag: 'r+' });
    const summary = await learnAll(folder('pipeline.yaml', kafka.pipeline(topic)));
    expect(summary).toMatchObject({ examples: 4000, rejected: 1 });
    expect(summary.log).toMatch(/offsets 2000 to 2009 are skipped: their batch fails its CRC-32C/);
  });
