import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serve, withClient } from '../../serving/support.js';
import { launchBrowser } from '../../support/browser.js';
import { freshet, metricValue, ROOT, scratch, succeed, until } from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { needs } from '../../support/needs.js';
import { runShipped, shipped } from '../../support/shipped.js';
import { IS_SOAK } from '../../support/soak.js';
import { set } from '../../training/recovery/support.js';
import { CHUNK, CLEAN, clicks, command, flipped } from './support.js';

const PIPELINE = join(ROOT, 'pipelines/guarded.yaml');
const RECORDS = CLEAN.slice(0, 5).map((row) => JSON.stringify(row));

/** The setting for a shard that never answers. */
async function silentShard() {
  const server = createServer((socket) => socket.destroy());
  onTestFinished(() => {
    server.close();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `shards=127.0.0.1:${server.address().port}`;
}

test('the shipped pipeline’s hold shows everywhere, reaches a separate server, and ends on command, in the soak after a kill', async (context) => {
  needs(context, 'chromium', 'promtool');
  const folder = scratch();
  const changes = {
    source: { files: ['-'] },
    'input.categorical': '*',
    'training.linger': '1ms',
    state: null,
    'guard.dir': folder('guard'),
    'guard.windowExamples': 1000,
    'guard.acceptAfter': '1h',
    publish: { file: folder('model'), every: '1h', everyModel: true },
    serving: { reloadEvery: '50ms', timeout: '60s' },
    challengers: { inert: { model: { optimizer: { learningRate: 0.000001 } } } },
  };
  const run = () => withClient(runShipped('guarded.yaml', folder, changes, { input: null }));
  const trainer = run();
  const apart = serve(...shipped('guarded.yaml', folder, changes), ...set(await silentShard()));
  let rows = 0;
  const learn = async (count, corrupt?) => {
    for (const row of clicks(rows, count, corrupt)) trainer.child.stdin.write(`${JSON.stringify(row)}\n`);
    rows += count;
    await until(
      () => `the rows, with:\n${trainer.stderr}`,
      async () => (await trainer.status()).examples === rows,
    );
    return (await trainer.status()).guard;
  };
  await learn(10_000);
  await until('a snapshot', async () => (await learn(CHUNK)).state === 'armed');
  const guard = await learn(CHUNK, flipped);
  expect(guard).toMatchObject({ state: 'holding', hold: { reason: expect.stringMatching(/beyond guard\./) } });
  const held = await trainer.predict(RECORDS);
  expect(await trainer.model()).toMatchObject({ held: true, examples: guard.snapshot.examples });
  await until('the snapshot to reach the server', async () => (await apart.predict(RECORDS)).version === held.version);
  expect(await apart.predict(RECORDS)).toEqual(held);
  const inert = () => apart.post('predict', { model: 'inert', instances: RECORDS });
  await until('the challenger’s file', async () => (await inert()).predictions);
  expect(await inert()).toMatchObject({ model: 'inert', predictions: RECORDS.map(() => expect.closeTo(0.5, 2)) });

  const text = await trainer.metrics();
  for (const name of ['holding', 'holds_total', 'breached']) expect(metricValue(text, `freshet_guard_${name}`)).toBe(1);
  const names = [...text.matchAll(/^# TYPE (freshet_(?:guard|drift)\S+)/gm)].map(([, name]) => name);
  expect(names.filter((name) => !readPage('metrics.md').includes(`\`${name}\``))).toEqual([]);
  expect(spawnSync('promtool', ['check', 'metrics'], { input: text }).status).toBe(0);
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(await trainer.url());
  await expect.poll(() => page.innerText('#state'), { timeout: 60_000 }).toBe('Held by the guard');
  expect(await page.innerText('#notice')).toContain(guard.hold.reason);
  expect(await page.innerText('#tiles')).toMatch(/Guard\s+Holding/i);
  await expect.poll(() => page.innerText('#models'), { timeout: 60_000 }).toMatch(/guarded\s+champion.*inert\s+worse/s);
  await browser.close();

  if (IS_SOAK) await trainer.stop('SIGKILL');
  const again = IS_SOAK ? run() : trainer;
  expect(await again.predict(RECORDS)).toEqual(held);
  expect(await succeed(['release', await again.url()])).toMatch(/released/);
  expect((await again.status()).guard.state).toBe('unarmed');
  expect(await command(await again.url(), 'release')).toMatchObject({ released: false });
});

test('a server of live shards, which no guard can hold, is refused', async () => {
  const refused = await freshet(['serve', PIPELINE, ...set('publish=null', 'state=null', await silentShard())]);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/Set publish.file/) });
});
