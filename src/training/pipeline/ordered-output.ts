import { type FileHandle, open } from 'node:fs/promises';
import { failure, messageOf, usageError } from '../../base/errors.js';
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

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
  ) {}

  static async open(path: string): Promise<OrderedOutput> {
    try {
      return new OrderedOutput(path, await open(path, 'w'));
    } catch (error) {
      throw usageError(`Cannot write ${path}: ${messageOf(error)}. Check its folder.`, error);
    }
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
      if (shuffled?.partition !== this.held?.partition) await this.finish();
      if (shuffled) {
        this.held ??= new HeldLines(shuffled.partition, shuffled.total);
        await this.held.add(text, shuffled.rows);
      } else await this.append(text.replace(/^\n+|(?<=\n)\n+/g, ''));
    } finally {
      this.next++;
      this.turns.notify();
    }
  }

  /** Writes the lines of shuffled rows, which wait for the last of them. */
  async finish(): Promise<void> {
    if (!this.held) return;
    for await (const text of this.held.inOrder()) await this.append(text);
    await this.held.close();
    this.held = undefined;
  }

  async close(): Promise<void> {
    await Promise.all([this.held?.close(), this.file.close()]);
  }

  private async append(text: string): Promise<void> {
    try {
      if (text) await this.file.writeFile(text);
    } catch (error) {
      throw failure(`Cannot write ${this.path}: ${messageOf(error)}. Check the free space.`, error);
    }
  }
}
