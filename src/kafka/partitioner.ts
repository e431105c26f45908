import murmur2 from 'kafkajs/src/producer/partitioners/default/murmur2.js';

/** The hash of Java's default partitioner. A keyed record goes to the partition that is this modulo their number. */
export function javaKeyHash(key: Buffer | string): number {
  return murmur2(key) & 0x7fffffff;
}
