import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration, topic } from '../../base/settings/values.js';
import { optionalConnection } from '../../kafka/settings.js';
import { onlineOnly } from '../../learning/model-rules.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const sections = {
  publish: z
    .strictObject({
      file: z
        .string()
        .min(1)
        .optional()
        .describe('The live model is [written here](serving.md#published-files), atomically. Default: off'),
      every: duration().prefault('1m').describe('How often the model is published'),
      everyModel: z
        .boolean()
        .default(false)
        .describe('Each model also gets [a file of its own](challengers.md#serving)'),
      predictions: z
        .strictObject({ ...optionalConnection, topic: topic.describe('The topic that receives the predictions') })
        .optional()
        .describe('Writes each example’s prediction, made before the example was learned, to a topic. Default: off'),
    })
    .prefault({})
    .describe('`publish` says what a trainer writes for other processes'),
};

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig extends z.output<z.ZodObject<typeof sections>> {}
}

function rules({ source, publish, training, model }: PipelineConfig): Rule[] {
  const { predictions, everyModel } = publish;
  const usesSourceBrokers = predictions && !predictions.brokers;
  return [
    [usesSourceBrokers && !source.kafka, 'publish.predictions.brokers: is required where the source is not Kafka'],
    [
      usesSourceBrokers && source.kafka?.topic.includes(predictions.topic),
      'publish.predictions.topic: must not be a source topic',
    ],
    [
      predictions && training.partition !== 'stream',
      'publish.predictions: needs rows in the order of their source; drop it, or training.partition',
    ],
    onlineOnly(model, 'publish.predictions', predictions),
    onlineOnly(model, 'publish.everyModel', everyModel),
  ];
}

export const settings: ComponentSettings = {
  sections: () => sections,
  paths: /^publish\.file$/,
  serviceOnly: ['publish.file', 'publish.predictions'],
  rules,
};
