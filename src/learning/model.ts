import type { ModelSpec } from '../records/spec.js';

export interface ModelHeader {
  name: string;
  examples: number;
  spec: ModelSpec;
  /** Present only in a file that a trainer has published. */
  publication?: Publication;
}

/**
 * How much the shards had learned. The champion's own count of examples cannot serve, as it may fall when the champion
 * changes.
 */
export interface ShardProgress {
  lineage: string;
  generation: number;
  examples: number;
}

export interface Publication {
  pipeline: string;
  /** A hash of the consumer group and topics, which tells apart Kafka pipelines that have no name or publish to S3. */
  source?: string;
  /** Absent for a solver's model and for a snapshot that is served during a hold. */
  progress?: ShardProgress;
  isSnapshot?: boolean;
}

/**
 * A model, whether in a file, in checkpoints or in live shards. Each block holds the keys of one table segment. A key
 * has six words: its high and low halves, its count, and then its scale, weight and accumulator as floats. Its groups
 * follow, as in key-layout.ts. A block is valid until the next one is requested.
 */
export interface Model extends ModelHeader {
  blocks: AsyncIterable<Int32Array> | Iterable<Int32Array>;
  /** Returns the readable names of the keys, encoded as in records/features/names.ts. */
  names?(): Promise<Uint8Array>;
}

export interface StrongFeature {
  key: string;
  /** Absent if the model has no name for the key. */
  name?: string;
  /** The weight of the feature's value as the user writes it, before scaling. */
  weight: number;
  /** What the feature adds to a score at its largest usual value. This makes features of any size comparable. */
  effect: number;
  /** Under softmax, the class for which the feature is strongest. `weight` and `effect` refer to that class. */
  class?: string;
  /** The number of learned examples that had the feature, if known. */
  count?: number;
}
