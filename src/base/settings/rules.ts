import type { PipelineConfig } from '../../training/settings/pipeline.js';

/** A combination of settings that cannot work: whether they are in it, and what to tell the user. */
export type Rule = [broken: unknown, message: string];

/** Whether the source ends by itself. */
export const hasEnd = (source: PipelineConfig['source']): boolean => Boolean(source.files || source.simulate?.examples);
