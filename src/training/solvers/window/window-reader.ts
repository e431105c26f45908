import type { Decoders } from '../../../records/parser.js';
import { Coverage } from '../../../records/stream/ranges.js';
import type { Evaluator } from '../evaluator.js';
import { PositionStore, type StreamContext } from '../position-store.js';
import { EarlyExamples } from './early-examples.js';
import { type Chunk, RecordWindow } from './record-window.js';
import type { WindowFolder, WindowHeader } from './window-folder.js';

export interface WindowContext extends StreamContext {
  evaluator: Evaluator;
  decoders: Decoders;
  /** Absent without a state folder. */
  folder: WindowFolder | undefined;
  onLearned(): void;
}

/** Reads a stream into the window. Each record is first scored with the newest fit. */
export class WindowReader {
  readonly window: RecordWindow;
  readonly positions: PositionStore;
  /** The records that have entered the window in this process. */
  added = 0;
  private early: EarlyExamples | undefined;
  private saving: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: WindowContext,
    private readonly header: WindowHeader,
    chunks: Chunk[],
  ) {
    const { windowExamples, windowBytes } = context.input.context.config.refit;
    this.window = new RecordWindow(windowExamples, windowBytes, chunks);
    this.positions = new PositionStore(context, header);
  }

  /** Resolves when the signal aborts or the source ends. */
  follow(signal: AbortSignal): Promise<void> {
    const { evaluator, decoders, onLearned } = this.context;
    return this.positions.follow(this.header.spec, signal, async (batch) => {
      const scored = await evaluator.evaluate(batch);
      if (batch.early) this.early ??= new EarlyExamples(this.header.spec, decoders);
      const staged = batch.early && (await this.early?.take(batch, scored));
      const { counts, kept, parts } = staged ?? scored;
      // The batch's bytes stay valid after `settle`, until the next batch is requested.
      await this.context.input.settle(batch, counts);
      for (const { scores, annotations } of parts) this.context.input.context.totals.score(scores, annotations);
      this.window.add(staged?.records ?? batch, kept);
      this.added += kept.length;
      this.positions.movePast(batch);
      if (kept.length > 0) onLearned();
    });
  }

  /** Resolves once everything that was in the window at the call is durable. */
  save(): Promise<void> {
    const { positions } = this;
    const { folder } = this.context;
    const write = async (): Promise<void> => {
      // A folder that someone has deleted is written again, even if nothing new was read.
      if (!folder || !(positions.isDirty || folder.isEmpty)) return;
      const header = { ...this.header, ...positions.toStored() };
      positions.isDirty = false;
      await folder
        .save(header, this.window.chunks, this.context.input.context.source.sections?.())
        .catch((error: unknown) => {
          positions.isDirty = true;
          throw error;
        });
      positions.saved = new Coverage(header.read);
    };
    this.saving = this.saving.then(write, write);
    return this.saving;
  }

  acknowledge(isLast: boolean): Promise<void> {
    return this.positions.acknowledge(isLast);
  }
}
