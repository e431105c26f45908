/*
 * The records in a process's shared memory. Offsets and addresses count 32-bit words. The layouts of rows, entries and
 * visits must match ../assembly/nomad.kernel.ts.
 */

/** A user's or an item's row, all floats: its bias, its count of ratings, and its factors, zero-padded to a multiple of 4. */
export const Row = { bias: 0, count: 1, factors: 4 } as const;

export const rowWords = (rank: number): number => Row.factors + 4 * Math.ceil(rank / 4);

/** An item token: a header, followed by the item's row. Only the worker that holds a token may touch it. */
export const Token = {
  /** The address of the next token in a queue. */
  next: 0,
  item: 1,
  /** The visits made so far. An epoch is one visit for each worker. */
  hops: 2,
  to: 3,
  /** The worker that last held the token, and the length of that worker's queue at the time. */
  from: 4,
  queue: 5,
  row: 8,
} as const;

export const tokenWords = (rank: number): number => Token.row + rowWords(rank);

/** One rating in an item's column. `user` is the user's number in transit, and the address of its row at its owner. */
export const Entry = { user: 0, value: 1, updates: 2, sequence: 3, words: 4 } as const;

/** A visit in a sweep: its remaining entries, its item's row, and its sum of squared errors so far, as a float. */
export const Visit = { next: 0, end: 1, row: 2, errors: 3, words: 4 } as const;

/** A rating in transit to its owner: an entry, followed by its item. */
export const RatingDelivery = { item: Entry.words, words: Entry.words + 1 } as const;

/** The number for a user that the model does not know. Its row is all zeros. */
export const UNKNOWN_USER = -1;
