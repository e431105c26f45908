import { expect, test } from 'vitest';
import { PATIENT, withClient } from '../../serving/support.js';
import { freshet, metricValue, scratch, start, succeed, until } from '../../support/cli.js';
import { command, SteppedPipeline } from './support.js';

const SETTINGS = { name: 'clicks', source: { simulate: { rate: 1000, fields: 3 } }, training: { workers: 1 } };

test('a pause stops learning but not serving, outlasts a kill, and cannot be ordered by a web page', async () => {
  const settings = { ...SETTINGS, state: { dir: 'state', every: '100ms' }, http: { listen: '127.0.0.1:0' } };
  const pipeline = scratch()('p.yaml', settings);
  const first = withClient(start(['run', pipeline, ...PATIENT]));
  const url = await first.url();
  await first.ready();
  for (const headers of [{ origin: 'https://example.com' }, { origin: 'null' }, { 'sec-fetch-site': 'cross-site' }])
    expect((await command(url, 'pause', { headers })).status).toBe(403);
  for (const body of ['[', '[]', '{"for":"1h"}', '{"pipeline":1}', '{"pipeline":"views"}'])
    expect((await command(url, 'pause', { body })).status, body).toBe(400);
  expect((await command(url, 'constructor')).status).toBe(404);
  expect((await first.status()).paused).toBe(false);

  expect(await succeed(['pause', pipeline, '--set', `http.listen=${new URL(url).host}`])).toMatch(/is paused/);
  const { examples, paused } = await first.status();
  expect(paused).toBe(true);
  await until(
    'the shard to tell of all that was learned',
    async () => (await first.status()).shards[0].examples === examples,
  );
  expect((await first.predict(['{"f1":"a"}'])).status).toBe(200);
  expect(metricValue(await first.metrics(), 'freshet_paused')).toBe(1);
  expect((await first.status()).examples).toBe(examples);
  await first.stop('SIGKILL');

  const second = start(['run', pipeline]);
  await second.logged(/Learning is paused/);
  expect(await second.status()).toMatchObject({ paused: true, examples: 0 });
  expect(await command(await second.url(), 'resume')).toMatchObject({ status: 200, paused: false });
  await until('learning', async () => (await second.status()).examples > 0);
  await command(await second.url(), 'pause');
  expect((await second.stop()).code).toBe(0);
});

test('beyond loopback commands need a token, even where predictions do not', async () => {
  const folder = scratch();
  const run = async (settings) => {
    const stepped = await new SteppedPipeline({ http: { listen: '0.0.0.0:0' }, ...settings }).start();
    await stepped.learn();
    return `http://127.0.0.1:${new URL(stepped.url).port}`;
  };
  const [bare, locked] = await Promise.all([
    run({ serving: { insecure: true } }),
    run({ serving: { token: 'for-callers' }, admin: { token: 'for-operators' } }),
  ]);
  expect(await command(bare, 'pause')).toMatchObject({
    status: 403,
    error: { message: expect.stringMatching(/need a token/) },
  });
  expect((await command(locked, 'pause')).status).toBe(401);
  const refused = await freshet(['pause', locked], { env: { FRESHET_TOKEN: 'for-callers' } });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/401: The token is wrong/) });
  const token = folder('token', 'for-operators\n');
  expect(JSON.parse(await succeed(['pause', locked, '--token-file', token, '--json'])).paused).toBe(true);
});
