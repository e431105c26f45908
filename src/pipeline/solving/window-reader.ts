import { Coverage } from '../../shards/ranges.js';
import { Bookmark, type BookmarkParts } from './bookmark.js';
import type { Evaluator } from './evaluator.js';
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
  private readonly bookmark: Bookmark;
  /** Without state, what had been read before each chunk of the window began. */
  private readonly marks = new Map<number, Coverage>();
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
    const { intake, evaluator, folder, onLearned } = this.parts;
    return this.bookmark.follow(this.header.spec, signal, async (batch) => {
      const { reading, kept, scores } = await evaluator.evaluate(batch);
      // The batch's bytes stay as they are until the next one is asked for.
      await intake.settle(batch, reading, scores);
      this.window.add(batch, kept);
      if (!folder) this.mark();
      this.bookmark.movePast(batch);
      if (kept.length > 0) onLearned();
    });
  }

  /** Resolves once all that was in the window at the call is durable. */
  save(): Promise<void> {
    const { bookmark } = this;
    const { folder } = this.parts;
    const write = async (): Promise<void> => {
      if (!folder || !bookmark.isDirty) return;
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

  private mark(): void {
    const { marks, bookmark } = this;
    const { chunks } = this.window;
    if (chunks.length === 0) return;
    for (const { id } of chunks) if (!marks.has(id)) marks.set(id, new Coverage(bookmark.places().read));
    for (const id of marks.keys()) if (id < chunks[0].id) marks.delete(id);
    bookmark.settled = marks.get(chunks[0].id) as Coverage;
  }
}
