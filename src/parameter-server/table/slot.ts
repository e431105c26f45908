/**
 * The indices of the words in a key store's slot. Words 0 and 1 are the key. Then come the number of examples that had
 * the key, the time at which it was last seen, its scale, and the optimiser's state.
 */
export const COUNT = 2;
export const SEEN = 3;
export const SCALE = 4;
export const STATE = 5;
