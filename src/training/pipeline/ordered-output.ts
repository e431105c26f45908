import { openForWriting } from '../../base/storage/files.js';
import type { WritableFile } from '../../base/storage/storage.js';
import { Notifier } from '../../base/waiting.js';

/** Writes each batch's text in sequence order, although batches finish in any order. */
export class OrderedOutput {
  private next = 0;
  private readonly turns = new Notifier();

  private constructor(private readonly file: WritableFile) {}

  static async open(path: string): Promise<OrderedOutput> {
    return new OrderedOutput(await openForWriting(path));
  }

  get isEmpty(): boolean {
    return this.next === 0;
  }

  /**
   * Resolves once the text is written. The batch keeps its credit until then, which bounds the text that waits here.
   */
  async write(text: string, sequence: number): Promise<void> {
    while (this.next !== sequence) await this.turns.changed();
    try {
      if (text) await this.file.write(Buffer.from(text));
    } finally {
      this.next++;
      this.turns.notify();
    }
  }

  /** Call this after the last batch. */
  finish(): Promise<void> {
    return this.file.finish();
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
