import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import '../../src/app/components.js';
import { bytesOf, floatsOf } from '../../src/base/vectors.js';
import { CheckpointFolder } from '../../src/parameter-server/checkpoints/folder.js';
import { ShardClient } from '../../src/parameter-server/client/shard-client.js';
import { GrpcLink } from '../../src/parameter-server/rpc/grpc-link.js';
import { serveGrpc } from '../../src/parameter-server/rpc/grpc-server.js';
import { EXCHANGE, SERVICE_NAME } from '../../src/parameter-server/rpc/grpc-service.js';
import { Shard } from '../../src/parameter-server/shard/shard.js';
import { position, toRange } from '../../src/records/stream/ranges.js';
import { MAX_MESSAGE_BYTES, PROTOCOL_HEADER, PROTOCOL_VERSION } from '../../src/runtime/grpc/protocol.js';
import { scratch, until } from '../support/cli.js';

const SETTINGS = {
  model: 'm',
  spec: '{}',
  loss: 'logistic',
  windowExamples: 100,
  admitAfter: 1,
  sketchBytes: 1024,
  expireAfterSeconds: 0,
  maxBytes: 0,
  checkpointEveryMs: 3_600_000,
  checkpointsKept: 2,
  optimizer: { type: 'sgd', learningRate: 1, beta: 1, l1: 0, l2: 0, halfLife: 0 },
};
const words = (...values) => bytesOf(Int32Array.from(values));
const floats = (...values) => bytesOf(Float32Array.from(values));
const range = (start, end, partition = 'p') => toRange(partition, position(start), position(end));
const KEYS = words(5, 6, 7, 8);
const pushOf = (start, end) => ({
  model: 'm',
  round: 1,
  ranges: [range(start, end)],
  examples: 1,
  records: 1,
  keys: KEYS,
  values: floats(1, 1, 1, 2, 4, 1),
  counts: words(1, 1),
  scores: floats(0, 1, 1),
});

/** Shard 0 of 2, which has taken one push, behind gRPC on loopback. */
async function served({ store, settings } = {}) {
  const shard = await Shard.open(0, 2, store, { info() {}, warn() {}, error() {} });
  const server = await serveGrpc('127.0.0.1:0', {}, () => shard.connect());
  onTestFinished(() => server.close());
  const connect = async () => {
    const client = new ShardClient(new GrpcLink(server.address, {}, 60_000), server.address);
    onTestFinished(() => client.link.close());
    await client.greet();
    return client;
  };
  const client = await connect();
  await client.call({ configure: { settings: { ...SETTINGS, ...settings }, onlyIfAbsent: false, generation: 0 } });
  await client.call({ claim: { partitions: [{ name: 'p', identity: 'p', origin: 0 }] } });
  await client.call({ push: pushOf(0, 10) });
  const pull = async (learning = false, by = client) =>
    (await by.call({ pull: { model: 'm', keys: KEYS, learning } })).pulled;
  const state = async () => {
    const { pushesRefused: _, ...rest } = await client.greet();
    return { ...rest, values: [...floatsOf((await pull()).values)] };
  };
  return { client, connect, pull, state, address: server.address };
}

/** One request as bytes, answered by the reply's bytes or by gRPC's error. */
function rawCall(address, path, bytes, protocol = PROTOCOL_VERSION) {
  const client = new Client(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  onTestFinished(() => client.close());
  const metadata = new Metadata();
  metadata.set(PROTOCOL_HEADER, String(protocol));
  const same = (value) => value;
  return new Promise((resolve) =>
    client.makeUnaryRequest(path, same, same, bytes, metadata, (error, reply) => resolve(error ?? reply)),
  );
}

test('a bad push is refused and changes nothing, though its first key is valid', async () => {
  const { client, state } = await served();
  const before = await state();
  const faults = [
    ...[NaN, Infinity, -Infinity, 3e38].flatMap((bad) => [
      { values: floats(1, 1, 1, bad, 1, 1) },
      { values: floats(1, 1, 1, 1, bad, 1) },
      { values: floats(1, 1, 1, 1, 1, bad) },
      { scores: floats(bad, 1, 1) },
      { scores: floats(0, 1, bad) },
    ]),
    ...[floats(1, 1, 1, 1, -1, 1), floats(1, 1, 1, 1, 1, 0), floats(1, 1, 1)].map((values) => ({ values })),
    ...[floats(0, 0.5, 1), floats(0, 1)].map((scores) => ({ scores })),
    ...[words(1, -1), words(1, 2), words(1)].map((counts) => ({ counts })),
    ...[words(5, 6, 7, 0), words(5, 6, -7, 8), words(5, 6, 7)].map((keys) => ({ keys })),
    ...[range(12, 12), range(13, 12), range(5, 15), range(0, 1, 'other')].map((one) => ({ ranges: [one] })),
    { ranges: [] },
    { ranges: [range(10, 15), range(14, 20)] },
    { model: 'other' },
  ];
  for (const fault of faults)
    await expect(client.call({ push: { ...pushOf(10, 20), ...fault } })).rejects.toThrow(/refused a request/);
  expect((await client.greet()).pushesRefused).toBe(faults.length);
  expect((await client.call({ push: pushOf(2, 8) })).pushed.repeat).toBe(true);
  expect(await state()).toEqual(before);
  await client.call({ push: pushOf(10, 20) });
  expect((await state()).values).toEqual([-2, 2, 1, -4, 8, 1]);
});

test('a malformed or oversized request ends only its own stream', async () => {
  const { client, state, address } = await served();
  const before = await state();
  expect((await rawCall(address, EXCHANGE.path, Buffer.from([0x3a, 0xff, 0xff, 0x7f, 0x0a, 0x7f]))).code).toBe(
    status.INTERNAL,
  );
  await expect(client.call({})).rejects.toThrow(/unknown request/);
  const oversized = client.call({ push: { ...pushOf(10, 20), scores: new Uint8Array(MAX_MESSAGE_BYTES) } });
  await expect(oversized).rejects.toMatchObject({ code: 'failed', message: expect.stringMatching(/larger than max/) });
  expect(await state()).toEqual(before);
});

test('another protocol version is refused by name, and the health service answers', async () => {
  const { address } = await served();
  expect(await rawCall(address, EXCHANGE.path, Buffer.alloc(0), 99)).toMatchObject({
    code: status.FAILED_PRECONDITION,
    details: expect.stringMatching(`version ${PROTOCOL_VERSION}, but the caller's version is 99. Run the same release`),
  });
  const serving = Buffer.from([8, 1]);
  const named = Buffer.from([10, SERVICE_NAME.length, ...Buffer.from(SERVICE_NAME)]);
  for (const request of [Buffer.alloc(0), named])
    expect(await rawCall(address, '/grpc.health.v1.Health/Check', request)).toEqual(serving);
});

test('a caller that goes away between its pull and its push no longer counts as in flight', async () => {
  const { connect, pull } = await served();
  const other = await connect();
  await pull(true, other);
  expect((await pull(true)).concurrency).toBe(2);
  other.link.close();
  await until('one batch in flight', async () => (await pull(true)).concurrency === 1);
});

test('after a seek, callers of the previous generation are refused', async () => {
  const { client, connect, state } = await served();
  const { values } = await state();
  await (await connect()).call({ seek: { generation: 1, partitions: [{ name: 'p', identity: 'q', origin: 3 }] } });
  await expect(client.call({ push: pushOf(10, 20) })).rejects.toMatchObject({ code: 'interrupted' });
  expect(await state()).toMatchObject({ values, generation: 1, applied: [range(0, 3)] });
});

test('a download finds the aligned checkpoint behind newer ones', async () => {
  const { client } = await served({ store: new CheckpointFolder(scratch()('')) });
  await client.call({ fence: { id: 'f' } });
  await client.call({ align: { id: 'f', ranges: [range(0, 10)] } });
  await client.call({ push: pushOf(10, 20) });
  await client.call({ checkpoint: {} });
  const download = async (name) =>
    (await client.call({ download: { name, offset: 0, data: words(), last: false } })).file.name;
  expect(await download('')).toBe('checkpoint-0000000002.bin');
  expect(await download('aligned')).toBe('checkpoint-0000000001-aligned.bin');
  await expect(download('notes.txt')).rejects.toThrow(/no such checkpoint/);
});

test('keys grow idle only while examples flow, and not for heartbeats or predictions', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'Date'] });
  onTestFinished(() => vi.useRealTimers());
  const { client, pull } = await served({ settings: { expireAfterSeconds: 20 } });
  const keysAfter = async (eachSecond) => {
    for (let second = 0; second < 25; second++) {
      await eachSecond(second);
      vi.advanceTimersByTime(1000);
    }
    return (await client.greet()).keys;
  };
  expect(await keysAfter(() => Promise.all([pull(), client.poll({ full: false, watermarksOf: [] })]))).toBe(2);
  const otherKey = { keys: words(9, 10), values: floats(1, 1, 1), counts: words(1) };
  expect(await keysAfter((second) => client.call({ push: { ...pushOf(10 + second, 11 + second), ...otherKey } }))).toBe(
    1,
  );
});
