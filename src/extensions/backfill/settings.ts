import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { paths, word } from '../../base/settings/values.js';
import { epochToMilliseconds, parseExactTime } from '../../records/features/times.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const UNTIL_ERROR = 'expected a time since 1970, such as 2024-03-08T00:00:00Z';

/** Shorter numbers, such as a year, would pass for a time in 1970. */
const EPOCH_OR_COMPACT_DATE = /^\d{8,}$/;

function parseUntil(given: string | number): number {
  const text = String(given);
  return EPOCH_OR_COMPACT_DATE.test(text) ? epochToMilliseconds(Number(text)) : parseExactTime(text, undefined);
}

const backfill = z.strictObject({
  files: paths.describe('Paths or globs of the files, in natural order. Their format may differ from the topic’s'),
  time: word.describe('The column that holds each event’s time, in the files and on the topic'),
  until: z
    .union([z.string(), z.number()], { error: UNTIL_ERROR })
    .transform(parseUntil)
    .refine((time) => time > 0, UNTIL_ERROR)
    .describe('Events dated before this time come from the files, and the others from the topic'),
});

/** `until` is in epoch milliseconds. */
export type BackfillConfig = z.output<typeof backfill>;

declare module '../../training/settings/pipeline.js' {
  interface SourceSettings {
    backfill?: BackfillConfig;
  }
}

function rules(config: PipelineConfig): Rule[] {
  const { backfill: own, kafka } = config.source;
  if (!own) return [];
  return [
    [!kafka, 'source.backfill: hands over to a topic, and needs source.kafka. For files alone, use source.files'],
    [
      kafka?.from === 'latest',
      'source.kafka.from: latest would skip the events between source.backfill.until and now; drop it',
    ],
    [own.files.includes('-'), 'source.backfill.files: standard input cannot be resumed; save it to a file'],
  ];
}

export const settings: ComponentSettings = {
  source: backfill
    .optional()
    .describe('Beside `kafka`: learns [history from files](backfill.md) first, and then goes on with the topic'),
  paths: /^source\.backfill\.files(\.\d+)?$/,
  rules,
};
