/* What lies in a process's shared memory, in 32-bit words. kernel/assembly/nomad reads rows, entries and visits too. */

/** A user or an item: its bias and its count of ratings as floats, then factors, padded with zeros to a multiple of 4. */
export const Row = { bias: 0, count: 1, factors: 4 } as const;

export const rowWords = (rank: number): number => Row.factors + 4 * Math.ceil(rank / 4);

/** An item's row behind a header. Whoever holds the token is the only one to touch either. */
export const Token = {
  /** The place of the next token in a queue. */
  next: 0,
  item: 1,
  /** Visits so far. An epoch has as many as there are workers. */
  hops: 2,
  to: 3,
  /** The last worker that had it, and the length of that one's queue then. */
  from: 4,
  queue: 5,
  row: 8,
} as const;

export const tokenWords = (rank: number): number => Token.row + rowWords(rank);

/** One rating in an item's column. `user` is a number on the way to its owner, and the place of a row there. */
export const Entry = { user: 0, value: 1, updates: 2, sequence: 3, words: 4 } as const;

/** What is left of a token's visit in a sweep: its entries, its row, and its squared errors so far as a float. */
export const Visit = { next: 0, end: 1, row: 2, errors: 3, words: 4 } as const;

/** A rating on its way: an entry, and then its item. */
export const Delivery = { item: Entry.words, words: Entry.words + 1 } as const;

/** The number of a user that the model does not know, whose row is all zeros. */
export const STRANGER = -1;
