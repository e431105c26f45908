import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { bytesOf, floatsOf, wordsOf } from '../../src/base/vectors.js';
import { GrpcLink } from '../../src/parameter-server/rpc/grpc-link.js';
import { serveGrpc } from '../../src/parameter-server/rpc/grpc-server.js';
import { KeyCache } from '../../src/parameter-server/rpc/key-cache.js';
import { createMeter, readMeter } from '../../src/parameter-server/rpc/traffic-meter.js';
import { decodeVector, encodeVector } from '../../src/parameter-server/rpc/vector-codec.js';
import { fixture, startShard, train } from '../support/cli.js';
import { seededRandom } from '../support/statistics.js';

const roundTrip = (values, encoding, width, random?) =>
  floatsOf(decodeVector(encodeVector(wordsOf(bytesOf(values)), [encoding], width, random)));

test('exact columns keep every bit, and a vector that is cut off is refused', () => {
  const property = fc.property(
    fc.int32Array({ minLength: 3, maxLength: 300 }),
    fc.integer({ min: 1, max: 3 }),
    (all, columns) => {
      const words = all.slice(all.length % columns);
      const encoded = encodeVector(words, new Array(columns).fill('exact'), 0);
      expect(decodeVector(encoded)).toEqual(words);
      expect(() => decodeVector(encoded.subarray(0, -1))).toThrow(RangeError);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('rounded values stay within a step, keep their zeros, and never overflow', () => {
  const floats = fc.float32Array({ minLength: 1, maxLength: 150, noNaN: true, size: 'max' });
  const property = fc.property(
    floats,
    fc.integer({ min: 1, max: 3 }),
    fc.constantFrom(0, 0.5, 1 - 2 ** -24),
    (values, width, fraction) => {
      const largest = Math.max(...values.map(Math.abs));
      const step = Math.max(largest / (2 ** (8 * width - 1) - 2), 1e-37) + largest * 2 ** -22;
      const signed = roundTrip(values, 'signed', width, () => fraction);
      const magnitudes = values.map(Math.abs);
      const rounded = roundTrip(magnitudes, 'magnitude', width, () => fraction);
      const isNear = (value, at) => value === signed[at] || (value !== 0 && Math.abs(signed[at] - value) <= step);
      const isAlike = (value, at) =>
        value < 2e-38 ? rounded[at] < 4e-38 : rounded[at] >= value / 2 && rounded[at] <= 2 * value;
      return values.every(isNear) && magnitudes.every(isAlike);
    },
  );
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test.each([
  ['signed', [126, 0.1, -0.25, 7.9], 0.02],
  ['magnitude', [1e6, 0.001, 1.01, 1.3], 0.002],
])('%s rounding is unbiased, and each message gets its own', (encoding, values, tolerance) => {
  const random = seededRandom(3);
  const trials = Array.from({ length: 8000 }, () => roundTrip(Float32Array.from(values), encoding, 1, random));
  for (const [at, value] of values.entries()) {
    const mean = trials.reduce((sum, trial) => sum + trial[at], 0) / trials.length;
    expect(Math.abs(mean - value) / (encoding === 'signed' ? 1 : value)).toBeLessThan(tolerance);
  }
  const unseeded = Array.from({ length: 300 }, () => String(roundTrip(Float32Array.from(values), encoding, 1)));
  expect(new Set(unseeded).size).toBeGreaterThan(1);
});

test('a list that differs only at its end, or that has the same checksum, is not taken for the cached one', () => {
  const cache = new KeyCache();
  const long = Buffer.alloc(10_000, 1);
  expect([cache.offer(long).isKnown, cache.offer(long).isKnown]).toEqual([false, true]);
  long[9999] = 2;
  expect(cache.offer(long).isKnown).toBe(false);
  const twins = ['plumless', 'buckeroo'].map((word) => Buffer.from(word));
  expect(crc32(twins[0])).toBe(crc32(twins[1]));
  expect(twins.map((twin) => cache.offer(twin).isKnown)).toEqual([false, false]);
});

test.each([
  ['room for every list', 1 << 20, true],
  ['room for one list', 5000, false],
  ['no room', 0, false],
])('with %s on the shard, requests arrive whole, once and in order', async (_, room, saves) => {
  const random = seededRandom(4);
  const lists = [0, 1, 2].map(() => bytesOf(Int32Array.from({ length: 1000 }, () => random() * 2 ** 32)));
  const seen = [];
  const respond = ({ plugin: { body, keys } }) => {
    const [block] = body;
    seen.push([block, Buffer.from(keys).equals(lists[block % 3])]);
    return { status: undefined, pushed: { repeat: false, staleness: block, records: 0 } };
  };
  const server = await serveGrpc('127.0.0.1:0', {}, () => ({ respond, close() {} }), { keyCacheBytes: room });
  const meter = createMeter();
  const link = new GrpcLink(server.address, {}, 60_000, {
    meter,
    filters: { keyCache: true, compress: true, fixedPoint: 2 },
  });
  onTestFinished(() => link.close());
  onTestFinished(() => server.close());
  const blocks = Array.from({ length: 30 }, (_, block) => block);
  const call = (block) =>
    link.call({
      boot: '',
      generation: 0,
      plugin: { component: 'test', body: Uint8Array.of(block), keys: lists[block % 3], vectors: [] },
    });
  const replies = [];
  for (let first = 0; first < 30; first += 10)
    replies.push(...(await Promise.all(blocks.slice(first, first + 10).map(call))));
  expect(replies.map(({ pushed }) => pushed.staleness)).toEqual(blocks);
  expect(seen).toEqual(blocks.map((block) => [block, true]));
  const { before, after } = readMeter(meter).sent;
  expect(before).toBeGreaterThan(30 * 4000);
  expect(after < before / 8).toBe(saves);
});

test('online learning is the same through the lossless filters, and nearly so with fixed point', async () => {
  const [plain, lossless, rounded] = await Promise.all(
    ['false', '{compress: true}', 'true'].map(async (filters) =>
      train([
        ...[fixture('clicks.csv'), '--label', 'click', '--workers', 1, '--shards', (await startShard(0, 1)).address],
        ...[
          '--set',
          `shards.filters=${filters}`,
          '--set',
          'training.slowStart=false',
          '--set',
          'training.batchSize=100',
        ],
      ]),
    ),
  );
  expect(plain.wire).toBeUndefined();
  expect(lossless.progressive).toEqual(plain.progressive);
  expect(rounded.progressive.logloss).toBeCloseTo(plain.progressive.logloss, 2);
  expect(lossless.wire.sent.after).toBeLessThan(0.75 * lossless.wire.sent.before);
  expect(rounded.wire.sent.after).toBeLessThan(0.85 * lossless.wire.sent.after);
});
