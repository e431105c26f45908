import murmur2 from 'kafkajs/src/producer/partitioners/default/murmur2.js';

/** The hash of Java's default partitioner. A keyed record's partition is this hash modulo the partition count. */
export function javaKeyHash(key: Buffer | string): number {
  return murmur2(key) & 0x7fffffff;
}
