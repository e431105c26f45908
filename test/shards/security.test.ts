import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { isLoopback } from '../../src/rpc/access.js';
import { checkpointsIn, clicks, expectRefusal, set, startService } from '../recovery/support.js';
import { makeCertificates } from '../support/certificates.js';
import { freshet, scratch, startShard, succeed, train } from '../support/cli.js';
import { needs } from '../support/needs.js';

const reaching = ({ address }, settings) => set(`shards=${JSON.stringify({ addresses: [address], ...settings })}`);
const trainOn = (folder, shard, settings) => [
  folder('a.jsonl', clicks(0, 50)),
  '--workers',
  1,
  ...reaching(shard, settings),
];
/** `export` tries once, where a trainer would wait for the shard to come back. */
const expectShutOut = (folder, shard, tls) =>
  expectRefusal(['export', '--out', folder('model'), ...reaching(shard, { tls })], 1, /is unreachable.*shards.tls/s);

test('a shard with TLS takes only callers that use it and trust it', async (context) => {
  needs(context, 'openssl');
  const folder = scratch();
  const [{ ca, server, client }, strangers] = [makeCertificates(folder('ours')), makeCertificates(folder('theirs'))];
  const shard = await startShard(0, 1, ['--tls-cert', server.cert, '--tls-key', server.key]);
  for (const tls of [false, { ca: strangers.ca }, { ca, serverName: 'another.test' }, { ca, serverName: '127.0.0.2' }])
    await expectShutOut(folder, shard, tls);
  const { stdout, stderr } = await freshet(['train', ...trainOn(folder, shard, { tls: { ca } })]);
  expect(stdout, stderr).toMatch(/Learned 50 examples/);
  expect(stderr).not.toMatch(/Warning/);
  const mismatched = ['--listen', '127.0.0.1:0', '--tls-cert', server.cert, '--tls-key', client.key];
  await expectRefusal(['shard', '--index', 0, '--of', 1, ...mismatched], 2, /TLS files cannot be used.*own key/);
});

test('a shard with mutual TLS takes only callers that its authority has signed', async (context) => {
  needs(context, 'openssl');
  const folder = scratch();
  const [{ ca, server, client }, strangers] = [makeCertificates(folder('ours')), makeCertificates(folder('theirs'))];
  const shard = await startShard(0, 1, ['--tls-cert', server.cert, '--tls-key', server.key, '--tls-ca', ca]);
  for (const tls of [{ ca }, { ca, ...strangers.client }]) await expectShutOut(folder, shard, tls);
  const tls = { ca, ...client, serverName: 'localhost' };
  expect(await train(trainOn(folder, shard, { tls }))).toMatchObject({ examples: 50, modelExamples: 50 });
});

test('a token is required, and appears in no log, status, metric or checkpoint', async () => {
  const folder = scratch();
  const token = 'correct-horse-battery';
  const shard = await startShard(0, 1, ['--token-file', folder('token', `${token}\n`), '--state', folder('state')]);
  const outputs = [];
  for (const settings of [{}, { token: `${token}-staple` }])
    outputs.push((await expectRefusal(['train', ...trainOn(folder, shard, settings)], 2, /refused the token/)).stderr);
  const shards = { addresses: [shard.address], token: `$\{SHARD_TOKEN}` };
  const env = { SHARD_TOKEN: token };
  const trainer = startService(folder, { shards }, { env });
  outputs.push(JSON.stringify(await trainer.learned(0)), await trainer.metrics());
  await trainer.finish();
  outputs.push(await succeed(['check', trainer.pipeline], { env }), trainer.stdout, trainer.stderr, shard.stderr);
  outputs.push(readFileSync(checkpointsIn(folder('state'))[0], 'latin1'));
  expect(outputs.filter((text) => text.includes(token))).toEqual([]);
});

test('a shard refuses to listen beyond loopback with neither TLS nor a token', async () => {
  // Its state folder cannot be made, so even a shard that failed to refuse would end before it listened.
  const state = `${scratch()('file', '')}/state`;
  const args = ['shard', '--index', 0, '--of', 1, '--listen', '0.0.0.0:0', '--state', state];
  await expectRefusal(args, 2, /anyone who can reach this shard.*--tls-cert.*--insecure/, {
    env: { FRESHET_SHARD_TOKEN: '' },
  });
  const loopback = ['127.0.0.1:1', '127.9.9.9:1', 'localhost:1', '[::1]:1'];
  const beyond = ['0.0.0.0:1', '[::]:1', '192.0.2.1:1', '127.example.test:1', 'localhost.example.test:1'];
  expect([...loopback, ...beyond].filter(isLoopback)).toEqual(loopback);
});
