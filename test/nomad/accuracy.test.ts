import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { freshet, scratch, start, train } from '../support/cli.js';
import { dataFile, needs } from '../support/needs.js';
import { freeAddresses } from '../support/ports.js';
import { everyFifth, planted, set, tableOf } from './support.js';

const NOMAD = ['--model', 'nomad'];

function split(folder, ratings) {
  const [training, held] = everyFifth(ratings);
  return [folder('train.csv', tableOf(training)), '--test', folder('test.csv', tableOf(held)), ...NOMAD];
}

async function peerSettings(...more) {
  const addresses = await freeAddresses(2);
  return (index) => ['--workers', 1, ...set(`peers.addresses=${addresses}`, `peers.index=${index}`, ...more)];
}

test.for([
  ['movielens.csv.gz', 0.856, 1],
  ['movietweetings.dat.gz', 1.58, 0],
])(
  '%s is completed to an RMSE of %f by 1, 2 and 4 workers, and by two processes',
  async ([name, most, headers], context) => {
    needs(context, 'data');
    const folder = scratch();
    const lines = gunzipSync(readFileSync(dataFile(name)))
      .toString()
      .trimEnd()
      .split('\n');
    const header = lines.splice(0, headers);
    const [training, held] = everyFifth(lines).map((rows, at) => folder(`part-${at}`, [...header, ...rows].join('\n')));
    const figures = [];
    for (const workers of [1, 2, 4])
      figures.push(await train([training, '--test', held, ...NOMAD, '--workers', workers]));
    const peer = await peerSettings();
    const both = [train([training, '--test', held, ...NOMAD, ...peer(0)]), train([training, ...NOMAD, ...peer(1)])];
    figures.push((await Promise.all(both))[0]);
    expect(figures.map(({ test }) => test.examples)).toEqual(Array(4).fill(Math.floor(lines.length / 5)));
    expect(Math.max(...figures.map(({ test }) => test.rmse))).toBeLessThan(most);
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

test('a fit goes on when a killed peer returns, and resumes from its state when the lead is killed', async () => {
  const folder = scratch();
  const peer = await peerSettings('model.rank=4', 'training.epochs=400', 'peers.joinTimeout=30s');
  const data = split(folder, planted({ users: 100, items: 80, share: 0.5 }));
  const launch = (index) => start(['train', ...data, '--json', '--state', folder('state'), ...peer(index)]);
  let [lead, other] = [launch(0), launch(1)];
  await lead.logged(/Epoch 10,/);
  await other.stop('SIGKILL');
  await lead.logged(/Peer 1 \(127.0.0.1:\d+\) is lost.* Learning waits/);
  other = launch(1);
  await lead.logged(/Joined[^J]*Joined[^J]*Epoch/);
  await lead.stop('SIGKILL');
  lead = launch(0);
  const [{ stdout, stderr }, { code }] = await Promise.all([lead.exited, other.exited]);
  expect(stderr).toMatch(/Resuming after epoch [1-9]/);
  expect(stderr).not.toMatch(/Epoch 1,/);
  expect(JSON.parse(stdout).test.rmse).toBeLessThan(0.25);
  expect(code, other.stderr).toBe(0);
});
