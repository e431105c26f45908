import { once } from 'node:events';
import { connect } from 'node:http2';
import { join } from 'node:path';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, onTestFinished, test } from 'vitest';
import { Reply, Request } from '../../src/parameter-server/rpc/generated/shard.js';
import { GrpcLink } from '../../src/parameter-server/rpc/grpc-link.js';
import { serveGrpc } from '../../src/parameter-server/rpc/grpc-server.js';
import { MessageEncoder } from '../../src/parameter-server/rpc/message-encoder.js';
import { WINDOW_BYTES } from '../../src/runtime/grpc/protocol.js';
import { ROOT, until } from '../support/cli.js';

const bytes = (length, seed) => Uint8Array.from({ length }, (_, at) => at * seed + (at >> 8));
const pushOf = (keys, size, model = 'm') => ({
  model,
  round: 1,
  ranges: [],
  examples: 1,
  records: 1,
  keys,
  values: bytes(12 * size, 3),
  counts: bytes(4 * size, 5),
  scores: bytes(12, 7),
});

test('large pulls and pushes decode correctly in another Protobuf library, and arrive aligned', () => {
  const proto = protobuf.loadSync(join(ROOT, 'src/parameter-server/rpc/shard.proto'));
  const encoder = new MessageEncoder();
  const check = (name, Type, message, encoded, vectorsOf) => {
    const Other = proto.lookupType(name);
    const rewritten = (wire) => Buffer.from(Other.encode(Other.decode(wire)).finish());
    expect(rewritten(encoded).equals(rewritten(Type.encode(message).finish()))).toBe(true);
    const framed = new Uint8Array(5 + encoded.length);
    framed.set(encoded, 5);
    for (const vector of vectorsOf(Type.decode(framed.subarray(5)))) expect(vector.byteOffset % 4).toBe(0);
  };
  const agrees = (boot, model, size) => {
    const stamp = { boot, generation: size };
    const keys = bytes(8 * size, 1);
    const pull = { ...stamp, pull: { model, keys, learning: true } };
    check('Request', Request, pull, encoder.request(pull), (got) => [got.pull.keys]);
    const push = { ...stamp, push: pushOf(keys, size, model) };
    check('Request', Request, push, encoder.request(push), ({ push: got }) => [got.keys, got.values, got.counts]);
    const reply = { pulled: { values: bytes(12 * size, 9), concurrency: 2, unnamed: bytes(model.length + 1, 2) } };
    check('Reply', Reply, reply, encoder.reply(reply), (got) => [got.pulled.values]);
  };
  fc.assert(fc.property(fc.string(), fc.string(), fc.integer({ min: 2048, max: 9000 }), agrees), {
    seed: 4,
    numRuns: 40,
  });
});

async function recorded() {
  const requests = [];
  const responder = { respond: (request) => requests.push(request) && {}, close() {} };
  const server = await serveGrpc('127.0.0.1:0', {}, () => responder);
  onTestFinished(() => server.close());
  return { requests, address: server.address };
}

test('a push omits the keys that its stream has just pulled, and the shard still gets them', async () => {
  const { requests, address } = await recorded();
  const link = new GrpcLink(address, {}, 60_000);
  onTestFinished(() => link.close());
  const ours = bytes(8 * 3000, 1);
  const others = bytes(8 * 3000, 2);
  const pull = (keys, learning) => link.call({ boot: '', generation: 0, pull: { model: 'm', keys, learning } });
  const push = (keys) => link.call({ boot: '', generation: 0, push: pushOf(keys, 3000) });
  await Promise.all([pull(ours, true), pull(others, false), push(ours), push(ours), pull(others, true), push(ours)]);
  await pull(ours, true);
  link.close();
  await push(ours);
  const pushes = requests.flatMap((request) => request.push ?? []);
  expect(pushes.map(({ keysAsPulled = false }) => keysAsPulled)).toEqual([true, false, false, false]);
  for (const { keys } of pushes) expect(Buffer.compare(keys, ours)).toBe(0);
});

test('a shard lets a caller send a whole push without waiting for flow control', async () => {
  const session = connect(`http://${(await recorded()).address}`).on('error', () => {});
  onTestFinished(() => session.destroy());
  const [settings] = await once(session, 'remoteSettings');
  expect(settings.initialWindowSize).toBe(WINDOW_BYTES);
  await until('the window of the connection', () => session.state.remoteWindowSize === WINDOW_BYTES, 10_000);
});
