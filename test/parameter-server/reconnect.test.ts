import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { GrpcLink } from '../../src/parameter-server/rpc/grpc-link.js';
import { serveGrpc } from '../../src/parameter-server/rpc/grpc-server.js';
import { scratch, startShard, succeed, until } from '../support/cli.js';
import { IS_SOAK } from '../support/soak.js';
import { expectSimulatorCounts, set, startService, WORLD } from '../training/recovery/support.js';
import { blackHole, meshProxy, nameService, tcpProxy } from './network.js';

/** Ten seconds are promised. A busy machine gets more, but less than the 30 s after which pings find a dead connection. */
const RECOVERY_MS = IS_SOAK ? 10_000 : 20_000;
/** Longer than the watchdog takes to notice a silence, find its cause and act. */
const LONG_MS = 6000;
const STAMP = { boot: '', generation: 0 };

/** Each puts a faulty network in front of a shard. `disturb` resolves when the shard can be reached again. */
const FAULTS = {
  async 'a dead connection'(shard) {
    const proxy = await tcpProxy(shard.address);
    return { address: proxy.address, disturb: () => proxy.cut() };
  },
  async 'a connection that only carries replies'(shard) {
    const proxy = await tcpProxy(shard.address);
    return { address: proxy.address, disturb: () => proxy.cut(['up']) };
  },
  async 'a stuck stream on a connection that answers pings'(shard) {
    const proxy = await meshProxy(shard.address);
    return { address: proxy.address, disturb: () => proxy.cut() };
  },
  async 'connections that are accepted and never answered'(shard) {
    const proxy = await tcpProxy(shard.address);
    async function disturb() {
      proxy.swallowNew(true);
      for (const socket of proxy.sockets) socket.destroy();
      await sleep(3500);
      proxy.swallowNew(false);
    }
    return { address: proxy.address, disturb };
  },
  async 'a name that moves, while connecting to its old address hangs'(shard, folder) {
    const names = nameService(folder);
    names.pointAt('127.0.0.2');
    const old = await tcpProxy(shard.address, { address: '127.0.0.2:0' });
    const port = old.address.split(':')[1];
    async function disturb() {
      old.close();
      await Promise.all([shard.stop('SIGKILL'), blackHole(old.address)]);
      const [moved] = await Promise.all([startShard(0, 1, ['--state', folder('state')]), sleep(2500)]);
      await tcpProxy(moved.address, { address: `127.0.0.3:${port}` });
      names.pointAt('127.0.0.3');
    }
    return { address: `shard.test:${port}`, env: names.env, disturb };
  },
};

async function recoveryFrom(fault, consistency) {
  const folder = scratch();
  const shard = await startShard(0, 1, ['--state', folder('state')]);
  const { address, env, disturb } = await FAULTS[fault](shard, folder);
  // At this rate some workers are idle when the fault comes, and their connections must be renewed in the same time.
  const settings = {
    source: { simulate: { ...WORLD, rate: 200 } },
    training: { workers: 2, slowStart: false, consistency },
    shards: { addresses: [address] },
  };
  const trainer = startService(folder, settings, { env });
  await trainer.learned(100);
  await disturb();
  const backAt = Date.now();
  // Before this, one worker may be learning while another is still stuck.
  await trainer.logged(/Learning waits: shard/);
  const { examples } = await trainer.status();
  await trainer.exceeds('examples_total', examples + 50);
  const took = Date.now() - backAt;
  expect(took, `${fault}:\n${trainer.stderr}`).toBeLessThan(RECOVERY_MS);
  if (IS_SOAK) console.log(`${fault}, ${consistency}: learning again after ${took} ms`);
  await trainer.finish();
  // A stop in the middle of a replay leaves gaps, which the next run fills.
  const rest = set(`source.simulate=${JSON.stringify({ ...WORLD, examples: 20_000 })}`);
  await succeed(['run', trainer.pipeline, ...rest], { env });
  expect(await expectSimulatorCounts(folder('state'))).toBe(20_000);
}

test.each(IS_SOAK ? ['async', 'sync'] : ['async'])(
  'a trainer (%s) soon learns again from a shard that is back, and each example counts once',
  async (consistency) => {
    // They mostly wait, so they run side by side.
    await Promise.all(Object.keys(FAULTS).map((fault) => recoveryFrom(fault, consistency)));
  },
);

function linkTo(address) {
  const link = new GrpcLink(address, {}, 100_000);
  onTestFinished(() => link.close());
  return link;
}

async function serving(respond) {
  const server = await serveGrpc('127.0.0.1:0', {}, () => ({ respond, close() {} }));
  onTestFinished(() => server.close());
  return server.address;
}

test('only a lost connection is abandoned, and not one with a long call, a paused shard or a slow network', async () => {
  const file = { name: 'part', offset: 0, data: Buffer.alloc(600_000, 7), last: true };
  const slowly = async (respond) => {
    const bytesPerSecond = file.data.length / (LONG_MS / 1000);
    return linkTo((await tcpProxy(await serving(respond), { bytesPerSecond })).address);
  };

  async function longCall() {
    const link = linkTo(await serving(() => sleep(LONG_MS, { history: { kept: [] } })));
    expect(await link.call({ ...STAMP, checkpoint: {} })).toMatchObject({ history: { kept: [] } });
  }
  async function pausedShard() {
    const shard = await startShard(0, 1);
    const link = linkTo(shard.address);
    const greet = () => link.call({ ...STAMP, status: { full: true, watermarksOf: [] } });
    const { status } = await greet();
    shard.child.kill('SIGSTOP');
    const [reply] = await Promise.all([greet(), sleep(LONG_MS).then(() => shard.child.kill('SIGCONT'))]);
    expect(reply.status.boot).toBe(status.boot);
  }
  async function slowDownload() {
    const link = await slowly(() => ({ file }));
    expect((await link.call({ ...STAMP, checkpoint: {} })).file.data).toHaveLength(file.data.length);
  }
  async function slowUpload() {
    const link = await slowly(({ upload }) => ({ history: { kept: [{ time: upload.data.length, examples: 0 }] } }));
    expect((await link.call({ ...STAMP, upload: file })).history.kept[0].time).toBe(file.data.length);
  }
  async function neverAnswered() {
    const proxy = await tcpProxy(await serving(() => ({})));
    proxy.swallowNew(true);
    await expect(linkTo(proxy.address).call(STAMP)).rejects.toThrow(/unreachable \(no connection was made in 10 s\)/);
    await until('every socket to be closed', () => proxy.sockets.size === 0);
  }
  await Promise.all([longCall(), pausedShard(), slowDownload(), slowUpload(), neverAnswered()]);
});
