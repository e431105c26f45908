import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { WINDOW_BYTES } from '../../../src/runtime/peers/channel.js';
import { allGather, allToAll } from '../../../src/runtime/peers/peers.js';
import { peers as peersSchema } from '../../../src/training/settings/peers.js';
import { joinPeers } from '../../../src/training/solvers/join-peers.js';
import { makeCertificates } from '../../support/certificates.js';
import { scratch, until } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { freeAddresses } from '../../support/ports.js';

const QUIET = { info() {}, warn() {}, error() {} };

async function join(addresses, index, settings = {}, job = {}, stop = new AbortController().signal) {
  const config = parsePipeline({ source: { files: ['none'] } }, 'the test');
  const peers = await joinPeers(
    { ...config, peers: peersSchema.parse({ addresses, index, ...settings }) },
    job,
    QUIET,
    stop,
  );
  onTestFinished(() => peers?.close(new Error('The test is over')));
  return peers;
}

async function joinAll(count, settings?) {
  const addresses = await freeAddresses(count);
  return Promise.all(addresses.map((_, index) => join(addresses, index, settings)));
}

test('messages of any size arrive whole and in order, even after their sender has left', async () => {
  const all = await joinAll(3);
  expect(await Promise.all(all.map((peers) => allGather(peers, `from ${peers.index}`)))).toEqual(
    Array(3).fill(['from 0', 'from 1', 'from 2']),
  );
  const sizes = fc.array(fc.oneof(fc.nat(40), fc.constantFrom(256 << 10, (256 << 10) + 1)), { maxLength: 8 });
  const property = fc.asyncProperty(sizes, async (lengths) => {
    const messages = lengths.map((length, at) => Buffer.alloc(length, `message ${at}`));
    const sent = Promise.all(messages.map((message) => all[2].send(0, message)));
    for (const message of messages) expect(message.equals(await all[0].receive(2))).toBe(true);
    await sent;
  });
  await fc.assert(property, { seed: 8, numRuns: 20 });
  const long = (from, to) => Buffer.alloc(WINDOW_BYTES + 5, `${from} to ${to}`);
  const received = await Promise.all(all.map((peers) => allToAll(peers, (to) => long(peers.index, to))));
  expect(received.flatMap((row, to) => row.map((got, from) => long(from, to).equals(got)))).toEqual(
    Array(9).fill(true),
  );
  await all[1].send(0, long(1, 0));
  await all[1].close();
  expect(long(1, 0).equals(await all[0].receive(1))).toBe(true);
  await expect(all[0].receive(1)).rejects.toThrow(/Peer 1 .* has finished/);
  expect(all[0].lost.aborted).toBe(false);
});

test('a sender waits while a window of messages is untaken, and an idle peer is not lost', async () => {
  const [sender, receiver] = await joinAll(2, { timeout: '600ms' });
  let sent = 0;
  const sending = (async () => {
    for (; sent < 12; sent++) await sender.send(1, new Uint8Array(WINDOW_BYTES / 4).fill(sent));
  })();
  await until('a full window', () => sent >= 4);
  await sleep(700);
  expect(sent).toBe(4);
  for (let index = 0; index < 12; index++) expect((await receiver.receive(0))[0]).toBe(index);
  await sending;
});

test('a peer that gives up, falls silent or never comes is named', async () => {
  const [first, second] = await joinAll(2);
  const waiting = expect(first.receive(1)).rejects.toThrow(/Peer 1 \(127.0.0.1:\d+\) is lost: it gave up: disk full/);
  await second.close(new Error('disk full'));
  await waiting;
  await expect(first.send(1, new Uint8Array(1))).rejects.toMatchObject({ code: 'interrupted' });

  const [listener, frozen] = await joinAll(2, { timeout: '300ms' });
  clearInterval(frozen.heartbeat);
  await expect(listener.receive(1)).rejects.toThrow(/Peer 1 .* is lost: it has been silent for 0.3 s/);

  const addresses = await freeAddresses(2);
  await expect(join(addresses, 0, { joinTimeout: '200ms' })).rejects.toThrow(/Peer 1 .* is unreachable.*Start it/);
  const mute = createServer(() => {}).listen(Number(addresses[1].split(':')[1]), '127.0.0.1');
  onTestFinished(() => void mute.close());
  await expect(join(addresses, 0, { joinTimeout: '200ms' })).rejects.toThrow(/Peer 1 .* is unreachable/);
  expect(await join(addresses, 0, {}, {}, AbortSignal.timeout(100))).toBeUndefined();
});

test('peers of different jobs both refuse, and name the difference', async () => {
  const addresses = await freeAddresses(2);
  const outcomes = await Promise.allSettled(
    [0, 1].map((index) => join(addresses, index, {}, { epochs: index, same: 1 })),
  );
  for (const { reason } of outcomes) expect(reason.message).toMatch(/another job, which differs in epochs\./);
});

test('peers follow the rules of shards for TLS, tokens and loopback', async (context) => {
  needs(context, 'openssl');
  const folder = scratch();
  const ours = makeCertificates(folder('ours'));
  const theirs = makeCertificates(folder('theirs'));
  const guarded = { tls: { ca: ours.ca, ...ours.server }, token: 'sesame' };
  const both = await joinAll(2, guarded);
  expect((await Promise.all(both.map((peers) => allGather(peers, peers.index))))[0]).toEqual([0, 1]);
  const addresses = await freeAddresses(2);
  const stop = new AbortController();
  // It calls an address where nothing listens, so that only its listener is tried.
  const host = join([addresses[0], ...(await freeAddresses(1))], 0, guarded, {}, stop.signal);
  await expect(join(addresses, 1, { ...guarded, token: 'barley' })).rejects.toThrow(/refused the token/);
  for (const tls of [false, { ca: ours.ca, ...theirs.server }])
    await expect(join(addresses, 1, { ...guarded, tls, joinTimeout: '200ms' })).rejects.toThrow(/is unreachable/);
  stop.abort();
  expect(await host).toBeUndefined();
  // It is stopped already, so even one that failed to refuse would not listen.
  await expect(join(addresses, 0, { listen: '0.0.0.0:0' }, {}, AbortSignal.abort())).rejects.toThrow(/peers.insecure/);
});
