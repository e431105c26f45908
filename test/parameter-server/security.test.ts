import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isLoopback } from '../../src/base/access.js';
import { rateLimited } from '../../src/base/rate-limited.js';
import { GrpcLink } from '../../src/parameter-server/rpc/grpc-link.js';
import { Audit } from '../../src/parameter-server/shard/audit.js';
import { makeCertificates } from '../support/certificates.js';
import { freshet, scratch, startShard, succeed, train, until } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { freeAddresses } from '../support/ports.js';
import { checkpointsIn, clicks, expectRefusal, set, startService } from '../training/recovery/support.js';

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
  const { ca, server, client } = makeCertificates(folder('ours'));
  const strangers = makeCertificates(folder('theirs'));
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
  const { ca, server, client } = makeCertificates(folder('ours'));
  const strangers = makeCertificates(folder('theirs'));
  const shard = await startShard(0, 1, ['--tls-cert', server.cert, '--tls-key', server.key, '--tls-ca', ca]);
  for (const tls of [{ ca }, { ca, ...strangers.client }]) await expectShutOut(folder, shard, tls);
  await shard.logged(/(Refused a caller at 127\.0\.0\.1:\d+: the TLS handshake failed.*){2}/s);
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

/** The rule knows only the usual spellings of loopback, so this one counts as beyond it, and yet binds nothing else. */
const BEYOND = '127.1';
const NO_TOKEN = { env: { FRESHET_SHARD_TOKEN: '' } };

test('beyond loopback a shard starts only if callers must authenticate, or it is told to', async (context) => {
  needs(context, 'openssl');
  const folder = scratch();
  const { ca, server } = makeCertificates(folder('ours'));
  const listen = ['--listen', `${BEYOND}:0`];
  const tls = ['--tls-cert', server.cert, '--tls-key', server.key];
  for (const flags of [[], tls]) {
    const args = ['shard', '--index', 0, '--of', 1, ...listen, ...flags];
    await expectRefusal(args, 2, /anyone who can reach this shard.*--token-file.*--tls-ca.*--insecure/, NO_TOKEN);
  }
  const warnings = [];
  for (const flags of [['--tls-ca', ca], ['--token-file', folder('token', 'rye')], ['--insecure']]) {
    const shard = await startShard(0, 1, [...listen, ...tls, ...flags], NO_TOKEN);
    warnings.push(/anyone who can reach/.test(shard.stderr));
  }
  expect(warnings).toEqual([false, false, true]);
});

test('TLS alone opens neither predictions, commands nor peers beyond loopback', async (context) => {
  needs(context, 'openssl');
  const folder = scratch();
  const { ca, server } = makeCertificates(folder('ours'));
  await train([folder('a.jsonl', clicks(0, 50)), '--workers', 1, '--out', folder('model')]);
  const serve = ['serve', folder('model'), '--tls-cert', server.cert, '--tls-key', server.key];
  for (const flags of [
    ['--listen', `${BEYOND}:0`],
    ['--listen', '127.0.0.1:0', '--grpc', `${BEYOND}:0`],
  ])
    await expectRefusal([...serve, ...flags], 2, /anyone who can reach it.*serving\.tls\.ca.*serving\.insecure/);

  const peers = { addresses: await freeAddresses(2), index: 0, listen: `${BEYOND}:0`, tls: server, joinTimeout: '1s' };
  const ratings = folder('ratings.csv', 'user,item,rating\na,x,1\nb,y,2\n');
  const job = ['train', ratings, ...set('model.type=nomad', `peers=${JSON.stringify(peers)}`)];
  await expectRefusal(job, 2, /could pose as a peer.*peers\.tls\.ca.*peers\.insecure/);

  const trainer = startService(folder, { http: { listen: `${BEYOND}:0` }, serving: { tls: server } });
  const url = `https://127.0.0.1:${new URL(await trainer.url()).port}`;
  await expectRefusal(['pause', url, '--tls-ca', ca], 2, /403: Beyond loopback, commands need a token/);
  await trainer.logged(/Refused a command from 127\.0\.0\.1/);
  const [response] = await once(get(`${url}/v1/model`, { ca: readFileSync(ca) }), 'response');
  expect(response.resume().statusCode).toBe(403);
});

test('a shard logs who exported, backed up, restored and rolled back its model', async () => {
  const folder = scratch();
  const shard = await startShard(0, 1, ['--state', folder('state')]);
  const trainer = startService(folder, {
    shards: { addresses: [shard.address] },
    state: { alignEvery: '1s', history: {} },
  });
  const kept = await until('a kept checkpoint', async () => {
    const { stdout } = await freshet(['rollback', await trainer.url(), '--list']);
    return /\d{4}-\S+Z/.exec(stdout)?.[0];
  });
  const lines = () => [...shard.stderr.matchAll(/([A-Z][a-z]+) [^,\n]*, asked for by 127\.0\.0\.1:\d+$/gm)];
  // A trainer that serves reads the profile of its training data at times of its own.
  const events = () => lines().filter(([, kind]) => kind !== 'Read');
  expect(events()).toEqual([]);
  await succeed(['rollback', await trainer.url(), '--to', kept, '--skip']);
  await trainer.finish();
  await succeed(['export', shard.address, '--out', folder('model')]);
  await succeed(['backup', shard.address, '--out', folder('backup')]);
  await succeed(['restore', folder('backup'), shard.address]);
  await shard.stop();
  expect(events().map(([, kind]) => kind)).toEqual(['Rollback', 'Export', 'Download', 'Restore']);
  expect(shard.stderr).toContain(`Rollback to ${kept}`);
});

test('reading one section of a model is logged once, and not as an export of the weights', async () => {
  const lines = [];
  const responder = new Audit({ info: (line) => lines.push(line) }).watch({ respond: () => ({}) }, 'a caller');
  for (const segment of [0, 1]) await responder.respond({ scan: { segment, section: 'history' } });
  expect(lines).toEqual([`Read of the model's section "history", asked for by a caller`]);
});

test('callers with a wrong token are logged, and cannot flood the log', async () => {
  const shard = await startShard(0, 1, [], { env: { FRESHET_SHARD_TOKEN: 'rye' } });
  const link = new GrpcLink(shard.address, { token: 'barley' }, 60_000);
  for (let tries = 0; tries < 50; tries++)
    await expect(link.call({ boot: '', generation: 0 })).rejects.toThrow(/refused the token/);
  await shard.stop();
  const lines = shard.stderr.match(/Refused a caller at 127\.0\.0\.1:\d+: wrong or missing token/g);
  expect(lines.length).toBeGreaterThanOrEqual(10);
  expect(lines.length).toBeLessThan(25);
  expect(shard.stderr).not.toMatch(/rye|barley/);
});

test('a limited log says how many lines it left out', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  const lines = [];
  const write = rateLimited((line) => lines.push(line));
  for (let line = 0; line < 25; line++) write(`line ${line}`);
  vi.advanceTimersByTime(10_000);
  write('later');
  expect(lines.slice(9)).toEqual(['line 9', 'later (and 15 more since the last such line)']);
});

test('only the usual spellings of loopback count as it', () => {
  const loopback = ['127.0.0.1:1', '127.9.9.9:1', 'localhost:1', '[::1]:1'];
  const beyond = ['0.0.0.0:1', '[::]:1', '192.0.2.1:1', '127.example.test:1', 'localhost.example.test:1'];
  expect([...loopback, ...beyond].filter(isLoopback)).toEqual(loopback);
});
