import { createHash } from 'node:crypto';
import { sigmoid } from '../../../learning/losses.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { RankedCandidates } from '../../../serving/chooser.js';
import type { ExploreConfig } from '../config.js';

const DEFAULT_EPSILON = 0.05;
/** These two had the least regret in simulated markets. The second is in standard deviations of a score. */
const GAMMA_SCALE = 4;
const OPTIMISM = 0.75;
/** A candidate with many new features counts as no more uncertain than one with a single new feature. */
const MAX_UNCERTAINTY = 1;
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

/** Returns what a prediction would be if its score were this much higher. */
function raised(prediction: number, shift: number, { loss, target }: ModelSpec): number {
  const { link } = traitsOf(loss);
  const marginShift = target.scale * shift;
  if (link === 'logit') return sigmoid(Math.log(prediction / (1 - prediction)) + marginShift);
  return link === 'log' ? prediction * Math.exp(marginShift) : prediction + marginShift;
}

/**
 * A new candidate starts at about the average, and would be tried as seldom as one that is known to be average. So each
 * prediction is raised by its uncertainty, less that which all the candidates share.
 */
function optimisticPredictions({ predictor, predictions, uncertainties }: RankedCandidates): number[] {
  if (uncertainties.length === 0) return predictions;
  const shared = uncertainties.reduce((least, uncertainty) => Math.min(least, uncertainty));
  return predictions.map((prediction, candidate) => {
    const variance = Math.min(MAX_UNCERTAINTY, uncertainties[candidate] - shared);
    return raised(prediction, OPTIMISM * Math.sqrt(variance), predictor.spec);
  });
}

/** Returns the chance that each candidate has if it is not the best. */
function chancesBehind({ type, epsilon = DEFAULT_EPSILON, gamma }: ExploreConfig, ranked: RankedCandidates): number[] {
  const { predictions, ranking } = ranked;
  const count = predictions.length;
  if (type === 'epsilon') return predictions.map(() => epsilon / count);
  const best = predictions[ranking[0]];
  const rate = gamma ?? defaultGamma(ranked);
  const hopes = gamma === undefined ? optimisticPredictions(ranked) : predictions;
  return hopes.map((hope) => 1 / (count + rate * Math.max(0, best - hope)));
}

/** Returns the chance of each candidate. Those that tie for the highest prediction share what the others leave. */
export function chancesOf(explore: ExploreConfig | undefined, ranked: RankedCandidates): number[] {
  const { predictions, ranking } = ranked;
  if (!explore) return predictions.map((_, candidate) => Number(candidate === ranking[0]));
  const isBest = (candidate: number): boolean => predictions[candidate] === predictions[ranking[0]];
  const chances = chancesBehind(explore, ranked);
  const others = chances.filter((_, candidate) => !isBest(candidate));
  const chanceOfBest = (1 - others.reduce((sum, chance) => sum + chance, 0)) / (chances.length - others.length);
  return chances.map((chance, candidate) => (isBest(candidate) ? chanceOfBest : chance));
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
