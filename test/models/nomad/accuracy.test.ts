import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { freshet, scratch, start, train, until } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { freeAddresses } from '../../support/ports.js';
import { IS_SOAK } from '../../support/soak.js';
import { everyFifth, planted, set, tableOf } from './support.js';

const NOMAD = ['--model', 'nomad'];

function split(folder, ratings) {
  const [training, held] = everyFifth(ratings);
  return [folder('train.csv', tableOf(training)), '--test', folder('test.csv', tableOf(held)), ...NOMAD];
}

async function peerSettings() {
  const addresses = await freeAddresses(2);
  return (index) => ['--workers', 1, ...set(`peers.addresses=${addresses}`, `peers.index=${index}`)];
}

const SETS = [
  { name: 'movielens.csv.gz', most: 0.856, headers: 1, short: ['1 worker', '4 workers'] },
  { name: 'movietweetings.dat.gz', most: 1.58, headers: 0, short: ['2 processes'] },
];
const WAYS = ['1 worker', '2 workers', '4 workers', '2 processes'];

test.for(SETS.flatMap((one) => (IS_SOAK ? WAYS : one.short).map((way) => ({ ...one, way }))))(
  '$name is completed to an RMSE of $most by $way',
  async ({ name, most, headers, way }, context) => {
    needs(context, 'data');
    const folder = scratch();
    const lines = gunzipSync(readFileSync(dataFile(name)))
      .toString()
      .trimEnd()
      .split('\n');
    const header = lines.splice(0, headers);
    const [training, held] = everyFifth(lines).map((rows, at) => folder(`part-${at}`, [...header, ...rows].join('\n')));
    const processes =
      way === '2 processes' ? [0, 1].map(await peerSettings()) : [['--workers', Number.parseInt(way, 10)]];
    const [{ test: figures }] = await Promise.all(
      processes.map((flags) => train([training, '--test', held, ...NOMAD, ...flags])),
    );
    expect(figures.examples).toBe(Math.floor(lines.length / 5));
    expect(figures.rmse).toBeLessThan(most);
  },
);

test('a planted matrix of rank 3 is recovered to its noise, without being told the rank', async () => {
  const data = split(scratch(), planted({ users: 400, items: 300, share: 0.4, noise: 0.1 }));
  const { stdout, stderr } = await freshet(['train', ...data, '--workers', 2, '--json']);
  const summary = JSON.parse(stdout);
  // No model beats 0.1, and one that knew the rank would reach about 0.103.
  expect(summary.test.rmse).toBeGreaterThan(0.097);
  expect(summary.test.rmse).toBeLessThan(0.11);
  const epochs = [...stderr.matchAll(/Epoch (\d+), train RMSE ([\d.]+), test RMSE ([\d.]+)/g)].map((line) =>
    line.slice(1).map(Number),
  );
  expect(epochs.map(([epoch]) => epoch)).toEqual(Array.from({ length: summary.epoch }, (_, at) => at + 1));
  expect(epochs[0][1]).toBeGreaterThan(0.9);
  expect(epochs.at(-1)[2]).toBeCloseTo(summary.test.rmse, 2);
});

test('the unit of the ratings changes nothing, one worker is reproducible, and the penalty shrinks', async () => {
  const ratings = planted({ users: 80, items: 60, share: 0.8 });
  const rmse = async (rows, ...more) =>
    (await train([...split(scratch(), rows), '--workers', 1, ...set('model.rank=6', ...more)])).test.rmse;
  const inCents = ratings.map(([user, item, rating]) => [user, item, Math.round(1000 * rating) + 1e6]);
  const [plain, scaled, shrunk] = await Promise.all([rmse(ratings), rmse(inCents), rmse(ratings, 'model.l2=2')]);
  expect(plain).toBeLessThan(0.4);
  expect(scaled / 1000).toBeCloseTo(plain, 3);
  expect(shrunk).toBeGreaterThan(0.8);
});

test('a fit continues when a killed peer returns, and resumes from its state when the leader is killed', async () => {
  const folder = scratch();
  const peer = await peerSettings();
  // Tokens cross between the processes in every epoch, so these epochs would take about a minute. The test stops long
  // before.
  const fit = [
    ...split(folder, planted({ users: 100, items: 80, share: 0.5 })),
    ...['--state', folder('state'), ...set('model.rank=4', 'training.epochs=10000', 'state.every=200ms')],
  ];
  const launch = (index) => start(['train', ...fit, ...peer(index)]);
  const savedEpochs = () =>
    readdirSync(folder('state')).map((name) => Number(/^progress-\w+-(\d+)\.model$/.exec(name)?.[1] ?? 0));
  let leader = launch(0);
  let other = launch(1);
  await until('a saved fit', () => Math.max(...savedEpochs()) >= 30);
  await other.stop('SIGKILL');
  await leader.logged(/Peer 1 \(127.0.0.1:\d+\) is lost.* Learning waits/);
  other = launch(1);
  const [, afterLoss] = await leader.logged(/Learning waits.*Joined as peer 0 .*?Epoch (\d+),/s);
  expect(Number(afterLoss)).toBeGreaterThan(30);

  await leader.stop('SIGKILL');
  const saved = Math.max(...savedEpochs());
  leader = launch(0);
  const [, resumed, first, rmse] = await leader.logged(
    /Resuming after epoch (\d+).*?Epoch (\d+),.*?test RMSE ([\d.]+)/s,
  );
  expect([resumed, first].map(Number)).toEqual([saved, saved + 1]);
  expect(Number(rmse)).toBeLessThan(0.4);
  // Stopping the leader stops the other peer too. The leader can then finish the fit alone.
  await Promise.all([leader.stop(), other.exited]);
  expect(other.code, other.stderr).toBe(leader.code);
  const { stdout, stderr } = await freshet(['train', ...fit, '--workers', 1, '--json']);
  expect(Number(/Resuming after epoch (\d+)/.exec(stderr)[1])).toBeGreaterThan(saved);
  expect(JSON.parse(stdout).epoch).toBe(10_000);
  expect(JSON.parse(stdout).test.rmse).toBeLessThan(0.4);
});
