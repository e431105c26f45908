import { isAscii } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runTests } from '../../../src/app/cli/features/test-cases.js';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { Bytes } from '../../../src/base/bytes.js';
import { registerComponents } from '../../../src/base/components.js';
import { inferSpec } from '../../../src/learning/inference/infer.js';
import { appendSupplied, ownEndOf, readTrailer } from '../../../src/records/expressions/supplied.js';
import { badRecordOf } from '../../../src/records/stream/batch.js';
import { configOf, memoryLog, recordsOf } from '../support.js';
import { asJson, asTable, parse } from './support.js';

const withTrailers = (records, supplied, valuesOf) => ({
  ...appendSupplied(records, valuesOf),
  layout: { ...records.layout, supplied },
});

const SUPPLIED = {
  columns: [
    { name: 'uses', kind: 'number' },
    { name: 'last', kind: 'category' },
  ],
  derive: [['each', 'twice / uses']],
};

// This extension supplies each record's position, to the pipeline of this name.
const isEnabled = ({ name }) => name === 'supplied';
registerComponents([
  {
    kind: 'extension',
    name: 'positions',
    isEnabled,
    suppliedColumns: (config) => (isEnabled(config) ? SUPPLIED : undefined),
    supplyToTests: async (records) => withTrailers(records, ['uses'], (record) => [record]),
  },
]);

test('any values survive a trailer on any bytes, and numbers keep it ASCII', () => {
  const value = fc.oneof(
    fc.double(),
    fc.nat(),
    fc.maxSafeInteger(),
    fc.string({ unit: 'grapheme' }),
    fc.constant(null),
  );
  const record = fc.tuple(fc.uint8Array(), fc.array(value, { minLength: 4, maxLength: 4 }));
  const property = fc.property(fc.array(record), (given) => {
    const plain = recordsOf(
      { format: 'avro' },
      given.map(([own]) => own),
    );
    const { layout, bytes, starts, ends } = withTrailers(plain, ['a', 'b', 'c', 'd'], (index) => given[index][1]);
    for (const [index, [own, values]] of given.entries()) {
      const ownEnd = ownEndOf(layout, bytes, ends[index]);
      const read = values.map(() => ({ value: undefined }));
      readTrailer(new Bytes(bytes), ownEnd, read);
      expect([...bytes.subarray(starts[index], ownEnd)]).toEqual([...own]);
      expect(read.map(({ value }) => value)).toEqual(
        values.map((one) => (typeof one === 'number' && !Number.isFinite(one) ? null : one === 0 ? 0 : one)),
      );
      if (values.every((one) => typeof one !== 'string'))
        expect(isAscii(bytes.subarray(ownEnd, ends[index]))).toBe(true);
    }
  });
  fc.assert(property, { seed: 20 });
});

const EVENTS = Array.from({ length: 40 }, (_, n) => ({ click: n % 2, amount: n + 0.25, ad: `a${n % 3}` }));

test.each([
  ['a table', asTable],
  ['JSON', asJson],
])('in %s, supplied columns give the rows that the records’ own would', (_, format) => {
  const valuesOf = (n) => ['unused', n % 5 === 0 ? null : `é${n % 4}`, 1.5 * n];
  const forged = EVENTS.map((event) => ({ ...event, Uses: 'forged' }));
  const records = withTrailers(format(forged), ['other', 'last', 'uses'], valuesOf);
  const config = { ...configOf({ derive: { twice: '2 * amount' } }), name: 'supplied' };
  const { spec } = inferSpec(records, config, {}, {});
  expect(spec.layout.supplied).toBeUndefined();
  const written = EVENTS.map((event, n) => {
    const [, last, uses] = valuesOf(n);
    return { ...event, last, uses, twice: 2 * event.amount, each: n > 0 ? (2 * event.amount) / uses : null };
  });
  const expected = parse(inferSpec(format(written), configOf(), {}, {}).spec, format(written));
  expect(parse(spec, records).rows).toEqual(expected.rows);

  // A model that takes no supplied column reads the records as if they had no trailer.
  const plain = inferSpec(format(forged), configOf(), {}, {}).spec;
  expect(parse(plain, records).rows).toEqual(parse(plain, format(forged)).rows);
});

test('a column that the trailer lacks is missing, a decoder gets the record alone, and so does a dead letter', () => {
  const config = { ...configOf({ derive: { twice: '2 * amount' } }), name: 'supplied' };
  const full = withTrailers(asJson(EVENTS), ['uses', 'last'], (n) => [n, 7]);
  const { spec } = inferSpec(full, config, {}, {});
  const decoders = { decode: (record) => Buffer.from(record).reverse().toString() };
  const reversed = recordsOf({ format: 'module' }, ['}1:"kcilc"{', 'bad']);
  const batch = withTrailers(reversed, ['last'], () => [7]);
  const { rows, rejected } = parse(spec, batch, { decoders, named: true });
  expect(rows[0].features).toEqual(['(bias):1', 'last=7:1']);
  const ranges = [{ firstRecord: 0, provenance: { file: 'f' } }];
  expect(Buffer.from(badRecordOf({ ...batch, ranges, offsets: [], places: [] }, rejected[0]).bytes).toString()).toBe(
    'bad',
  );
});

test('tests get supplied values in the order of the records that pass the filter', async () => {
  const tests = [
    { record: { amount: 1 }, expect: { uses: 0, each: null } },
    { record: { amount: 1, bot: true }, filtered: true },
    { record: { amount: 3, bot: false }, expect: { uses: 1, each: 6 } },
    { record: { amount: 1 / 3 }, expect: { each: 0.333333, twice: 0.6, nope: null } },
    { record: { amount: 1 }, filtered: false },
    { record: { amount: 1, bot: 0 }, filtered: true },
    { record: { amount: 'lots' }, name: 'text' },
  ];
  const input = { filter: '!bot', derive: { twice: '2 * amount' } };
  const config = parsePipeline({ name: 'supplied', source: { files: ['none'] }, input, tests }, 'the test');
  expect((await runTests(config.tests, config, memoryLog())).map(({ failures }) => failures)).toEqual([
    [],
    [],
    [],
    ['twice is 0.6666666666666666, and not 0.6', expect.stringContaining('there is no column "nope"')],
    ['the filter drops the record'],
    ['the filter keeps the record'],
    [expect.stringContaining('the record is bad: input.derive.twice: "lots" is not a number')],
  ]);
});
