import { Delivery, Entry, Row, rowWords, STRANGER, Token, tokenWords } from './layout.js';
import type { RatingStore } from './ledger.js';
import type { Order, Purpose, Task } from './messages.js';
import { Owners } from './owners.js';
import { draw, shuffled } from './random.js';
import type { RatingLog } from './rating-log.js';
import { fixedStop } from './router.js';
import type { Site } from './site.js';

/** Of one message. */
const RATINGS = 1 << 17;
const ROWS = 2048;

/** One rating in 50, but enough to measure the noise and no more, for each worker's own; and never over a tenth. */
const probeShare = (ratingsAWorker: number): number =>
  Math.min(0.1, Math.max(100, Math.min(1500, ratingsAWorker / 50)) / ratingsAWorker);

/** Hands the ledger's users, ratings and items to the workers. Ratings go to the owner of their user. */
export class RatingPartitioner {
  owners!: Owners;
  /** The items that have a token. */
  tokens = 0;
  private users = 0;
  private readonly workers: number;

  constructor(
    private readonly site: Site,
    private readonly ledger: RatingStore,
    private readonly task: Task,
  ) {
    this.workers = site.homes.length;
  }

  /** Deals all that has been accepted. In `test`, the item after the last stands for those that are unknown. */
  async dealAll(test?: RatingLog): Promise<void> {
    const { ledger, workers } = this;
    const { epochs, seed, l2 } = this.task;
    const { log, passes } = ledger;
    const users = ledger.users.size;
    const items = ledger.items.size;
    const { kept, dropped, first } = log;
    // A stream's reader goes on adding to the log meanwhile, and may move it.
    const view = { ...log } as RatingLog;
    const { isLatest, userCounts, itemCounts } = log.latest(users, items);
    this.owners = new Owners(workers, userCounts);
    await this.announce();
    await this.dealUsers(userCounts);
    for (let worker = 0; worker < workers; worker++) {
      const counts = new Int32Array(items);
      for (let at = first; at < first + kept; at++)
        if (this.owners.workers[view.users[at]] === worker) counts[view.items[at]] += isLatest[at - first];
      await this.order(worker, { kind: 'reserve', counts });
    }
    const hasProbes = epochs && l2 === undefined && epochs.done + 1 < epochs.release;
    const share = hasProbes ? probeShare(kept / workers) : 0;
    const isProbe = (at: number): boolean => draw(~seed, at + dropped) < share;
    const updatesOf = (at: number): number =>
      epochs ? epochs.done : Math.max(0, Math.min(1e9, passes - view.born[at]));
    const end = first + kept;
    await this.dealRatings('kept', view, first, end, (at) =>
      isLatest[at - first] && !isProbe(at) ? updatesOf(at) : -1,
    );
    if (hasProbes) await this.dealRatings('probe', view, first, end, (at) => (isProbe(at) ? 0 : -1));
    if (test) await this.dealRatings('test', test, 0, test.end, () => 0);
    await this.dealTokens(epochs?.tokens ?? items, itemCounts);
  }

  /** Deals the next of the waiting ratings, with the users and items that are new in them. */
  async dealFresh(count: number): Promise<void> {
    const view = { ...this.ledger.log } as RatingLog;
    const end = view.accepted + count;
    let items = this.tokens;
    for (let at = view.accepted; at < end; at++) {
      this.owners.note(view.users[at]);
      items = Math.max(items, view.items[at] + 1);
    }
    await this.dealUsers();
    await this.dealRatings('fresh', view, view.accepted, end, () => 0);
    await this.dealTokens(items);
  }

  /** Tells every worker what the kept ratings are like now. */
  async announce(): Promise<void> {
    const outline = this.ledger.outline();
    await Promise.all(this.site.homes.map((_, worker) => this.order(worker, { kind: 'outline', outline })));
  }

  private order(worker: number, order: Order): Promise<void> {
    return this.site.send(this.site.homes[worker], { kind: 'order', worker, order });
  }

  private async dealUsers(counts?: Int32Array): Promise<void> {
    const width = rowWords(this.task.rank);
    while (this.users < this.owners.size) {
      const byWorker = this.site.homes.map((): number[] => []);
      for (const end = Math.min(this.owners.size, this.users + ROWS); this.users < end; this.users++)
        byWorker[this.owners.workers[this.users]].push(this.users);
      const deal = (users: number[], worker: number): unknown => {
        const rows = new Float32Array(users.length * width);
        for (const [at, user] of users.entries()) {
          rows.set(this.ledger.users.row(user), at * width);
          rows[at * width + Row.count] = counts?.[user] ?? 0;
        }
        return users.length > 0 && this.order(worker, { kind: 'users', users: Int32Array.from(users), rows });
      };
      await Promise.all(byWorker.map(deal));
    }
  }

  /** `updatesOf` gives a rating's earlier updates, or -1 to leave it out. */
  private async dealRatings(
    purpose: Purpose,
    { users, items, values, dropped }: RatingLog,
    first: number,
    end: number,
    updatesOf: (at: number) => number,
  ): Promise<void> {
    const bits = new Int32Array(values.buffer);
    const ownerOf = (at: number): number =>
      users[at] === STRANGER ? items[at] % this.workers : this.owners.workers[users[at]];
    for (let from = first; from < end; from += RATINGS) {
      const to = Math.min(end, from + RATINGS);
      const used = new Int32Array(this.workers);
      for (let at = from; at < to; at++) used[ownerOf(at)] += Delivery.words;
      const parcels = Array.from(used, (words) => new Int32Array(words));
      used.fill(0);
      for (let at = from; at < to; at++) {
        const updates = updatesOf(at);
        if (updates < 0) continue;
        const owner = ownerOf(at);
        const parcel = parcels[owner];
        const place = used[owner];
        parcel[place + Entry.user] = users[at];
        parcel[place + Entry.value] = bits[at];
        parcel[place + Entry.updates] = updates;
        parcel[place + Entry.sequence] = dropped + at;
        parcel[place + Delivery.item] = items[at];
        used[owner] += Delivery.words;
      }
      const deal = (parcel: Int32Array, worker: number): unknown =>
        used[worker] > 0 && this.order(worker, { kind: 'ratings', purpose, deliveries: parcel.slice(0, used[worker]) });
      await Promise.all(parcels.map(deal));
    }
  }

  /** Makes the tokens of the items up to `end`, in a random order. */
  private async dealTokens(end: number, counts?: Int32Array): Promise<void> {
    const { workers, ledger } = this;
    const { rank, seed, epochs } = this.task;
    const width = tokenWords(rank);
    const hops = (epochs?.done ?? 0) * workers;
    const items = shuffled(this.tokens, end, seed);
    this.tokens = end;
    for (let from = 0; from < items.length; from += ROWS) {
      const some = items.subarray(from, from + ROWS);
      const words = new Int32Array(some.length * width);
      const floats = new Float32Array(words.buffer);
      const places = Array.from(some, (item, at) => {
        const token = at * width;
        words[token + Token.item] = item;
        words[token + Token.hops] = hops;
        words[token + Token.to] = words[token + Token.from] =
          fixedStop(item, hops, workers, (epochs?.all ?? Infinity) * workers) ?? item % workers;
        if (item < ledger.items.size) floats.set(ledger.items.row(item), token + Token.row);
        floats[token + Token.row + Row.count] = counts?.[item] ?? 0;
        return token;
      });
      await this.site.post(words, places);
    }
  }
}
