import { addSums, noSums, SumsWindow, sumsOf } from '../../learning/evaluation/sums.js';
import type { ModelBatch } from '../../learning/model-batch.js';
import { createBatch } from '../../learning/model-type.js';
import { type Decoders, Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Weights } from '../../serving/predictor.js';
import type { BatchResult } from '../../training/workers/batch-result.js';
import type { Comparison } from './bounds.js';

/** It runs on the thread that serves, so at a high rate it passes over most batches. */
const SHARE_OF_TIME = 0.2;

/** Scores a snapshot on batches that the live model is learning, so that the two can be compared on the same rows. */
export class ShadowEvaluation {
  private readonly live: SumsWindow;
  private readonly snapshot: SumsWindow;
  private readonly parser: Parser;
  private readonly model: ModelBatch;
  private restsUntil = 0;
  private addedAt = 0;

  constructor(
    private readonly spec: ModelSpec,
    private readonly weights: Weights,
    private readonly decoders: Decoders,
    size: number,
  ) {
    this.live = new SumsWindow(size);
    this.snapshot = new SumsWindow(size);
    this.parser = new Parser(spec, 'learn', decoders);
    this.model = createBatch(spec, this.parser.encoder.rows);
  }

  /** If it takes the batch, it returns the call that must be given the batch's outcomes. It takes one at a time. */
  take(batch: Batch): ((outcomes: BatchResult[]) => Promise<void>) | undefined {
    if (performance.now() < this.restsUntil || batch.isReplay || batch.epoch > 0) return undefined;
    this.restsUntil = Infinity;
    // The pool uses a batch's memory again as soon as a worker has read it.
    const copy = {
      ...batch,
      bytes: new Uint8Array(batch.bytes),
      starts: batch.starts.slice(),
      ends: batch.ends.slice(),
    };
    return async (outcomes) => {
      const startedAt = performance.now();
      try {
        if (outcomes.length > 0 && !outcomes.some(({ error }) => error)) await this.add(copy, outcomes);
      } finally {
        this.restsUntil = startedAt + (performance.now() - startedAt) / SHARE_OF_TIME;
      }
    };
  }

  /** Undefined until it has a window of rows. */
  comparison(): Comparison | undefined {
    return this.live.isFull ? { live: this.live.total(), snapshot: this.snapshot.total() } : undefined;
  }

  /** Whatever rows it has so far, and when the last came. */
  latest(): (Comparison & { time: number }) | undefined {
    const live = this.live.total();
    return live.weight > 0 ? { live, snapshot: this.snapshot.total(), time: this.addedAt } : undefined;
  }

  clear(): void {
    this.live.clear();
    this.snapshot.clear();
  }

  private async add(batch: Batch, outcomes: BatchResult[]): Promise<void> {
    const { parser, model, spec } = this;
    const live = noSums();
    const snapshot = noSums();
    for (const { scores } of outcomes) addSums(live, sumsOf(spec.loss, scores));
    await this.decoders.prepare?.(batch);
    for (let first = 0; first < batch.count; ) {
      first = parser.parse(batch, first).next;
      model.begin(1);
      const [values] = await this.weights.pull([model.viewKeys(0).slice()]);
      model.receive(0, values as Float32Array);
      addSums(snapshot, sumsOf(spec.loss, model.run()));
    }
    this.addedAt = Date.now();
    this.live.add(live);
    // Where negatives are sampled the live model has fewer rows, and the windows must still turn together.
    this.snapshot.add({ ...snapshot, examples: live.examples });
  }
}
