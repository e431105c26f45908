import { quote } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { isMapping } from '../../../base/settings/values.js';
import { suggest } from '../../../base/suggest.js';
import { specForShowing } from '../../../learning/inference/showing.js';
import { loadDecoders } from '../../../records/decoders.js';
import { withoutFilter } from '../../../records/expressions/definitions.js';
import type { DerivingPurpose } from '../../../records/expressions/deriving-sink.js';
import { equals } from '../../../records/expressions/operators.js';
import { ExpressionReader } from '../../../records/expressions/reader.js';
import { Duration, entryOf, type Fields, fieldOf, numericOf, type Value } from '../../../records/expressions/value.js';
import { toJsonText } from '../../../records/formats/json-text.js';
import type { Decoders, Records } from '../../../records/parser.js';
import { Rejection } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { recordsOf } from '../../../serving/instances.js';
import { enabledExtensions } from '../../../training/interfaces/extension.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import type { TestCase } from '../../../training/settings/tests.js';
import { RowReader, valueJson } from './rows.js';

/** A fraction need be written to only about six digits. */
const RELATIVE_TOLERANCE = 1e-5;
/** What floating point may leave of a result that should be 0. */
const ROUNDING = 1e-12;

export interface TestResult {
  name: string;
  /** Empty if the test passed. */
  failures: string[];
}

function isExpected(actual: Value, expected: unknown): boolean {
  if (actual === null || expected === null) return actual === expected;
  if (Array.isArray(expected)) {
    const hasSameLength = Array.isArray(actual) && actual.length === expected.length;
    return hasSameLength && expected.every((item, index) => isExpected(actual[index], item));
  }
  if (isMapping(expected)) {
    const entries = Object.entries(expected);
    const hasSameSize = actual instanceof Map && actual.size === entries.length;
    return hasSameSize && entries.every(([key, item]) => isExpected(fieldOf(actual, key), item));
  }
  if (typeof expected === 'number' && (typeof actual === 'number' || actual instanceof Duration)) {
    const number = Number(numericOf(actual));
    // A whole number, such as a count or an epoch time, must be exact.
    if (!Number.isInteger(number))
      return Math.abs(number - expected) <= RELATIVE_TOLERANCE * Math.abs(expected) + ROUNDING;
  }
  return equals(actual, expected as string | number | boolean);
}

/** Returns undefined if the row has no such column. */
function valueIn(row: Fields, name: string): Value | undefined {
  const direct = entryOf(row, name);
  const [outermost, ...path] = name.split('.');
  const nested = entryOf(row, outermost);
  return direct !== undefined || nested === undefined ? direct : path.reduce(fieldOf, nested);
}

function mismatchesIn(row: Fields, { expect }: TestCase): string[] {
  return Object.entries(expect).flatMap(([name, expected]) => {
    const actual = valueIn(row, name);
    if (actual === undefined) return `there is no column ${quote(name)}. ${suggest(name, [...row.keys()])}`;
    return isExpected(actual, expected) ? [] : `${name} is ${valueJson(actual)}, and not ${JSON.stringify(expected)}`;
  });
}

function recordsIn(cases: TestCase[]): Records {
  // The reader applies the limit on depth, to one record at a time.
  const texts = cases.map(({ record }) => toJsonText(record, Number.POSITIVE_INFINITY));
  return recordsOf(texts.map((text) => ({ layout: { format: 'json' }, parts: [Buffer.from(text)] })));
}

function orFailure<Result>(work: () => Result): Result | Rejection {
  try {
    return work();
  } catch (error) {
    if (error instanceof Rejection) return error;
    throw error;
  }
}

/** A test that says nothing about the filter may leave out the filter's columns, as a request may. */
function filterResults(
  cases: TestCase[],
  records: Records,
  spec: ModelSpec,
  decoders: Decoders,
): (boolean | Rejection)[] {
  const [strict, lenient] = (['learn', 'scoreFiles'] satisfies DerivingPurpose[]).map((purpose) => {
    const reader = new ExpressionReader(spec, decoders, [], purpose);
    reader.open(records);
    return reader;
  });
  return cases.map(({ filtered }, index) =>
    orFailure(() => (filtered === undefined ? lenient : strict).read(index) !== undefined),
  );
}

function filterFailures({ filtered, expect }: TestCase, passes: boolean | Rejection): string[] {
  if (passes instanceof Rejection) return [`the record is bad: ${passes.message}`];
  if (passes) return filtered ? ['the filter keeps the record'] : [];
  return filtered === false || Object.keys(expect).length > 0 ? ['the filter drops the record'] : [];
}

/** Runs a pipeline's `tests` in their order. It reads no source, so the kinds come from the tests' own records. */
export async function runTests(cases: TestCase[], config: PipelineConfig, log: Log): Promise<TestResult[]> {
  // The records are written as they are after decoding, so only the module's filter applies.
  const { filter } = await loadDecoders({ ...config.input, schema: undefined, registry: undefined }, log);
  const all = recordsIn(cases);
  const spec = specForShowing(all, config, { filter });
  const passes = filterResults(cases, all, spec, { filter });
  const results = cases.map((one, index) => ({
    name: one.name ?? `test ${index + 1}`,
    failures: filterFailures(one, passes[index]),
  }));
  const kept = [...cases.keys()].filter((index) => passes[index] === true);
  if (kept.length === 0) return results;
  const unfiltered = withoutFilter(spec);
  let records = recordsIn(kept.map((index) => cases[index]));
  for (const { supplyToTests } of enabledExtensions(config))
    if (supplyToTests) records = await supplyToTests(records, unfiltered, config);
  const rows = new RowReader(unfiltered, {});
  rows.open(records);
  for (const [record, index] of kept.entries()) {
    const row = orFailure(() => rows.read(record) as Fields);
    const failures = row instanceof Rejection ? [`the record is bad: ${row.message}`] : mismatchesIn(row, cases[index]);
    results[index].failures.push(...failures);
  }
  return results;
}
