import { createHash } from 'node:crypto';
import { traitsOf } from '../../../records/loss-table.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { RankedCandidates } from '../../../serving/chooser.js';
import type { ExploreConfig } from '../config.js';

const DEFAULT_EPSILON = 0.05;
const GAMMA_SCALE = 1;
/** New candidates keep arriving however much has been learned, so the default gamma stops growing at this count. */
const MAX_COUNTED_EXAMPLES = 1_000_000;
/** A model that is sure of every outcome must still explore. */
const MIN_VARIANCE = 1e-6;

/** Returns the standard deviation of a reward whose prediction is this. */
function spreadAt(prediction: number, { loss, target }: ModelSpec): number {
  const { link } = traitsOf(loss);
  if (link === 'logit') return Math.sqrt(Math.max(MIN_VARIANCE, prediction * (1 - prediction)));
  if (link === 'log') return Math.sqrt(Math.max(MIN_VARIANCE, prediction) * (target.typicalLabel ?? 1));
  return target.scale;
}

/**
 * Foster and Rakhlin's rate is √(candidates × examples) for rewards between 0 and 1. Dividing it by the rewards' spread
 * makes it suit rare clicks and amounts of money alike.
 */
function defaultGamma({ predictor, predictions, ranking }: RankedCandidates): number {
  const examples = Math.min(predictor.examples, MAX_COUNTED_EXAMPLES);
  return (GAMMA_SCALE * Math.sqrt(predictions.length * examples)) / spreadAt(predictions[ranking[0]], predictor.spec);
}

/** Returns the chance of each candidate. Those that tie for the highest prediction share what the others leave. */
export function chancesOf(explore: ExploreConfig | undefined, ranked: RankedCandidates): number[] {
  const { predictions, ranking } = ranked;
  if (!explore) return predictions.map((_, candidate) => Number(candidate === ranking[0]));
  const count = predictions.length;
  const best = predictions[ranking[0]];
  const { type, epsilon = DEFAULT_EPSILON, gamma = defaultGamma(ranked) } = explore;
  const chanceBehind = (gap: number): number => (type === 'epsilon' ? epsilon / count : 1 / (count + gamma * gap));
  const others = predictions.filter((prediction) => prediction !== best);
  const left = 1 - others.reduce((sum, prediction) => sum + chanceBehind(best - prediction), 0);
  const chanceOfBest = left / (count - others.length);
  return predictions.map((prediction) => (prediction === best ? chanceOfBest : chanceBehind(best - prediction)));
}

/**
 * Draws a candidate by a hash of the id. The model's name is hashed too, so that two models which decide on one request
 * draw independently. Going through the ranking makes the choice the same in whatever order the candidates were sent.
 */
export function draw(chances: number[], ranking: number[], model: string, id: string): number {
  const digest = createHash('sha256').update(`${model}\0${id}`).digest();
  let left = digest.readUIntBE(0, 6) / 2 ** 48;
  for (const candidate of ranking) {
    left -= chances[candidate];
    if (left < 0) return candidate;
  }
  // Rounding may leave the sum of the chances just under 1.
  return ranking[0];
}
