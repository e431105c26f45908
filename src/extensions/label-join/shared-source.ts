import { isDeepStrictEqual } from 'node:util';
import type * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { foldName } from '../../records/features/column-names.js';
import type { InputConfig, readingSettings } from '../../records/settings.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

/* Examples and outcomes may be the records of one topic, or of the same files. */

/** The part of `outcomes` that says where the outcomes are, and how they are read. */
interface OutcomeReading {
  source: { files?: string[]; kafka?: { topic: string; brokers?: string[] } };
  key: string;
  time?: string;
  input: z.output<typeof readingSettings> & { key?: string; time?: string };
}

export function isShared(config: PipelineConfig, { source }: OutcomeReading): boolean {
  const own = config.source.kafka;
  if (!source.kafka) return isDeepStrictEqual(source.files, sourceTraits(config).paths);
  if (!own?.topic.includes(source.kafka.topic)) return false;
  return String(source.kafka.brokers ?? own.brokers) === String(own.brokers);
}

/** Returns the settings that say how the shared records are encoded, unless the outcomes have their own. */
export function sharedEncoding(config: PipelineConfig, outcomes: OutcomeReading): Partial<InputConfig> {
  const own = outcomes.input;
  const hasOwn = own.format !== 'auto' || (own.columns ?? own.schema ?? own.registry ?? own.module) !== undefined;
  if (hasOwn || !isShared(config, outcomes)) return {};
  const { format, columns, header, delimiter, schema, message, registry } = config.input;
  return { format, columns, header, delimiter, schema, message, registry };
}

/** A record on both sides would be its own outcome, unless the sides read their keys or times from different columns. */
export function sharedSourceRule(config: PipelineConfig, outcomes: OutcomeReading): Rule {
  const { key, time, input } = outcomes;
  const sides = [config.input, input];
  const names = [key, time ?? ''].map(foldName);
  const isDerived = sides.some(({ derive = [] }) => derive.some(([name]) => names.includes(foldName(name))));
  const isReadAlike = !isDerived && (input.key ?? key) === key && (input.time ?? time) === time;
  const needsFilters = isReadAlike || outcomes.source.kafka !== undefined;
  return [
    isShared(config, outcomes) && needsFilters && sides.some(({ filter, module }) => !filter && !module),
    'outcomes.source: is the source of the examples too, so input.filter must keep only the examples, and outcomes.input.filter only the outcomes',
  ];
}
