import * as z from 'zod';

const kept = (usual: number, what: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(0).max(1000).default(usual).describe(what);

export const historySettings = z
  .strictObject({
    latest: kept(3, 'The latest aligned checkpoints'),
    hourly: kept(24, 'The first of each of this many hours'),
    daily: kept(7, 'The first of each of this many days, in UTC'),
  })
  .describe('The checkpoints that are kept for a [rollback](guard.md#rolling-back). Default: off; on with `guard`');

export type HistoryConfig = z.output<typeof historySettings>;
