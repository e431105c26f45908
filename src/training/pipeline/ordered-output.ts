import { openForWriting } from '../../base/storage/files.js';
import type { WritableFile } from '../../base/storage/storage.js';
import { Notifier } from '../../base/waiting.js';
import { HeldLines } from './held-lines.js';

/** Says where a batch of shuffled rows belongs: `rows` has their numbers in the input, which has `total` rows. */
interface ShuffledBatch {
  partition: string;
  rows: ArrayLike<number>;
  total: number;
}

/** Writes each batch's lines in the order of the input, although batches finish in any order, and rows may be shuffled. */
export class OrderedOutput {
  private next = 0;
  private held: HeldLines | undefined;
  private readonly turns = new Notifier();

  private constructor(private readonly file: WritableFile) {}

  static async open(path: string): Promise<OrderedOutput> {
    return new OrderedOutput(await openForWriting(path));
  }

  get isEmpty(): boolean {
    return this.next === 0;
  }

  /**
   * Takes a line for each record, and drops the empty ones. The batch keeps its credit until this resolves, which bounds
   * the text that waits here.
   */
  async write(text: string, sequence: number, shuffled?: ShuffledBatch): Promise<void> {
    while (this.next !== sequence) await this.turns.changed();
    try {
      if (shuffled?.partition !== this.held?.partition) await this.writeHeld();
      if (shuffled) {
        this.held ??= new HeldLines(shuffled.partition, shuffled.total);
        await this.held.add(text, shuffled.rows);
      } else await this.append(text.replace(/^\n+|(?<=\n)\n+/g, ''));
    } finally {
      this.next++;
      this.turns.notify();
    }
  }

  /** Call this after the last batch. */
  async finish(): Promise<void> {
    await this.writeHeld();
    await this.file.finish();
  }

  async close(): Promise<void> {
    await Promise.all([this.held?.close(), this.file.close()]);
  }

  /** Writes the lines of shuffled rows, which wait for the last of them. */
  private async writeHeld(): Promise<void> {
    if (!this.held) return;
    for await (const text of this.held.inOrder()) await this.append(text);
    await this.held.close();
    this.held = undefined;
  }

  private async append(text: string): Promise<void> {
    if (text) await this.file.write(Buffer.from(text));
  }
}
