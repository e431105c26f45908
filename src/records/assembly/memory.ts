// AssemblyScript: these files are compiled to WebAssembly, and their numbers are machine types.
// The kernel allocates nothing. Its arrays lie at fixed addresses, which leaves the processor's registers to the loops.
import { CLASSIFIED_CHARACTERS, MAX_CROSSES, MAX_SCANNED_BYTES } from './protocol';

export const MAX_ROWS: usize = 1 << 17;
/** No row starts beyond half of this limit, and no row has more features than the other half. */
export const MAX_FEATURES: usize = 1 << 21;
export const NODE_BYTES: usize = 8 << 20;
export const NODE_BUCKETS: usize = 4096;
export const MEMO_ENTRIES: usize = 4096;
export const MAX_RUNS: usize = 1 << 21;
const MAX_ROW_FEATURES: usize = MAX_FEATURES / 2;
/** There is a bucket for each table segment of each shard, at the maximum number of shards. */
const MAX_BUCKETS: usize = 256 * 1024;
/**
 * The padding between arrays. Loops access sixteen bytes at a time, and may overrun. It also spreads arrays over cache
 * sets.
 */
const GAP: usize = 320;

// The module's own constants lie in the first page. Each array ends where the next one's gap starts.
export const results: usize = 65536;
export const buckets: usize = results + 32 + GAP;

// The parser's arrays. The files that use them say what they hold.
export const keywordLengths: usize = buckets + 4 * MAX_BUCKETS + GAP;
export const characters: usize = keywordLengths + 8 * 256 + GAP;
export const nodeBuckets: usize = characters + CLASSIFIED_CHARACTERS + GAP;
export const nodes: usize = nodeBuckets + 4 * NODE_BUCKETS + GAP;
export const memoSlots: usize = nodes + NODE_BYTES + GAP;
export const memoEntries: usize = memoSlots + 4 * MEMO_ENTRIES + GAP;
export const powersOfTen: usize = memoEntries + 128 * MEMO_ENTRIES + GAP;
export const plans: usize = powersOfTen + (16 << 10) + GAP;
export const marks: usize = plans + (8 << 20) + GAP;
export const cells: usize = marks + 4 * (MAX_SCANNED_BYTES + 128) + GAP;
export const reports: usize = cells + 16 * MAX_SCANNED_BYTES + GAP;
// A report has 24 bytes, and a value with its delimiter has at least two.
export const rewritten: usize = reports + 12 * MAX_SCANNED_BYTES + GAP;
export const respelled: usize = rewritten + MAX_SCANNED_BYTES + GAP;
export const triples: usize = respelled + MAX_SCANNED_BYTES + GAP;
export const termLists: usize = triples + 1024 + GAP;
export const runs: usize = termLists + 24 * MAX_CROSSES + GAP;
export const termBits: usize = runs + 12 * MAX_RUNS + GAP;
export const termFeatures: usize = termBits + MAX_ROW_FEATURES + GAP;
export const crossMembers: usize = termFeatures + 12 * MAX_ROW_FEATURES + GAP;
/** A window of records, and then the copy of one record. */
export const input: usize = crossMembers + 12 * MAX_ROW_FEATURES + GAP;
export const recordStarts: usize = input + 2 * MAX_SCANNED_BYTES + GAP;
export const recordEnds: usize = recordStarts + 4 * MAX_ROWS + GAP;

export const starts: usize = recordEnds + 4 * MAX_ROWS + GAP;
export const records: usize = starts + 4 * (MAX_ROWS + 16) + GAP;
export const labels: usize = records + 4 * (MAX_ROWS + 16) + GAP;
export const weights: usize = labels + 8 * (MAX_ROWS + 16) + GAP;
export const offsets: usize = weights + 4 * (MAX_ROWS + 16) + GAP;
export const baselines: usize = offsets + 4 * (MAX_ROWS + 16) + GAP;
export const scores: usize = baselines + 8 * (MAX_ROWS + 16) + GAP;

export const tokens: usize = scores + 12 * MAX_ROWS + GAP;
export const keys: usize = tokens + 16 * MAX_ROW_FEATURES + GAP;
export const values: usize = keys + 8 * MAX_FEATURES + GAP;
export const fields: usize = values + 4 * MAX_FEATURES + GAP;
export const ids: usize = fields + 4 * MAX_FEATURES + GAP;

export const slots: usize = ids + 4 * MAX_FEATURES + GAP;
export const distinct: usize = slots + 8 * MAX_FEATURES + GAP;
export const order: usize = distinct + 8 * MAX_FEATURES + GAP;
export const pairs: usize = order + 4 * MAX_FEATURES + GAP;
export const sums: usize = pairs + 8 * MAX_FEATURES + GAP;
export const scales: usize = sums + 16 * MAX_FEATURES + GAP;
export const wireKeys: usize = scales + 8 * MAX_FEATURES + GAP;
export const wireValues: usize = wireKeys + 8 * MAX_FEATURES + GAP;
export const wireCounts: usize = wireValues + 12 * MAX_FEATURES + GAP;

// The remaining arrays serve keys with several weights. The host limits a batch to this many floats, including padding.
export const MAX_WIDE_FLOATS: usize = 1 << 23;
export const MAX_FIELD_SLOTS: usize = 2048;
export const fieldSlots: usize = wireCounts + 4 * MAX_FEATURES + GAP;
export const presentFields: usize = fieldSlots + 8 * MAX_FIELD_SLOTS + GAP;
export const partials: usize = presentFields + 4 * MAX_FIELD_SLOTS + GAP;
export const homes: usize = partials + (4 << 20) + GAP;
export const actives: usize = homes + 2 * MAX_FEATURES + GAP;
export const shares: usize = actives + 8 * MAX_FEATURES + GAP;
export const logits: usize = shares + 2 * MAX_FEATURES + GAP;
export const wideValues: usize = logits + MAX_WIDE_FLOATS + GAP;
// Lanes need the most of these two arrays: nine floats for each feature on the wire, and sixteen to work on.
export const work: usize = wideValues + 36 * MAX_FEATURES + GAP;
export const end: usize = work + 64 * MAX_FEATURES + GAP;
export const gap: usize = GAP;

export function intAt(array: usize, index: usize): u32 {
  return load<u32>(array + (index << 2));
}

export function setInt(array: usize, index: usize, value: usize): void {
  store<usize>(array + (index << 2), value);
}

export function floatAt(array: usize, index: usize): f32 {
  return load<f32>(array + (index << 2));
}

export function setFloat(array: usize, index: usize, value: f32): void {
  store<f32>(array + (index << 2), value);
}
