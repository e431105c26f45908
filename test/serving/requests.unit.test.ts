import fc from 'fast-check';
import { expect, test } from 'vitest';
import { queryOf } from '../../src/serving/http-request.js';
import { InstanceReader, recordsOf } from '../../src/serving/instances.js';
import { Refusal } from '../../src/serving/refusal.js';

const SEEDED = { seed: 5, numRuns: 100 };
const object = fc.dictionary(fc.constantFrom('a', 'b', 'c"', '}', '\\', 'é'), fc.jsonValue({ maxDepth: 2 }), {
  noNullPrototype: true,
});
const indent = fc.constantFrom(0, 1, '\t');
const plain = (value) => JSON.parse(JSON.stringify(value));

test('a body is split as JSON.parse would split it, and a context is joined as a spread would join it', () => {
  const reader = new InstanceReader({ columns: [], limits: { depth: 32 }, layout: { format: 'json' }, declared: {} });
  const property = fc.property(object, fc.array(object, { minLength: 1 }), indent, (context, candidates, space) => {
    const query = queryOf(Buffer.from(JSON.stringify({ candidates, context }, null, space)), 100);
    const { bytes, starts, ends } = recordsOf(reader.read(query));
    const joined = [...starts].map((start, at) => JSON.parse(bytes.toString('utf8', start, ends[at])));
    expect(joined).toEqual(plain(candidates.map((candidate) => ({ ...context, ...candidate }))));
  });
  fc.assert(property, SEEDED);
});

test('a body that is cut off anywhere is refused', () => {
  const property = fc.property(fc.array(fc.oneof(object, fc.string())), indent, fc.nat(), (instances, space, cut) => {
    const body = Buffer.from(JSON.stringify({ instances }, null, space));
    expect(queryOf(body, 100).records).toHaveLength(instances.length);
    expect(() => queryOf(body.subarray(0, cut % body.length), 100)).toThrow(Refusal);
  });
  fc.assert(property, SEEDED);
});

test('a part of the body that is null counts as absent', () => {
  const body = Buffer.from('{"context":null,"instances":null,"candidates":[{}]}');
  expect(queryOf(body, 100)).toEqual({ noun: 'candidates', records: [Buffer.from('{}')], context: undefined });
  expect(() => queryOf(Buffer.from('{"instances":null}'), 100)).toThrow(/no instances/);
});
