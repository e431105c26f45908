import { failure } from '../../../base/errors.js';
import type { Records } from '../../../records/parser.js';
import type { ReadCounts } from '../../../training/solvers/data-set.js';
import type { Factors } from '../factors.js';
import type { RatingReader } from '../input/rating-reader.js';
import type { KeptRatings, RatingsCheckpoint } from '../stream/checkpoint.js';
import { FactorTable } from './factor-table.js';
import { rowWords } from './layout.js';
import type { RatingStats } from './messages.js';
import { RatingLog } from './rating-log.js';

/** The leader's memory for each rating, including the space to sort and save the ratings. */
const BYTES_PER_RATING = 32;
/** When training starts from another model, that model's mean and deviation count as this many ratings. */
const PRIOR_WEIGHT = 1000;

const emptyMoments = () => ({ count: 0, sum: 0, squares: 0, lowest: Infinity, highest: -Infinity });

export interface RatingStoreSettings {
  rank: number;
  seed: number;
  hasBias: boolean;
  normalizes: boolean;
  /** Infinity for finite data. */
  window: number;
  memoryLimit: number;
}

/** The leader's state: ids, ratings, and the rows as last gathered. Workers can be restarted from this alone. */
export class RatingStore {
  readonly users: FactorTable;
  readonly items: FactorTable;
  readonly log: RatingLog;
  /** The number of ratings ever accepted. */
  examples = 0;
  /** The passes over the window that the stored rows reflect. */
  passes = 0;
  noise = 1;
  private moments = emptyMoments();
  /** The moments of the model that training started from. */
  private prior = emptyMoments();
  /** Moments are taken about this value, so that a large mean costs no precision. */
  private origin: number | undefined;

  constructor(readonly settings: RatingStoreSettings) {
    this.users = new FactorTable(settings.rank, 2 * settings.seed);
    this.items = new FactorTable(settings.rank, 2 * settings.seed + 1);
    this.log = new RatingLog(Number.isFinite(settings.window));
  }

  /** Appends the records' ratings to the log, where they wait to be accepted. */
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
    const ratings = log.end - log.first;
    const bytes = ratings * BYTES_PER_RATING + ids * 8 * rowWords(settings.rank) + idBytes;
    if (bytes > settings.memoryLimit || idBytes >= 2 ** 31) {
      const limit = Math.round(settings.memoryLimit / 2 ** 20);
      throw failure(
        `${ratings} ratings of ${ids} users and items need more than ${limit} MB. Raise memory.max, or lower model.rank or ratings.window.`,
      );
    }
    return { examples, positives: 0, unlabelled: 0, filtered: filtered.length, rejected };
  }

  /** Moves the next `count` waiting ratings into the window, and evicts the oldest ratings if it overflows. */
  accept(count: number, passes = 0): void {
    const { users, items, log, moments } = this;
    const end = log.accepted + count;
    log.born.fill(passes, log.accepted, end);
    for (; log.accepted < end; log.accepted++) {
      this.examples++;
      users.lastSeen[log.users[log.accepted]] = this.examples;
      items.lastSeen[log.items[log.accepted]] = this.examples;
      this.tally(log.accepted, 1);
    }
    for (; log.kept > this.settings.window; log.first++) this.tally(log.first, -1);
    // Recompute the moments once in each window, because an evicted outlier leaves rounding error in the running sums.
    if (this.examples % this.settings.window >= count || moments.count === count) return;
    this.moments = emptyMoments();
    for (let at = log.first; at < log.accepted; at++) this.measure(log.values[at], 1);
  }

  stats(): RatingStats {
    const { users, items, log, moments, prior, origin = 0 } = this;
    const { hasBias, normalizes } = this.settings;
    const count = moments.count + prior.count;
    const oldest = (log.dropped + log.first) | 0;
    if (count === 0) return { mean: 0, scale: 1, lowest: 0, highest: 0, perUser: 1, perItem: 1, oldest };
    const shift = (moments.sum + prior.sum) / count;
    const deviation = Math.sqrt(Math.max(0, (moments.squares + prior.squares) / count - shift ** 2));
    const mean = origin + shift;
    const spread = hasBias ? deviation : Math.hypot(mean, deviation);
    return {
      mean: hasBias ? mean : 0,
      scale: normalizes && spread > 1e-20 ? spread : 1,
      lowest: Math.min(moments.lowest, prior.lowest),
      highest: Math.max(moments.highest, prior.highest),
      perUser: log.kept / users.active || 1,
      perItem: log.kept / items.active || 1,
      oldest,
    };
  }

  toFactors(): Factors {
    const { users, items, noise } = this;
    const { mean, scale, lowest, highest } = this.stats();
    const { rated, userCounts, itemCounts } = this.log.latest(users.size, items.size);
    const scalars = { rank: this.settings.rank, mean, lowest, highest, scale, noise };
    return { ...scalars, users: users.toMatrix(scale, userCounts), items: items.toMatrix(scale, itemCounts), rated };
  }

  /** Starts from a model's rows. If there are no ratings yet, the model's statistics serve as a prior. */
  adopt({ users, items, mean, scale, lowest, highest, noise }: Factors): void {
    if (this.log.kept === 0) {
      this.origin = mean;
      this.prior = { count: PRIOR_WEIGHT, sum: 0, squares: PRIOR_WEIGHT * scale ** 2, lowest, highest };
    }
    this.users.adopt(users, this.stats().scale);
    this.items.adopt(items, this.stats().scale);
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

  /** Loads a checkpoint into an empty store. */
  restore({ factors, kept, examples }: RatingsCheckpoint): void {
    const { users, items, log } = this;
    users.adopt(factors.users, factors.scale);
    items.adopt(factors.items, factors.scale);
    for (const [at, value] of kept.values.entries()) log.add(kept.users[at], kept.items[at], value);
    this.accept(kept.born.length);
    log.born.set(kept.born);
    users.lastSeen.set(kept.lastSeen.users);
    items.lastSeen.set(kept.lastSeen.items);
    this.examples = examples;
    this.passes = kept.passes;
    this.noise = factors.noise;
  }

  /** Whether more than `limit` users, or more than `limit` items, have no rating in the log. */
  hasIdle(limit: number): boolean {
    return [this.users, this.items].some(({ size, active }) => size - active - this.log.waiting > limit);
  }

  /** Drops idle ids and renumbers the rest, so the workers must be restarted afterwards. */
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
