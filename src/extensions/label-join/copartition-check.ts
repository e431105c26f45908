import { crc32 } from 'node:zlib';
import { quote } from '../../base/errors.js';
import { javaKeyHash } from '../../kafka/partitioner.js';
import type { Side } from './settings.js';

const MAX_KEYS_PER_PARTITION = 2000;
const MAX_KEYS = 50_000;
/** Fewer keys than these could fit a partitioner by chance, or be a few strays. */
const MIN_KEYS = 24;
const MIN_MISPLACED = 3;
const MIN_MISPLACED_SHARE = 0.1;

/** A producer chooses the partition by taking one of these hashes modulo the number of partitions. */
const PARTITIONERS: [name: string, hash: (key: Buffer) => number][] = [
  ['murmur2, as Java and kafkajs do', javaKeyHash],
  ['CRC-32, as librdkafka does by default', (key) => crc32(key)],
];

const REMEDY =
  'Key both topics by outcomes.key, with one partitioner (in librdkafka: partitioner=murmur2_random), or copy one to a topic with those keys';

const areMany = (misplaced: number, all: number): boolean =>
  misplaced >= MIN_MISPLACED && misplaced > MIN_MISPLACED_SHARE * all;

/** The sampled keys of one topic. */
class KeySamples {
  readonly partitionOf = new Map<string, number>();
  /** For each partitioner, the number of keys that it would have put in another partition. */
  readonly misplaced = PARTITIONERS.map(() => 0);
  /**
   * The partitions that hold misplaced keys. One such key in each may be a heartbeat that was sent there explicitly.
   */
  readonly misplacedIn = PARTITIONERS.map(() => new Set<number>());
  readonly sampled: number[] = [];

  /** The index of the partitioner that explains every sampled key, or -1. */
  get partitioner(): number {
    return this.partitionOf.size < MIN_KEYS ? -1 : this.misplaced.indexOf(0);
  }
}

/** Checks on samples that each key has the same partition number in both topics, as the join requires. */
export class CopartitionCheck {
  /** The number of keys seen in both topics, and how many of those are in different partitions. */
  shared = 0;
  private conflicts = 0;
  private firstConflict: string | undefined;
  private readonly sides = { examples: new KeySamples(), outcomes: new KeySamples() };

  constructor(
    private readonly topics: Record<Side, { name: string }>,
    private readonly partitions: number,
  ) {}

  /** Returns how many more keys to sample from a partition. */
  keysWanted(side: Side, partition: number): number {
    if (this.partitions === 1) return 0;
    return (
      Math.min(MAX_KEYS_PER_PARTITION, Math.ceil(MAX_KEYS / this.partitions)) -
      (this.sides[side].sampled[partition] ?? 0)
    );
  }

  note(side: Side, partition: number, keys: (string | undefined)[]): void {
    const { partitionOf, misplaced, misplacedIn, sampled } = this.sides[side];
    const other = this.sides[side === 'examples' ? 'outcomes' : 'examples'];
    sampled[partition] = (sampled[partition] ?? 0) + keys.length;
    for (const key of keys) {
      if (key === undefined || key.length > 1000 || partitionOf.has(key)) continue;
      partitionOf.set(key, partition);
      const bytes = Buffer.from(key);
      for (const [index, [, hash]] of PARTITIONERS.entries()) {
        if (hash(bytes) % this.partitions === partition) continue;
        misplaced[index]++;
        misplacedIn[index].add(partition);
      }
      const otherPartition = other.partitionOf.get(key);
      if (otherPartition !== undefined) this.shared++;
      if (otherPartition === undefined || otherPartition === partition) continue;
      this.conflicts++;
      this.firstConflict ??= key;
    }
  }

  /** Describes why the topics cannot be joined, if the samples show a reason. */
  problem(): string | undefined {
    const { sides, firstConflict: key } = this;
    const topics = { examples: this.topics.examples.name, outcomes: this.topics.outcomes.name };
    const causes: string[] = [];
    if (key !== undefined && areMany(this.conflicts, this.shared)) {
      const place = (side: Side): string => `partition ${sides[side].partitionOf.get(key)} of ${topics[side]}`;
      causes.push(`the key ${quote(key)} is in ${place('examples')}, but in ${place('outcomes')}`);
    }
    const examples = sides.examples.partitioner;
    const outcomes = sides.outcomes.partitioner;
    const isBrokenBy = ({ misplaced, misplacedIn, partitionOf }: KeySamples, partitioner: number): boolean =>
      partitioner >= 0 && areMany(misplaced[partitioner] - misplacedIn[partitioner].size, partitionOf.size);
    if (isBrokenBy(sides.outcomes, examples) || isBrokenBy(sides.examples, outcomes)) {
      const how = (partitioner: number): string =>
        partitioner < 0 ? 'in another way' : `by ${PARTITIONERS[partitioner][0]}`;
      causes.push(`${topics.examples} places its keys ${how(examples)}, and ${topics.outcomes} ${how(outcomes)}`);
    }
    if (causes.length === 0) return undefined;
    return `The topics ${topics.examples} and ${topics.outcomes} are not partitioned alike: ${causes.join('; ')}. ${REMEDY}.`;
  }
}
