import { addSums, emptySums, SumsWindow, sumsOf } from '../../learning/evaluation/sums.js';
import type { ModelBatch } from '../../learning/model-batch.js';
import { createBatch } from '../../learning/model-type.js';
import { isEarly } from '../../records/early-labels.js';
import { type Decoders, Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Weights } from '../../serving/predictor.js';
import type { BatchResult } from '../../training/workers/batch-result.js';
import type { ShadowComparison } from './bounds.js';

/** The evaluation runs on the serving thread, so it skips batches to stay within this share of the time. */
const SHARE_OF_TIME = 0.2;

/** Scores a snapshot on batches that the live model is learning, so that the two can be compared on the same rows. */
export class ShadowEvaluation {
  private readonly live: SumsWindow;
  private readonly snapshot: SumsWindow;
  private readonly parser: Parser;
  private readonly model: ModelBatch;
  private readonly startedAt = Date.now();
  private nextSampleAt = 0;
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

  /** If the batch is sampled, returns a function that must receive its results. One batch is scored at a time. */
  take(batch: Batch): ((results: BatchResult[]) => Promise<void>) | undefined {
    if (performance.now() < this.nextSampleAt || batch.isReplay || batch.epoch > 0) return undefined;
    this.nextSampleAt = Infinity;
    // The worker pool reuses a batch's memory as soon as a worker has read it.
    const copy = {
      ...batch,
      bytes: new Uint8Array(batch.bytes),
      starts: batch.starts.slice(),
      ends: batch.ends.slice(),
    };
    return async (results) => {
      const startedAt = performance.now();
      try {
        if (results.length > 0 && !results.some(({ error }) => error)) await this.add(copy, results);
      } finally {
        this.nextSampleAt = startedAt + (performance.now() - startedAt) / SHARE_OF_TIME;
      }
    };
  }

  /** Returns undefined until a whole window has been scored. */
  comparison(): ShadowComparison | undefined {
    return this.live.isFull ? { live: this.live.total(), snapshot: this.snapshot.total() } : undefined;
  }

  /** Returns the sums so far, with the time of the last batch. */
  latest(): (ShadowComparison & { time: number }) | undefined {
    const live = this.live.total();
    return live.weight > 0 ? { live, snapshot: this.snapshot.total(), time: this.addedAt } : undefined;
  }

  clear(): void {
    this.live.clear();
    this.snapshot.clear();
  }

  private async add(batch: Batch, results: BatchResult[]): Promise<void> {
    const { parser, model, spec } = this;
    // The snapshot may have learned the early labels of rows that were scored before it was served.
    if (results.some(({ scoredAt = Infinity }) => scoredAt < this.startedAt)) return;
    const live = emptySums();
    const snapshot = emptySums();
    for (const { scores, pulledScores = scores } of results) addSums(live, sumsOf(spec.loss, pulledScores));
    await this.decoders.prepare?.(batch);
    for (let first = 0; first < batch.count; ) {
      first = parser.parse(batch, first).next;
      const { labels, records, count } = parser.encoder.rows;
      for (let row = 0; row < count; row++) if (isEarly(batch.early, records[row])) labels[row] = Number.NaN;
      model.begin(1);
      const [values] = await this.weights.pull([model.viewKeys(0).slice()]);
      model.receive(0, values as Float32Array);
      addSums(snapshot, sumsOf(spec.loss, model.run()));
    }
    this.addedAt = Date.now();
    this.live.add(live);
    // With down-sampling the live model scores fewer rows, and the two windows must still advance together.
    this.snapshot.add({ ...snapshot, examples: live.examples });
  }
}
