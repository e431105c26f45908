import { crc32 } from 'node:zlib';
import { quote } from '../../base/errors.js';
import { javaKeyHash } from '../../kafka/partitioner.js';

export type Side = 'examples' | 'outcomes';

const KEYS_A_PARTITION = 2000;
const MAX_KEYS = 50_000;
/** Fewer keys than these could fit a partitioner by chance, or be a few strays. */
const KEYS_TO_KNOW = 24;
const STRAYS = 3;
const STRAY_SHARE = 0.1;

/** Each gives a hash that its producers take modulo the number of partitions. */
const PARTITIONERS: [name: string, hash: (key: Buffer) => number][] = [
  ['murmur2, as Java and kafkajs do', javaKeyHash],
  ['CRC-32, as librdkafka does by default', (key) => crc32(key)],
];

const REMEDY =
  'Key both topics by outcomes.key, with one partitioner (in librdkafka: partitioner=murmur2_random), or copy one to a topic that is keyed so';

const areMany = (strays: number, all: number): boolean => strays >= STRAYS && strays > STRAY_SHARE * all;

/** The sampled keys of one topic. */
class Sampled {
  readonly partitionOf = new Map<string, number>();
  /** For each partitioner, the keys that it would have put elsewhere. */
  readonly strays = PARTITIONERS.map(() => 0);
  /** The partitions that hold those keys. One in each may be a heartbeat that was sent there by number. */
  readonly strayPartitions = PARTITIONERS.map(() => new Set<number>());
  readonly taken: number[] = [];

  /** The partitioner that placed them all, or -1. */
  get partitioner(): number {
    return this.partitionOf.size < KEYS_TO_KNOW ? -1 : this.strays.indexOf(0);
  }
}

/** Tells from samples whether a key has the same partition in both topics. If not, its outcomes would never be found. */
export class Placement {
  /** The keys seen in both topics, and those of them that differ in their partitions. */
  shared = 0;
  private apart = 0;
  private firstApart: string | undefined;
  private readonly sides = { examples: new Sampled(), outcomes: new Sampled() };

  constructor(
    private readonly topics: Record<Side, { name: string }>,
    private readonly partitions: number,
  ) {}

  /** How many more keys it would like from a partition. */
  wants(side: Side, partition: number): number {
    if (this.partitions === 1) return 0;
    return Math.min(KEYS_A_PARTITION, Math.ceil(MAX_KEYS / this.partitions)) - (this.sides[side].taken[partition] ?? 0);
  }

  note(side: Side, partition: number, keys: (string | undefined)[]): void {
    const { partitionOf, strays, strayPartitions, taken } = this.sides[side];
    const other = this.sides[side === 'examples' ? 'outcomes' : 'examples'];
    taken[partition] = (taken[partition] ?? 0) + keys.length;
    for (const key of keys) {
      if (key === undefined || key.length > 1000 || partitionOf.has(key)) continue;
      partitionOf.set(key, partition);
      const bytes = Buffer.from(key);
      for (const [at, [, hash]] of PARTITIONERS.entries()) {
        if (hash(bytes) % this.partitions === partition) continue;
        strays[at]++;
        strayPartitions[at].add(partition);
      }
      const there = other.partitionOf.get(key);
      if (there !== undefined) this.shared++;
      if (there === undefined || there === partition) continue;
      this.apart++;
      this.firstApart ??= key;
    }
  }

  /** Why the topics cannot be joined, if the samples show it. */
  problem(): string | undefined {
    const { sides, firstApart: key } = this;
    const topics = { examples: this.topics.examples.name, outcomes: this.topics.outcomes.name };
    const causes: string[] = [];
    if (key !== undefined && areMany(this.apart, this.shared)) {
      const place = (side: Side): string => `partition ${sides[side].partitionOf.get(key)} of ${topics[side]}`;
      causes.push(`the key ${quote(key)} is in ${place('examples')}, but in ${place('outcomes')}`);
    }
    const examples = sides.examples.partitioner;
    const outcomes = sides.outcomes.partitioner;
    const isBrokenBy = ({ strays, strayPartitions, partitionOf }: Sampled, partitioner: number): boolean =>
      partitioner >= 0 && areMany(strays[partitioner] - strayPartitions[partitioner].size, partitionOf.size);
    if (isBrokenBy(sides.outcomes, examples) || isBrokenBy(sides.examples, outcomes)) {
      const how = (partitioner: number): string =>
        partitioner < 0 ? 'in another way' : `by ${PARTITIONERS[partitioner][0]}`;
      causes.push(`${topics.examples} places its keys ${how(examples)}, and ${topics.outcomes} ${how(outcomes)}`);
    }
    if (causes.length === 0) return undefined;
    return `The topics ${topics.examples} and ${topics.outcomes} are not partitioned alike: ${causes.join('; ')}. ${REMEDY}.`;
  }
}
