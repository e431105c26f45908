import { Heap, kernelOn, type SharedMemory } from './heap.js';
import { rowWords, Token, tokenWords } from './layout.js';
import type { Holding, Order, Report, Seat, Task } from './messages.js';
import { Router } from './router.js';
import { Share } from './share.js';
import { MOST_VISITS } from './sweep.js';
import { TokenQueue } from './token-queue.js';

/** Tokens are handed on together, after about this much work. */
const UPDATES_A_STEP = 1024;
const VISITS_A_STEP = 32;
/** A sweep gains little from more than this. */
const UPDATES_A_USER = 8;
/** A sweep holds at most this part of a worker's even share of the tokens, so that the others have work meanwhile. */
const HELD_SHARE = 0.25;
/** A stream's count of hops starts again before it would overflow. */
const MOST_HOPS = 2 ** 30;

export interface Opening {
  memory: SharedMemory;
  task: Task;
  seat: Seat;
}

/** Copies of tokens or rows, end to end. */
export function pack(words: Int32Array, places: number[], width: number): Int32Array {
  const packed = new Int32Array(places.length * width);
  for (let at = 0, to = 0; at < places.length; at++)
    for (let word = places[at], end = word + width; word < end; ) packed[to++] = words[word++];
  return packed;
}

/** Takes tokens from its queue, has each visit its ratings, and passes it on. It waits for no other worker. */
export class NomadWorker {
  private readonly heap: Heap;
  private readonly share: Share;
  private readonly router: Router;
  /** One for each worker of this process, and then the one that leads to other processes. */
  private readonly queues: TokenQueue[];
  readonly own: TokenQueue;
  private readonly task: Task;
  private readonly seat: Seat;
  private readonly lastHop: number;
  private readonly mostHeld: number;
  /** Tokens that have made their last hop. */
  private readonly resting: number[] = [];
  private readonly trace: number[] = [];
  private visits = 0;

  constructor({ memory, task, seat }: Opening) {
    this.task = task;
    this.seat = seat;
    this.heap = new Heap(memory);
    this.share = new Share(this.heap, kernelOn(memory), task);
    this.lastHop = (task.epochs?.all ?? Infinity) * seat.workers;
    this.mostHeld = Math.min(MOST_VISITS, Math.ceil((HELD_SHARE * (task.epochs?.tokens ?? 0)) / seat.workers));
    this.router = new Router(seat, this.lastHop, task.seed);
    this.queues = Array.from({ length: seat.locals + 1 }, (_, index) => new TokenQueue(this.heap.words, index));
    this.own = this.queues[seat.worker - seat.firstLocal];
  }

  obey(order: Order): void {
    this.share.obey(order);
  }

  private readonly hear = (token: number): void => {
    const { words } = this.heap;
    this.router.heard(words[token + Token.from], words[token + Token.queue]);
  };

  /** Some microseconds of work, or one sweep. It gives false if there was none. */
  step(): boolean {
    const { own, share, router, seat, queues } = this;
    const { words } = this.heap;
    own.gather(this.hear);
    if (own.length === 0) return false;
    router.heard(seat.worker, own.length);
    const penalty = Math.fround(share.penalty);
    const due = share.updates + (share.sweeps ? UPDATES_A_USER * share.users.length : UPDATES_A_STEP);
    const most = Math.min(own.length, share.sweeps ? this.mostHeld : VISITS_A_STEP);
    for (let taken = 0; taken < most && share.updates < due; taken++) {
      const token = own.take();
      const item = words[token + Token.item];
      let hops = words[token + Token.hops];
      if (this.task.isTraced) this.trace.push(item, hops);
      share.visit(item, token + Token.row, Math.floor(hops / seat.workers) + 1, penalty);
      this.visits++;
      if (++hops > MOST_HOPS) hops %= 2 * seat.workers;
      words[token + Token.hops] = hops;
      if (hops >= this.lastHop) {
        this.resting.push(token);
        continue;
      }
      const to = router.choose(item, hops);
      words[token + Token.to] = to;
      words[token + Token.from] = seat.worker;
      words[token + Token.queue] = own.length;
      const local = to - seat.firstLocal;
      queues[local >= 0 && local < seat.locals ? local : seat.locals].stage(token);
    }
    // Staged tokens are still this worker's own.
    share.finishVisits(penalty);
    for (const queue of queues) queue.flush();
    return true;
  }

  /** Undefined if nothing has happened since the last. */
  report(): Report | undefined {
    const { share, visits } = this;
    if (visits === 0) return undefined;
    const { updates, noise } = share;
    this.visits = share.updates = 0;
    const scores = Float32Array.from(share.scores.splice(0));
    const epochs = share.epochs?.takeClosed() ?? [];
    return { worker: this.seat.worker, visits, updates, noise: noise.noise, scores, epochs };
  }

  holding(): Holding {
    const { share, trace, task } = this;
    const { words } = this.heap;
    const places = share.users.map((user) => share.rows[user]);
    return {
      tokens: pack(words, this.resting.concat(this.own.list()), tokenWords(task.rank)),
      users: Int32Array.from(share.users),
      rows: new Float32Array(pack(words, places, rowWords(task.rank)).buffer),
      trace,
    };
  }
}
