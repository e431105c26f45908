// The layout of a slab's memory. First come arrays for one "run": the keys of a pull or push that the host has copied
// in. The slab's segments follow.

export const RUN_KEYS: usize = 4096;
/**
 * A run is processed in steps of this many keys, so that their slots stay in the CPU cache from the search to the
 * update.
 */
export const STEP_KEYS: usize = 256;

// The module's own constants lie before the first array.
/** For each segment, its address and its capacity; or zeros, if another slab has it. */
export const directory: usize = 16384;
/** The parameters of the optimiser's rule, as eight doubles. */
export const parameters: usize = directory + 8 * 256;
export const keys: usize = parameters + 8 * 8;
export const counts: usize = keys + 8 * RUN_KEYS + 64;
/**
 * `places` holds the index of each key's slot in its segment's words. `addresses` holds the address of the same slot.
 */
export const places: usize = counts + 4 * RUN_KEYS + 64;
export const addresses: usize = places + 4 * RUN_KEYS + 64;
export const absent: usize = addresses + 4 * RUN_KEYS + 64;
/** This array extends to the first segment, whose address the host chooses. */
export const values: usize = absent + 4 * STEP_KEYS + 64;

// The byte offsets within a slot. They must match ../slot.ts.
export const LOW: usize = 4;
export const COUNT: usize = 8;
export const SEEN: usize = 12;
export const SCALE: usize = 16;
export const STATE: usize = 20;
export const ACCUMULATOR: usize = 24;
