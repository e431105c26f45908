import { tmpdir } from 'node:os';
import { Buckets } from '../../base/buckets.js';

const BUCKETS = 1024;
const PURPOSE = { subject: 'predictions', remedy: 'Check its free space, or name another folder in TMPDIR' };

/** Takes the lines of shuffled rows in any order, and gives them back in the order of the input. */
export class HeldLines {
  private readonly buckets = new Buckets(tmpdir(), PURPOSE);
  private readonly rowsPerBucket: number;

  constructor(
    readonly partition: string,
    rows: number,
  ) {
    this.rowsPerBucket = Math.ceil(rows / BUCKETS);
  }

  /** `rows` has the number in the input of each line's row. Empty lines are dropped. */
  async add(text: string, rows: ArrayLike<number>): Promise<void> {
    for (const [index, line] of text.split('\n').entries()) {
      if (line === '') continue;
      const bucket = Math.floor(rows[index] / this.rowsPerBucket);
      this.buckets.append(bucket, Buffer.from(`${rows[index] % this.rowsPerBucket} ${line}\n`));
    }
    await this.buckets.flush();
  }

  async *inOrder(): AsyncIterable<string> {
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      const lines = new Array<string>(this.rowsPerBucket);
      for (const entry of (await this.buckets.read(bucket)).toString().split('\n')) {
        const space = entry.indexOf(' ');
        if (space > 0) lines[Number(entry.slice(0, space))] = `${entry.slice(space + 1)}\n`;
      }
      yield lines.join('');
    }
  }

  close(): Promise<void> {
    return this.buckets.close();
  }
}
