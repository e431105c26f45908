import { createHash } from 'node:crypto';
import type { Partition } from '../../../parameter-server/rpc/generated/shard.js';
import { END_OF_PARTITION, position } from '../../../records/stream/ranges.js';
import type { ReadOptions } from '../../../records/stream/source.js';
import type { InputPart } from '../file-reader.js';

/*
 * A shuffle is some files whose rows are learned in one random order. Its positions are indices in that order, and lie
 * in a partition of its own. The partition of each file names the shuffle, so a later run continues it, or skips the
 * file, wherever it has been moved and whatever files have been added.
 */

const NAME = /^shuffle \d+ of the files (\w+), with seed (\d+)$/;

export interface Shuffle {
  /** Checkpoints hold this text, so its form must never change. */
  name: string;
  seed: number;
  parts: InputPart[];
}

function digestOf(parts: InputPart[]): string {
  const identities = parts.map(({ partition }) => [partition.identity, partition.origin]);
  return createHash('sha256').update(JSON.stringify(identities)).digest('hex').slice(0, 16);
}

/** Marks the parts as one shuffle. It is numbered, because after a seek the same files are learned again. */
export function startShuffle(parts: InputPart[], seed: number, stored: Partition[]): Shuffle {
  const digest = digestOf(parts);
  const earlier = stored.filter(({ name }) => NAME.exec(name)?.[1] === digest).length;
  const name = `shuffle ${earlier + 1} of the files ${digest}, with seed ${seed}`;
  for (const { partition } of parts) if (partition.content) partition.content.shuffle = name;
  return { name, seed, parts };
}

/** Returns the shuffles that earlier runs have started with any of these parts. */
export function storedShuffles(parts: InputPart[]): Shuffle[] {
  const shuffles = new Map<string, Shuffle>();
  for (const part of parts) {
    const name = part.partition.content?.shuffle;
    if (!name) continue;
    if (!shuffles.has(name)) shuffles.set(name, { name, seed: Number(NAME.exec(name)?.[2]), parts: [] });
    shuffles.get(name)?.parts.push(part);
  }
  return [...shuffles.values()];
}

/** Whether a shuffle has the files that it started with, in the same order. Otherwise its positions mean other rows. */
export const isComplete = ({ name, parts }: Shuffle): boolean => NAME.exec(name)?.[1] === digestOf(parts);

export function partitionOf({ name }: Shuffle, epoch: number): Partition {
  return { name: epoch > 0 ? `${name} (epoch ${epoch + 1})` : name, identity: 'shuffled files', origin: 0 };
}

/** Returns the parts whose order is still open. A run settles it when it first stores their content, and a seek reopens it. */
export async function newParts(
  parts: InputPart[],
  stored: Partition[],
  resume: ReadOptions['resume'],
): Promise<InputPart[]> {
  const settled = new Set(stored.filter(({ content }) => content).map(({ name }) => name));
  // A checkpoint of an early release has no content either, but it may have progress.
  const placed = stored.filter(
    ({ name, content }) => !content && parts.some(({ partition }) => partition.name === name),
  );
  const positions = placed.length > 0 ? await resume(placed) : [];
  for (const [index, { name, origin }] of placed.entries())
    if (positions[index] > position(origin) || positions[index] >= END_OF_PARTITION) settled.add(name);
  return parts.filter(({ partition }) => !settled.has(partition.name));
}
