/** The words of a key store's slot after its key. The optimiser's state comes last. */
export const COUNT = 2;
export const SEEN = 3;
export const SCALE = 4;
export const STATE = 5;
