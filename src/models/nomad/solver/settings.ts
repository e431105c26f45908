import { usageError } from '../../../base/errors.js';
import type { Model } from '../../../learning/model.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import type { Factors } from '../factors.js';
import { DEFAULT_LEARNING_RATE, DEFAULT_RANK, ratingsOf } from '../settings.js';
import type { NomadTask, RatingStats } from './messages.js';
import { RatingStore } from './rating-store.js';

/** On a stream, the step decays no lower than this fraction of the learning rate, so that the model can follow drift. */
const STREAM_MIN_RATE_FRACTION = 0.1;

/** Returns the factors of a model to resume from, or throws if the settings conflict. `place` names the model in errors. */
export function factorsToStartFrom(
  { model }: PipelineConfig,
  { spec, factors }: Omit<Model, 'blocks'>,
  place: string,
): Factors {
  if (!factors) throw usageError(`${place} holds a ${spec.type} model, but nomad can only start from a nomad model.`);
  const fixed = { rank: factors.rank, bias: spec.bias, normalize: spec.normalize };
  const wanted = { rank: model.rank ?? factors.rank, bias: model.bias ?? true, normalize: model.normalize ?? true };
  for (const key of ['rank', 'bias', 'normalize'] as const)
    if (fixed[key] !== wanted[key])
      throw usageError(
        `model.${key} is ${wanted[key]}, but ${place} has ${fixed[key]}. Set it back, or start a new model.`,
      );
  return factors;
}

export function createRatingStore(
  config: PipelineConfig,
  window: number,
  memoryLimit: number,
  start?: Factors,
): RatingStore {
  const { rank = start?.rank ?? DEFAULT_RANK, bias: hasBias = true, normalize: normalizes = true } = config.model;
  return new RatingStore({ rank, seed: config.seed, hasBias, normalizes, window, memoryLimit });
}

/** On sparse data each row gets few updates in an epoch, so the default learning rate is higher. */
const rateFor = ({ perUser, perItem }: RatingStats): number =>
  DEFAULT_LEARNING_RATE * Math.max(1, Math.min(4, 30 / Math.sqrt(perUser * perItem)));

export function taskOf(config: PipelineConfig, store: RatingStore, epochs?: NomadTask['epochs']): NomadTask {
  const { settings, noise } = store;
  const { learningRate = epochs ? rateFor(store.stats()) : DEFAULT_LEARNING_RATE, l2 } = config.model;
  const {
    decay,
    power,
    biasL2,
    minLearningRate = epochs ? 0 : STREAM_MIN_RATE_FRACTION * learningRate,
  } = ratingsOf(config);
  const { rank, seed, hasBias } = settings;
  return { rank, seed, hasBias, learningRate, l2, decay, power, biasL2, minLearningRate, noise, epochs };
}

export function modelOf({ name }: PipelineConfig, spec: ModelSpec, store: RatingStore): Model & { factors: Factors } {
  const factors = store.toFactors();
  return { name, examples: store.examples, spec: { ...spec, rank: factors.rank }, blocks: [], factors };
}

export const sizeOf = ({ users, items, rated }: Factors): { users: number; items: number; ratings: number } => ({
  users: users.ends.length,
  items: items.ends.length,
  ratings: rated.items.length,
});
