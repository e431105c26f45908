import { Coverage } from '../../records/stream/ranges.js';
import type { Evaluator } from './evaluator.js';
import { Bookmark, type BookmarkParts } from './position-store.js';
import { type Chunk, RecordWindow } from './record-window.js';
import type { WindowFolder, WindowHeader } from './window-folder.js';

export interface WindowParts extends BookmarkParts {
  evaluator: Evaluator;
  /** Absent without a state folder. */
  folder: WindowFolder | undefined;
  onLearned(): void;
}

/** Reads a stream into its window. Each record is scored first. */
export class WindowReader {
  readonly window: RecordWindow;
  readonly bookmark: Bookmark;
  private saving: Promise<void> = Promise.resolve();

  constructor(
    private readonly parts: WindowParts,
    private readonly header: WindowHeader,
    chunks: Chunk[],
  ) {
    const { windowExamples, windowBytes } = parts.intake.parts.config.refit;
    this.window = new RecordWindow(windowExamples, windowBytes, chunks);
    this.bookmark = new Bookmark(parts, header);
  }

  /** Ends with the signal, or with the source. */
  follow(signal: AbortSignal): Promise<void> {
    const { intake, evaluator, onLearned } = this.parts;
    return this.bookmark.follow(this.header.spec, signal, async (batch) => {
      const { reading, kept, scores } = await evaluator.evaluate(batch);
      // The batch's bytes stay as they are until the next one is asked for.
      await intake.settle(batch, reading, scores);
      this.window.add(batch, kept);
      this.bookmark.movePast(batch);
      if (kept.length > 0) onLearned();
    });
  }

  /** Resolves once all that was in the window at the call is durable. */
  save(): Promise<void> {
    const { bookmark } = this;
    const { folder } = this.parts;
    const write = async (): Promise<void> => {
      // A folder that someone has deleted is written again, even if nothing new was read.
      if (!folder || !(bookmark.isDirty || folder.isEmpty)) return;
      const header = { ...this.header, ...bookmark.places() };
      bookmark.isDirty = false;
      await folder.save(header, this.window.chunks).catch((error: unknown) => {
        bookmark.isDirty = true;
        throw error;
      });
      bookmark.settled = new Coverage(header.read);
    };
    this.saving = this.saving.then(write, write);
    return this.saving;
  }

  acknowledge(isLast: boolean): Promise<void> {
    return this.bookmark.acknowledge(isLast);
  }
}
