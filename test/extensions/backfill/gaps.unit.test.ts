import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { Edge } from '../../../src/extensions/backfill/edge.js';
import { earlyEndOf, earlyFilesGap, lateTopicGap, retentionGap } from '../../../src/extensions/backfill/gaps.js';
import { disordered, range, timeOf } from './support.js';

const UNTIL = timeOf(1000);
const head = (numbers, low = 0) => ({ partition: { name: 'p', low }, times: numbers.map(timeOf), undated: 0 });

function edgeOf(numbers) {
  const edge = new Edge(UNTIL);
  edge.add(numbers.map(timeOf));
  return edge;
}

test('an edge keeps the hundred distinct times that are nearest to until, in any order of arrival', () => {
  const pieces = fc.array(fc.array(fc.integer({ min: 1, max: 2000 }), { maxLength: 600, size: 'max' }), {
    maxLength: 5,
  });
  const holds = (all) => {
    const edge = new Edge(1000);
    for (const times of all) edge.add([...times, Number.NaN]);
    const distinct = [...new Set(all.flat())].sort((a, b) => a - b);
    expect(edge.after).toEqual(distinct.filter((time) => time >= 1000).slice(0, 100));
    expect(edge.before).toEqual(
      distinct
        .filter((time) => time < 1000)
        .reverse()
        .slice(0, 100),
    );
  };
  fc.assert(fc.property(pieces, holds), { seed: 1, numRuns: 40 });
});

test.each([
  ['nothing was removed', head(range(2000, 2100)), false],
  ['only earlier events were removed', head(range(500, 600), 500), false],
  ['the removal ends just before until', head(range(990, 1090), 990), false],
  ['one old event has a wrong clock', head([99_999, ...range(500, 599)], 500), false],
  ['the removal ends after until', head(range(1001, 1101), 1001), true],
  ['the oldest record is a straggler', head([3, ...range(5000, 5099)], 5000), true],
  ['events from both sides of until are mixed', head(disordered(range(800, 1300)).slice(200, 300), 200), true],
  ['everything was removed', head([], 700), true],
])('retention: %s', (_, oldest, isGap) => {
  expect(retentionGap([head(range(0, 100)), oldest], UNTIL) !== undefined).toBe(isGap);
});

test('a topic that begins late is a gap if the files hold events in between, and otherwise a suspected one', () => {
  const late = [head(range(1500, 1600))];
  expect(lateTopicGap(late, edgeOf(range(0, 1200)), UNTIL)).not.toHaveProperty('isSuspected');
  expect(lateTopicGap(late, edgeOf(range(0, 1000)), UNTIL)).toHaveProperty('isSuspected', true);
  for (const numbers of [range(1000, 1100), range(900, 1000), disordered(range(1000, 2000)).slice(0, 100)])
    expect(lateTopicGap([head(numbers)], edgeOf(range(0, 1200)), UNTIL)).toBeUndefined();
});

test('files end early by the measure of their own intervals, and a silence that the topic shares is no gap', () => {
  expect(earlyEndOf(edgeOf(range(0, 1000)), UNTIL)).toBeUndefined();
  expect(earlyEndOf(edgeOf([700, 800, 900]), UNTIL)).toBeUndefined();
  const files = edgeOf([...range(0, 990), 99_999]);
  expect(earlyEndOf(files, UNTIL)).toBe(timeOf(990));
  expect(earlyFilesGap(files, [head([980])], undefined, UNTIL)).toBeUndefined();
  expect(earlyFilesGap(files, [head([1000])], undefined, UNTIL)).toHaveProperty('isSuspected', true);
  expect(earlyFilesGap(files, [head([980])], timeOf(995), UNTIL)).not.toHaveProperty('isSuspected');
});

const kafka = { brokers: 'localhost:9092', topic: 'events' };
const backfill = { files: 'a.csv', time: 'ts', until: '2024-03-08T00:00:00Z' };

test.each(['2024-03-08', '2024-03-08T01:00:00+01:00', 20240308, 1709856000, 1709856000000])(
  'until may be %s',
  (until) => {
    const { source } = parsePipeline({ source: { backfill: { ...backfill, until }, kafka } }, 'test');
    expect(source.backfill.until).toBe(Date.UTC(2024, 2, 8));
    expect(Object.keys(source)[0]).toBe('kafka');
  },
);

test.each([
  [{ source: { backfill } }, /exactly one of kafka, files or simulate/],
  [{ source: { files: 'b.csv', backfill } }, /needs source.kafka/],
  [{ source: { kafka: { ...kafka, from: 'latest' }, backfill } }, /latest would skip/],
  [{ source: { kafka, backfill: { ...backfill, files: '-' } } }, /standard input/],
  [{ source: { kafka, backfill: { ...backfill, until: 2024 } } }, /until: expected a time/],
  [{ source: { kafka, backfill: { ...backfill, until: '03/08/2024' } } }, /until: expected a time/],
  [
    { source: { kafka, backfill }, outcomes: { source: { kafka: { topic: 'clicks' } }, key: 'id', wait: '1m' } },
    /outcomes.time: must be "\w+", as source.backfill.time is/,
  ],
])('settings that cannot work are refused: %#', (settings, message) => {
  expect(() => parsePipeline(settings, 'test')).toThrow(message);
});
