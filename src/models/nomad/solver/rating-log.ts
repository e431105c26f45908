/** The latest rating of each pair. */
export interface Latest {
  /** By place in the log, counted from its first: 1 if no later rating has replaced it. */
  isLatest: Uint8Array;
  userCounts: Int32Array;
  itemCounts: Int32Array;
  /** The items of each user, end to end. */
  rated: { items: Int32Array; ends: Int32Array };
}

/**
 * Ratings in the order of their arrival. Those from `first` up to `accepted` are learned, and the rest wait to be
 * predicted. Nothing is moved in place, so a view that is being saved stays whole.
 */
export class RatingLog {
  users = new Int32Array(0);
  items = new Int32Array(0);
  values = new Float32Array(0);
  /** The passes that had been made when each was accepted. Only a stream has it. */
  born = new Float64Array(0);
  first = 0;
  accepted = 0;
  end = 0;
  /** What was before place 0. A rating's sequence number is its place plus this. */
  dropped = 0;

  constructor(private readonly hasBirths: boolean) {}

  get kept(): number {
    return this.accepted - this.first;
  }

  get waiting(): number {
    return this.end - this.accepted;
  }

  add(user: number, item: number, value: number): void {
    if (this.end === this.users.length) this.makeRoom();
    this.users[this.end] = user;
    this.items[this.end] = item;
    this.values[this.end++] = value;
  }

  /** Of the ratings from the first up to `end`. */
  latest(users: number, items: number, end = this.accepted): Latest {
    const { first } = this;
    const ends = new Int32Array(users + 1);
    for (let at = first; at < end; at++) ends[this.users[at] + 1]++;
    for (let user = 0; user < users; user++) ends[user + 1] += ends[user];
    // Each user's places together, the newest first. They are then overwritten by the items that count.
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

  /** Leaves out the ratings that later ones replace. None may have been accepted. */
  dropReplaced(users: number, items: number): void {
    const { isLatest } = this.latest(users, items, this.end);
    this.end = 0;
    for (let at = 0; at < isLatest.length; at++)
      if (isLatest[at]) this.add(this.users[at], this.items[at], this.values[at]);
  }

  private makeRoom(): void {
    const { first, end } = this;
    const room = Math.ceil(1.5 * (end - first)) + 4096;
    const moved = <Values extends Int32Array | Float32Array | Float64Array>(from: Values, to: Values): Values => {
      to.set(from.subarray(first, end));
      return to;
    };
    this.users = moved(this.users, new Int32Array(room));
    this.items = moved(this.items, new Int32Array(room));
    this.values = moved(this.values, new Float32Array(room));
    if (this.hasBirths) this.born = moved(this.born, new Float64Array(room));
    this.dropped += first;
    this.accepted -= first;
    this.end -= first;
    this.first = 0;
  }
}
