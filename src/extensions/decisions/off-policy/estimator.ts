import { formatCount } from '../../../training/monitoring/progress.js';
import { type Estimate, meanWithInterval, PowerSums } from './intervals.js';

/** Below these, an interval cannot be trusted. */
const MIN_EFFECTIVE_SAMPLES = 100;
const MIN_REWARDS = 5;
/** Decisions in which the model's choice had no chance are left out, up to this share. */
const MAX_UNSUPPORTED_SHARE = 0.01;
/** How many standard deviations the count of matches may be from what the probabilities predict. */
const MAX_MATCH_DEVIATIONS = 5;

/** One logged decision, as the model under evaluation sees it. */
export interface Observation {
  reward: number;
  /** Whether the model chooses the candidate that was logged. */
  isMatch: boolean;
  /** The chance that the model's choice had when the decision was made. */
  chance: number;
  /** Whether any candidate but the logged one had a chance. */
  wasRandom: boolean;
  /** The reward that the model expects of its choice, if its predictions are expected rewards. */
  expected: number | undefined;
}

export interface Inconclusive {
  code: 'no_decisions' | 'no_exploration' | 'no_support' | 'wrong_probabilities' | 'too_few_samples';
  reason: string;
}

/** Each estimate is of the mean reward of a decision. With `cannotTell`, there is only `logged`. */
export interface OffPolicyFigures {
  decisions: number;
  /** Decisions in which the model's choice had no chance. */
  unsupported: number;
  /** Decisions in which the model chooses what was logged. */
  matches: number;
  effectiveSamples: number;
  logged?: Estimate;
  snips?: Estimate;
  doublyRobust?: Estimate;
  /** The doubly robust estimate less the logged reward, paired by decision. */
  difference?: Estimate;
  cannotTell?: Inconclusive;
}

/** Estimates, in constant memory, what a model's highest-ranked candidates would have earned. */
export class OffPolicyEstimator {
  private randomDecisions = 0;
  private unsupported = 0;
  private rewardedMatches = 0;
  private readonly logged = new PowerSums();
  private readonly matched = new PowerSums();
  private readonly weighted = new PowerSums();
  private readonly doublyRobust = new PowerSums();
  private readonly difference = new PowerSums();
  /** What the chances predict, whatever was drawn: the matches with their variance, and sums of the weights' powers. */
  private readonly predicted = { matches: 0, variance: 0, squares: 0, cubes: 0 };

  add({ reward, isMatch, chance, wasRandom, expected }: Observation): void {
    const { predicted, logged } = this;
    // The mean of the earlier rewards does not depend on this one, so it keeps the estimate unbiased.
    const guess = expected ?? (logged.count > 0 ? logged.mean : 0);
    logged.add(reward);
    if (wasRandom) this.randomDecisions++;
    if (chance === 0) {
      this.unsupported++;
      return;
    }
    predicted.matches += chance;
    predicted.variance += chance * (1 - chance);
    predicted.squares += 1 / chance;
    predicted.cubes += 1 / chance ** 2;
    const corrected = isMatch ? guess + (reward - guess) / chance : guess;
    this.doublyRobust.add(corrected);
    this.difference.add(corrected - reward);
    if (!isMatch) return;
    this.matched.add(reward);
    this.weighted.add(reward, 1 / chance);
    if (reward !== 0) this.rewardedMatches++;
  }

  figures(): OffPolicyFigures {
    const { logged, matched, predicted } = this;
    const counts = {
      decisions: logged.count,
      unsupported: this.unsupported,
      matches: matched.count,
      effectiveSamples: Math.round(this.effectiveSamples),
      logged: logged.count > 0 ? meanWithInterval(logged) : undefined,
    };
    const cannotTell = this.whyInconclusive();
    if (cannotTell) return { ...counts, cannotTell };
    const heavyWeight = predicted.cubes / predicted.squares;
    return {
      ...counts,
      snips: meanWithInterval(this.weighted, heavyWeight * matched.lean),
      doublyRobust: meanWithInterval(this.doublyRobust, heavyWeight * matched.lean),
      difference: meanWithInterval(this.difference, (heavyWeight - 1) * matched.lean),
    };
  }

  /** Kish's formula. A log may have missed every heavy weight, so the weights that it should have had count as well. */
  private get effectiveSamples(): number {
    const { weighted, doublyRobust, predicted } = this;
    if (weighted.count === 0) return 0;
    return Math.min(weighted.weights(1) ** 2 / weighted.weights(2), doublyRobust.count ** 2 / predicted.squares);
  }

  private whyInconclusive(): Inconclusive | undefined {
    const { unsupported, predicted, effectiveSamples, rewardedMatches } = this;
    const decisions = this.logged.count;
    const matches = this.matched.count;
    if (decisions === 0) return { code: 'no_decisions', reason: 'It has no decision that the model can be scored on.' };
    if (unsupported > MAX_UNSUPPORTED_SHARE * decisions) {
      const share = `${formatCount(unsupported)} of ${formatCount(decisions)} decisions`;
      if (this.randomDecisions === 0)
        return {
          code: 'no_exploration',
          reason: `It was made without exploration, and the model chooses otherwise in ${share}. Set serving.explore.`,
        };
      return {
        code: 'no_support',
        reason: `The model's choice had no chance in ${share}. Use only the part that was made with serving.explore.`,
      };
    }
    if (Math.abs(matches - predicted.matches) > MAX_MATCH_DEVIATIONS * Math.sqrt(predicted.variance + 1))
      return {
        code: 'wrong_probabilities',
        reason: `The model's choice was logged ${formatCount(matches)} times, where the probabilities predict ${formatCount(predicted.matches)}. Check that decisions were not dropped by what they chose or earned, and that the model has not learned from them.`,
      };
    if (effectiveSamples >= MIN_EFFECTIVE_SAMPLES && rewardedMatches >= MIN_REWARDS) return undefined;
    return {
      code: 'too_few_samples',
      reason: `For this model it has ${formatCount(effectiveSamples)} effective samples and ${formatCount(rewardedMatches)} rewards, where ${MIN_EFFECTIVE_SAMPLES} and ${MIN_REWARDS} are needed. Use a longer log, or explore more.`,
    };
  }
}
