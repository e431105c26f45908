import { rowWords, Token, tokenWords } from './layout.js';
import type { NomadTask, PeerMessage, WorkerReport, WorkerSnapshot } from './messages.js';
import type { PeerNode } from './peer-node.js';
import type { RatingLog } from './rating-log.js';
import { RatingPartitioner } from './rating-partitioner.js';
import type { RatingStore } from './rating-store.js';

/** The leader's control over the workers of all processes. Calls must not overlap. */
export class Coordinator {
  readonly partitioner: RatingPartitioner;
  /** The number of token visits that each worker has made. */
  readonly visits: number[];
  updates = 0;
  /** The passes made over the whole window, according to the workers' reports so far. */
  passes: number;
  isRunning = false;
  private readonly noises: number[];
  private snapshots: WorkerSnapshot[] = [];
  private answers = 0;

  constructor(
    readonly node: PeerNode,
    private readonly store: RatingStore,
    private readonly task: NomadTask,
    private readonly onReport: (report: WorkerReport) => void,
  ) {
    this.partitioner = new RatingPartitioner(node, store, task);
    this.visits = node.peerOfWorker.map(() => 0);
    this.noises = node.peerOfWorker.map(() => task.noise);
    this.passes = store.passes;
    node.onMessage = (message) => this.onMessage(message);
  }

  /** Sends every worker its users, ratings and first tokens. */
  async start(test?: RatingLog): Promise<void> {
    await this.node.broadcast({ kind: 'start', task: this.task });
    await this.partitioner.sendAll(test);
    // Wait for every process to be ready, before any worker passes a token on.
    await this.broadcastAndWait({ kind: 'ping' });
  }

  async run(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    await this.node.broadcast({ kind: 'run' });
  }

  async pause(wantsSnapshots = false): Promise<void> {
    this.isRunning = false;
    await this.broadcastAndWait({ kind: 'halt', wantsHoldings: wantsSnapshots });
  }

  /** Pauses the workers, and copies every user's and item's row into the store. */
  async gather(): Promise<WorkerSnapshot[]> {
    const { store, partitioner } = this;
    const width = rowWords(this.task.rank);
    const tokenWidth = tokenWords(this.task.rank);
    await this.pause(true);
    const snapshots = this.snapshots.splice(0);
    const copies = new Int32Array(partitioner.tokens);
    for (const { tokens } of snapshots)
      for (let at = 0; at < tokens.length; at += tokenWidth) copies[tokens[at + Token.item]]++;
    const miscounted = copies.findIndex((count) => count !== 1);
    if (miscounted >= 0) throw new Error(`Token ${miscounted} was found ${copies[miscounted]} times`);
    for (const { tokens, users, rows } of snapshots) {
      const floats = new Float32Array(tokens.buffer, tokens.byteOffset, tokens.length);
      for (let at = 0; at < tokens.length; at += tokenWidth) {
        const item = tokens[at + Token.item];
        if (item < store.items.size) store.items.row(item).set(floats.subarray(at + Token.row, at + tokenWidth));
      }
      for (const [at, user] of users.entries()) store.users.row(user).set(rows.subarray(at * width, (at + 1) * width));
    }
    store.passes = this.passes;
    store.noise = this.noises.reduce((sum, noise) => sum + noise) / this.noises.length;
    partitioner.owners.recount(store.users.counts);
    return snapshots;
  }

  /** Broadcasts a message, and waits until every process has answered `done`. */
  private async broadcastAndWait(message: PeerMessage): Promise<void> {
    const processes = new Set(this.node.peerOfWorker).size;
    this.answers = 0;
    await this.node.broadcast(message);
    await this.node.until(() => this.answers === processes);
  }

  private onMessage(message: PeerMessage): void {
    if (message.kind === 'done') this.answers++;
    if (message.kind === 'holding') this.snapshots.push(message.holding);
    if (message.kind !== 'report') return;
    const { worker, visits, updates, noise } = message.report;
    this.visits[worker] += visits;
    this.noises[worker] = noise;
    this.updates += updates;
    this.passes += visits / (this.partitioner.tokens * this.visits.length);
    this.onReport(message.report);
  }
}
