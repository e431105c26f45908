import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { topic } from '../../base/settings/values.js';
import { optionalConnection } from '../../kafka/settings.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { type DecisionSettings, decisionSettingsOf, readsOwnLog } from './config.js';

const servingKeys = {
  explore: z
    .strictObject({
      type: z
        .enum(['epsilon', 'squarecb'])
        .describe('`epsilon` tries all candidates alike, and `squarecb` favours those that come close to the best'),
      epsilon: z
        .number()
        .min(0)
        .max(1)
        .optional()
        .describe('For `epsilon`: the share of choices that are made uniformly at random. Default: 0.05'),
      gamma: z
        .number()
        .positive()
        .max(1e12)
        .optional()
        .describe('For `squarecb`: a fixed rate, where a higher one explores less. Default: adapts to the model'),
    })
    .optional()
    .describe('[Explores](decisions.md#exploration) among the candidates of a request. Default: off'),
  log: z
    .strictObject({
      ...optionalConnection,
      topic: topic.optional().describe('The topic that receives the decisions. It is created if it is missing'),
      file: z.string().min(1).optional().describe('The file that the decisions are appended to, as JSON Lines'),
    })
    .refine((log) => (log.topic === undefined) !== (log.file === undefined), 'expected exactly one of topic and file')
    .optional()
    .describe('[Records each choice](decisions.md#the-log) among candidates. Default: off'),
} satisfies { [Key in keyof DecisionSettings]: z.ZodType<DecisionSettings[Key]> };

function rules(config: PipelineConfig): Rule[] {
  const { source, input, model, serving } = config;
  const { explore, log } = decisionSettingsOf(config);
  const connection = log?.brokers ?? log?.tls ?? log?.sasl;
  return [
    [
      explore?.type === 'squarecb' && explore.epsilon !== undefined,
      'serving.explore.epsilon: is for the type epsilon; change the type, or drop it',
    ],
    [
      explore?.type === 'epsilon' && explore.gamma !== undefined,
      'serving.explore.gamma: is for the type squarecb; change the type, or drop it',
    ],
    [
      (explore || log) && model.loss === 'softmax',
      `serving.${explore ? 'explore' : 'log'}: a model of several classes has no one score to choose by; drop it`,
    ],
    [log?.topic && !log.brokers && !source.kafka, 'serving.log.brokers: is required where the source is not Kafka'],
    [log?.file && connection !== undefined, 'serving.log: brokers, tls and sasl are for a topic; drop them'],
    [
      log?.topic && [serving.kafka?.to, input.deadLetters?.topic].includes(log.topic),
      'serving.log.topic: this pipeline writes other records there; use a topic of its own',
    ],
    [
      readsOwnLog(config) && !Reflect.get(config, 'outcomes'),
      'serving.log.topic: is the source, and decisions have no labels; add outcomes, or log to another topic',
    ],
    [
      readsOwnLog(config) && (input.schema || input.registry),
      'serving.log.topic: is the source, and the log is JSON; drop input.schema and input.registry',
    ],
  ];
}

export const settings: ComponentSettings = {
  servingKeys,
  paths: /^serving\.log\.file$/,
  serviceOnly: ['serving.log'],
  rules,
};
