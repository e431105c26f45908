import { deserialize, serialize } from 'node:v8';
import { grown } from '../../../base/bytes.js';
import { fromPortable } from '../../../base/errors.js';
import { Notifier, sleep, unlessAborted } from '../../../base/waiting.js';
import type { Peers } from '../../../runtime/peers/peers.js';
import type { ThreadCalls } from '../../../runtime/threads.js';
import { WorkerGroup } from '../../../runtime/worker-group.js';
import type { ParentCalls, WorkerCalls } from '../thread.js';
import { createMemory, Heap } from './heap.js';
import { Token, tokenWords } from './layout.js';
import type { Ending, Message, Task } from './messages.js';
import { TokenQueue } from './token-queue.js';
import { pack } from './worker.js';

const LEAD = 0;
/** Of the tokens in one message to another process. */
const BATCH_WORDS = 1 << 15;
const IDLE_MS = 1;

export interface SiteOptions {
  peers: Peers;
  /** How many workers each process has. */
  workers: number[];
  memoryLimit: number;
  /** Lets a test step the workers itself, instead of running them as threads. */
  startWorkers?(count: number, parent: ParentCalls): WorkerGroup<WorkerCalls>;
}

/** One process's part of a run: its workers, the memory that they share, and the tokens that come and go. */
export class Site {
  /** The process of each worker. */
  readonly homes: number[];
  /** Set by the lead, to hear what is sent to it. */
  hear: (message: Message) => void = () => {};
  ending: Ending | undefined;
  private readonly over = new AbortController();
  private readonly change = new Notifier();
  private readonly group: WorkerGroup<WorkerCalls>;
  private readonly firstLocal: number;
  private heap!: Heap;
  private width = 0;
  /** Where each item's token lies while it is in this process. */
  private places = new Int32Array(0);
  private queues: TokenQueue[] = [];
  private isRunning = false;
  private posting: Promise<void> | undefined;
  private markers = 0;

  constructor(private readonly options: SiteOptions) {
    const { peers, workers, startWorkers } = options;
    this.homes = workers.flatMap((count, peer) => Array(count).fill(peer));
    this.firstLocal = this.homes.indexOf(peers.index);
    const parent: ParentCalls = {
      report: (report) => this.send(LEAD, { kind: 'report', report }).catch(this.fail),
      fail: (error) => this.fail(fromPortable(error)),
    };
    const count = workers[peers.index];
    this.group = startWorkers?.(count, parent) ?? new WorkerGroup('nomad', count, parent);
    this.group.failed.addEventListener('abort', () => this.fail(this.group.failed.reason));
    for (const peer of this.others()) this.listen(peer).catch(this.fail);
  }

  /** Whether a peer is lost or a worker has failed. */
  get isBroken(): boolean {
    return this.over.signal.aborted;
  }

  /** Throws once it is broken. */
  async until(isTrue: () => unknown, signal?: AbortSignal): Promise<void> {
    while (!isTrue() && !signal?.aborted) {
      this.over.signal.throwIfAborted();
      await (signal ? unlessAborted(this.change.changed(), signal) : this.change.changed());
    }
  }

  async send(to: number, message: Message): Promise<void> {
    const { peers } = this.options;
    this.over.signal.throwIfAborted();
    await (to === peers.index ? this.handle(message) : peers.send(to, serialize(message)));
  }

  async broadcast(message: Message): Promise<void> {
    await Promise.all(this.options.workers.map((_, peer) => this.send(peer, message)));
  }

  /** Sends tokens, which lie end to end, to the processes of the workers that they name. */
  async post(words: Int32Array, tokens: number[]): Promise<void> {
    const byPeer = this.options.workers.map((): number[] => []);
    for (const token of tokens) byPeer[this.homes[words[token + Token.to]]].push(token);
    const batches = byPeer.map((some) => pack(words, some, this.width));
    await Promise.all(batches.map((batch, peer) => batch.length && this.send(peer, { kind: 'tokens', tokens: batch })));
  }

  /** With an ending, the others are told that the run is over. Without, they take this process for lost. */
  async close(error?: unknown): Promise<void> {
    const { peers } = this.options;
    const { ending } = this;
    this.fail(error ?? new Error('The run is over'));
    const farewell = serialize({ kind: 'end', ending });
    if (ending) await Promise.allSettled(this.others().map((peer) => peers.send(peer, farewell)));
    await Promise.allSettled([this.group.close(), peers.close(ending ? undefined : error)]);
  }

  private readonly fail = (error: unknown): void => {
    this.isRunning = false;
    this.over.abort(error);
    this.change.notify();
  };

  private others(): number[] {
    return [...this.options.workers.keys()].filter((peer) => peer !== this.options.peers.index);
  }

  private async listen(peer: number): Promise<void> {
    for (;;) {
      const message: Message = deserialize(await this.options.peers.receive(peer));
      if (!this.isBroken) await this.handle(message);
      if (message.kind === 'end') return;
    }
  }

  private async handle(message: Message): Promise<void> {
    if (message.kind === 'tokens') return this.receive(message.tokens);
    if (message.kind === 'start') await this.start(message.task);
    else if (message.kind === 'order')
      await this.group.workers[message.worker - this.firstLocal].call('obey', message.order);
    else if (message.kind === 'ping') await this.send(LEAD, { kind: 'done' });
    else if (message.kind === 'run') await this.run();
    // Markers come by the same way as this, so it is not waited for.
    else if (message.kind === 'halt') this.halt(message.wantsHoldings).catch(this.fail);
    else if (message.kind === 'marker') this.markers++;
    else if (message.kind === 'end') this.ending = message.ending;
    else this.hear(message);
    this.change.notify();
  }

  private async start(task: Task): Promise<void> {
    const { firstLocal } = this;
    const threads = this.group.workers;
    const memory = createMemory(this.options.memoryLimit);
    this.heap = new Heap(memory);
    this.width = tokenWords(task.rank);
    this.places = new Int32Array(0);
    this.queues = Array.from({ length: threads.length + 1 }, (_, index) => new TokenQueue(this.heap.words, index));
    const shared = { workers: this.homes.length, firstLocal, locals: threads.length };
    await Promise.all(
      threads.map((thread, index) =>
        thread.call('open', { memory, task, seat: { ...shared, worker: firstLocal + index } }),
      ),
    );
  }

  private receive(tokens: Int32Array): void {
    const { width, heap } = this;
    const { words } = heap;
    for (let from = 0; from < tokens.length; from += width) {
      const item = tokens[from + Token.item];
      if (item >= this.places.length) this.places = grown(this.places, item + 1);
      this.places[item] ||= heap.allocate(width);
      const place = this.places[item];
      for (let word = 0; word < width; word++) words[place + word] = tokens[from + word];
      this.queues[tokens[from + Token.to] - this.firstLocal].stage(place);
    }
    for (const queue of this.queues) queue.flush();
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    const post = async (): Promise<void> => {
      while (this.isRunning) if (!(await this.postOutgoing())) await sleep(IDLE_MS);
    };
    if (this.options.peers.count > 1) this.posting = post().catch(this.fail);
    await Promise.all(this.group.workers.map((thread) => thread.call('run', undefined)));
  }

  /** Sends one batch, and gives false if none was waiting. */
  private async postOutgoing(): Promise<boolean> {
    const outgoing = this.queues[this.group.workers.length];
    outgoing.gather();
    const count = Math.min(outgoing.length, Math.ceil(BATCH_WORDS / this.width));
    await this.post(
      this.heap.words,
      Array.from({ length: count }, () => outgoing.take()),
    );
    return count > 0;
  }

  /** Once a marker has come from every other process, no token is on its way here, so each lies in exactly one queue. */
  private async halt(wantsHoldings: boolean): Promise<void> {
    const others = this.others();
    this.isRunning = false;
    await Promise.all([this.posting, ...this.group.workers.map((thread) => thread.call('halt', undefined))]);
    while (await this.postOutgoing());
    await Promise.all(others.map((peer) => this.send(peer, { kind: 'marker' })));
    await this.until(() => this.markers >= others.length);
    this.markers -= others.length;
    const surrender = async (thread: ThreadCalls<WorkerCalls>): Promise<void> => {
      const holding = await thread.call('holding', undefined);
      await this.send(LEAD, { kind: 'holding', holding });
    };
    if (wantsHoldings) await Promise.all(this.group.workers.map(surrender));
    await this.send(LEAD, { kind: 'done' });
  }
}
