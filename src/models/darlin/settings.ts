import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { listOf } from '../../base/settings/values.js';
import { onlineOnly } from '../../learning/model-rules.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

/**
 * The defaults are in solver/settings.ts, so that validation can tell whether a key was set under another model type.
 */
const modelKeys = {
  maxDelay: z
    .int()
    .min(0)
    .max(64)
    .optional()
    .describe('How many blocks a worker may run ahead of the shards’ replies. Default: 0'),
  tolerance: z
    .number()
    .min(1e-12)
    .max(1)
    .optional()
    .describe('The relative KKT violation at which the fit stops. Default: 1e-6'),
  maxPasses: z.int().min(1).max(1e6).optional().describe('The maximum number of passes over the data. Default: 1000'),
  tailThreshold: z
    .int()
    .min(0)
    .max(254, 'the sketch counts up to 255, so at most 254')
    .optional()
    .describe('Only keys in more examples than this get a weight. Default: 0'),
  blockRatio: z
    .number()
    .min(0.1)
    .max(64)
    .optional()
    .describe(
      'How many blocks a feature group is split into, for each feature that a row has in the group. Default: 2',
    ),
  priority: listOf().optional().describe('Columns or namespaces that are swept five times before the rest'),
  activeSet: z.boolean().optional().describe('`false` turns the KKT filter off. Default: true'),
};

declare module '../../learning/settings.js' {
  interface ModelSettings extends z.output<z.ZodObject<typeof modelKeys>> {}
}

const LISTENER_KEYS = ['listen', 'tls', 'token', 'insecure'] as const;

function peersRules(config: PipelineConfig): Rule[] {
  const { peers, shards } = config;
  if (!peers) return [];
  const areSeveral = (peers.count ?? 1) > 1;
  return [
    [!peers.count || peers.addresses, 'peers: processes of darlin take peers.count, and no peers.addresses'],
    ...LISTENER_KEYS.map(
      (key): Rule => [
        peers[key],
        `peers.${key}: has no effect, since processes of darlin talk only to shards; drop it`,
      ],
    ),
    [areSeveral && !shards.addresses, 'peers.count: the processes meet at shards, so give shards.addresses'],
    [areSeveral && !sourceTraits(config).hasEnd, 'peers.count: a window is refitted by one process'],
  ];
}

function rules(config: PipelineConfig): Rule[] {
  const { model, training, shards, memory } = config;
  return [
    ...peersRules(config),
    [(model.l1 ?? 1) < 1e-9, 'model.l1: darlin needs a penalty of at least 1e-9'],
    onlineOnly(model, 'training.validation', training.validation),
    [training.epochs > 1, 'training.epochs: darlin runs until it reaches the optimum; model.maxPasses bounds it'],
    [
      (model.loss ?? 'logistic') !== 'logistic',
      `model.loss: darlin solves logistic regression, and has no ${model.loss} loss`,
    ],
    [shards.filters && shards.filters.fixedPoint === 1, 'shards.filters.fixedPoint: darlin needs 2 bytes to converge'],
    [model.normalize, 'model.normalize: darlin takes values as they are'],
    [model.optimizer.l1 > 0, 'model.optimizer.l1: the penalty of darlin is model.l1'],
    [memory.admitAfter > 1, 'memory.admitAfter: darlin drops rare keys by model.tailThreshold'],
  ];
}

export const settings: ComponentSettings = {
  modelKeys,
  sharedModelKeys: { l1: '1' },
  rules,
  columnsRead: ({ model }) => (model.priority ?? []).map((name) => ({ setting: 'model.priority', name })),
};
