import { deserialize, serialize } from 'node:v8';
import { grown } from '../../../base/bytes.js';
import { fromPortable } from '../../../base/errors.js';
import { Notifier, sleep, unlessAborted } from '../../../base/waiting.js';
import type { Peers } from '../../../runtime/peers/peers.js';
import type { ThreadCalls } from '../../../runtime/threads.js';
import { WorkerGroup } from '../../../runtime/worker-group.js';
import type { NomadParentCalls, NomadWorkerCalls } from '../thread.js';
import { createSharedMemory, SharedHeap } from './heap.js';
import { Token, tokenWords } from './layout.js';
import type { NomadTask, PeerMessage, RunEnding } from './messages.js';
import { TokenQueue } from './token-queue.js';
import { pack } from './worker.js';

const LEADER = 0;
/** The approximate size of one message of tokens to another process. */
const BATCH_WORDS = 1 << 15;
const IDLE_MS = 1;

export interface PeerNodeOptions {
  peers: Peers;
  /** The number of workers in each process. */
  workers: number[];
  memoryLimit: number;
  /** Lets a test step the workers itself, instead of running them as threads. */
  startWorkers?(count: number, parent: NomadParentCalls): WorkerGroup<NomadWorkerCalls>;
}

/** One peer's part of a run: its workers, their shared memory, and the messages and tokens that it exchanges. */
export class PeerNode {
  /** The peer that runs each worker. */
  readonly peerOfWorker: number[];
  /** The leader sets this to receive the reports, snapshots and acknowledgements that are sent to it. */
  onMessage: (message: PeerMessage) => void = () => {};
  ending: RunEnding | undefined;
  private readonly failure = new AbortController();
  private readonly change = new Notifier();
  private readonly group: WorkerGroup<NomadWorkerCalls>;
  private readonly firstLocal: number;
  private heap!: SharedHeap;
  private width = 0;
  /** The address in this process of each item's token. It is reused each time that the token returns. */
  private addresses = new Int32Array(0);
  private queues: TokenQueue[] = [];
  private isRunning = false;
  private sending: Promise<void> | undefined;
  private markers = 0;

  constructor(private readonly options: PeerNodeOptions) {
    const { peers, workers, startWorkers } = options;
    this.peerOfWorker = workers.flatMap((count, peer) => Array(count).fill(peer));
    this.firstLocal = this.peerOfWorker.indexOf(peers.index);
    const parent: NomadParentCalls = {
      report: (report) => this.send(LEADER, { kind: 'report', report }).catch(this.fail),
      fail: (error) => this.fail(fromPortable(error)),
    };
    const count = workers[peers.index];
    this.group = startWorkers?.(count, parent) ?? new WorkerGroup('nomad', count, parent);
    this.group.failed.addEventListener('abort', () => this.fail(this.group.failed.reason));
    for (const peer of this.others()) this.listen(peer).catch(this.fail);
  }

  /** Whether a peer is lost or a worker has failed. */
  get isBroken(): boolean {
    return this.failure.signal.aborted;
  }

  /** Waits for a condition or for the signal. Throws if a peer is lost or a worker fails first. */
  async until(isTrue: () => unknown, signal?: AbortSignal): Promise<void> {
    while (!isTrue() && !signal?.aborted) {
      this.failure.signal.throwIfAborted();
      await (signal ? unlessAborted(this.change.changed(), signal) : this.change.changed());
    }
  }

  async send(to: number, message: PeerMessage): Promise<void> {
    const { peers } = this.options;
    this.failure.signal.throwIfAborted();
    await (to === peers.index ? this.handle(message) : peers.send(to, serialize(message)));
  }

  async broadcast(message: PeerMessage): Promise<void> {
    await Promise.all(this.options.workers.map((_, peer) => this.send(peer, message)));
  }

  /** Sends each of the tokens at these addresses in `words` to the process of its destination worker. */
  async sendTokens(words: Int32Array, tokens: number[]): Promise<void> {
    const byPeer = this.options.workers.map((): number[] => []);
    for (const token of tokens) byPeer[this.peerOfWorker[words[token + Token.to]]].push(token);
    const batches = byPeer.map((addressed) => pack(words, addressed, this.width));
    await Promise.all(batches.map((batch, peer) => batch.length && this.send(peer, { kind: 'tokens', tokens: batch })));
  }

  /** If `ending` is set, tells the other peers that the run is over. Otherwise they treat this process as lost. */
  async close(error?: unknown): Promise<void> {
    const { peers } = this.options;
    const { ending } = this;
    this.fail(error ?? new Error('The run is over'));
    const endMessage = serialize({ kind: 'end', ending });
    if (ending) await Promise.allSettled(this.others().map((peer) => peers.send(peer, endMessage)));
    await Promise.allSettled([this.group.close(), peers.close(ending ? undefined : error)]);
  }

  private readonly fail = (error: unknown): void => {
    this.isRunning = false;
    this.failure.abort(error);
    this.change.notify();
  };

  private others(): number[] {
    return [...this.options.workers.keys()].filter((peer) => peer !== this.options.peers.index);
  }

  private async listen(peer: number): Promise<void> {
    for (;;) {
      const message: PeerMessage = deserialize(await this.options.peers.receive(peer));
      if (!this.isBroken) await this.handle(message);
      if (message.kind === 'end') return;
    }
  }

  private async handle(message: PeerMessage): Promise<void> {
    switch (message.kind) {
      case 'tokens':
        return this.receive(message.tokens);
      case 'start':
        await this.start(message.task);
        break;
      case 'order':
        await this.group.workers[message.worker - this.firstLocal].call('apply', message.order);
        break;
      case 'ping':
        await this.send(LEADER, { kind: 'done' });
        break;
      case 'run':
        await this.run();
        break;
      case 'halt':
        // Pausing waits for markers, which arrive through this handler, so awaiting it here would deadlock.
        this.pause(message.wantsHoldings).catch(this.fail);
        break;
      case 'marker':
        this.markers++;
        break;
      case 'end':
        this.ending = message.ending;
        break;
      default:
        this.onMessage(message);
    }
    this.change.notify();
  }

  private async start(task: NomadTask): Promise<void> {
    const { firstLocal } = this;
    const threads = this.group.workers;
    const memory = createSharedMemory(this.options.memoryLimit);
    this.heap = new SharedHeap(memory);
    this.width = tokenWords(task.rank);
    this.addresses = new Int32Array(0);
    this.queues = Array.from({ length: threads.length + 1 }, (_, index) => new TokenQueue(this.heap.words, index));
    const shared = { workers: this.peerOfWorker.length, firstLocal, locals: threads.length };
    await Promise.all(
      threads.map((thread, index) =>
        thread.call('open', { memory, task, placement: { ...shared, worker: firstLocal + index } }),
      ),
    );
  }

  private receive(tokens: Int32Array): void {
    const { width, heap } = this;
    const { words } = heap;
    for (let from = 0; from < tokens.length; from += width) {
      const item = tokens[from + Token.item];
      if (item >= this.addresses.length) this.addresses = grown(this.addresses, item + 1);
      this.addresses[item] ||= heap.allocate(width);
      const address = this.addresses[item];
      for (let word = 0; word < width; word++) words[address + word] = tokens[from + word];
      this.queues[tokens[from + Token.to] - this.firstLocal].stage(address);
    }
    for (const queue of this.queues) queue.flush();
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    const sendWhileRunning = async (): Promise<void> => {
      while (this.isRunning) if (!(await this.sendOutgoing())) await sleep(IDLE_MS);
    };
    if (this.options.peers.count > 1) this.sending = sendWhileRunning().catch(this.fail);
    await Promise.all(this.group.workers.map((thread) => thread.call('run', undefined)));
  }

  /** Sends one batch of tokens to other processes. Returns false if no token was waiting. */
  private async sendOutgoing(): Promise<boolean> {
    const outgoing = this.queues[this.group.workers.length];
    outgoing.collect();
    const count = Math.min(outgoing.length, Math.ceil(BATCH_WORDS / this.width));
    await this.sendTokens(
      this.heap.words,
      Array.from({ length: count }, () => outgoing.take()),
    );
    return count > 0;
  }

  /**
   * Pauses the local workers, and drains the tokens in flight. Once a marker has arrived from every other process, no
   * token is on its way here, so each token is in exactly one queue.
   */
  private async pause(wantsSnapshots: boolean): Promise<void> {
    const others = this.others();
    this.isRunning = false;
    await Promise.all([this.sending, ...this.group.workers.map((thread) => thread.call('pause', undefined))]);
    while (await this.sendOutgoing());
    await Promise.all(others.map((peer) => this.send(peer, { kind: 'marker' })));
    await this.until(() => this.markers >= others.length);
    this.markers -= others.length;
    const sendSnapshot = async (thread: ThreadCalls<NomadWorkerCalls>): Promise<void> => {
      const snapshot = await thread.call('snapshot', undefined);
      await this.send(LEADER, { kind: 'holding', holding: snapshot });
    };
    if (wantsSnapshots) await Promise.all(this.group.workers.map(sendSnapshot));
    await this.send(LEADER, { kind: 'done' });
  }
}
