import { LINE_WORDS, QUEUES } from './heap.js';
import { Token } from './layout.js';

/**
 * A lock-free queue with many producers and one consumer. Tokens form a linked list in shared memory, so nothing is
 * copied and the queue is never full. A shared word points to the newest token. The consumer swaps that word for zero,
 * and reverses the list to restore the order of arrival.
 */
export class TokenQueue {
  /** The number of tokens that the consumer has collected and not yet taken. */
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

  /** Prepares to add a token. The token still belongs to this thread until `flush`. */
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
    staged.newest = 0;
    staged.oldest = 0;
    if (before === 0) Atomics.notify(words, newest);
  }

  /** Moves newly arrived tokens to the end of the consumer's private list, and calls `onToken` for each. */
  collect(onToken?: (token: number) => void): void {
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
    if (onToken) for (let token = oldest; token !== 0; token = words[token + Token.next]) onToken(token);
    if (this.first === 0) this.first = oldest;
    else words[this.last + Token.next] = oldest;
    this.last = newest;
  }

  /** Removes and returns the oldest collected token. `length` must be above 0. */
  take(): number {
    const token = this.first;
    this.first = this.words[token + Token.next];
    this.length--;
    return token;
  }

  /** Lists all tokens in the queue, without removing them. */
  list(): number[] {
    this.collect();
    const tokens: number[] = [];
    for (let token = this.first; token !== 0; token = this.words[token + Token.next]) tokens.push(token);
    return tokens;
  }

  /** Blocks the thread until a token arrives or the time is up. */
  wait(milliseconds: number): void {
    Atomics.wait(this.words, this.newest, 0, milliseconds);
  }
}
