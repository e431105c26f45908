import { usageError } from '../../../base/errors.js';
import type { Model } from '../../../learning/model.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import type { Factors } from '../factors.js';
import { DEFAULT_LEARNING_RATE, DEFAULT_RANK, ratingsOf } from '../settings.js';
import { RatingStore } from './ledger.js';
import type { Outline, Task } from './messages.js';

/** The share of the learning rate that a stream's old ratings keep, so that the model can follow a change. */
const STREAM_FLOOR = 0.1;

/** The factors of a model to go on from, if the settings allow that. `place` names it in errors. */
export function factorsToStartFrom(
  { model }: PipelineConfig,
  { spec, factors }: Omit<Model, 'blocks'>,
  place: string,
): Factors {
  if (!factors) throw usageError(`${place} holds a ${spec.type} model, and nomad can only go on from one of its own.`);
  const fixed = { rank: factors.rank, bias: spec.bias, normalize: spec.normalize };
  const wanted = { rank: model.rank ?? factors.rank, bias: model.bias ?? true, normalize: model.normalize ?? true };
  for (const key of ['rank', 'bias', 'normalize'] as const)
    if (fixed[key] !== wanted[key])
      throw usageError(
        `model.${key} is ${wanted[key]}, but ${place} has ${fixed[key]}. Set it back, or start a new model.`,
      );
  return factors;
}

export function createLedger(
  config: PipelineConfig,
  window: number,
  memoryLimit: number,
  start?: Factors,
): RatingStore {
  const { rank = start?.rank ?? DEFAULT_RANK, bias: hasBias = true, normalize: normalizes = true } = config.model;
  return new RatingStore({ rank, seed: config.seed, hasBias, normalizes, window, memoryLimit });
}

/** Where rows have few ratings, an epoch gives each few steps, so those must be longer. */
const rateFor = ({ perUser, perItem }: Outline): number =>
  DEFAULT_LEARNING_RATE * Math.max(1, Math.min(4, 30 / Math.sqrt(perUser * perItem)));

export function taskOf(config: PipelineConfig, ledger: RatingStore, epochs?: Task['epochs']): Task {
  const { settings, noise } = ledger;
  const { learningRate = epochs ? rateFor(ledger.outline()) : DEFAULT_LEARNING_RATE, l2 } = config.model;
  const { decay, power, biasL2, minLearningRate = epochs ? 0 : STREAM_FLOOR * learningRate } = ratingsOf(config);
  const { rank, seed, hasBias } = settings;
  return { rank, seed, hasBias, learningRate, l2, decay, power, biasL2, minLearningRate, noise, epochs };
}

export function modelOf({ name }: PipelineConfig, spec: ModelSpec, ledger: RatingStore): Model & { factors: Factors } {
  const factors = ledger.toFactors();
  return { name, examples: ledger.examples, spec: { ...spec, rank: factors.rank }, blocks: [], factors };
}

export const sizeOf = ({ users, items, rated }: Factors): { users: number; items: number; ratings: number } => ({
  users: users.ends.length,
  items: items.ends.length,
  ratings: rated.items.length,
});
