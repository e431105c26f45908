import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { ratingsOf } from '../settings.js';
import { Coordinator } from '../solver/coordinator.js';
import type { PeerNode } from '../solver/peer-node.js';
import type { RatingStore } from '../solver/rating-store.js';
import { taskOf } from '../solver/settings.js';

/** New ratings are predicted in slices of this fraction of the window, so that the model is nearly current for each. */
const SLICE_FRACTION = 0.02;
const MIN_SLICE = 100;
const MAX_SLICE = 100_000;

export const sliceSizeOf = ({ log: { kept } }: RatingStore): number =>
  Math.min(MAX_SLICE, Math.max(Math.min(1 + (kept >> 1), MIN_SLICE), Math.floor(SLICE_FRACTION * kept)));

/** Feeds a stream's waiting ratings to the workers. A rating is predicted when its item's token next reaches its owner. */
export class StreamLearner {
  readonly coordinator: Coordinator;
  private readonly epochs: number;
  private readonly scores: Float32Array[] = [];
  private unscored = 0;
  private lastArrival: number;

  constructor(
    node: PeerNode,
    private readonly store: RatingStore,
    config: PipelineConfig,
  ) {
    this.epochs = ratingsOf(config).epochs;
    this.lastArrival = store.passes;
    this.coordinator = new Coordinator(node, store, taskOf(config, store), ({ scores }) => {
      if (scores.length > 0) this.scores.push(scores);
      this.unscored -= scores.length / SCORE_WIDTH;
    });
  }

  /** Whether the newest rating has had all its epochs, so that the workers may pause. */
  get isSettled(): boolean {
    return this.store.log.kept === 0 || this.coordinator.passes >= this.lastArrival + this.epochs;
  }

  /** Runs the workers, or pauses them once they have nothing left to learn. Throws if a peer is lost. */
  async runOrPause(): Promise<void> {
    const { coordinator } = this;
    await coordinator.node.until(() => !coordinator.node.isBroken);
    if (!this.isSettled) await coordinator.run();
    else if (coordinator.isRunning) await coordinator.pause();
  }

  /** Has the workers predict and learn the next slice. Returns the prediction, rating and weight of each rating. */
  async learnSlice(): Promise<Float32Array[]> {
    const { coordinator, store } = this;
    const count = Math.min(store.log.waiting, sliceSizeOf(store));
    this.unscored = count;
    await coordinator.partitioner.sendFresh(count);
    await coordinator.run();
    await coordinator.node.until(() => this.unscored === 0);
    // The mean includes these ratings only after they are predicted, so that no rating leaks into its own prediction.
    store.accept(count, coordinator.passes);
    this.lastArrival = coordinator.passes;
    await coordinator.partitioner.sendStats();
    return this.scores.splice(0);
  }
}
