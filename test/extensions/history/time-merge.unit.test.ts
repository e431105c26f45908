import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mergeTimesOf, TimeMerge } from '../../../src/extensions/history/time-merge.js';

const chunkOf = (partition, times) => ({
  piece: { partition, bytes: new Uint8Array(times.length) },
  events: { count: times.length, times: Float64Array.from(times) },
  mergeTimes: mergeTimesOf(Float64Array.from(times)),
});

/** Feeds a queue only when it has run empty, as a slow broker would, and returns [partition, time] for each record. */
function mergeAll(partitions, maxRecords) {
  const merge = new TimeMerge();
  const unfetched = partitions.map((chunks, partition) => chunks.map((times) => chunkOf(String(partition), times)));
  const taken = [];
  for (;;) {
    for (const [partition, chunks] of unfetched.entries())
      if (chunks.length > 0 && !merge.has(String(partition))) merge.add(String(partition), chunks.shift());
    if (merge.isEmpty) return taken;
    const hasBacklog = (partition) => unfetched[partition].length > 0;
    const { parts, order } = merge.take({ minRecords: 1, maxRecords, maxTime: Infinity, hasBacklog });
    const next = parts.map(({ first }) => first);
    for (const part of order) {
      const { piece, events } = parts[part].chunk;
      taken.push([Number(piece.partition), events.times[next[part]++]]);
    }
    expect(next).toEqual(parts.map(({ end }) => end));
  }
}

test('ordered partitions merge into time order, however they are cut into chunks', () => {
  const steps = fc.array(fc.array(fc.array(fc.nat(50), { maxLength: 8 }), { maxLength: 6 }), { maxLength: 5 });
  const property = fc.property(steps, fc.integer({ min: 1, max: 20 }), (gaps, maxRecords) => {
    const partitions = gaps.map((chunks) => {
      let time = 0;
      const after = (gap) => {
        time += gap;
        return time;
      };
      return chunks.map((chunk) => chunk.map(after));
    });
    const taken = mergeAll(partitions, maxRecords);
    expect(taken.map(([, time]) => time)).toEqual(partitions.flat(2).sort((a, b) => a - b));
    for (const [index, chunks] of partitions.entries())
      expect(taken.filter(([partition]) => partition === index).map(([, time]) => time)).toEqual(chunks.flat());
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a wrong clock or a missing time does not hold its partition back', () => {
  const farAhead = Date.UTC(2099, 0, 1);
  const taken = mergeAll([[[1, 900, 3, Number.NaN, 5], [farAhead], [7]], [[2, 4, 6, 8]]], 100);
  expect(taken.map(([, time]) => time).filter((time) => time < 100)).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
});

test('a stream that is dated in the future is still merged by time', () => {
  const times = Array.from({ length: 100 }, (_, at) => Date.UTC(2099, 0, 1) + at);
  const partitions = [0, 1].map((partition) => [times.filter((time) => time % 2 === partition)]);
  expect(mergeAll(partitions, 10).map(([, time]) => time)).toEqual(times);
});
