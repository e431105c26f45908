import { instantiateKernel, SharedHeap, type SharedMemory } from './heap.js';
import { rowWords, Token, tokenWords } from './layout.js';
import type { NomadTask, WorkerInput, WorkerPlacement, WorkerReport, WorkerSnapshot } from './messages.js';
import { TokenRouter } from './router.js';
import { MAX_SWEEP_VISITS } from './sweep.js';
import { TokenQueue } from './token-queue.js';
import { WorkerPartition } from './worker-partition.js';

/** Tokens are passed on in batches, after about this much work. */
const UPDATES_PER_STEP = 1024;
const VISITS_PER_STEP = 32;
/** A sweep gains little from more updates than this for each user. */
const UPDATES_PER_USER = 8;
/** A sweep holds at most this fraction of one worker's even share of the tokens, so that the other workers stay busy. */
const MAX_HELD_FRACTION = 0.25;
/** On a stream, a token's hop count wraps around here, before it can overflow. */
const MAX_HOPS = 2 ** 30;

export interface NomadWorkerOptions {
  memory: SharedMemory;
  task: NomadTask;
  placement: WorkerPlacement;
}

/** Concatenates copies of the tokens or rows at these addresses. */
export function pack(words: Int32Array, addresses: number[], width: number): Int32Array {
  const packed = new Int32Array(addresses.length * width);
  for (let at = 0, to = 0; at < addresses.length; at++)
    for (let word = addresses[at], end = word + width; word < end; ) packed[to++] = words[word++];
  return packed;
}

/** Takes tokens from its queue, updates each from the local ratings, and passes it on. It never waits for another worker. */
export class NomadWorker {
  private readonly heap: SharedHeap;
  private readonly partition: WorkerPartition;
  private readonly router: TokenRouter;
  /** One queue for each worker of this process, and a last one for tokens bound for other processes. */
  private readonly queues: TokenQueue[];
  readonly inbox: TokenQueue;
  private readonly task: NomadTask;
  private readonly placement: WorkerPlacement;
  private readonly lastHop: number;
  private readonly maxHeld: number;
  /** Tokens that have made their last hop. */
  private readonly finished: number[] = [];
  private readonly trace: number[] = [];
  private visits = 0;

  constructor({ memory, task, placement }: NomadWorkerOptions) {
    this.task = task;
    this.placement = placement;
    this.heap = new SharedHeap(memory);
    this.partition = new WorkerPartition(this.heap, instantiateKernel(memory), task);
    this.lastHop = (task.epochs?.all ?? Infinity) * placement.workers;
    this.maxHeld = Math.min(
      MAX_SWEEP_VISITS,
      Math.ceil((MAX_HELD_FRACTION * (task.epochs?.tokens ?? 0)) / placement.workers),
    );
    this.router = new TokenRouter(placement, this.lastHop, task.seed);
    this.queues = Array.from({ length: placement.locals + 1 }, (_, index) => new TokenQueue(this.heap.words, index));
    this.inbox = this.queues[placement.worker - placement.firstLocal];
  }

  apply(input: WorkerInput): void {
    this.partition.apply(input);
  }

  private readonly noteQueueLength = (token: number): void => {
    const { words } = this.heap;
    this.router.setQueueLength(words[token + Token.from], words[token + Token.queue]);
  };

  /** Does a few microseconds of work, or one sweep. Returns false if the queue was empty. */
  step(): boolean {
    const { inbox, partition, router, placement, queues } = this;
    const { words } = this.heap;
    inbox.collect(this.noteQueueLength);
    if (inbox.length === 0) return false;
    router.setQueueLength(placement.worker, inbox.length);
    const penalty = Math.fround(partition.penalty);
    const due = partition.updates + (partition.sweeps ? UPDATES_PER_USER * partition.users.length : UPDATES_PER_STEP);
    const maxVisits = Math.min(inbox.length, partition.sweeps ? this.maxHeld : VISITS_PER_STEP);
    for (let taken = 0; taken < maxVisits && partition.updates < due; taken++) {
      const token = inbox.take();
      const item = words[token + Token.item];
      let hops = words[token + Token.hops];
      if (this.task.isTraced) this.trace.push(item, hops);
      partition.visit(item, token + Token.row, Math.floor(hops / placement.workers) + 1, penalty);
      this.visits++;
      hops++;
      if (hops > MAX_HOPS) hops %= 2 * placement.workers;
      words[token + Token.hops] = hops;
      if (hops >= this.lastHop) {
        this.finished.push(token);
        continue;
      }
      const to = router.choose(item, hops);
      words[token + Token.to] = to;
      words[token + Token.from] = placement.worker;
      words[token + Token.queue] = inbox.length;
      const local = to - placement.firstLocal;
      queues[local >= 0 && local < placement.locals ? local : placement.locals].stage(token);
    }
    // Staged tokens still belong to this worker, so their deferred visits can finish before the flush.
    partition.finishVisits(penalty);
    for (const queue of queues) queue.flush();
    return true;
  }

  /** Returns the work done since the last report, or undefined if there was none. */
  report(): WorkerReport | undefined {
    const { partition, visits } = this;
    if (visits === 0) return undefined;
    const { updates, noise } = partition;
    this.visits = 0;
    partition.updates = 0;
    const scores = Float32Array.from(partition.scores.splice(0));
    const epochs = partition.epochs?.takeFinished() ?? [];
    return { worker: this.placement.worker, visits, updates, noise: noise.noise, scores, epochs };
  }

  snapshot(): WorkerSnapshot {
    const { partition, trace, task } = this;
    const { words } = this.heap;
    const addresses = partition.users.map((user) => partition.rows[user]);
    return {
      tokens: pack(words, this.finished.concat(this.inbox.list()), tokenWords(task.rank)),
      users: Int32Array.from(partition.users),
      rows: new Float32Array(pack(words, addresses, rowWords(task.rank)).buffer),
      trace,
    };
  }
}
