import * as z from 'zod';
import { word } from '../../base/settings/values.js';

const test = z
  .strictObject({
    name: word.optional().describe('Names the test in the report. Default: its number'),
    record: z.record(z.string(), z.unknown()).describe('A record, as an object'),
    expect: z
      .record(z.string(), z.unknown())
      .default({})
      .describe('The value that each of these columns must have; `null` means a missing one'),
    filtered: z.boolean().optional().describe('Whether `input.filter` must drop the record'),
  })
  .refine(
    ({ expect, filtered }) => !filtered || Object.keys(expect).length === 0,
    'a filtered record has no columns; drop expect or filtered',
  );

export const tests = z
  .array(test)
  .max(10_000)
  .optional()
  .describe('Records and their expected columns, which [`freshet test`](expressions.md#tests) checks');

export type TestCase = z.output<typeof test>;
