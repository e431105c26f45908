import type { ModelSpec } from '../records/spec.js';

export interface ModelHeader {
  name: string;
  examples: number;
  spec: ModelSpec;
  /** Only in a file that a trainer has published. */
  publication?: Publication;
}

/** How far some shards had come. The champion's own count will not do, since a promotion may lower that. */
export interface ShardProgress {
  lineage: string;
  generation: number;
  examples: number;
}

export interface Publication {
  pipeline: string;
  /** Of a pipeline on a topic that has no name: a hash of its group and topics, to tell it from others like it. */
  source?: string;
  /** Absent for a solver's model and for a snapshot that is served during a hold. */
  progress?: ShardProgress;
  isSnapshot?: boolean;
}

/**
 * A model, wherever it is kept. Each block holds the keys of one table segment, six words to a key: its high and low
 * halves, its count, and then scale, weight and accumulator as floats. In format 2 its groups follow, as in
 * key-layout.ts. A block is valid until the next is asked for.
 */
export interface Model extends ModelHeader {
  blocks: AsyncIterable<Int32Array> | Iterable<Int32Array>;
  /** The names that it has for its keys, as a block of features/names.ts. */
  names?(): Promise<Uint8Array>;
}

export interface StrongFeature {
  key: string;
  /** Absent where the dictionary has none. */
  name?: string;
  /** For the feature's value as the user writes it. */
  weight: number;
  /** What it adds to a score at its largest usual value, which makes features of any size comparable. */
  effect: number;
  /** Among several classes, the one for which it is strongest. The weight and the effect are for that one. */
  class?: string;
  /** Examples learned that held it, where that is known. */
  count?: number;
}
