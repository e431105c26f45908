import { LINE_WORDS, QUEUES } from './heap.js';
import { Token } from './layout.js';

/**
 * A queue without a lock, that any thread adds to and one takes from. Tokens are linked by their places, so nothing is
 * copied and it is never full. The shared word leads to the newest; the taker swaps it for zero and reverses the list.
 */
export class TokenQueue {
  /** Of the tokens that the taker has gathered. */
  length = 0;
  private readonly newest: number;
  private first = 0;
  private last = 0;
  private readonly staged = { newest: 0, oldest: 0 };

  constructor(
    private readonly words: Int32Array,
    index: number,
  ) {
    this.newest = QUEUES + LINE_WORDS * index;
  }

  /** The token stays with this thread until `flush`. */
  stage(token: number): void {
    const { staged } = this;
    this.words[token + Token.next] = staged.newest;
    staged.newest = token;
    staged.oldest ||= token;
  }

  flush(): void {
    const { words, staged, newest } = this;
    if (staged.newest === 0) return;
    let before: number;
    do {
      before = Atomics.load(words, newest);
      words[staged.oldest + Token.next] = before;
    } while (Atomics.compareExchange(words, newest, before, staged.newest) !== before);
    staged.newest = staged.oldest = 0;
    if (before === 0) Atomics.notify(words, newest);
  }

  /** Moves what has arrived to the end of the taker's own list, and shows it each token. */
  gather(see?: (token: number) => void): void {
    const { words } = this;
    const newest = Atomics.exchange(words, this.newest, 0);
    if (newest === 0) return;
    let oldest = 0;
    for (let token = newest; token !== 0; this.length++) {
      const older = words[token + Token.next];
      words[token + Token.next] = oldest;
      oldest = token;
      token = older;
    }
    if (see) for (let token = oldest; token !== 0; token = words[token + Token.next]) see(token);
    if (this.first === 0) this.first = oldest;
    else words[this.last + Token.next] = oldest;
    this.last = newest;
  }

  /** The oldest token that has been gathered. `length` must be above 0. */
  take(): number {
    const token = this.first;
    this.first = this.words[token + Token.next];
    this.length--;
    return token;
  }

  /** All that it holds, which stay in it. */
  list(): number[] {
    this.gather();
    const tokens: number[] = [];
    for (let token = this.first; token !== 0; token = this.words[token + Token.next]) tokens.push(token);
    return tokens;
  }

  /** Blocks the thread until something arrives. */
  wait(milliseconds: number): void {
    Atomics.wait(this.words, this.newest, 0, milliseconds);
  }
}
