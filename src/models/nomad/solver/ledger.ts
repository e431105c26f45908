import { failure } from '../../../base/errors.js';
import type { Records } from '../../../records/parser.js';
import type { ReadCounts } from '../../../training/solvers/data-set.js';
import type { Factors } from '../factors.js';
import type { RatingReader } from '../input/rating-reader.js';
import type { KeptRatings, RatingsCheckpoint } from '../stream/checkpoint.js';
import { rowWords } from './layout.js';
import type { Outline } from './messages.js';
import { RatingLog } from './rating-log.js';
import { FactorTable } from './roster.js';

/** What the lead needs for each rating, with the room to sort and to save them. */
const BYTES_A_RATING = 32;
/** The mean and deviation of a model that is started from count as this many ratings. */
const SEED_WEIGHT = 1000;

export interface LedgerSettings {
  rank: number;
  seed: number;
  hasBias: boolean;
  normalizes: boolean;
  /** Infinity for finite data. */
  window: number;
  memoryLimit: number;
}

/** All that the lead keeps: ids, ratings, and the rows as last gathered. Workers can be started anew from it alone. */
export class RatingStore {
  readonly users: FactorTable;
  readonly items: FactorTable;
  readonly log: RatingLog;
  /** Ratings that have ever been accepted. */
  examples = 0;
  /** Those that the rows have behind them. */
  passes = 0;
  noise = 1;
  private moments = { count: 0, sum: 0, squares: 0, lowest: Infinity, highest: -Infinity };
  private seed = { count: 0, sum: 0, squares: 0, lowest: Infinity, highest: -Infinity };
  /** Sums are of the distance from this, so that a large mean costs no precision. */
  private origin: number | undefined;

  constructor(readonly settings: LedgerSettings) {
    this.users = new FactorTable(settings.rank, 2 * settings.seed);
    this.items = new FactorTable(settings.rank, 2 * settings.seed + 1);
    this.log = new RatingLog(Number.isFinite(settings.window));
  }

  /** Adds the ratings of some records to those that wait. */
  read(reader: RatingReader, records: Records): ReadCounts {
    const { users, items, log, settings } = this;
    const { user, item } = reader;
    let examples = 0;
    const { rejected, filtered } = reader.read(records, () => {
      log.add(users.add(user.data, 0, user.length), items.add(item.data, 0, item.length), reader.value);
      examples++;
    });
    const ids = users.size + items.size;
    const idBytes = users.ids.bytes.length + items.ids.bytes.length;
    const bytes = (log.end - log.first) * BYTES_A_RATING + ids * 8 * rowWords(settings.rank) + idBytes;
    if (bytes > settings.memoryLimit || idBytes >= 2 ** 31)
      throw failure(
        `${log.end - log.first} ratings of ${ids} users and items need more than ${Math.round(settings.memoryLimit / 2 ** 20)} MB. Raise memory.max, or lower model.rank or ratings.window.`,
      );
    return { examples, positives: 0, unlabelled: 0, filtered: filtered.length, rejected };
  }

  /** Counts the next of the waiting ratings as learned, and lets as many leave the window. */
  accept(count: number, passes = 0): void {
    const { users, items, log, moments } = this;
    const end = log.accepted + count;
    log.born.fill(passes, log.accepted, end);
    for (; log.accepted < end; log.accepted++) {
      users.lastSeen[log.users[log.accepted]] = items.lastSeen[log.items[log.accepted]] = ++this.examples;
      this.tally(log.accepted, 1);
    }
    for (; log.kept > this.settings.window; log.first++) this.tally(log.first, -1);
    // What a wild rating leaves of the sums, once it has gone, is rounding.
    if (this.examples % this.settings.window >= count || moments.count === count) return;
    this.moments = { count: 0, sum: 0, squares: 0, lowest: Infinity, highest: -Infinity };
    for (let at = log.first; at < log.accepted; at++) this.measure(log.values[at], 1);
  }

  outline(): Outline {
    const { users, items, log, moments, seed, origin = 0 } = this;
    const { hasBias, normalizes } = this.settings;
    const count = moments.count + seed.count;
    const oldest = (log.dropped + log.first) | 0;
    if (count === 0) return { mean: 0, scale: 1, lowest: 0, highest: 0, perUser: 1, perItem: 1, oldest };
    const shift = (moments.sum + seed.sum) / count;
    const deviation = Math.sqrt(Math.max(0, (moments.squares + seed.squares) / count - shift ** 2));
    const mean = origin + shift;
    const spread = hasBias ? deviation : Math.hypot(mean, deviation);
    return {
      mean: hasBias ? mean : 0,
      scale: normalizes && spread > 1e-20 ? spread : 1,
      lowest: Math.min(moments.lowest, seed.lowest),
      highest: Math.max(moments.highest, seed.highest),
      perUser: log.kept / users.active || 1,
      perItem: log.kept / items.active || 1,
      oldest,
    };
  }

  toFactors(): Factors {
    const { users, items, noise } = this;
    const { mean, scale, lowest, highest } = this.outline();
    const { rated, userCounts, itemCounts } = this.log.latest(users.size, items.size);
    const facts = { rank: this.settings.rank, mean, lowest, highest, scale, noise };
    return { ...facts, users: users.toSide(scale, userCounts), items: items.toSide(scale, itemCounts), rated };
  }

  /** Starts from a model's rows. With no ratings yet, it takes the model's word for what they are like. */
  adopt({ users, items, mean, scale, lowest, highest, noise }: Factors): void {
    if (this.log.kept === 0) {
      this.origin = mean;
      this.seed = { count: SEED_WEIGHT, sum: 0, squares: SEED_WEIGHT * scale ** 2, lowest, highest };
    }
    this.users.adopt(users, this.outline().scale);
    this.items.adopt(items, this.outline().scale);
    this.noise = noise;
  }

  keptRatings(): KeptRatings {
    const { users, items, log, passes } = this;
    return {
      users: log.users.subarray(log.first, log.end),
      items: log.items.subarray(log.first, log.end),
      values: log.values.subarray(log.first, log.end),
      born: log.born.subarray(log.first, log.accepted),
      passes,
      lastSeen: { users: users.lastSeen.slice(0, users.size), items: items.lastSeen.slice(0, items.size) },
    };
  }

  /** The ledger must be empty. */
  restore({ factors, kept, examples }: RatingsCheckpoint): void {
    const { users, items, log } = this;
    users.adopt(factors.users, factors.scale);
    items.adopt(factors.items, factors.scale);
    for (const [at, value] of kept.values.entries()) log.add(kept.users[at], kept.items[at], value);
    this.accept(kept.born.length);
    log.born.set(kept.born);
    users.lastSeen.set(kept.lastSeen.users);
    items.lastSeen.set(kept.lastSeen.items);
    Object.assign(this, { examples, passes: kept.passes, noise: factors.noise });
  }

  /** Whether either side has more than `most` ids that no rating mentions. */
  hasIdle(most: number): boolean {
    return [this.users, this.items].some(({ size, active }) => size - active - this.log.waiting > most);
  }

  /** Ids are numbered anew, so the workers must start again. */
  forgetIdle(keep: number): void {
    const { log } = this;
    log.users = log.users.slice();
    log.items = log.items.slice();
    this.users.forget(keep, log.users.subarray(log.first, log.end));
    this.items.forget(keep, log.items.subarray(log.first, log.end));
  }

  private tally(at: number, change: 1 | -1): void {
    this.users.count(this.log.users[at], change);
    this.items.count(this.log.items[at], change);
    this.measure(this.log.values[at], change);
  }

  private measure(value: number, change: 1 | -1): void {
    const { moments } = this;
    this.origin ??= value;
    moments.count += change;
    moments.sum += change * (value - this.origin);
    moments.squares += change * (value - this.origin) ** 2;
    if (value < moments.lowest) moments.lowest = value;
    if (value > moments.highest) moments.highest = value;
  }
}
