import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Spans } from '../../src/records/formats/framing.js';
import { AppliedRanges } from '../../src/records/stream/applied-ranges.js';
import { rangesOf } from '../../src/records/stream/batch.js';
import { minibatches } from '../../src/records/stream/batcher.js';
import { position, toRange } from '../../src/records/stream/ranges.js';
import { IS_SOAK } from '../support/soak.js';

const LAYOUT = { format: 'json' };
const OFFSETS = 60;

/** A partition with a record at some of its offsets, in pieces that end at `cuts`. */
async function* pieces(records, cuts) {
  const bounds = [...new Set([0, ...cuts, OFFSETS])].sort((a, b) => a - b);
  for (let at = 1; at < bounds.length; at++) {
    const spans = new Spans();
    let text = '';
    for (let offset = bounds[at - 1]; offset < bounds[at]; offset++) {
      if (!records[offset]) continue;
      spans.add(text.length, text.length + records[offset].length, offset, 0);
      text += records[offset] + ['\n', '\r\n', '\n\n\n\n'][offset % 3];
    }
    const start = position(bounds[at - 1]);
    const end = position(bounds[at]);
    const bytes = Buffer.from(text);
    yield { partition: 'p', provenance: { file: 'p' }, epoch: 0, layout: LAYOUT, bytes, spans, start, end };
  }
}

async function batchesOf({ records, held, rows, maxBytes }, cuts) {
  const rangeOf = ([start, length]) => toRange('p', position(start), position(start + length));
  const holdings = new AppliedRanges(held.map((spans) => ({ applied: spans.map(rangeOf) })));
  const batches = [];
  for await (const batch of minibatches(pieces(records, cuts), {
    sizer: { next: () => ({ rows, maxWorkers: 1 }), sent() {} },
    appliedRanges: () => holdings,
    allocate: (bytes) => new Uint8Array(bytes),
    maxBytes,
    signal: new AbortController().signal,
  })) {
    const textOf = (at) => Buffer.from(batch.bytes.subarray(batch.starts[at], batch.ends[at])).toString();
    batches.push({ batch, texts: Array.from({ length: batch.count }, (_, at) => textOf(at)) });
  }
  return batches;
}

const cuts = fc.array(fc.nat(OFFSETS));
const scenario = fc.record({
  records: fc.array(fc.option(fc.stringMatching(/^[a-z]{1,20}$/)), { minLength: OFFSETS, maxLength: OFFSETS }),
  held: fc.array(fc.array(fc.tuple(fc.nat(OFFSETS), fc.nat(30)), { maxLength: 3 }), { minLength: 1, maxLength: 3 }),
  rows: fc.integer({ min: 1, max: 20 }),
  maxBytes: fc.constantFrom(10, 50, 1000),
});

const offsetsIn = (ranges) =>
  ranges.flatMap(({ startOffset, endOffset }) => {
    expect(endOffset).toBeGreaterThan(startOffset);
    return Array.from({ length: endOffset - startOffset }, (_, at) => startOffset + at);
  });

test('batches cover exactly the missing rows, and never mix rows that different shards are missing', async () => {
  const property = fc.asyncProperty(scenario, cuts, async (given, cut) => {
    const holdersOf = (offset) =>
      given.held.map((spans) => spans.some(([start, length]) => offset >= start && offset < start + length));
    const covered = [];
    for (const { batch, texts } of await batchesOf(given, cut)) {
      const offsets = offsetsIn(rangesOf(batch, 0, batch.count));
      expect(texts).toEqual(offsets.map((offset) => given.records[offset]).filter(Boolean));
      expect(texts.length).toBeLessThanOrEqual(given.rows);
      expect(new Set(offsets.map((offset) => String(holdersOf(offset)))).size).toBe(1);
      expect(batch.isReplay).toBe(holdersOf(offsets[0]).includes(true));
      for (let split = 1; split < batch.count; split++)
        expect(offsetsIn([...rangesOf(batch, 0, split), ...rangesOf(batch, split, batch.count)])).toEqual(offsets);
      covered.push(...offsets);
    }
    expect(covered).toEqual([...given.records.keys()].filter((offset) => holdersOf(offset).includes(false)));
  });
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 200 : 80 });
});

test('the rows of a batch do not depend on where the source’s pieces end', async () => {
  const rowsOf = (batches) => batches.map(({ texts }) => texts).filter(({ length }) => length > 0);
  const property = fc.asyncProperty(scenario, cuts, async (given, cut) => {
    expect(rowsOf(await batchesOf(given, cut))).toEqual(rowsOf(await batchesOf(given, [])));
  });
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 200 : 80 });
});
