import * as z from 'zod';
import { duration, MB, size } from '../../base/settings/values.js';

/** `true` turns on all three. */
export const wireFilters = z
  .union(
    [
      z.boolean().transform((isOn) => isOn && { keyCache: true, compress: true, fixedPoint: 2 }),
      z.strictObject({
        keyCache: z.boolean().default(true).describe('A list of keys that was sent before goes as its id'),
        compress: z.boolean().default(false).describe('Deflates messages, and loses nothing'),
        fixedPoint: z.int().min(0).max(3).default(0).describe('Bytes for a gradient, randomly rounded; 0 sends floats'),
      }),
    ],
    { error: 'expected true, false, or some of keyCache, compress and fixedPoint (0 to 3 bytes)' },
  )
  .optional()
  .describe('The [wire filters](darlin.md#wire-filters) to shard processes; `true` turns on all three. Default: off');

export const solverSections = {
  solver: z
    .strictObject({
      cache: z.string().min(1).optional().describe('A folder for preprocessed data. Default: `cache` in `state.dir`'),
    })
    .prefault({})
    .describe('`solver` is for the model types that are fitted to a whole data set'),
  refit: z
    .strictObject({
      every: duration().prefault('10m').describe('How often the window is fitted'),
      windowExamples: z.int().min(1).max(1e9).default(1_000_000).describe('The latest examples, which make the window'),
      windowBytes: size(MB, 2 ** 40)
        .prefault('1GB')
        .describe('The bytes of their records, at most'),
      minExamples: z.int().min(1).max(1e9).default(100).describe('The fewest that are worth a fit'),
    })
    .prefault({})
    .describe('`refit` fits a solver to a window of an endless source, again and again'),
};
