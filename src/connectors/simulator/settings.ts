import * as z from 'zod';
import type { ComponentSettings } from '../../training/settings/component-settings.js';

export const simulation = z.strictObject({
  rate: z.number().positive().optional().describe('Examples generated per second. Default: unlimited'),
  examples: z.int().positive().optional().describe('The number of examples to generate. Default: endless'),
  fields: z.int().min(2).max(200).default(12).describe('Categorical fields in an example'),
  cardinality: z
    .int()
    .min(2)
    .max(1e9)
    .default(1_000_000)
    .describe('Distinct values of the last field. The first field has 8'),
  interactions: z
    .number()
    .min(0)
    .max(10)
    .default(0.5)
    .describe('The strength of the interactions between pairs of fields'),
  driftEvery: z
    .int()
    .positive()
    .optional()
    .describe(
      'The number of examples between drifts. Each drift gives a third of the fields new effects. Default: off',
    ),
  uniqueIds: z.boolean().default(false).describe('Gives the last field a new value in every example'),
  seed: z
    .int()
    .min(0)
    .max(0xffffffff)
    .optional()
    .describe('Seeds the effects and the examples. Default: the pipeline’s `seed`'),
});

export type SimulationConfig = z.output<typeof simulation>;

declare module '../../training/settings/pipeline.js' {
  interface SourceSettings {
    simulate?: SimulationConfig;
  }
}

export const settings: ComponentSettings = {
  source: z
    .preprocess((value) => (value === null ? {} : value), simulation)
    .optional()
    .describe(
      'Generates ad impressions with the label `click` and the fields `f1`, `f2` and so on, whose values follow ' +
        'Zipf’s law. Each value has an effect on the logit, and so do the pairs `f1` × `f2` up to `f7` × `f8`',
    ),
};
