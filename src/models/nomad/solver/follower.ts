import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { ratingsOf } from '../settings.js';
import { Crew } from './crew.js';
import type { RatingStore } from './ledger.js';
import { taskOf } from './settings.js';
import type { Site } from './site.js';

/** Ratings are predicted in slices of this share of those kept, so that each finds the model nearly up to date. */
const SLICE_SHARE = 0.02;
const LEAST_SLICE = 100;
const MOST_SLICE = 100_000;

export const sliceOf = ({ log: { kept } }: RatingStore): number =>
  Math.min(MOST_SLICE, Math.max(Math.min(1 + (kept >> 1), LEAST_SLICE), Math.floor(SLICE_SHARE * kept)));

/** Takes a stream's waiting ratings to the workers. A rating is predicted when its item's token next meets its user. */
export class Follower {
  readonly crew: Crew;
  private readonly epochs: number;
  private readonly scores: Float32Array[] = [];
  private unscored = 0;
  private lastArrival: number;

  constructor(
    site: Site,
    private readonly ledger: RatingStore,
    config: PipelineConfig,
  ) {
    this.epochs = ratingsOf(config).epochs;
    this.lastArrival = ledger.passes;
    this.crew = new Crew(site, ledger, taskOf(config, ledger), ({ scores }) => {
      if (scores.length > 0) this.scores.push(scores);
      this.unscored -= scores.length / SCORE_WIDTH;
    });
  }

  /** Whether the newest rating has had its epochs, so that the workers may rest. */
  get isSettled(): boolean {
    return this.ledger.log.kept === 0 || this.crew.passes >= this.lastArrival + this.epochs;
  }

  /** It throws once a peer is lost. */
  async runOrRest(): Promise<void> {
    const { crew } = this;
    await crew.site.until(() => !crew.site.isBroken);
    if (!this.isSettled) await crew.run();
    else if (crew.isRunning) await crew.halt();
  }

  /** Has the next slice predicted and learned. It gives the prediction, rating and weight of each. */
  async learnSlice(): Promise<Float32Array[]> {
    const { crew, ledger } = this;
    const count = Math.min(ledger.log.waiting, sliceOf(ledger));
    this.unscored = count;
    await crew.dealer.dealFresh(count);
    await crew.run();
    await crew.site.until(() => this.unscored === 0);
    // Only now does the mean take them in, so no prediction has seen its own rating.
    ledger.accept(count, crew.passes);
    this.lastArrival = crew.passes;
    await crew.dealer.announce();
    return this.scores.splice(0);
  }
}
