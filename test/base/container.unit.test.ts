import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DamagedFile, jsonFrame, readFrames, writeFrames } from '../../src/base/container.js';
import { CheckpointFolder } from '../../src/parameter-server/checkpoints/folder.js';
import { scratch } from '../support/cli.js';

const KIND = { magic: 'FRESHETT', version: 1, noun: 'test file' };
const FRAMES = [jsonFrame({ a: 1 }), { kind: 2, payload: Buffer.alloc(0) }, { kind: 2, payload: Buffer.from('keys') }];

async function read(path) {
  const frames = [];
  for await (const { kind, payload } of readFrames(path, KIND)) frames.push(`${kind} ${payload.toString('base64')}`);
  return frames;
}

test('frames of any size come back as written, though the writer reuses their memory', async () => {
  const folder = scratch();
  const sizes = fc.array(fc.oneof(fc.nat(100), fc.nat(400_000)), { maxLength: 6 });
  const property = fc.asyncProperty(sizes, async (lengths) => {
    const buffer = Buffer.alloc(400_000);
    function* frames() {
      for (const [at, length] of lengths.entries())
        yield { kind: at + 1, payload: buffer.fill(at).subarray(0, length) };
    }
    await writeFrames(folder('file'), KIND, frames());
    const expected = lengths.map((length, at) => `${at + 1} ${Buffer.alloc(length, at).toString('base64')}`);
    expect(await read(folder('file'))).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test('every flipped bit, every truncation and an added byte are noticed', async () => {
  const folder = scratch();
  await writeFrames(folder('whole'), KIND, FRAMES);
  const whole = readFileSync(folder('whole'));
  const variants = [Buffer.concat([whole, Buffer.alloc(1)])];
  for (let at = 0; at < whole.length; at++) {
    variants.push(whole.subarray(0, at));
    for (let bit = 0; bit < 8; bit++)
      variants.push(whole.map((byte, place) => (place === at ? byte ^ (1 << bit) : byte)));
  }
  for (const bytes of variants) await expect(read(folder('variant', bytes))).rejects.toThrow(DamagedFile);
});

test('a file from a later release is not taken for a damaged one', async () => {
  const folder = scratch();
  await writeFrames(folder('file'), { ...KIND, version: 2 }, FRAMES);
  const error = await read(folder('file')).catch((thrown) => thrown);
  expect(error.message).toMatch(/has format 2, and this release reads up to 1\. Upgrade/);
  expect(error).not.toBeInstanceOf(DamagedFile);
});

test('a write that fails half way leaves the file as it was', async () => {
  const folder = scratch();
  function* failing() {
    yield { kind: 2, payload: Buffer.alloc(1 << 20) };
    throw new Error('no more');
  }
  await expect(writeFrames(folder('file', 'old'), KIND, failing())).rejects.toThrow(/Cannot write .*no more/);
  expect([readdirSync(folder('')), readFileSync(folder('file'), 'utf8')]).toEqual([['file'], 'old']);
});

test('a folder keeps its newest checkpoints, and the newest aligned one', async () => {
  const folder = new CheckpointFolder(scratch()(''));
  for (let sequence = 1; sequence <= 11; sequence++) await folder.write(FRAMES, sequence <= 2, 2);
  expect((await folder.list()).map((name) => name.replace(/checkpoint-0*/, ''))).toEqual([
    '11.bin',
    '10.bin',
    '2-aligned.bin',
  ]);
});
