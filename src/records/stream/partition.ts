/* The identity of a stream's partitions. The shards store these, so the field names are part of the checkpoint format. */

/** Consecutive records of one partition, from a start position up to an end position that is not included. */
export interface Range {
  partition: string;
  startOffset: number;
  startRow: number;
  endOffset: number;
  endRow: number;
}

/** A topic's partition, or one file in one epoch. */
export interface Partition {
  name: string;
  /** The cluster and topic ids, or a file's fingerprint. Other data under the same name is refused. */
  identity: string;
  /** The offset at which reading started. */
  origin: number;
  content?: FileContent;
  /** The epoch of the Kafka leader whose log was last read, and the offset at which that epoch began. */
  leaderEpoch?: number;
  epochStart?: number;
}

/** Lets a file be recognised after it has been moved, copied or compressed. shard.proto describes each field. */
export interface FileContent {
  head: string;
  digest: string;
  stamp: string;
  original?: Partition;
  shuffle?: string;
}

/** A change of a partition's leader. The old and the new leader's logs agree up to `sharedEnd`. */
export interface Election {
  partition: Partition | undefined;
  sharedEnd: number;
  /** Set if this partition only supplies the labels of another one, which it names. */
  outcomesOf?: string;
}
