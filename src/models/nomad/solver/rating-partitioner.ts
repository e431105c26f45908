import { Entry, RatingDelivery, Row, rowWords, Token, tokenWords, UNKNOWN_USER } from './layout.js';
import type { NomadTask, RatingPurpose, WorkerInput } from './messages.js';
import { UserOwners } from './owners.js';
import type { PeerNode } from './peer-node.js';
import { draw, shuffled } from './random.js';
import type { RatingLog } from './rating-log.js';
import type { RatingStore } from './rating-store.js';
import { scheduledWorker } from './router.js';

const RATINGS_PER_MESSAGE = 1 << 17;
const ROWS_PER_MESSAGE = 2048;

/** The fraction of ratings held out as probes: 2%, but from 100 to 1,500 for each worker, and never more than 10%. */
const probeFraction = (ratingsPerWorker: number): number =>
  Math.min(0.1, Math.max(100, Math.min(1500, ratingsPerWorker / 50)) / ratingsPerWorker);

/** Distributes the store's users, ratings and item tokens among the workers. A rating goes to the owner of its user. */
export class RatingPartitioner {
  owners!: UserOwners;
  /** The number of items that have a token. */
  tokens = 0;
  private users = 0;
  private readonly workers: number;

  constructor(
    private readonly node: PeerNode,
    private readonly store: RatingStore,
    private readonly task: NomadTask,
  ) {
    this.workers = node.peerOfWorker.length;
  }

  /** Sends all accepted ratings. In `test`, the item after the last one stands for every unknown item. */
  async sendAll(test?: RatingLog): Promise<void> {
    const { store, workers } = this;
    const { epochs, seed, l2 } = this.task;
    const { log, passes } = store;
    const users = store.users.size;
    const items = store.items.size;
    const { kept, dropped, first } = log;
    // A stream's reader may reallocate the log's arrays during the awaits below, so this keeps the current ones.
    const view = { ...log } as RatingLog;
    const { isLatest, userCounts, itemCounts } = log.latest(users, items);
    this.owners = new UserOwners(workers, userCounts);
    await this.sendStats();
    await this.sendUsers(userCounts);
    for (let worker = 0; worker < workers; worker++) {
      const counts = new Int32Array(items);
      for (let at = first; at < first + kept; at++)
        if (this.owners.workers[view.users[at]] === worker) counts[view.items[at]] += isLatest[at - first];
      await this.sendTo(worker, { kind: 'reserve', counts });
    }
    const hasProbes = epochs && l2 === undefined && epochs.done + 1 < epochs.release;
    const fraction = hasProbes ? probeFraction(kept / workers) : 0;
    const isProbe = (at: number): boolean => draw(~seed, at + dropped) < fraction;
    const updatesOf = (at: number): number =>
      epochs ? epochs.done : Math.max(0, Math.min(1e9, passes - view.born[at]));
    const end = first + kept;
    await this.sendRatings('kept', view, first, end, (at) =>
      isLatest[at - first] && !isProbe(at) ? updatesOf(at) : -1,
    );
    if (hasProbes) await this.sendRatings('probe', view, first, end, (at) => (isProbe(at) ? 0 : -1));
    if (test) await this.sendRatings('test', test, 0, test.end, () => 0);
    await this.sendTokens(epochs?.tokens ?? items, itemCounts);
  }

  /** Sends the next `count` waiting ratings, with any users and items that are new. */
  async sendFresh(count: number): Promise<void> {
    const view = { ...this.store.log } as RatingLog;
    const end = view.accepted + count;
    let items = this.tokens;
    for (let at = view.accepted; at < end; at++) {
      this.owners.addRating(view.users[at]);
      items = Math.max(items, view.items[at] + 1);
    }
    await this.sendUsers();
    await this.sendRatings('fresh', view, view.accepted, end, () => 0);
    await this.sendTokens(items);
  }

  /** Sends the current statistics of the ratings to every worker. */
  async sendStats(): Promise<void> {
    const stats = this.store.stats();
    await Promise.all(
      this.node.peerOfWorker.map((_, worker) => this.sendTo(worker, { kind: 'outline', outline: stats })),
    );
  }

  private sendTo(worker: number, input: WorkerInput): Promise<void> {
    return this.node.send(this.node.peerOfWorker[worker], { kind: 'order', worker, order: input });
  }

  private async sendUsers(counts?: Int32Array): Promise<void> {
    const width = rowWords(this.task.rank);
    while (this.users < this.owners.size) {
      const byWorker = this.node.peerOfWorker.map((): number[] => []);
      for (const end = Math.min(this.owners.size, this.users + ROWS_PER_MESSAGE); this.users < end; this.users++)
        byWorker[this.owners.workers[this.users]].push(this.users);
      const sendPart = (users: number[], worker: number): unknown => {
        const rows = new Float32Array(users.length * width);
        for (const [at, user] of users.entries()) {
          rows.set(this.store.users.row(user), at * width);
          rows[at * width + Row.count] = counts?.[user] ?? 0;
        }
        return users.length > 0 && this.sendTo(worker, { kind: 'users', users: Int32Array.from(users), rows });
      };
      await Promise.all(byWorker.map(sendPart));
    }
  }

  /** `updatesOf` returns a rating's number of earlier updates, or -1 to skip the rating. */
  private async sendRatings(
    purpose: RatingPurpose,
    { users, items, values, dropped }: RatingLog,
    first: number,
    end: number,
    updatesOf: (at: number) => number,
  ): Promise<void> {
    const bits = new Int32Array(values.buffer);
    const ownerOf = (at: number): number =>
      users[at] === UNKNOWN_USER ? items[at] % this.workers : this.owners.workers[users[at]];
    for (let from = first; from < end; from += RATINGS_PER_MESSAGE) {
      const to = Math.min(end, from + RATINGS_PER_MESSAGE);
      const used = new Int32Array(this.workers);
      for (let at = from; at < to; at++) used[ownerOf(at)] += RatingDelivery.words;
      const batches = Array.from(used, (words) => new Int32Array(words));
      used.fill(0);
      for (let at = from; at < to; at++) {
        const updates = updatesOf(at);
        if (updates < 0) continue;
        const owner = ownerOf(at);
        const batch = batches[owner];
        const offset = used[owner];
        batch[offset + Entry.user] = users[at];
        batch[offset + Entry.value] = bits[at];
        batch[offset + Entry.updates] = updates;
        batch[offset + Entry.sequence] = dropped + at;
        batch[offset + RatingDelivery.item] = items[at];
        used[owner] += RatingDelivery.words;
      }
      const sendPart = (batch: Int32Array, worker: number): unknown =>
        used[worker] > 0 && this.sendTo(worker, { kind: 'ratings', purpose, deliveries: batch.slice(0, used[worker]) });
      await Promise.all(batches.map(sendPart));
    }
  }

  /** Creates and sends tokens for the items below `end` that have none, in random order. */
  private async sendTokens(end: number, counts?: Int32Array): Promise<void> {
    const { workers, store } = this;
    const { rank, seed, epochs } = this.task;
    const width = tokenWords(rank);
    const hops = (epochs?.done ?? 0) * workers;
    const items = shuffled(this.tokens, end, seed);
    this.tokens = end;
    for (let from = 0; from < items.length; from += ROWS_PER_MESSAGE) {
      const batchItems = items.subarray(from, from + ROWS_PER_MESSAGE);
      const words = new Int32Array(batchItems.length * width);
      const floats = new Float32Array(words.buffer);
      const addresses = Array.from(batchItems, (item, at) => {
        const token = at * width;
        words[token + Token.item] = item;
        words[token + Token.hops] = hops;
        const worker = scheduledWorker(item, hops, workers, (epochs?.all ?? Infinity) * workers) ?? item % workers;
        words[token + Token.to] = worker;
        words[token + Token.from] = worker;
        if (item < store.items.size) floats.set(store.items.row(item), token + Token.row);
        floats[token + Token.row + Row.count] = counts?.[item] ?? 0;
        return token;
      });
      await this.node.sendTokens(words, addresses);
    }
  }
}
