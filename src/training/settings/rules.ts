import type { Rule } from '../../base/settings/rules.js';
import { onlineOnly } from '../../learning/model-rules.js';
import { isSolverType } from '../../learning/model-type.js';
import { expressionRules } from '../../records/expressions/check.js';
import { refusalOfLabelReaders } from '../../records/expressions/label-inputs.js';
import { inputRules } from '../../records/settings.js';
import { servingRules } from '../../serving/settings.js';
import { sourceTraits } from '../interfaces/connector.js';
import type { PipelineConfig } from './pipeline.js';
import { DEFAULT_BACKUP_WORKERS } from './schedule.js';

function trainingRules(config: PipelineConfig): Rule[] {
  const { training, model, shards } = config;
  const { consistency, workers, backupWorkers, partition, validation, epochs } = training;
  const { hasEnd, isRereadable } = sourceTraits(config);
  const needs = (setting: string, mode: string): string =>
    `training.${setting}: has no effect with consistency ${consistency}; set training.consistency to ${mode}, or drop it`;
  return [
    [epochs > 1 && !isRereadable, 'training.epochs: only files can be read more than once'],
    [training.shuffle && !isRereadable, 'training.shuffle: only files can be shuffled; save the data to one'],
    [training.maxAhead !== undefined && consistency !== 'bounded', needs('maxAhead', 'bounded')],
    [backupWorkers !== undefined && consistency !== 'quorum', needs('backupWorkers', 'quorum')],
    [training.lease !== undefined && consistency === 'async', needs('lease', 'sync, bounded or quorum')],
    [
      // Shard processes may have other trainers, whose workers count too.
      consistency === 'quorum' &&
        !shards.addresses &&
        (backupWorkers ?? DEFAULT_BACKUP_WORKERS) >= (workers ?? Infinity),
      'training.backupWorkers: a round needs at least one worker; lower it, or raise training.workers',
    ],
    [
      training.average && consistency !== 'sync' && consistency !== 'quorum',
      'training.average: models are averaged over a round; set training.consistency to sync or quorum',
    ],
    [
      training.push === 'epoch' && !hasEnd,
      'training.push: an endless source has no epochs; push after a number of batches',
    ],
    [
      partition !== 'stream' && !isRereadable,
      `training.partition: ${partition} divides files, and not a stream or standard input; drop it, or read files`,
    ],
    [
      validation && !hasEnd,
      'training.validation: an endless source has no epochs; evaluation.heldOut scores files at an interval',
    ],
    [
      (validation?.patience ?? 0) >= epochs && !isSolverType(model.type),
      'training.validation.patience: could never stop the run; lower it, or raise training.epochs',
    ],
  ];
}

function solverRules({ model, training, evaluation, memory, state, peers }: PipelineConfig): Rule[] {
  return [
    [peers && !isSolverType(model.type), `peers: is for solvers; processes of ${model.type} meet at shards.addresses`],
    onlineOnly(model, 'evaluation.heldOut', evaluation.heldOut),
    onlineOnly(model, 'training.consistency', training.consistency !== 'async'),
    onlineOnly(model, 'training.push', training.push !== 'batch'),
    onlineOnly(model, 'training.partition', training.partition !== 'stream'),
    onlineOnly(model, 'memory.expireAfter', memory.expireAfter),
    onlineOnly(model, 'state.history', state.history),
    onlineOnly(model, 'model.name', model.name),
  ];
}

function inputExpressionRules({ input }: PipelineConfig): Rule[] {
  const rules = expressionRules('input', input);
  if (input.label === undefined || rules.some(([isBroken]) => isBroken)) return rules;
  const leak = refusalOfLabelReaders({ declared: input });
  return [[leak, leak ?? '']];
}

/** For a solver whose processes send messages straight to each other. */
export function peerAddressesRule({ peers, model }: PipelineConfig): Rule {
  return [
    peers && (!peers.addresses || peers.count),
    `peers: processes of ${model.type} take peers.addresses, and no peers.count`,
  ];
}

/** The rules of the core's own sections, apart from `model`. */
export function coreRules(config: PipelineConfig): Rule[] {
  const { input, source, state, shards } = config;
  return [
    ...trainingRules(config),
    ...inputRules(input),
    ...inputExpressionRules(config),
    ...servingRules(config),
    ...solverRules(config),
    [
      input.deadLetters?.topic && !source.kafka,
      'input.deadLetters.topic: needs a Kafka source; use input.deadLetters.file',
    ],
    [state.history && !state.dir && !shards.addresses, 'state.history: needs state.dir, or shard processes with state'],
  ];
}
