import * as z from 'zod';

const kept = (defaultCount: number, description: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(0).max(1000).default(defaultCount).describe(description);

export const historySettings = z
  .strictObject({
    latest: kept(3, 'How many of the latest aligned checkpoints to keep'),
    hourly: kept(24, 'For how many hours to keep the first aligned checkpoint of the hour'),
    daily: kept(7, 'For how many days to keep the first aligned checkpoint of the day, in UTC'),
  })
  .describe('The checkpoints that are kept for a [rollback](guard.md#rolling-back). Default: off; on with `guard`');

export type HistoryConfig = z.output<typeof historySettings>;
