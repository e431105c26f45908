/** The result of keeping only the latest rating of each user and item. */
export interface LatestRatings {
  /** For each rating from the log's `first` on, 1 if no later rating has replaced it. */
  isLatest: Uint8Array;
  userCounts: Int32Array;
  itemCounts: Int32Array;
  /** The items that each user has rated, concatenated, and the end of each user's list. */
  rated: { items: Int32Array; ends: Int32Array };
}

/**
 * Ratings in order of arrival. Those from `first` to `accepted` are the window, which is being learned. Those from
 * `accepted` to `end` are waiting to be predicted. Growth copies to new arrays, so a view that is being saved stays
 * valid.
 */
export class RatingLog {
  users = new Int32Array(0);
  items = new Int32Array(0);
  values = new Float32Array(0);
  /** The pass count at which each rating was accepted. It is empty unless the source is a stream. */
  born = new Float64Array(0);
  first = 0;
  accepted = 0;
  end = 0;
  /** The number of ratings discarded before index 0. A rating's sequence number is its index plus this. */
  dropped = 0;

  constructor(private readonly isStream: boolean) {}

  get kept(): number {
    return this.accepted - this.first;
  }

  get waiting(): number {
    return this.end - this.accepted;
  }

  add(user: number, item: number, value: number): void {
    if (this.end === this.users.length) this.grow();
    this.users[this.end] = user;
    this.items[this.end] = item;
    this.values[this.end++] = value;
  }

  /** Finds the latest rating of each user and item, among the ratings from `first` to `end`. */
  latest(users: number, items: number, end = this.accepted): LatestRatings {
    const { first } = this;
    const ends = new Int32Array(users + 1);
    for (let at = first; at < end; at++) ends[this.users[at] + 1]++;
    for (let user = 0; user < users; user++) ends[user + 1] += ends[user];
    // A counting sort groups the ratings' indices by user, newest first. The loop below overwrites them with the rated
    // items.
    const order = new Int32Array(end - first);
    for (let at = end - 1; at >= first; at--) order[ends[this.users[at]]++] = at;
    const isLatest = new Uint8Array(end - first);
    const lastUser = new Int32Array(items).fill(-1);
    const userCounts = new Int32Array(users);
    const itemCounts = new Int32Array(items);
    let kept = 0;
    for (let user = 0, from = 0; user < users; ends[user++] = kept)
      for (; from < ends[user]; from++) {
        const item = this.items[order[from]];
        if (lastUser[item] === user) continue;
        lastUser[item] = user;
        isLatest[order[from] - first] = 1;
        userCounts[user]++;
        itemCounts[item]++;
        order[kept++] = item;
      }
    return {
      isLatest,
      userCounts,
      itemCounts,
      rated: { items: order.subarray(0, kept), ends: ends.subarray(0, users) },
    };
  }

  /** Removes the ratings that later ones replace. It must be called before any rating is accepted. */
  dropReplaced(users: number, items: number): void {
    const { isLatest } = this.latest(users, items, this.end);
    this.end = 0;
    for (let at = 0; at < isLatest.length; at++)
      if (isLatest[at]) this.add(this.users[at], this.items[at], this.values[at]);
  }

  private grow(): void {
    const { first, end } = this;
    const capacity = Math.ceil(1.5 * (end - first)) + 4096;
    const moved = <Values extends Int32Array | Float32Array | Float64Array>(from: Values, to: Values): Values => {
      to.set(from.subarray(first, end));
      return to;
    };
    this.users = moved(this.users, new Int32Array(capacity));
    this.items = moved(this.items, new Int32Array(capacity));
    this.values = moved(this.values, new Float32Array(capacity));
    if (this.isStream) this.born = moved(this.born, new Float64Array(capacity));
    this.dropped += first;
    this.accepted -= first;
    this.end -= first;
    this.first = 0;
  }
}
