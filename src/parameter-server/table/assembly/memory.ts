// A slab holds some segments of a shard's table, and before them the room for one run of keys that it works on.

export const RUN_KEYS: usize = 4096;
/** A run is worked on in steps of so few keys that their slots stay in the core's cache from the first touch to the last. */
export const STEP_KEYS: usize = 256;

// The module's own constants lie before the first array.
/** For each segment, its address and its capacity; or zeros, if another slab has it. */
export const directory: usize = 16384;
/** The parameters of the optimiser's rule, as eight doubles. */
export const parameters: usize = directory + 8 * 256;
export const keys: usize = parameters + 8 * 8;
export const counts: usize = keys + 8 * RUN_KEYS + 64;
/** The word of its segment at which a key's slot starts, as the host counts; and the same as an address. */
export const places: usize = counts + 4 * RUN_KEYS + 64;
export const addresses: usize = places + 4 * RUN_KEYS + 64;
export const absent: usize = addresses + 4 * RUN_KEYS + 64;
/** These run up to the first segment, which the host places. */
export const values: usize = absent + 4 * STEP_KEYS + 64;

// A slot, as in shards/slot.ts.
export const LOW: usize = 4;
export const COUNT: usize = 8;
export const SEEN: usize = 12;
export const SCALE: usize = 16;
export const STATE: usize = 20;
export const ACCUMULATOR: usize = 24;
