import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { idText } from '../../../src/models/nomad/id-table.js';
import { readRatings } from '../../../src/models/nomad/stream/checkpoint.js';
import { withClient } from '../../serving/support.js';
import { metricValue, scratch, until } from '../../support/cli.js';
import { connect, pipeTo } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { freeAddresses } from '../../support/ports.js';
import { onTopic, runShipped } from '../../support/shipped.js';
import { planted } from './support.js';

test('two processes learn a topic, and a SIGKILL of either loses no rating', async (context) => {
  needs(context, 'broker', 'promtool');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.createTopic({ partitions: 3 });
  const ratings = planted({ users: 100, items: 60, share: 0.8 }).slice(0, 4500);
  // Every user's ratings are spread over all partitions.
  const messageOf = ([user, item, rating], at) => ({
    value: JSON.stringify({ user, item, rating }),
    partition: at % 3,
  });
  const send = (first, end) => kafka.send(topic, ratings.slice(first, end).map(messageOf));
  const changes = {
    ...onTopic(topic),
    'source.kafka.groupTimeout': '2s',
    'model.rank': 4,
    'ratings.refreshEvery': '200ms',
    peers: { addresses: await freeAddresses(2), index: 0 },
    'evaluation.windowExamples': 500,
    'serving.timeout': '60s',
  };
  const run = (more?) => runShipped('ratings.yaml', folder, { ...changes, ...more });
  const assist = () => run({ 'peers.index': 1 });
  const learned = (count) => (status) => status.process?.cumulative.examples === count;
  const saved = () => readRatings(folder('state/ratings'), console);

  await send(0, 1500);
  let leader = run({ 'state.every': '200ms' });
  let other = assist();
  await until(
    () => `a checkpoint:\n${leader.stderr}${other.stderr}`,
    async () => (await saved())?.examples === 1500,
  );
  await other.stop('SIGKILL');
  await leader.logged(/Peer 1 .* is lost/);
  expect((await fetch(`${await leader.url()}/readyz`)).status).toBe(503);
  await send(1500, 3000);
  other = assist();
  await leader.reaches(learned(3000));
  await send(3000, 3500);
  await leader.stop('SIGKILL');
  const { examples: kept } = await saved();

  await send(3500, 4500);
  leader = withClient(run());
  await leader.reaches(learned(4500 - kept));
  const metrics = await leader.metrics();
  await pipeTo('promtool', ['check', 'metrics'], metrics);
  expect(metricValue(metrics, 'freshet_rolling_rmse')).toBeLessThan(0.4);
  await until('the newest model', async () => (await leader.model()).examples === 4500);
  const rated = ratings.filter(([user]) => user === 'u7');
  expect((await leader.post('recommend', { user: 'u7', count: 100 })).items).toHaveLength(60 - rated.length);
  await leader.finish();
  expect((await other.stop()).code, other.stderr).toBe(0);

  const { factors, kept: window } = await saved();
  const lineOf = (value, at) =>
    `${idText(factors.users, window.users[at])},${idText(factors.items, window.items[at])},${+value.toFixed(3)}`;
  expect(Array.from(window.values, lineOf).sort()).toEqual(ratings.map(String).sort());
  expect([factors.users.ends.length, factors.items.ends.length]).toEqual([100, 60]);
  expect(await kafka.committed(topic, topic)).toEqual(await kafka.ends(topic));
});
