import * as z from 'zod';
import { duration, MB, size } from '../../base/settings/values.js';

export const wireFilters = z
  .union(
    [
      z.boolean().transform((isOn) => isOn && { keyCache: true, compress: true, fixedPoint: 2 }),
      z.strictObject({
        keyCache: z.boolean().default(true).describe('Replaces a list of keys that was sent before with its id'),
        compress: z.boolean().default(false).describe('Compresses messages losslessly with deflate'),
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
      windowExamples: z
        .int()
        .min(1)
        .max(1e9)
        .default(1_000_000)
        .describe('The number of latest examples that the window holds'),
      windowBytes: size(MB, 2 ** 40)
        .prefault('1GB')
        .describe('The most bytes that the window’s records may take'),
      minExamples: z.int().min(1).max(1e9).default(100).describe('The fewest examples that the window needs for a fit'),
    })
    .prefault({})
    .describe('`refit` fits a solver to a window of an endless source at an interval'),
};
